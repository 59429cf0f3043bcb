"""Forecasts with statsforecast, which has no build for Python 3.15: a script for a Python 3.14 process.

Each line of stdin is a JSON object of arguments, and each result is a line of JSON on stdout. The function is
`forecast_series` for the accuracy suite, or with `--panel`, `forecast_panel` for the speed benchmarks.
"""

import json
import multiprocessing
import sys

import numpy as np
import pandas as pd
from statsforecast import StatsForecast, models


def forecast_series(model_names: list[str], histories: list[list[float]], period: int, horizon: int) -> list:
    """Return (3, series_count, horizon): the mean and the 95% bounds, averaged over the models."""

    def forecast_history(model_name: str, history: list[float]) -> list[np.ndarray]:
        model = getattr(models, model_name)(season_length=period)
        forecast = model.forecast(np.array(history), horizon, level=[95])
        return [forecast[key] for key in ("mean", "lo-95", "hi-95")]

    forecasts = [[forecast_history(name, history) for history in histories] for name in model_names]
    return np.mean(forecasts, axis=0).swapaxes(0, 1).tolist()


def forecast_panel(histories: list[list[float]], period: int, frequency: str, horizon: int) -> list:
    """Return AutoARIMA's (series_count * horizon) means for equally long series, using all cores."""
    series_count, length = np.shape(histories)
    times = pd.date_range("1990-01-01", periods=length, freq=frequency)
    frame = pd.DataFrame(
        {
            "unique_id": np.arange(series_count).repeat(length),
            "ds": np.tile(times, series_count),
            "y": np.ravel(histories),
        }
    )
    forecaster = StatsForecast([models.AutoARIMA(season_length=period)], frequency, n_jobs=-1)
    return forecaster.forecast(horizon, frame)["AutoARIMA"].tolist()


if __name__ == "__main__":
    if sys.platform == "linux":
        # With the default start method, each timed call would import statsforecast again in its processes.
        multiprocessing.set_start_method("fork")
    forecast = forecast_panel if "--panel" in sys.argv else forecast_series
    for request in sys.stdin:
        print(json.dumps(forecast(**json.loads(request))), flush=True)
