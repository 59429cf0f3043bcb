"""The members that ENSEMBLE adds to the blend of ARTXP and ARIMA: Theta, a damped trend and TSB."""

from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from itertools import product
from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.time_series.decomposition import decompose_series
from dmxlite.algorithms.time_series.smoothing import State, fit_lines, iter_demand_states, iter_trend_states
from dmxlite.algorithms.time_series.tuning import TUNING
from dmxlite.common.arrays import Floats, Ints
from dmxlite.common.stored_schema import stored


@stored("time_series.smoothing_method")
class Method(StrEnum):
    THETA = "Theta"
    DAMPED = "Damped trend"
    TSB = "TSB"


@stored("time_series.member", "method", "weight", "alpha", "beta", "phi", "state", "variance")
class Member(NamedTuple):
    """`state` is the final (level, trend), or for TSB (demand size, probability). `variance` is one-step."""

    method: Method
    weight: float
    alpha: float
    beta: float
    phi: float
    state: tuple[float, float]
    variance: float


@stored("time_series.ensemble", "members", "seasons", "is_multiplicative")
class Ensemble(NamedTuple):
    """One variable's members. `seasons` holds the indices of each period, starting with that of step 1."""

    members: tuple[Member, ...]
    seasons: tuple[tuple[float, ...], ...]
    is_multiplicative: bool

    @property
    def blend_weight(self) -> float:
        """The weight of the blend of ARTXP and ARIMA."""
        return round(1 - sum(member.weight for member in self.members), 12)

    def drop_inaccurate_members(self, arima_variance: float) -> Ensemble:
        """Return the ensemble without the members whose one-step error is far above ARIMA's."""
        max_variance = TUNING.max_member_variance_ratio * arima_variance
        return self._replace(members=tuple(item for item in self.members if item.variance <= max_variance))


def is_intermittent(values: Floats) -> bool:
    """Return whether the (n_slices,) `values`, which are NaN before their start, are sporadic demand."""
    known = values[~np.isnan(values)][-TUNING.smoothing_window :]
    return bool(len(known) and known.min() == 0 and (known == 0).mean() >= TUNING.min_zero_share)


def fit_ensembles(series: Floats, periods: Sequence[int], is_demand: bool) -> list[Ensemble]:
    """Fit the members of each of the (n_series, n_slices) `series`. `is_demand` selects TSB."""
    series = series[:, -TUNING.smoothing_window :]
    if is_demand:
        # TSB has no seasonality, so a seasonal series keeps more of the blend.
        weight = TUNING.seasonal_demand_weight if periods else TUNING.demand_weight
        grid = product(TUNING.demand_rates, TUNING.demand_rates, [1.0])
        members = _fit_members(Method.TSB, weight, series, np.array(list(grid)))
        return [Ensemble((member,), (), False) for member in members]
    adjusted, indices, is_multiplicative = decompose_series(series, periods)
    theta_grid = np.array([(alpha, 0, 1) for alpha in TUNING.level_rates])
    damped_grid = np.array(list(product(TUNING.level_rates, TUNING.trend_rates, TUNING.damping_factors)))
    damped_grid[:, 1] *= damped_grid[:, 0]
    thetas = _fit_members(Method.THETA, TUNING.theta_weight, adjusted, theta_grid)
    damped = _fit_members(Method.DAMPED, TUNING.damped_weight, adjusted, damped_grid)
    return [
        Ensemble(pair, tuple(tuple(season[row].tolist()) for season in indices), bool(is_multiplicative[row]))
        for row, pair in enumerate(zip(thetas, damped, strict=True))
    ]


def _iter_states(
    method: Method, series: Floats, parameters: Floats, drift: Floats
) -> Iterator[tuple[Floats, State]]:
    """`parameters` has alpha, beta and phi on its last axis. `drift` is Theta's constant trend."""
    alpha, beta, phi = np.moveaxis(parameters, -1, 0)
    if method is Method.TSB:
        return iter_demand_states(series, alpha, beta)
    return iter_trend_states(series, alpha, beta, phi, drift if method is Method.THETA else None)


def _fit_members(method: Method, weight: float, series: Floats, grid: Floats) -> list[Member]:
    """Return for each series the row of the (n_candidates, 3) `grid` with the least one-step error."""
    drift = TUNING.theta_slope_share * fit_lines(series)[1]
    squared_errors = np.zeros((len(series), len(grid)))
    for values, (forecast, state) in zip(series.T, _iter_states(method, series, grid, drift), strict=True):
        squared_errors += (values[:, None] - forecast) ** 2
        final_state = state
    rows, best = np.arange(len(series)), squared_errors.argmin(axis=1)
    states = np.stack(final_state, axis=-1)[rows, best].tolist()
    variances = (squared_errors[rows, best] / series.shape[1]).tolist()
    return [
        Member(method, weight, alpha, beta, phi, (first, second), variance)
        for (alpha, beta, phi), (first, second), variance in zip(
            grid[best].tolist(), states, variances, strict=True
        )
    ]


def combine_members(
    ensembles: Mapping[int, Ensemble],
    values: Floats,
    history_length: int,
    shifts: Ints,
    blend: tuple[Floats, Floats],
) -> tuple[Floats, Floats]:
    """Return the (n_variables, n_steps) mean and variance of all members, given those of the `blend`.

    `values` is the history and then the steps, with NaN to forecast. `shifts` is the number of slices by
    which REPLACE_MODEL_CASES advanced each variable's history.
    """
    blend_mean, blend_variance = blend
    mean, variance, spread = blend_mean.copy(), blend_variance.copy(), np.zeros(blend_mean.shape)
    offsets = np.zeros(blend_mean.shape)
    starts = np.maximum(
        np.isnan(values[:, :history_length]).sum(axis=1), history_length - TUNING.smoothing_window
    )
    for method in Method:
        members = {
            variable: member
            for variable, ensemble in ensembles.items()
            for member in ensemble.members
            if member.method is method
        }
        if not members:
            continue
        variables = np.array(list(members))
        steps = np.arange(int(starts[variables].min()), values.shape[1]) - history_length
        factors, terms = _expand_seasons(
            [ensembles[variable] for variable in members], steps, shifts[variables]
        )
        adjusted = (values[variables, -len(steps) :] - terms) / factors
        step_count = mean.shape[1]
        forecasts = _forecast_members(
            list(members.values()), adjusted, values.shape[1] - starts[variables], step_count
        )
        deviations = forecasts * factors[:, -step_count:] + terms[:, -step_count:] - blend_mean[variables]
        weights = np.array([[member.weight] for member in members.values()])
        offsets[variables] += weights * deviations
        spread[variables] += weights * deviations**2
        if method is Method.TSB:
            variances = np.array([[member.variance] for member in members.values()])
            variance[variables] += weights * (variances - blend_variance[variables])
    # The members' disagreement is the model uncertainty that no single member's variance includes.
    return mean + offsets, variance + np.maximum(spread - offsets**2, 0)


def _expand_seasons(ensembles: Sequence[Ensemble], steps: Ints, shifts: Ints) -> tuple[Floats, Floats]:
    """Return the (n_series, n_steps) seasonal factors and additive terms. Step 0 is the first forecast."""
    factors, terms = np.ones((len(ensembles), len(steps))), np.zeros((len(ensembles), len(steps)))
    for row, ensemble in enumerate(ensembles):
        for season in ensemble.seasons:
            indices = np.array(season)[(steps + shifts[row]) % len(season)]
            if ensemble.is_multiplicative:
                factors[row] *= indices
            else:
                terms[row] += indices
    return factors, terms


def _forecast_members(members: Sequence[Member], adjusted: Floats, lengths: Ints, step_count: int) -> Floats:
    """Filter the last `lengths` slices of each row of `adjusted`, and return the last forecasts."""
    width = adjusted.shape[1]
    columns = np.arange(width) + (width - lengths)[:, None]
    left_aligned = np.where(columns < width, np.take_along_axis(adjusted, columns % width, axis=1), np.nan)
    parameters = np.array([[(member.alpha, member.beta, member.phi)] for member in members])
    drift = np.array([[member.state[1]] for member in members])
    states = _iter_states(members[0].method, left_aligned, parameters, drift)
    forecasts = np.concatenate([forecast for forecast, _ in states], axis=1)
    return np.take_along_axis(forecasts, lengths[:, None] + np.arange(-step_count, 0), axis=1)
