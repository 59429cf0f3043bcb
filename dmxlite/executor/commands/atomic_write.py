"""Writes an output file atomically, and never over a catalog, an input, a bound source or a script."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dmxlite.common.access import check_write_access
from dmxlite.common.errors import OperationalError, ProgrammingError
from dmxlite.common.identifiers import quote_name, quote_string
from dmxlite.executor.context import Context
lazy from dmxlite.executor.commands.bound_sources import iter_bound_files
lazy from dmxlite.storage.database import is_catalog_file
lazy from dmxlite.storage.entries import detect_last_writer

_HINTS = {
    errno.ENOSPC: "free some space",
    errno.EACCES: "choose a directory that you may write to, or close the program that has the file open",
    errno.EROFS: "choose a directory that you may write to",
}


@contextmanager
def write_atomically(path: Path, context: Context, *, is_catalog_export: bool = False) -> Iterator[Path]:
    """Yield an empty temporary file, which replaces `path` unless the block raises."""
    try:
        target = Path(os.path.realpath(path))
        check_output_path(path, context, is_catalog_export=is_catalog_export)
        temporary_path = target.with_name(f".dmxlite-{os.urandom(6).hex()}.tmp")
        try:
            temporary_path.touch(exist_ok=False)
            if target.exists():
                shutil.copymode(target, temporary_path)
            yield temporary_path
            with temporary_path.open("r+b") as file:
                os.fsync(file.fileno())
            # A source may have been opened only while its rows were read.
            check_output_path(path, context, is_catalog_export=is_catalog_export)
            os.replace(temporary_path, target)
        finally:
            with suppress(OSError):
                temporary_path.unlink()
    except OSError as error:
        remedy = _HINTS.get(error.errno or 0)
        raise OperationalError(
            f"cannot write {quote_string(str(path))}: {error.strerror or error}",
            hint="nothing was changed" + (f"; {remedy}" if remedy else ""),
        ) from None


def check_output_path(path: Path, context: Context, *, is_catalog_export: bool = False) -> None:
    """Raise unless writing `path` loses nothing that a catalog or a statement depends on.

    With `is_catalog_export`, the only file that may be replaced is an earlier export.
    """
    check_write_access(path)
    target = Path(os.path.realpath(path))
    name, hint = quote_string(str(path)), "write to another file"
    if not target.parent.is_dir():
        raise OperationalError(f"the directory of {name} does not exist", hint="create it first")
    check_not_catalog(path, context, allow_closed_catalog=is_catalog_export)
    if not target.exists():
        return
    if not target.is_file():
        raise ProgrammingError(f"{name} is not a file", hint="end the path with a file's name")
    if any(_is_same_file(target, input_path) for input_path in context.paths_read):
        raise ProgrammingError(f"the statement reads {name}, so it cannot write there", hint=hint)
    if any(_is_same_file(target, script_path) for script_path in context.script_paths):
        raise ProgrammingError(f"{name} is a running script", hint=hint)
    for structure in context.catalog.structures.values():
        bound_files = iter_bound_files(structure.binding, context.catalog) if structure.binding else ()
        if any(_is_same_file(target, bound_file) for bound_file in bound_files):
            raise ProgrammingError(
                f"{name} is the bound source of structure {quote_name(structure.name)}",
                hint=f"{hint}, or DROP MINING STRUCTURE {quote_name(structure.name)} first",
            )
    if not os.access(target, os.W_OK):
        raise OperationalError(f"{name} is read-only", hint=hint)
    if os.path.exists(f"{target}-journal"):  # SQLite would play that journal back into the new file
        raise OperationalError(f"{name} is a database with a change under way", hint=hint)
    if is_catalog_export:
        _check_earlier_export(target, name)


def check_not_catalog(path: Path, context: Context, *, allow_closed_catalog: bool = False) -> None:
    """Raise if `path` is a catalog file or the journal of one."""
    target = Path(os.path.realpath(path))
    name, hint = quote_string(str(path)), "write to another file"
    database_path = Path(str(target).removesuffix("-journal"))
    if context.catalog_path is not None and _is_same_file(database_path, context.catalog_path):
        raise ProgrammingError(f"{name} is the open catalog", hint=hint)
    if database_path != target and is_catalog_file(database_path):
        raise ProgrammingError(f"{name} is the journal of a catalog file", hint=hint)
    if not allow_closed_catalog and is_catalog_file(target):
        raise ProgrammingError(f"{name} is a catalog file", hint=hint)


def _check_earlier_export(target: Path, quoted_name: str) -> None:
    """A catalog that cannot be opened is kept too: it may be in a newer format, or be recoverable."""
    if not target.stat().st_size or (writer := detect_last_writer(target)) == "export":
        return
    if writer == "statements":
        raise ProgrammingError(
            f"{quoted_name} is a catalog in use, and EXPORT would replace all that it holds",
            hint="export to another file; to add to that catalog, open it and IMPORT the export",
        )
    raise ProgrammingError(
        f"{quoted_name} exists, and is not an earlier export",
        hint="export to another file, or delete that one first",
    )


def _is_same_file(first: Path, other: Path) -> bool:
    """Compare by file identity, which handles links and case-insensitive file systems."""
    try:
        return first.samefile(other)
    except OSError:
        return False
