"""Opens a location as a source, either directly or through SQL."""

import glob
import os
from pathlib import Path
lazy from urllib.request import url2pathname

from dmxlite.common.access import (
    check_variable_access,
    enforce_permissions,
    enter_granted_source,
    is_granted_location,
)
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import NotSupportedError, ProgrammingError
from dmxlite.common.identifiers import quote_string
from dmxlite.common.redaction import VARIABLE_REFERENCE
from dmxlite.io.inference.typed_source import TypedSource
from dmxlite.io.locations import URL_SCHEME, Location, expand_variables, resolve_database_url
from dmxlite.io.options import OPTIONS_BY_FORMAT, Options, parse_options, reject_inapplicable_options
from dmxlite.io.readers.files import list_tables, open_table
from dmxlite.io.readers.paths import detect_format, find_paths
from dmxlite.io.source import Source
lazy from dmxlite.io.databases import query_database
lazy from dmxlite.io.queries import query_files


def check_location(location: Location) -> None:
    """Validate a data source when it is defined. No server is contacted."""
    options = parse_options(location.options)
    if variable_names := VARIABLE_REFERENCE.findall(location.text):
        check_variable_access()
    if all(name in os.environ for name in variable_names) and not resolve_database_url(location):
        _resolve_paths(location, options)


def find_location_paths(location: Location) -> list[Path]:
    """Return the files or the directory that `location` names; empty for a database server."""
    if resolve_database_url(location):
        return []
    return _resolve_paths(Location(location.text, location.base_directory), Options())


def open_file(location: Location, diagnostics: Diagnostics) -> Source:
    options = parse_options(location.options)
    if resolve_database_url(location):
        raise ProgrammingError(
            "a database is read through a query",
            hint="name it with CREATE DATA SOURCE db FROM '...', then write OPENQUERY(db, 'SELECT ...')",
        )
    applicable = set(location.options) - {"DIALECT"}
    reject_inapplicable_options(location.options, applicable, "a file that is read without SQL")
    paths = _resolve_paths(location, options)
    table = open_table(paths, quote_string(location.text), options, diagnostics, _is_glob(location))
    return TypedSource(table, options, diagnostics)


def open_query(location: Location, sql: str, diagnostics: Diagnostics) -> Source:
    if not is_granted_location(location):
        return _open_query(location, sql, diagnostics)
    with enforce_permissions(None):
        paths = find_location_paths(location)
    with enter_granted_source(paths):
        return _open_query(location, sql, diagnostics)


def _open_query(location: Location, sql: str, diagnostics: Diagnostics) -> Source:
    options = parse_options(location.options)
    if url := resolve_database_url(location):
        return TypedSource(query_database(url, sql, diagnostics), options, diagnostics)
    label = quote_string(location.text)
    tables = list_tables(_resolve_paths(location, options), label, options, diagnostics, _is_glob(location))
    return query_files(tables, label, sql, options, diagnostics)


def _is_glob(location: Location) -> bool:
    return glob.has_magic(expand_variables(location.text))


def resolve_output_path(location: Location) -> Path:
    """Return the one file that `location` names, which need not exist."""
    text = _get_path_text(location)
    if "\0" in text:
        raise ProgrammingError("the location is not a path", hint="name a file or a database URL")
    return Path(location.base_directory, os.path.expanduser(text.replace("\\", "/")))


def _get_path_text(location: Location) -> str:
    text = expand_variables(location.text)
    if scheme := URL_SCHEME.match(text):
        address = text[scheme.end() :]
        # As in SQLAlchemy, sqlite:///a.db is relative and sqlite:////a.db is absolute.
        text = url2pathname(address) if scheme[1].lower() == "file" else address.removeprefix("/")
    return text


def _resolve_paths(location: Location, options: Options) -> list[Path]:
    """Return the paths of `location`, after checking that its options apply to their formats."""
    text = _get_path_text(location)
    paths = find_paths(text, location.base_directory)
    if paths[0].is_dir():
        return paths
    if not paths[0].is_file():  # type inference would consume its rows
        raise NotSupportedError(
            f"{quote_string(text)} is a pipe or a device", hint="save its data to a file first"
        )
    formats = {detect_format(path, options) for path in paths}
    applicable = {name for format in formats for name in OPTIONS_BY_FORMAT[format]}
    reject_inapplicable_options(
        location.options, applicable, f"a file of format {' or '.join(sorted(formats))}"
    )
    return paths
