"""Runs a query in DuckDB. Its tables are scanned by dmxlite's readers, so they read as their files do."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import duckdb
import pyarrow as pa

from dmxlite.common.arrays import BATCH_ROWS, Rowset, create_empty_batch
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import normalize_array, try_convert
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.time_zones import convert_in_zone, get_time_zone
from dmxlite.io.inference.typed_source import TypedSource
from dmxlite.io.raw_table import RawTable, get_shared_delimiter
from dmxlite.io.readers.duckdb_connection import (
    connect,
    quote_identifier,
    quote_literal,
    translate_duckdb_error,
)
from dmxlite.io.source import ColumnRequest

READ_ONLY_MESSAGE = "the SQL must be a single query that reads: SELECT, or WITH ... SELECT"

type TableName = tuple[str | None, str]  # schema and table


def get_duckdb_zone_name(time_zone: str) -> str:
    """Return DuckDB's name for Arrow's `time_zone`: GMT+05:30 for the fixed offset +05:30."""
    return f"GMT{time_zone}" if time_zone.startswith(("+", "-")) else time_zone


class TableScan:
    """A table as an Arrow stream for DuckDB. `column_names` maps each column to read to its name in SQL."""

    def __init__(self, source: TypedSource, column_names: dict[ColumnRequest, str]) -> None:
        self.source = source
        self.column_names = column_names
        self.error: BaseException | None = None

    def read_rows(self) -> Rowset:
        rows = self.source.read(list(self.column_names))
        schema = self._normalize_batch(create_empty_batch(rows.schema)).schema
        return Rowset(schema, map(self._normalize_batch, rows.batches))

    def _normalize_batch(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        if not self.column_names:  # DuckDB needs a column even to count rows
            return pa.record_batch([pa.nulls(len(batch), pa.bool_())], ["_"])
        return pa.record_batch(list(map(_normalize_column, batch.columns)), list(self.column_names.values()))

    def __arrow_c_schema__(self) -> Any:
        return self.read_rows().schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        rows = self.read_rows()
        return pa.RecordBatchReader.from_batches(rows.schema, self._iter_batches(rows)).__arrow_c_stream__()

    def _iter_batches(self, rows: Rowset) -> Iterator[pa.RecordBatch]:
        """Yield the batches, saving any exception in `self.error`: DuckDB preserves only its message."""
        try:
            yield from rows.batches
        except (Exception, KeyboardInterrupt) as error:
            self.error = error
            raise


def _normalize_column(column: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(column.type):
        time_zone = column.type.tz
        return (
            convert_in_zone(column, DataType.DATE, time_zone)
            if time_zone
            else try_convert(column, DataType.DATE)
        )
    return normalize_array(column)


class QueryResult(RawTable):
    """The result of `sql`, in DuckDB's dialect, over `scans`.

    `column_names` overrides the result's names. A nonempty entry of `time_zones` marks a column of UTC
    timestamps as being in that zone. A TIMESTAMPTZ has the zone of the first zoned input column.
    """

    def __init__(
        self,
        sql: str,
        scans: Mapping[TableName, TableScan],
        column_names: Sequence[str] | None = None,
        time_zones: Sequence[str] = (),
    ) -> None:
        self._sql, self._scans = sql, scans
        self.paths = frozenset(path for scan in scans.values() for path in scan.source.paths)
        self.delimiter = get_shared_delimiter(scan.source.raw_table for scan in scans.values())
        # This also raises a file's errors directly, before DuckDB can wrap them.
        input_types = [field.type for scan in scans.values() for field in scan.read_rows().schema]
        self._session_zone = next(filter(None, map(get_time_zone, input_types)), None)
        with self._open_relation() as relation:
            empty_table = relation.limit(0).to_arrow_table().rename_columns(column_names or relation.columns)
        schema = empty_table.schema
        for index, field in enumerate(empty_table.schema):
            time_zone = time_zones[index] if time_zones else get_time_zone(field.type) and self._session_zone
            if time_zone:
                schema = schema.set(index, field.with_type(pa.timestamp("us", time_zone)))
        super().__init__("the query's result", schema)

    @contextmanager
    def _open_relation(self) -> Iterator[duckdb.DuckDBPyRelation]:
        try:
            with connect() as database:
                statements = database.extract_statements(self._sql)
                if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                    raise ProgrammingError(READ_ONLY_MESSAGE)
                if self._session_zone:
                    database.sql(f"SET TimeZone = {quote_literal(get_duckdb_zone_name(self._session_zone))}")
                for (schema, name), scan in self._scans.items():
                    _register_table(database, schema, name, scan)
                yield database.sql(self._sql)
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            scan_error = next((scan.error for scan in self._scans.values() if scan.error), None)
            raise scan_error or translate_duckdb_error(error) from None

    def iter_batches(self, column_indices: Sequence[int]) -> Iterator[pa.RecordBatch]:
        with self._open_relation() as relation:
            for batch in relation.to_arrow_reader(BATCH_ROWS):
                # The constructor casts each column to the schema's type, which attaches the time zones.
                yield pa.RecordBatch.from_arrays(batch.columns, schema=self.schema).select(column_indices)


def _register_table(
    database: duckdb.DuckDBPyConnection, schema: str | None, name: str, scan: TableScan
) -> None:
    if schema is None:
        database.register(name, scan)
        return
    database.register(f"{schema}.{name}", scan)
    database.sql(f"CREATE SCHEMA IF NOT EXISTS {quote_identifier(schema)}")
    database.sql(
        f"CREATE VIEW {quote_identifier(schema)}.{quote_identifier(name)} AS FROM "
        f"{quote_identifier(f'{schema}.{name}')}"
    )


@contextmanager
def translate_recursion_error() -> Iterator[None]:
    """Report a RecursionError from parsing or translating SQL as a ProgrammingError."""
    try:
        yield
    except RecursionError:
        raise ProgrammingError(
            "the SQL is nested too deeply", hint="compute a part of it in a subquery"
        ) from None
