"""The access policy: what statements may read and change.

The permissions of the running statement are in a context variable. The functions that resolve a path, expand
a variable, resolve a database URL, write a file or commit a catalog check them, so a new kind of statement is
restricted without code of its own.
"""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from dmxlite.common.errors import AccessDeniedError, InterfaceError, Span

_WRITE_HINT = "this needs --allow-write, or AccessPolicy(allow_write=True)"
_SOURCE_HINT = "use a data source that --source or add_source defines"
_SQLITE_SUFFIXES = ("", "-journal", "-wal")


@dataclass(frozen=True)
class AccessPolicy:
    """Restricts a connection's statements to the files in `data_directory` and the sources of `add_source`.

    They write no file and no database. Without `allow_write` they change only SESSION objects, and read
    stored training cases only through a model with DRILLTHROUGH.
    """

    data_directory: str | PathLike[str] | None = None
    allow_write: bool = False


class Permissions(NamedTuple):
    """What a statement may do under a policy. Paths are absolute, with links resolved.

    `granted_locations` are those of `add_source`, compared by identity, and `variable_names` are the
    variables in them. Those variables and databases are accessible only while `is_in_granted_source`.
    """

    data_directory: Path | None
    can_change_catalog: bool
    catalog_path: Path | None = None
    granted_locations: tuple[object, ...] = ()
    variable_names: frozenset[str] = frozenset()
    is_in_granted_source: bool = False
    source_paths: tuple[Path, ...] = ()
    output_path: Path | None = None


_current_permissions: ContextVar[Permissions | None] = ContextVar("permissions", default=None)


def create_permissions(policy: AccessPolicy) -> Permissions:
    if not isinstance(policy, AccessPolicy):
        raise InterfaceError(f"access must be an AccessPolicy, got {type(policy).__name__}")
    if not isinstance(policy.allow_write, bool):
        raise InterfaceError(f"allow_write must be True or False, got {policy.allow_write!r}")
    directory = policy.data_directory
    if directory is None:
        return Permissions(None, policy.allow_write)
    if not isinstance(directory, str | PathLike) or not os.path.isdir(directory):
        raise InterfaceError(f"data_directory must be an existing directory, got {str(directory)!r}")
    return Permissions(Path(os.path.realpath(directory)), policy.allow_write)


def get_permissions() -> Permissions | None:
    """Return the permissions of the running statement, or None if it is unrestricted."""
    return _current_permissions.get()


def enforce_permissions(permissions: Permissions | None) -> AbstractContextManager[Any]:
    """Apply `permissions` until the returned context exits. None lifts every restriction."""
    return _current_permissions.set(permissions)


def is_granted_location(location: object) -> bool:
    permissions = get_permissions()
    return permissions is not None and any(location is granted for granted in permissions.granted_locations)


def enter_granted_source(paths: Iterable[Path]) -> AbstractContextManager[Any]:
    """Permit the variables, the database and the `paths` of a granted source until the context exits."""
    if (permissions := get_permissions()) is None:
        return nullcontext()
    source_paths = tuple(Path(os.path.realpath(path)) for path in paths)
    return enforce_permissions(permissions._replace(is_in_granted_source=True, source_paths=source_paths))


def check_read_access(path: Path) -> None:
    """Raise unless `path` is readable. The error is the same whether or not the file exists."""
    if (permissions := get_permissions()) is not None and not _is_readable(path, permissions):
        raise AccessDeniedError(
            "the access policy denies reading this path",
            hint="statements read only the files in the data directory, except the catalog file"
            if permissions.data_directory
            else "name a directory with --data-directory, or AccessPolicy(data_directory=...)",
        )


def _is_readable(path: Path, permissions: Permissions) -> bool:
    roots = [*filter(None, [permissions.data_directory]), *permissions.source_paths]
    # On Windows, merely resolving a UNC path would contact its host.
    if path.drive.startswith("\\\\") and all(path.drive.lower() != root.drive.lower() for root in roots):
        return False
    target = Path(os.path.realpath(path))
    catalog_path = permissions.catalog_path
    if catalog_path and any(target == Path(f"{catalog_path}{suffix}") for suffix in _SQLITE_SUFFIXES):
        return False
    return any(target.is_relative_to(root) for root in roots)


def check_write_access(path: Path | None = None) -> None:
    """Raise unless `path` is writable. Without `path`, raise unless some output is."""
    permissions = get_permissions()
    if permissions and (permissions.output_path is None or path not in (None, permissions.output_path)):
        raise AccessDeniedError(
            "the access policy denies writing files and databases", hint="SELECT the rows, and save them"
        )


def check_variable_access() -> None:
    if (permissions := get_permissions()) and not permissions.is_in_granted_source:
        raise AccessDeniedError("the access policy denies reading environment variables", hint=_SOURCE_HINT)


def check_database_access() -> None:
    if (permissions := get_permissions()) and not permissions.is_in_granted_source:
        raise AccessDeniedError("the access policy denies connecting to this database", hint=_SOURCE_HINT)


def filter_variable_names(names: Iterable[str]) -> Iterable[str]:
    """Return the `names` that a statement can expand. Redacting another's value would confirm a guess."""
    permissions = get_permissions()
    return names if permissions is None else permissions.variable_names.intersection(names)


def check_catalog_access(action: str, span: Span | None = None) -> None:
    """Raise unless the policy has `allow_write`. `action` is a gerund phrase for the message."""
    if (permissions := get_permissions()) and not permissions.can_change_catalog:
        raise AccessDeniedError(f"the access policy denies {action}", span, _WRITE_HINT)
