"""Regressors, several keys, the ensemble, quantiles and backtests."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dmxlite
from support.queries import create_and_train, fetch_records, fetch_rows
from support.series import make_seasonal_series, query_forecast, train_series

COLUMNS = (
    "Store TEXT KEY, Product LONG KEY, Week DATE KEY TIME, Units DOUBLE CONTINUOUS PREDICT, "
    "Price DOUBLE CONTINUOUS REGRESSOR, Promo TEXT DISCRETE REGRESSOR"
)
ALGORITHM = "Time_Series(FORECAST_METHOD = 'ENSEMBLE')"
ENSEMBLE = "FORECAST_METHOD = 'ENSEMBLE'"
FORECAST = "SELECT FLATTENED PredictTimeSeries(Units, 6) FROM m"


@pytest.fixture
def sales():
    """Return 60 weeks of history, and the 6 weeks after it."""
    rng, weeks = np.random.default_rng(0), pd.date_range("2024-01-01", periods=66, freq="7D")
    index = pd.MultiIndex.from_product([["a", "b"], [1, 2], weeks], names=["Store", "Product", "Week"])
    frame = index.to_frame(index=False)
    frame["Price"], frame["Promo"] = rng.uniform(4, 6, 264), rng.choice(["No", "No", "Yes"], 264)
    frame["Units"] = 150 + 200 * (frame.Promo == "Yes") - 10 * frame.Price + rng.normal(size=264)
    return frame[frame.Week < weeks[60]], frame[frame.Week >= weeks[60]]


def test_a_forecast_follows_the_planned_regressors(con, sales):
    history, future = sales
    create_and_train(con, "m", COLUMNS, ALGORITHM, history)
    con.register("plan", future.drop(columns="Units"))
    rows = fetch_rows(con, f"{FORECAST} NATURAL PREDICTION JOIN plan AS t")
    assert [row[1] for row in rows] == pytest.approx(future.Units.tolist(), rel=0.05)
    with pytest.raises(dmxlite.DataError, match=r"REGRESSOR \[Price\].*\[Promo\]"):
        con.execute(FORECAST)
    con.register("plan", future[future.Store == "b"].drop(columns="Units"))
    assert len(fetch_rows(con, f"{FORECAST} NATURAL PREDICTION JOIN plan AS t WHERE m.Store = 'b'")) == 12


def test_future_values_of_an_unused_input_are_rejected(con, sales):
    history, future = sales
    create_and_train(con, "m", COLUMNS.partition(" REGRESSOR")[0], "Time_Series", history)
    con.register("plan", future.drop(columns="Units"))
    with pytest.raises(dmxlite.ProgrammingError, match="not a REGRESSOR"):
        con.execute(f"{FORECAST} NATURAL PREDICTION JOIN plan AS t")


def test_a_backtest_equals_training_on_truncated_data(con, sales):
    history, future = sales
    create_and_train(con, "full", COLUMNS, ALGORITHM, pd.concat(sales))
    create_and_train(con, "m", COLUMNS, ALGORITHM, history)
    con.register("plan", future.drop(columns="Units"))
    con.register("actuals", future)
    forecasts = [row[1] for row in fetch_rows(con, f"{FORECAST} NATURAL PREDICTION JOIN plan AS t")]
    expected = np.abs(forecasts - future.Units.to_numpy()).reshape(4, 6).mean(axis=1)
    for statement in ("CALL Backtest([full], 6)", "CALL Evaluate(m) FROM actuals"):
        assert [row["MAE"] for row in fetch_records(con, statement)] == pytest.approx(expected)


def test_a_series_that_ends_early_continues_from_its_own_end(con):
    frame = {"k": list("aaaaabbb"), "t": [1, 2, 3, 4, 5, 1, 2, 3], "y": [5.0] * 5 + [7.0] * 3}
    create_and_train(con, "m", "k TEXT KEY, t LONG KEY TIME, y DOUBLE CONTINUOUS PREDICT", ALGORITHM, frame)
    rows = fetch_rows(con, "SELECT FLATTENED k, PredictTimeSeries(y, 1) FROM m")
    assert rows == [("a", 6, pytest.approx(5)), ("b", 4, pytest.approx(7))]


def test_the_one_line_create_finds_the_keys_and_trains_the_ensemble(con, sales):
    con.register("history", sales[0].assign(Product=sales[0].Product.map({1: "x", 2: "y"})))
    con.execute("CREATE MINING MODEL m PREDICT Units FROM history USING Time_Series")
    assert len(fetch_rows(con, "SELECT Store, Product FROM m")) == 4
    assert len(fetch_rows(con, "SELECT NODE_CAPTION FROM m.CONTENT WHERE NODE_CAPTION = 'Theta'")) == 4


def test_the_content_reproduces_an_ensemble_forecast(con):
    values, steps = make_seasonal_series(72, is_multiplicative=True), np.arange(1, 7)
    train_series(con, values, name="blend")
    train_series(con, values, ENSEMBLE)
    nodes = {
        node["NODE_CAPTION"]: {
            row["ATTRIBUTE_NAME"]: float(row["ATTRIBUTE_VALUE"]) for row in node["NODE_DISTRIBUTION"]
        }
        for node in fetch_records(con, "SELECT * FROM m.CONTENT WHERE NODE_TYPE IN (4, 9)")
    }
    factors = np.array([nodes["Ensemble"][f"Seasonal factor(12,{step})"] for step in steps])
    expected = nodes["ARTXP and ARIMA"]["Weight"] * query_forecast(con, 6, name="blend")
    for member in (nodes["Theta"], nodes["Damped trend"]):
        expected += (
            member["Weight"]
            * factors
            * (member["Level"] + member["Trend"] * np.cumsum(member["Phi"] ** steps))
        )
    assert query_forecast(con, 6) == pytest.approx(expected)


def test_quantiles_of_a_nonnegative_series_follow_a_gamma_distribution(con):
    train_series(con, np.random.default_rng(0).uniform(0, 10, 60), ENSEMBLE)
    mean, variance = query_forecast(con, 3), query_forecast(con, 3, "PredictVariance(y)")
    expected = stats.gamma.ppf(0.025, mean**2 / variance, scale=variance / mean)
    assert query_forecast(con, 3, "PredictQuantile(y, 0.025)") == pytest.approx(expected)
    assert fetch_rows(con, "SELECT PredictQuantile(y, 0.025) FROM m") == [(pytest.approx(expected[0]),)]


@pytest.mark.parametrize(
    "values", [[4] * 30, [0] * 30, [1, 3, 2], [0, 0, 3, 0, 0, 0, 5, 0] * 2, range(30, 0, -1)]
)
def test_degenerate_series_have_nonnegative_forecasts(con, values):
    train_series(con, values, ENSEMBLE)
    assert (query_forecast(con, 6) >= 0).all()
    assert (query_forecast(con, 6, "PredictQuantile(y, 0.01)") >= 0).all()
    assert fetch_records(con, "CALL Backtest(m, 1)")[0]["Points"] == 1


def test_last_working_days_continue_as_working_days(con):
    days = pd.date_range("2022-01-01", periods=36, freq="BME")
    train_series(con, range(24), times=days[:24])
    assert [row[0] for row in fetch_rows(con, "SELECT FLATTENED PredictTimeSeries(y, 12) FROM m")] == list(
        days[24:]
    )
