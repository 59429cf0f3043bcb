"""Boosts the tables of all folds at once, with smoothed Newton steps and early stopping."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.additive_model import fold_state
from dmxlite.algorithms.additive_model.fold_state import BinnedCases
from dmxlite.algorithms.additive_model.priors import TermPrior
from dmxlite.algorithms.additive_model.terms import count_cells
from dmxlite.algorithms.additive_model.tuning import TUNING, Schedule
from dmxlite.common.arrays import Floats, lengths_to_offsets
from dmxlite.runtime.blocks import Blocks

_MIN_DISPERSION = 1e-12


class BoostingResult(NamedTuple):
    """Each term's table, (n_cells, n_columns), at the round with the lowest validation loss."""

    tables: list[Floats]
    validation_loss: float


class _StepSelector:
    """Computes each term's posterior mean step, and selects the terms with the most evidence for one."""

    def __init__(self, priors: Sequence[TermPrior], hessians: Sequence[Floats]) -> None:
        self._priors = priors
        diagonals = [prior.project_hessians(table) for prior, table in zip(priors, hessians, strict=True)]
        self._offsets = lengths_to_offsets(np.array([len(diagonal) for diagonal in diagonals]))
        variances = np.array(TUNING.prior_variances, np.float32)[:, None, None]
        # (n_variances, n_columns, n_coefficients)
        precision_ratios = 1 + variances * np.ascontiguousarray(np.concatenate(diagonals).T)
        self._posterior_variances = variances / precision_ratios
        self._penalties = np.add.reduceat(np.log(precision_ratios), self._offsets[:-1], axis=2)

    def select_steps(
        self, gradients: Sequence[Floats], dispersions: Floats, term_fraction: float
    ) -> dict[int, Floats]:
        """Return the steps by term index. A step is 0 in the columns that did not select its term."""
        parts = [prior.project_gradients(table) for prior, table in zip(self._priors, gradients, strict=True)]
        projected = np.ascontiguousarray(np.concatenate(parts).T)
        gains = np.add.reduceat(self._posterior_variances * projected**2, self._offsets[:-1], axis=2)
        evidence = gains / dispersions[:, None] - self._penalties
        best_variances, best_evidence = evidence.argmax(axis=0), evidence.max(axis=0)
        best_evidence[:, 0] = np.inf  # the intercept
        count = 1 + math.ceil(term_fraction * (len(parts) - 1))
        is_selected = best_evidence >= np.sort(best_evidence, axis=1)[:, -count, None]
        columns, steps = np.arange(len(projected)), {}
        for index in np.flatnonzero(is_selected.any(axis=0)).tolist():
            start, stop = self._offsets[index : index + 2]
            variances = self._posterior_variances[best_variances[:, index], columns, start:stop]
            coefficients = parts[index] * variances.T * is_selected[:, index]
            steps[index] = self._priors[index].expand_coefficients(coefficients)
        return steps


def boost_tables(
    blocks: Blocks[BinnedCases],
    priors: Sequence[TermPrior],
    tables: Sequence[Floats],
    schedule: Schedule,
    is_regression: bool,
) -> BoostingResult:
    """Continue boosting from `tables`, one per prior. The first term is the intercept."""
    terms = [prior.axes for prior in priors]
    offsets = lengths_to_offsets(np.array([count_cells(axes) for axes in terms])).tolist()
    slices = [slice(start, stop) for start, stop in pairwise(offsets)]
    states = blocks.map(partial(fold_state.create_state, terms, dict(enumerate(tables))))
    weights = np.concatenate(tables)
    velocity = np.zeros_like(weights)
    best_weights, best_loss, reference_loss, stalled_rounds = weights, math.inf, math.inf, 0
    for round_index in range(schedule.max_rounds + 1):
        gradients, squares, loss = states.sum(fold_state.summarize_gradients)
        if loss < best_loss:
            best_weights, best_loss = weights, loss
        stalled_rounds += 1
        if loss < reference_loss * (1 - TUNING.min_improvement):
            reference_loss, stalled_rounds = loss, 0
        if stalled_rounds >= schedule.max_stalled_rounds or round_index == schedule.max_rounds:
            break
        if not round_index or not (is_regression or round_index % TUNING.hessian_refresh_rounds):
            hessians = states.sum(fold_state.summarize_hessians)
            selector = _StepSelector(priors, [hessians[cells] for cells in slices])
        dispersions = squares / np.maximum(hessians[0], 1) if is_regression else np.ones_like(squares)
        steps = selector.select_steps(
            [gradients[cells] for cells in slices], dispersions + _MIN_DISPERSION, schedule.term_fraction
        )
        states = states.map(partial(fold_state.set_direction, steps))
        slopes, curvatures = states.sum(fold_state.measure_direction)
        # Correlated terms overshoot when updated together, which the line search corrects.
        step_sizes = schedule.learning_rate * np.minimum(slopes / (curvatures + _MIN_DISPERSION), 1)
        states = states.map(partial(fold_state.advance_state, step_sizes, schedule.momentum))
        step = np.zeros_like(weights)
        for index, table in steps.items():
            step[slices[index]] = table * step_sizes
        velocity = schedule.momentum * velocity + step
        weights = weights + step + schedule.momentum * velocity
    return BoostingResult([best_weights[cells] for cells in slices], best_loss)
