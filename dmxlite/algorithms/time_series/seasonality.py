"""Detects the seasonal periods of a series, and the differences that make it stationary."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.time_series.tuning import TUNING
from dmxlite.common.arrays import Floats, Ints


class SeriesStructure(NamedTuple):
    """The seasonality and differencing of a series.

    periods: the detected periods above 1.
    differences: the order of nonseasonal differencing.
    seasonal_lag: the period of the seasonal difference, or 0.
    weak_period: without `periods`, a calendar period at which ARIMA may add a term if that lowers the AICc.
    """

    periods: tuple[int, ...]
    differences: int
    seasonal_lag: int
    weak_period: int = 0


def detect_periods(
    series: Floats, period_hints: Sequence[int], calendar_periods: Sequence[int], sensitivity: float
) -> list[tuple[int, ...]]:
    """Return the periods of each standardized (n_series, n_slices) series, by greedy forward selection.

    Hints need the lowest z-score, then calendar periods, then all others.
    """
    series = series[:, -TUNING.seasonality_window :].copy()
    length = series.shape[1]
    searched_periods = range(2, min(length // 3, TUNING.max_searched_period) + 1)
    min_z_scores = dict.fromkeys(searched_periods, 9 - 7 * sensitivity)
    min_z_scores |= dict.fromkeys(calendar_periods, 4 - 4 * sensitivity) | dict.fromkeys(period_hints, 0.0)
    periods = np.array(
        [period for period in min_z_scores if 2 * period <= length and period + 7 <= length], np.int64
    )
    detected: list[tuple[int, ...]] = [()] * len(series)
    if not len(periods):
        return detected
    thresholds = np.array([min_z_scores[period] for period in periods.tolist()])
    is_hint = np.isin(periods, period_hints)
    # Hints, then calendar periods, go first, shortest first: a week is tested on what the day leaves.
    priorities = (2 * is_hint + np.isin(periods, calendar_periods) * ~is_hint) * (10_000 - periods)
    rows = np.arange(len(series))
    explained_levels = np.ones((len(series), len(periods)), np.int64)
    for iteration in range(TUNING.max_period_count):
        z_scores = _test_seasonality(series[rows], periods, explained_levels[rows])
        # The remainder after one period is seldom white noise, so further periods need a higher z-score.
        is_significant = z_scores > thresholds + 2 * bool(iteration) * ~is_hint
        ranks = np.where(is_significant, np.where(priorities, priorities, z_scores), -np.inf)
        has_period = np.isfinite(ranks.max(axis=1))
        rows, selected_periods = rows[has_period], periods[ranks.argmax(axis=1)[has_period]]
        for row, period in zip(rows.tolist(), selected_periods.tolist(), strict=True):
            detected[row] = tuple(sorted((*detected[row], period)))
            series[row] -= _compute_seasonal_component(_detrend(series[row], period), period, length)
            explained_levels[row] = np.maximum(explained_levels[row], np.gcd(periods, period))
        if not len(rows):
            break
    return detected


def sum_by_phase(values: Floats, period: int) -> Floats:
    full_cycles_length = values.shape[-1] // period * period
    sums = values[..., :full_cycles_length].reshape(*values.shape[:-1], -1, period).sum(axis=-2)
    sums[..., : values.shape[-1] - full_cycles_length] += values[..., full_cycles_length:]
    return np.asarray(sums)


def _test_seasonality(series: Floats, periods: Ints, explained_levels: Ints) -> Floats:
    """Return (n_series, n_periods) z-scores of the F test for seasonal dummies, given a trend and two lags.

    `explained_levels` is how many of a period's dummies the periods already removed account for.
    """
    length = series.shape[1] - 2
    trend = np.broadcast_to(np.linspace(-1, 1, length), (len(series), length))
    columns = np.stack([trend, series[:, :-2], series[:, 1:-1], series[:, 2:]], axis=1)
    columns -= columns.mean(axis=2, keepdims=True)
    between_scatter = np.zeros((len(series), len(periods) + 1, 4, 4))
    repeats_exactly = np.zeros(explained_levels.shape, bool)
    for period_index, period in enumerate(periods.tolist()):
        sums = sum_by_phase(columns, period)
        between_scatter[:, period_index + 1] = (
            sums / (length // period + (np.arange(period) < length % period))
        ) @ sums.mT
        repeats_exactly[:, period_index] = np.abs(series[:, period:] - series[:, :-period]).max(axis=1) < 1e-9
    total_scatter = columns @ columns.mT + 1e-10 * length * np.eye(4)
    residual_sums = 1 / np.linalg.inv(total_scatter[:, None] - between_scatter)[..., -1, -1]
    numerator_dof, denominator_dof = np.maximum(periods - explained_levels, 1), length - periods - 3
    f_cube_root = np.cbrt(
        np.maximum(residual_sums[:, :1] / residual_sums[:, 1:] - 1, 0) * denominator_dof / numerator_dof
    )
    # Paulson's approximation saturates at few degrees of freedom, so an exact repetition always passes.
    numerator_term, denominator_term = 2 / (9 * numerator_dof), 2 / (9 * denominator_dof)
    z_scores = ((1 - denominator_term) * f_cube_root - (1 - numerator_term)) / np.sqrt(
        numerator_term + denominator_term * f_cube_root**2
    )
    repeats_exactly &= series.std(axis=1, keepdims=True) > 1e-6
    return np.where(
        periods > explained_levels, np.where(repeats_exactly, 100 + 1 / periods, z_scores), -np.inf
    )


def _detrend(series: Floats, period: int) -> Floats:
    """Subtract the centered moving average, dropping the first and the last half period."""
    half = period // 2
    window = np.ones(2 * half + 1)
    window[[0, -1]] = 1 if period % 2 else 0.5
    return np.asarray(series[half:-half] - np.convolve(series, window / period, "valid"))


def _compute_seasonal_component(detrended: Floats, period: int, length: int) -> Floats:
    """Return the mean of each phase of `detrended`, repeated over `length` slices."""
    means = sum_by_phase(detrended, period) / np.maximum(sum_by_phase(np.ones(len(detrended)), period), 1)
    return np.asarray(means[(np.arange(length) - period // 2) % period])


def _compute_seasonal_strength(series: Floats, period: int) -> float:
    """Return the adjusted R-squared of the seasonal component on the detrended series."""
    detrended = _detrend(series, period)
    remainder = (
        detrended
        - _compute_seasonal_component(detrended, period, len(series))[period // 2 :][: len(detrended)]
    )
    unexplained = float(remainder @ remainder) / max(float(detrended @ detrended), 1e-300)
    return 1 - unexplained * len(remainder) / max(len(remainder) - period, 1)


def _compute_kpss_statistic(series: Floats) -> float:
    """Return the KPSS level-stationarity statistic of `series`, shape (n_slices,)."""
    length, centered = len(series), series - series.mean()
    if length < 4 or np.abs(centered).max() < 1e-9:
        return 0
    max_lag = int(3 * math.sqrt(length) / 13)
    long_run_variance = centered @ centered + sum(
        2 * (1 - lag / (max_lag + 1)) * (centered[lag:] @ centered[:-lag]) for lag in range(1, max_lag + 1)
    )
    partial_sums = np.cumsum(centered)
    return float(partial_sums @ partial_sums / (length * long_run_variance))


def detect_structure(series: Floats, periods: tuple[int, ...]) -> SeriesStructure:
    """Choose the differences of a standardized series: seasonal by strength, nonseasonal by KPSS tests."""
    recent = series[-TUNING.seasonality_window :]
    strengths = {period: _compute_seasonal_strength(recent, period) for period in periods}
    min_strength = max(
        TUNING.seasonal_difference_strength,
        max(strengths.values(), default=0) - TUNING.seasonal_strength_margin,
    )
    seasonal_lag = next((period for period in periods if strengths[period] > min_strength), 0)
    if seasonal_lag:
        series = series[seasonal_lag:] - series[:-seasonal_lag]
    if _compute_kpss_statistic(series) <= TUNING.kpss_critical_value:
        return SeriesStructure(periods, 0, seasonal_lag)
    if seasonal_lag or _compute_kpss_statistic(np.diff(series)) <= TUNING.kpss_strict_critical_value:
        return SeriesStructure(periods, 1, seasonal_lag)
    return SeriesStructure(periods, 2, seasonal_lag)
