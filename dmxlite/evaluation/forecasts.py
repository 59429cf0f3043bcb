"""Error measures of forecasts, per series."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.common.forecasts import Forecast, shift_slices
from dmxlite.common.arrays import Floats, Ints
from dmxlite.common.conversions import round_half_away

MEASURE_NAMES = ("MAE", "RMSE", "MASE", "sMAPE", "Bias", "Coverage 95", "Seasonal Naive MAE")


class ForecastWindow(NamedTuple):
    """A forecast, the (S, T) history that it starts from, and the (S, h) actual values, NaN where unknown."""

    forecast: Forecast
    history: Floats
    actual: Floats


def score_windows(windows: Sequence[ForecastWindow], periods: Ints, is_integer: bool) -> tuple[Floats, Ints]:
    """Return the (n_measures, S) values of MEASURE_NAMES, NaN where undefined, and each series' point count.

    `is_integer` rounds the forecasts, as a query on a LONG column does.
    """
    with np.errstate(all="ignore"):
        terms = np.concatenate([_compute_terms(window, periods, is_integer) for window in windows], axis=2)
        is_defined = np.isfinite(terms)
        counts = is_defined.sum(axis=2)
        measures = np.sum(terms, axis=2, where=is_defined) / counts
    measures[1] **= 0.5
    return measures, counts[0]


def _compute_terms(window: ForecastWindow, periods: Ints, is_integer: bool) -> Floats:
    """Return the (n_measures, S, h) terms whose means are the measures, with squared errors for RMSE."""
    forecast, history, actual = window
    mean = round_half_away(forecast.mean) if is_integer else forecast.mean
    errors, width = mean - actual, history.shape[1]
    periods = np.where(periods < (~np.isnan(history)).sum(axis=1), periods, 1)
    naive_errors = np.abs(history - shift_slices(history, periods))
    scales = np.nansum(naive_errors, axis=1) / (~np.isnan(naive_errors)).sum(axis=1)
    naive_slices = width - periods[:, None] + np.arange(actual.shape[1]) % periods[:, None]
    naive = np.take_along_axis(history, naive_slices, axis=1)
    low, high = forecast.compute_quantiles(0.025), forecast.compute_quantiles(0.975)
    absolute = np.abs(errors)
    terms = np.stack(
        [
            absolute,
            errors**2,
            absolute / scales[:, None],
            np.where(errors == 0, 0, 200 * absolute / (np.abs(mean) + np.abs(actual))),
            errors,
            np.where(np.isnan(low), np.nan, (low <= actual) & (actual <= high)),
            np.abs(naive - actual),
        ]
    )
    return np.where(np.isnan(errors), np.nan, terms)
