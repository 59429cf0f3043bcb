"""Terminal utilities: display width, ANSI colors, bars, messages and the pager."""

import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable
from contextlib import suppress
from typing import IO, Any
lazy import subprocess

lazy from wcwidth import wcswidth

from dmxlite.common.display import sanitize_text

BOLD, DIM, RED, GREEN, YELLOW, CYAN = "1", "2", "1;31", "32", "33", "36"

_COLOR_SEQUENCE = re.compile(r"\x1b\[[\d;]*m")
_PARTIAL_BLOCKS = " ▏▎▍▌▋▊▉"


def colorize(text: str, style: str) -> str:
    """Wrap `text` in the ANSI escape sequence with the SGR parameters `style`."""
    return f"\x1b[{style}m{text}\x1b[0m" if text else text


def strip_colors(text: str) -> str:
    return _COLOR_SEQUENCE.sub("", text) if "\x1b" in text else text


def measure_width(text: str) -> int:
    """Return the number of terminal columns that the line `text` occupies."""
    text = strip_colors(text)
    if text.isascii():
        return len(text)
    return max(int(wcswidth(text)), 0)


def truncate_line(text: str, width: int) -> str:
    """Limit `text` to `width` columns. A truncated line ends in an ellipsis and loses its colors."""
    if measure_width(text) <= width:
        return text
    text = strip_colors(text)[: max(width - 1, 0)]
    while text and measure_width(text) >= width:
        text = text[:-1]
    return text + "…"


def pad_line(text: str, width: int) -> str:
    return text + " " * (width - measure_width(text))


def format_bar(fraction: float, width: int) -> str:
    """Return a bar that fills `fraction` of `width` columns, padded to `width`."""
    full_blocks, eighths = divmod(round(min(max(fraction, 0), 1) * width * 8), 8)
    return ("█" * full_blocks + _PARTIAL_BLOCKS[eighths].strip()).ljust(width)


def supports_color(stream: IO[Any]) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def get_terminal_size() -> os.terminal_size:
    return shutil.get_terminal_size()


def print_message(text: str, style: str | None = None) -> None:
    """Sanitize `text` and write it to standard error, which receives everything except results."""
    print_colorized(colorize(sanitize_text(text), style) if style else sanitize_text(text))


def print_wrapped(text: str, style: str | None = None) -> None:
    """Like `print_message`, but wrap `text` at word boundaries on a terminal."""
    if sys.stderr.isatty():
        width = max(get_terminal_size().columns, 20)
        text = textwrap.fill(
            sanitize_text(text), width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
        )
    print_message(text, style)


def print_notices(notices: Iterable[str]) -> None:
    for notice in notices:
        print_wrapped(f"notice: {notice}", YELLOW)


def print_colorized(text: str) -> None:
    """Write `text`, which must already be sanitized, to standard error."""
    print(text if supports_color(sys.stderr) else strip_colors(text), file=sys.stderr, flush=True)


def try_pager(text: str) -> bool:
    """Show `text` in $PAGER and return True; return False if it fits the screen or there is no pager."""
    columns, rows = get_terminal_size()
    lines = text.split("\n", rows)
    if sum(max(1, -(-measure_width(line) // columns)) for line in lines[:rows]) < rows - 1:
        return False
    command = os.environ.get("PAGER", "less" if shutil.which("less") else "")
    if not command.strip():
        return False
    environment = {"LESS": "-FRX", "LESSCHARSET": "utf-8", **os.environ}
    with subprocess.Popen(command, shell=True, stdin=subprocess.PIPE, env=environment) as pager:
        with suppress(KeyboardInterrupt):
            pager.communicate(text.encode())
        while pager.returncode is None:  # the pager handles Ctrl-C itself
            with suppress(KeyboardInterrupt):
                pager.wait()
    return pager.returncode not in (126, 127, 9009)  # exit statuses for a missing or non-executable command
