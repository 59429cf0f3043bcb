"""The per-block side of boosting: the scores of every fold, their derivatives, and histograms of those.

Per-case arrays are float32 of shape (n_outputs, n_folds, n_cases). A table has a column per output and fold.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csc_array

from dmxlite.algorithms.additive_model.terms import Axes, compute_cells, count_cells
from dmxlite.common.arrays import Floats, Ints, lengths_to_offsets

_MAX_LOGIT = 30.0
_MIN_HESSIAN = 1e-6
_MAX_MATRIX_ENTRIES = 16_000_000


class BinnedCases(NamedTuple):
    """The cases of a block that have a target value.

    targets: (n_outputs, 1, n_cases), standardized values or class indicators. `folds` holds the fold that
    validates on each case, or -1 if all folds train on it.
    """

    bins: dict[int, Ints]
    targets: Floats
    folds: Ints
    fold_count: int
    is_regression: bool


class Design:
    """Each case's cell in each term, and the loss function."""

    def __init__(self, cases: BinnedCases, terms: Sequence[Axes]) -> None:
        self.cases, size = cases, len(cases.folds)
        self.cells = [compute_cells(axes, cases.bins) if axes else np.zeros(size, np.uint8) for axes in terms]
        self.is_training = cases.folds != np.arange(cases.fold_count)[:, None]
        self._validation_rows = np.flatnonzero(cases.folds >= 0)
        self._offsets = lengths_to_offsets(np.array([count_cells(axes) for axes in terms]))
        self._matrix = None
        # A sparse product reads a case's cell once for all folds; bincount is faster for a single column.
        if cases.fold_count > 1 and size * len(terms) <= _MAX_MATRIX_ENTRIES:
            slots = np.stack(self.cells, axis=1, dtype=np.int32) + self._offsets[:-1].astype(np.int32)
            starts = np.arange(size + 1, dtype=np.int32) * len(terms)
            entries = (np.ones(slots.size, np.float32), slots.ravel(), starts)
            self._matrix = csc_array(entries, shape=(self._offsets[-1], size))

    def build_histograms(self, values: Floats) -> Floats:
        """Return the sums of `values` per cell of all terms, (n_cells, n_columns)."""
        columns = values.reshape(values.shape[0] * values.shape[1], -1)
        if self._matrix is not None:
            sums: Floats = self._matrix @ np.ascontiguousarray(columns.T)
            return sums
        sums = np.empty((self._offsets[-1], len(columns)), np.float32)
        weights = columns.astype(np.float64)
        for cells, start, stop in zip(self.cells, self._offsets, self._offsets[1:], strict=False):
            indices = cells.astype(np.intp)
            for index, column in enumerate(weights):
                sums[start:stop, index] = np.bincount(indices, column, stop - start)
        return sums

    def sum_tables(self, tables: Mapping[int, Floats]) -> Floats:
        """Return each case's sum over `tables`, which are keyed by term index."""
        output_count, _, size = self.cases.targets.shape
        total = np.zeros((size, output_count * self.cases.fold_count), np.float32)
        for index, table in tables.items():
            total += table.take(self.cells[index], axis=0, mode="clip")
        return np.ascontiguousarray(total.T).reshape(output_count, self.cases.fold_count, size)

    def compute_derivatives(self, scores: Floats) -> tuple[Floats, Floats]:
        """Return the negative gradient and the Hessian diagonal of the loss; 0 for validation cases."""
        if self.cases.is_regression:
            return (self.cases.targets - scores) * self.is_training, self.is_training[None].astype(np.float32)
        probabilities = _compute_probabilities(scores)
        hessians = probabilities * (1 - probabilities) + _MIN_HESSIAN
        return (self.cases.targets - probabilities) * self.is_training, hessians * self.is_training

    def compute_validation_loss(self, scores: Floats) -> float:
        """Return the sum of the out-of-fold squared errors or log losses."""
        rows, size = self._validation_rows, scores.shape[2]
        outputs = scores.reshape(len(scores), -1).take(self.cases.folds[rows] * np.intp(size) + rows, axis=1)
        targets = self.cases.targets[:, 0].take(rows, axis=1)
        if self.cases.is_regression:
            return float(np.square(targets - outputs).sum(dtype=np.float64))
        if len(outputs) == 1:
            likelihoods = _compute_probabilities(outputs * (2 * targets - 1))
        else:
            likelihoods = (_compute_probabilities(outputs) * targets).sum(axis=0)
        return -float(np.log(likelihoods).sum(dtype=np.float64))


def _compute_probabilities(scores: Floats) -> Floats:
    """Return the softmax over the first axis, or the logistic function of a single output."""
    exponentials: Floats = np.exp(scores.clip(-_MAX_LOGIT, _MAX_LOGIT))
    exponentials /= exponentials + 1 if len(scores) == 1 else exponentials.sum(axis=0)
    return exponentials


class FoldState(NamedTuple):
    """A block between two rounds. `direction` is the change in scores that the line search will scale."""

    design: Design
    scores: Floats
    velocity: Floats
    gradients: Floats
    hessians: Floats
    direction: Floats | None = None


def create_state(terms: Sequence[Axes], tables: Mapping[int, Floats], cases: BinnedCases) -> FoldState:
    design = Design(cases, terms)
    scores = design.sum_tables(tables)
    return FoldState(design, scores, np.zeros((1, 1, 1), np.float32), *design.compute_derivatives(scores))


def summarize_gradients(state: FoldState) -> tuple[Floats, Floats, float]:
    """Return the gradient histograms, each column's sum of squared gradients, and the validation loss."""
    squares = np.vecdot(state.gradients, state.gradients).ravel()
    design = state.design
    return design.build_histograms(state.gradients), squares, design.compute_validation_loss(state.scores)


def summarize_hessians(state: FoldState) -> Floats:
    return state.design.build_histograms(state.hessians)


def set_direction(steps: Mapping[int, Floats], state: FoldState) -> FoldState:
    return state._replace(direction=state.design.sum_tables(steps))


def measure_direction(state: FoldState) -> tuple[Floats, Floats]:
    """Return the slope and the curvature of the training loss along `direction`, both (n_columns,)."""
    assert state.direction is not None
    slopes = np.vecdot(state.gradients, state.direction)
    curvatures = np.vecdot(state.hessians * state.direction, state.direction)
    return slopes.ravel(), curvatures.ravel()


def advance_state(step_sizes: Floats, momentum: float, state: FoldState) -> FoldState:
    """Return the state after a Nesterov step along `direction`. step_sizes: (n_columns,)."""
    assert state.direction is not None
    step = state.direction * step_sizes.reshape(*state.scores.shape[:2], 1)
    velocity = momentum * state.velocity + step
    scores = state.scores + step + momentum * velocity
    return FoldState(state.design, scores, velocity, *state.design.compute_derivatives(scores))
