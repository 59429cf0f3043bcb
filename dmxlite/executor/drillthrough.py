"""s.CASES and m.CASES: the stored cases of a structure, as it or one of its models sees them."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from dmxlite.cases.block import Block
from dmxlite.cases.coercion import get_arrow_type
from dmxlite.cases.input_encoder import InputEncoder
from dmxlite.cases.stored_cases import CaseBatch
from dmxlite.common.arrays import Mask, create_empty_batch, decode_dictionaries, filter_nested, nest, unnest
from dmxlite.common.columns import Column
from dmxlite.executor.filters import build_case_selector
from dmxlite.expressions.model_rowsets import CasesBatch
from dmxlite.expressions.schema import drop_hidden_columns, to_arrow_fields
from dmxlite.expressions.scope import RowBatch
from dmxlite.planner.binder_rowsets import get_model_table_schema
from dmxlite.planner.sources import Cases


def read_cases(
    node: Cases, column_indices: Sequence[int], description: str
) -> tuple[CaseBatch, Iterator[CaseBatch], Callable[[CaseBatch], RowBatch]]:
    """Return an empty batch, the stored batches, and a function that decodes `column_indices` of one."""
    schema = pa.schema([(column.name, get_arrow_type(column)) for column in node.structure.columns])
    empty = CaseBatch(0, create_empty_batch(schema), np.zeros(0, bool))
    batches = node.cases.blocks.iter_results(lambda cases: cases)
    if node.model is None or node.predictor is None:

        def decode_structure_cases(cases: CaseBatch) -> RowBatch:
            columns = {index: _decode_structure_column(node, cases, index) for index in column_indices}
            return RowBatch(columns, len(cases.is_test), description)

        return empty, batches, decode_structure_cases
    model_columns, encoder = node.model.columns, node.predictor.model.space.encoder
    select_cases = build_case_selector(node.model, node.cases.codecs, training=True, test=True)

    def decode_model_cases(cases: CaseBatch) -> RowBatch:
        case_mask, nested_masks = select_cases(cases)

        def decode_column(index: int) -> pa.Array:
            if index < len(model_columns):
                column = model_columns[index]
                array = _decode_model_column(node, cases, column, nested_masks.get(column.name))
            else:
                array = _decode_structure_column(node, cases, index - len(model_columns))
            return array if case_mask.all() else array.filter(case_mask)

        def encode_cases() -> Block:
            arrays = [drop_hidden_columns(decode_column(index)) for index in range(len(model_columns))]
            batch = pa.record_batch(arrays, [column.name for column in model_columns])
            return InputEncoder(encoder, model_columns).encode(batch)

        columns = {index: decode_column(index) for index in column_indices}
        return CasesBatch(columns, int(case_mask.sum()), description, encode_cases)

    return empty, batches, decode_model_cases


def _decode_structure_column(node: Cases, cases: CaseBatch, index: int) -> pa.Array:
    """The index after the structure's last column is $IS_TEST."""
    if index == len(node.structure.columns):
        return pa.array(cases.is_test)
    return decode_dictionaries(cases.batch[node.structure.columns[index].name])


def _decode_model_column(node: Cases, cases: CaseBatch, column: Column, nested_mask: Mask | None) -> pa.Array:
    array = cases.batch[column.source]
    if not column.is_table:
        return decode_dictionaries(array)
    offsets, rows = unnest(
        decode_dictionaries(array if nested_mask is None else filter_nested(array, nested_mask))
    )
    fields = to_arrow_fields(get_model_table_schema(column, node.structure.columns))
    return nest(offsets, [*(rows[nested.source] for nested in column.columns), *rows.columns], fields)
