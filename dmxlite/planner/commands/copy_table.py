"""Binds a COPY whose destination is a table of a database."""

from pathlib import Path

from dmxlite.common.errors import ProgrammingError, attach_span
from dmxlite.common.identifiers import quote_string
from dmxlite.io.locations import Location, resolve_database_url
from dmxlite.io.opening import resolve_output_path
from dmxlite.io.readers.paths import FORMATS_BY_SUFFIX
from dmxlite.io.writers.tables.target import WriteMode, parse_table_target
from dmxlite.planner.binder import bind_query
from dmxlite.planner.commands import plan as p
from dmxlite.planner.context import BindContext
from dmxlite.syntax import statements as s

_FILE_FORMATS = ("sqlite", "duckdb")


def bind_table_copy(statement: s.Copy, location: Location, context: BindContext) -> p.CopyToTable:
    span = statement.path.span
    settings = context.evaluate_settings(statement.settings, ("TABLE", "MODE", "FORMAT"))
    context.diagnostics.track_variables(location.text)
    with attach_span(span):
        table, mode = settings.get("TABLE"), str(settings.get("MODE", WriteMode.CREATE)).lower()
        if not isinstance(table, str):
            raise ProgrammingError("COPY to a database needs a table name", hint="add WITH TABLE = 'name'")
        if mode not in WriteMode:
            raise ProgrammingError(f"MODE must be 'create', 'append' or 'replace', got {quote_string(mode)}")
        target = parse_table_target(table, WriteMode(mode))
        destination: str | p.DatabaseFile | None = resolve_database_url(location)
        if destination is None:
            path = resolve_output_path(location)
            format = settings.get("FORMAT") or location.options.get("FORMAT")
            destination = p.DatabaseFile(path, _resolve_file_format(location, path, format))
        elif "FORMAT" in settings:
            raise ProgrammingError("FORMAT does not apply to a database server")
    return p.CopyToTable(
        destination, span, bind_query(statement.query, context), statement.query.span, target
    )


def _resolve_file_format(location: Location, path: Path, format: object) -> str:
    scheme = location.text.strip().lower().partition("://")[0]
    name = str(format or (scheme if scheme in _FILE_FORMATS else FORMATS_BY_SUFFIX.get(path.suffix.lower())))
    if name.lower() not in _FILE_FORMATS:
        raise ProgrammingError(
            f"TABLE needs a database, and {quote_string(location.text)} is not one",
            hint="name a .sqlite, .db or .duckdb file, a database URL, or a data source that is one of these",
        )
    return name.lower()
