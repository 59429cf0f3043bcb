"""The progress bar: one line on standard error, shown only on a terminal and after a delay."""

import os
import stat
import sys
import threading
import time

from dmxlite.common.diagnostics import Progress
from dmxlite.common.display import sanitize_line
from dmxlite.shell.terminal import format_bar, get_terminal_size, measure_width, truncate_line

_DELAY_SECONDS = 0.4
_FRAME_SECONDS = 0.1
_WIDTH = 24


class ProgressBar:
    """A background thread redraws it, so the elapsed time advances even if a task reports no progress."""

    def __init__(self) -> None:
        self._enabled = sys.stderr.isatty() and os.environ.get("TERM") != "dumb" and not _is_piped()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._start_time: float | None = None
        self._progress = Progress("", None)
        self._drawn_width = 0

    def start(self) -> None:
        if self._enabled:
            self._progress, self._start_time = Progress("", None), time.monotonic()
            if self._thread is None:
                self._thread = threading.Thread(target=self._redraw_forever, daemon=True)
                self._thread.start()

    def update(self, progress: Progress) -> None:
        self._progress = progress

    def stop(self) -> None:
        with self._lock:
            self._start_time = None
            if self._drawn_width:
                self._draw("")

    def _redraw_forever(self) -> None:
        while True:
            time.sleep(_FRAME_SECONDS)
            with self._lock:
                if (
                    self._start_time is not None
                    and (seconds := time.monotonic() - self._start_time) > _DELAY_SECONDS
                ):
                    self._draw(
                        truncate_line(_format_frame(self._progress, seconds), get_terminal_size().columns - 1)
                    )

    def _draw(self, line: str) -> None:
        width = measure_width(line)
        sys.stderr.write(f"\r{line}{' ' * (self._drawn_width - width)}\r")
        sys.stderr.flush()
        self._drawn_width = width


def _is_piped() -> bool:
    """Return whether standard output is a pipe, whose reader may be writing to the same terminal."""
    return stat.S_ISFIFO(os.fstat(1).st_mode)


def _format_frame(progress: Progress, seconds: float) -> str:
    if progress.fraction is None:
        offset = abs(int(seconds / _FRAME_SECONDS) % (2 * _WIDTH - 6) - (_WIDTH - 3))
        filled, percentage = (" " * offset + "███").ljust(_WIDTH), ""
    else:
        filled, percentage = format_bar(progress.fraction, _WIDTH), f"{progress.fraction:4.0%} "
    return f"▕{filled}▏{percentage}{seconds:4.1f} s  {sanitize_line(progress.task) or 'working'}"
