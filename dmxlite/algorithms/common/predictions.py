"""A model's predictions for a block of n cases. Every Predict* function is a view of one of these."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dmxlite.cases.attributes import Attribute
from dmxlite.cases.training import AttributeSpace
from dmxlite.common.arrays import Floats, Ints

_ADJUSTMENT_POWER = 17 / 3
_MAX_LOOPED_STATES = 8
# When states are ranked, each counts for this share of the one before. So the first wins a tie, although
# rounding differs between one case, a block and an export.
TIE_RATIO = 1 - 1e-12


@dataclass(frozen=True, eq=False)
class StatePrediction:
    """Distributions over a discrete target's K states, Missing first.

    A model with few distinct distributions, such as a tree's leaves, stores m of them, and `rows` maps each
    case to one; if `rows` is None, m is n. `supports` defaults to `probabilities * cases`. `node_ids` holds
    the content node ID of each distribution, or one ID for all.
    """

    probabilities: Floats  # (m, K)
    cases: float = 0.0
    supports: Floats | None = None  # (m, K)
    node_ids: pa.Array | str | None = None
    rows: Ints | None = None  # (n,)
    adjusted: Floats | None = None  # (m, K), for a model with a rule of its own

    def find_most_probable(self, include_missing: bool) -> Ints:
        """Return the most probable state codes, shape (m,); the lowest code wins a tie."""
        return argmax_with_ties(self.probabilities) if include_missing else self._most_probable_value

    @cached_property
    def _most_probable_value(self) -> Ints:
        if self.probabilities.shape[1] == 1:
            return np.zeros(len(self.probabilities), np.intp)
        return argmax_with_ties(self.probabilities[:, 1:]) + 1


@dataclass(frozen=True, eq=False)
class NumberPrediction:
    """A continuous target's estimate per case, and its variance per distribution in `presence`."""

    mean: Floats  # (n,)
    variance: Floats  # (m,)
    presence: StatePrediction  # over Missing and present; it also holds the node IDs and `rows`


type Prediction = StatePrediction | NumberPrediction


class Explanation(NamedTuple):
    """Additive feature attributions: `baseline` plus a case's `contributions` equals its prediction.

    Each algorithm documents the scale.
    """

    attributes: tuple[Attribute, ...]
    contributions: Floats  # (n, len(attributes))
    baseline: Floats  # (n,)


def apply_tie_break(matrix: Floats) -> Floats:
    """Return sort keys for the probabilities in `matrix` that break ties toward the lower column."""
    return matrix * TIE_RATIO ** np.arange(matrix.shape[1])


def argmax_with_ties(matrix: Floats) -> Ints:
    """Return the argmax of each row of `matrix`; the lowest column wins a tie within TIE_RATIO."""
    if matrix.shape[1] > _MAX_LOOPED_STATES or len(matrix) < 256:
        return np.asarray(apply_tie_break(matrix).argmax(axis=1))
    # numpy is slow along a short axis.
    best, best_states = matrix[:, 0], np.zeros(len(matrix), np.intp)
    for state in range(1, matrix.shape[1]):
        key = matrix[:, state] * TIE_RATIO**state
        best_states += (key > best) * (state - best_states)
        best = np.maximum(best, key, out=key)
    return best_states


def broadcast_row_indices(size: int) -> Ints:
    """Return `StatePrediction.rows` that maps all `size` cases to a single distribution."""
    return np.zeros(size, np.intp)


def expand_to_cases(prediction: StatePrediction, answers: NDArray[Any]) -> NDArray[Any]:
    """Expand `answers` from one row per distribution, (m, ...), to one per case, (n, ...)."""
    return answers if prediction.rows is None else answers.take(prediction.rows, axis=0)


def compute_adjustment_factors(counts: Ints, cases: int) -> Floats:
    """Return the $ADJUSTEDPROBABILITY multipliers, which favour states with low training `counts`."""
    factors: Floats = (1 - counts / cases) ** _ADJUSTMENT_POWER
    return factors


def predict_marginal(space: AttributeSpace, target: Attribute, size: int) -> Prediction:
    """Return the Laplace-smoothed marginal distribution: the prediction for an unmodelled target."""
    counts = space.marginals.get_counts(target)[None, :].astype(np.float64)
    states = StatePrediction(
        (counts + 1) / (counts + 1).sum(), supports=counts, rows=broadcast_row_indices(size)
    )
    if not target.is_continuous:
        return states
    selection = slice(target.index, target.index + 1)
    return NumberPrediction(
        np.repeat(space.marginals.mean[selection], size), space.marginals.variance[selection], states
    )
