"""TRANSFORM gives the model, predictions and measures of a source that holds the derived columns itself."""

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import dmxlite
from support.queries import fetch_column, fetch_rows

TRANSFORM = "TRANSFORM ((Total + 1) / Months AS Average, IIf(Average > 40, 'high', 'low') AS Band)"
COLUMNS = "Id LONG KEY, Months DOUBLE CONTINUOUS, Average DOUBLE CONTINUOUS, Band TEXT DISCRETE, Churn TEXT DISCRETE"
USING = "USING Microsoft_Logistic_Regression"


def generate_customers(seed, is_derived=False):
    generator = np.random.default_rng(seed)
    months, totals = generator.integers(0, 30, 300).tolist(), generator.uniform(0, 900, 300).round(2).tolist()
    averages = [(total + 1) / count if count else None for total, count in zip(totals, months, strict=True)]
    churn = ["Yes" if (average or 0) + generator.normal(0, 15) > 40 else "No" for average in averages]
    columns = {"Id": range(300), "Total": totals, "Months": months, "Churn": churn}
    if is_derived:
        columns |= {
            "Average": averages,
            "Band": ["high" if (value or 0) > 40 else "low" for value in averages],
        }
    return pa.table(columns)


def predict_churn(con, model, source, join="NATURAL PREDICTION JOIN", condition=""):
    return fetch_column(
        con, f"SELECT PredictProbability(Churn, 'Yes') FROM {model} {join} {source} AS t {condition}"
    )


@pytest.fixture
def con(tmp_path):
    """The model `m` derives its columns, and `expected` reads them from its source."""
    with dmxlite.connect(tmp_path / "catalog.dmdb") as connection:
        for name, seed in (("old", 0), ("new", 1)):
            connection.register(name, generate_customers(seed))
            connection.register(f"{name}_derived", generate_customers(seed, is_derived=True))
        connection.execute(f"""
            CREATE MINING MODEL m ({COLUMNS} PREDICT) {TRANSFORM} {USING};
            INSERT INTO m FROM old;
            CREATE MINING MODEL expected ({COLUMNS} PREDICT) {USING};
            INSERT INTO expected FROM old_derived""")
        yield connection


def test_stored_cases_hold_the_derived_values(con):
    query = "SELECT Id, Average, Band FROM "
    assert fetch_rows(con, query + "m_Structure.CASES") == fetch_rows(con, query + "old_derived")


@pytest.mark.parametrize(
    ("source", "join", "condition"),
    [
        ("new", "NATURAL PREDICTION JOIN", ""),
        ("(SELECT Months, Average, Band FROM new_derived)", "NATURAL PREDICTION JOIN", ""),
        ("(SELECT *, 0 AS Average FROM new)", "NATURAL PREDICTION JOIN", ""),
        ("(SELECT CStr(Total) AS total, Months FROM new)", "NATURAL PREDICTION JOIN", ""),
        ("(SELECT Total, Months AS Tenure FROM new)", "PREDICTION JOIN", "ON m.Months = t.Tenure"),
        (
            "(SELECT 0 AS Total, Months, Average AS a, Band AS b FROM new_derived)",
            "NATURAL PREDICTION JOIN",
            "ON m.Average = t.a AND m.Band = t.b",
        ),
    ],
)
def test_predictions_equal_those_from_precomputed_columns(con, source, join, condition):
    assert predict_churn(con, "m", source, join, condition) == pytest.approx(
        predict_churn(con, "expected", "new_derived")
    )


def test_star_omits_derived_columns_and_a_name_reads_them(con):
    result = con.execute("SELECT t.*, t.Average FROM m NATURAL PREDICTION JOIN new AS t")
    assert result.fetchall() == fetch_rows(con, "SELECT Id, Total, Months, Churn, Average FROM new_derived")
    assert result.notices == []


def test_a_singleton_is_told_only_of_inputs_that_it_lacks(con):
    query = "SELECT Churn FROM m NATURAL PREDICTION JOIN (SELECT {}) AS t"
    assert con.execute(query.format("500 AS Total, 2 AS Months")).notices == []
    assert "[Average] is derived from [Total]" in con.execute(query.format("2 AS Months")).notices[0]


def test_evaluation_derives_the_columns(con):
    assert fetch_rows(con, "CALL Evaluate(m) FROM new") == fetch_rows(
        con, "CALL Evaluate(expected) FROM new_derived"
    )


@pytest.mark.parametrize(
    "script",
    [
        "CREATE MINING MODEL c CLONE m",
        f"SELECT * INTO c {USING} FROM m",
        "EXPORT MINING MODEL m TO @backup; IMPORT FROM @backup AS c",
        f"""CREATE MINING STRUCTURE s ({COLUMNS}) {TRANSFORM};
        ALTER MINING STRUCTURE s ADD MINING MODEL c (Id, Months, Average AS Mean, Band, Churn PREDICT) {USING};
        INSERT INTO c FROM @csv; DELETE FROM s; INSERT INTO s""",
        f"CREATE MINING MODEL c ({COLUMNS} PREDICT) {TRANSFORM} {USING}; INSERT INTO c (Id, SKIP, Months, Churn) @csv",
        f"CREATE MINING MODEL c ({COLUMNS} PREDICT) {TRANSFORM} {USING}; INSERT INTO c (Id, Months, Churn, Band) FROM old",
    ],
)
def test_the_transform_is_stored_with_every_kind_of_model(con, tmp_path, script):
    pyarrow.csv.write_csv(generate_customers(0), tmp_path / "old.csv")
    con.execute(script, {"backup": tmp_path / "m.dmdb", "csv": tmp_path / "old.csv"})
    with dmxlite.connect(tmp_path / "catalog.dmdb") as reopened:
        reopened.register("new", generate_customers(1))
        assert predict_churn(reopened, "c", "new") == pytest.approx(
            predict_churn(con, "expected", "new_derived")
        )


def test_schema_recreates_the_transform(con):
    con.execute(
        f"CREATE MINING MODEL c ({COLUMNS} PREDICT) {TRANSFORM.replace(' AS Band', ' -- note\nAS Band')} {USING}"
    )
    definition = con.schema("c")
    con.execute(f"DROP MINING STRUCTURE c_Structure; {definition} INSERT INTO c FROM old")
    assert predict_churn(con, "c", "new") == predict_churn(con, "m", "new")


def test_the_one_line_create_infers_derived_columns(con):
    con.execute(f"CREATE MINING MODEL a PREDICT Churn FROM old {TRANSFORM} {USING}")
    con.execute(f"CREATE MINING MODEL b PREDICT Churn FROM old_derived {USING}")
    assert predict_churn(con, "a", "new") == pytest.approx(predict_churn(con, "b", "new_derived"))


def test_the_inputs_of_a_derived_target_are_left_out(con):
    con.execute(f"CREATE MINING MODEL a PREDICT Lost FROM old TRANSFORM (Churn = 'Yes' AS Lost) {USING}")
    assert [row[0] for row in con.columns("a")] == ["Id", "Total", "Months", "Lost"]
    assert dict(fetch_rows(con, "CALL Evaluate(a) FROM new"))["Cases"] == 300


def test_formatted_numbers_are_parsed_before_they_are_derived(con, tmp_path):
    path = tmp_path / "prices.csv"
    path.write_text(
        "Price,Count,Sold\n"
        + "".join(f"${index}.50,{index % 7 + 1},{'ab'[index % 2]}\n" for index in range(40))
    )
    con.execute(
        f"CREATE MINING MODEL a PREDICT Sold FROM @path TRANSFORM (Price * Count AS Cost) {USING}",
        {"path": path},
    )
    expected = [(index + 0.5) * (index % 7 + 1) for index in range(40)]
    assert fetch_column(con, "SELECT Cost FROM a_Structure.CASES") == expected
    assert (
        fetch_column(con, "SELECT t.Cost FROM a NATURAL PREDICTION JOIN @path AS t", {"path": path})
        == expected
    )


def test_a_forecast_derives_its_new_cases(con):
    con.register("sales", {"Week": range(1, 31), "Units": [10.0] * 30, "Price": [2.0] * 30})
    con.execute("""
        CREATE MINING MODEL f (Week LONG KEY TIME, Revenue DOUBLE CONTINUOUS PREDICT)
        TRANSFORM (Units * Price AS Revenue) USING Microsoft_Time_Series; INSERT INTO f FROM sales""")
    query = """SELECT FLATTENED PredictTimeSeries(Revenue, 1, 1, EXTEND_MODEL_CASES)
        FROM f NATURAL PREDICTION JOIN (SELECT 31 AS Week, {}) AS t"""
    assert fetch_rows(con, query.format("7 AS Units, 3 AS Price")) == fetch_rows(
        con, query.format("21 AS Revenue")
    )


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        ("Total * 2 AS Total", r"reads \[Total\] before"),
        ("b AS a, Total AS b", r"reads \[b\] before"),
        ("Total AS a, Months AS A", "twice"),
        ("Total / 2 AS Months", "already has a column"),
        ("Totl AS a", r"no column \[Totl\]"),
        ("SUM(Total) AS a", "one row"),
        ("(SELECT 1 AS x) AS a", "one row"),
        ("Total * @rate AS a", "no @parameter"),
        ("Total AS a0, " + ", ".join(f"a{index} + a{index} AS a{index + 1}" for index in range(40)), "limit"),
    ],
)
def test_an_invalid_transform_is_rejected(con, transform, message):
    with pytest.raises(dmxlite.ProgrammingError, match=message):
        con.execute(
            f"CREATE MINING MODEL a PREDICT Churn FROM old TRANSFORM ({transform}) {USING}", {"rate": 2}
        )


def test_an_undeclared_column_or_a_missing_input_fails_training(con):
    with pytest.raises(dmxlite.ProgrammingError, match=r"\[Other\] is not declared"):
        con.execute(f"CREATE MINING MODEL a ({COLUMNS} PREDICT) TRANSFORM (Total AS Other) {USING}")
    with pytest.raises(dmxlite.ProgrammingError, match=r"\[Average\] is derived from \[Total\]"):
        con.execute("INSERT OR REPLACE INTO m FROM (SELECT Id, Months, Churn FROM old)")


def test_pmml_is_rejected(con, tmp_path):
    with pytest.raises(dmxlite.NotSupportedError, match=r"\[Average\].*PMML"):
        con.execute("EXPORT MINING MODEL m TO @path", {"path": tmp_path / "m.pmml"})
