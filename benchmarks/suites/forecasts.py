"""Training time series from a frame, and forecasting 12 held-out steps. The size is the number of series."""

import atexit
import json
import os
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.data import count_frame_bytes, train_model
from benchmarks.harness import STATSFORECAST_VARIABLE, Comparison, Implementation, benchmark

STEPS = 12
WORKER_PATH = Path(__file__).parents[1] / "accuracy" / "statsforecast_worker.py"
COLUMNS = "unique_id LONG KEY, ds DATE KEY TIME, y DOUBLE CONTINUOUS PREDICT"


def make_series(count, length, period):
    """Return (count, length) series: a random walk, additive or multiplicative seasonality, and MA noise."""
    rng, steps = np.random.default_rng(0), np.arange(length)
    level = 100 + rng.uniform(0, 100, (count, 1)) * steps / length
    level += rng.normal(size=(count, length)).cumsum(axis=1) * rng.uniform(0, 1, (count, 1))
    season = (rng.normal(size=(count, period)) * rng.uniform(0.02, 0.15, (count, 1)))[:, steps % period]
    shocks = rng.normal(0, 0.025, (count, length + 1))
    noise = shocks[:, 1:] + rng.uniform(0, 0.7, (count, 1)) * shocks[:, :-1]
    return level + np.where(np.arange(count)[:, None] % 2, level, 100) * (season + noise)


@cache
def start_statsforecast():
    """Start statsforecast's Python 3.14 process, once. It exits when its stdin is closed."""
    command = [os.environ[STATSFORECAST_VARIABLE], "-P", WORKER_PATH, "--panel"]
    worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(worker.communicate)
    return worker


def forecast_in_statsforecast(histories, period, frequency):
    worker = start_statsforecast()
    request = {"histories": histories.tolist(), "period": period, "frequency": frequency, "horizon": STEPS}
    print(json.dumps(request), file=worker.stdin, flush=True)
    if not (response := worker.stdout.readline()):
        raise subprocess.CalledProcessError(worker.wait(), worker.args)
    return json.loads(response)


def compare_forecasts(count, length, period, frequency, with_peer=True):
    histories, actual = np.split(make_series(count, length + STEPS, period), [length], axis=1)
    times = pd.date_range("1990-01-01", periods=length, freq=frequency)
    frame = pd.DataFrame(
        {"unique_id": np.arange(count).repeat(length), "ds": np.tile(times, count), "y": histories.ravel()}
    )
    naive_mae = np.abs(np.tile(histories[:, -period:], STEPS)[:, :STEPS] - actual).mean()

    def compute_error(forecasts):
        return np.abs(np.reshape(forecasts, actual.shape) - actual).mean() / naive_mae

    def forecast_in_dmxlite():
        con = train_model(frame, COLUMNS, "Time_Series")
        return con.execute(f"SELECT FLATTENED PredictTimeSeries(y, {STEPS}) FROM m").to_arrow()[1].to_numpy()

    peers = {}
    if with_peer and os.environ.get(STATSFORECAST_VARIABLE):
        peers["statsforecast AutoARIMA"] = Implementation(
            lambda: forecast_in_statsforecast(histories, period, frequency),
            compute_error,
            # An untimed warm-up absorbs the start of the process and its imports.
            setup=lambda: forecast_in_statsforecast(histories[:1, :24], period, frequency),
        )
    return Comparison(
        Implementation(forecast_in_dmxlite, compute_error),
        peers,
        "MAE / seasonal naive MAE",
        count_frame_bytes(frame),
    )


@benchmark("Forecast, series of 72 months", 1, 100, 1_000)
def build_monthly(size):
    return compare_forecasts(size, 72, 12, "MS", with_peer=size <= 100)


@benchmark("Forecast, series of 40 quarters", 10)
def build_quarterly(size):
    return compare_forecasts(size, 40, 4, "QS")


@benchmark("Forecast, series of 730 days", 2)
def build_daily(size):
    return compare_forecasts(size, 730, 7, "D")


@benchmark("Forecast, series of 24 years", 100, 3_000)
def build_yearly(size):
    return compare_forecasts(size, 24, 1, "YS", with_peer=size <= 100)
