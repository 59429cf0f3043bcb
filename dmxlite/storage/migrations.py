"""The format version, and the chain of migrations from earlier formats.

Adding a stored type, or a field with a default, needs no migration. Changing a tag, a key or the meaning of
a value increments FORMAT_VERSION and adds a step. Each document states the version that wrote it, so one
file may mix versions, and reading never rewrites a file.
"""

from collections.abc import Callable
from typing import Any

from dmxlite.storage import format_1

FORMAT_VERSION = 2

type MigrationStep = Callable[[str, dict[str, Any]], tuple[str, dict[str, Any]]]

# Step n converts the tag and the still undecoded fields of a record from version n to version n + 1.
_STEPS: dict[int, MigrationStep] = {1: format_1.migrate_record}


def migrate_record(version: int, tag: str, fields: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the current tag and fields of a record that was written in format `version`."""
    for step in range(version, FORMAT_VERSION):
        tag, fields = _STEPS[step](tag, fields)
    return tag, fields
