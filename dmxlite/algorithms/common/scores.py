"""Bayesian and likelihood scores of contingency tables. The last axis indexes the target's states."""

import math
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy from scipy.special import gammaln

from dmxlite.common.arrays import Floats

# The prior, in cases, that smooths the probabilities at the root of a tree or of a linear regression.
ROOT_MASS = 16.0
# Below this many values, math.lgamma is quick enough to spare the import of scipy.
_MIN_SCIPY_SIZE = 5_000
_lgamma = np.frompyfunc(math.lgamma, 1, 1)


class ScoreMethod(IntEnum):
    ENTROPY = 1
    K2 = 3
    BDE = 4


def _compute_log_gamma(values: ArrayLike) -> Floats:
    values = np.asarray(values, np.float64)
    if values.size < _MIN_SCIPY_SIZE:
        return np.asarray(_lgamma(values), np.float64)
    result: Floats = gammaln(values)
    return result


def compute_dirichlet_score(counts: NDArray[Any], mass: ArrayLike, states: int | None = None) -> Floats:
    """Return the log marginal likelihood of (..., K) `counts` under a symmetric Dirichlet prior.

    `mass`, shape (...), is the equivalent sample size. Pass the state count as `states` if `counts` omits
    zero-count states.
    """
    mass = np.asarray(mass, np.float64)
    share = mass[..., None] / (states or counts.shape[-1])
    cells = (_compute_log_gamma(share + counts) - _compute_log_gamma(share)).sum(axis=-1)
    score: Floats = _compute_log_gamma(mass) - _compute_log_gamma(mass + counts.sum(axis=-1)) + cells
    return score


def compute_k2_score(counts: NDArray[Any]) -> Floats:
    """Return the K2 score: the Dirichlet score with a pseudocount of 1 per state."""
    return compute_dirichlet_score(counts, counts.shape[-1])


def compute_log_likelihood(counts: NDArray[Any]) -> Floats:
    """Return the maximized multinomial log likelihood, -case_count * entropy, in nats."""
    score: Floats = x_log_x(counts).sum(axis=-1) - x_log_x(counts.sum(axis=-1))
    return score


def x_log_x(values: NDArray[Any]) -> Floats:
    product: Floats = values * np.log(np.maximum(values, 1e-300))
    return product
