"""Types and the read-only guard, on a real MariaDB."""

import secrets
from datetime import date, datetime
from decimal import Decimal

import pytest

import dmxlite
from dmxlite.io.databases.url import parse_url
from support.database_servers import connect_mysql
from support.queries import fetch_rows, fetch_value

pytestmark = pytest.mark.xdist_group("databases")


@pytest.fixture
def run_query(con, mysql_url):
    con.add_source("db", mysql_url)
    return lambda sql: con.execute("SELECT * FROM OPENQUERY(db, @sql)", {"sql": sql})


@pytest.fixture
def create_table(mysql_url):
    table_name = f"t_{secrets.token_hex(6)}"
    with connect_mysql(parse_url(mysql_url)) as connection:

        def create(columns, values):
            connection.query("SET sql_mode = ''")
            connection.query(f"CREATE TABLE {table_name} ({columns})")
            connection.query(f"INSERT INTO {table_name} VALUES {values}")
            return table_name

        yield create
        connection.query(f"DROP TABLE IF EXISTS {table_name}")


def test_column_types(run_query, create_table):
    cases = [
        ("tinyint", "-5", -5),
        ("int(5) zerofill", "12", 12),
        ("bigint", str(2**63 - 1), 2**63 - 1),
        ("bigint unsigned", str(2**64 - 1), 2**64 - 1),
        ("float", "0.1", 0.1),
        ("double", "1e-300", 1e-300),
        ("decimal(30, 18)", "0.123456789012345678", Decimal("0.123456789012345678")),
        ("decimal(65, 2)", f"{10**60}.25", Decimal(f"{10**60}.25")),
        ("bit(9)", "257", 257),
        ("year", "2025", 2025),
        ("date", "'2025-03-04'", date(2025, 3, 4)),
        ("datetime(6)", "'2025-03-04 10:00:00.000001'", datetime(2025, 3, 4, 10, 0, 0, 1)),
        ("time", "'-838:00:00'", "-838:00:00"),
        ("varchar(9) CHARACTER SET latin1", "'café'", "café"),
        ("text CHARACTER SET utf8mb4", "'01234 🙂'", "01234 🙂"),
        ("enum('a', 'b')", "'b'", "b"),
        ("json", "'[1]'", "[1]"),
        ("blob", "x'ff00'", b"\xff\x00"),
    ]
    types, literals, expected = zip(*cases, strict=True)
    table_name = create_table(
        ", ".join(f"c{index} {type}" for index, type in enumerate(types)), f"({', '.join(literals)}), ({', '.join(['NULL'] * len(cases))})"
    )  # fmt: skip
    assert run_query(f"SELECT * FROM {table_name}").fetchall() == [expected, (None,) * len(cases)]


def test_null_literals_duplicate_names_and_empty_results(run_query):
    result = run_query("SELECT NULL AS a, '100%' AS a; -- done")
    assert (result.columns, result.fetchall()) == (["a", "a"], [(None, "100%")])
    assert run_query("SELECT 1 AS a FROM DUAL WHERE false").fetchall() == []


def test_zero_dates_are_null_and_counted(run_query, create_table):
    table_name = create_table("d date, t datetime", "(0, 0), ('2025-03-04', 0)")
    result = run_query(f"SELECT * FROM {table_name}")
    assert result.fetchall() == [(None, None), (date(2025, 3, 4), None)]
    assert "[t]: 2 zero dates" in str(result.notices)


def test_a_partial_date_is_an_error(run_query, create_table):
    table_name = create_table("d date", "('2025-00-04')")
    with pytest.raises(dmxlite.DataError, match=r"\[d\].*2025-00-04"):
        run_query(f"SELECT * FROM {table_name}")


def test_training_and_arithmetic_on_wide_decimals(con, mysql_url, create_table):
    table_name = create_table(
        "x decimal(65, 2), y decimal(9, 2)", ", ".join(f"({x}, {x / 2 + 3})" for x in range(50))
    )
    con.add_source("db", mysql_url)
    source = f"OPENQUERY(db, 'SELECT * FROM {table_name}')"
    con.execute(
        "CREATE MINING MODEL m (x DOUBLE CONTINUOUS, y DOUBLE CONTINUOUS PREDICT) USING Microsoft_Linear_Regression;"
        f"INSERT INTO m FROM {source}"
    )
    assert fetch_value(
        con, "SELECT Predict(y) FROM m NATURAL PREDICTION JOIN (SELECT 10 AS x) AS t"
    ) == pytest.approx(8)
    assert fetch_rows(con, f"SELECT SUM(x * 2), MAX(x) FROM {source} WHERE x < 3") == [(6, 2)]


@pytest.mark.parametrize(
    "template",
    [
        "DELETE FROM {}",
        "DROP TABLE {}",
        "SELECT 1; DELETE FROM {}",
        "SELECT * FROM {} FOR UPDATE",
        "SELECT a INTO @a FROM {}",
    ],
)
def test_writes_are_rejected(run_query, create_table, template):
    table_name = create_table("a int", "(1)")
    with pytest.raises(dmxlite.Error, match="(?i)read.only|syntax"):
        run_query(template.format(table_name))
    assert run_query(f"/* into */ SELECT a AS `into`, 'it\\'s into' FROM {table_name}").fetchall() == [
        (1, "it's into")
    ]
