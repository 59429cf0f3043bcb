"""CREATE MINING MODEL m PREDICT target FROM source."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest

import dmxlite
from support.queries import fetch_content, fetch_rows, fetch_value

COLUMNS_QUERY = "SELECT COLUMN_NAME, DATA_TYPE, CONTENT_TYPE FROM $SYSTEM.DMSCHEMA_MINING_COLUMNS"
LONG, DOUBLE, TEXT = 20, 5, 130


@pytest.fixture
def calls(con):
    rng, row_count = np.random.default_rng(0), 300
    minutes = rng.integers(0, 10_000, row_count)
    frame = {
        "CallId": rng.permutation(row_count) * 7,
        "Row": np.arange(row_count),
        "Comment": [f"said {n}" for n in rng.integers(0, 1000, row_count)],
        "Plan": rng.choice(["basic", "full"], row_count),
        "Minutes": minutes,
        "Lines": rng.integers(1, 4, row_count),
        "Unused": [None] * row_count,
        "Bill": minutes // 3 + rng.integers(0, 9, row_count),
        "Churn": (minutes > 5000).astype(int),
    }
    con.register("calls", frame)
    return con


def test_notices_list_selected_and_excluded_columns(calls):
    result = calls.execute(
        "CREATE MINING MODEL m PREDICT churn FROM calls USING Naive_Bayes WITH HOLDOUT (10 PERCENT)"
    )
    assert fetch_rows(calls, COLUMNS_QUERY) == [
        ("CallId", LONG, "KEY"),
        ("Plan", TEXT, "DISCRETE"),
        ("Minutes", DOUBLE, "DISCRETIZED(AUTOMATIC, 5)"),
        ("Lines", LONG, "DISCRETE"),
        ("Bill", DOUBLE, "DISCRETIZED(AUTOMATIC, 5)"),
        ("Churn", LONG, "DISCRETE"),
    ]
    assert "[Churn] LONG DISCRETE PREDICT" in result.notices[0]
    assert (
        result.notices[1]
        == "columns left out: [Row] (an identifier), [Comment] (free text or an identifier), [Unused] (empty)"
    )
    assert fetch_content(calls, "m")["0"]["NODE_SUPPORT"] == 270


def test_integer_target_is_estimated_without_rounding(calls):
    calls.execute("CREATE MINING MODEL m PREDICT Bill FROM calls USING Linear_Regression")
    assert ("Bill", DOUBLE, "CONTINUOUS") in fetch_rows(calls, COLUMNS_QUERY)
    estimate = fetch_value(calls, "SELECT Bill FROM m NATURAL PREDICTION JOIN (SELECT 300.5 AS Minutes) t")
    assert estimate == pytest.approx(104, abs=2) and not estimate.is_integer()


def test_source_becomes_the_stored_binding(calls):
    calls.execute(
        "CREATE MINING MODEL m PREDICT Churn FROM (SELECT * FROM calls WHERE Row < @n) -- few\nUSING Naive_Bayes",
        {"n": 99},
    )
    original_content = fetch_content(calls, "m")
    calls.execute("DELETE FROM m_Structure; INSERT INTO m")
    assert fetch_content(calls, "m") == original_content
    assert original_content["0"]["NODE_SUPPORT"] == 99


def test_a_nested_table_is_keyed_by_its_item(con):
    con.register("orders", {"Number": ["a", "b", "c"], "Shop": ["x", "x", "y"]})
    con.register(
        "lines", {"Number": list("aabc"), "Line": [1, 2, 1, 1], "Item": ["tea", "jam", "tea", "jam"]}
    )
    con.execute(
        "CREATE MINING MODEL m PREDICT Items FROM SHAPE {orders} APPEND ({lines} RELATE Number TO Number) AS Items USING Naive_Bayes"
    )
    assert [row[0::2] for row in fetch_rows(con, COLUMNS_QUERY)] == [
        ("Number", "KEY"),
        ("Shop", "DISCRETE"),
        ("Items", None),
        ("Item", "KEY"),
    ]


def test_misspelled_target_gets_a_suggestion(calls):
    with pytest.raises(dmxlite.ProgrammingError, match=r"did you mean \[Churn\]"):
        calls.execute("CREATE MINING MODEL m PREDICT Chrun FROM calls USING Naive_Bayes")


def test_creation_statements_recreate_their_objects(con):
    con.execute(
        """CREATE MINING STRUCTURE [s]]] (k LONG KEY, a DOUBLE NORMAL NOT NULL DISCRETIZED(CLUSTERS, 3), b TEXT ORDERED,
            c TEXT DISCRETE RELATED TO b, d DATE CONTINUOUS, t TABLE (i TEXT KEY, q LONG DISCRETE))
            WITH HOLDOUT (12.5 PERCENT OR 10 CASES) REPEATABLE(7);
        ALTER MINING STRUCTURE [s]]] ADD MINING MODEL x (k, a AS [z z], b PREDICT_ONLY, d MODEL_EXISTENCE_ONLY,
            t AS u PREDICT (i) WITH FILTER(q IN (1, @q))) USING Naive_Bayes(MAXIMUM_STATES = 9)
            WITH FILTER(d > '2020-01-02' AND EXISTS (SELECT * FROM t WHERE i = 'it''s'));
        CREATE SESSION MINING MODEL y (a DOUBLE CONTINUOUS REGRESSOR, b DOUBLE CONTINUOUS PREDICT)
            USING Linear_Regression(FORCE_REGRESSOR = '[a]') WITH DRILLTHROUGH WITH HOLDOUT (5 CASES)""",
        {"q": 2},
    )
    structure = "SELECT TOP 1 CREATION_STATEMENT FROM $SYSTEM.DMSCHEMA_MINING_STRUCTURES"
    models = "SELECT CREATION_STATEMENT, FILTER, MINING_PARAMETERS FROM $SYSTEM.DMSCHEMA_MINING_MODELS"
    queries = [
        structure,
        models,
        *(f"SELECT * FROM $SYSTEM.DMSCHEMA_MINING_{name}COLUMNS" for name in ("", "STRUCTURE_")),
    ]
    with dmxlite.connect() as other:
        other.execute(";".join(row[0] for query in (structure, models) for row in fetch_rows(con, query)))
        assert [fetch_rows(other, query) for query in queries] == [
            fetch_rows(con, query) for query in queries
        ]
    assert "FILTER([q] = 1 OR [q] = 2)" in fetch_rows(con, models)[0][0]


def test_amounts_and_percentages_are_numbers(con, tmp_path):
    lines = [f'"${1000 + 50 * n:,}.00",{n}%,{n % 3}%-{n}%' for n in range(40)]
    (tmp_path / "t.csv").write_text("\n".join(["Fee,Rate,Band", *lines]))
    con.execute(f"CREATE MINING MODEL m PREDICT Fee FROM '{tmp_path}/t.csv' USING Linear_Regression")
    assert fetch_rows(con, COLUMNS_QUERY) == [("Fee", DOUBLE, "CONTINUOUS"), ("Rate", DOUBLE, "CONTINUOUS")]
    query = "SELECT Fee FROM m NATURAL PREDICTION JOIN (SELECT 0.1 AS Rate) AS t"
    assert fetch_value(con, query) == pytest.approx(1500, rel=1e-6)


def test_clusters_need_no_target(calls):
    calls.execute("CREATE MINING MODEL m FROM calls USING Microsoft_Clustering (CLUSTER_COUNT = 2)")
    assert fetch_value(calls, "SELECT COUNT(*) FROM m.CONTENT WHERE NODE_TYPE = 5") == 2
    with pytest.raises(dmxlite.ProgrammingError, match="PREDICT"):
        calls.execute("CREATE MINING MODEL n FROM calls USING Microsoft_Decision_Trees")


def test_order_lines_get_a_per_hint(con):
    con.register("lines", {"OrderId": np.repeat(np.arange(200), 2), "Item": ["tea", "jam"] * 200})
    with pytest.raises(dmxlite.ProgrammingError, match="a case per basket") as raised:
        con.execute("CREATE MINING MODEL m PREDICT Item FROM lines USING Association_Rules")
    clause = raised.value.hint.removeprefix("write ").partition(";")[0]
    con.execute(f"CREATE MINING MODEL m {clause} FROM lines USING Association_Rules")
    assert fetch_value(con, "SELECT MAX(NODE_SUPPORT) FROM m.CONTENT WHERE NODE_TYPE = 8") == 200


def test_zeros_and_ones_are_states(con):
    con.register("t", {"Senior": [0, 1] * 20, "Age": [20, 70, 30, 80] * 10})
    con.execute("CREATE MINING MODEL m FROM t USING Clustering")
    assert fetch_rows(con, COLUMNS_QUERY) == [("Senior", LONG, "DISCRETE"), ("Age", DOUBLE, "CONTINUOUS")]


@pytest.mark.parametrize(
    ("time_format", "expected_next_time"),
    [("{}-{:02}", datetime(2022, 1, 1)), ("{1}/{0}", datetime(2022, 1, 1)), ("{}{:02}", 202201)],
)
def test_the_time_of_a_series_may_be_a_month(con, tmp_path, time_format, expected_next_time):
    lines = [f"{time_format.format(2020 + index // 12, index % 12 + 1)},{index}" for index in range(24)]
    (tmp_path / "t.csv").write_text("\n".join(["Month,Units", *lines]))
    con.execute(f"CREATE MINING MODEL m PREDICT Units FROM '{tmp_path}/t.csv' USING Time_Series")
    assert fetch_rows(con, "SELECT FLATTENED PredictTimeSeries(Units, 1) FROM m")[0][0] == expected_next_time


def test_ambiguous_dates_require_date_order(con, tmp_path):
    (tmp_path / "t.csv").write_text("Month,Units\n01/02/2024,1\n01/03/2024,2\n01/04/2024,3\n")
    with pytest.raises(dmxlite.DataError, match="DATE_ORDER"):
        con.execute(f"CREATE MINING MODEL m PREDICT Units FROM '{tmp_path}/t.csv' USING Time_Series")


def test_high_cardinality_text_is_excluded(con):
    con.register(
        "t",
        {
            "Phone": [f"555-{index // 3}" for index in range(6000)],
            "a": ["x", "y"] * 3000,
            "b": ["p", "q"] * 3000,
        },
    )
    notices = con.execute("CREATE MINING MODEL m PREDICT b FROM t USING Naive_Bayes").notices
    assert "columns left out: [Phone] (free text or an identifier)" in notices


def test_notice_lists_non_numeric_values_of_a_numeric_column(con, tmp_path):
    lines = [f"{'?' if index == 1500 else index % 50},0{index % 40},{index % 2}" for index in range(2000)]
    (tmp_path / "t.csv").write_text("\n".join(["Power,Zip,Sold", *lines]))
    create = (
        f"CREATE OR REPLACE MINING MODEL m PREDICT Sold FROM '{tmp_path}/t.csv' {{}} USING Decision_Trees"
    )
    (notice,) = [text for text in con.execute(create.format("")).notices if "taken for text" in text]
    assert notice.startswith("[Power]") and "(MISSING = '?')" in notice
    con.execute(create.format("(MISSING = '?')"))
    assert fetch_rows(con, COLUMNS_QUERY)[:2] == [("Power", DOUBLE, "CONTINUOUS"), ("Zip", TEXT, "DISCRETE")]


def test_discretized_integer_column_accepts_a_fraction(con, calls):
    con.execute("CREATE MINING MODEL m PREDICT Churn FROM calls USING Naive_Bayes")
    assert (
        fetch_value(con, "SELECT Churn FROM m NATURAL PREDICTION JOIN (SELECT 9000.5 AS Minutes) AS t") == 1
    )


def infer_columns(con, frame, algorithm="Decision_Trees", source="@frame"):
    """Return the type and content of each column of a model that predicts y."""
    con.execute(
        f"CREATE OR REPLACE MINING MODEL m PREDICT y FROM {source} USING {algorithm}", {"frame": frame}
    )
    return {
        name: (data_type, content_type) for name, data_type, content_type in fetch_rows(con, COLUMNS_QUERY)
    }


ROW_COUNT = 600
CODES = np.arange(ROW_COUNT) % 30
BASE_COLUMNS = {"Noise": np.arange(ROW_COUNT) % 7 / 2, "y": np.where(CODES % 2, "odd", "even")}
KEY, NUMBER, CODE = (LONG, "KEY"), (DOUBLE, "CONTINUOUS"), (LONG, "DISCRETE")


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("Customer", np.arange(ROW_COUNT), KEY),
        ("Customer", np.arange(ROW_COUNT) + 11_000, KEY),
        ("customerid", np.arange(ROW_COUNT) * 3, KEY),
        ("TicketNo", np.arange(ROW_COUNT) * 3, KEY),
        ("Unnamed: 0", np.arange(ROW_COUNT) * 3, KEY),
        ("Paid", np.arange(ROW_COUNT) * 3, NUMBER),
        ("Day", np.arange(ROW_COUNT), NUMBER),
        ("DateKey", 20240101 + CODES, NUMBER),
        ("education_num", CODES, NUMBER),
        ("LinesOfCode", CODES, NUMBER),
        ("store_id", CODES, CODE),
        ("StoreNumber", CODES, CODE),
        ("ZIP", 98_000.0 + CODES, CODE),
        ("ZIP", 98_000 + np.arange(ROW_COUNT) * 3, None),
        ("Branch", pd.Categorical(CODES), CODE),
        ("Dose", pd.Categorical(CODES / 4), (DOUBLE, "DISCRETE")),
        ("Country", ["NZ"] * ROW_COUNT, None),
        ("Member", ["yes", None] * (ROW_COUNT // 2), (TEXT, "DISCRETE")),
        ("Fee", ["", *map(str, CODES[1:])], NUMBER),
        ("Fee", [f"{code + 1},250.5" for code in CODES], NUMBER),
        ("Fee", [str(index * 3) for index in range(ROW_COUNT)], NUMBER),
        ("Branch", CODES.astype(str), (TEXT, "DISCRETE")),
        ("Branch", ["", *(f"{code:03}" for code in CODES[1:])], (TEXT, "DISCRETE")),
        ("ZipCode", ["", *map(str, 98_000 + CODES[1:])], (TEXT, "DISCRETE")),
        ("Joined", pd.date_range("2020-01-01", periods=ROW_COUNT).astype(str), (7, "CONTINUOUS")),
    ],
    ids=lambda parameter: parameter if isinstance(parameter, str) else "",
)
def test_column_role_follows_its_name_and_values(con, name, values, expected):
    assert infer_columns(con, pd.DataFrame({name: values, **BASE_COLUMNS})).get(name) == expected


@pytest.mark.parametrize(("name", "first"), [("Year", 1990), ("Celsius", 5), ("Week", 1)])
def test_consecutive_quantity_is_a_regressor(con, name, first):
    values = np.arange(first, first + 30)
    assert infer_columns(con, {name: values, "y": values * 2.5}, "Linear_Regression")[name] == NUMBER
    query = f"SELECT y FROM m NATURAL PREDICTION JOIN (SELECT {first + 40} AS [{name}]) AS t"
    assert fetch_value(con, query) == pytest.approx((first + 40) * 2.5)


def test_code_is_not_a_regressor_and_is_a_class_as_target(con):
    frame = {"StoreId": CODES, "Size": CODES / 3, "y": CODES * 1.5}
    assert "StoreId" not in infer_columns(con, frame, "Linear_Regression")
    assert infer_columns(con, pd.DataFrame({"Size": CODES / 3, "y": pd.Categorical(CODES)}))["y"] == CODE


@pytest.mark.parametrize(
    "algorithm", ["Linear_Regression", "Decision_Trees", "Neural_Network", "Naive_Bayes"]
)
def test_model_without_an_input_is_an_error(con, algorithm):
    frame = {"n": np.arange(30), "Unit": ["kg"] * 30, "y": np.arange(30) * 1.5}
    with pytest.raises(
        dmxlite.ProgrammingError, match=r"no input column; \[n\] is the key.*\[Unit\] \(constant"
    ):
        infer_columns(con, frame, algorithm)
    assert not con.models().fetchall()


@pytest.mark.parametrize(("source", "blank"), [("@frame", " "), ("(SELECT * FROM @frame)", None)])
def test_numbers_in_text_train_and_predict(con, source, blank):
    fees = np.arange(100) * 1.25
    frame = {"Fee": [blank, *map(str, fees[1:])], "Day": ["2024-02-31"] * 100, "y": [None, *(fees[1:] * 2)]}
    assert infer_columns(con, frame, "Linear_Regression", source)["Fee"] == NUMBER
    estimates = fetch_rows(con, f"SELECT y FROM m NATURAL PREDICTION JOIN {source} AS t", {"frame": frame})
    assert np.ravel(estimates)[1:] == pytest.approx(fees[1:] * 2, rel=1e-3)


def test_key_of_a_shape_is_its_related_column(con):
    con.register("people", {"Income": [52, 31, 47], "Person": [30, 10, 20]})
    con.register("pets", {"Owner": [10, 20, 30, 30], "Pet": ["cat", "dog", "cat", "dog"]})
    columns = infer_columns(
        con, {"a": [1]}, source="SHAPE {people} APPEND ({pets} RELATE Person TO Owner) AS y"
    )
    assert (columns["Income"], columns["Person"]) == (NUMBER, KEY)


@pytest.mark.parametrize("name", ["OrderId", "InvoiceNo", "Transaction"])
@pytest.mark.parametrize("items", [["tea", "jam"], [7, 9]])
def test_order_lines_are_recognized_beside_a_line_key(con, name, items):
    frame = {"LineId": np.arange(60), name: np.repeat(np.arange(30), 2), "y": items * 30}
    with pytest.raises(dmxlite.ProgrammingError, match=rf"several rows for each \[{name}\]"):
        infer_columns(con, frame, "Association_Rules")


def test_adventure_works_order_lines_are_recognized(con, data):
    path = str(data / "adventureworks" / "vAssocSeqLineItems.parquet")
    with pytest.raises(dmxlite.ProgrammingError, match=r"several rows for each \[OrderNumber\]"):
        con.execute("CREATE MINING MODEL m PREDICT Model FROM @path USING Association_Rules", {"path": path})


def test_numeric_code_names_the_series(con):
    frame = {
        "StoreId": np.repeat([4, 9], 12),
        "Year": np.tile(np.arange(2001, 2013), 2),
        "y": np.arange(24.0),
    }
    columns = infer_columns(con, frame, "Time_Series")
    assert (columns["StoreId"], columns["Year"]) == (KEY, (LONG, "KEY TIME"))
