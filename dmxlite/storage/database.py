"""The SQLite layer of a catalog file: tables, transactions and error translation.

`objects` holds a JSON document per catalog object. `parts` holds blobs (cases, trained models) in chunks.
"""

import os
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from dmxlite.common.errors import OperationalError
from dmxlite.common.identifiers import quote_string
from dmxlite.io.locations import build_sqlite_uri
from dmxlite.storage import migrations
from dmxlite.storage.serialization import Document
from dmxlite.version import VERSION

LOCK_WAIT_SECONDS = 600
_APPLICATION_ID = int.from_bytes(b"DMXL")
_CHUNK_BYTES = 4 << 20  # small enough for Ctrl-C to be handled between chunks
_TABLES = {
    "about": "(release TEXT NOT NULL)",
    "objects": "(revision TEXT NOT NULL, position INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, data BLOB)",
    "parts": "(part TEXT, piece INTEGER, checksum INTEGER NOT NULL, data BLOB, PRIMARY KEY (part, piece))",
}
_EXPORT_MARKER = "export"  # a second row of `about`
_SELECT = "SELECT checksum, data FROM "


class ReadOnlyError(OperationalError):
    """The file or its directory is not writable."""


class Database:
    """One connection. It uses a rollback journal, not WAL, so an idle catalog is a single file."""

    def __init__(self, path: Path, *, create: bool = False, display_path: Path | None = None) -> None:
        self.path = path
        self._name = quote_string(str(display_path or path))
        self._create = create
        if os.path.exists(path) and not path.is_file():
            raise OperationalError(f"{self._name} is not a file", hint="name a file, such as models.dmdb")
        with self.translate_errors():
            self._connection = sqlite3.connect(
                build_sqlite_uri(path, "rwc" if create else "rw"),
                timeout=0.05,
                isolation_level=None,
                check_same_thread=False,
                uri=True,
            )
            self._execute("PRAGMA trusted_schema = OFF")

    def close(self) -> None:
        """A transaction that is still open is rolled back."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def get_data_version(self) -> int:
        """Return a number that changes whenever another connection commits."""
        with self.translate_errors():
            return int(self._execute("PRAGMA data_version").fetchone()[0])

    def initialize(self) -> None:
        """Create the tables if the file is empty."""
        with self.translate_errors():
            if not self._is_uninitialized():
                return
            self._execute("PRAGMA page_size = 8192")
            self._execute("PRAGMA auto_vacuum = FULL")  # the file shrinks when something is dropped
            self._execute("BEGIN IMMEDIATE")
            for name, columns in _TABLES.items():
                self._execute(f"CREATE TABLE IF NOT EXISTS {name} {columns}")
            self._execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            self.commit()

    @contextmanager
    def read_transaction(self) -> Iterator[None]:
        with self.translate_errors():
            try:
                self._execute("BEGIN")
                self.check()
                yield
            finally:
                self._connection.rollback()

    def begin_write(self) -> None:
        """Acquire the write lock until `commit` or `close`. Readers are not blocked."""
        with self.translate_errors():
            self._execute("PRAGMA secure_delete = ON")  # deleted cases are overwritten, not just unlinked
            self._execute("BEGIN IMMEDIATE")
            self.check()

    def commit(self, is_export: bool = False) -> None:
        self._execute(f"PRAGMA user_version = {migrations.FORMAT_VERSION}")
        self._execute("DELETE FROM about")
        self._execute("INSERT INTO about VALUES (?)", VERSION)
        if is_export:
            self._execute("INSERT INTO about VALUES (?)", _EXPORT_MARKER)
        self._execute("COMMIT")

    def is_export(self) -> bool:
        """Return whether EXPORT wrote the file and no statement has changed it since."""
        return bool(self._execute("SELECT 1 FROM about WHERE release = ?", _EXPORT_MARKER).fetchall())

    def check(self) -> None:
        if self._read_pragma("application_id") != _APPLICATION_ID:
            raise self._build_not_a_catalog_error()
        if (version := self._read_pragma("user_version")) > migrations.FORMAT_VERSION:
            raise OperationalError(
                f"{self._name} is in catalog format {version}, written by dmxlite {self._read_release()}; "
                f"dmxlite {VERSION} reads up to format {migrations.FORMAT_VERSION}",
                hint="upgrade dmxlite to open it",
            )
        # SQLite itself reads the missing end of the last page as zeros.
        if self.path.stat().st_size < self._read_pragma("page_count") * self._read_pragma("page_size"):
            raise self.build_corruption_error("it is truncated")
        if self._execute("SELECT 1 FROM sqlite_master WHERE type IN ('view', 'trigger')").fetchall():
            raise self.build_corruption_error("it holds a view or a trigger")

    def list_revisions(self) -> list[tuple[str, int]]:
        """Return each object's (revision, position), ordered by position."""
        return self._execute("SELECT revision, position FROM objects ORDER BY position").fetchall()

    def read_object(self, position: int) -> bytes:
        return self._verify_checksum(
            self._execute(_SELECT + "objects WHERE position = ?", position).fetchone()
        )

    def write_object(self, revision: str, position: int, text: bytes) -> None:
        self._execute("INSERT INTO objects VALUES (?, ?, ?, ?)", revision, position, zlib.crc32(text), text)

    def delete_object(self, position: int) -> None:
        self._execute("DELETE FROM objects WHERE position = ?", position)

    def read_blob(self, blob_name: str) -> tuple[bytes, pa.Buffer] | None:
        """Return a blob's JSON, from the chunks with negative indices, and its buffer, from the rest."""
        sizes = self._execute(
            "SELECT piece, length(data) FROM parts WHERE part = ? ORDER BY piece", blob_name
        )
        chunks = sizes.fetchall()
        if not chunks:
            return None
        if not all(isinstance(chunk_index, int) for chunk_index, _ in chunks):
            raise self.build_corruption_error("a chunk has no index")
        data = pa.allocate_buffer(sum(size or 0 for chunk_index, size in chunks if chunk_index >= 0))
        text, offset = b"", 0
        for chunk_index, size in chunks:
            row = self._execute(
                _SELECT + "parts WHERE part = ? AND piece = ?", blob_name, chunk_index
            ).fetchone()
            content = self._verify_checksum(row)
            if len(content) != size:
                raise self.build_corruption_error("the chunk index does not match its table")
            if chunk_index < 0:
                text += content
            else:
                memoryview(data).cast("B")[offset : offset + len(content)] = content
                offset += len(content)
        return text, data

    def write_blob(self, blob_name: str, document: Document) -> None:
        text = list(_iter_chunks([memoryview(document.text)]))
        for chunk_index, content in enumerate(chain(text, _iter_chunks(document.segments)), -len(text)):
            self._execute(
                "INSERT INTO parts VALUES (?, ?, ?, ?)", blob_name, chunk_index, zlib.crc32(content), content
            )

    def delete_blob(self, blob_name: str) -> None:
        for (chunk_index,) in self._execute("SELECT piece FROM parts WHERE part = ?", blob_name).fetchall():
            self._execute("DELETE FROM parts WHERE part = ? AND piece = ?", blob_name, chunk_index)

    def build_corruption_error(self, reason: str) -> OperationalError:
        return OperationalError(
            f"the catalog file {self._name} is damaged: {reason}",
            hint="it was left as it is; restore it from a copy",
        )

    def build_decode_error(self, reason: str) -> OperationalError:
        """Return the error for an intact but undecodable document, which a later release may have written."""
        if (release := self._read_release()) == VERSION:
            return self.build_corruption_error(reason)
        return OperationalError(
            f"dmxlite {VERSION} cannot read all of {self._name}, written by dmxlite {release}: {reason}",
            hint="upgrade dmxlite to open it",
        )

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._translate_error(error) from None
        except OSError as error:
            raise self._build_os_error(error) from None

    def _translate_error(self, error: sqlite3.Error) -> OperationalError:
        name, code = self._name, _get_error_code(error)
        if code == sqlite3.SQLITE_NOTADB:
            return self._build_not_a_catalog_error()
        if code == sqlite3.SQLITE_BUSY:
            return OperationalError(
                f"another connection has kept {name} locked for {LOCK_WAIT_SECONDS} seconds",
                hint="nothing was changed; run the statement again when the other has finished",
            )
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            cause = "the disk is full" if code == sqlite3.SQLITE_FULL else "the disk is full or failing"
            return OperationalError(
                f"cannot use the catalog file {name}: {cause}",
                hint="nothing was changed; free some space and run the statement again",
            )
        if code == sqlite3.SQLITE_CANTOPEN and (open_error := self._diagnose_open_failure()):
            return open_error
        if code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM):
            return ReadOnlyError(
                f"cannot write to {name}: the file or its directory is read-only",
                hint="nothing was changed; use a writable directory, or SESSION objects",
            )
        return self.build_corruption_error(
            "it is truncated or overwritten" if code == sqlite3.SQLITE_CORRUPT else str(error)
        )

    def _read_release(self) -> str:
        """Return the dmxlite version that last wrote the file."""
        with suppress(sqlite3.Error, TypeError):
            return str(self._execute("SELECT release FROM about").fetchone()[0])
        return "of an unknown release"

    def _diagnose_open_failure(self) -> OperationalError | None:
        """Return the cause of SQLITE_CANTOPEN, or None if the directory is merely read-only."""
        if not os.path.isdir(self.path.parent):
            return OperationalError(f"the directory of {self._name} does not exist", hint="create it first")
        try:
            self.path.stat()
        except FileNotFoundError:
            return None if self._create else OperationalError(f"there is no file {self._name}")
        except OSError as error:
            return self._build_os_error(error)
        if not os.access(self.path, os.R_OK):
            return OperationalError(f"cannot read {self._name}: permission denied")
        return None

    def _build_os_error(self, error: OSError) -> OperationalError:
        return OperationalError(f"cannot use the catalog file {self._name}: {error.strerror}")

    def _is_uninitialized(self) -> bool:
        """Return whether the file is new, or its creation was interrupted after the first page."""
        pages = self._read_pragma("page_count")
        if not pages:
            return self.path.stat().st_size != 1  # SQLite treats a one-byte file as empty
        return (
            pages == 1 and not self._read_pragma("application_id") and self._read_pragma("auto_vacuum") == 1
        )

    def _build_not_a_catalog_error(self) -> OperationalError:
        return OperationalError(
            f"{self._name} is not a dmxlite catalog file",
            hint="it was left as it is; name a file that dmxlite wrote, or for a new catalog, a new file",
        )

    def _verify_checksum(self, row: tuple[object, object] | None) -> bytes:
        """Return the data of a (checksum, data) row. A corrupt index can point to no row."""
        checksum, content = row or (None, None)
        if not isinstance(content, bytes) or zlib.crc32(content) != checksum:
            raise self.build_corruption_error("a checksum does not match")
        return content

    def _read_pragma(self, name: str) -> int:
        return int(self._execute(f"PRAGMA {name}").fetchone()[0])

    def _execute(self, sql: str, *values: Any) -> sqlite3.Cursor:
        """Execute `sql`, polling for the lock because Ctrl-C cannot interrupt SQLite's busy handler."""
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while True:
            try:
                return self._connection.execute(sql, values)
            except UnicodeDecodeError:  # SQLite's error message quotes bytes of a corrupt schema
                raise sqlite3.DatabaseError("its schema is malformed") from None
            except sqlite3.OperationalError as error:
                if _get_error_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise


def is_catalog_file(path: Path) -> bool:
    """Return whether `path` is a catalog file of any format, or a SQLite file too damaged to identify.

    SQLite reads the header, because closing a file that Python opened would release this process's POSIX
    locks on it. `immutable` skips both the wait for a writer and the rollback of a journal.
    """
    if not path.is_file():
        return False
    try:
        uri = build_sqlite_uri(path.absolute(), "ro") + "&immutable=1"
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            return bool(connection.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION_ID)
    except sqlite3.Error as error:
        return _get_error_code(error) == sqlite3.SQLITE_CORRUPT


def _get_error_code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _iter_chunks(segments: Iterable[memoryview]) -> Iterator[bytes]:
    """Yield the concatenation of `segments` in chunks of _CHUNK_BYTES."""
    pending: list[memoryview] = []
    free_bytes = _CHUNK_BYTES
    for segment in segments:
        while len(segment) >= free_bytes:
            yield b"".join([*pending, segment[:free_bytes]])
            pending, segment, free_bytes = [], segment[free_bytes:], _CHUNK_BYTES
        pending.append(segment)
        free_bytes -= len(segment)
    if free_bytes < _CHUNK_BYTES:
        yield b"".join(pending)
