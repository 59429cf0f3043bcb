"""Selects the labeled cases on which a procedure tests a model: its source's, or the structure's."""

from dataclasses import replace

from dmxlite.algorithms.base import Model
from dmxlite.cases.attributes import Attribute, StorageLayout
from dmxlite.cases.coercion import coerce_batch
from dmxlite.cases.input_encoder import InputEncoder
from dmxlite.catalog.objects import MiningModel
from dmxlite.common.arrays import NumberedBatch, create_empty_batch, iter_numbered_batches
from dmxlite.common.errors import ProgrammingError, attach_span
from dmxlite.common.identifiers import format_count, match_name, quote_name
from dmxlite.evaluation.evaluation_data import (
    EvaluationBatch,
    build_evaluation_batch,
    select_evaluation_batches,
)
from dmxlite.executor.derived_source import apply_transform
from dmxlite.executor.filters import find_readable_cases
from dmxlite.executor.procedures import Invocation, targets
from dmxlite.executor.query import open_source
from dmxlite.expressions.predicting import Predictor
from dmxlite.io.source import Source
from dmxlite.planner.column_mapping import check_input_mappings, map_by_name
from dmxlite.planner.derived_columns import find_derived_expression
from dmxlite.runtime.blocks import Blocks, LocalBlocks
from dmxlite.runtime.thread_pool import map_in_order


def select_test_batches(
    call: Invocation, model_index: int, target: Attribute, data_set: int = targets.TEST | targets.FILTERED
) -> Blocks[EvaluationBatch]:
    """Return the cases of the call's FROM source, or else the `data_set` of the model's structure."""
    model, predictor = call.resolve_model(model_index), call.load_predictor(model_index)
    if call.source is None:
        return select_stored_batches(call, model, predictor.model, target, data_set)
    with attach_span(call.source.span):
        batches = read_source_batches(call, open_source(call.source, call.context), predictor, target)
        targets.count_evaluated_cases(call, quote_name(model.name), predictor.model.space, target, batches)
    return batches


def select_stored_batches(
    call: Invocation, model: MiningModel, trained_model: Model, target: Attribute, data_set: int
) -> Blocks[EvaluationBatch]:
    structure, name = call.context.catalog.get_structure_of(model), quote_name(model.name)
    stored = find_readable_cases(model, structure)
    if stored is None:
        raise ProgrammingError(
            f"structure {quote_name(structure.name)} holds no cases to test {name} on",
            hint=f"name some: CALL Evaluate({name}) FROM 'file.csv'",
        )
    batches = select_evaluation_batches(
        stored, trained_model.space, target, targets.build_data_set_selector(model, stored, data_set)
    )
    targets.count_evaluated_cases(call, name, trained_model.space, target, batches)
    if model.filter and data_set == targets.TEST | targets.FILTERED:
        passed = batches.sum(lambda batch: batch.block.size + batch.skipped_count)
        if excluded := stored.test_count - passed:
            call.context.diagnostics.add_notice(
                f"{name}: its filter left out {format_count(excluded, 'test case')}"
            )
    return batches


def read_source_batches(
    call: Invocation, source: Source, predictor: Predictor, target: Attribute
) -> Blocks[EvaluationBatch]:
    """Columns match as in a NATURAL PREDICTION JOIN; an aliased one may also go by its structure's name."""
    context, encoder = call.context, predictor.model.space.encoder
    names = [item.name for item in source.columns]
    mappings, columns = [], []
    for column in encoder.columns:
        is_target = column.name == target.column
        if is_target or (column.is_input and not column.is_key):
            columns.append(column)
            is_required = is_target and not find_derived_expression(predictor.transform, column)
            has_match = match_name(column.name, names) is not None
            named = column if has_match else replace(column, name=column.source)
            mappings += [
                mapping._replace(column=column)
                for mapping in map_by_name([named], source.columns, is_required)
            ]
    source, mappings = apply_transform(
        predictor.transform, columns, mappings, source, call.node.span, context, [target.column]
    )
    target_mappings = [
        mapping
        for mapping in mappings
        if mapping.column.name == target.column and target.layout is StorageLayout.DENSE
    ]
    input_mappings = [mapping for mapping in mappings if mapping not in target_mappings]
    if any(item.column != target.column for item in predictor.model.space.inputs):
        check_input_mappings(predictor, input_mappings, source.columns, True, context.diagnostics)
    inputs = InputEncoder(encoder, [mapping.mapped_column for mapping in input_mappings])

    def encode_batch(numbered_batch: NumberedBatch) -> EvaluationBatch:
        block, codes = (
            inputs.encode(numbered_batch.batch.select(range(len(input_mappings))), numbered_batch.first_row),
            None,
        )
        for mapping in target_mappings:
            typed = coerce_batch(
                numbered_batch.batch.select([len(input_mappings)]),
                [mapping.column],
                numbered_batch.first_row,
                strict=False,
            )
            codes = encoder.scalars[target.column].codec.encode(typed.batch.column(0))
        return build_evaluation_batch(encoder, target, block, codes)

    rows = source.read([mapping.request for mapping in (*input_mappings, *target_mappings)])
    batches = list(map_in_order(encode_batch, iter_numbered_batches(rows.batches)))
    batches = batches or [encode_batch(NumberedBatch(0, create_empty_batch(rows.schema)))]
    inputs.report_diagnostics(context.diagnostics)
    return LocalBlocks(batches)
