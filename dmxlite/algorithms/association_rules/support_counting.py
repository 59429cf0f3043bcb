"""Counts candidate supports in a block: with bitsets for dense baskets, by enumeration for sparse ones."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dmxlite.algorithms.association_rules.baskets import PAIR_BATCH_SIZE, Baskets, iter_concatenated
from dmxlite.algorithms.association_rules.lattice import Lattice
from dmxlite.common.arrays import Ints, Mask, offsets_to_parent_indices

# Sorted distinct join IDs, or a slice of all IDs if the counts are dense; and their counts.
type Counts = tuple[Any, Ints]

_MAX_DENSE_BYTES = 1 << 24
_SPARSE_BYTES = 40  # merging one sparse count costs as much as this many bytes of dense counts
_WORD_BATCH_SIZE = 1 << 16
_FLAG_BATCH_SIZE = 1 << 21


def build_bitsets(rows: Ints, baskets: Baskets) -> NDArray[np.uint64]:
    """Return (n_rows, n_words) bitsets with a bit per basket. `rows` maps items to rows, 0 if unused."""
    height, word_count = int(rows.max()) + 1, -(-baskets.size // 64)
    bits, step = np.empty((height, word_count), np.uint64), max(_FLAG_BATCH_SIZE // height // 64, 1)
    for start in range(0, word_count, step):
        batch, width = (
            baskets.slice_range(64 * start, 64 * (start + step)),
            64 * min(step, word_count - start),
        )
        flags = np.zeros((height, width), bool)
        flags.ravel()[(rows * width).take(batch.items) + offsets_to_parent_indices(batch.offsets)] = True
        bits[:, start : start + step] = np.packbits(flags, axis=1).view(np.uint64)
    return bits


def count_with_bitsets(
    prefixes: Ints, prefix_indices: Ints, last_rows: Ints, bits: NDArray[np.uint64]
) -> Ints:
    """Return the support of each candidate: the bitset rows `prefixes[prefix_indices]` and `last_rows`.

    `prefix_indices` must be sorted.
    """
    counts, step = np.empty(len(prefix_indices), np.int64), max(_WORD_BATCH_SIZE // bits.shape[1], 1)
    for start in range(0, len(prefix_indices), step):
        batch_indices = prefix_indices[start : start + step]
        prefix_bits = np.bitwise_and.reduce(
            bits.take(prefixes[batch_indices[0] : batch_indices[-1] + 1].T, axis=0)
        )
        intersections = bits.take(last_rows[start : start + step], axis=0)
        intersections &= prefix_bits.take(batch_indices - batch_indices[0], axis=0)
        counts[start : start + step] = np.bitwise_count(intersections).sum(axis=1, dtype=np.uint32)
    return counts


def count_by_enumeration(
    lattice: Lattice, is_selected: Mask, first_id: int, stop_id: int, baskets: Baskets
) -> Counts:
    """Count the joins of the top level's selected nodes in `baskets`. IDs are relative to `first_id`."""
    top_level = len(lattice.levels) - 1
    bases = lattice.joins[top_level].bases - first_id
    prefix_masks = [is_selected]  # per level, the prefixes of the selected nodes
    for parents, lower_parents in zip(lattice.parents[:0:-1], lattice.parents[-2::-1], strict=True):
        prefix_masks.insert(0, np.bincount(parents[prefix_masks[0]], minlength=len(lower_parents)) > 0)

    def iter_join_ids(level: int, groups: Baskets) -> Iterator[Ints]:
        is_prefix = None if prefix_masks[level].all() else prefix_masks[level]
        if level < top_level:
            for _, extensions in lattice.iter_extensions(level, groups, is_prefix):
                yield from iter_join_ids(level + 1, extensions)
        else:
            yield from (sums.ravel(order="K") for _, sums in groups.iter_pairs(bases, is_prefix))

    dtype = choose_count_dtype(lattice, is_selected)
    if (stop_id - first_id) * dtype.itemsize > _MAX_DENSE_BYTES:
        batches = iter_concatenated(((ids,) for ids in iter_join_ids(0, baskets)), 4 * PAIR_BATCH_SIZE)
        parts = (np.unique(ids, return_counts=True) for (ids,) in batches)
        return merge_counts(parts, stop_id - first_id, dtype)
    counts = np.zeros(stop_id - first_id, dtype)
    for ids in iter_join_ids(0, baskets):
        np.add.at(counts, ids, dtype.type(1))
    if _SPARSE_BYTES * np.count_nonzero(counts) > counts.nbytes:
        return slice(None), counts
    present_ids = np.flatnonzero(counts > 0)
    return present_ids, counts.take(present_ids)


def choose_count_dtype(lattice: Lattice, is_selected: Mask) -> np.dtype[Any]:
    """Return the smallest dtype for the joins of the selected nodes, whose supports are an upper bound."""
    return np.min_scalar_type(lattice.levels[-1].supports[is_selected].max())


def merge_counts(
    parts: Iterable[Counts], size: int, dtype: np.dtype[Any], min_count: int = 1
) -> tuple[Ints, Ints]:
    """Sum `parts`, whose IDs are below `size`. Returns the IDs that reach `min_count`, and their totals."""
    if size * dtype.itemsize <= _MAX_DENSE_BYTES:
        totals = np.zeros(size, dtype)
        for join_ids, counts in parts:
            totals[join_ids] += counts.astype(dtype, copy=False)
        present_ids = np.flatnonzero(totals >= min_count)
        return present_ids, totals[present_ids].astype(np.int64)
    present_ids, totals = np.zeros((2, 0), np.int64)
    for join_ids, counts in parts:
        present_ids = np.concatenate([present_ids, join_ids])
        order = present_ids.argsort(kind="stable")
        present_ids = present_ids.take(order)
        cumulative = np.concatenate([totals, counts]).take(order).cumsum()
        run_ends = np.flatnonzero(np.diff(present_ids, append=size) > 0)
        present_ids, totals = present_ids.take(run_ends), np.diff(cumulative.take(run_ends), prepend=0)
    return present_ids[totals >= min_count], totals[totals >= min_count]
