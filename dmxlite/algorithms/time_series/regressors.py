"""Regression on inputs known in advance, with time series errors.

Each target is split into the effect of its regressors and a remainder, which the other methods model.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.time_series.tuning import TUNING
from dmxlite.common.arrays import Floats
from dmxlite.common.stored_schema import stored

# Relative to a regressor's own sum of squares. It shares an effect among collinear regressors.
_RIDGE = 1e-8
# The share of the trend and the seasons that stays in the fit, so that a regressor that follows them,
# such as a holiday, still receives its effect.
_NUISANCE_REMAINDER = 1e-4


@stored("time_series.regression", "coefficients", "means", "standard_errors")
class Regression(NamedTuple):
    """One value per term. The effect is the sum of coefficient * (term - mean).

    A term that could not be estimated has coefficient 0 and standard error 0.
    """

    coefficients: tuple[float, ...]
    means: tuple[float, ...]
    standard_errors: tuple[float, ...]


def compute_effects(regressions: Sequence[Regression], design: Floats) -> Floats:
    """Return the (n_series, n_slices) effects of the (n_series, n_terms, n_slices) `design`. NaN has none."""
    coefficients = np.array([regression.coefficients for regression in regressions])
    means = np.array([regression.means for regression in regressions])
    effects: Floats = np.einsum("sk,skt->st", coefficients, np.nan_to_num(design - means[..., None]))
    return effects


def fit_regressions(series: Floats, design: Floats, periods: Sequence[int]) -> list[Regression]:
    """Fit by generalized least squares, given a trend, the seasonal `periods` and AR(1) errors.

    series: (n_series, n_slices). design: (n_series, n_terms, n_slices), where NaN stands for the mean.
    """
    series, design = series[:, -TUNING.fit_window :], design[..., -TUNING.fit_window :]
    is_known = ~np.isnan(design)
    means = np.nansum(design, axis=2) / np.maximum(is_known.sum(axis=2), 1)
    table = np.concatenate([np.nan_to_num(design - means[..., None]), series[:, None]], axis=1)
    scales = table.std(axis=2)
    magnitudes = np.abs(np.column_stack([means, series[:, 0]]))
    # With fewer slices than parameters, any coefficients would fit.
    is_varying = scales > 1e-12 * magnitudes
    is_varying[:, :-1] &= is_varying[:, :-1].sum(axis=1, keepdims=True) + 4 <= series.shape[1]
    scales = np.where(is_varying, scales, np.inf)
    coefficients, variances = np.zeros((2, *means.shape))
    if series.shape[1] > 4:
        coefficients, variances = _solve_hildreth_lu(table / scales[..., None], periods)
    units = np.where(is_varying[:, -1:], scales[:, -1:], 0) / scales[:, :-1]
    statistics = (values.tolist() for values in (coefficients * units, means, np.sqrt(variances) * units))
    return [Regression(*map(tuple, row)) for row in zip(*statistics, strict=True)]


def _solve_hildreth_lu(table: Floats, periods: Sequence[int]) -> tuple[Floats, Floats]:
    """Regress the last row of each (n_terms + 1, n_slices) table on the others, at the best autocorrelation.

    Returns the (n_series, n_terms) coefficients and their variances.
    """
    term_count, length = table.shape[1] - 1, table.shape[2] - 1
    basis, shares = _build_nuisance_basis(length, periods, term_count)
    current, previous = (
        rows - (rows @ basis * shares) @ basis.T for rows in (table[..., 1:], table[..., :-1])
    )
    cross = current @ previous.mT
    rhos = np.array(TUNING.error_autocorrelations)[:, None, None, None]
    grams = current @ current.mT - rhos * (cross + cross.mT) + rhos**2 * (previous @ previous.mT)
    inverses = np.linalg.inv(grams[..., :-1, :-1] + _RIDGE * length * np.eye(term_count))
    coefficients = np.matvec(inverses, grams[..., :-1, -1])
    residual_sums = np.maximum(grams[..., -1, -1] - np.vecdot(coefficients, grams[..., :-1, -1]), 0)
    best = residual_sums.argmin(axis=0), np.arange(len(table))
    error_variances = residual_sums[best] / max(length - term_count - basis.shape[1], 1)
    return coefficients[best], np.diagonal(inverses[best], axis1=1, axis2=2) * error_variances[:, None]


def _build_nuisance_basis(length: int, periods: Sequence[int], term_count: int) -> tuple[Floats, Floats]:
    """Return an orthonormal (length, n) basis of level, trend and seasons, and the shares to remove."""
    slices = np.arange(length)
    frequencies = {
        harmonic / period
        for period in periods
        for harmonic in range(1, min(period // 2, TUNING.max_harmonic_count) + 1)
    }
    columns = [np.ones(length), slices / length]
    for frequency in sorted(frequencies)[: max(length // 2 - term_count, 0) // 2]:
        angles = 2 * np.pi * frequency * slices
        columns += [np.cos(angles), np.sin(angles)] if frequency < 0.5 else [np.cos(angles)]
    shares = np.full(len(columns), 1 - _NUISANCE_REMAINDER**0.5)
    shares[0] = 1
    basis: Floats = np.asarray(np.linalg.qr(np.column_stack(columns)).Q, np.float64)
    return basis, shares
