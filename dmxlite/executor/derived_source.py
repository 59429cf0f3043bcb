"""A source extended by derived columns, which are computed batch by batch as they are read."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import pyarrow as pa

from dmxlite.common.arrays import Rowset, create_empty_batch
from dmxlite.common.columns import Column, DataType
from dmxlite.common.conversions import ConversionError, convert, get_data_type, normalize_array
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import DataError, Span
from dmxlite.common.identifiers import quote_name
from dmxlite.common.transform import Transform
from dmxlite.expressions.evaluate import evaluate_scalar
from dmxlite.expressions.scope import RowBatch, Scope, Variables
from dmxlite.io.source import ColumnRequest, PartitionedRowset, PartitionReader, Source, SourceColumn
from dmxlite.planner.column_mapping import ColumnMapping
from dmxlite.planner.context import BindContext
from dmxlite.planner.derived_columns import map_derived_columns
from dmxlite.planner.node import SourceNode
from dmxlite.planner.sources import Derivation, Derive

_NUMBER_TYPES = (DataType.LONG, DataType.DOUBLE)


class _Projection:
    """Computes the requested columns from a batch that was read for `source_requests`. It is picklable."""

    def __init__(
        self, requests: Sequence[ColumnRequest], derivations: dict[int, Derivation], variables: Variables
    ) -> None:
        self._variables = variables
        self._outputs: list[tuple[Derivation | None, list[int]]] = []
        indices: dict[ColumnRequest, int] = {}
        for request in requests:
            derivation = derivations.get(request.column_index)
            inputs = [request] if derivation is None else _create_input_requests(derivation)
            self._outputs.append((derivation, [indices.setdefault(item, len(indices)) for item in inputs]))
        self.source_requests = list(indices)

    def get_input_types(self, schema: pa.Schema) -> dict[str, DataType]:
        return {
            key: data_type
            for derivation, indices in self._outputs
            if derivation
            for key, index in zip(derivation.input_keys, indices, strict=True)
            if (data_type := get_data_type(normalize_array(pa.array([], schema.types[index])).type))
        }

    def project(self, batch: pa.RecordBatch, first_row: int = 0) -> pa.RecordBatch:
        if not self._outputs:
            return batch
        arrays, names = [], []
        for derivation, indices in self._outputs:
            if derivation is None:
                arrays.append(batch.column(indices[0]))
            else:
                arrays.append(
                    compute_derived_column(derivation, batch.select(indices), self._variables, first_row)
                )
            names.append(derivation.name if derivation else batch.schema.names[indices[0]])
        return pa.record_batch(arrays, names)

    def iter_batches(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        first_row = 0
        for batch in batches:
            yield self.project(batch, first_row)
            first_row += batch.num_rows

    def read_partition(self, reader: PartitionReader, diagnostics: Diagnostics) -> Iterator[pa.RecordBatch]:
        return self.iter_batches(reader(diagnostics))


class TransformedSource(Source):
    """`input_types` collects the types in which the source supplies the inputs, by normalized name."""

    def __init__(self, source: Source, derivations: Sequence[Derivation], variables: Variables) -> None:
        self._source, self._variables = source, variables
        self._derivations = dict(enumerate(derivations, len(source.columns)))
        self.columns = (*source.columns, *(SourceColumn(derivation.name) for derivation in derivations))
        self.paths = source.paths
        self.input_types: dict[str, DataType] = {}

    def read(self, requests: Sequence[ColumnRequest]) -> Rowset:
        projection = _Projection(requests, self._derivations, self._variables)
        rows = self._source.read(projection.source_requests)
        schema, batches = self._project_schema(projection, rows.schema), projection.iter_batches(rows.batches)
        return Rowset(schema, list(batches) if isinstance(rows.batches, list) else batches)

    def partition(self, requests: Sequence[ColumnRequest], partition_count: int) -> PartitionedRowset | None:
        projection = _Projection(requests, self._derivations, self._variables)
        rows = self._source.partition(projection.source_requests, partition_count)
        if rows is None:
            return None
        readers = [partial(projection.read_partition, reader) for reader in rows.readers]
        return PartitionedRowset(self._project_schema(projection, rows.schema), readers)

    def _project_schema(self, projection: _Projection, schema: pa.Schema) -> pa.Schema:
        self.input_types |= projection.get_input_types(schema)
        return projection.project(create_empty_batch(schema)).schema


class _OpenedSource(SourceNode):
    def describe(self) -> str:
        return "Source"


def apply_transform(
    transform: Transform | None,
    columns: Sequence[Column],
    mappings: Sequence[ColumnMapping],
    source: Source,
    span: Span,
    context: BindContext,
    required_names: Sequence[str] = (),
) -> tuple[Source, list[ColumnMapping]]:
    """Like `map_derived_columns`, for a procedure that has already opened `source`."""
    node, mappings = map_derived_columns(
        transform,
        columns,
        mappings,
        _OpenedSource(span, source.columns),
        context.diagnostics,
        required_names=required_names,
    )
    if isinstance(node, Derive):
        source = TransformedSource(source, node.derivations, context.variables)
    return source, mappings


def compute_derived_column(
    derivation: Derivation, inputs: pa.RecordBatch, variables: Variables, first_row: int = 0
) -> pa.Array:
    """`inputs` has a column per input of `derivation`. `first_row` rows of the source precede it."""
    arrays = []
    for name, array, data_type in zip(
        inputs.schema.names, inputs.columns, derivation.input_types, strict=True
    ):
        try:
            arrays.append(_convert_input(normalize_array(array), data_type))
        except ConversionError as error:
            location = f"row {first_row + error.position + 1:,} of the source, column {quote_name(name)}"
            raise DataError(f"{location}: {error.message}", derivation.expression.span, error.hint) from None
    batch = RowBatch(arrays, inputs.num_rows, "the source", first_row)
    return evaluate_scalar(derivation.expression, Scope(batch, variables))


def append_derived_columns(
    table: pa.Table, derivations: Sequence[Derivation], variables: Variables
) -> pa.Table:
    for derivation in derivations:
        inputs = table.select(derivation.input_positions).combine_chunks().to_batches()[0]
        table = table.append_column(derivation.name, compute_derived_column(derivation, inputs, variables))
    return table


def _create_input_requests(derivation: Derivation) -> list[ColumnRequest]:
    """LONG is not requested: a column that held only integers in training may hold a fraction later."""
    return [
        ColumnRequest(position, None if data_type is DataType.LONG else data_type).infer_time_zones()
        for position, data_type in zip(derivation.input_positions, derivation.input_types, strict=True)
    ]


def _convert_input(array: pa.Array, data_type: DataType | None) -> pa.Array:
    actual_type = get_data_type(array.type)
    if data_type in (None, actual_type) or (data_type in _NUMBER_TYPES and actual_type in _NUMBER_TYPES):
        return array
    assert data_type is not None
    return convert(array, DataType.DOUBLE if data_type is DataType.LONG else data_type)
