"""Each attribute's distribution over all training cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dmxlite.cases.attributes import Attribute, StorageLayout
from dmxlite.cases.block import Block, compute_state_offsets
from dmxlite.cases.codecs import count_codes
from dmxlite.common.arrays import Floats, Ints, replace_nan_with_zero
from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import quote_name
from dmxlite.common.stored_schema import stored
from dmxlite.runtime.blocks import Blocks

_MAX_MAGNITUDE = 1e150  # squares must stay finite


@stored("cases.marginals", "offsets", "state_counts", "mean", "variance", "minimum", "maximum")
@dataclass(frozen=True, eq=False)
class Marginals:
    """`mean`, `variance` (divisor n), `minimum` and `maximum` are by attribute index.

    They cover the values that are present, and are 0 for a discrete attribute or where none is.
    A ragged attribute counts nested rows instead of cases.
    """

    offsets: Ints
    state_counts: Ints
    mean: Floats
    variance: Floats
    minimum: Floats
    maximum: Floats

    def get_counts(self, attribute: Attribute) -> Ints:
        """Return case counts by state, Missing first; (missing, present) if continuous."""
        return self.state_counts[self.offsets[attribute.index] : self.offsets[attribute.index + 1]]

    def get_bounds(self, attributes: Sequence[Attribute]) -> tuple[float, float]:
        """Return (minimum, maximum) over the continuous `attributes`; NaN if all are missing."""
        present = [attribute.index for attribute in attributes if self.get_counts(attribute)[-1]]
        return (self.minimum[present].min(), self.maximum[present].max()) if present else (np.nan, np.nan)


class _Statistics(NamedTuple):
    state_counts: Ints
    value_counts: Floats
    mean: Floats
    scatter: Floats
    minimum: Floats
    maximum: Floats


def compute_marginals(blocks: Blocks[Block], attributes: Sequence[Attribute], size: int) -> Marginals:
    offsets = compute_state_offsets(attributes)
    continuous = np.array([attribute.is_continuous for attribute in attributes], bool)
    statistics = blocks.reduce(partial(_compute_block_statistics, offsets, continuous), _merge_statistics)
    counts = statistics.state_counts
    sparse = np.array(
        [attribute.index for attribute in attributes if attribute.layout is StorageLayout.SPARSE], int
    )
    if len(sparse):
        counts[offsets[sparse]] = size - np.add.reduceat(counts, offsets[:-1])[sparse]
    low, high = (
        np.where(statistics.value_counts > 0, bound, 0.0)
        for bound in (statistics.minimum, statistics.maximum)
    )
    if len(overflowing := np.flatnonzero(np.maximum(-low, high) > _MAX_MAGNITUDE)):
        raise DataError(
            f"{quote_name(attributes[int(overflowing[0])].name)} has a value beyond {_MAX_MAGNITUDE:g}",
            hint="rescale the column, or turn such placeholders into NULL",
        )
    variance = np.where(low == high, 0.0, statistics.scatter / np.maximum(statistics.value_counts, 1))
    return Marginals(offsets, counts, np.clip(statistics.mean, low, high), variance, low, high)


@np.errstate(over="ignore", invalid="ignore")  # `compute_marginals` rejects the values that overflow
def _compute_block_statistics(offsets: Ints, continuous: np.ndarray, block: Block) -> _Statistics:
    attribute_count = len(continuous)
    counts = np.zeros(offsets[-1], np.int64)
    value_counts, mean, scatter = np.zeros((3, attribute_count))
    low, high = np.full(attribute_count, np.inf), np.full(attribute_count, -np.inf)
    columns = {**block.dense, **{index: array.values for index, array in block.ragged.items()}}
    for index, values in columns.items():
        states = counts[offsets[index] : offsets[index + 1]]
        if not continuous[index]:
            states[:] = count_codes(values, len(states))
            continue
        total = values.sum()
        missing_count = int(np.count_nonzero(np.isnan(values))) if np.isnan(total) else 0
        states[:] = missing_count, len(values) - missing_count
        if missing_count < len(values):
            value_counts[index] = len(values) - missing_count
            mean[index] = (replace_nan_with_zero(values).sum() if missing_count else total) / value_counts[
                index
            ]
            deviations = (
                replace_nan_with_zero(values - mean[index]) if missing_count else values - mean[index]
            )
            scatter[index], low[index], high[index] = (
                np.dot(deviations, deviations),
                np.fmin.reduce(values),
                np.fmax.reduce(values),
            )
    _, attributes, values = block.sparse
    if len(attributes):
        is_number = continuous[attributes]
        slots = offsets[attributes] + np.where(is_number, 1, values).astype(np.int64)
        counts += np.bincount(slots, minlength=len(counts))
        attributes, values = attributes[is_number], values[is_number]
        sparse_counts = np.bincount(attributes, minlength=attribute_count)
        value_counts += sparse_counts
        mean += np.bincount(attributes, values, attribute_count) / np.maximum(sparse_counts, 1)
        scatter += np.bincount(attributes, (values - mean[attributes]) ** 2, attribute_count)
        np.minimum.at(low, attributes, values)
        np.maximum.at(high, attributes, values)
    return _Statistics(counts, value_counts, mean, scatter, low, high)


@np.errstate(over="ignore", invalid="ignore")
def _merge_statistics(left: _Statistics, right: _Statistics) -> _Statistics:
    """Return the pooled statistics, by the pairwise update of Chan et al."""
    value_counts = left.value_counts + right.value_counts
    share, shift = right.value_counts / np.maximum(value_counts, 1), right.mean - left.mean
    return _Statistics(
        left.state_counts + right.state_counts,
        value_counts,
        left.mean + shift * share,
        left.scatter + right.scatter + shift**2 * share * left.value_counts,
        np.minimum(left.minimum, right.minimum),
        np.maximum(left.maximum, right.maximum),
    )
