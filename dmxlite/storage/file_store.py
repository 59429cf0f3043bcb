"""A catalog whose every change commits to a file that other processes may share."""

import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from dmxlite.catalog.objects import Catalog, CatalogObject, DataSource, MiningModel
from dmxlite.common.errors import InterfaceError, OperationalError, ProgrammingError
from dmxlite.common.identifiers import fold_name, quote_name, quote_string
from dmxlite.storage.database import Database, ReadOnlyError
from dmxlite.storage.entries import BlobMissingError, Entry, list_objects, read_entries, write_entries
from dmxlite.storage.memory_store import Store


class FileStore(Store):
    """A change holds the file's write lock from start to commit, which serializes all writers.

    The visible catalog is the file's objects, overlaid with this connection's session objects.
    """

    path: Path

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self._catalog = Catalog(path.stem)
        self._entries: list[Entry] = []
        self._state_lock = threading.Lock()  # guards the fields; never held while a statement runs
        self._is_writing = False
        self._is_closed = False
        self._reader: Database | None = None
        self._file_identity: tuple[int, ...] = ()
        self._data_version: int | None = None
        with Database(path, create=True) as database:
            database.initialize()
        try:
            self.get_snapshot()
        except BaseException:
            self.close()
            raise

    def get_snapshot(self) -> Catalog:
        with self._state_lock:
            if not self._is_writing:  # while we hold the write lock, nobody else can change the file
                reader = self._get_reader()
                if (data_version := reader.get_data_version()) != self._data_version:
                    with reader.read_transaction():
                        self._rebuild_catalog(read_entries(reader, self._entries), self._catalog)
                    self._data_version = data_version
            return self._catalog

    def read[T](self, statement: Callable[[Catalog], T]) -> T:
        catalog = self.get_snapshot()
        while True:
            try:
                return statement(catalog)
            except BlobMissingError:
                outdated, catalog = catalog, self.get_snapshot()
                if catalog is outdated:
                    with self._write_lock:  # another thread's commit may not have reached the catalog yet
                        catalog = self.get_snapshot()
                if catalog is outdated:
                    raise

    def change(self, statement: Callable[[Catalog], Catalog]) -> None:
        with self._write_lock:
            if self._is_writing:
                raise InterfaceError("a progress callback cannot change the catalog")
            try:
                with Database(self.path) as database:
                    self._commit_change(database, statement)
            finally:
                self._is_writing = False

    def change_session(self, statement: Callable[[Catalog], Catalog]) -> None:
        with self._write_lock, self._state_lock:
            self._catalog = statement(self._catalog)

    def close(self) -> None:
        with self._state_lock:
            if self._reader is not None:
                self._reader.close()
            self._is_closed, self._reader, self._entries = True, None, []
            super().close()

    def _commit_change(self, database: Database, statement: Callable[[Catalog], Catalog]) -> None:
        read_only_error = None
        try:
            database.begin_write()
        except ReadOnlyError as error:  # a statement that only concerns SESSION objects may still run
            read_only_error = error
        before = self.get_snapshot()
        with self._state_lock:
            self._is_writing = read_only_error is None
            entries = self._entries
        after = statement(before)
        objects = [item for item in list_objects(after) if not item.session]
        if objects != [item for item in list_objects(before) if not item.session]:
            if read_only_error is not None:
                raise read_only_error
            objects = _add_shadowed_objects(objects, entries, before, after)
            if {id(item) for item in objects} != {id(entry.object) for entry in entries}:
                with database.translate_errors():
                    entries = write_entries(database, entries, objects)
                    database.commit()
        with self._state_lock:
            self._rebuild_catalog(entries, after)
            self._data_version = None

    def _rebuild_catalog(self, entries: list[Entry], session_catalog: Catalog) -> None:
        """Set the catalog to the stored `entries` plus the session objects of `session_catalog`."""
        stored = Catalog(session_catalog.name).put(*(entry.object for entry in entries))
        session_objects = [item for item in list_objects(session_catalog) if item.session]
        shadowed_names = {
            fold_name(item.name) for item in session_catalog.structures.values() if item.session
        }
        catalog = stored.remove(
            *(item for item in stored.models.values() if fold_name(item.structure) in shadowed_names)
        )
        catalog = catalog.put(*session_objects)
        orphans = (
            item
            for item in session_objects
            if isinstance(item, MiningModel) and _is_orphan(item, session_catalog, catalog)
        )
        self._catalog, self._entries = catalog.remove(*orphans), entries

    def _get_reader(self) -> Database:
        """Return a connection to the file now at the path, reopened after a replacement or a fork."""
        if self._is_closed:
            raise InterfaceError("the connection is closed")
        try:
            status = os.stat(self.path)
        except OSError as error:
            raise OperationalError(
                f"cannot reach the catalog file {quote_string(str(self.path))}: {error.strerror}"
            ) from None
        identity = (os.getpid(), status.st_dev, status.st_ino)
        if self._reader is None or identity != self._file_identity:
            previous, self._reader = self._reader, Database(self.path)
            self._file_identity, self._data_version = identity, None
            if previous is not None:
                previous.close()
        return self._reader


def _is_orphan(model: MiningModel, session_catalog: Catalog, catalog: Catalog) -> bool:
    """Return whether another connection dropped or redefined the structure of a SESSION model."""
    structure = catalog.structures.get(fold_name(model.structure))
    return structure is None or structure.columns != session_catalog.get_structure_of(model).columns


def _add_shadowed_objects(
    objects: list[CatalogObject], entries: Sequence[Entry], before: Catalog, after: Catalog
) -> list[CatalogObject]:
    """Return `objects` plus the stored data sources that session ones shadow, which stay stored."""
    visible = {id(item) for item in list_objects(before)}
    shadowed: list[CatalogObject] = []
    for stored in (entry.object for entry in entries):
        if isinstance(stored, DataSource):
            current = after.sources.get(fold_name(stored.name))
            if current.session if current else id(stored) not in visible:
                shadowed.append(stored)
        elif id(stored) not in visible:
            raise ProgrammingError(
                f"another connection has stored {quote_name(stored.name)}, which a SESSION object here hides",
                hint="DROP or RENAME the SESSION object first",
            )
    return [*shadowed, *objects]
