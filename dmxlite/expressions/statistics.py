"""Variances and quantiles by group. `numbers` and `group_ids` are (n,), and `counts` is (n_groups,)."""

import numpy as np
import pyarrow as pa

from dmxlite.common.arrays import Floats, Ints


def compute_variances(numbers: Floats, group_ids: Ints, counts: Ints) -> pa.Array:
    """Return each group's sample variance, NULL for fewer than 2 values. Two passes avoid cancellation."""
    means = np.bincount(group_ids, numbers, len(counts)) / np.maximum(counts, 1)
    deviations = numbers - means[group_ids]
    residuals = np.bincount(group_ids, deviations, len(counts))  # the rounding error of the means
    squares = np.bincount(group_ids, deviations**2, len(counts)) - residuals**2 / np.maximum(counts, 1)
    return pa.array(np.maximum(squares, 0.0) / np.maximum(counts - 1, 1), mask=counts < 2)


def compute_quantiles(numbers: Floats, group_ids: Ints, counts: Ints, fraction: float) -> pa.Array:
    """Return each group's quantile by linear interpolation, NULL for an empty group."""
    if not len(numbers):
        return pa.nulls(len(counts), pa.float64())
    ordered = np.sort(numbers) if len(counts) == 1 else numbers[np.lexsort((numbers, group_ids))]
    starts = np.minimum(np.cumsum(counts) - counts, len(numbers) - 1)
    ranks = np.maximum(counts - 1, 0) * fraction
    lower_ranks, upper_ranks = np.floor(ranks).astype(np.int64), np.ceil(ranks).astype(np.int64)
    lower, upper = ordered[starts + lower_ranks], ordered[starts + upper_ranks]
    return pa.array(lower + (upper - lower) * (ranks - lower_ranks), mask=counts == 0)
