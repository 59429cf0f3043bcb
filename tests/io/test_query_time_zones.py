"""Zoned timestamps in OPENQUERY over files."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.queries import fetch_rows

ROME = ZoneInfo("Europe/Rome")
# In Rome the first two are both 02:30, before and after the clocks go back.
INSTANTS = [datetime(2024, 10, 27, 0, 30, tzinfo=UTC) + timedelta(hours=hours) for hours in (0, 1, 23)]


@pytest.fixture
def run_query(con, tmp_path):
    def run(sql, time_zone="Europe/Rome", dialect="tsql"):
        for name, zone in (("t", time_zone), ("u", "Asia/Tokyo")):
            table = pa.table({"id": range(3), "d": pa.array(INSTANTS, pa.timestamp("ns", zone))})
            pq.write_table(table, tmp_path / f"{name}.parquet")
        con.add_source("db", tmp_path, dialect=dialect)
        return con.execute("SELECT * FROM OPENQUERY(db, @sql)", {"sql": sql}).to_arrow()

    return run


@pytest.mark.parametrize("dialect", ["tsql", "duckdb"])
@pytest.mark.parametrize("time_zone", ["Europe/Rome", "-03:30"])
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT d FROM t",
        "WITH c AS (SELECT * FROM t WHERE id >= 0) SELECT DISTINCT d FROM c ORDER BY d",
        "SELECT MAX(COALESCE(t.d, u.d)) FROM t JOIN u ON t.d = u.d GROUP BY t.id ORDER BY 1",
        "SELECT d FROM t UNION SELECT d FROM u ORDER BY d",
    ],
)
def test_a_zoned_column_keeps_its_instants_and_zone(run_query, sql, time_zone, dialect):
    assert run_query(sql, time_zone, dialect)[0] == pa.chunked_array(
        [INSTANTS], pa.timestamp("us", time_zone)
    )


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("DATEPART(hour, d)", [2, 2, 0]),
        ("CONVERT(char(10), d, 120)", ["2024-10-27", "2024-10-27", "2024-10-28"]),
        ("CAST(d AS datetime2)", [instant.astimezone(ROME).replace(tzinfo=None) for instant in INSTANTS]),
        ("DAY(EOMONTH(d))", [31] * 3),
        ("DATEADD(hour, 1, d)", [instant + timedelta(hours=1) for instant in INSTANTS]),
        ("DATEPART(hour, DATEADD(day, -1, d))", [2, 2, 0]),
        ("DATEPART(hour, d - 1)", [2, 2, 0]),
        ("DATETRUNC(hour, d)", [instant.replace(minute=0) for instant in INSTANTS]),
        ("DATETRUNC(day, d)", [datetime(2024, 10, day, tzinfo=ROME).astimezone(UTC) for day in (27, 27, 28)]),
        ("DATEDIFF(hour, MIN(d) OVER (), d)", [0, 1, 23]),
        ("DATEDIFF(day, '20241027', d)", [0, 0, 1]),
        ("IIF(d > '2024-10-28 00:00', 1, 0)", [0, 0, 1]),
        ("IIF(d = '2024-10-26 22:00 -03:30', 1, 0)", [0, 1, 0]),
        ("IIF(d IN ('2024-10-27T00:30:00Z', '2024-10-28 05:00+05:30'), 1, 0)", [1, 0, 1]),
        ("ISNULL(d, 0)", INSTANTS),
    ],
)
def test_functions_of_a_zoned_column(run_query, expression, expected):
    column = run_query(f"SELECT {expression} FROM t ORDER BY id")[0]
    assert column.to_pylist() == pa.array(expected, column.type).to_pylist()
    assert bool(getattr(column.type, "tz", None)) == bool(getattr(expected[0], "tzinfo", None))


def test_duckdb_functions_use_the_local_time_of_the_column(run_query):
    assert run_query("SELECT hour(d) FROM t", "-03:30", "duckdb")[0].to_pylist() == [21, 22, 20]


@pytest.mark.parametrize("sql", ["SELECT * FROM t", "SELECT * FROM t WHERE id >= 0"])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_scoring_in_another_zone_than_training(con, tmp_path, suffix, sql):
    instants = [INSTANTS[0] + timedelta(hours=hours) for hours in range(4)]
    training = pa.table({"d": pa.array(instants * 20, pa.timestamp("us", "UTC")), "y": list("abcd") * 20})
    con.register("training", training)
    con.execute(
        "CREATE MINING MODEL m (d DATE DISCRETE, y TEXT DISCRETE PREDICT) USING Microsoft_Naive_Bayes;"
        "INSERT INTO m FROM training"
    )
    if suffix == "csv":
        lines = (f"{index},{instant.astimezone(ROME)}\n" for index, instant in enumerate(instants))
        (tmp_path / "t.csv").write_text("id,d\n" + "".join(lines))
    else:
        cases = pa.table({"id": range(4), "d": pa.array(instants, pa.timestamp("us", "Europe/Rome"))})
        pq.write_table(cases, tmp_path / "t.parquet")
    con.add_source("db", tmp_path)
    query = "SELECT y FROM m NATURAL PREDICTION JOIN OPENQUERY(db, @sql) AS t"
    assert fetch_rows(con, query, {"sql": sql}) == [("a",), ("b",), ("c",), ("d",)]
