"""Forecasts of the last 12 points, with default parameters, against the seasonal naive one and AutoARIMA.

AutoARIMA's mean absolute errors were measured with statsforecast 2.1.1, given each series' season.
"""

import numpy as np
import pandas as pd
import pytest

from support.series import make_seasonal_series, query_forecast, query_periods, train_series

HORIZON = 12
FREQUENCIES = {1: "YS", 4: "QS", 12: "MS", 7: "D"}


def compute_maes(con, values, period):
    """Return the mean absolute errors of dmxlite and of the seasonal naive forecast."""
    history, actual = np.split(np.asarray(values, float), [-HORIZON])
    train_series(con, history, times=pd.date_range("1700", periods=len(history), freq=FREQUENCIES[period]))
    return [
        np.abs(predictions - actual).mean()
        for predictions in (query_forecast(con, HORIZON), np.resize(history[-period:], HORIZON))
    ]


def test_air_passengers_error_is_near_auto_arima(con, data):
    mae, naive_mae = compute_maes(
        con, pd.read_parquet(data / "public" / "air_passengers.parquet")["Passengers"], 12
    )
    assert mae < naive_mae / 2
    assert mae < 1.1 * 18.52


def test_statsmodels_datasets_error_is_near_auto_arima(con):
    from statsmodels.datasets import co2, elec_equip, elnino, interest_inflation, macrodata, nile, sunspots

    economy, germany = macrodata.load().data, interest_inflation.load().data
    quarterly = {"realgdp": 287.3, "realcons": 242.6, "realinv": 328.5, "cpi": 2.773, "m1": 87.81}
    quarterly |= {"unemp": 1.373, "tbilrate": 2.688, "pop": 0.1227}
    cases = [
        (co2.load().data["co2"].resample("MS").mean()[-156:], 12, 0.2498),
        (elec_equip.load().data.iloc[-156:, 0], 12, 0.7791),
        (elnino.load().data.to_numpy()[:, 1:].ravel()[-156:], 12, 0.8356),
        (nile.load().data["volume"], 1, 108.4),
        (sunspots.load().data["SUNACTIVITY"], 1, 9.981),
        (germany["Dp"], 4, 0.004557),
        (germany["R"], 4, 0.00625),
        *((economy[name], 4, error) for name, error in quarterly.items()),
    ]
    mae, naive_mae, peer_mae = np.array(
        [[*compute_maes(con, values, period), error] for values, period, error in cases]
    ).T
    assert np.mean(mae / naive_mae) < 0.8
    assert np.mean(mae / peer_mae) < 1.1


@pytest.mark.parametrize("is_multiplicative", [False, True])
@pytest.mark.parametrize(("period", "length"), [(4, 60), (12, 108), (7, 200)])
def test_synthetic_seasonal_series_beat_seasonal_naive(con, period, length, is_multiplicative):
    maes = [
        compute_maes(
            con, make_seasonal_series(length, period, seed, is_multiplicative=is_multiplicative), period
        )
        for seed in range(100, 106)
    ]
    mae, naive_mae = np.mean(maes, axis=0)
    assert mae < 0.9 * naive_mae


def make_random_walk(length, seed):
    return np.random.default_rng(seed).normal(0.3, 1, length).cumsum()


def make_growing_series(length, seed):
    return make_seasonal_series(length, seed=seed, is_multiplicative=True) * 1.01 ** np.arange(length)


@pytest.mark.parametrize(
    ("make_series", "length"),
    [
        (make_seasonal_series, 108),
        (make_seasonal_series, 48),
        (make_random_walk, 32),
        (make_growing_series, 132),
    ],
)
def test_95_percent_prediction_interval_coverage(con, make_series, length):
    is_covered = []
    for seed in range(25):
        values = make_series(length, seed=seed)
        train_series(con, values[:-HORIZON])
        absolute_errors = np.abs(query_forecast(con, HORIZON) - values[-HORIZON:])
        is_covered += list(absolute_errors < 1.96 * query_forecast(con, HORIZON, "PredictStdev(y)"))
    assert 0.9 < np.mean(is_covered) < 0.995


def test_noisy_increasing_slope_is_extrapolated(con):
    slopes = np.linspace(0, 4, 150) + np.random.default_rng(0).normal(size=150)
    values = slopes.cumsum()
    train_series(con, values[:-HORIZON], "FORECAST_METHOD = 'ARIMA'")
    assert query_forecast(con, HORIZON)[-1] == pytest.approx(values[-1], abs=0.25 * slopes[-HORIZON:].sum())


@pytest.mark.parametrize(("sensitivity", "expected_periods"), [(0.6, [1, 12]), (0.4, [1])])
def test_seasonal_ma_term_is_used_without_detected_seasonality(con, sensitivity, expected_periods):
    innovations = np.random.default_rng(1).normal(size=252)
    months = pd.date_range("2000", periods=240, freq="MS")
    parameters = f"AUTO_DETECT_PERIODICITY = {sensitivity}, PERIODICITY_HINT = '{{12}}'"
    result = train_series(con, innovations[12:] - 0.5 * innovations[:-12], parameters, months)
    assert query_periods(con) == expected_periods
    assert bool(result.notices) == (12 not in expected_periods)
