"""Finds the best threshold among raw values, and rounds it to a number that prints exactly."""

from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.common.bin_edges import get_min_gaps
from dmxlite.algorithms.decision_trees.criteria import Criterion, Statistics
from dmxlite.common.arrays import Floats, Ints, Mask
from dmxlite.common.columns import DataType

_MAX_CELLS = 500_000


class BoundaryRows(NamedTuple):
    """The rows in the two bins adjacent to each node's threshold. `labels` numbers the nodes from 0."""

    rows: Ints
    labels: Ints
    values: Floats
    is_right: Mask


class BestThresholds(NamedTuple):
    """Per node: the values on either side of its threshold, and the statistics of the left child."""

    left_max: Floats
    right_min: Floats
    left_totals: Statistics


def find_best_thresholds(
    criterion: Criterion,
    boundary: BoundaryRows,
    types: list[DataType],
    below_boundary: Statistics,
    present_totals: Statistics,
    regressor_penalty: Floats,
    min_support: float,
) -> BestThresholds:
    """Return each node's best threshold among the values of its `boundary` rows.

    below_boundary: (statistics, nodes) of the cases with lower values than the boundary rows.
    present_totals: (statistics, nodes) of all cases whose value is not missing.
    """
    order = np.argsort(boundary.values)
    order = order[np.argsort(boundary.labels.take(order).astype(np.uint16), kind="stable")]
    rows, labels, values, is_right = BoundaryRows._make(field.take(order) for field in boundary)
    # A run is the rows between two consecutive candidate thresholds.
    is_bin_start, starts_run = np.ones((2, len(rows)), bool)
    np.not_equal(is_right[1:], is_right[:-1], out=is_bin_start[1:])
    np.not_equal(values[1:], values[:-1], out=starts_run[1:])
    if (stride := np.count_nonzero(starts_run) * criterion.statistic_count // _MAX_CELLS + 1) > 1:
        starts_run &= starts_run.cumsum() % stride == 0
    starts_run |= is_bin_start
    starts = np.flatnonzero(starts_run)
    run_labels = labels.take(starts)
    first_runs = np.searchsorted(run_labels, np.arange(len(regressor_penalty)))
    run_totals = criterion.accumulate_statistics(rows, starts_run.cumsum() - 1, len(starts))
    left_totals = run_totals.cumsum(axis=1) - run_totals
    left_totals += (below_boundary - left_totals[:, first_runs]).take(run_labels, axis=1)
    scores = criterion.score_binary_splits(
        left_totals, present_totals.take(run_labels, axis=1), regressor_penalty.take(run_labels), min_support
    )
    # No printable threshold separates values that print alike, so such a candidate ranks last.
    right_min, min_gaps = values.take(starts), np.empty(len(starts))
    for type in set(types):
        has_type = np.array([node_type is type for node_type in types]).take(run_labels)
        min_gaps[has_type] = get_min_gaps(right_min[has_type], type)
    np.minimum(scores, -np.finfo(float).max, out=scores, where=right_min - values.take(starts - 1) < min_gaps)
    scores[first_runs] = -np.inf
    best_runs = np.flatnonzero(scores == np.maximum.reduceat(scores, first_runs).take(run_labels))
    best = best_runs[np.searchsorted(best_runs, first_runs)]
    return BestThresholds(values[starts[best] - 1], values[starts[best]], left_totals[:, best])
