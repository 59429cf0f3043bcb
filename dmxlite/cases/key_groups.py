"""Groups of cases with equal case keys, which a holdout or a fold must not separate."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.cases.sampling import hash_row_indices
from dmxlite.common.arrays import Ints, Mask, decode_dictionaries, to_numpy
from dmxlite.common.conversions import is_text, to_comparison_keys
from dmxlite.runtime.blocks import Blocks


def find_key_groups[T](blocks: Blocks[T], select_keys: Callable[[T], pa.RecordBatch]) -> Ints | None:
    """Return each case's group index, dense from 0, shape (n_cases,); None if all keys are unique.

    `select_keys` returns a block's key columns. Keys compare as in DMX, so a NULL equals no other key.
    """
    ranges = [
        key_range
        for key_range in blocks.iter_results(lambda block: _get_key_range(select_keys(block)))
        if key_range != ()
    ]
    if all(ranges) and all(left and right and left[1] < right[0] for left, right in pairwise(ranges)):
        return None
    parts = list(
        blocks.iter_results(
            lambda block: [to_comparison_keys(decode_dictionaries(key)) for key in select_keys(block).columns]
        )
    )
    groups: Ints | None = None
    for chunks in zip(*parts, strict=True):
        codes = _encode_keys(pa.chunked_array(chunks))
        if codes.max() + 1 == len(codes):
            return None
        groups = codes if groups is None else _encode_keys(pa.chunked_array([groups * len(codes) + codes]))
    assert groups is not None
    return None if groups.max() + 1 == len(groups) else groups


def _get_key_range(keys: pa.RecordBatch) -> tuple[Any, ...] | None:
    """Return (first, last) of the first key column if strictly ascending, () if empty, else None.

    Ascending keys are unique, which avoids a hash table and transferring the keys from cluster workers.
    """
    if not keys.num_columns or not len(keys):
        return ()
    values = decode_dictionaries(keys.column(0))
    if is_text(values.type) or values.null_count or pc.less(values[:-1], values[1:]).false_count:
        return None
    return values[0].as_py(), values[-1].as_py()


def _encode_keys(keys: pa.ChunkedArray) -> Ints:
    """Dense codes from 0, equal for equal keys and distinct for each NULL."""
    indices = pa.concat_arrays([chunk.indices for chunk in keys.dictionary_encode().chunks])
    codes = to_numpy(indices.fill_null(-1)).astype(np.int64)
    codes[codes < 0] = codes.max() + 1 + np.arange(indices.null_count)
    return codes


def sample_groups(groups: Ints, max_case_count: int, seed: int) -> Mask:
    """Return a case mask that selects random complete groups, up to `max_case_count` cases."""
    sizes = np.bincount(groups)
    candidates = np.argsort(hash_row_indices(seed, 0, len(sizes)))
    is_sampled, capacity = np.zeros(len(sizes), bool), max_case_count
    while len(candidates := candidates[sizes[candidates] <= capacity]):
        count = np.searchsorted(sizes[candidates].cumsum(), capacity, side="right")
        is_sampled[candidates[:count]] = True
        capacity -= int(sizes[candidates[:count]].sum())
        candidates = candidates[count:]
    return is_sampled[groups]
