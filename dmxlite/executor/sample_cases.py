"""m.SAMPLE_CASES: synthetic cases drawn from a model."""

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.common.capabilities import SupportsSampleCases
from dmxlite.cases.attributes import Attribute
from dmxlite.cases.block import Block
from dmxlite.cases.codecs import StateCodec
from dmxlite.cases.encoder import Encoder
from dmxlite.common.arrays import Ints, nest, offsets_to_local_indices, parent_indices_to_offsets
from dmxlite.common.columns import Column, DataType
from dmxlite.common.conversions import convert, from_numbers
from dmxlite.expressions.model_rowsets import CasesBatch
from dmxlite.expressions.predicting import Predictor


def generate_sample_cases(predictor: Predictor, description: str) -> CasesBatch:
    model, encoder = predictor.model, predictor.model.space.encoder
    assert isinstance(model, SupportsSampleCases)
    block = model.generate_sample_cases()
    columns = [_decode_column(encoder, column, block) for column in encoder.columns]
    return CasesBatch(columns, block.size, description, lambda: block)


def _decode_column(encoder: Encoder, column: Column, block: Block) -> pa.Array:
    if column.is_key:
        return _generate_keys(np.arange(block.size), column)
    attributes = encoder.by_column[column.name]
    if not column.is_table:
        return _decode_values(attributes[0], block.get_column(attributes[0]))
    fields = encoder.tables[column.name]
    if column.is_ordered_table:
        offsets, codes = block.ragged[attributes[0].index]
        arrays = {column.key.name: _generate_keys(offsets_to_local_indices(offsets), column.key)}
        arrays[fields[0].column.name] = _decode_values(attributes[0], codes)
    else:
        cases, items, _ = block.select_entries(attributes[:: len(fields)])
        offsets, keys = parent_indices_to_offsets(cases, block.size), fields[0].model_codec
        assert isinstance(keys, StateCodec)
        arrays = {column.key.name: keys.values.take(items)}
        for index, field in enumerate(fields[1:], 1):
            field_attributes = attributes[index :: len(fields)]
            arrays[field.column.name] = _decode_nested_values(field_attributes, block, cases, items)
    return nest(
        offsets,
        [arrays[nested.name] for nested in column.columns],
        [nested.name for nested in column.columns],
    )


def _decode_nested_values(attributes: list[Attribute], block: Block, cases: Ints, items: Ints) -> pa.Array:
    """Return a nested column's value in each row, where `attributes` has one attribute per key."""
    if not attributes:
        return pa.nulls(0)
    values = np.zeros(len(cases), np.float64 if attributes[0].is_continuous else np.int64)
    for item in np.unique(items):
        values[items == item] = block.get_column(attributes[item])[cases[items == item]]
    return _decode_values(attributes[0], values)


def _decode_values(attribute: Attribute, values: np.ndarray) -> pa.Array:
    return from_numbers(values, attribute.type) if attribute.is_continuous else attribute.values.take(values)


def _generate_keys(indices: Ints, key: Column) -> pa.Array:
    if key.type is DataType.TEXT:
        return convert(pa.array(indices + 1), key.type)
    return from_numbers(indices.astype(np.float64) + 1, key.type)
