"""The tables of SQLite and DuckDB files, opened read-only."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from dmxlite.common.arrays import BATCH_ROWS, create_columnless_batch
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import TEXT, build_array
from dmxlite.common.identifiers import quote_name
from dmxlite.io.locations import build_sqlite_uri
from dmxlite.io.raw_table import ALL_CANDIDATE_TYPES, DATE_CANDIDATE_TYPES, RawTable
from dmxlite.io.readers.decoding import decode_text
from dmxlite.io.readers.duckdb_connection import connect, quote_identifier
from dmxlite.io.readers.file_access import quote_file_name, translate_read_errors

_SQLITE_TYPES = {"integer": pa.int64(), "real": pa.float64(), "text": TEXT, "blob": pa.binary()}


@contextmanager
def _connect_sqlite(path: Path) -> Iterator[sqlite3.Connection]:
    with (
        translate_read_errors(path, sqlite3.Error, format_name="SQLite"),
        closing(sqlite3.connect(build_sqlite_uri(path, "ro"), uri=True, check_same_thread=False)) as database,
    ):
        yield database


def list_sqlite_tables(path: Path) -> list[str]:
    with _connect_sqlite(path) as database:
        cursor = database.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")
        return [name for (name,) in cursor if not name.startswith("sqlite_")]


class SqliteTable(RawTable):
    """SQLite types values, not columns, so each column's storage classes are scanned. A mix becomes text."""

    def __init__(self, path: Path, name: str) -> None:
        self._path, self._table = path, quote_identifier(name)
        self.paths = frozenset([path])
        with _connect_sqlite(path) as database:
            description = database.execute(f"SELECT * FROM {self._table} LIMIT 0").description
            columns = [column for column, *_ in description]
            aggregates = [f"group_concat(DISTINCT typeof({quote_identifier(column)}))" for column in columns]
            type_lists = database.execute(f"SELECT {', '.join(aggregates)} FROM {self._table}").fetchone()
        self._storage_classes = [set((type_list or "null").split(",")) - {"null"} for type_list in type_lists]
        schema = pa.schema(zip(columns, map(_choose_arrow_type, self._storage_classes), strict=True))
        super().__init__(f"table {quote_name(name)} of {quote_file_name(path)}", schema)

    def get_candidate_types(self, column_index: int) -> Sequence[DataType]:
        return ALL_CANDIDATE_TYPES if len(self._storage_classes[column_index]) > 1 else DATE_CANDIDATE_TYPES

    def iter_batches(self, column_indices: Sequence[int]) -> Iterator[pa.RecordBatch]:
        fields = [self.schema.field(column_index) for column_index in column_indices]
        select_list = ", ".join(quote_identifier(field.name) for field in fields) or "1"
        with _connect_sqlite(self._path) as database:
            # An index that covers the columns would give the rows in its own order.
            cursor = database.execute(f"SELECT {select_list} FROM {self._table} NOT INDEXED")
            while rows := cursor.fetchmany(BATCH_ROWS):
                columns = map(_build_column, zip(*rows, strict=True), fields, strict=True)
                yield (
                    pa.record_batch(list(columns), schema=pa.schema(fields))
                    if fields
                    else create_columnless_batch(len(rows))
                )


def _choose_arrow_type(storage_classes: set[str]) -> pa.DataType:
    if storage_classes == {"integer", "real"}:
        return pa.float64()
    return _SQLITE_TYPES[next(iter(storage_classes))] if len(storage_classes) == 1 else TEXT


def _build_column(values: Sequence[Any], field: pa.Field) -> pa.Array:
    try:
        return pa.array(values, field.type)
    except pa.ArrowException:
        texts = build_array([decode_text(value) if isinstance(value, bytes) else value for value in values])
        return texts.cast(field.type, safe=False)


@contextmanager
def _connect_duckdb(path: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    with (
        translate_read_errors(path, duckdb.Error, pa.ArrowException, format_name="a DuckDB database"),
        connect(str(path)) as database,
    ):
        yield database


def list_duckdb_tables(path: Path) -> list[tuple[str, str]]:
    """Return the schema and the name of each table."""
    with _connect_duckdb(path) as database:
        return database.sql(
            "SELECT table_schema, table_name FROM information_schema.tables ORDER BY ALL"
        ).fetchall()


class DuckdbTable(RawTable):
    def __init__(self, path: Path, schema: str, name: str) -> None:
        self._path = path
        self.paths = frozenset([path])
        with _connect_duckdb(path) as database:
            ((catalog,),) = database.sql("SELECT current_database()").fetchall()
            self._table = ".".join(map(quote_identifier, (catalog, schema, name)))
            empty = database.sql(f"FROM {self._table} LIMIT 0").to_arrow_table()
        super().__init__(f"table {quote_name(name)} of {quote_file_name(path)}", empty.schema)

    def iter_batches(self, column_indices: Sequence[int]) -> Iterator[pa.RecordBatch]:
        select_list = (
            ", ".join(quote_identifier(self.schema.names[column_index]) for column_index in column_indices)
            or "true"
        )
        with _connect_duckdb(self._path) as database:
            for batch in database.sql(f"SELECT {select_list} FROM {self._table}").to_arrow_reader(BATCH_ROWS):
                yield batch if column_indices else batch.select([])
