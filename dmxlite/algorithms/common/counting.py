"""Counts of cases by input state and target state."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from dmxlite.cases.attributes import Attribute, StorageLayout
from dmxlite.cases.block import Block, compute_state_offsets
from dmxlite.cases.codecs import count_codes, get_code_dtype
from dmxlite.common import limits
from dmxlite.common.arrays import Ints
from dmxlite.common.errors import DataError
from dmxlite.runtime.blocks import Blocks


def count_state_pairs(
    blocks: Blocks[Block], inputs: Sequence[Attribute], targets: Sequence[Attribute]
) -> Ints:
    """Return the (all input states, all target states) contingency table; see `compute_state_offsets`."""
    input_offsets, target_offsets = compute_state_offsets(inputs), compute_state_offsets(targets)
    if int(input_offsets[-1]) * int(target_offsets[-1]) > limits.MAX_COUNT_CELLS:
        raise DataError(
            f"{input_offsets[-1]:,} input states by {target_offsets[-1]:,} target states is more than "
            "the limit of "
            f"{limits.MAX_COUNT_CELLS:,} counts",
            hint="lower MAXIMUM_STATES, MAXIMUM_INPUT_ATTRIBUTES or MAXIMUM_OUTPUT_ATTRIBUTES",
        )
    is_dense = all(attribute.layout is StorageLayout.DENSE for attribute in (*inputs, *targets))
    count = _count_dense if is_dense or not inputs else _count_sparse
    return blocks.sum(partial(count, inputs, targets, input_offsets, target_offsets))


def _count_dense(
    inputs: Sequence[Attribute],
    targets: Sequence[Attribute],
    input_offsets: Ints,
    target_offsets: Ints,
    block: Block,
) -> Ints:
    counts = np.empty((input_offsets[-1], target_offsets[-1]), np.int64)
    for target, left, right in zip(targets, target_offsets, target_offsets[1:], strict=False):
        target_codes = block.get_column(target)
        for attribute, top, bottom in zip(inputs, input_offsets, input_offsets[1:], strict=False):
            shape = (int(bottom - top), int(right - left))
            cells = shape[0] * shape[1]
            pairs = np.multiply(
                block.get_column(attribute), shape[1], dtype=get_code_dtype(cells), casting="unsafe"
            )
            pairs += target_codes.astype(pairs.dtype, copy=False)
            counts[top:bottom, left:right] = count_codes(pairs, cells).reshape(shape)
    return counts


def _count_sparse(
    inputs: Sequence[Attribute],
    targets: Sequence[Attribute],
    input_offsets: Ints,
    target_offsets: Ints,
    block: Block,
) -> Ints:
    """Count the present states by a sparse product, and the Missing cells by subtraction."""
    left, right = block.build_indicator_matrix(inputs), block.build_indicator_matrix(targets)
    counts: Ints = (left.T @ right).toarray().astype(np.int64)
    counts[:, target_offsets[:-1]] = left.sum(axis=0)[:, None] - np.add.reduceat(
        counts, target_offsets[:-1], axis=1
    )
    target_counts = right.sum(axis=0)
    target_counts[target_offsets[:-1]] = block.size - np.add.reduceat(target_counts, target_offsets[:-1])
    counts[input_offsets[:-1]] = target_counts - np.add.reduceat(counts, input_offsets[:-1], axis=0)
    return counts
