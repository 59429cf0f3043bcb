"""The interface of every source of rows, and its in-memory implementations."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from dmxlite.common.arrays import (
    BATCH_ROWS,
    Rowset,
    create_columnless_batch,
    create_empty_batch,
    is_table,
    lengths_to_offsets,
    nest,
    to_numpy,
    unnest,
)
from dmxlite.common.columns import DataType
from dmxlite.common.diagnostics import Diagnostics


class SourceColumn(NamedTuple):
    """`nested` holds the columns of a nested table, and is None for a scalar."""

    name: str
    nested: tuple[SourceColumn, ...] | None = None


# A list of scalars is projected as a nested table with this one column.
SCALAR_LIST_COLUMNS = (SourceColumn(""),)


INFER_TIME_ZONE = "infer"


class ColumnRequest(NamedTuple):
    """A column to read. For a nested table, `nested` selects its columns; None selects all.

    `type` is the declared type. A source that stores text parses it as that type; others ignore it.
    Such text becomes a DATE in `time_zone`, which may be INFER_TIME_ZONE; with None its offset is dropped.
    """

    column_index: int
    type: DataType | None = None
    nested: tuple[ColumnRequest, ...] | None = None
    time_zone: str | None = None

    def infer_time_zones(self) -> ColumnRequest:
        """Return this request with the time zone of each DATE column left to the source."""
        nested = self.nested and tuple(request.infer_time_zones() for request in self.nested)
        return self._replace(nested=nested, time_zone=INFER_TIME_ZONE if self.type is DataType.DATE else None)

    @property
    def parses_text(self) -> bool:
        """Whether text in this column, or in a nested one, would have to take another type."""
        return self.type not in (None, DataType.TEXT) or any(
            request.parses_text for request in self.nested or ()
        )


# Reads one partition of a source. It is picklable, so that a cluster worker can run it.
type PartitionReader = Callable[[Diagnostics], Iterable[pa.RecordBatch]]


class PartitionedRowset(NamedTuple):
    """Rows as consecutive partitions. One may fail where a full scan would not, as if split inside quotes."""

    schema: pa.Schema
    readers: Sequence[PartitionReader]


class Source(ABC):
    """Rows whose column names are known before any row is read. `paths` are the underlying files."""

    columns: tuple[SourceColumn, ...]
    paths: frozenset[Path] = frozenset()

    @abstractmethod
    def read(self, requests: Sequence[ColumnRequest]) -> Rowset:
        """Return the columns of `requests` in order. With no requests, batches keep their row counts."""

    def partition(self, requests: Sequence[ColumnRequest], partition_count: int) -> PartitionedRowset | None:
        """Split `read` into at least about `partition_count` readers; None if workers cannot read it."""
        return None

    def read_all(self) -> Rowset:
        return self.read([ColumnRequest(column_index) for column_index in range(len(self.columns))])


class RowsetSource(Source):
    """A source over an existing rowset."""

    def __init__(self, rows: Rowset) -> None:
        self._rows = rows
        self.columns = get_source_columns(rows.schema)

    def read(self, requests: Sequence[ColumnRequest]) -> Rowset:
        schema = pa.schema([self._rows.schema.field(request.column_index) for request in requests])
        if any(request.nested is not None for request in requests):
            schema = project_batch(create_empty_batch(self._rows.schema), requests).schema
        batches = (project_batch(batch, requests) for batch in self._rows.batches)
        return Rowset(schema, list(batches) if isinstance(self._rows.batches, list) else batches)


class TableSource(Source):
    """A source over an Arrow table, whose small chunks are combined into batches."""

    def __init__(self, table: pa.Table) -> None:
        self._table = table
        self.columns = get_source_columns(table.schema)

    def read(self, requests: Sequence[ColumnRequest]) -> Rowset:
        table = self._table.select([request.column_index for request in requests])
        slices = (table.slice(start, BATCH_ROWS) for start in range(0, self._table.num_rows, BATCH_ROWS))
        rows = Rowset(
            table.schema,
            (batch for table_slice in slices for batch in table_slice.combine_chunks().to_batches()),
        )
        if not requests:
            rows = Rowset.from_arrow(create_columnless_batch(self._table.num_rows))
        elif table.num_rows <= BATCH_ROWS:
            rows = Rowset(table.schema, list(rows.batches))
        if all(request.nested is None for request in requests):
            return rows
        return RowsetSource(rows).read(
            [request._replace(column_index=index) for index, request in enumerate(requests)]
        )


def get_source_columns(fields: pa.Schema | pa.StructType) -> tuple[SourceColumn, ...]:
    return tuple(SourceColumn(field.name, get_nested_columns(field.type)) for field in fields)


def get_nested_columns(type: pa.DataType) -> tuple[SourceColumn, ...] | None:
    if is_table(type):
        return get_source_columns(type.value_type)
    return SCALAR_LIST_COLUMNS if pa.types.is_list(type) or pa.types.is_large_list(type) else None


def _to_nested_table(column: pa.Array) -> pa.Array:
    if is_table(column.type):
        return column
    sizes = to_numpy(column.value_lengths().fill_null(0))
    return nest(lengths_to_offsets(sizes), [column.flatten()], [SCALAR_LIST_COLUMNS[0].name])


def project_batch(batch: pa.RecordBatch, requests: Sequence[ColumnRequest]) -> pa.RecordBatch:
    """Select `requests` from `batch`, which has all columns of its source."""
    projected = batch.select([request.column_index for request in requests])
    for column_index, request in enumerate(requests):
        if request.nested is not None:
            offsets, rows = unnest(_to_nested_table(projected.column(column_index)))
            rows = project_batch(rows, request.nested)
            projected = projected.set_column(
                column_index,
                projected.schema.names[column_index],
                nest(offsets, rows.columns, rows.schema.names),
            )
    return projected
