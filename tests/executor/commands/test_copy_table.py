"""COPY to a table of each database, read back with that database's own client."""

import json
import secrets
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import date, datetime
from decimal import Decimal
from unittest.mock import MagicMock

import duckdb
import numpy as np
import psycopg
import pyarrow as pa
import pytest
import sqlglot

import dmxlite
from dmxlite.common.arrays import BATCH_ROWS
from dmxlite.io.databases.url import parse_url
from support.database_servers import connect_mysql
from support.queries import fetch_rows

HOSTILE_NAME = 'a"; DROP TABLE t; --'


class Database:
    """A destination with a table name of its own."""

    def __init__(self, kind, location):
        self.kind, self.location, self.table = kind, location, f"copy_{secrets.token_hex(4)}"

    def connect(self):
        match self.kind:
            case "sqlite":
                return sqlite3.connect(self.location, autocommit=True)
            case "duckdb":
                return duckdb.connect(self.location)
            case "postgres":
                return psycopg.connect(self.location, autocommit=True)
        return connect_mysql(parse_url(self.location))

    def run(self, sql):
        """Run `sql`, with {} for the table, and return the column names and the rows."""
        with closing(self.connect()) as connection, closing(connection.cursor()) as cursor:
            cursor.execute(sql.replace("{}", self.table))
            if cursor.description:
                return [column[0] for column in cursor.description], list(cursor.fetchall())
        return None

    def fetch_rows(self):
        return self.run("SELECT * FROM {} ORDER BY 1")[1]

    def format_copy(self, query, mode="create"):
        return f"COPY ({query}) TO '{self.location}' WITH TABLE = '{self.table}', MODE = '{mode}'"


@pytest.fixture(params=["sqlite", "duckdb", "postgres", "mysql"])
def database(request, tmp_path):
    kind = request.param
    is_file = kind in ("sqlite", "duckdb")
    database = Database(
        kind, str(tmp_path / f"out.{kind}") if is_file else request.getfixturevalue(f"{kind}_url")
    )
    yield database
    database.run("DROP TABLE IF EXISTS {}")


def test_every_type_and_a_nested_table_arrive(con, database):
    moment, text = datetime(2024, 2, 29, 1, 2, 3, 456789), "Zoë's \\ %s 😀"
    con.register("rows", pa.table({
        "id": [1, 2**63 - 1], "score": [0.1 + 0.2, float("nan")], "label": pa.array([text, None]).dictionary_encode(),
        "flag": [True, None], "moment": [moment, None], "day": [date(2024, 1, 2), None],
        "price": [Decimal("12.25"), None], "items": [[{"name": 'a"b', "count": 2}], []],
    }))  # fmt: skip
    con.execute(database.format_copy("SELECT * FROM rows"))
    first, second = database.fetch_rows()
    assert first[:4] == (1, 0.1 + 0.2, text, True)
    assert (str(first[4]), str(first[5])[:10], first[6]) == (str(moment), "2024-01-02", 12.25)
    assert json.loads(first[7]) == [{"name": 'a"b', "count": 2}]
    assert second == (2**63 - 1, None, None, None, None, None, None, "[]")


def test_modes(con, database):
    con.execute(database.format_copy("SELECT 1 AS id, 'a' AS label", "append"))
    with pytest.raises(dmxlite.ProgrammingError, match="already exists"):
        con.execute(f"COPY (SELECT 9 AS id) TO '{database.location}' WITH TABLE = '{database.table}'")
    con.execute(database.format_copy("SELECT 'b' AS LABEL, 2 AS Id", "append"))
    with pytest.raises(dmxlite.ProgrammingError, match=r"has no column \[lable\]"):
        con.execute(database.format_copy("SELECT 'c' AS lable", "append"))
    assert database.fetch_rows() == [(1, "a"), (2, "b")]
    con.register("rows", pa.table({"other": [0.5]}))
    con.execute(database.format_copy("SELECT * FROM rows WHERE other > 1", "replace"))
    assert database.run("SELECT * FROM {}") == (["other"], [])


def test_append_converts_to_the_declared_types_and_never_rounds(con, database):
    database.run(
        "CREATE TABLE {} (id INTEGER, label VARCHAR(5), amount DECIMAL(6, 2), origin INTEGER DEFAULT 7)"
    )
    con.execute(database.format_copy("SELECT 1.0 AS id, 'abc' AS label, 2.5 AS amount", "append"))
    con.execute(database.format_copy("SELECT 2 AS id, NULL AS amount", "append"))
    with pytest.raises(dmxlite.DataError, match=r"column \[id\]: 0.7"):
        con.execute(database.format_copy("SELECT 0.7 AS id", "append"))
    if database.kind in ("postgres", "mysql"):
        with pytest.raises(dmxlite.OperationalError, match="too long"):
            con.execute(database.format_copy("SELECT 'abcdef' AS label", "append"))
    assert database.fetch_rows() == [(1, "abc", 2.5, 7), (2, None, None, 7)]


def test_hostile_names_arrive_as_names(con, database):
    names = [HOSTILE_NAME, "b`]' %s ? $1 VALUES (%s)"]
    con.register("rows", pa.table({name: [HOSTILE_NAME] for name in names}))
    for mode in ("create", "replace", "append"):
        con.execute(database.format_copy("SELECT * FROM rows", mode))
    assert database.run("SELECT * FROM {}") == (names, [(HOSTILE_NAME,) * 2] * 2)
    table = f"{database.table}{HOSTILE_NAME}"
    con.execute("COPY (SELECT 1 AS id) TO @to WITH TABLE = @table", {"to": database.location, "table": table})
    quoted_table = f"`{table}`" if database.kind == "mysql" else '"' + table.replace('"', '""') + '"'
    assert database.run(f"SELECT * FROM {quoted_table}")[1] == [(1,)]
    database.run(f"DROP TABLE {quoted_table}")


@pytest.mark.parametrize("mode", ["append", "replace"])
def test_a_query_that_fails_after_a_batch_leaves_the_table(con, database, mode):
    con.execute(database.format_copy("SELECT -1 AS id"))
    con.register("rows", pa.table({"text": ["1"] * BATCH_ROWS + ["x"]}))
    with pytest.raises(dmxlite.DataError):
        con.execute(database.format_copy("SELECT CLng([text]) AS id FROM rows", mode))
    assert database.fetch_rows() == [(-1,)]


def test_a_constraint_violation_leaves_the_table(con, database):
    database.run("CREATE TABLE {} (id BIGINT PRIMARY KEY)")
    con.register("rows", pa.table({"id": [1, 2, 1]}))
    with pytest.raises(dmxlite.OperationalError, match="the database write failed"):
        con.execute(database.format_copy("SELECT * FROM rows", "append"))
    assert database.fetch_rows() == []


KILLED_WRITER = """
import os, sys, pyarrow as pa, dmxlite
from dmxlite.io.writers.tables.target import TableLayout
convert_batch, batches = TableLayout.convert_batch, []
def exit_at_second_batch(layout, batch):
    batches.append(batch)
    return os._exit(9) if len(batches) == 2 else convert_batch(layout, batch)
TableLayout.convert_batch = exit_at_second_batch
con = dmxlite.connect()
con.register("rows", pa.table({"id": range(70_000)}))
con.execute(sys.stdin.read())
"""


def test_a_process_that_dies_halfway_leaves_the_table(con, database):
    con.execute(database.format_copy("SELECT -1 AS id"))
    statement = database.format_copy("SELECT * FROM rows", "replace")
    assert subprocess.run([sys.executable, "-c", KILLED_WRITER], input=statement, text=True).returncode == 9
    assert database.fetch_rows() == [(-1,)]
    if database.kind != "sqlite":
        query = (
            "SELECT table_name FROM information_schema.tables WHERE table_name LIKE 'dmxlite!_%' ESCAPE '!'"
        )
        assert database.run(query)[1] == []


def test_a_data_source_can_replace_the_table_that_it_reads(con, database):
    con.register("rows", pa.table({"id": np.arange(BATCH_ROWS + 5)}))
    con.execute(database.format_copy("SELECT * FROM rows"))
    con.execute(
        f"""CREATE DATA SOURCE db FROM '{database.location}';
        COPY (SELECT TOP 2 id + 10 AS id FROM OPENQUERY(db, 'SELECT id FROM {database.table} ORDER BY id'))
        TO db WITH TABLE = '{database.table}', MODE = 'replace'"""
    )
    assert database.fetch_rows() == [(10,), (11,)]


@pytest.mark.parametrize("database", ["postgres", "mysql"], indirect=True)
def test_a_referenced_table_is_not_replaced(con, database):
    database.run("CREATE TABLE {} (id BIGINT PRIMARY KEY)")
    database.run("CREATE TABLE {}_child (id BIGINT, FOREIGN KEY (id) REFERENCES {} (id))")
    with pytest.raises(dmxlite.OperationalError):
        con.execute(database.format_copy("SELECT 1 AS other", "replace"))
    assert database.run("SELECT * FROM {}") == (["id"], [])
    database.run("DROP TABLE {}_child")


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_postgres_schemas_json_columns_and_the_name_limit(con, database):
    database.run("CREATE TABLE {} (items jsonb)")
    con.register("rows", pa.table({"items": [[{"name": "a"}]]}))
    con.execute(
        f"COPY (SELECT * FROM rows) TO '{database.location}' WITH TABLE = 'public.[{database.table}]', MODE = append"
    )
    assert database.fetch_rows() == [([{"name": "a"}],)]
    with pytest.raises(dmxlite.ProgrammingError, match="limit of 63 bytes"):
        con.execute(database.format_copy(f"SELECT 1 AS {'a' * 64}", "replace"))
    plan = str(fetch_rows(con, f"EXPLAIN {database.format_copy('SELECT 1 AS id')}"))
    assert database.table in plan and parse_url(database.location).password not in plan


@pytest.mark.parametrize("format", ["sqlite", "duckdb"])
def test_a_catalog_or_a_data_file_is_never_written(con, tmp_path, format):
    catalog_path, csv_path = tmp_path / "catalog.db", tmp_path / "rows.csv"
    csv_path.write_text("id\n1\n")
    statement = f"COPY (SELECT 1 AS id) TO @path WITH TABLE = 't', FORMAT = '{format}'"
    with dmxlite.connect(catalog_path) as owner:
        owner.execute("CREATE MINING STRUCTURE s (id LONG KEY)")
        with pytest.raises(dmxlite.ProgrammingError, match="is the open catalog"):
            owner.execute(statement, {"path": catalog_path})
    contents = catalog_path.read_bytes()
    with pytest.raises(dmxlite.ProgrammingError, match="is a catalog file"):
        con.execute(statement, {"path": catalog_path})
    with pytest.raises(dmxlite.OperationalError, match="not a database"):
        con.execute(statement, {"path": csv_path})
    assert (catalog_path.read_bytes(), csv_path.read_text()) == (contents, "id\n1\n")


@pytest.mark.parametrize(
    ("destination", "message"),
    [
        ("'out.sqlite'", "needs a table name"),
        ("'out.csv' WITH TABLE = 't'", "TABLE needs a database"),
        ("'out.db' WITH TABLE = 't', MODE = 'merge'", "MODE must be"),
        ("'out.db' WITH TABLE = 'a.b.c'", "must be name or schema.name"),
        ("'out.duckdb' WITH TABLE = 'absent.t'", "absent"),
        ("nowhere WITH TABLE = 't'", "there is no data source"),
    ],
)
def test_an_invalid_destination_creates_no_file(con, tmp_path, monkeypatch, destination, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(dmxlite.Error, match=message):
        con.execute(f"COPY (SELECT 1 AS id) TO {destination}")
    assert list(tmp_path.iterdir()) == []


def test_an_access_policy_denies_the_write(tmp_path):
    path = tmp_path / "out.sqlite"
    with dmxlite.connect() as con:
        con.execute("COPY (SELECT 1 AS id) TO @path WITH TABLE = 't'", {"path": path})
    contents = path.read_bytes()
    with dmxlite.connect(access=dmxlite.AccessPolicy(tmp_path, allow_write=True)) as con:
        con.add_source("db", path)
        for destination in ("db", f"'{path}'"):
            with pytest.raises(dmxlite.AccessDeniedError):
                con.execute(f"COPY (SELECT 2 AS id) TO {destination} WITH TABLE = 't', MODE = 'replace'")
    assert path.read_bytes() == contents


def test_model_content_arrives(models, database):
    query = "SELECT * FROM Microsoft_Decision_Trees.CONTENT"
    models.execute(database.format_copy(query))
    assert len(database.fetch_rows()) == len(fetch_rows(models, query))


def test_sql_server_publishes_the_staged_rows_in_one_transaction(con, monkeypatch):
    """There is no server, so a mock records the calls."""
    connection = MagicMock()
    cursor = connection.cursor()
    cursor.fetchall.return_value = [("id", "int")]
    monkeypatch.setattr("mssql_python.connect", lambda *arguments, **options: connection)
    con.execute(
        "COPY (SELECT 1 AS [a]]; --]) TO 'mssql://localhost/db' WITH TABLE = 'dbo.t', MODE = 'replace'"
    )
    steps = [
        " ".join(arguments[0].split()[:2]) if name.endswith("execute") else name.rpartition(".")[2]
        for name, arguments, _ in connection.mock_calls
        if name.endswith(("execute", "commit", "bulkcopy_arrow"))
    ]
    assert steps[1:] == [
        "CREATE TABLE", "commit", "bulkcopy_arrow", "DROP TABLE", "CREATE TABLE", "INSERT INTO", "DROP TABLE", "commit",
    ]  # fmt: skip
    (create,) = sqlglot.parse(cursor.execute.call_args_list[3].args[0], "tsql")
    assert [column.name for column in create.this.expressions] == ["a]; --"]
    assert cursor.bulkcopy_arrow.call_args.args[1].to_pydict() == {"c0": [1]}


def test_sheet_names_the_worksheet(con, tmp_path):
    path = {"path": tmp_path / "out.xlsx"}
    con.execute("COPY (SELECT 1 AS id) TO @path WITH SHEET = 'Q1 <Scores>'", path)
    assert fetch_rows(con, "SELECT * FROM @path (SHEET = 'Q1 <Scores>')", path) == [(1,)]
    for name in ("''", "'a/b'", f"'{'a' * 32}'", "'''a'", "2"):
        with pytest.raises(dmxlite.ProgrammingError, match="SHEET must be"):
            con.execute(f"COPY (SELECT 1 AS id) TO @path WITH SHEET = {name}", path)
