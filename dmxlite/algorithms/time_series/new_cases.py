"""Aligns the rows of a prediction join with the steps after a panel."""

from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.common.forecasts import NewCases
from dmxlite.algorithms.time_series.panel import (
    Panel,
    VariableNames,
    check_magnitudes,
    check_size,
    expand_terms,
    fill_gaps,
)
from dmxlite.common import limits
from dmxlite.common.arrays import Floats, Ints, Mask, offsets_to_local_indices, parent_indices_to_offsets


class AlignedCases(NamedTuple):
    """A join's values from step 1 on, with NaN for those that it lacks."""

    values: Floats  # (n_variables, n_steps)
    counts: Ints  # (n_variables,), the number of steps up to each variable's last row
    design: Floats  # (n_series, n_terms, n_steps)


def find_steps(panel: Panel, new: NewCases) -> Ints:
    """Return the index of each row's step, which is 0 for step 1, and negative within the history."""
    order = np.lexsort((new.times, new.series))
    series = new.series[order]
    steps = offsets_to_local_indices(parent_indices_to_offsets(series, len(panel.codes)))
    if new.has_dates and len(order):
        offsets = panel.compute_step_offsets(series, new.times[order])
        # Times only order the rows, unless they continue the timeline: then a skipped slice is a gap. A
        # regressor's value belongs to its date, wherever the rows start.
        is_continuation = offsets.max() >= 0 if panel.terms else offsets.min() == 0
        is_on_grid = not (offsets % 1).any() and (np.diff(offsets)[np.diff(series) == 0] > 0).all()
        if is_continuation and is_on_grid and offsets.max() < limits.MAX_FORECAST_STEPS:
            steps = offsets.astype(np.int64)
    return np.asarray(steps[np.argsort(order)])


def align_new_cases(panel: Panel, new: NewCases, names: VariableNames) -> AlignedCases:
    order = np.lexsort((new.times, new.series))
    if (is_duplicate := (np.diff(new.series[order]) == 0) & (np.diff(new.times[order]) == 0)).any():
        row = order[is_duplicate.argmax()]
        raise names.create_duplicate_time_error(new.series[row], new.times[row])
    steps = find_steps(panel, new)
    rows = np.flatnonzero(steps >= 0)
    series, steps, step_count = new.series[rows], steps[rows], int(steps.max(initial=-1)) + 1
    check_size(len(panel.values) + len(panel.codes) * len(panel.terms), step_count)
    values = np.full((len(panel.codes), len(names.columns), step_count), np.nan)
    counts = np.zeros(values.shape[:2], np.int64)
    for position, column in enumerate(names.columns):
        if column.index in new.values:
            values[series, position, steps] = new.values[column.index][rows]
            np.maximum.at(counts[:, position], series, steps + 1)
    design = np.full((len(panel.codes), len(panel.terms), step_count), np.nan)
    for position, term_values in expand_terms(panel.terms, new.values):
        design[series, position, steps] = term_values[rows]
    flat_values = check_magnitudes(values.reshape(len(panel.values), step_count), names)
    return AlignedCases(flat_values, counts.ravel(), design)


def shift_history(
    history: Floats, new: Floats, counts: Ints, substitution: str | float, names: VariableNames
) -> Floats:
    """Append each variable's first `counts` values of `new` to `history`, and drop as many old values."""
    length = history.shape[1]
    joined = np.concatenate([history, new], axis=1)
    is_padding: Mask = np.arange(joined.shape[1]) >= length + counts[:, None]
    joined[is_padding] = 0
    fill_gaps(
        joined,
        substitution,
        names,
        lambda _, slice_index: f"step {slice_index - length + 1:,} of the new cases",
    )
    return np.take_along_axis(joined, np.arange(length) + counts[:, None], axis=1)
