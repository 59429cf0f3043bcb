"""Joins, set operations, windows, common table expressions and subqueries, against SQLite."""

import random
import sqlite3
import statistics
import unicodedata
from collections import Counter
from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest

import dmxlite
from tests.support.queries import create_and_train, fetch_column, fetch_rows

KEYS = [None, "", "a", "A", "a  ", " a", "é", "É ", "e\u0301", "e", "b"]
WINDOWS = [
    "ROW_NUMBER() OVER (PARTITION BY k ORDER BY x DESC, id)",
    "RANK() OVER (ORDER BY k DESC), DENSE_RANK() OVER (PARTITION BY x ORDER BY k)",
    "NTILE(3) OVER (PARTITION BY k ORDER BY x, id), CUME_DIST() OVER (ORDER BY x)",
    "LAG(x) OVER (PARTITION BY k ORDER BY id), LEAD(k, 2, 'none') OVER (ORDER BY id)",
    "SUM(x) OVER (ORDER BY k), COUNT(*) OVER (), COUNT(k) OVER (PARTITION BY x)",
    "1 + AVG(x) OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING)",
    "MIN(k) OVER (PARTITION BY x), MAX(x) OVER (ORDER BY id ROWS 1 PRECEDING)",
    "FIRST_VALUE(k) OVER (PARTITION BY x ORDER BY id DESC), LAST_VALUE(x) OVER (ORDER BY id)",
]
QUERIES = [
    *(
        f"SELECT a.id, b.* FROM a {kind} JOIN b ON {condition}"
        for kind in ("", "LEFT", "RIGHT", "FULL OUTER")
        for condition in ("a.k = b.k", "b.k = a.k AND a.x = b.x", "a.k = b.k AND a.x < b.x", "a.k > b.k")
    ),
    "SELECT COUNT(*) FROM a CROSS JOIN b",
    "SELECT id, (SELECT COUNT(*) FROM a u WHERE u.k = a.k) FROM a",
    "SELECT id FROM a WHERE EXISTS (SELECT * FROM a u WHERE u.x = a.x + 1 AND u.k IN (SELECT k FROM a v WHERE v.id < a.id))",
    "SELECT a.id, b.id FROM a FULL JOIN b ON a.x = b.x",
    "SELECT a.id, b.id FROM a FULL JOIN b ON a.x * 1000 = NULLIF(b.id, 2) * 1000",
    "SELECT id, (SELECT SUM(b.id) FROM b WHERE b.x = a.id), (SELECT k FROM b WHERE b.id = a.x) FROM a",
    "SELECT a.id, c.id, b.id FROM a INNER JOIN a AS c ON a.x = c.x + 1.0 LEFT JOIN b ON b.k = c.k",
    *(
        f"SELECT k, x FROM a {name} SELECT k, x FROM b"
        for name in ("UNION", "UNION ALL", "INTERSECT", "EXCEPT")
    ),
    "SELECT id FROM a UNION SELECT id + 5 FROM b ORDER BY 1 DESC LIMIT 4 OFFSET 2",
    *(f"SELECT id, {calls} FROM a" for calls in WINDOWS),
    "SELECT k, RANK() OVER (ORDER BY COUNT(*) DESC), SUM(SUM(x)) OVER () FROM a GROUP BY k",
    "SELECT id, k IN (SELECT k FROM b), x NOT IN (SELECT x FROM b WHERE x > 1) FROM a",
    "SELECT id, k IN (SELECT k FROM b WHERE b.x = a.x), x IN (SELECT 1 UNION SELECT 2) FROM a",
    "SELECT id FROM a WHERE NOT EXISTS (SELECT * FROM b WHERE b.k = a.k AND b.x > a.x)",
    "SELECT id, (SELECT COUNT(*) FROM b WHERE b.k = a.k), (SELECT MAX(x) FROM b) FROM a",
    "SELECT id, (SELECT b.id FROM b WHERE b.x < a.x ORDER BY b.id DESC LIMIT 1) FROM a",
    "SELECT k FROM a GROUP BY k HAVING COUNT(*) > (SELECT MIN(x) FROM b)",
    "WITH c (p, q) AS (SELECT k, x FROM a), b AS (SELECT * FROM c) SELECT b.q, c.q FROM b JOIN c ON b.p = c.p",
    "WITH RECURSIVE r (v) AS (SELECT 1 UNION SELECT b.x FROM r JOIN b ON b.id = r.v) SELECT * FROM r",
]


def fold_value(value):
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value).rstrip(" ").lower()
    return round(value, 9) if isinstance(value, float) else value


def count_folded_rows(rows):
    return Counter(tuple(map(fold_value, row)) for row in rows)


@pytest.mark.parametrize("query", QUERIES)
def test_query_matches_sqlite_on_folded_keys(con, query):
    generator = random.Random(query)
    for row_counts in ((30, 20), (0, 5), (6, 0)):
        with closing(sqlite3.connect(":memory:")) as oracle:
            for name, row_count in zip("ab", row_counts, strict=True):
                keys, values = (
                    generator.choices(KEYS, k=row_count),
                    generator.choices([None, 1, 2, 3], k=row_count),
                )
                schema = pa.schema({"id": pa.int64(), "k": pa.string(), "x": pa.int64()})
                con.register(name, pa.table([list(range(row_count)), keys, values], schema=schema))
                oracle.execute(f"CREATE TABLE {name} (id, k, x)")
                rows = zip(range(row_count), map(fold_value, keys), values, strict=True)
                oracle.executemany(f"INSERT INTO {name} VALUES (?, ?, ?)", rows)
            assert count_folded_rows(fetch_rows(con, query)) == count_folded_rows(oracle.execute(query))


def test_set_operations_with_duplicates_and_precedence(con):
    con.register("a", pa.table({"x": [1, 1, 1, 2, None]}))
    con.register("b", pa.table({"x": [1, 1, None, 3]}))
    assert fetch_column(con, "SELECT x FROM a INTERSECT ALL SELECT x FROM b") == [1, 1, None]
    assert fetch_column(con, "SELECT x FROM a EXCEPT ALL SELECT x FROM b") == [1, 2]
    assert fetch_column(con, "SELECT 9 UNION SELECT x FROM a INTERSECT SELECT 2") == [9, 2]
    assert fetch_column(con, "(SELECT 9 UNION SELECT x FROM a) INTERSECT SELECT 2") == [2]
    assert fetch_column(con, "SELECT 2 UNION SELECT 1 UNION SELECT 2") == [2, 1, 2]


def test_queries_span_several_batches(con):
    ids = np.arange(150_000)
    con.register("t", pa.table({"id": ids, "g": ids % 3}))
    query = "SELECT COUNT(*), COUNT(t.id), SUM(u.id) FROM t FULL JOIN t u ON t.id = u.id + 70000"
    assert fetch_rows(con, query) == [(220_000, 150_000, ids.sum())]
    query = "SELECT ROW_NUMBER() OVER (PARTITION BY g), (SELECT MAX(id) FROM t u WHERE u.g = t.g) FROM t"
    assert fetch_rows(con, f"{query} LIMIT 1 OFFSET 140000") == [(46_667, 149_999)]
    assert fetch_column(con, "SELECT id FROM t OFFSET 149998") == [149_998, 149_999]
    with pytest.raises(dmxlite.Error, match="22,500,000,000 pairs"):
        con.execute("SELECT COUNT(*) FROM t CROSS JOIN t u")


def test_window_statistics(con):
    values = [1, 4, 2, 9]
    con.register("t", pa.table({"x": values}))
    query = (
        "SELECT TOP 1 STDEV(x) OVER (), VAR(x) OVER (), MEDIAN(x) OVER (), QUANTILE(x, 0.25) OVER () FROM t"
    )
    expected = statistics.stdev(values), statistics.variance(values), 3, np.quantile(values, 0.25)
    assert fetch_rows(con, query) == [pytest.approx(expected)]


def test_predictions_and_nested_tables(con):
    frame = pa.table({"id": range(40), "x": ["p", "q"] * 20, "y": ["no", "yes"] * 19 + ["no"] * 2})
    create_and_train(
        con, "m", "id LONG KEY, x TEXT DISCRETE, y TEXT DISCRETE PREDICT", "Microsoft_Naive_Bayes", frame
    )
    scores = "FROM m NATURAL PREDICTION JOIN m_data t"
    query = f"SELECT PredictProbability(y, 'yes') AS p, NTILE(2) OVER (ORDER BY p DESC) {scores}"
    assert [row[1] for row in fetch_rows(con, query)] == [2, 1] * 20
    histograms = f"SELECT t.id, PredictHistogram(y) AS h {scores}"
    query = f"SELECT p.* EXCEPT (id) FROM m_data d JOIN ({histograms}) p ON d.id = p.id"
    assert fetch_rows(con, query) == [row[1:] for row in fetch_rows(con, histograms)]
    assert "Join INNER; keys: [d].[id] = [p].[id]" in fetch_column(con, f"EXPLAIN {query}")[1]
    query = "SELECT COUNT(*) FROM m.CONTENT c JOIN m.CONTENT p ON c.PARENT_UNIQUE_NAME = p.NODE_UNIQUE_NAME"
    assert fetch_column(con, query) == fetch_column(con, "SELECT COUNT(*) - 1 FROM m.CONTENT")


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (
            "WITH RECURSIVE r (v) AS (SELECT 1 UNION ALL SELECT v + 1 FROM r) SELECT * FROM r",
            "1,000 iterations",
        ),
        ("SELECT x FROM t JOIN t u ON t.x = u.x", "matches a column in 2 tables"),
        (
            "WITH RECURSIVE r AS (SELECT 1 AS v UNION ALL SELECT v FROM r CROSS JOIN t) SELECT * FROM r",
            "10,000,000 rows",
        ),
        ("SELECT (SELECT x FROM t)", "at most 1 row, got 2"),
        ("SELECT x FROM t WHERE x IN (SELECT x, x FROM t)", "must return 1 column"),
        ("SELECT x FROM t WHERE RANK() OVER () = 1", "not allowed here"),
        ("SELECT NTILE(0) OVER () FROM t", "integer >= 1"),
        ("SELECT x FROM t UNION SELECT x, x FROM t", "same number of columns"),
        ("SELECT * EXCEPT (z) FROM t", "no column"),
    ],
)
def test_invalid_query_is_rejected(con, query, message):
    con.register("t", pa.table({"x": [1, 2]}))
    with pytest.raises(dmxlite.Error, match=message):
        fetch_rows(con, query)


@pytest.mark.parametrize(
    "word",
    [
        "Left",
        "Right",
        "Full",
        "Inner",
        "Cross",
        "Outer",
        "Except",
        "Intersect",
        "Offset",
        "Over",
        "Recursive",
        "Rows",
        "Partition",
    ],
)
def test_new_keywords_are_valid_bare_names(con, word):
    con.register(word, pa.table({word: [-1]}))
    assert fetch_column(con, f"SELECT Abs({word}) {word} FROM {word} {word} ORDER BY {word}") == [1]
