"""DMX's order and equality over whole columns: NULL is lowest, and text ignores case."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.arrays import (
    Ints,
    is_table,
    refine_groups,
    to_numpy,
)
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import VARIANT, to_comparison_keys, try_convert
from dmxlite.common.errors import ProgrammingError


def to_sort_columns(values: pa.Array) -> list[pa.Array]:
    """Return columns that Arrow sorts in DMX's order. In a variant, numbers sort after other text."""
    if pa.types.is_nested(values.type):
        raise ProgrammingError("a table cannot be sorted on")
    keys = [try_convert(values, DataType.DOUBLE)] if values.type == VARIANT else []
    keys.append(to_comparison_keys(values))
    keys = [column for key in keys for column in ([key.is_valid(), key] if key.null_count else [key])]
    return [key for key in keys if key.null_count < len(key)]


def compute_sort_order(keys: Sequence[tuple[pa.Array, bool]], size: int, top: int | None = None) -> Ints:
    """Return the stable sort order by (values, descending) `keys`, cut to the first `top` indices."""
    columns = [(column, descending) for values, descending in keys for column in to_sort_columns(values)]
    if not columns or top == 0:
        return np.arange(size)[:top]
    uses_top_k = top is not None and top < size // 8
    if uses_top_k:  # select_k is unstable without a tie-breaker
        columns.append((pa.array(np.arange(size)), False))
    batch = pa.record_batch([values for values, _ in columns], [str(index) for index in range(len(columns))])
    order = [
        (str(index), "descending" if descending else "ascending")
        for index, (_, descending) in enumerate(columns)
    ]
    indices = pc.select_k_unstable(batch, top, order) if uses_top_k else pc.sort_indices(batch, order)
    return to_numpy(indices).astype(np.int64)[:top]


def compute_group_ids(keys: Sequence[pa.Array], size: int) -> Ints:
    """Return each row's group of equal `keys`, shape (size,), numbered from 0 in order of appearance."""
    group_ids: Ints = np.zeros(size, np.int64)
    for key_index, values in enumerate(keys):
        if pa.types.is_nested(values.type):
            hint = "add FLATTENED in a derived table first" if is_table(values.type) else None
            raise ProgrammingError("DISTINCT and GROUP BY cannot compare tables", hint=hint)
        if pa.types.is_null(values.type):
            continue
        distinct = values.dictionary_encode("encode")
        codes = to_numpy(distinct.indices)
        merged = to_comparison_keys(distinct.dictionary).dictionary_encode("encode")
        if len(merged.dictionary) < len(merged):
            codes = to_numpy(merged.indices).take(codes)
        group_ids = refine_groups(group_ids, codes, len(merged)) if key_index else codes.astype(np.int64)
    return group_ids
