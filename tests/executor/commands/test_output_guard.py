"""No way of writing a file replaces a catalog, an input, a bound source or a running script."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import dmxlite
from support.command_line import run_cli as run_cli

CSV_TEXT = "Size,Buys\n" + "s,Yes\nl,No\n" * 10
CREATE_MODEL = "CREATE MINING MODEL m (Size TEXT DISCRETE, Buys TEXT DISCRETE PREDICT) USING Naive_Bayes"
WRITERS = {
    "copy": ["COPY ({query}) TO '{path}' WITH FORMAT = 'csv'"],
    "output": [".output {path}", "{query}"],
    "once": [".once {path}", "{query}"],
    "psql": [r"\o {path}", ".mode json", "{query}"],
}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    Path("data/cases.csv").write_text(CSV_TEXT)


def run_commands(*commands):
    return run_cli(*(argument for command in commands for argument in ("-c", command)))


def format_commands(writer, path, query="SELECT 1 AS one"):
    return [command.format(path=path, query=query) for command in WRITERS[writer]]


def assert_rejected(commands, protected_path, expected_message):
    original_bytes = Path(protected_path).read_bytes()
    outcome = run_commands(*commands)
    assert outcome.status == 1 and expected_message in " ".join(outcome.err.split())
    assert Path(protected_path).read_bytes() == original_bytes
    assert not list(Path().rglob(".dmxlite-*"))


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("source", ["data/cases.csv", "data/*.csv"])
def test_an_input_is_not_replaced(writer, source):
    commands = format_commands(writer, "data/../data/cases.csv", f"SELECT TOP 1 * FROM '{source}'")
    assert_rejected(commands, "data/cases.csv", "the statement reads")


@pytest.mark.skipif(os.name == "nt", reason="symbolic links need a privilege on Windows")
@pytest.mark.parametrize("writer", ["copy", "output"])
@pytest.mark.parametrize("create_link", [os.link, os.symlink])
def test_an_input_is_not_replaced_through_a_link(writer, create_link):
    create_link("data/cases.csv", "link.csv")
    commands = format_commands(writer, "link.csv", "SELECT * FROM 'data/cases.csv'")
    assert_rejected(commands, "link.csv", "the statement reads")


def test_a_result_is_not_appended_to_its_own_input():
    outcome = run_commands(".mode csv", ".output out.csv", "SELECT 1 AS one", "SELECT * FROM 'out.csv'")
    assert (outcome.status, Path("out.csv").read_text()) == (1, "one\n1\n")


@pytest.mark.parametrize("writer", WRITERS)
def test_a_catalog_is_not_replaced_whatever_its_name(writer):
    with dmxlite.connect("models.csv") as connection:
        connection.execute(CREATE_MODEL)
    assert_rejected(format_commands(writer, "models.csv"), "models.csv", "is a catalog file")
    assert_rejected(format_commands(writer, "models.csv-journal"), "models.csv", "journal of a catalog")


@pytest.mark.parametrize("name", ["newer.dmdb", "newer.sql"])
def test_export_keeps_a_catalog_in_a_newer_format(name):
    dmxlite.connect(name).close()
    with closing(sqlite3.connect(name)) as database:
        database.execute("PRAGMA user_version = 999")
    commands = [CREATE_MODEL, "INSERT INTO m FROM 'data/cases.csv'", f"EXPORT MINING MODEL m TO '{name}'"]
    assert_rejected(commands, name, "to another file")


@pytest.mark.parametrize("writer", ["copy", "once"])
@pytest.mark.parametrize(
    "source",
    [
        "'data/cases.csv'",
        "'${DATA_DIRECTORY}/c*.csv'",
        "OPENQUERY(files, 'SELECT * FROM cases')",
        "(SELECT * FROM 'data/cases.csv')",
    ],
)
def test_a_bound_source_is_not_replaced(writer, source, monkeypatch):
    monkeypatch.setenv("DATA_DIRECTORY", "data")
    setup = ["CREATE DATA SOURCE files FROM 'data'", CREATE_MODEL, f"INSERT INTO m FROM {source}"]
    assert_rejected([*setup, *format_commands(writer, "data/cases.csv")], "data/cases.csv", "bound source")
    Path("data/scores.csv").write_text("old\n")
    assert run_commands(*setup, *format_commands(writer, "data/scores.csv")).status == 0
    assert "one" in Path("data/scores.csv").read_text()


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("target", ["first.dmx", "second.dmx"])
def test_a_running_or_queued_script_is_not_replaced(writer, target):
    Path("first.dmx").write_text(";\n".join(format_commands(writer, target)))
    Path("second.dmx").write_text("SELECT 2")
    original_text = Path(target).read_text()
    outcome = run_cli("first.dmx", "second.dmx")
    assert "is a running script" in " ".join(outcome.err.split())
    assert Path(target).read_text() == original_text


def test_execute_file_protects_its_script_only_while_it_runs(con):
    con.execute(f"{CREATE_MODEL}; INSERT INTO m FROM 'data/cases.csv'")
    Path("job.sql").write_text(statement := "EXPORT MINING MODEL m TO 'job.sql'")
    with pytest.raises(dmxlite.ProgrammingError, match="running script"):
        con.execute_file("job.sql")
    assert Path("job.sql").read_text() == statement
    con.execute(statement)
    assert "SELECT" in Path("job.sql").read_text()


def test_output_accepts_the_null_device():
    assert run_commands(f".output {os.devnull}", "SELECT 1", "SELECT 2") == (0, "", "")


def test_a_new_catalog_file_is_announced_once():
    assert (
        "created the new, empty catalog file 'typo.dmdb'" in run_cli("--db", "typo.dmdb", "-c", ".models").err
    )
    assert "created" not in run_cli("--db", "typo.dmdb", "-c", ".models").err
