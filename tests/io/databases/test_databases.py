"""Queries on a real PostgreSQL, connection strings, and password masking."""

from datetime import UTC, date, datetime
from urllib.parse import urlsplit

import pytest

import dmxlite
from dmxlite.common.passwords import has_password, mask_passwords
from dmxlite.io.locations import resolve_rowset_location
from support.queries import fetch_rows, fetch_value

pytestmark = pytest.mark.xdist_group("databases")


@pytest.fixture
def run_query(con, postgres_url):
    con.add_source("db", postgres_url)
    return lambda sql: con.execute("SELECT * FROM OPENQUERY(db, @sql)", {"sql": sql})


def test_column_types_are_preserved(run_query):
    result = run_query(
        "SELECT 1::smallint AS a, 0.12345678901234::numeric AS a, 1e-12::numeric, 12345678901234567890123::numeric,"
        " 'NaN'::numeric, 0.1::real, 12.5::money, '1 day'::interval, '01234', true, NULL::int,"
        " date '2025-03-04', timestamp '2025-03-04 10:00' -- the end"
    )
    assert result.columns[:2] == ["a", "a"]
    assert result.fetchall() == [
        (1, 0.12345678901234, 1e-12, "12345678901234567890123", None, 0.1, 12.5, "1 day", "01234", True, None,
         date(2025, 3, 4), datetime(2025, 3, 4, 10))
    ]  # fmt: skip


def test_order_and_empty_results(run_query):
    assert run_query("SELECT g FROM generate_series(1, 3) g ORDER BY g DESC;").fetchall() == [
        (3,),
        (2,),
        (1,),
    ]
    assert run_query("SELECT 1 AS q WHERE false").fetchall() == []


def test_training_from_a_database(con, postgres_url, monkeypatch):
    password = urlsplit(postgres_url).password
    monkeypatch.setenv("SHOP_PASSWORD", password)
    con.execute(
        f"CREATE DATA SOURCE db FROM '{postgres_url.replace(password, '${SHOP_PASSWORD}')}';"
        "CREATE MINING MODEL m (x DOUBLE CONTINUOUS, y DOUBLE CONTINUOUS PREDICT) USING Microsoft_Linear_Regression;"
        "INSERT INTO m (x, y) OPENQUERY(db, 'SELECT g, g * 0.5 + 3 FROM generate_series(1, 70000) g')"
    )
    assert fetch_value(
        con, "SELECT Predict(y) FROM m NATURAL PREDICTION JOIN (SELECT 10 AS x) AS t"
    ) == pytest.approx(8)


def test_an_odbc_string_reaches_the_database(con, postgres_url):
    url = urlsplit(postgres_url)
    connection = (
        f"Driver={{PostgreSQL Unicode}};Server={url.hostname};Port={url.port};"
        f"Database={url.path[1:]};Uid={url.username};Pwd={url.password}"
    )
    assert fetch_rows(con, f"SELECT * FROM OPENROWSET('MSDASQL', '{connection}', 'SELECT 7')") == [(7,)]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT nope", 'column "nope" does not exist'),
        ("SELECT 1 / (50000 - g) FROM generate_series(1, 60000) g", "division by zero"),
        ("CREATE TABLE made (a int)", "syntax error"),
        ("SELECT lo_create(0) FROM pg_class FOR UPDATE", "read-only"),
    ],
)
def test_server_errors_become_operational_errors(run_query, capfd, sql, message):
    with pytest.raises(dmxlite.OperationalError, match=message):
        run_query(sql)
    assert capfd.readouterr().err == ""


def test_no_password_reaches_an_error(con, postgres_url):
    password = urlsplit(postgres_url).password
    for statement in (
        f"SELECT * FROM OPENROWSET('', '{postgres_url}', 'SELECT nope')",
        f"SELECT * FROM OPENROWSET('', '{postgres_url}?sslmode=odd', 'SELECT 1')",
        f"SELECT * FROM OPENROWSET('', '{postgres_url.replace(password, password + '/x')}', 'SELECT 1')",
        f"SELECT * FROM '{postgres_url}'",
        f"CREATE DATA SOURCE db FROM '{postgres_url.replace('postgresql', 'oracle')}'",
        f"CREATE DATA SOURCE db FROM '{postgres_url}' WITH DIALECT = 'duckdb'",
        f"SELECT * FROM OPENROWSET('MSOLAP', 'Data Source=x;Password={password}', 'SELECT 1')",
    ):
        with pytest.raises(dmxlite.Error) as raised:
            con.execute(statement)
        assert password not in f"{raised.value} {raised.value!r} {raised.value.__cause__}"


@pytest.mark.parametrize(
    ("provider", "connection", "expected"),
    [
        ("SQLOLEDB.1", "Data Source=tcp:host,1444;Initial Catalog=A W;User ID=me;Password='p;@'", "mssql://me:p%3B%40@host:1444/A%20W"),
        ("SQLNCLI11", "Server=.\\SQL;Database=AW;Trusted_Connection=yes", "mssql://localhost%5CSQL/AW?trusted_connection=yes"),
        ("MSOLEDBSQL", "Server=h;Database=d;Uid=u;Pwd={a}}b};Encrypt=yes", "mssql://u:a%7Db@h/d?encrypt=yes"),
        ("MSDASQL", "Driver={MySQL ODBC 8.0 Driver};Server=h;Database=d;User=u", "mysql://u@h/d"),
        ("MSDASQL", "Driver={Microsoft Text Driver (*.txt; *.csv)};DefaultDir=C:\\data", "C:\\data"),
    ],
)  # fmt: skip
def test_connection_strings(provider, connection, expected):
    assert resolve_rowset_location(provider, connection, ".", {}).text == expected


def test_data_source_overrides_the_database_with_its_name(con, save):
    query = "SELECT * FROM OPENROWSET('MSDASQL', 'DSN=Shop', 'SELECT a FROM dbo.data')"
    with pytest.raises(dmxlite.NotSupportedError, match=r"CREATE DATA SOURCE \[Shop\]"):
        con.execute(query)
    con.add_source("shop", save("a\n1\n").parent)
    assert fetch_rows(con, query) == [(1,)]


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        (
            "FROM 'postgresql://me:p@/s:s@host/db' WITH x = @y",
            "FROM 'postgresql://me:***@host/db' WITH x = @y",
        ),
        ("mysql://me:it's a secret@host", "mysql://me:***@host"),
        ("'mssql://me:it''s@host'", "'mssql://me:***@host'"),
        ("postgresql://host/db?password=abc", "postgresql://host/db?password=***"),
        ("Server=a;Pwd=it's;X=1", "Server=a;Pwd=***;X=1"),
        ("'Server=a;Password=two words', 'SELECT 1'", "'Server=a;Password=***', 'SELECT 1'"),
        ("PWD={a;b}}c};X=1", "PWD=***;X=1"),
        ("'Password=''a;b'';X=1'", "'Password=''***'';X=1'"),
        ('Password="a;b"', 'Password="***"'),
        ("Server=a;Password=&abc", "Server=a;Password=***"),
        ("Server=a;Password={a}bc;X=1", "Server=a;Password=***;X=1"),
        ("Server=a;Password=a' bc", "Server=a;Password=***"),
        ("postgresql://me:123 abc@host/db", "postgresql://me:***@host/db"),
        ("postgresql://me:a')bc @host/db", "postgresql://me:***@host/db"),
        ("-- it's\nFROM 'postgresql://me:123?abc@host/db';", "-- it's\nFROM 'postgresql://me:***@host/db';"),
        ("mssql:///?odbc_connect=Server%3Da%3BPWD%3Dabc", "mssql:///?odbc_connect=Server%3Da%3BPWD%3D***"),
    ],
)
def test_passwords_are_masked(text, masked):
    assert mask_passwords(text) == masked
    assert has_password(text) and not has_password(masked)


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://me:${PASSWORD}@host/db",
        "postgresql://host:5432/db?password=${PASSWORD}&user=me@corp",
        "Server=a;Pwd=${PASSWORD};",
        "FROM 'postgresql://me@host:5432/db' WITH x = @y",
        "cannot reach postgresql://host:5432/db as me@example.org",
        "SELECT [Password Age] FROM m",
    ],
)
def test_text_without_a_password_is_not_flagged(text):
    assert not has_password(text)


def test_a_query_may_end_in_a_semicolon_and_a_comment(run_query):
    assert run_query("SELECT 'a; -- b'; -- done\n").fetchall() == [("a; -- b",)]


def test_types_without_a_dmx_equivalent_arrive_as_text(run_query):
    uuid = "0e37df36-f698-11e6-8dd4-cb9ced3df976"
    result = run_query(
        f"SELECT '{uuid}'::uuid, '<a>é</a>'::xml, '[1]'::jsonb, ARRAY[1, 2], ROW(1, 'a'), time '10:30', NULL,"
        " 7::information_schema.cardinal_number"
    )
    assert result.fetchall() == [(uuid, "<a>é</a>", "[1]", "{1,2}", "(1,a)", "10:30:00", None, 7)]


def test_timestamptz_is_an_instant_in_the_session_time_zone(con, postgres_url):
    con.add_source("db", f"{postgres_url}?options=-c%20TimeZone%3DAsia/Tokyo")
    instant = fetch_value(con, "SELECT * FROM OPENQUERY(db, 'SELECT timestamptz ''2025-03-04 12:00+02''')")
    assert instant == datetime(2025, 3, 4, 10, tzinfo=UTC)
    assert instant.hour == 19


def test_unused_columns_are_not_fetched(con, postgres_url):
    con.add_source("db", postgres_url)
    sql = "SELECT g, 1 / (g - g) AS failing FROM generate_series(1, 2) g"
    assert fetch_rows(con, f"SELECT g FROM OPENQUERY(db, '{sql}')") == [(1,), (2,)]


def test_an_ambiguous_date_is_resolved_by_a_column_outside_the_projection(con, postgres_url):
    con.add_source("db", postgres_url)
    con.execute(
        "CREATE MINING STRUCTURE s (id LONG KEY, sold DATE CONTINUOUS);"
        "INSERT INTO s FROM OPENQUERY(db, 'SELECT 1 AS id, ''03/04/2025'' AS sold, ''25/04/2025'' AS paid')"
    )
    assert fetch_value(con, "SELECT sold FROM MINING STRUCTURE s.CASES") == datetime(2025, 4, 3)
