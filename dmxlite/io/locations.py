"""A data source's location: a file, a glob, a directory or a database URL. `opening.py` reads it."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
lazy from urllib.parse import quote

from dmxlite.common.access import check_database_access, check_variable_access
from dmxlite.common.errors import NotSupportedError, ProgrammingError
from dmxlite.common.identifiers import fold_name
from dmxlite.common.passwords import PASSWORD_MASK, has_password
from dmxlite.common.redaction import VARIABLE_REFERENCE
from dmxlite.common.stored_schema import stored
from dmxlite.io.options import reject_inapplicable_options
lazy from dmxlite.io.databases import SCHEMES
lazy from dmxlite.io.databases.connection_strings import (
    build_server_url,
    find_file_location,
    get_database_name,
    parse_connection_string,
)

URL_SCHEME = re.compile(r"\s*([a-z][a-z0-9]+)(\+\w+)?://", re.IGNORECASE)
_CONNECTION_STRING = r"(?i)\s*([\w ]+=[^;]*;\s*)*(provider|driver|server|data source|dsn|host)\s*="
_FILE_SCHEMES = ("file", "sqlite", "duckdb")
_DATABASE_OPTIONS = ("DATE_ORDER", "MISSING")


@stored("catalog.location", "text", "base_directory", "options")
@dataclass(frozen=True)
class Location:
    """`text` is as the user wrote it, relative to `base_directory`. Option names are upper case."""

    text: str
    base_directory: str
    options: dict[str, Any] = field(default_factory=dict)


def resolve_rowset_location(
    provider: str, connection: str, base_directory: str, data_sources: Mapping[str, Location]
) -> Location:
    """Return the location for OPENROWSET's `provider` and `connection` string.

    An entry of `data_sources` with the name of the string's database overrides that database.
    """
    if fold_name(connection) in data_sources:
        return data_sources[fold_name(connection)]
    settings = {} if URL_SCHEME.match(connection) else parse_connection_string(connection)
    if not settings:
        return Location(connection, base_directory)
    if (database_key := fold_name(get_database_name(settings))) in data_sources:
        return data_sources[database_key]
    if PASSWORD_MASK in settings.values():
        return Location(connection, base_directory)
    if file_location := find_file_location(provider, settings):
        path, options = file_location
        return Location(path, base_directory, options)
    return Location(build_server_url(provider, _expand_settings(settings)), base_directory)


def resolve_database_url(location: Location) -> str | None:
    """Return the database URL of `location` with its variables expanded, or None if it names files."""
    url = expand_variables(location.text)
    if PASSWORD_MASK in location.text and has_password(location.text.replace(PASSWORD_MASK, "x")):
        raise ProgrammingError(
            "the password of this source was not saved in the catalog",
            hint="define the source again, with ${VARIABLE} in the password's place to keep it",
        )
    scheme_match = URL_SCHEME.match(url)
    if scheme_match is None and re.match(_CONNECTION_STRING, url):
        url = build_server_url("", _expand_settings(parse_connection_string(location.text)))
    elif scheme_match is None or scheme_match[1].lower() in _FILE_SCHEMES:
        return None
    elif URL_SCHEME.match(location.text):
        url = _expand_url(location.text)
    check_database_access()
    scheme, _, address = url.strip().partition("://")
    if (scheme := scheme.partition("+")[0].lower()) not in SCHEMES:
        raise NotSupportedError(
            f"a location cannot start with {scheme}://",
            hint="use postgresql://, mssql:// or mysql:// for a database; download a remote file first",
        )
    reject_inapplicable_options(
        location.options, _DATABASE_OPTIONS, "a database, which gets its SQL as written"
    )
    _reject_unescaped_password(address)
    return f"{SCHEMES[scheme]}://{address}"


def build_sqlite_uri(path: Path, mode: str) -> str:
    """Return SQLite's URI of `path`. SQLite rejects a host, so a UNC path's server moves into the path."""
    return re.sub("^file://(?!/)", "file:////", path.as_uri()) + f"?mode={mode}"


def expand_variables(
    text: str, escape: Callable[[re.Match[str], str], str] = lambda match, value: value
) -> str:
    """Replace each ${VARIABLE} in `text` by `escape(match, value)` of that environment variable."""

    def get_value(match: re.Match[str]) -> str:
        check_variable_access()
        if match[1] not in os.environ:
            raise ProgrammingError(
                f"the environment variable {match[1]} is not set", hint="set it, and run the statement again"
            )
        return escape(match, os.environ[match[1]])

    return VARIABLE_REFERENCE.sub(get_value, text)


def _expand_settings(settings: Mapping[str, str]) -> dict[str, str]:
    return {name: expand_variables(value) for name, value in settings.items()}


def _expand_url(url: str) -> str:
    """Expand variables, percent-encoding those in the credentials, which may hold any character."""
    credentials_end = url.rfind("@")
    return expand_variables(
        url, lambda match, value: quote(value, safe="") if match.end() <= credentials_end else value
    )


def _reject_unescaped_password(address: str) -> None:
    """`address` is a URL without its scheme. An @ in a query parameter's value ends no password."""
    if "?" in address.rpartition("@")[0]:
        address = address.partition("=")[0]
    if re.search(r":.*[/?#].*@", address):
        raise ProgrammingError(
            "the password in the URL holds one of / ? #",
            hint="write these as %2F, %3F and %23, or put ${VARIABLE} in the password's place",
        )
