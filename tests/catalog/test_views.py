"""Views and temporary tables."""

import pytest

import dmxlite
from support.queries import fetch_column, fetch_rows

PASSWORD_QUERY = (
    "SELECT * FROM OPENROWSET('postgresql', 'postgresql://ann:hunter2@127.0.0.1:1/db', 'SELECT 1')"
)


@pytest.fixture
def con(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "people.csv").write_text(
        "Id,Age,Buys\n" + "".join(f"{age},{age},{age > 40}\n" for age in range(80))
    )
    with dmxlite.connect(tmp_path / "catalog.dmdb") as connection:
        connection.execute(
            "CREATE VIEW Seniors AS SELECT Id, Age, Buys FROM 'people.csv' WHERE (Age >= 77) -- old"
        )
        yield connection


def test_a_view_reads_again_and_a_temporary_table_does_not(con, tmp_path):
    con.execute("CREATE TEMP TABLE Snapshot AS SELECT * FROM Seniors WHERE Age > @age", {"age": 77})
    assert fetch_column(con, "SELECT s.Age FROM Seniors AS s") == [77, 78, 79]
    (tmp_path / "people.csv").write_text("Buys,Age,Id\nTrue,90,1\n")
    assert fetch_column(con, "SELECT s.Age FROM Seniors AS s") == [90]
    con.execute("CREATE OR REPLACE TEMP TABLE Snapshot AS SELECT Age + 1 AS Age FROM Snapshot")
    assert fetch_column(con, "SELECT Snapshot.Age FROM Snapshot") == [79, 80]


def test_only_plain_views_are_stored_and_their_paths_keep_their_directory(con, tmp_path, monkeypatch):
    con.execute("CREATE SESSION VIEW Mine AS SELECT 1 AS x; CREATE TEMPORARY TABLE Rows AS SELECT 1 AS x")
    con.execute("CREATE VIEW Oldest AS SELECT MAX(Age) AS Age FROM Seniors")
    tables = "SELECT TABLE_NAME, TABLE_TYPE FROM $SYSTEM.DBSCHEMA_TABLES WHERE TABLE_SCHEMA IS NULL"
    assert dict(fetch_rows(con, tables)) == {
        "Seniors": "VIEW",
        "Oldest": "VIEW",
        "Mine": "VIEW",
        "Rows": "LOCAL TEMPORARY",
    }
    monkeypatch.chdir(tmp_path.parent)
    with dmxlite.connect(tmp_path / "catalog.dmdb") as other:
        assert other.sources().fetchall() == [("Seniors", "view", None), ("Oldest", "view", None)]
        assert fetch_column(other, "SELECT * FROM Oldest") == [79]


def test_views_and_tables_are_sources_of_training_and_prediction(con):
    con.execute("""
        CREATE VIEW People AS SELECT * FROM 'people.csv';
        CREATE MINING MODEL m PREDICT Buys FROM People TRANSFORM (Age * 2 AS Doubled) USING Decision_Trees;
        INSERT INTO m_Structure;
        CREATE TEMP TABLE Leads AS SELECT 5 AS Age UNION SELECT 70 AS Age;
        CREATE VIEW Scores AS SELECT Buys FROM m NATURAL PREDICTION JOIN Leads AS t""")
    assert fetch_column(con, "SELECT * FROM Scores") == [False, True]
    with pytest.raises(dmxlite.Error, match=r"people\.csv"):
        con.execute("COPY (SELECT 1 AS x) TO 'people.csv'")


def test_schema_recreates_views_and_the_columns_of_tables(con):
    con.execute("CREATE TEMP TABLE Snapshot AS SELECT * FROM Seniors")
    with dmxlite.connect() as other:
        other.execute(con.schema())
        assert fetch_column(other, "SELECT Age FROM Seniors") == [77, 78, 79]
        assert fetch_rows(other, "SELECT Id, Age, Buys FROM Snapshot") == []


def test_drop_removes_an_object_of_its_own_kind(con):
    con.execute("CREATE TEMP TABLE t AS SELECT 1 AS x")
    with pytest.raises(dmxlite.ProgrammingError, match="is a view"):
        con.execute("DROP TABLE Seniors")
    con.execute("DROP VIEW Seniors; DROP TEMP TABLE t; DROP VIEW IF EXISTS Seniors; DROP TABLE IF EXISTS t")
    assert con.sources().fetchall() == []


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("CREATE OR REPLACE VIEW Seniors AS SELECT * FROM Seniors", "cycle"),
        (
            "CREATE VIEW b AS SELECT * FROM Seniors; CREATE OR REPLACE VIEW Seniors AS SELECT * FROM b",
            "cycle",
        ),
        ("CREATE VIEW Seniors AS SELECT 1 AS x", "already exists"),
        ("CREATE OR REPLACE SESSION VIEW Seniors AS SELECT 1 AS x", "already exists"),
        ("CREATE OR REPLACE TEMP TABLE Seniors AS SELECT 1 AS x", "already exists"),
        ("CREATE VIEW b AS SELECT Height FROM Seniors", "Height"),
        ("CREATE VIEW b AS SELECT @x AS x", "no @parameter"),
        (f"CREATE VIEW b AS {PASSWORD_QUERY}", "would store a password"),
        (
            "CREATE SESSION VIEW v0 AS SELECT 1 AS x;"
            + "".join(f"CREATE SESSION VIEW v{index + 1} AS SELECT * FROM v{index};" for index in range(20)),
            "limit",
        ),
    ],
)
def test_an_invalid_view_is_rejected_and_changes_nothing(con, tmp_path, script, message):
    with pytest.raises(dmxlite.ProgrammingError, match=message) as caught:
        con.execute(script)
    assert "hunter2" not in str(caught.value)
    assert b"hunter2" not in (tmp_path / "catalog.dmdb").read_bytes()
    assert fetch_column(con, "SELECT Age FROM Seniors") == [77, 78, 79]


def test_a_view_does_not_see_the_common_tables_of_its_reader(con):
    con.execute("CREATE VIEW Ages AS SELECT Age FROM Seniors")
    assert fetch_column(con, "WITH Seniors AS (SELECT 1 AS Age) SELECT * FROM Ages") == [77, 78, 79]


def test_a_subquery_reads_a_view_or_a_temporary_table(con):
    con.register("numbers", {"a": [1, 2, 3]})
    con.execute("CREATE VIEW v AS SELECT a FROM numbers WHERE a > 1; CREATE TEMP TABLE t AS SELECT a FROM v")
    query = "SELECT a, (SELECT MAX(a) FROM t) AS m FROM numbers WHERE a IN (SELECT a FROM v)"
    assert con.execute(query).fetchall() == [(2, 3), (3, 3)]
