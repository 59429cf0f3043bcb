"""The Forecast tab: each series with its history, forecast and equations."""

import numpy as np

from dmxlite.algorithms.common.forecasts import (
    SupportsForecasting,
    format_series_labels,
    get_column_label,
    get_time_attribute,
    shift_slices,
)
from dmxlite.cases.training import AttributeSpace
from dmxlite.common import limits
from dmxlite.common.arrays import Floats
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import format_value, round_half_away, to_local_time
from dmxlite.content.reading import ContentTree
from dmxlite.content.time_series import SeriesEquations, read_equations
from dmxlite.viewer.tabs import Tab

MAX_SERIES, MAX_VALUES = 500, 500_000
_MIN_HORIZON, _MAX_HORIZON = 12, 60


def build_forecast_tab(model: SupportsForecasting, space: AttributeSpace, content: ContentTree) -> Tab:
    """Build the tab. The horizon is half the history's length, within the horizon and size limits."""
    tab, time = Tab("forecast", "Forecast"), get_time_attribute(space)
    labels = format_series_labels(space, model.get_series_codes())
    selected_labels = labels[: max(MAX_SERIES // len(space.targets), 1)]
    tab.record_omission((len(labels) - len(selected_labels)) * len(space.targets), "forecast")
    times, _, end_lags, _ = model.get_history(space.targets[0])
    history_length = min(
        len(times), max(MAX_VALUES // (len(selected_labels) * len(space.targets)), _MAX_HORIZON)
    )
    tab.record_omission(len(times) - history_length, "earlier time slice")
    horizon_limit = limits.MAX_FORECAST_VALUES // (len(labels) * len(space.attributes))
    horizon = max(min(max(len(times) // 2, _MIN_HORIZON), _MAX_HORIZON, horizon_limit), 1)
    forecasts, backtests = model.forecast(1, horizon), model.forecast(-min(horizon, history_length), -1)
    latest_series = int(end_lags.argmin())
    equations = read_equations(content)

    def decode_times(numbers: Floats) -> list[object]:
        values = to_local_time(time.decode(numbers)).to_pylist()
        return list(map(format_value, values)) if time.type is DataType.DATE else list(values)

    targets = []
    for target in space.targets:
        name, history, forecast = (
            get_column_label(target),
            shift_slices(model.get_history(target).values, -end_lags),
            forecasts[target.index],
        )
        # PredictTimeSeries rounds a LONG.
        mean, backtest_mean = (
            round_half_away(values) if target.type is DataType.LONG else values
            for values in (
                shift_slices(forecast.mean, -end_lags),
                shift_slices(backtests[target.index].mean, -end_lags),
            )
        )
        # All series share the axes, so one that ends early shows only the steps after the latest end.
        deviation = shift_slices(np.sqrt(forecast.variance), -end_lags)
        series = [
            {
                "name": label,
                "history": history[index, -history_length:],
                "mean": mean[index],
                "deviation": deviation[index],
                "past": backtest_mean[index],
                "equations": _serialize_equations(equations[f"{label}:{name}" if label else name]),
            }
            for index, label in enumerate(selected_labels)
        ]
        targets.append({"name": name, "series": series})
    tab.data = {
        "time": get_column_label(time),
        "dated": time.type is DataType.DATE,
        "times": decode_times(times[-history_length:]),
        "future": decode_times(forecasts[space.targets[0].index].times[latest_series]),
        "targets": targets,
    }
    return tab


def _serialize_equations(equations: SeriesEquations) -> list[tuple[str, str]]:
    """Return (heading, equation) for the ARIMA model and for each ARTXP leaf."""
    arima = [(root.caption, root.description) for root in equations.arima_roots]
    artxp = [(f"ARTXP, {leaf.support:,.0f} slices", leaf.description) for leaf in equations.artxp_leaves]
    return arima + artxp + [(node.caption, node.description) for node in equations.other_nodes]
