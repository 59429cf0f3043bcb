"""Exponential smoothing recursions over many series and parameter sets at once.

`series` is (n_series, n_slices): every series starts at slice 0, and is NaN in the slices to forecast. A
parameter
broadcasts to (n_series, n_candidates).
"""

from collections.abc import Iterator

import numpy as np

from dmxlite.algorithms.time_series.tuning import TUNING
from dmxlite.common.arrays import Floats

type State = tuple[Floats, Floats]


def fit_lines(series: Floats) -> State:
    """Return each least-squares line's value at slice -1 and its slope, both (n_series, 1), ignoring NaN."""
    slices = np.where(np.isnan(series), np.nan, np.arange(1, series.shape[1] + 1))
    mean_slice, mean = np.nanmean(slices, axis=1, keepdims=True), np.nanmean(series, axis=1, keepdims=True)
    scatter = np.nansum((slices - mean_slice) ** 2, axis=1, keepdims=True)
    slope = np.nansum((slices - mean_slice) * (series - mean), axis=1, keepdims=True) / np.fmax(scatter, 0.5)
    return mean - slope * mean_slice, slope


def iter_trend_states(
    series: Floats, alpha: Floats, beta: Floats, phi: Floats, drift: Floats | None
) -> Iterator[tuple[Floats, State]]:
    """Yield each slice's forecast by a damped trend, and the (level, trend) after it.

    The trend starts at `drift`, or else at the slope of the first slices.
    """
    level, trend = fit_lines(series[:, : TUNING.initial_slice_count])
    if drift is not None:
        level, trend = series[:, :1] - drift, drift
    is_known = ~np.isnan(series)
    for values, mask in zip(np.nan_to_num(series).T[..., None], is_known.T[..., None], strict=True):
        trend = phi * trend
        forecast = level + trend
        error = (values - forecast) * mask
        level, trend = forecast + alpha * error, trend + beta * error
        yield forecast, (level, trend)


def iter_demand_states(series: Floats, alpha: Floats, beta: Floats) -> Iterator[tuple[Floats, State]]:
    """Yield each slice's Teunter-Syntetos-Babai forecast, and the (demand size, probability) after it."""
    is_known, has_demand = ~np.isnan(series), series > 0
    demand_counts = has_demand.sum(axis=1, keepdims=True)
    size = np.nansum(series, axis=1, keepdims=True) / np.maximum(demand_counts, 1)
    probability = demand_counts / is_known.sum(axis=1, keepdims=True)
    for values, mask, occurred in zip(
        np.nan_to_num(series).T[..., None], is_known.T[..., None], has_demand.T[..., None], strict=True
    ):
        forecast = size * probability
        size = size + alpha * occurred * (values - size)
        probability = probability + beta * mask * (occurred - probability)
        yield forecast, (size, probability)
