"""Seasonal ARIMA equations, and their forecasts."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import solveh_banded

from dmxlite.algorithms.time_series.tuning import TUNING
from dmxlite.common.arrays import Floats
from dmxlite.common.stored_schema import stored


@stored("time_series.arima_component", "period", "ar", "differences", "ma")
class ArimaComponent(NamedTuple):
    """The factors for one period: (1 - ar1 B - ...) (1 - B)^differences and (1 + ma1 B + ...)."""

    period: int
    ar: tuple[float, ...]
    differences: int
    ma: tuple[float, ...]


@stored("time_series.arima_equation", "components", "intercept", "variance", "score")
class ArimaEquation(NamedTuple):
    """`intercept` is the mean of the differenced series, `variance` that of the errors, `score` the BIC."""

    components: tuple[ArimaComponent, ...]
    intercept: float
    variance: float
    score: float


def multiply_polynomials(polynomials: Iterable[tuple[int, Sequence[float]]]) -> Floats:
    """Return the product, as a polynomial in B, of (period, coefficients) polynomials in B^period."""
    expanded = [np.ones(1)]
    for period, coefficients in polynomials:
        if len(coefficients) > 1:
            expanded.append(np.zeros(period * (len(coefficients) - 1) + 1))
            expanded[-1][::period] = coefficients
    return reduce(np.convolve, expanded)


def forecast_arima(
    equations: Sequence[ArimaEquation], histories: Sequence[Floats], step_count: int
) -> tuple[Floats, Floats]:
    """Return the (n_series, step_count) forecast means and variances that follow each history."""
    # Row 0 of `innovations` drives the forecast, and row 1 the impulse response, which gives the variance.
    ar_filters, innovations = [], np.zeros((2, len(equations), step_count))
    for index, (equation, history) in enumerate(zip(equations, histories, strict=True)):
        ar, differences, ma = _expand_components(equation.components)
        ar_filters.append(np.convolve(ar, differences))
        innovations[0, index] = constant = equation.intercept * ar.sum()
        innovations[1, index, : len(ma)] = ma[:step_count]
        if len(ma) > 1 and len(history) >= len(ar_filters[-1]):
            ma_sums = np.convolve(history[-TUNING.residual_window :], ar_filters[-1], "valid") - constant
            innovations[0, index, : len(ma) - 1] += _predict_ma_terms(ma_sums, ma)[:step_count]
    max_lag = max(map(len, ar_filters)) - 1
    weights, initial_values = np.zeros((len(ar_filters), max_lag)), np.zeros((2, len(ar_filters), max_lag))
    for index, (ar_filter, history) in enumerate(zip(ar_filters, histories, strict=True)):
        weights[index, : len(ar_filter) - 1] = -ar_filter[1:]
        recent_values = history[max(len(history) - max_lag, 0) :]
        padding = np.full(max_lag - len(recent_values), history[0])
        initial_values[0, index] = np.concatenate([padding, recent_values])
    mean, impulse_response = _run_autoregression(weights, initial_values, innovations)
    error_variances = np.array([equation.variance for equation in equations])
    return mean, np.cumsum(impulse_response**2, axis=1) * error_variances[:, None]


def _expand_components(components: Sequence[ArimaComponent]) -> tuple[Floats, Floats, Floats]:
    """Return the AR, differencing and MA polynomials in B."""
    ar_factors = [(period, (1, *(-value for value in ar))) for period, ar, _, _ in components]
    differences = [(period, (1, -1)) for period, _, order, _ in components for _ in range(order)]
    ma_factors = [(period, (1, *ma)) for period, _, _, ma in components]
    return (
        multiply_polynomials(ar_factors),
        multiply_polynomials(differences),
        multiply_polynomials(ma_factors),
    )


def _run_autoregression(weights: Floats, initial_values: Floats, innovations: Floats) -> Floats:
    """Compute x[t] = innovations[t] + sum(weights[k] * x[t - 1 - k]) along the last axis."""
    max_lag, reversed_weights = weights.shape[-1], weights[..., ::-1].copy()
    values = np.concatenate([initial_values, innovations], axis=-1)
    for step in range(innovations.shape[-1]):
        values[..., max_lag + step] += np.vecdot(values[..., step : max_lag + step], reversed_weights)
    return values[..., max_lag:]


def _predict_ma_terms(ma_sums: Floats, ma: Floats) -> Floats:
    """Return the contribution of past errors to the next len(ma) - 1 steps.

    The past errors are the minimum-norm solution whose convolution with `ma` equals `ma_sums`.
    """
    order = len(ma) - 1
    covariances = np.correlate(ma, ma, "full")[order:]
    band = np.repeat(covariances[: len(ma_sums), None], len(ma_sums), axis=1)
    solved = (
        ma_sums / band[0]
        if len(ma_sums) == 1
        else solveh_banded(band, ma_sums, lower=True, check_finite=False)
    )
    recent = solved[-order:]
    return np.convolve(recent, covariances)[len(recent) :]
