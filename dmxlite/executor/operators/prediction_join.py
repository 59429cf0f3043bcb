"""Prediction join: encodes each batch of the source as cases, which prediction functions then score."""

from functools import partial

from dmxlite.cases.input_encoder import InputEncoder
from dmxlite.common.errors import attach_span
from dmxlite.executor.context import Context
from dmxlite.executor.operators.pipeline import Pipeline
from dmxlite.executor.operators.scan import SourceBatch, scan_source
from dmxlite.expressions.predicting import PredictionBatch
from dmxlite.expressions.scope import Scope
from dmxlite.io.source import Source
from dmxlite.planner.plan import PredictionJoin

# Above this selectivity, copying the selected cases costs more than scoring the others.
_MAX_COMPACTED_FRACTION = 0.9


def execute_prediction_join(node: PredictionJoin, source: Source | None, context: Context) -> Pipeline:
    predictor, description, meter = node.predictor, node.description, context.get_meter(node)
    encoder = predictor.model.space.encoder
    if node.child is None or source is None:
        batch = PredictionBatch(predictor, encoder.build_block({}, 1), None, description)
        return Pipeline(Scope(batch, context.variables))
    input_encoder, span = InputEncoder(encoder, node.input_columns), node.child.source.span

    def encode_batch(scope: Scope) -> Scope:
        """Rows that the scan rejected are encoded too, so that a filter hides no error in the data."""
        assert isinstance(scope.batch, SourceBatch)
        with attach_span(span):
            block = input_encoder.encode(scope.batch.inputs, scope.batch.first_row)
        if scope.row_indices is not None and scope.size <= _MAX_COMPACTED_FRACTION * block.size:
            block = block.take(scope.row_indices, scope.batch.first_row)
            return Scope(PredictionBatch(predictor, block, scope, description), scope.variables)
        batch = PredictionBatch(predictor, block, Scope(scope.batch, scope.variables), description)
        return Scope(batch, scope.variables, scope.row_indices)

    # Rows that the client holds, and a file's first few, are scored sooner than they could be sent.
    is_remote = bool(source.paths) and not node.stops_early
    pipeline = scan_source(node.child, source, context, input_encoder if is_remote else None)
    pipeline = pipeline.count_rows(context.get_meter(node.child)).map(meter.time_function(encode_batch))
    report_unseen_states = partial(input_encoder.report_diagnostics, context.diagnostics)
    return pipeline._replace(finalizers=(*pipeline.finalizers, report_unseen_states))
