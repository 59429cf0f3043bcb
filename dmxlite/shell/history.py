"""The history file, which never stores a password."""

import os
from collections.abc import Iterable
from pathlib import Path

from platformdirs import user_state_path
from prompt_toolkit.history import FileHistory, History, InMemoryHistory

from dmxlite.common.passwords import has_password
from dmxlite.shell.terminal import YELLOW, print_message
from dmxlite.storage.database import is_catalog_file


class _PrivateHistory(FileHistory):
    """Keeps an entry that contains a password in memory only."""

    def load_history_strings(self) -> Iterable[str]:
        try:
            return super().load_history_strings()
        except OSError:
            return ()

    def store_string(self, string: str) -> None:
        if not has_password(string):
            try:
                super().store_string(string)
            except OSError, UnicodeError:
                return  # a full disk must not stop the statement that was typed


def open_history(configured_path: str | None) -> History:
    """Open the history file, or warn and return an in-memory history if it cannot be written."""
    default_path = user_state_path("dmxlite", appauthor=False) / "history"
    path = Path(os.path.expanduser(configured_path or os.environ.get("DMXLITE_HISTORY") or default_path))
    if is_catalog_file(path):
        print_message(f"warning: the history is not kept, since {path} is a catalog file", YELLOW)
        return InMemoryHistory()
    try:
        if path == default_path:
            path.parent.mkdir(parents=True, exist_ok=True)
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600))
    except OSError as error:
        print_message(
            f"warning: the history is not kept, since {path} cannot be written: {error.strerror}", YELLOW
        )
        return InMemoryHistory()
    return _PrivateHistory(path)
