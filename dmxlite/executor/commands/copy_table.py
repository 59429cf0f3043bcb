"""COPY ... WITH TABLE: streams the rows of a query into a table of a database."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from dmxlite.common.access import check_write_access
from dmxlite.common.arrays import Rowset
from dmxlite.common.errors import OperationalError, attach_span
from dmxlite.common.identifiers import quote_string
from dmxlite.executor.commands.atomic_write import check_not_catalog, write_atomically
from dmxlite.executor.commands.copy import iter_with_progress
from dmxlite.executor.context import Context
from dmxlite.executor.query import execute_query
from dmxlite.io.readers.paths import is_duckdb_file
from dmxlite.io.writers.tables.target import TableTarget
from dmxlite.planner.commands import plan as p
lazy from dmxlite.io.databases.url import parse_url
lazy from dmxlite.io.writers.tables.files import DuckdbSink, SqliteSink
lazy from dmxlite.io.writers.tables.server import ServerTableSink


def copy_to_table(plan: p.CopyToTable, context: Context) -> None:
    # A server has no path, so a policy's one permitted output file never covers it.
    check_write_access(Path() if isinstance(plan.destination, str) else plan.destination.path)
    rows = execute_query(plan.query, context)
    context.diagnostics.begin_task(f"writing table {plan.target.format_name()}")
    rows = Rowset(rows.schema, _iter_and_disconnect(rows, plan, context))
    with attach_span(plan.span):
        if isinstance(plan.destination, str):
            ServerTableSink(parse_url(plan.destination), plan.target, context.diagnostics).write(rows)
        else:
            _write_database_file(rows, plan.destination, plan.target, context)


def _iter_and_disconnect(rows: Rowset, plan: p.CopyToTable, context: Context) -> Iterator[pa.RecordBatch]:
    """A source that TOP left unfinished would keep its lock on a table that is about to be replaced."""
    yield from iter_with_progress(rows, plan.query_span, context)
    for disconnect in context.diagnostics.failure_callbacks:
        disconnect()


def _write_database_file(rows: Rowset, file: p.DatabaseFile, target: TableTarget, context: Context) -> None:
    path, name = file.path, quote_string(str(file.path))
    check_not_catalog(path, context)
    try:
        if path.is_file() and path.stat().st_size:
            _write_table(rows, path, _detect_existing_format(path), target)
            return
    except OSError as error:
        raise OperationalError(f"cannot write {name}: {error.strerror}", hint="nothing was changed") from None
    with write_atomically(path, context) as temporary_path:
        if file.format == "duckdb":
            temporary_path.unlink()  # DuckDB rejects an empty file
        _write_table(rows, temporary_path, file.format, target)


def _detect_existing_format(path: Path) -> str:
    """The header decides: a .db file may be either, and DuckDB would open a CSV file but never save it."""
    return "duckdb" if is_duckdb_file(path) else "sqlite"


def _write_table(rows: Rowset, path: Path, format: str, target: TableTarget) -> None:
    (SqliteSink if format == "sqlite" else DuckdbSink)(path, target).write(rows)
