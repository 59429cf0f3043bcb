"""Writes results to standard output, the pager or a file, in the selected format."""

import io
import shutil
import sys
from codecs import getincrementaldecoder
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast
lazy from tempfile import TemporaryFile

from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.display import sanitize_text
from dmxlite.common.errors import OperationalError
from dmxlite.shell.settings import TEXT_FORMATS, Settings
from dmxlite.shell.terminal import (
    DIM,
    get_terminal_size,
    print_message,
    print_notices,
    strip_colors,
    supports_color,
    try_pager,
)
lazy from dmxlite import Connection, Result
lazy from dmxlite.common.arrays import Rowset
lazy from dmxlite.io.writers.formats import write_rows
lazy from dmxlite.shell.table_layout import format_fitted_table
lazy from dmxlite.shell.tables import TEXT_FORMATTERS


class Output:
    """Standard output, or the file of `.output` or `.once`. `before_write` clears the progress bar."""

    def __init__(
        self, settings: Settings, before_write: Callable[[], None], get_connection: Callable[[], Connection]
    ) -> None:
        self.settings = settings
        self._get_connection = get_connection
        self._before_write = before_write
        self._path: Path | None = None
        self._once_path: Path | None = None
        self._has_written = False
        self.is_paging_allowed = False

    def redirect(self, path: Path | None, is_once: bool = False) -> None:
        """Send later results, or only the next if `is_once`, to `path`; None is standard output.

        The file is modified only after a result is complete, so a failed query loses no data.
        """
        if path is not None and (path.is_dir() or not path.parent.is_dir()):
            reason = "it is a directory" if path.is_dir() else "its directory does not exist"
            raise OperationalError(f"cannot write {path}: {reason}")
        if path is not None:
            self._check_path(path)
        if is_once:
            self._once_path = path
        else:
            self._path, self._once_path, self._has_written = path, None, False

    @property
    def width(self) -> int | None:
        """The terminal's width, or None if the output does not go to a terminal."""
        return (
            get_terminal_size().columns
            if not (self._once_path or self._path) and sys.stdout.isatty()
            else None
        )

    def write_result(self, result: Result) -> None:
        if (rows := result.stream().rows) is not None:
            self.write_rows(rows)

    def write_rows(self, rows: Rowset, input_paths: Set[Path] = frozenset()) -> None:
        """Write `rows`. `input_paths` are their source files, which must not be overwritten."""
        format, width = self.settings.format, self.width
        if format == "table" and width is not None:
            table, footer = format_fitted_table(rows, self.settings, width)
            self.write_text(table)
            print_message(footer, DIM)
            return
        if format not in TEXT_FORMATS:
            diagnostics = Diagnostics()
            with self._open_destination(input_paths) as stream:
                write_rows(
                    rows,
                    format,
                    stream,
                    raw=self.settings.raw,
                    header=self.settings.headers,
                    report=diagnostics,
                )
            self._before_write()
            print_notices(notice.replace("WITH RAW", "--raw or .raw on") for notice in diagnostics.notices)
            return
        blocks = TEXT_FORMATTERS[format](rows, self.settings)
        if width is not None and self.is_paging_allowed and self.settings.pager:
            self.write_text("\n".join(blocks))
            return
        with self._open_destination(input_paths) as stream:
            for block in blocks:
                stream.write(f"{strip_colors(block)}\n".encode())

    def write_verbatim(self, text: str, highlight: Callable[[str], str]) -> None:
        """Write `text` unchanged to a file or a pipe, or sanitized and highlighted to a terminal."""
        if self.width is not None:
            self.write_text(highlight(sanitize_text(text)))
            return
        with self._open_destination() as stream:
            stream.write(f"{text}\n".encode())

    def write_text(self, text: str) -> None:
        """Write `text`, which must have no control characters except line ends and color sequences."""
        is_terminal = self.width is not None
        text = (text if is_terminal and supports_color(sys.stdout) else strip_colors(text)) + "\n"
        if not is_terminal:
            with self._open_destination() as stream:
                stream.write(text.encode())
            return
        self._before_write()
        if not (self.is_paging_allowed and self.settings.pager and try_pager(text)):
            sys.stdout.buffer.write(text.encode())
            sys.stdout.buffer.flush()

    @contextmanager
    def _open_destination(self, input_paths: Set[Path] = frozenset()) -> Iterator[BinaryIO]:
        once_path, self._once_path = self._once_path, None
        path = once_path or self._path
        try:
            if path is None:
                is_terminal = sys.stdout.isatty()
                yield (
                    cast(BinaryIO, _TerminalWriter(self._before_write)) if is_terminal else sys.stdout.buffer
                )
                sys.stdout.buffer.flush()
                return
            is_appending = _is_device(path) or (self._has_written and not once_path)
            open_file = self._append_file if is_appending else self._replace_file
            with open_file(path) as file:
                self._check_path(path, input_paths)
                yield file
                self._check_path(path, input_paths)  # a source may open while its rows are read
            self._has_written = self._has_written or not once_path
        except BrokenPipeError:
            raise
        except OSError as error:
            raise OperationalError(f"cannot write {path or 'the output'}: {error.strerror}") from None

    def _check_path(self, path: Path, input_paths: Set[Path] = frozenset()) -> None:
        if not _is_device(path):
            self._get_connection().check_output_path(path, input_paths)

    @contextmanager
    def _replace_file(self, path: Path) -> Iterator[BinaryIO]:
        with self._get_connection().replace_file(path) as temporary_path, temporary_path.open("wb") as file:
            yield file

    @contextmanager
    def _append_file(self, path: Path) -> Iterator[BinaryIO]:
        with TemporaryFile() as temporary_file:
            yield cast(BinaryIO, temporary_file)
            temporary_file.seek(0)
            with path.open("ab") as file:
                shutil.copyfileobj(temporary_file, file)


def _is_device(path: Path) -> bool:
    """Return whether `path` is a stream, which cannot be renamed over. `/dev/stdout` may link to a file."""
    return str(path.parent) in ("/dev", "/dev/fd") or path.is_char_device() or path.is_fifo()


class _TerminalWriter(io.RawIOBase):
    """Sanitizes UTF-8 output and writes it to the terminal."""

    def __init__(self, before_write: Callable[[], None]) -> None:
        self._before_write = before_write
        self._decoder = getincrementaldecoder("utf-8")("replace")

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._before_write()
        data = bytes(data)
        sys.stdout.buffer.write(sanitize_text(self._decoder.decode(data)).encode())
        return len(data)
