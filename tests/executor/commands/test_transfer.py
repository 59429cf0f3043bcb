"""EXPORT and IMPORT."""

import os

import pytest

import dmxlite
from dmxlite.storage.entries import read_export
from support.queries import fetch_column, fetch_rows, fetch_value
from support.stored_models import SHOP, list_names, open_shop

ADD_DRILLTHROUGH_MODEL = "ALTER MINING STRUCTURE s ADD MINING MODEL d (Id, Colour, Label PREDICT) USING Clustering WITH DRILLTHROUGH"


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open_shop("open.dmdb") as con:
        con.execute(f"{ADD_DRILLTHROUGH_MODEL}; INSERT INTO d")
        yield con


def test_structure_export_includes_cases_and_models(shop, con):
    shop.execute("EXPORT MINING STRUCTURE s TO 'a.dmdb'")
    con.execute("IMPORT FROM 'a.dmdb'")
    assert list_names(con) == ["m", "d"]
    assert fetch_rows(con, "SELECT * FROM s.CASES") == fetch_rows(shop, "SELECT * FROM s.CASES")


def test_model_export_excludes_cases_and_states_of_unused_columns(shop, con, tmp_path):
    shop.execute("INSERT INTO MINING STRUCTURE s.COLUMN_VALUES (Name) VALUES ('private-declared')")
    shop.execute("EXPORT MINING MODEL m TO 'a.dmdb'")
    assert b"private-" not in (tmp_path / "a.dmdb").read_bytes()
    con.execute("IMPORT FROM 'a.dmdb'")
    assert (list_names(con), fetch_value(con, "SELECT Label FROM m")) == (["m"], "no")
    with pytest.raises(dmxlite.ProgrammingError, match="holds no cases"):
        con.execute("SELECT * FROM s.CASES")
    con.execute("DELETE FROM m")
    assert fetch_column(con, "SELECT DISTINCT Colour FROM m") == [None, "red", "blue"]


@pytest.mark.parametrize(
    "source",
    [
        "VALUES (1, 'private-1', 'red', 'yes')",
        "VALUES (1, @name, 'red', 'yes')",
        "(SELECT 1 AS Id, 'private-1' AS Name, 'red' AS Colour, 'yes' AS Label)",
        "OPENQUERY(here, 'SELECT 1 AS Id, ''private-1'' AS Name, ''red'' AS Colour, ''yes'' AS Label')",
    ],
)
def test_inline_cases_are_not_exported(shop, source, tmp_path):
    (tmp_path / "a.csv").write_text("a\n1\n")
    shop.add_source("here", "a.csv")
    shop.execute(f"INSERT OR REPLACE INTO s (Id, Name, Colour, Label) {source}", {"name": "private-1"})
    shop.execute("EXPORT MINING MODEL m TO 'a.dmdb'")
    assert b"private-" not in (tmp_path / "a.dmdb").read_bytes()


def test_drillthrough_export_includes_cases(shop, con):
    shop.execute("EXPORT MINING MODEL d TO 'a.dmdb'")
    con.execute("IMPORT FROM 'a.dmdb'")
    query = "SELECT Id, StructureColumn('Colour') FROM d.CASES"
    assert (list_names(con), fetch_rows(con, query)) == (["d"], fetch_rows(shop, query))


def test_dependencies_are_the_stored_sources_that_the_binding_reads(shop, con, tmp_path):
    (tmp_path / "data").mkdir()
    shop.execute(
        "COPY (SELECT * FROM s.CASES) TO 'data/shop.parquet';"
        "CREATE DATA SOURCE used FROM 'data'; CREATE DATA SOURCE unused FROM 'data';"
        "INSERT OR REPLACE INTO s FROM OPENQUERY(used, 'SELECT * FROM shop WHERE Id < 8');"
        "EXPORT MINING MODEL m TO 'a.dmdb' WITH DEPENDENCIES; EXPORT MINING MODEL m TO 'b.dmdb'"
    )
    assert [list(read_export(tmp_path / name).sources) for name in ("a.dmdb", "b.dmdb")] == [["used"], []]
    con.execute("IMPORT FROM 'a.dmdb'; INSERT INTO s")
    assert fetch_value(con, "SELECT COUNT(*) FROM s.CASES") == 8
    con.execute("DROP MINING STRUCTURE s; IMPORT FROM 'a.dmdb'; DROP MINING STRUCTURE s")
    with pytest.raises(dmxlite.ProgrammingError, match="another data source"):
        con.execute("CREATE OR REPLACE DATA SOURCE used FROM '.'; IMPORT FROM 'a.dmdb'")
    shop.add_source("used", "data")
    (notice,) = shop.execute("EXPORT MINING MODEL m TO 'a.dmdb' WITH DEPENDENCIES").notices
    assert "left out the data source [used]" in notice
    assert not read_export(tmp_path / "a.dmdb").sources


def test_a_session_model_is_exported_only_when_named(shop, tmp_path):
    shop.execute(
        ADD_DRILLTHROUGH_MODEL.replace("ADD MINING MODEL d", "ADD SESSION MINING MODEL temporary_model")
    )
    (notice,) = shop.execute("EXPORT MINING STRUCTURE s TO 'a.dmdb'").notices
    assert "[temporary_model]" in notice
    assert list(read_export(tmp_path / "a.dmdb").models) == ["m", "d"]
    assert not shop.execute("EXPORT MINING STRUCTURE s, MINING MODEL temporary_model TO 'a.dmdb'").notices
    assert not read_export(tmp_path / "a.dmdb").models["temporary_model"].session


def test_an_import_into_a_file_is_persisted(shop):
    shop.execute("EXPORT MINING MODEL m, d TO 'a.dmdb'; DROP MINING STRUCTURE s; IMPORT FROM 'a.dmdb'")
    os.remove("a.dmdb")
    with dmxlite.connect("open.dmdb") as con:
        assert (
            fetch_value(con, "SELECT Label FROM m"),
            fetch_value(con, "SELECT COUNT(*) FROM d.CASES"),
        ) == ("no", 40)


def test_a_name_conflict_imports_nothing(shop, con):
    shop.execute("EXPORT MINING STRUCTURE s TO 'a.dmdb'")
    con.execute(SHOP.replace(" s ", " other ").replace(" m ", " M "))
    with pytest.raises(dmxlite.ProgrammingError, match=r"already has the model \[M\]"):
        con.execute("IMPORT FROM 'a.dmdb'")
    assert list_names(con, "STRUCTURE") == ["other"]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("EXPORT MINING MODEL m TO 'a.onnx'", "does not write .onnx"),
        ("EXPORT MINING MODEL m TO 'a.PKL'", "does not write .pkl"),
        ("EXPORT MINING MODEL m TO 'a.dmdb.zip'", "does not write .zip"),
        ("EXPORT MINING MODEL m TO 'a.dmdb' WITH PASSWORD = 'hunter2'", "no PASSWORD"),
        ("IMPORT FROM 'a.dmdb' WITH PASSWORD = 'hunter2'", "no PASSWORD"),
        ("EXPORT MINING MODEL m TO './open.dmdb'", "open catalog"),
        ("EXPORT MINING MODEL m TO 'a.csv'", "use COPY"),
        ("EXPORT MINING MODEL m TO 'a.dmdb' WITH DEPENDANCIES", "did you mean"),
        ("EXPORT MINING MODEL m, d TO 'a.sql'", "holds one model"),
        ("EXPORT MINING STRUCTURE s TO 'a.html'", "holds one model"),
        ("EXPORT MINING MODEL x TO 'a.dmdb'", "no model"),
        ("IMPORT FROM 'a.dmdb'", "no file"),
        ("IMPORT FROM 'a.pmml'", "cannot be imported"),
        ("IMPORT FROM 'open.dmdb'", "already has"),
        ("IMPORT FROM '.'", "not a file"),
    ],
)
def test_rejected_statement_writes_nothing(shop, statement, message):
    with pytest.raises(dmxlite.Error, match=message) as raised:
        shop.execute(statement)
    assert "hunter2" not in str(raised.value)
    assert os.listdir() == ["open.dmdb"]


@pytest.mark.parametrize(("name", "marker"), [("a.HTML", "<html"), ("a.sql", "SELECT"), ("a.pmml", "<PMML")])
def test_suffix_selects_the_format_and_text_is_utf8_with_lf(con, name, marker, tmp_path):
    con.execute(
        "CREATE MINING MODEL [é] ([é] TEXT DISCRETE, y TEXT DISCRETE PREDICT) USING Naive_Bayes;"
        "INSERT INTO [é] ([é], y) VALUES ('p', 'u'), ('q', 'v'); EXPORT MINING MODEL [é] TO @path",
        {"path": tmp_path / name},
    )
    text = (tmp_path / name).read_bytes().decode()
    assert marker in text and "é" in text and "\r" not in text


def test_export_replaces_only_an_export(shop, tmp_path):
    shop.execute("EXPORT MINING MODEL m TO 'a.dmdb'; EXPORT MINING MODEL d TO 'a.dmdb'")
    with dmxlite.connect("a.dmdb") as other:
        other.execute("RENAME MINING MODEL d TO mine")
    (tmp_path / "notes.dmdb").write_text("SELECT 1")
    for name, message in {"a.dmdb": "a catalog in use", "notes.dmdb": "not an earlier export"}.items():
        original_bytes = (tmp_path / name).read_bytes()
        with pytest.raises(dmxlite.ProgrammingError, match=message):
            shop.execute(f"EXPORT MINING MODEL m TO '{name}'")
        assert (tmp_path / name).read_bytes() == original_bytes


def test_an_abf_file_is_identified_by_its_content(shop, con, tmp_path):
    (notice,) = shop.execute("EXPORT MINING MODEL m TO 'ours.abf'").notices
    assert "SSAS cannot restore it" in notice
    con.execute("IMPORT FROM 'ours.abf'")
    assert fetch_value(con, "SELECT Label FROM m") == "no"
    (tmp_path / "ssas.ABF").write_text("a backup of a server" * 50, encoding="utf-16")
    with pytest.raises(dmxlite.NotSupportedError, match="private format"):
        con.execute("IMPORT FROM 'ssas.ABF'")
    with pytest.raises(dmxlite.ProgrammingError, match="not an earlier export"):
        shop.execute("EXPORT MINING MODEL m TO 'ssas.ABF'")


def test_paths_accept_backslashes_and_variables(shop, con, tmp_path, monkeypatch):
    (tmp_path / "out").mkdir()
    monkeypatch.setenv("OUTPUT_DIRECTORY", "out")
    shop.execute(r"EXPORT MINING MODEL m TO '${OUTPUT_DIRECTORY}\a.dmdb'")
    con.execute(r"IMPORT FROM 'out\a.dmdb'")
    assert os.listdir("out") == ["a.dmdb"] and list_names(con) == ["m"]
