"""CAST, %, the SQL functions and aggregates, and SUMMARIZE."""

import re
import statistics
from datetime import datetime

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import dmxlite
from dmxlite.common.arrays import BATCH_ROWS
from dmxlite.expressions.calls import list_functions
from dmxlite.expressions.function_hints import EQUIVALENTS
from dmxlite.syntax.nodes import AGGREGATES
from support.queries import approx_row, fetch_column, fetch_records, fetch_rows, fetch_value


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("CAST(-2.7 AS LONG)", -2), ("cast('9007199254740993' as bigint)", 2**53 + 1), ("CAST(TRUE AS INT)", 1),
        ("CAST(3 AS DOUBLE)", 3.0), ("CAST(2.675 AS DECIMAL(5, 2))", 2.68), ("CAST(2.5 AS NUMERIC(5))", 3.0),
        ("CAST(12.5 AS TEXT)", "12.5"), ("CAST('Zoë K' AS VARCHAR(3))", "Zoë"), ("CAST(1 AS nvarchar(max))", "1"),
        ("CAST(5 AS BIT)", True), ("CAST('no' AS BOOLEAN)", False), ("CAST(NULL AS DATE)", None),
        ("CAST('2024-02-29 10:30' AS DATE)", datetime(2024, 2, 29)), ("CAST(NULL AS TEXT)", None),
        ("CAST('2024-02-29 10:30' AS DATETIME)", datetime(2024, 2, 29, 10, 30)),
        ("NULLIF('Ab ', 'aB')", None), ("NULLIF(1, 2)", 1), ("NULLIF(1, NULL)", 1),
        ("ISNULL(NULL, 'x')", "x"), ("ISNULL(2, 3)", 2), ("IsNull(NULL)", True),
        ("UPPER('zoë')", "ZOË"), ("LOWER('ZOË')", "zoë"), ("FLOOR(-1.5)", -2.0), ("CEILING(1.2)", 2.0),
        ("CEILING(9007199254740993)", 2**53 + 1), ("FLOOR(NULL)", None),
        ("-7 % 3", -1), ("7 % -3", 1), ("7.5 % 2", 1.5), ("7 % 0", None), ("NULL % 2", None), ("1 + 2 * 7 % 4", 3),
        ("9007199254740993 % 2", 1), ("(-9223372036854775807 - 1) % -1", 0),
    ],
)  # fmt: skip
def test_scalar_value_and_type(con, expression, expected):
    actual = fetch_value(con, f"SELECT {expression}")
    assert (actual, type(actual)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("CAST('abc' AS LONG)", "is not a LONG"),
        ("CAST(1e30 AS LONG)", "is not a LONG"),
        ("CAST(x AS BLOB)", "CAST has no type 'BLOB'"),
        ("CAST(x AS FLOAT(24))", "FLOAT takes no length"),
        ("UPPER(x AS TEXT)", "only CAST takes AS"),
        ("QUANTILE(x, 1.5)", "fraction must be from 0 to 1, got 1.5"),
        ("QUANTILE(x, x)", "is not a value"),
        ("QUANTILE(x)", "needs more arguments"),
        ("MEDIAN(Now())", "MEDIAN needs numbers"),
        ("Now() % 2", "dates do not take %"),
    ],
)
def test_invalid_call(con, expression, message):
    with pytest.raises(dmxlite.Error, match=message):
        con.execute(f"SELECT {expression} FROM (SELECT 1 AS x)")


def test_aggregates_match_duckdb_across_batches(con):
    generator, size = np.random.default_rng(0), BATCH_ROWS + 500
    groups = np.r_[0, 1, 1, generator.integers(2, 9, size - 4), 9]
    is_null = (generator.random(size) < 0.1) & (groups > 1) | (groups == 9)
    table = pa.table({"g": groups, "x": pa.array(generator.integers(-99, 99, size), mask=is_null)})
    con.register("t", table)
    query = """SELECT g, {}(x), {}(x), MEDIAN(x), {}(x, 0.9), COUNT(DISTINCT x), AVG(x), MEDIAN(DISTINCT x), SUM(x % 7)
        FROM t GROUP BY g ORDER BY g"""
    with duckdb.connect() as database:
        database.register("t", table)
        expected = database.execute(query.format("stddev", "variance", "quantile_cont")).fetchall()
    assert fetch_rows(con, query.format("STDEV", "VAR", "QUANTILE")) == list(map(approx_row, expected))


def test_aggregates_of_no_rows_large_offsets_and_nested_tables(con):
    values = [1e12 + step for step in (0.25, 0.5, 2)]
    con.register("t", pa.table({"x": values, "items": [[{"v": 1}, {"v": 4}], [], [{"v": 7}]]}))
    assert fetch_rows(con, "SELECT STDEV(x), MEDIAN(x) FROM t WHERE x < 0") == [(None, None)]
    assert fetch_value(con, "SELECT VAR(x) FROM t") == pytest.approx(statistics.variance(values), rel=1e-12)
    assert [fetch_value(con, "SELECT QUANTILE(x, @p) FROM t", {"p": p}) for p in (0, 1)] == values[::2]
    assert fetch_column(con, "SELECT FLATTENED (SELECT MEDIAN(v) FROM items) FROM t") == [2.5, None, 7.0]


def test_new_words_remain_names(con):
    con.register("summarize", pa.table({"cast": [1], "median": [2]}))
    assert fetch_rows(con, "SELECT cast var, median summarize FROM summarize summarize") == [(1, 2)]
    assert (
        len(fetch_rows(con, "SELECT * FROM SHAPE {summarize} APPEND ({summarize} RELATE cast TO cast) AS n"))
        == 1
    )


def test_an_unknown_function_names_its_equivalent(con):
    with pytest.raises(dmxlite.ProgrammingError) as caught:
        con.execute("SELECT SUBSTRING('abc', 1, 2)")
    assert caught.value.hint == "write Mid(text, start, length)"
    names = {function.name.lower() for function in list_functions()} | AGGREGATES
    assert names.isdisjoint(EQUIVALENTS)
    assert {name.lower() for text in EQUIVALENTS.values() for name in re.findall(r"(\w+)\(", text)} <= names


def test_summarize_has_a_row_per_column(con, tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("Age,City,Joined\n1,oslo,2024-01-02\n2,Oslo,\n10,Zug,2023-05-06\n,bern,\n")
    age, city, joined = fetch_rows(con, "SUMMARIZE @path", {"path": path})
    assert age == approx_row(
        ("Age", "LONG", 3, 1, 3, "1", "10", 13 / 3, statistics.stdev([1, 2, 10]), 1.5, 2.0, 6.0)
    )
    assert city == ("City", "TEXT", 4, 0, 3, "bern", "Zug", *[None] * 5)
    assert joined[:7] == ("Joined", "DATE", 2, 2, 2, "2023-05-06", "2024-01-02")
    assert fetch_column(con, "SELECT Column FROM (SUMMARIZE @path) WHERE Nulls > 0", {"path": path}) == [
        "Age",
        "Joined",
    ]


def test_summarize_nested_empty_and_boolean_columns(con):
    con.register("t", pa.table({"items": [[{"v": 1}]], "x": [float("nan")], "flag": [True]}))
    summaries = [(row["Type"], row["Count"], row["Unique"]) for row in fetch_records(con, "SUMMARIZE t")]
    assert summaries == [("TABLE", 1, None), ("DOUBLE", 0, 0), ("BOOLEAN", 1, 1)]
    assert fetch_records(con, "SUMMARIZE (SELECT flag FROM t WHERE NOT flag)")[0]["Count"] == 0
