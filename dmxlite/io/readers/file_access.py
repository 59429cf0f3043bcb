"""Opens files, with transparent decompression and with library errors translated to dmxlite's."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast
lazy from compression import zstd

from dmxlite.common.errors import DataError, OperationalError
from dmxlite.common.identifiers import quote_string

GZIP_SIGNATURE = b"\x1f\x8b"
ZSTD_SIGNATURE = b"\x28\xb5\x2f\xfd"
_LOCK_MESSAGE = re.compile(
    "database is locked|Could not set lock|used by another process|already open in|different configuration"
)


def quote_file_name(path: Path) -> str:
    return quote_string(path.name)


@contextmanager
def translate_read_errors(
    path: Path, *error_types: type[BaseException], format_name: str = ""
) -> Iterator[None]:
    """Re-raise I/O errors and a library's `error_types` as OperationalError or DataError about `path`."""
    caught_types: tuple[type[BaseException], ...] = (OSError, EOFError, zlib.error, *error_types)
    try:
        yield
    except caught_types as error:
        if isinstance(error, OSError) and error.errno:
            raise OperationalError(f"cannot read {quote_string(str(path))}: {error.strerror}") from None
        if _LOCK_MESSAGE.search(str(error)):
            raise OperationalError(
                f"cannot read {quote_file_name(path)}: another connection has locked it",
                hint="close that connection or end its transaction, and run the statement again",
            ) from None
        cause = str(error).strip().split("\n")[0]
        raise DataError(
            f"cannot read {quote_file_name(path)}{f' as {format_name}' if format_name else ''}: {cause}",
            hint="check that the file is not truncated; if it has another format, name that with FORMAT",
        ) from None


@contextmanager
def open_decompressed(path: Path) -> Iterator[BinaryIO]:
    with translate_read_errors(path), path.open("rb") as raw:
        if raw.peek(4).startswith(ZSTD_SIGNATURE):
            with translate_read_errors(path, zstd.ZstdError), zstd.ZstdFile(raw) as file:
                yield cast(BinaryIO, file)
        elif raw.peek(2).startswith(GZIP_SIGNATURE):
            yield cast(BinaryIO, gzip.GzipFile(fileobj=raw))
        else:
            yield raw
