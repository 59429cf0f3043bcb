"""The base class of readers: a table with its stored types, before any text is parsed."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from dmxlite.common.arrays import Rowset, create_empty_batch
from dmxlite.common.columns import DataType
from dmxlite.io.source import (
    ColumnRequest,
    PartitionedRowset,
    PartitionReader,
    Source,
    TableSource,
    get_source_columns,
    project_batch,
)

type _BatchTransform = Callable[[Iterable[pa.RecordBatch]], Iterable[pa.RecordBatch]]

# Candidate types of a text column with no declared type. DOUBLE includes LONG.
ALL_CANDIDATE_TYPES = (DataType.DOUBLE, DataType.DATE, DataType.BOOLEAN)
DATE_CANDIDATE_TYPES = (DataType.DATE,)
# The delimiter of a table whose files differ in theirs. One file's number format says nothing of another's.
MIXED_DELIMITERS = ""


class AmbiguousNumber(NamedTuple):
    """A `value` such as 1.500 in a column whose other values do not show what its `separator` means.

    `decimal_separator` is the column's, if something else determines it.
    """

    separator: str
    value: str
    decimal_separator: str | None


class RawTable(Source):
    """A table that can be scanned repeatedly. `TypedSource` parses its text. `label` names it in messages."""

    label: str
    schema: pa.Schema
    delimiter = ","
    can_skip_rows = False  # whether SKIP_AFTER_HEADER and SKIP_FOOTER apply

    def __init__(self, label: str, schema: pa.Schema) -> None:
        self.label = label
        self.schema = schema
        self.columns = get_source_columns(schema)

    def get_candidate_types(self, column_index: int) -> Sequence[DataType]:
        """Return the types that inference may give the text column at `column_index`."""
        return ()

    def find_ambiguous_number(self, column_index: int, type: DataType) -> AmbiguousNumber | None:
        """Override decimal separator inference, for a column in which only some cells are evidence."""
        return None

    def prepare(self, column_indices: Sequence[int]) -> None:
        """Announce the columns that are about to be read, possibly in several passes."""

    @abstractmethod
    def iter_batches(self, column_indices: Sequence[int]) -> Iterator[pa.RecordBatch]:
        """Yield the columns at `column_indices`, which are distinct and ascending."""

    def create_partition_readers(
        self, column_indices: Sequence[int], partition_count: int
    ) -> list[PartitionReader] | None:
        """Split the scan into readers for cluster workers; None if the format cannot be split."""
        return None

    def select_schema(self, column_indices: Sequence[int]) -> pa.Schema:
        return pa.schema([self.schema.field(index) for index in column_indices])

    def read(self, requests: Sequence[ColumnRequest]) -> Rowset:
        column_indices, schema, project = self._plan_projection(requests)
        return Rowset(schema, project(self.iter_batches(column_indices)))

    def partition(self, requests: Sequence[ColumnRequest], partition_count: int) -> PartitionedRowset | None:
        column_indices, schema, project = self._plan_projection(requests)
        if (readers := self.create_partition_readers(column_indices, partition_count)) is None:
            return None
        return PartitionedRowset(schema, [transform_reader(reader, project) for reader in readers])

    def _plan_projection(
        self, requests: Sequence[ColumnRequest]
    ) -> tuple[list[int], pa.Schema, _BatchTransform]:
        """Return the columns to scan, the output schema, and the projection of the scanned batches."""
        column_indices = sorted({request.column_index for request in requests})
        projection = [
            request._replace(column_index=column_indices.index(request.column_index)) for request in requests
        ]
        schema = project_batch(create_empty_batch(self.select_schema(column_indices)), projection).schema
        return column_indices, schema, lambda batches: (project_batch(batch, projection) for batch in batches)


class InMemoryTable(RawTable):
    def __init__(self, label: str, table: pa.Table) -> None:
        super().__init__(label, table.schema)
        self._source = TableSource(table)

    def iter_batches(self, column_indices: Sequence[int]) -> Iterator[pa.RecordBatch]:
        return iter(self._source.read(list(map(ColumnRequest, column_indices))).batches)


def transform_reader(reader: PartitionReader, transform: _BatchTransform) -> PartitionReader:
    return lambda diagnostics: transform(reader(diagnostics))


def get_shared_delimiter(tables: Iterable[RawTable]) -> str:
    """Return the delimiter of all `tables`, or MIXED_DELIMITERS."""
    delimiters = {table.delimiter for table in tables} or {","}
    return delimiters.pop() if len(delimiters) == 1 else MIXED_DELIMITERS
