"""Sinks for a table of a SQLite or a DuckDB file. Each writes in one transaction."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import pyarrow as pa
lazy import duckdb

from dmxlite.common.arrays import Rowset
from dmxlite.common.conversions import DATE, TEXT
from dmxlite.common.errors import OperationalError
from dmxlite.io.writers.tables.target import (
    ZONED_TIMESTAMP,
    TableDialect,
    TableLayout,
    TableTarget,
    build_layout,
    iter_row_tuples,
)
from dmxlite.io.writers.text import to_lossless_text
lazy from dmxlite.io.readers.duckdb_connection import connect

_SHARED_TYPE_NAMES = frozendict(
    {pa.bool_(): "BOOLEAN", pa.date32(): "DATE", pa.binary(): "BLOB", TEXT: "TEXT", DATE: "TIMESTAMP"}
)
_SQLITE = TableDialect(
    {**_SHARED_TYPE_NAMES, pa.int64(): "INTEGER", pa.float64(): "REAL"}, supports_decimals=False
)
_DUCKDB = TableDialect(
    {**_SHARED_TYPE_NAMES, pa.int64(): "BIGINT", pa.float64(): "DOUBLE", ZONED_TIMESTAMP: "TIMESTAMPTZ"}
)
_DUCKDB_COLUMNS_QUERY = """
    SELECT column_name, data_type FROM duckdb_columns()
    WHERE database_name = current_database()
        AND lower(schema_name) = lower(?) AND lower(table_name) = lower(?)
"""


@dataclass(frozen=True)
class SqliteSink:
    path: Path
    target: TableTarget

    def write(self, rows: Rowset) -> None:
        with (
            _spool_rows(rows) as batches,
            _translate_errors(sqlite3.Error),
            closing(sqlite3.connect(self.path, autocommit=True)) as database,
        ):
            database.execute("BEGIN IMMEDIATE")
            columns = database.execute("SELECT name, type FROM pragma_table_info(?)", [self.target.name])
            layout = build_layout(self.target, _SQLITE, rows.schema, dict(columns.fetchall()))
            _prepare_table(layout, database.execute)
            placeholders = ", ".join("?" * len(layout.schema))
            insert = (
                f"INSERT INTO {layout.quoted_table} ({layout.format_column_names()}) VALUES ({placeholders})"
            )
            for batch in map(layout.convert_batch, batches):
                database.executemany(insert, iter_row_tuples(list(map(_format_dates, batch.columns))))
            database.execute("COMMIT")


@dataclass(frozen=True)
class DuckdbSink:
    path: Path
    target: TableTarget

    def write(self, rows: Rowset) -> None:
        with (
            _spool_rows(rows) as batches,
            _translate_errors(duckdb.Error),
            connect(str(self.path), is_writable=True) as database,
        ):
            database.execute("BEGIN")
            columns = database.execute(
                _DUCKDB_COLUMNS_QUERY, [self.target.schema or "main", self.target.name]
            )
            layout = build_layout(self.target, _DUCKDB, rows.schema, dict(columns.fetchall()))
            _prepare_table(layout, database.execute)
            for batch in map(layout.convert_batch, batches):
                database.register("dmxlite_batch", pa.Table.from_batches([batch]))
                database.execute(
                    f"INSERT INTO {layout.quoted_table} ({layout.format_column_names()}) FROM dmxlite_batch"
                )
            database.execute("COMMIT")


def _prepare_table(layout: TableLayout, execute: Callable[[str], object]) -> None:
    if layout.is_replacement:
        execute(f"DROP TABLE {layout.quoted_table}")
    if not layout.is_append:
        execute(f"CREATE TABLE {layout.quoted_table} ({layout.format_column_definitions()})")


def _format_dates(column: pa.Array) -> pa.Array:
    """SQLite has no date type, and its date functions take ISO 8601 text."""
    return to_lossless_text(column) if pa.types.is_temporal(column.type) else column


@contextmanager
def _spool_rows(rows: Rowset) -> Iterator[Iterator[pa.RecordBatch]]:
    """Run the query to its end before the file is locked, since the query may read that same file."""
    with TemporaryFile() as spool:
        with pa.ipc.new_stream(spool, rows.schema) as writer:
            for batch in rows.batches:
                writer.write_batch(batch)
        spool.seek(0)
        yield iter(pa.ipc.open_stream(spool))


@contextmanager
def _translate_errors(error_type: type[Exception]) -> Iterator[None]:
    try:
        yield
    except error_type as error:
        message = " ".join(str(error).partition("\nLINE ")[0].split())
        raise OperationalError(f"the database write failed: {message}", hint="nothing was changed") from None
