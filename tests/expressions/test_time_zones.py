"""A zoned value is an instant, in expressions, in training and in prediction."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

import dmxlite
from support.queries import create_and_train, fetch_column, fetch_rows, fetch_value

BERLIN, TOKYO = ZoneInfo("Europe/Berlin"), ZoneInfo("Asia/Tokyo")
# Berlin repeats 02:00 to 03:00 on October 27.
HOURS = [datetime(2024, 10, 25, tzinfo=UTC) + timedelta(hours=index) for index in range(99)]
LABELS = ["early"] * 50 + ["late"] * 49
SERIES = "At DATE KEY TIME, y DOUBLE CONTINUOUS PREDICT"


def convert_zone(times, zone):
    return [time.astimezone(zone) for time in times]


def format_times(times, zone):
    return [time.isoformat() for time in convert_zone(times, zone)]


def get_utc_column(con, query, parameters=None):
    return convert_zone(fetch_column(con, query, parameters), UTC)


@pytest.mark.parametrize(
    "condition",
    [
        "a = b",
        "a = @instant",
        "a IN (@instant)",
        "a = '2024-10-27T01:00:00Z'",
        "b = CDate('2024-10-26 20:00-05:00')",
        "b = '2024-10-27 10:00'",
        "a BETWEEN b AND '2024-10-27 03:00+02:00'",
        "a - b = 0",
        "DateDiff('h', a, b) = 0",
        "DateDiff('n', DateAdd('h', -1, a), b) = 60",
        "DateAdd('d', 1, b) = b + 1",
        "IIf(FALSE, a, b) = a",
        "Hour(a) = 2 AND Hour(b) = 10",
    ],
)
def test_expression_compares_instants(con, condition):
    instant = datetime(2024, 10, 27, 1, tzinfo=UTC)
    frame = {"a": convert_zone([instant], BERLIN), "b": convert_zone([instant], TOKYO)}
    assert fetch_value(con, f"SELECT {condition} FROM @t", {"t": frame, "instant": instant}) is True


@pytest.mark.parametrize("zone", [TOKYO, ZoneInfo("America/Denver")])
def test_now_is_an_instant_beside_a_zoned_value(con, zone):
    query = "SELECT At > DateAdd('h', -1, Now()), DateAdd('h', 1, Now()) > At FROM @t"
    assert fetch_rows(con, query, {"t": {"At": [datetime.now(zone)]}}) == [(True, True)]


@pytest.mark.parametrize("content", ["CONTINUOUS", "DISCRETIZED", "DISCRETE"])
@pytest.mark.parametrize("make_times", [convert_zone, format_times])
def test_stored_model_converts_to_its_time_zone(tmp_path, content, make_times):
    query = "SELECT PredictProbability(y, 'late') FROM m NATURAL PREDICTION JOIN @t AS t"
    with dmxlite.connect(tmp_path / "models.dmdb") as con:
        cases = {"At": make_times(HOURS, BERLIN), "y": LABELS}
        create_and_train(
            con, "m", f"At DATE {content}, y TEXT DISCRETE PREDICT", "Logistic_Regression", cases
        )
        expected = fetch_column(con, query, {"t": cases})
        assert expected[0] < expected[-1]
    with dmxlite.connect(tmp_path / "models.dmdb") as con:
        for times in (convert_zone(HOURS, TOKYO), format_times(HOURS, TOKYO), format_times(HOURS, UTC)):
            assert fetch_column(con, query, {"t": {"At": times}}) == expected
        assert fetch_column(con, query, {"t": {"At": [datetime(2024, 10, 25, 2)]}}) == expected[:1]
        assert get_utc_column(con, "SELECT At FROM m_Structure.CASES") == HOURS


def test_model_without_a_time_zone_reads_local_times(con):
    local_times = [time.replace(tzinfo=None) for time in convert_zone(HOURS, BERLIN)]
    columns = "At DATE CONTINUOUS, y TEXT DISCRETE PREDICT"
    create_and_train(con, "m", columns, "Logistic_Regression", {"At": local_times, "y": LABELS})
    query = "SELECT PredictProbability(y) FROM m NATURAL PREDICTION JOIN @t AS t"
    expected = fetch_column(con, query, {"t": {"At": local_times}})
    for make_times in (convert_zone, format_times):
        assert fetch_column(con, query, {"t": {"At": make_times(HOURS, BERLIN)}}) == expected


def test_filter_keeps_the_offset(con):
    cases = {"At": convert_zone(HOURS, BERLIN), "y": LABELS}
    options = "WITH DRILLTHROUGH, FILTER(At < '2024-10-25 12:00+09:00')"
    create_and_train(
        con, "m", "At DATE CONTINUOUS, y TEXT DISCRETE PREDICT", "Decision_Trees", cases, options
    )
    assert get_utc_column(con, "SELECT At FROM m.CASES") == HOURS[:3]


def test_predicted_date_is_an_instant(con):
    cases = {"x": LABELS, "At": convert_zone([HOURS[0]] * 50 + [HOURS[-1]] * 49, TOKYO)}
    create_and_train(con, "m", "x TEXT DISCRETE, At DATE DISCRETE PREDICT", "Naive_Bayes", cases)
    query = "SELECT At, PredictProbability(At, @at) FROM m NATURAL PREDICTION JOIN (SELECT 'late' AS x) AS t"
    ((predicted, probability),) = fetch_rows(con, query, {"at": HOURS[-1]})
    assert predicted == HOURS[-1] and probability > 0.9


@pytest.mark.parametrize("make_times", [convert_zone, format_times])
def test_hourly_series_crosses_a_clock_change(con, make_times):
    create_and_train(
        con, "m", SERIES, "Time_Series", {"At": make_times(HOURS[:96], BERLIN), "y": list(range(96))}
    )
    assert get_utc_column(con, "SELECT FLATTENED PredictTimeSeries(y, 3) FROM m") == HOURS[96:]
    query = "SELECT FLATTENED PredictTimeSeries(y, 2, 2, EXTEND_MODEL_CASES) FROM m NATURAL PREDICTION JOIN @t AS t"
    result = con.execute(query, {"t": {"At": make_times(HOURS[96:97], TOKYO), "y": [96]}})
    assert result.fetchall()[0][0] == HOURS[97] and not result.notices


@pytest.mark.parametrize("make_times", [convert_zone, format_times])
def test_daily_series_stays_at_local_midnight(con, make_times):
    days = [datetime(2024, 10, 1, tzinfo=BERLIN) + timedelta(days=index) for index in range(40)]
    result = create_and_train(
        con, "m", SERIES, "Time_Series", {"At": make_times(days, BERLIN), "y": list(range(40))}
    )
    (time,) = fetch_column(con, "SELECT FLATTENED PredictTimeSeries(y) FROM m")
    assert time.replace(tzinfo=None) == datetime(2024, 11, 10) and not result.notices


def test_nested_time_key_and_shape_key_are_instants(con):
    con.execute(f"CREATE MINING MODEL m (Start DATE KEY, T TABLE ({SERIES})) USING Time_Series")
    parents = {"Start": convert_zone(HOURS[:1], TOKYO)}
    children = {"Start": HOURS[:1] * 96, "At": convert_zone(HOURS[:96], BERLIN), "y": list(range(96))}
    con.execute(
        "INSERT INTO m FROM SHAPE {@parents} APPEND ({@children} RELATE Start TO Start) AS T",
        {"parents": parents, "children": children},
    )
    assert get_utc_column(con, "SELECT FLATTENED PredictTimeSeries(T, 3) FROM m") == HOURS[96:]


def test_list_of_mixed_dates_loses_nothing(con):
    noon = datetime(2024, 5, 1, 12)
    query = "SELECT At FROM @t"
    assert fetch_column(con, query, {"t": {"At": [date(2024, 5, 1), None, noon]}}) == [
        datetime(2024, 5, 1),
        None,
        noon,
    ]
    zoned = noon.replace(tzinfo=TOKYO)
    assert fetch_column(con, query, {"t": {"At": [noon, zoned]}}) == [zoned, zoned]


def test_nested_keys_in_a_repeated_hour_stay_distinct(con):
    keys = convert_zone(HOURS[48:50], BERLIN)
    cases = {"Id": [1, 2], "T": [[{"At": key} for key in keys]] * 2}
    create_and_train(con, "m", "Id LONG KEY, T TABLE PREDICT (At DATE KEY)", "Association_Rules", cases)
    query = "SELECT FLATTENED PredictAssociation(T, 1) FROM m NATURAL PREDICTION JOIN @t AS t"
    for input_time, expected in (HOURS[48:50], HOURS[49:47:-1]):
        assert get_utc_column(con, query, {"t": {"T": [[{"At": input_time}]]}}) == [expected]
