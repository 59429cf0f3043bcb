"""Each rule of the access policy, on files that the tests create."""

import os
import sqlite3
from contextlib import closing

import pytest

import dmxlite
from dmxlite import AccessDeniedError, AccessPolicy

ROWS = "Id,Colour,Size\n" + "".join(f"{index},{'rb'[index % 2]},{'SL'[index % 2]}\n" for index in range(40))
COLUMNS = "(Id LONG KEY, Colour TEXT DISCRETE, Size TEXT DISCRETE PREDICT) USING Microsoft_Decision_Trees"
needs_links = pytest.mark.skipif(os.name == "nt", reason="symbolic links need a privilege on Windows")


@pytest.fixture
def root(tmp_path):
    """Return a directory with data/public.csv, data-private/secret.csv and the catalog data/models.dmdb."""
    for path in ("data/public.csv", "data-private/secret.csv"):
        (tmp_path / path).parent.mkdir()
        (tmp_path / path).write_text(ROWS)
    secret = {"path": tmp_path / "data-private/secret.csv"}
    with dmxlite.connect(tmp_path / "data/models.dmdb") as owner:
        owner.execute(f"CREATE MINING MODEL Closed {COLUMNS}; INSERT INTO Closed FROM @path", secret)
        owner.execute(f"CREATE MINING MODEL Drill {COLUMNS} WITH DRILLTHROUGH")
        owner.execute("INSERT INTO Drill FROM @path", secret)
        owner.execute(f"CREATE DATA SOURCE Stored FROM '{secret['path']}'")
        owner.execute("EXPORT MINING MODEL Closed TO @path", {"path": tmp_path / "data-private/export.dmdb"})
    return tmp_path


@pytest.fixture
def reader(root):
    with dmxlite.connect(root / "data/models.dmdb", access=AccessPolicy(root / "data")) as connection:
        yield connection


@pytest.fixture
def writer(root):
    policy = AccessPolicy(root / "data", allow_write=True)
    with dmxlite.connect(root / "data/models.dmdb", access=policy) as connection:
        yield connection


def assert_denied(connection, *statements):
    for statement in statements:
        with pytest.raises(AccessDeniedError):
            connection.execute(statement)
        with pytest.raises(AccessDeniedError):
            list(connection.stream(statement))


def test_relative_paths_and_globs_start_at_the_data_directory(reader):
    for source in ("'public.csv'", "'*.csv'", "'**/*.csv'", "'../data/public.csv'"):
        assert reader.execute(f"SELECT * FROM {source}").rowcount == 40


def test_no_file_is_readable_without_a_data_directory(root):
    with dmxlite.connect(access=AccessPolicy()) as connection:
        assert_denied(connection, f"SELECT * FROM '{root}/data/public.csv'")


def test_paths_outside_are_denied_whether_or_not_they_exist(root, writer):
    paths = [
        f"{root}/data-private/secret.csv",
        f"file://{root}/data-private/secret.csv",
        "../data-private/secret.csv",
        "..\\data-private\\secret.csv",
        "../data-private/missing.csv",
        "../*/secret.csv",
        "**/../data-private/missing.csv",
        "sqlite:///../data-private/export.dmdb",
        "models.dmdb",
    ]
    assert_denied(writer, *(f"SELECT * FROM '{path}'" for path in paths))
    assert_denied(
        writer,
        "SELECT * FROM OPENROWSET('CSV', '../data-private', 'SELECT * FROM secret')",
        "SELECT * FROM OPENQUERY(Stored, 'SELECT * FROM secret')",
        "CREATE DATA SOURCE Parent FROM '..'",
        "IMPORT FROM '../data-private/export.dmdb'",
        "IMPORT FROM '../data-private/missing.dmm'",
        "INSERT INTO MINING STRUCTURE Closed_Structure",
    )


@needs_links
def test_links_out_of_the_data_directory_are_denied(root, writer):
    (root / "data/link.csv").symlink_to(root / "data-private/secret.csv")
    (root / "data/linked").symlink_to(root / "data-private")
    writer.execute("CREATE DATA SOURCE Files FROM '.'")
    writer.add_source("Granted", root / "data")
    assert_denied(writer, *(f"SELECT * FROM '{path}'" for path in ("link.csv", "l*.csv", "*/secret.csv")))
    for source in ("Files", "Granted"):
        assert writer.execute(f"SELECT * FROM OPENQUERY({source}, 'SELECT * FROM public')").rowcount == 40
        for table in ("link", "linked"):
            assert_denied(writer, f"SELECT * FROM OPENQUERY({source}, 'SELECT * FROM {table}')")


def test_duckdb_sql_reads_no_file(root, reader):
    reader.add_source("Files", root / "data/public.csv", dialect="duckdb")
    sql = f"SELECT * FROM read_csv('{root}/data-private/secret.csv')"
    with pytest.raises(dmxlite.ProgrammingError, match="disabled"):
        reader.execute("SELECT * FROM OPENQUERY(Files, @sql)", {"sql": sql})


def test_duckdb_settings_hold_no_variable(root, reader, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://user:hidden@proxy.invalid")
    reader.add_source("Files", root / "data/public.csv", dialect="duckdb")
    rows = reader.execute("SELECT * FROM OPENQUERY(Files, 'SELECT name, value FROM duckdb_settings()')")
    assert "proxy.invalid" not in str(rows.fetchall())


def test_variables_are_expanded_only_in_granted_sources(root, writer, monkeypatch):
    monkeypatch.setenv("PRIVATE", str(root / "data-private"))
    writer.add_source("Granted", "${PRIVATE}/*.csv")
    assert writer.execute("SELECT * FROM OPENQUERY(Granted, 'SELECT * FROM secret')").rowcount == 40
    for name in ("PRIVATE", "NOT_SET"):
        assert_denied(writer, f"SELECT * FROM '${{{name}}}'", f"CREATE DATA SOURCE s FROM '${{{name}}}'")


def test_an_error_does_not_confirm_the_value_of_a_variable(root, reader, monkeypatch):
    monkeypatch.setenv("TOKEN", "guessed_value")
    reader.add_source("Granted", root / "data")
    with pytest.raises(dmxlite.ProgrammingError, match="no table .guessed_value"):
        reader.execute(
            "SELECT * FROM OPENROWSET('SQLOLEDB', 'Server=${TOKEN};Database=Granted', 'SELECT * FROM guessed_value')"
        )


def test_only_granted_databases_are_opened(root, writer, monkeypatch):
    monkeypatch.setattr("dmxlite.io.opening.query_database", lambda *_: pytest.fail("a driver was called"))
    assert_denied(
        writer,
        "SELECT * FROM OPENROWSET('', 'postgresql://db.invalid/sales', 'SELECT 1')",
        "SELECT * FROM OPENROWSET('SQLOLEDB', 'Server=db.invalid;Database=sales', 'SELECT 1')",
        "CREATE DATA SOURCE Sales FROM 'mysql://db.invalid/sales'",
    )
    with closing(sqlite3.connect(root / "sales.db")) as database:
        database.executescript("CREATE TABLE orders AS SELECT 7 AS quantity")
    writer.add_source("Sales", root / "sales.db")
    assert writer.execute("SELECT * FROM OPENQUERY(Sales, 'SELECT * FROM orders')").fetchall() == [(7,)]


def test_no_file_is_written(root, writer):
    before = sorted(root.rglob("*"))
    assert_denied(
        writer,
        "COPY (SELECT 1 AS a) TO 'out.csv'",
        "EXPLAIN ANALYZE COPY (SELECT 1 AS a) TO 'out.csv'",
        "EXPORT MINING MODEL Closed TO 'out.dmdb'",
        "EXPORT MINING MODEL Closed TO 'out.html'",
    )
    assert "Closed" in writer.view("Closed").html
    assert sorted(root.rglob("*")) == before


def test_stored_objects_change_only_with_allow_write(reader, writer):
    definitions = reader.schema()
    assert_denied(
        reader,
        f"CREATE MINING MODEL New {COLUMNS}",
        f"CREATE OR REPLACE SESSION MINING MODEL Closed {COLUMNS}",
        "DROP MINING MODEL Closed",
        "EXPLAIN ANALYZE DROP MINING MODEL Closed",
        "DROP DATA SOURCE Stored",
        "DELETE FROM Closed",
        "RENAME MINING MODEL Closed TO Other",
        "UPDATE Closed.CONTENT SET NODE_CAPTION = 'x'",
        "INSERT OR REPLACE INTO Closed FROM 'public.csv'",
    )
    assert reader.schema() == definitions
    writer.execute("DROP MINING MODEL Closed")
    assert [row[0] for row in reader.models()] == ["Drill"]


def test_session_objects_need_no_allow_write(reader):
    reader.execute(f"CREATE SESSION MINING MODEL Mine {COLUMNS}; INSERT INTO Mine FROM 'public.csv'")
    query = "SELECT Size FROM Mine NATURAL PREDICTION JOIN (SELECT 'b' AS Colour) AS t"
    assert reader.execute(query).fetchall() == [("L",)]
    assert reader.execute("SELECT * FROM Mine_Structure.CASES").rowcount == 40


def test_stored_cases_need_drillthrough_or_allow_write(reader, writer):
    assert reader.execute("SELECT * FROM Drill.CASES").rowcount == 40
    assert writer.execute("SELECT * FROM Closed_Structure.CASES").rowcount == 40
    assert_denied(reader, "SELECT * FROM Closed_Structure.CASES", "SELECT * FROM Drill_Structure.CASES")
    with pytest.raises(AccessDeniedError):
        reader.execute(
            "ALTER MINING STRUCTURE Closed_Structure ADD SESSION MINING MODEL Mine (Id, Colour, Size PREDICT) "
            "USING Microsoft_Decision_Trees WITH DRILLTHROUGH; INSERT INTO Mine"
        )


def test_subqueries_joins_and_table_writes_are_restricted(root, writer):
    writer.add_source("Granted", root / "data")
    secret = "'../data-private/secret.csv'"
    assert_denied(
        writer,
        f"SELECT * FROM 'public.csv' AS a JOIN {secret} AS b ON a.Id = b.Id",
        f"SELECT * FROM 'public.csv' WHERE Id IN (SELECT Id FROM {secret})",
        f"WITH s AS (SELECT * FROM {secret}) SELECT * FROM s",
        f"SUMMARIZE {secret}",
        "COPY (SELECT 1 AS a) TO 'out.db' WITH TABLE = 't'",
        "COPY (SELECT 1 AS a) TO Granted WITH TABLE = 't'",
    )


def test_the_policy_does_not_outlast_a_batch(root, reader):
    batches = reader.stream("SELECT * FROM 'public.csv'").batches()
    next(batches)
    with dmxlite.connect() as other:
        other.add_source("Private", root / "data-private")
        assert other.execute("SELECT * FROM OPENQUERY(Private, 'SELECT * FROM secret')").rowcount == 40


@pytest.mark.parametrize("policy", [True, AccessPolicy("missing-directory"), AccessPolicy(allow_write="no")])
def test_an_invalid_policy_is_rejected(policy):
    with pytest.raises(dmxlite.InterfaceError):
        dmxlite.connect(access=policy)


def test_views_and_clones_obey_the_policy(root, reader):
    with dmxlite.connect(root / "data/models.dmdb") as owner:
        owner.execute(f"CREATE VIEW SecretFile AS SELECT * FROM '{root / 'data-private/secret.csv'}'")
        owner.execute("CREATE VIEW StoredCases AS SELECT * FROM Closed_Structure.CASES")
    assert_denied(
        reader,
        "SELECT * FROM SecretFile",
        "SELECT * FROM StoredCases",
        "DROP VIEW SecretFile",
        "CREATE VIEW Added AS SELECT 1 AS a",
        "CREATE TEMP TABLE Copied AS SELECT * FROM Closed_Structure.CASES",
        "CREATE SESSION MINING MODEL Cloned CLONE Closed",
        "ALTER MINING MODEL Closed SET (MINIMUM_SUPPORT = 2)",
    )
