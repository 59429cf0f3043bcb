"""Microsoft_Time_Series: declarations, times, gaps, and the queries on a trained model."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest

import dmxlite
from support.queries import (
    create_and_train,
    fetch_column,
    fetch_content,
    fetch_records,
    fetch_rows,
    fetch_value,
)
from support.series import (
    SALES_COLUMNS,
    SINGLE_SERIES_COLUMNS,
    make_sales_frame,
    make_seasonal_series,
    query_forecast,
    query_periods,
    train_series,
)

ALGORITHM = "Microsoft_Time_Series"
NESTED = "Region TEXT KEY, Sales TABLE (Month DATE KEY TIME, Units LONG CONTINUOUS PREDICT, Revenue DOUBLE CONTINUOUS PREDICT)"
JOIN = "NATURAL PREDICTION JOIN @new AS n"


@pytest.fixture(scope="module")
def sales_con():
    """The same sales as the flat model m and as the nested model n."""
    frame = make_sales_frame()
    tables = [group.drop(columns="Region").to_dict("records") for _, group in frame.groupby("Region")]
    with dmxlite.connect() as con:
        create_and_train(
            con,
            "m",
            SALES_COLUMNS,
            ALGORITHM,
            frame.sample(frac=1, random_state=0).sort_values("Region"),
            "WITH DRILLTHROUGH",
        )
        create_and_train(
            con, "n", NESTED, ALGORITHM, {"Region": ["North", "South"], "Sales": tables}, "WITH DRILLTHROUGH"
        )
        yield con


def test_forecast_returns_a_nested_table_per_series(sales_con):
    result = sales_con.execute("SELECT FLATTENED Region, PredictTimeSeries(Units, 2) AS f FROM m")
    assert result.columns == ["Region", "f.$TIME", "f.Units"]
    actual = result.fetchall()
    assert [row[:2] for row in actual] == [
        (region, datetime(2025, month, 1)) for region in ("North", "South") for month in (1, 2)
    ]
    assert all(type(row[2]) is int for row in actual)


def test_step_range_is_a_slice_of_the_full_forecast(sales_con):
    full, step_range, first_step, single_step = fetch_rows(
        sales_con,
        "SELECT PredictTimeSeries(m.Revenue, 6), Predict(Revenue, 3, 5), Predict(Revenue), "
        "PredictTimeSeries(Revenue, 4, 4) FROM m WHERE m.Region = 'south'",
    )[0]
    assert (step_range, first_step, single_step) == (full[2:5], full[:1], full[3:4])


def test_scalar_functions_return_the_next_step(sales_con):
    statistics = "Revenue, PredictStdev(Revenue), PredictVariance(Revenue), PredictNodeId(Revenue)"
    nested_rows = fetch_rows(
        sales_con,
        f"SELECT FLATTENED Region, (SELECT $TIME, {statistics} FROM PredictTimeSeries(Revenue)) FROM m",
    )
    assert fetch_rows(sales_con, f"SELECT Region, Month, {statistics} FROM m") == nested_rows
    assert all(
        row[3] ** 2 == pytest.approx(row[4]) and row[5] in fetch_content(sales_con, "m")
        for row in nested_rows
    )
    assert (
        fetch_value(sales_con, "SELECT TOP 1 Region FROM m ORDER BY Revenue DESC")
        == max(nested_rows, key=lambda row: row[2])[0]
    )
    assert sales_con.execute("SELECT * FROM m").columns == ["Region", "Month", "Units", "Revenue"]


def test_nested_and_flat_models_give_equal_forecasts(sales_con):
    items = "$TIME, Revenue, PredictStdev(Revenue)"
    flat = fetch_rows(
        sales_con, f"SELECT FLATTENED Region, (SELECT {items} FROM PredictTimeSeries(Revenue, 4)) FROM m"
    )
    for argument in ("Sales", "n.Sales", "Sales.Revenue", "n.Sales.Revenue", "Revenue"):
        assert (
            fetch_rows(
                sales_con, f"SELECT FLATTENED Region, (SELECT {items} FROM Predict({argument}, 4)) FROM n"
            )
            == flat
        )
    assert sales_con.execute("SELECT FLATTENED Sales FROM n").columns == [
        "Sales.$TIME",
        "Sales.Units",
        "Sales.Revenue",
    ]
    assert (
        fetch_rows(sales_con, "SELECT FLATTENED (SELECT Month FROM Sales) FROM n")
        == [(datetime(2025, 1, 1),)] * 2
    )


@pytest.mark.parametrize("mode", ["EXTEND_MODEL_CASES", "REPLACE_MODEL_CASES"])
def test_a_nested_join_agrees_with_a_flat_one(sales_con, mode):
    new = "SELECT 2 AS Month, 9 AS Units {0} UNION SELECT 1 AS Month, 7 AS Units {0}"
    query = f"SELECT FLATTENED Region, PredictTimeSeries(Units, 4, {mode}) FROM {{}} NATURAL PREDICTION JOIN ({{}}) AS t"
    flat = fetch_rows(sales_con, query.format("m", new.format(", 'South' AS Region")))
    assert (
        fetch_rows(sales_con, query.format("n", f"SELECT 'South' AS Region, ({new.format('')}) AS Sales"))
        == flat
    )
    assert (
        flat[:4] == fetch_rows(sales_con, "SELECT FLATTENED Region, PredictTimeSeries(Units, 4) FROM m")[:4]
    )
    assert ([row[2] for row in flat[4:6]] == [7, 9]) == (mode == "EXTEND_MODEL_CASES")


def test_a_source_column_shows_each_series_latest_row(sales_con):
    new = {"Region": ["South", "South"], "Month": ["2/1/2025", "1/1/2025"], "Units": [5, 6]}
    assert fetch_rows(sales_con, f"SELECT Region, n.Units FROM m {JOIN}", {"new": new}) == [
        ("North", None),
        ("South", 5),
    ]
    assert fetch_rows(sales_con, f"SELECT Units FROM m {JOIN} WHERE Region = 'South'", {"new": new}) == [(6,)]


def test_lag_counts_back_from_the_last_slice(sales_con):
    flat = fetch_rows(
        sales_con, "SELECT Region, Month, Lag() FROM m.CASES WHERE Lag() < 2 ORDER BY Region, Month"
    )
    assert flat[:2] == [("North", datetime(2024, 11, 1), 1), ("North", datetime(2024, 12, 1), 0)]
    assert (
        fetch_rows(
            sales_con,
            "SELECT FLATTENED Region, (SELECT Month, Lag() FROM Sales WHERE Lag() < 2) FROM n.CASES",
        )
        == flat
    )


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT PredictTimeSeries(Units, 0) FROM m", "no step 0"),
        ("SELECT PredictTimeSeries(Units, 0, 3) FROM m", "no step 0"),
        ("SELECT PredictTimeSeries(Units, NULL) FROM m", "no step 0 or NULL"),
        ("SELECT PredictTimeSeries(Units, 3, 2) FROM m", "cannot end before it starts"),
        ("SELECT PredictTimeSeries(Units, 1000000000000) FROM m", "exceed the limit"),
        ("SELECT PredictTimeSeries(Units, 3, INCLUDE_STATISTICS) FROM m", "PredictStdev"),
        ("SELECT PredictTimeSeries(Units, 3, EXTEND_MODEL_CASES) FROM m", "needs new cases"),
        ("SELECT PredictTimeSeries(Region, 3) FROM m", "not a predictable column"),
        ("SELECT PredictTimeSeries(Sales.Month, 3) FROM n", "not a predictable column"),
        ("SELECT PredictHistogram(Units) FROM m", "have no PredictHistogram"),
        ("SELECT Lag() FROM m", "CASES"),
        ("SELECT Lag() FROM n.CASES", "nested select"),
        ("SELECT Predict(Units, -2, 2) FROM m {} 'North' AS Region, 1 AS Units) AS t", "no historic steps"),
        ("SELECT Units FROM m {} 'Nort' AS Region, 1 AS Units) AS t", r"no series 'Nort'[\s\S]*North"),
        ("SELECT Units FROM m {} 1 AS Units) AS t", "which of the 2 series"),
        ("SELECT Units FROM m {} 'North' AS Region, 'many' AS Units) AS t", "'many' is not a LONG"),
        (
            "SELECT Units FROM m {} 'North' AS Region, 'soon' AS Month, 1 AS Units) AS t",
            "'soon' is not a DATE",
        ),
        ("SELECT Units FROM m {} 'North' AS Region, NULL AS Month, 1 AS Units) AS t", "is NULL"),
        ("SELECT Units FROM m PREDICTION JOIN (SELECT 'North' AS r) AS t ON m.Region = t.r", "no new values"),
    ],
)
def test_invalid_query_raises(sales_con, query, message):
    with pytest.raises(dmxlite.Error, match=message):
        sales_con.execute(query.format("NATURAL PREDICTION JOIN (SELECT"))


@pytest.mark.parametrize(
    ("columns", "parameters", "message"),
    [
        ("t LONG KEY, y DOUBLE CONTINUOUS PREDICT", "", "needs a KEY TIME"),
        ("t LONG KEY TIME, y DOUBLE CONTINUOUS", "", "needs a column to predict"),
        ("t LONG KEY TIME, y TEXT DISCRETE PREDICT", "", "DISCRETE"),
        ("t LONG KEY TIME, y DOUBLE CONTINUOUS REGRESSOR PREDICT", "", "both predicted and a REGRESSOR"),
        (f"{SINGLE_SERIES_COLUMNS}, i TABLE (k TEXT KEY)", "", "not KEY TIME"),
        (f"{NESTED}, x DOUBLE CONTINUOUS", "", "has no time"),
        (SINGLE_SERIES_COLUMNS, "PERIODICITY_HINT = '{12, 0}'", "positive numbers"),
        (SINGLE_SERIES_COLUMNS, "FORECAST_METHOD = 'ETS'", "'ARTXP'"),
        (SINGLE_SERIES_COLUMNS, "MISSING_VALUE_SUBSTITUTION = 'Next'", "'Previous'"),
        (
            SINGLE_SERIES_COLUMNS,
            "MINIMUM_SERIES_VALUE = 2, MAXIMUM_SERIES_VALUE = 1",
            "MINIMUM_SERIES_VALUE = 2 exceeds",
        ),
    ],
)
def test_invalid_model_definition_raises(con, columns, parameters, message):
    with pytest.raises(dmxlite.Error, match=message):
        con.execute(f"CREATE MINING MODEL m ({columns}) USING {ALGORITHM}({parameters})")


@pytest.mark.parametrize(
    "frequency", ["MS", "ME", "QE", "QS-FEB", "YS", "YE", "W", "2W", "D", "B", "h", "15min", "s"]
)
def test_date_keys_continue_at_their_frequency(con, frequency):
    times = pd.date_range("1990-01-03 00:00", periods=60, freq=frequency)
    assert not train_series(con, make_seasonal_series(30), times=times[:30]).notices
    assert fetch_column(con, "SELECT FLATTENED (SELECT $TIME FROM Predict(y, -3, 30)) FROM m") == list(
        times[27:]
    )
    assert fetch_column(con, "SELECT Lag() FROM m.CASES") == list(range(29, -1, -1))


@pytest.mark.parametrize(
    ("times", "expected_times"),
    [
        ([10, 20, 30, 40], [50, 60]),
        ([0.1, 0.2, 0.3, 0.4], [0.5, 0.6]),
        ([200808, 200809, 200810, 200811], [200812, 200901]),
        ([200712, 200803, 200806, 200809], [200812, 200903]),
        ([20240225, 20240226, 20240227, 20240228], [20240229, 20240301]),
        ([20231025, 20231125, 20231225, 20240125], [20240225, 20240325]),
    ],
)
def test_numeric_keys_continue_at_their_step(con, times, expected_times):
    train_series(con, [1, 3, 2, 4], times=times)
    assert query_forecast(con, 2, "$TIME") == pytest.approx(expected_times, rel=1e-12)


def test_uneven_times_count_as_one_slice_each(con):
    (notice,) = train_series(con, [1, 3, 2, 4, 5], times=[1, 4, 7, 100, 102]).notices
    assert "not evenly spaced" in notice
    assert query_forecast(con, 2, "$TIME").tolist() == [105, 108]


@pytest.mark.parametrize("absent_row", [True, False])
@pytest.mark.parametrize("substitution", ["'Previous'", "'mean'", "-2.5"])
def test_gap_raises_unless_substituted(con, substitution, absent_row):
    values, times = (
        make_seasonal_series(40),
        pd.date_range("2020-01-25", periods=40, freq=pd.DateOffset(months=1)),
    )
    is_included = (np.arange(40) != 30) | (not absent_row)
    values_with_gap = np.where(np.arange(40) == 30, np.nan, values)[is_included]
    with pytest.raises(dmxlite.Error, match=r"no value at 2022-07-25[\s\S]*MISSING_VALUE_SUBSTITUTION"):
        train_series(con, values_with_gap, times=times[is_included])
    (notice,) = train_series(
        con, values_with_gap, f"MISSING_VALUE_SUBSTITUTION = {substitution}", times[is_included]
    ).notices
    assert "filled 1 gap" in notice
    values[30] = {"'Previous'": values[29], "'mean'": values[:30].mean(), "-2.5": -2.5}[substitution]
    train_series(con, values, times=times, name="whole")
    assert query_forecast(con, 5) == pytest.approx(query_forecast(con, 5, name="whole"))


def test_series_may_start_late_and_end_early(con):
    frame = make_sales_frame()
    create_and_train(con, "m", SALES_COLUMNS, ALGORITHM, frame.drop(range(50)))
    supports = fetch_rows(con, "SELECT ATTRIBUTE_NAME, NODE_SUPPORT FROM m.CONTENT WHERE NODE_TYPE = 27")
    assert supports == [
        ("North:Units", 10),
        ("North:Revenue", 10),
        ("South:Units", 60),
        ("South:Revenue", 60),
    ]
    create_and_train(con, "m", SALES_COLUMNS, ALGORITHM, frame.drop(59))
    next_months = [str(month)[:7] for (month,) in fetch_rows(con, "SELECT Month FROM m")]
    assert next_months == ["2024-12", "2025-01"]


def test_filter_excludes_series_and_all_null_series_forecasts_null(con):
    frame = make_sales_frame()
    create_and_train(con, "m", SALES_COLUMNS, ALGORITHM, frame, "WITH FILTER (Region = 'South')")
    assert fetch_column(con, "SELECT Region FROM m") == ["South"]
    frame["Revenue"] = frame["Revenue"].where(frame["Region"] == "South")
    assert "North:Revenue" in create_and_train(con, "m", SALES_COLUMNS, ALGORITHM, frame).notices[0]
    assert [row["Revenue"] is None for row in fetch_records(con, "SELECT Revenue FROM m")] == [True, False]


@pytest.mark.parametrize(
    ("times", "values", "message"),
    [
        ([1, 2, 2, 3], [1, 2, 3, 4], "the time 2 is repeated"),
        ([1, None, 3, 4], [1, 2, 3, 4], r"\[t\] is NULL in 1 row"),
        ([1], [5], "at least 2 times"),
        ([1, 2], [1e200, 1], "rescale"),
    ],
)
def test_invalid_cases_raise(con, times, values, message):
    with pytest.raises(dmxlite.Error, match=message):
        train_series(con, values, times=times)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["ARIMA", "ARTXP", "MIXED"])
@pytest.mark.parametrize(
    "values",
    [np.full(46, 7.1), np.zeros(46), np.arange(46) * 0.3 + 1e6, np.resize([1, 5, 2, 9], 46), np.full(11, 3)],
)
def test_noiseless_pattern_is_extrapolated_exactly(con, method, values):
    train_series(con, values[:-6], f"FORECAST_METHOD = '{method}'")
    assert query_forecast(con, 6) == pytest.approx(values[-6:], abs=1e-6)
    assert query_forecast(con, 6, "PredictStdev(y)") == pytest.approx(0, abs=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "parameters", ["", "ARIMA_AR_ORDER = 8, ARIMA_DIFFERENCE_ORDER = 2, PERIODICITY_HINT = '{2}'"]
)
@pytest.mark.parametrize("length", [2, 3, 4, 5, 7, 9, 13])
def test_short_series_gives_finite_forecasts(con, length, parameters):
    train_series(con, make_seasonal_series(length, period=2, seed=length), parameters)
    assert np.isfinite(query_forecast(con, 3) + query_forecast(con, 3, "PredictStdev(y)")).all()
    assert len(query_forecast(con, "-20, 1")) == 21


def test_forecast_is_equivariant_to_scale_and_offset(con):
    values = make_seasonal_series(80)
    train_series(con, values)
    for scale, offset in ((1e-9, 0), (1e30, 0), (1, 1e8)):
        train_series(con, values * scale + offset, name="other")
        assert (query_forecast(con, 12, name="other") - offset) / scale == pytest.approx(
            query_forecast(con, 12), rel=1e-5
        )


def test_negative_steps_are_out_of_sample_backtests(con):
    values = make_seasonal_series(70)
    train_series(con, values, "HISTORIC_MODEL_COUNT = 2, HISTORIC_MODEL_GAP = 4")
    expected = [np.nan] * 2
    for training_length in (62, 66):
        train_series(con, values[:training_length], name="shorter")
        expected += query_forecast(con, 4, name="shorter").tolist()
    np.testing.assert_allclose(query_forecast(con, "-10, 2"), [*expected, *query_forecast(con, 2)])
    np.testing.assert_allclose(query_forecast(con, "-7, -6"), expected[3:5])
    np.testing.assert_allclose(query_forecast(con, -3), expected[-3:])
    assert query_forecast(con, "-2, 1", "$TIME").tolist() == [69, 70, 71]
    train_series(con, values, "HISTORIC_MODEL_COUNT = 0")
    assert np.isnan(query_forecast(con, -2)).all()


def test_extend_returns_the_new_values_and_replace_forecasts_after_them(con):
    values = make_seasonal_series(75)
    train_series(con, values[:72])
    new = {"new": {"t": [3, 1, 2], "y": values[[74, 72, 73]]}}
    extended = query_forecast(con, 8, join=JOIN, parameters=new)
    assert extended[:3].tolist() == values[72:].tolist()
    assert query_forecast(con, 8, "$TIME", join=JOIN, parameters=new).tolist() == list(range(73, 81))
    stdevs = query_forecast(con, "3, 4", "PredictStdev(y)", join=JOIN, parameters=new)
    assert stdevs.tolist() == pytest.approx([0, query_forecast(con, 1, "PredictStdev(y)")[0]])
    replaced = query_forecast(con, "5, REPLACE_MODEL_CASES", join=JOIN, parameters=new)
    assert replaced == pytest.approx(extended[3:], rel=0.02)
    same, doubled = ({"new": {"y": values[:72] * factor}} for factor in (1, 2))
    assert query_forecast(con, "5, REPLACE_MODEL_CASES", join=JOIN, parameters=same) == pytest.approx(
        query_forecast(con, 5)
    )
    assert query_forecast(con, "5, REPLACE_MODEL_CASES", join=JOIN, parameters=doubled) == pytest.approx(
        2 * query_forecast(con, 5), rel=0.15
    )


def test_gaps_in_new_cases_are_forecast_or_substituted(con):
    train_series(con, make_seasonal_series(72))
    gap = query_forecast(con, 2, join=JOIN, parameters={"new": {"y": [150.0]}})[1]
    filled = query_forecast(con, 6, join=JOIN, parameters={"new": {"y": [150, gap, 170]}})
    for new in ({"y": [150, None, 170]}, {"t": [73, 75], "y": [150, 170]}):
        assert query_forecast(con, 6, join=JOIN, parameters={"new": new}) == pytest.approx(filled)
        with pytest.raises(dmxlite.Error, match="no value at step 2"):
            query_forecast(con, "6, REPLACE_MODEL_CASES", join=JOIN, parameters={"new": new})
    with pytest.raises(dmxlite.Error, match="the time 5 is repeated"):
        query_forecast(con, 6, join=JOIN, parameters={"new": {"t": [5, 5], "y": [1, 2]}})
    no_rows = {"new": pd.DataFrame({"t": [1], "y": [1.0]})[:0]}
    assert query_forecast(con, 6, join=JOIN, parameters=no_rows) == pytest.approx(query_forecast(con, 6))
    train_series(con, make_seasonal_series(72), "MISSING_VALUE_SUBSTITUTION = 'Previous'")
    actual = (
        query_forecast(
            con, "6, REPLACE_MODEL_CASES", join=JOIN, parameters={"new": {"y": [150, middle, 170]}}
        )
        for middle in (None, 150)
    )
    np.testing.assert_allclose(*actual)


def test_bounds_clamp_forecasts(con):
    train_series(con, make_seasonal_series(72))
    unclamped = query_forecast(con, 12)
    low, high = np.quantile(unclamped, [0.3, 0.7])
    train_series(
        con, make_seasonal_series(72), f"MINIMUM_SERIES_VALUE = {low}, MAXIMUM_SERIES_VALUE = {high}"
    )
    assert query_forecast(con, 12) == pytest.approx(np.clip(unclamped, low, high))


def test_blend_falls_back_to_arima_when_artxp_is_unstable(con):
    walk = np.cumsum(np.random.default_rng(3).normal(size=60))
    train_series(con, walk, "FORECAST_METHOD = 'ARTXP', INSTABILITY_SENSITIVITY = 0")
    noise = fetch_content(con, "m")["TS00000000"]["NODE_DISTRIBUTION"][0]["VARIANCE"]
    assert len(fetch_content(con, "m")["TS00000000"]["NODE_DISTRIBUTION"]) == 3  # the last value alone
    stable = noise * np.arange(1, 901) <= 9 * walk.var()
    assert stable[0] and not stable[-1] and not np.isnan(query_forecast(con, 900)).any()
    train_series(con, walk, "FORECAST_METHOD = 'ARTXP'")
    assert (np.isnan(query_forecast(con, 900)) == ~stable).all()
    train_series(con, walk, "PREDICTION_SMOOTHING = 0.001")
    train_series(con, walk, "FORECAST_METHOD = 'ARIMA'", name="alone")
    assert query_forecast(con, 900)[~stable] == pytest.approx(query_forecast(con, 900, name="alone")[~stable])
    assert (
        fetch_value(con, "SELECT FLATTENED (SELECT PredictNodeId(y) FROM Predict(y, 900, 900)) FROM m")
        == "TA00000000"
    )


@pytest.mark.parametrize("period", [3, 5, 7, 12, 30, 100])
def test_period_is_detected_without_a_hint(con, period):
    train_series(con, make_seasonal_series(period * 4 + 70, period, seed=period))
    assert query_periods(con) == [1, period]


def test_two_periods_are_detected_and_none_in_noise(con):
    train_series(
        con,
        make_seasonal_series(300, 7) + make_seasonal_series(300, 12, seed=1),
        "PERIODICITY_HINT = '{7, 12}'",
    )
    assert query_periods(con) == [1, 7, 12]
    train_series(
        con,
        make_seasonal_series(1400, 24) + make_seasonal_series(1400, 168, seed=1) / 5,
        times=pd.date_range("2024", periods=1400, freq="h"),
    )
    assert query_periods(con) == [1, 24, 168]
    noise = np.random.default_rng(0).normal(size=(40, 100))
    frame = {
        "k": np.arange(4000) // 100,
        "t": np.arange(4000) % 100,
        "y": np.r_[noise[:20], noise[20:].cumsum(1)].ravel(),
    }
    create_and_train(con, "m", f"k LONG KEY, {SINGLE_SERIES_COLUMNS}", ALGORITHM, frame)
    assert query_periods(con) == [1] * 40


def test_weak_period_needs_a_hint_or_high_sensitivity(con):
    weak_seasonal_values = np.random.default_rng(1).normal(size=120) + np.resize(
        [0.5, 0, -0.5, 0.4, -0.4], 120
    )
    actual = []
    for parameters in (
        "AUTO_DETECT_PERIODICITY = 0.2",
        "AUTO_DETECT_PERIODICITY = 1",
        "AUTO_DETECT_PERIODICITY = 0, PERIODICITY_HINT = '{5}'",
    ):
        train_series(con, weak_seasonal_values, parameters)
        actual.append(5 in query_periods(con))
    assert actual == [False, True, True]
    assert (
        "{70} is not used"
        in train_series(con, weak_seasonal_values, "PERIODICITY_HINT = '{1, 70}'").notices[0]
    )


def test_a_stored_model_forecasts_the_same(tmp_path):
    query = "SELECT Region, PredictTimeSeries(Revenue, -2, 14) FROM m"
    with dmxlite.connect(tmp_path / "models.dmxdb") as con:
        create_and_train(
            con, "m", SALES_COLUMNS, f"{ALGORITHM}(MISSING_VALUE_SUBSTITUTION = 0)", make_sales_frame()
        )
        before = fetch_rows(con, query), fetch_content(con, "m")
        con.execute("DELETE FROM MINING STRUCTURE m_Structure.CASES")
    with dmxlite.connect(tmp_path / "models.dmxdb") as con:
        assert (fetch_rows(con, query), fetch_content(con, "m")) == before
