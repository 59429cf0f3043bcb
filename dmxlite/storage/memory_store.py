"""Holds a connection's current catalog, and serializes the statements that replace it."""

import threading
from collections.abc import Callable
from pathlib import Path

from dmxlite.catalog.objects import Catalog


class Store:
    """An in-memory catalog with snapshot isolation: a reader uses the catalog that it started with."""

    path: Path | None = None

    def __init__(self) -> None:
        self._catalog = Catalog()
        self._write_lock = threading.RLock()

    def get_snapshot(self) -> Catalog:
        return self._catalog

    def read[T](self, statement: Callable[[Catalog], T]) -> T:
        """Run a read-only statement. A file store retries it if an object is replaced meanwhile."""
        return statement(self.get_snapshot())

    def change(self, statement: Callable[[Catalog], Catalog]) -> None:
        """Replace the catalog with the result of `statement`. If it raises, nothing changes."""
        with self._write_lock:
            self._catalog = statement(self._catalog)

    def change_session(self, statement: Callable[[Catalog], Catalog]) -> None:
        """Like `change`, for session objects only, which need no file lock."""
        self.change(statement)

    def close(self) -> None:
        self._catalog = Catalog()
