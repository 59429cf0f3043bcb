"""Forms and functions that scripts written for SSAS use."""

from datetime import datetime

import pytest

import dmxlite
from support.queries import create_and_train, fetch_column, fetch_rows

VALUES = {
    "VBA.Left('abc', 1)": "a", "VBAMDX!Abs(-1)": 1, "Sgn(TRUE)": -1, "Year(43894)": 2020, "DatePart('m', 43894)": 3,
    "CDate('March 4, 2020')": datetime(2020, 3, 4), "Month('4-Mar-20')": 3, "Year(NULL)": None,
    "DateValue('2020-03-04 10:00')": datetime(2020, 3, 4), "IsDate('2020-02-30')": False, "IsDate('3/4/2020')": True,
    "IsDate(5)": False, "MonthName(3)": "March", "WeekdayName(1, TRUE)": "Sun", "Str(5)": " 5", "Str(-0.5)": "-.5",
    "CSng(16777217)": 16777216, "CCur(1.23456)": 1.2346, "FormatNumber(1234.5)": "1,234.50",
    "FormatNumber(1234.5, 0)": "1,235", "FormatPercent(0.256, 1)": "25.6%", "Format(43894, 'yyyy-mm-dd')": "2020-03-04",
    "Format(CDate('2020-03-04'), '0')": "43894", "Format(CDate('2020-03-04'), 'ww')": "10",
    "Format(CDate('2022-01-02'), 'ww')": "2", "Format(CDate('2020-03-04'), 'ddddd')": "3/4/2020",
    "Format(CDate('2020-03-04 15:00'), 'c')": "3/4/2020 3:00:00 PM", "Format(TRUE, '0')": "-1",
    "Excel!RoundUp(1.1, 1)": 1.1, "Excel!RoundUp(-3.14159, 2)": -3.15, "Excel!RoundUp(31415.9, -2)": 31500,
    "Excel!RoundDown(4.35, 2)": 4.35, "Excel!RoundDown(76.9)": 76, "Excel!Log10(1000)": 3, "Round(Excel!Pi(), 2)": 3.14,
    "Mod(17, 5)": 2, "Mod(-3, 2)": 1, "Coalesce(NULL, NULL, 'a', 'b')": "a", "Coalesce(1, 2.5)": 1,
}  # fmt: skip


def test_functions(con):
    (actual,) = fetch_rows(con, "SELECT " + ", ".join(VALUES))
    assert dict(zip(VALUES, actual, strict=True)) == VALUES


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("Format(0.25, 'P')", "no pattern 'P'"),
        ("Format(5, 'F2')", "no pattern 'F2'"),
        ("Format('ab', '@@@@')", "no pattern"),
        ("Year('soon')", "'soon' is not a DATE"),
        ("MonthName(0)", "has no value"),
    ],
)
def test_an_undefined_call_is_an_error(con, call, message):
    with pytest.raises(dmxlite.Error, match=message):
        con.execute(f"SELECT {call}")


def test_rnd_is_drawn_for_each_row(con):
    con.register("t", {"a": list(range(1000))})
    drawn = fetch_column(con, "SELECT VBA![Rnd]() AS r FROM t ORDER BY r")
    assert drawn == sorted(set(drawn)) and 0 <= drawn[0] < drawn[-1] < 1


@pytest.fixture
def model(con):
    cases = {"Size": ["s", "l"] * 10, "Städte": ["y", "n"] * 10}
    create_and_train(
        con, "Buyers", "Size TEXT DISCRETE, [Städte] TEXT DISCRETE PREDICT", "Naive_Bayes", cases
    )
    return con


def test_a_model_takes_an_alias(model):
    query = """SELECT M.[Städte], t.x FROM Buyers AS m
        PREDICTION JOIN (SELECT m.Size AS x FROM Buyers_data AS m) AS t ON t.x = m.Size
        WHERE PredictProbability(m.[Städte], 'n') > 0.5"""
    assert fetch_rows(model, query) == [("n", "l")] * 10
    with pytest.raises(dmxlite.ParseError, match="both the model and the source"):
        model.execute("SELECT 1 FROM Buyers AS t NATURAL PREDICTION JOIN Buyers_data AS t")


def test_a_misspelled_natural_is_not_an_alias(model):
    with pytest.raises(dmxlite.ParseError):
        model.execute("SELECT 1 FROM Buyers NATRAL PREDICTION JOIN Buyers_data")


def test_systemrestrictschema_filters_a_rowset(model):
    query = """SELECT COLUMN_NAME FROM SYSTEMRESTRICTSCHEMA(
        $SYSTEM.DMSCHEMA_MINING_COLUMNS, [MODEL_NAME] = 'Buyers', COLUMN_NAME = 'size')"""
    assert fetch_column(model, query) == ["Size"]


def test_names_match_however_their_accents_are_stored(model):
    model.register("mac", {"Size": ["s"], "Sta\u0308dte": ["y"]})
    assert fetch_rows(
        model, "SELECT [Sta\u0308dte], t.[Städte] FROM Buyers NATURAL PREDICTION JOIN mac AS t"
    ) == [("y", "y")]


def test_values_match_however_their_accents_are_stored(con, tmp_path):
    (tmp_path / "towns.csv").write_text(
        "Town,n\nZürich,1\nZu\u0308rich,2\nZU\u0308RICH,3\nZurich,4\n", "utf-8"
    )
    con.execute("CREATE DATA SOURCE Files FROM @folder", {"folder": str(tmp_path)})
    con.register("towns", con.execute("SELECT * FROM OPENQUERY(Files, 'SELECT * FROM towns')").to_arrow())
    for condition in ("= 'Zürich'", "= 'Zu\u0308rich'", "IN ('zürich')", "LIKE 'Zü%'", "LIKE 'Zu\u0308_ich'"):
        assert fetch_column(con, f"SELECT n FROM towns WHERE Town {condition}") == [1, 2, 3]
    grouped = "SELECT SUM(n) AS total FROM towns GROUP BY Town ORDER BY total"
    assert (
        fetch_column(con, grouped)
        == fetch_column(con, f"SELECT * FROM OPENQUERY(Files, '{grouped}')")
        == [4, 6]
    )
    con.execute("CREATE MINING MODEL m (Town TEXT DISCRETE) USING Clustering; INSERT INTO m FROM towns")
    assert fetch_column(con, "SELECT DISTINCT Town FROM m") == [None, "Zürich", "Zurich"]


def test_buckets_with_empty_parentheses_and_the_probability_of_the_cluster(con):
    create_and_train(
        con,
        "m",
        "x DOUBLE DISCRETIZED(), y DOUBLE CONTINUOUS",
        "Clustering",
        {"x": range(50), "y": range(50)},
    )
    query = "SELECT PredictProbability(Cluster()), ClusterProbability() FROM m NATURAL PREDICTION JOIN m_data"
    assert all(first == second for first, second in fetch_rows(con, query))


def test_an_explanation_of_a_named_state(model):
    query = """SELECT FLATTENED (SELECT $CONTRIBUTION FROM PredictExplanation([Städte], {})) FROM Buyers
        NATURAL PREDICTION JOIN (SELECT 's' AS Size UNION SELECT 'l') AS t"""
    (first, second), for_yes = (
        fetch_column(model, query.format("1")),
        fetch_column(model, query.format("1, 'y'")),
    )
    assert first > 0 and for_yes == pytest.approx([first, -second])
    assert len(fetch_column(model, query.format("NULL, 'y'"))) == 4
    with pytest.raises(dmxlite.ProgrammingError, match="has no state 'maybe'"):
        model.execute(query.format("1, 'maybe'"))
