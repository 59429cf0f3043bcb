"""Selects the orders of seasonal ARIMA equations by AICc, and estimates their coefficients."""

import math
from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.time_series import arma
from dmxlite.algorithms.time_series.arima import ArimaComponent, ArimaEquation, multiply_polynomials
from dmxlite.algorithms.time_series.seasonality import SeriesStructure
from dmxlite.algorithms.time_series.tuning import TUNING
from dmxlite.common.arrays import Floats, Ints, Mask, lengths_to_offsets

_MAX_BATCH_CELLS = 100_000


class _BestFit(NamedTuple):
    """The selected ARMA model of one standardized series. `order` is a row of `_list_candidate_orders`."""

    order: Ints
    reflections: Floats
    deviance: float
    mean: float
    variance: float


def fit_equations(series: Floats, structure: SeriesStructure, forced_ar_order: int) -> list[ArimaEquation]:
    """Fit an equation to each of the (n_series, n_slices) `series`, which share `structure`.

    `forced_ar_order` is -1 to select the AR order too.
    """
    differenced = _difference_series(series, structure)
    length = differenced.shape[1]
    difference_count = structure.differences + bool(structure.seasonal_lag)
    means, stdevs = differenced.mean(axis=1), differenced.std(axis=1)
    is_varying = stdevs > 1e-12 * np.abs(series).max(axis=1)
    orders = _list_candidate_orders(structure, length, forced_ar_order)
    factors = _build_factors(structure, orders)
    # Without differencing, the mean is the level and is always included. After one difference it is a drift,
    # which is penalized like any term. After two it would be a quadratic trend, and is never included.
    centers = means * (not difference_count)
    mean_penalty = (0.0, TUNING.term_penalty, math.inf)[min(difference_count, 2)]
    standardized = (differenced[is_varying] - centers[is_varying, None]) / stdevs[is_varying, None]
    batch_size = max(1, _MAX_BATCH_CELLS // (len(orders) * length))
    fits = (
        fit
        for start in range(0, len(standardized), batch_size)
        for fit in _select_fits(standardized[start : start + batch_size], orders, factors, mean_penalty)
    )
    equations = []
    for index, stdev in enumerate(stdevs):
        if not is_varying[index]:
            components = _build_components(structure, orders[0], factors, np.zeros(factors[-1].columns.stop))
            equations.append(ArimaEquation(components, means[index], 0, 0))
            continue
        order, reflections, deviance, mean, variance = next(fits)
        intercept, term_count = float(centers[index] + mean * stdev), int(order.sum()) + bool(mean)
        deviance_constant = length * (2 * math.log(stdev) + math.log(2 * math.pi) + 1)
        deviance += deviance_constant - (mean_penalty if mean else 0)
        variance *= stdev**2 * length / max(length - term_count, 1)
        bic = deviance + (term_count + 1) * math.log(length)
        components = _build_components(structure, order, factors, reflections)
        equations.append(ArimaEquation(components, intercept, variance, bic))
    return equations


def _difference_series(series: Floats, structure: SeriesStructure) -> Floats:
    """Apply the differences of `structure` to the fit window of each series."""
    lags = [1] * structure.differences + [structure.seasonal_lag] * bool(structure.seasonal_lag)
    difference_filter = multiply_polynomials((lag, (1, -1)) for lag in lags)
    return np.array([np.convolve(row[-TUNING.fit_window :], difference_filter, "valid") for row in series])


def _list_candidate_orders(structure: SeriesStructure, length: int, forced_ar_order: int) -> Ints:
    """Return a row per candidate, simplest first: the AR and MA order at period 1, then at each period."""
    nonseasonal_orders = list(TUNING.nonseasonal_orders)
    if forced_ar_order >= 0:
        nonseasonal_orders = [(min(forced_ar_order, length - 1), ma_order) for ma_order in range(3)]
    elif length >= TUNING.high_order_min_length and not structure.periods:
        nonseasonal_orders += [(ar_order, 0) for ar_order in range(4, TUNING.max_ar_order + 1)]
    seasonal_orders: list[Sequence[tuple[int, int]]] = [
        TUNING.seasonal_orders if length >= period + 6 else ((0, 0),) for period in structure.periods
    ]
    if structure.weak_period:
        seasonal_orders = [TUNING.seasonal_orders[:3]]  # at most one term
    elif len(seasonal_orders) > 1:
        # To limit the combinations, the differenced period may have an MA term and the others an AR term.
        seasonal_orders = [
            choices[:2] if period == structure.seasonal_lag else choices[::2]
            for period, choices in zip(structure.periods, seasonal_orders, strict=True)
        ]
    orders = np.array([sum(pairs, ()) for pairs in product(nonseasonal_orders, *seasonal_orders)])
    max_added_terms = (length - 3) // 4 + (length < 3)
    return np.asarray(orders[(orders - orders[0]).sum(axis=1) <= max_added_terms])


def _build_factors(structure: SeriesStructure, orders: Ints) -> list[arma.Factor]:
    """Return a polynomial factor per column of `orders`, wide enough for that column's highest order."""
    periods = (1, *structure.periods, structure.weak_period)
    offsets = lengths_to_offsets(orders.max(axis=0)).tolist()
    return [
        arma.Factor(periods[column // 2], bool(column % 2), slice(offsets[column], offsets[column + 1]))
        for column in range(orders.shape[1])
    ]


def _select_fits(
    series: Floats, orders: Ints, factors: list[arma.Factor], mean_penalty: float
) -> Iterable[_BestFit]:
    """Return the candidate with the lowest penalized deviance for each standardized series."""
    series_count, length = series.shape
    series_indices = np.arange(series_count)
    is_free: Mask = np.column_stack([np.arange(column.max()) < column[:, None] for column in orders.T])
    parameter_counts = orders.sum(axis=1) + 2
    penalties = TUNING.term_penalty * parameter_counts * length / np.maximum(length - parameter_counts - 1, 1)

    # `candidates` is (n_series, n_candidates) row indices of `orders`. Models are numbered in its row order.
    candidates = np.tile(np.arange(len(orders)), (series_count, 1))
    free_mask = is_free[candidates.ravel()]
    spectra = arma.Spectra(factors, arma.next_fft_size(length + length // 4 + 16))
    likelihood = arma.create_whittle_likelihood(
        series, series_indices.repeat(len(orders)), spectra, mean_penalty
    )
    fits = arma.maximize_likelihood(
        likelihood, spectra, np.zeros(free_mask.shape), free_mask, length, TUNING.whittle_iterations
    )
    if length <= TUNING.exact_likelihood_max_length:
        ranking = np.argsort(fits.deviance.reshape(series_count, -1) + penalties, axis=1, kind="stable")
        candidates = ranking[:, : TUNING.exact_likelihood_candidates]
        initial_reflections = fits.reflections[(candidates + series_indices[:, None] * len(orders)).ravel()]
        free_mask = is_free[candidates.ravel()]
        spectra = arma.Spectra(factors, arma.next_fft_size(max(3 * length, 256)))
        likelihood = arma.create_exact_likelihood(
            series, series_indices.repeat(candidates.shape[1]), spectra, mean_penalty
        )
        fits = arma.maximize_likelihood(
            likelihood, spectra, initial_reflections, free_mask, length, TUNING.exact_iterations
        )
    criteria = fits.deviance.reshape(series_count, -1) + penalties[candidates]
    best = criteria.argmin(axis=1) + series_indices * candidates.shape[1]
    statistics = (values[best].tolist() for values in (fits.deviance, fits.mean, fits.variance))
    return map(_BestFit, orders[candidates.ravel()[best]], fits.reflections[best], *statistics, strict=True)


def _build_components(
    structure: SeriesStructure, order: Ints, factors: list[arma.Factor], reflections: Floats
) -> tuple[ArimaComponent, ...]:
    """Convert one model's reflection coefficients to a component per period. Omit an unused weak period."""
    coefficients = [
        arma.reflections_to_polynomial(reflections[factor.columns][:factor_order])[1:]
        for factor, factor_order in zip(factors, order, strict=True)
    ]
    components = []
    for (period, _, _), ar, ma in zip(factors[::2], coefficients[::2], coefficients[1::2], strict=True):
        differences = structure.differences if period == 1 else int(period == structure.seasonal_lag)
        if period != structure.weak_period or len(ar) or len(ma):
            components.append(ArimaComponent(period, tuple((-ar).tolist()), differences, tuple(ma.tolist())))
    return tuple(components)
