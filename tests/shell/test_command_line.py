import json
import re
import subprocess
import sys

import pyarrow as pa
import pytest
from pyarrow import parquet

from dmxlite import __version__
from support.command_line import SAMPLES, run_cli, run_successfully, start_process

SECRET = "CREATE DATA SOURCE s FROM 'nothing://ann:hunter2@host/db' oops"
MODEL = """
CREATE MINING MODEL m (x TEXT DISCRETE, y TEXT DISCRETE PREDICT) USING Naive_Bayes;
INSERT INTO m (x, y) VALUES ('a', 'p'), ('a', 'p'), ('b', 'q');
"""


def test_scripts_run_in_order_and_then_the_commands(tmp_path):
    for name in "abcd":
        (tmp_path / name).write_text(f"SELECT '{name}' AS x")
    a, b, c, d = (tmp_path / name for name in "abcd")
    arguments = ["-c", "SELECT 'e' AS x", b, "-f", d, c, "--init", a, "-c", "SELECT 'f' AS x"]
    assert run_successfully("--csv", "--no-header", *arguments).split() == list("abcdef")


def test_first_error_stops_script_and_reports_location(tmp_path):
    script = tmp_path / "s.dmx"
    script.write_text("SELECT 1 AS a;\n.mode csv\n-- note\nSELECT 2 AS b; SELECT * FORM m;\nSELECT 3 AS c;")
    status, out, err = run_cli("--json", script)
    assert (status, out.splitlines()[-2:]) == (1, ["b", "2"])
    assert err.splitlines()[0].startswith(f"{script}:4:")
    assert err.splitlines()[1] == "SELECT 2 AS b; SELECT * FORM m;"


def test_bail_off_continues_and_sets_exit_status():
    status, out, err = run_cli("--csv", input=".bail off\nSELEC 1;\n.nope\nSELECT 2 AS b")
    assert (status, out) == (1, "b\n2\n")
    assert re.findall(r"<stdin>:\d+", err) == ["<stdin>:2", "<stdin>:3"]


@pytest.mark.parametrize(
    "arguments",
    [["--nope"], ["--format", "xml"], ["--param", "x"], ["--source", "=x"], ["missing.dmx"], ["."], ["-c"]],
)
def test_usage_error_runs_nothing(arguments):
    status, out, err = run_cli("-c", "SELECT 1 AS a", *arguments)
    assert (status, out) == (2, "")
    assert "--help" in err


def test_version():
    assert run_successfully("--version") == f"dmxlite {__version__}\n"


@pytest.mark.parametrize(
    ("text", "value"),
    [("11", 11), ("-0.5", -0.5), ("007", "007"), ("'11'", "11"), ("a=b", "a=b"), ("NULL", None), ("", "")],
)
def test_parameters(text, value):
    assert json.loads(run_successfully("--json", "--param", f"p={text}", "-c", "SELECT @P AS v")) == [
        {"v": value}
    ]


def test_a_source_from_the_command_line():
    query = "SELECT * FROM OPENQUERY([My Shop], 'SELECT COUNT(*) AS n FROM prospects')"
    assert run_successfully("--csv", "--source", f"My Shop={SAMPLES / 'data'}", "-c", query) == "n\n200\n"


def test_relative_paths_start_at_the_script_even_in_commands(tmp_path):
    inner = tmp_path / "one" / "two"
    inner.mkdir(parents=True)
    (inner / "t.csv").write_text("a\n1\n")
    (inner / "b.dmx").write_text(".once out.csv\nSELECT * FROM 't.csv'")
    (inner.parent / "t.csv").write_text("a\n2\n")
    (inner.parent / "a.dmx").write_text(".read two/b.dmx\nSELECT * FROM 't.csv'")
    assert run_successfully("--csv", inner.parent / "a.dmx") == "a\n2\n"
    assert (inner / "out.csv").read_text() == "a\n1\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "windows-1252"])
def test_scripts_as_ssms_and_notepad_save_them(tmp_path, encoding):
    data = "-- café\r\nSELECT 'Zoë €' AS a\r\nGO\r\n.headers off\r\nSELECT 2 AS b\r\ngo\r\n".encode(encoding)
    (tmp_path / "s.dmx").write_bytes(data)
    assert (
        run_successfully("--csv", tmp_path / "s.dmx")
        == run_successfully("--csv", input=data)
        == "a\nZoë €\n2\n"
    )


def test_catalog_file_is_rejected_as_script(tmp_path):
    run_successfully("--db", tmp_path / "c.dmdb", "-c", MODEL)
    status, _, err = run_cli(tmp_path / "c.dmdb")
    assert status == 1
    assert "--db" in err
    assert "m,Microsoft_Naive_Bayes,y,3" in run_successfully(
        "--db", tmp_path / "c.dmdb", "--csv", "-c", ".models"
    )


def test_only_rowsets_go_to_standard_output():
    _, out, err = run_cli("--echo", "--csv", "-c", ".timer on", "-c", "SELECT '=1' AS a")
    assert out == "a\n'=1\n"
    assert re.search(r"SELECT '=1' AS a\nnotice: .*--raw.*\ntime: \d", err)
    assert run_successfully("--raw", "--csv", "-c", "SELECT '=1' AS a") == "a\n=1\n"


@pytest.mark.parametrize("arguments", [["--echo", "-c", SECRET], ["--nope=x://ann:hunter2@host"]])
def test_no_password_is_printed(arguments):
    status, _, err = run_cli(*arguments)
    assert status
    assert "ann:***@" in err
    assert "hunter2" not in err


@pytest.mark.parametrize("format", ["table", "line", "markdown"])
def test_text_formats_and_errors_hold_no_control_character(format):
    text = "\x1b[31m\x07\x9b\u202e\r"
    _, out, err = run_cli(
        "--echo", "--format", format, "-c", f"SELECT '{text}' AS [{text}x]; DROP MINING MODEL [{text}x]"
    )
    assert "␛" in out
    assert "␛" in err
    assert not set(text[0] + text[5:]) & set(out + err)


def test_formats():
    query = "SELECT 1.5 AS n, 'a|b' AS t, (SELECT 1 AS k UNION SELECT 22 AS k) AS s, NULL AS z"
    assert run_successfully("-c", query).splitlines() == [
        "╭─────┬─────┬────┬──────╮",
        "│   n │ t   │ s  │ z    │",
        "├─────┼─────┼────┼──────┤",
        "│ 1.5 │ a|b │  k │ NULL │",
        "│     │     │  1 │      │",
        "│     │     │ 22 │      │",
        "╰─────┴─────┴────┴──────╯",
    ]
    assert (
        run_successfully("--format", "line", "-c", query)
        == "n = 1.5\nt = a|b\ns =\n     k\n     1\n    22\nz = NULL\n"
    )
    assert run_successfully("--format", "markdown", "-c", query).splitlines() == [
        "| n | t | s | z |",
        "| ---: | --- | --- | --- |",
        r"| 1.5 | a\|b | k: 1<br>k: 22 | NULL |",
    ]
    row = {"n": 1.5, "t": "a|b", "s": [{"k": 1}, {"k": 22}], "z": None}
    assert json.loads(run_successfully("--format", "jsonl", "-c", query)) == row


def test_piped_table_is_not_truncated():
    out = run_successfully("-c", f"SELECT *, '{'x' * 300}' AS wide FROM '{SAMPLES / 'data/prospects.csv'}'")
    assert out.count("x" * 300) == 200


def test_tour_runs_from_any_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, err = run_cli("--tour")
    assert (status, out) == (0, run_successfully(SAMPLES / "tour.dmx"))
    assert "-- Whom should the shop write to first?\nSELECT TOP 5" in err


def test_a_sample_never_replaces_a_model_of_the_user(tmp_path):
    catalog = ["--db", tmp_path / "c.dmdb"]
    run_successfully(*catalog, "-c", MODEL, "-c", "RENAME MINING MODEL m TO buyers")
    status, _, err = run_cli(*catalog, "--demo")
    assert status == 1
    assert "would replace [buyers]" in err


def test_each_piped_statement_is_answered_before_the_next_is_read():
    with start_process("--csv", "--no-header") as process:
        for number in (1, 2):
            process.stdin.write(f"SELECT {number}\nAS a;\n".encode())
            process.stdin.flush()
            assert process.stdout.readline().strip() == str(number).encode()
        assert process.communicate() == (b"", b"")
    assert process.returncode == 0


def test_a_closed_pipe_ends_the_program_quietly(tmp_path):
    parquet.write_table(pa.table({"a": range(500_000)}), tmp_path / "t.parquet")
    with start_process("--csv", "-c", "SELECT * FROM 't.parquet'", cwd=tmp_path) as process:
        assert process.stdout.readline().strip() == b"a"
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


def test_a_script_loads_no_library_that_it_does_not_need():
    command = [sys.executable, "-X", "importtime", "-m", "dmxlite", "--tour"]
    trace = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stderr
    packages = set(re.findall(r"\| +(\w+)\.\w+", trace))
    assert "pyarrow" in packages
    assert not packages & {"pandas", "prompt_toolkit", "scipy", "sqlglot"}
