"""Scan: reads the requested columns of a source or a catalog rowset, and applies the pushed-down filter."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa

from dmxlite.common.arrays import (
    BATCH_ROWS,
    NumberedBatch,
    concat_rowset,
    create_empty_batch,
    iter_numbered_batches,
)
from dmxlite.common.conversions import normalize_array
from dmxlite.executor.context import Context
from dmxlite.executor.operators.pipeline import Pipeline
from dmxlite.executor.operators.relational import apply_filter
from dmxlite.expressions.model_rowsets import MaterializedBatch
from dmxlite.expressions.scope import RowBatch, Scope
from dmxlite.io.source import ColumnRequest, Source
from dmxlite.planner import sources
from dmxlite.planner.plan import Scan
from dmxlite.runtime.thread_pool import map_in_order
lazy from dmxlite.cases.input_encoder import InputEncoder
lazy from dmxlite.executor.content import load_content_rowset
lazy from dmxlite.executor.distribute import distribute_for_scoring
lazy from dmxlite.executor.drillthrough import read_cases
lazy from dmxlite.executor.pmml import build_model_pmml_rowset
lazy from dmxlite.executor.sample_cases import generate_sample_cases
lazy from dmxlite.executor.schema import build_system_rowset
lazy from dmxlite.executor.states import list_related_states, list_states


class SourceBatch(RowBatch):
    """A batch read for `get_column_requests`. `inputs` are the raw columns that a model encodes."""

    def __init__(
        self,
        batch: pa.RecordBatch,
        first_row: int,
        column_indices: tuple[int, ...],
        description: str,
        is_normalized: bool,
    ) -> None:
        input_count = batch.num_columns - len(column_indices)
        arrays = map(batch.column, range(input_count, batch.num_columns))
        columns = dict(
            zip(column_indices, arrays if is_normalized else map(normalize_array, arrays), strict=True)
        )
        super().__init__(columns, batch.num_rows, description, first_row)
        self.inputs = batch.select(range(input_count))


def get_column_requests(node: Scan) -> list[ColumnRequest]:
    """Return the model's inputs, followed by the columns that expressions read."""
    columns = (node.typed_requests.get(index) or ColumnRequest(index) for index in node.column_indices)
    return [*node.input_requests, *columns]


def scan_source(
    node: Scan, source: Source, context: Context, remote_encoder: InputEncoder | None = None
) -> Pipeline:
    """Read `source`; with `remote_encoder`, on the cluster, whose workers report to that encoder."""
    column_indices, description, variables = node.column_indices, node.description, context.variables
    is_normalized, requests = isinstance(node.source, sources.DerivedSource), get_column_requests(node)
    meter = context.get_meter(node)

    @meter.time_function
    def create_scope(numbered: NumberedBatch) -> Scope:
        return Scope(
            SourceBatch(numbered.batch, numbered.first_row, column_indices, description, is_normalized),
            variables,
        )

    if remote_encoder is not None and context.cluster is not None:
        empty, map_remotely = distribute_for_scoring(
            source, requests, context.cluster, context.diagnostics, remote_encoder
        )
        return _finish_scan(node, _create_pipeline(empty, map_remotely, create_scope, context), context)
    rows = meter.time_function(source.read)(requests)
    if isinstance(rows.batches, list) and sum(map(len, rows.batches)) <= BATCH_ROWS:
        return _finish_scan(node, Pipeline(create_scope(NumberedBatch(0, concat_rowset(rows)))), context)
    batches = meter.time_iterator(iter_numbered_batches(rows.batches))
    empty = NumberedBatch(0, create_empty_batch(rows.schema))
    pipeline = _create_pipeline(
        empty, lambda function: map_in_order(function, batches), create_scope, context
    )
    return _finish_scan(node, pipeline, context)


def scan_catalog_rowset(node: Scan, context: Context) -> Pipeline:
    meter, variables = context.get_meter(node), context.variables
    if not isinstance(node.source, sources.Cases):
        batch = meter.time_function(_build_rowset)(node, context)
        return _finish_scan(node, Pipeline(Scope(batch, variables)), context)
    empty, stored_batches, decode = read_cases(node.source, node.column_indices, node.description)
    batches = meter.time_iterator(stored_batches)
    create_scope = meter.time_function(lambda cases: Scope(decode(cases), variables))
    pipeline = _create_pipeline(
        empty, lambda function: map_in_order(function, batches), create_scope, context
    )
    return _finish_scan(node, pipeline, context)


def _build_rowset(node: Scan, context: Context) -> RowBatch:
    match rowset := node.source:
        case sources.SampleCases():
            return generate_sample_cases(rowset.predictor, node.description)
        case sources.Content() | sources.DimensionContent():
            batch = load_content_rowset(rowset, context)
        case sources.Pmml():
            batch = build_model_pmml_rowset(rowset, context)
        case sources.SystemRowset():
            batch = build_system_rowset(rowset, context)
        case sources.States():
            batch = list_states(rowset)
        case sources.RelatedStates():
            batch = list_related_states(rowset)
        case _:
            raise AssertionError(f"no reader for {type(rowset).__name__}")
    return MaterializedBatch(batch, node.description)


def _create_pipeline[Input](
    empty: Input,
    map_inputs: Callable[[Callable[[Input], Any]], Iterable[Any]],
    create_scope: Callable[[Input], Scope],
    context: Context,
) -> Pipeline:
    def map_batches(function: Callable[[Scope], Any]) -> Iterator[Any]:
        for result in map_inputs(lambda batch: function(create_scope(batch))):
            context.diagnostics.report_progress(None)
            yield result

    return Pipeline(create_scope(empty), map_batches)


def _finish_scan(node: Scan, pipeline: Pipeline, context: Context) -> Pipeline:
    return apply_filter(node.predicate, pipeline, context.get_meter(node)) if node.predicate else pipeline
