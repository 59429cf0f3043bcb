"""T-SQL over tables that were saved from SQL Server as CSV, which loses their column types."""

import random
from decimal import ROUND_HALF_UP, Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.queries import fetch_rows

QUERY = "SELECT * FROM OPENQUERY(db, @sql)"


@pytest.fixture
def query_csv(con, tmp_path):
    def run_query(text, sql):
        (tmp_path / "t.csv").write_text(text)
        con.add_source("db", tmp_path)
        return fetch_rows(con, QUERY, {"sql": sql})

    return run_query


def test_arithmetic_on_fractions_matches_decimal_arithmetic(query_csv):
    generator = random.Random(0)
    pairs = [
        (Decimal(generator.randrange(-(10**7), 10**7)) / 100, Decimal(generator.randrange(1, 10**4)) / 1000)
        for _ in range(2000)
    ]
    text = "a,b\n" + "".join(f"{a},{b}\n" for a, b in pairs)
    sql = """SELECT CAST(a * 100 AS int), FLOOR(b * 1000), a + b, a + b - a, a * b, a * b / b, ROUND(b, 2),
        CAST(b AS decimal(9, 2)), CAST(a AS varchar(20)), ISNULL(a, 0) * 1.1 FROM t"""
    expected = []
    for a, b in pairs:
        rounded = b.quantize(Decimal("0.01"), ROUND_HALF_UP)
        floats = map(float, (b * 1000, a + b, b, a * b, a, rounded))
        expected.append((int(a * 100), *floats, rounded, str(a), float(a * Decimal("1.1"))))
    assert query_csv(text, sql) == expected


def test_sums_and_averages_of_fractions_are_exact(query_csv):
    text = "g,a\n" + "1,0.1\n" * 5000 + "2,0.1\n2,0.2\n2,-0.3\n3,2.67\n3,2.68\n"
    sql = "SELECT SUM(a), ROUND(AVG(a), 2), SUM(DISTINCT a), SUM(SUM(a)) OVER (ORDER BY g) FROM t GROUP BY g ORDER BY g"
    assert query_csv(text, sql) == [(500, 0.1, 0.1, 500), (0, 0, 0, 500), (5.35, 2.68, 5.35, 505.35)]


def test_full_precision_and_extreme_values_keep_their_digits(query_csv):
    values = [0.1234567890123456, 1e-250, 1e300, 0.0]
    text = "a\n" + "".join(f"{value!r}\n" for value in values)
    expected = [pytest.approx((value * 2, value / 3), rel=1e-15, abs=0) for value in values]
    assert query_csv(text, "SELECT a + a, a / 3 FROM t") == expected


def test_typed_files_keep_float_arithmetic_and_the_word_null(con, tmp_path):
    pq.write_table(pa.table({"a": [19.99], "s": ["NULL"]}), tmp_path / "t.parquet")
    con.add_source("db", tmp_path)
    assert fetch_rows(con, QUERY, {"sql": "SELECT CAST(a * 100 AS int), s FROM t"}) == [(1998, "NULL")]


def test_the_word_null_is_a_null_unless_missing_is_set(con, tmp_path):
    (tmp_path / "t.csv").write_text("Name,Empty\nNULL,NULL\nNull,NULL\n")
    con.add_source("db", tmp_path)
    result = con.execute(QUERY, {"sql": "SELECT Name, ISNULL(Name, '?'), Empty FROM t"})
    assert result.fetchall() == [(None, "?", None), ("Null", "Null", None)]
    assert any("column [Name]: 1 value spelled NULL" in notice for notice in result.notices)
    con.add_source("verbatim", tmp_path, missing="?")
    assert fetch_rows(con, "SELECT * FROM OPENQUERY(verbatim, 'SELECT COUNT(Name) FROM t')") == [(2,)]


def test_a_bit_column_compares_with_true_and_false(query_csv):
    sql = "SELECT IIF(b = 'True', 1, 0), IIF('FALSE' <> b, 1, 0), IIF(b IN ('false'), 1, 0) FROM t"
    assert query_csv("b\n1\n0\nNULL\n", sql) == [(1, 1, 0), (0, 0, 1), (0, 0, 0)]
