"""Classical seasonal decomposition with shrunken indices, and the skewness of what it leaves."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.time_series.seasonality import sum_by_phase
from dmxlite.algorithms.time_series.tuning import TUNING
from dmxlite.common.arrays import Floats, Mask


class Decomposition(NamedTuple):
    """`indices` has an (n_series, period) array per period. Its column 0 is the slice after the last."""

    adjusted: Floats  # (n_series, n_slices)
    indices: list[Floats]
    is_multiplicative: Mask  # (n_series,)


def decompose_series(series: Floats, periods: Sequence[int]) -> Decomposition:
    """Remove `periods` from the (n_series, n_slices) `series`, by division where that fits well enough."""
    periods = [period for period in periods if 2 * period <= series.shape[1]]
    is_positive = series.min(axis=1) > TUNING.min_multiplicative_ratio * series.mean(axis=1).clip(0)
    if not periods:
        return Decomposition(series, [], np.zeros(len(series), bool))
    additive, positive = series, np.where(is_positive[:, None], series, 1.0)
    multiplicative, terms, factors = positive, [], []
    for period in periods:
        phases = np.arange(-series.shape[1], 0) % period
        half = period // 2
        differences = additive[:, half:-half] - _compute_moving_average(additive, period)
        terms.append(_estimate_indices(differences, period))
        additive = additive - terms[-1][:, phases]
        ratios = multiplicative[:, half:-half] / _compute_moving_average(multiplicative, period)
        factors.append(np.maximum(1 + _estimate_indices(ratios - 1, period), 0.01))
        multiplicative = multiplicative / factors[-1][:, phases]
    additive_errors = np.abs(np.diff(additive)).sum(axis=1)
    multiplicative_errors = np.abs(np.diff(multiplicative) * (positive / multiplicative)[:, 1:]).sum(axis=1)
    is_multiplicative = is_positive & (multiplicative_errors < TUNING.additive_margin * additive_errors)
    selector = is_multiplicative[:, None]
    indices = [np.where(selector, factor, term) for factor, term in zip(factors, terms, strict=True)]
    return Decomposition(np.where(selector, multiplicative, additive), indices, is_multiplicative)


def _compute_moving_average(series: Floats, period: int) -> Floats:
    """Return the centered moving average, without the first and the last half period."""
    sums = np.cumsum(np.pad(series, ((0, 0), (1, 0))), axis=1)
    means: Floats = (sums[:, period:] - sums[:, :-period]) / period
    return means if period % 2 else (means[:, 1:] + means[:, :-1]) / 2


def _estimate_indices(detrended: Floats, period: int) -> Floats:
    """Return the centered, recency-weighted mean of each phase, with James-Stein shrinkage towards 0."""
    length = detrended.shape[1]
    weights = TUNING.seasonal_decay ** (np.arange(length)[::-1] / max(period, 12))
    weight_sums = sum_by_phase(weights, period)
    means = sum_by_phase(detrended * weights, period) / weight_sums
    counts = weight_sums**2 / sum_by_phase(weights**2, period)
    residuals = detrended - means[:, np.arange(length) % period]
    noise_variance = residuals**2 @ weights / max((weight_sums * (1 - 1 / counts)).sum(), 1e-9)
    means -= means.mean(axis=1, keepdims=True)
    noise_share = noise_variance * (1 / counts).mean() / np.maximum(means.var(axis=1), 1e-300)
    means *= np.maximum(1 - TUNING.seasonal_shrinkage * noise_share, 0)[:, None]
    return np.roll(means, -(length + period // 2), axis=1)


def estimate_skewness(series: Floats, periods: Sequence[int]) -> Floats:
    """Return the skewness of each series' errors around its trailing mean; 0 unless it is significant."""
    window = TUNING.skewness_window
    if series.shape[1] < 4 * window:
        return np.zeros(len(series))
    adjusted = decompose_series(series[:, -TUNING.smoothing_window :], periods).adjusted
    sums = np.cumsum(adjusted, axis=1)
    errors = adjusted[:, window + 1 :] - (sums[:, window:-1] - sums[:, : -window - 1]) / window
    errors -= errors.mean(axis=1, keepdims=True)
    stdevs = errors.std(axis=1, keepdims=True)
    errors /= np.where(stdevs > 1e-9 * np.abs(adjusted).max(axis=1, keepdims=True), stdevs, np.inf)
    # Clipping keeps one outlier from deciding the shape of every interval.
    skewness = (errors.clip(-4, 4) ** 3).mean(axis=1)
    is_significant = np.abs(skewness) > TUNING.skewness_z_score * np.sqrt(6 / errors.shape[1])
    return np.where(is_significant, skewness.clip(-2, 2), 0.0)
