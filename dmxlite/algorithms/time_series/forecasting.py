"""Combines the forecasts of all methods, bounds them, and inflates their variances for estimation error."""

from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.time_series.arima import ArimaEquation, forecast_arima
from dmxlite.algorithms.time_series.ensemble import combine_members
from dmxlite.algorithms.time_series.fitting import FittedSeries
from dmxlite.algorithms.time_series.lag_trees import Forest
from dmxlite.algorithms.time_series.settings import Settings
from dmxlite.algorithms.time_series.tuning import TUNING
from dmxlite.common.arrays import Floats, Ints, Mask


class StepForecasts(NamedTuple):
    """(n_variables, n_steps) arrays. `leaves` holds `Forest` node indices, or -1 where no tree takes part."""

    mean: Floats
    variance: Floats
    leaves: Ints

    @classmethod
    def create_empty(cls, variable_count: int, step_count: int) -> StepForecasts:
        shape = (variable_count, step_count)
        return cls(np.full(shape, np.nan), np.full(shape, np.nan), np.full(shape, -1))

    def select_steps(self, steps: slice) -> StepForecasts:
        return StepForecasts(self.mean[:, steps], self.variance[:, steps], self.leaves[:, steps])


class ForecastInputs(NamedTuple):
    """What a forecast starts from. Each array has a row per variable."""

    history: Floats
    supplied: Floats  # (n_variables, n_steps), NaN to forecast
    effects: Floats  # of the regressors, over the history and the steps
    shifts: Ints  # the slices by which REPLACE_MODEL_CASES advanced the history

    def compute_minimums(self, settings: Settings) -> Floats:
        """Return MINIMUM_SERIES_VALUE, or else 0 for each variable that has no negative value."""
        if settings.min_value is not None:
            return np.full(len(self.history), float(settings.min_value))
        return np.where((self.history < 0).any(axis=1) | (self.supplied < 0).any(axis=1), -np.inf, 0.0)


def forecast_steps(
    fitted: FittedSeries, forest: Forest, settings: Settings, inputs: ForecastInputs
) -> StepForecasts:
    """Return the steps after the history: the supplied values, and forecasts in place of NaN."""
    past_effects, effects = np.split(inputs.effects, [inputs.history.shape[1]], axis=1)
    low, high = inputs.compute_minimums(settings)[:, None], settings.upper_bound
    remainders = inputs._replace(history=inputs.history - past_effects, supplied=inputs.supplied - effects)
    forecasts = _forecast_remainders(fitted, forest, settings, remainders, low - effects, high - effects)
    mean = np.where(np.isnan(inputs.supplied), np.clip(forecasts.mean + effects, low, high), inputs.supplied)
    # One observation says nothing about the spread.
    is_single = (~np.isnan(inputs.history)).sum(axis=1, keepdims=True) < 2
    variance = np.where(is_single & np.isnan(inputs.supplied), np.nan, forecasts.variance)
    return StepForecasts(mean, variance, forecasts.leaves)


def compute_skewness(forecasts: StepForecasts, error_skewness: Floats, minimums: Floats) -> Floats:
    """Return the (n_variables, n_steps) skewness, given each variable's one-step `error_skewness`.

    Accumulating errors lose their skewness. Above a minimum, it is at least that of a gamma distribution.
    """
    variance = np.where(forecasts.variance > 0, forecasts.variance, np.nan)
    first_variance = np.fmin.reduce(variance, axis=1, keepdims=True)
    skewness = error_skewness[:, None] * np.sqrt(first_variance / variance)
    gamma_skewness = 2 * np.sqrt(variance) / np.maximum(forecasts.mean - minimums[:, None], 1e-150)
    return np.nan_to_num(np.where(skewness < 0, skewness, np.maximum(skewness, gamma_skewness)))


def _forecast_remainders(
    fitted: FittedSeries,
    forest: Forest,
    settings: Settings,
    inputs: ForecastInputs,
    low: Floats,
    high: Floats,
) -> StepForecasts:
    """Forecast `inputs` without their effects, within the (n_variables, n_steps) bounds `low` and `high`."""
    history, supplied = inputs.history, inputs.supplied
    history_length, values = history.shape[1], np.concatenate([history, supplied], axis=1)
    forecasts = StepForecasts(supplied.copy(), supplied * 0, np.full(supplied.shape, -1))
    is_pending = np.isnan(supplied) & ~np.isnan(history[:, -1:])
    while is_pending.any():
        # Each iteration fills the first gap of every variable, because later forecasts depend on it.
        is_unresolved = np.logical_or.accumulate(is_pending, axis=1)
        known_counts = history_length + (~is_unresolved).sum(axis=1)
        is_first_gap: Mask = is_unresolved & ~np.logical_or.accumulate(is_unresolved & ~is_pending, axis=1)
        step_count = int(np.flatnonzero(is_first_gap.any(axis=0))[-1]) + 1
        window = values[:, : history_length + step_count]
        blended = _blend_forecasts(fitted.equations, forest, settings, window, history_length, known_counts)
        mean, variance = blended.mean, blended.variance
        if fitted.ensembles:
            mean, variance = combine_members(
                fitted.ensembles, window, history_length, inputs.shifts, (mean, variance)
            )
        blended = StepForecasts(
            np.clip(mean, low[:, :step_count], high[:, :step_count]), variance, blended.leaves
        )
        for destination, source in zip(forecasts, blended, strict=True):
            np.copyto(destination[:, :step_count], source, where=is_first_gap[:, :step_count])
        last_known = values[np.arange(len(values)), known_counts - 1]
        filled = np.where(np.isnan(forecasts.mean), last_known[:, None], forecasts.mean)
        np.copyto(values[:, history_length:], filled, where=is_first_gap)
        is_pending &= ~is_first_gap
    return forecasts


def _blend_forecasts(
    equations: dict[int, ArimaEquation],
    forest: Forest,
    settings: Settings,
    values: Floats,
    history_length: int,
    known_counts: Ints,
) -> StepForecasts:
    """Forecast the slices from `history_length` on. A variable has values up to its `known_counts` slices."""
    history = values[:, :history_length]
    horizons = np.arange(history_length, values.shape[1]) - known_counts[:, None]
    mean, variance, leaves = _forecast_equations(equations, values, known_counts, horizons)
    smoothing = settings.smoothing if settings.uses_arima else 0.0
    if settings.uses_artxp and smoothing < 1:
        sensitivity = settings.instability_sensitivity
        tree_mean, tree_variance, leaves = forest.forecast(values, history_length, known_counts, sensitivity)
        decay = np.exp(-smoothing * np.maximum(horizons, 0) / TUNING.blend_decay_steps)
        tree_weights = (1 - smoothing) * decay
        mean = _blend_values(mean, tree_mean, tree_weights, leaves)
        variance = _blend_values(variance, tree_variance, tree_weights, leaves)
    return StepForecasts(mean, _inflate_variance(variance, history, horizons), leaves)


def _forecast_equations(
    equations: dict[int, ArimaEquation], values: Floats, known_counts: Ints, horizons: Ints
) -> StepForecasts:
    """Return the ARIMA forecasts at `horizons`; NaN for a variable without an equation or without a gap."""
    variable_count, step_count = horizons.shape
    forecasts = StepForecasts.create_empty(variable_count, step_count)
    if variables := [variable for variable in equations if known_counts[variable] < values.shape[1]]:
        starts = np.isnan(values[:, :-step_count]).sum(axis=1)
        histories = [values[variable, starts[variable] : known_counts[variable]] for variable in variables]
        selected_equations = [equations[variable] for variable in variables]
        mean, variance = forecast_arima(selected_equations, histories, step_count)
        step_indices = np.maximum(horizons[variables], 0)
        forecasts.mean[variables] = np.take_along_axis(mean, step_indices, 1)
        forecasts.variance[variables] = np.take_along_axis(variance, step_indices, 1)
    return forecasts


def _blend_values(arima_values: Floats, tree_values: Floats, tree_weights: Floats, leaves: Ints) -> Floats:
    """Return the weighted mean where both methods have a forecast, and otherwise the one that exists."""
    blended = tree_weights * tree_values + (1 - tree_weights) * arima_values
    return np.where(np.isnan(arima_values), tree_values, np.where(leaves < 0, arima_values, blended))


def _inflate_variance(variance: Floats, history: Floats, horizons: Ints) -> Floats:
    """Scale the model variances up for recently increased volatility and for a short history.

    `horizons` is (n_variables, n_steps), and 0 at each variable's first forecast.
    """
    changes = np.diff(history[:, -TUNING.fit_window :], axis=1)
    is_known = ~np.isnan(changes)
    counts = np.maximum(is_known.sum(axis=1, keepdims=True), 1)
    squares = np.where(is_known, changes - np.nansum(changes, axis=1, keepdims=True) / counts, 0) ** 2
    recent_counts = -(-counts // 3)
    is_recent = np.arange(changes.shape[1])[::-1] < recent_counts
    recent_variance = np.sum(squares, axis=1, keepdims=True, where=is_recent) / recent_counts
    volatility_ratio = np.fmax(recent_variance / (squares.sum(axis=1, keepdims=True) / counts), 1)
    # Coefficient errors matter more with each step, but only as far as forecast errors accumulate.
    first_variance = np.take_along_axis(variance, np.abs(horizons).argmin(axis=1, keepdims=True), 1)
    effective_horizons = np.fmin(np.maximum(horizons, 0) + 1, variance / first_variance)
    uncertainty = TUNING.variance_inflation_base + TUNING.variance_inflation_per_step * effective_horizons
    return np.asarray(variance * volatility_ratio * (1 + uncertainty / (counts + 1)))
