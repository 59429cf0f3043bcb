"""The shell in a real terminal: a tmux server of its own, on a private socket."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time

from support.queries import skip_unavailable

_TIMEOUT_SECONDS = 60


class Terminal:
    def __init__(self, directory, *arguments, columns=80, rows=40, **environment):
        if not shutil.which("tmux"):
            skip_unavailable("tmux is not installed")
        self._sockets = tempfile.TemporaryDirectory()  # a socket's path must be short
        settings = {"DMXLITE_HISTORY": str(directory / "history"), "PAGER": "", "NO_COLOR": "", **environment}
        program = ["env", *map("=".join, settings.items()), sys.executable, "-m", "dmxlite", *arguments]
        command = f"trap : INT; {shlex.join(map(str, program))}; echo exit status $?; read line"
        self._run_tmux("new-session", "-d", "-x", columns, "-y", rows, "-c", directory, "sh", "-c", command)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._run_tmux("kill-server")
        self._sockets.cleanup()

    def _run_tmux(self, *arguments):
        socket = os.path.join(self._sockets.name, "tmux")
        command = ["tmux", "-u", "-f", os.devnull, "-S", socket, *map(str, arguments)]
        return subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout

    def capture_screen(self, colour=False):
        return self._run_tmux("capture-pane", "-p", *["-e"] * colour).rstrip()

    def type_text(self, text):
        # tmux takes a last ; for the end of its own command
        self._run_tmux("send-keys", "-l", "--", text[:-1] + "\\;" if text.endswith(";") else text)

    def press_keys(self, *keys):
        self._run_tmux("send-keys", *keys)

    def wait_for(self, expected):
        """Wait until the screen contains the text `expected`, or satisfies that predicate, and return it."""
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while True:
            screen = self.capture_screen()
            if expected(screen) if callable(expected) else expected in screen:
                return screen
            assert time.monotonic() < deadline, f"never saw {expected!r} in\n{screen}"
            time.sleep(0.03)

    def wait_for_prompt(self):
        return self.wait_for(lambda screen: screen.endswith("dmx>"))

    def clear(self):
        self.wait_for_prompt()
        self.press_keys("C-l")
        self.wait_for(lambda screen: screen == "dmx>")

    def run(self, text):
        """Clear the screen, run `text`, and return the screen at the next prompt."""
        self.clear()
        self.type_text(text)
        self.press_keys("Enter")
        return self.wait_for(lambda screen: screen != "dmx>" and screen.endswith("dmx>"))
