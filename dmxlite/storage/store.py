"""Opens the store of a connection: in memory or in a file."""

import os
from os import PathLike
from pathlib import Path

from dmxlite.common.errors import InterfaceError
from dmxlite.storage.memory_store import Store
lazy from dmxlite.storage.file_store import FileStore

__all__ = ["Store", "open_store"]


def open_store(path: str | PathLike[str] | None) -> Store:
    """Open the catalog file `path`, creating it if needed; None or ":memory:" is an in-memory catalog."""
    if path is None or path in ("", ":memory:"):
        return Store()
    if not isinstance(path, str | PathLike) or "\0" in str(path):
        raise InterfaceError(f"{path!r} is not the path of a catalog file")
    return FileStore(Path(os.path.realpath(os.path.expanduser(path))))
