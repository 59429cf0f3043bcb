"""The union of several files with the same columns."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import pyarrow as pa

from dmxlite.common.columns import DataType
from dmxlite.common.conversions import TEXT, get_data_type
from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import format_names, match_name, quote_name
from dmxlite.io.raw_table import AmbiguousNumber, RawTable, get_shared_delimiter, transform_reader
from dmxlite.io.source import ColumnRequest, PartitionReader


class CombinedTable(RawTable):
    """Columns are matched by name, and promoted to a type that holds the values of all `tables`."""

    def __init__(self, label: str, tables: Sequence[RawTable]) -> None:
        self.paths = frozenset(path for table in tables for path in table.paths)
        self.delimiter = get_shared_delimiter(tables)
        self.can_skip_rows = tables[0].can_skip_rows
        # Each table, with its own index for each column of the union.
        self._members = [(table, _match_columns(tables[0], table)) for table in tables]
        fields = []
        for index, name in enumerate(tables[0].schema.names):
            types = [table.schema.field(index_map[index]).type for table, index_map in self._members]
            fields.append((name, _promote_types(f"column {quote_name(name)} of {label}", types)))
        super().__init__(label, pa.schema(fields))

    def get_candidate_types(self, column_index: int) -> Sequence[DataType]:
        first_table, _ = self._members[0]
        return first_table.get_candidate_types(column_index)

    def find_ambiguous_number(self, column_index: int, type: DataType) -> AmbiguousNumber | None:
        """One parser reads the column of all tables, so they must agree on its decimal separator."""
        numbers = [
            table.find_ambiguous_number(index_map[column_index], type) for table, index_map in self._members
        ]
        first = next(filter(None, numbers), None)
        separators = {number.decimal_separator if number else None for number in numbers}
        return first._replace(decimal_separator=None) if first and len(separators) > 1 else first

    def iter_batches(self, column_indices: Sequence[int]) -> Iterator[pa.RecordBatch]:
        schema = self.select_schema(column_indices)
        for table, requests in self._iter_requests(column_indices):
            yield from _cast_batches(schema, table.label, table.read(requests).batches)

    def create_partition_readers(
        self, column_indices: Sequence[int], partition_count: int
    ) -> list[PartitionReader] | None:
        schema = self.select_schema(column_indices)
        readers: list[PartitionReader] = []
        for table, requests in self._iter_requests(column_indices):
            if (partitioned := table.partition(requests, partition_count // len(self._members) + 1)) is None:
                return None
            cast_batches = partial(_cast_batches, schema, table.label)
            readers += [transform_reader(reader, cast_batches) for reader in partitioned.readers]
        return readers

    def _iter_requests(self, column_indices: Sequence[int]) -> Iterator[tuple[RawTable, list[ColumnRequest]]]:
        for table, index_map in self._members:
            yield table, [ColumnRequest(index_map[index]) for index in column_indices]


def _cast_batches(
    schema: pa.Schema, label: str, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        try:
            yield batch.rename_columns(schema.names).cast(schema) if len(schema) else batch
        except pa.ArrowException as error:
            raise DataError(f"{label} does not fit the types of the other files: {error}") from None


def _match_columns(reference: RawTable, table: RawTable) -> list[int]:
    """Return the index in `table` of each column of `reference`. Raises DataError if their names differ."""
    indices = [match_name(name, table.schema.names) for name in reference.schema.names]
    missing = [name for name, index in zip(reference.schema.names, indices, strict=True) if index is None]
    extra = [name for index, name in enumerate(table.schema.names) if index not in indices]
    if missing or extra:
        wider, narrower = (reference, table) if missing else (table, reference)
        raise DataError(
            f"{wider.label} has {format_names(missing or extra)}, and {narrower.label} does not",
            hint="narrow the pattern to files with the same columns",
        )
    return [index for index in indices if index is not None]


def _promote_types(label: str, types: Sequence[pa.DataType]) -> pa.DataType:
    try:
        schemas = [pa.schema([("_", type)]) for type in types]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        if all(map(get_data_type, types)):
            return TEXT
        raise DataError(f"{label} differs in type: {' and '.join(sorted(set(map(str, types))))}") from None
