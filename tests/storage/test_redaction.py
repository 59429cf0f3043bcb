"""The value of a ${VARIABLE} appears in no message, and IMPORT names the variables that it brings."""

import traceback
from pathlib import Path

import pytest

import dmxlite
from dmxlite.common.redaction import redact_variables

SECRET = "k3y-0f-the-day"
CREATE_MODEL = "CREATE MINING MODEL m (a TEXT DISCRETE, y TEXT DISCRETE PREDICT) USING Naive_Bayes"


@pytest.fixture(autouse=True)
def environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOKEN", SECRET)
    Path(f"{SECRET}.csv").write_text("a,y\np,u\nq,v\n")
    Path(f"{SECRET}.parquet").write_text("not Parquet")


@pytest.mark.parametrize(
    "script",
    [
        "SELECT * FROM 'no-${TOKEN}.csv'",
        "SELECT * FROM '${TOKEN}.cvs'",
        "SELECT * FROM '${TOKEN}/*.csv'",
        "SELECT * FROM '${TOKEN}.parquet'",
        "SELECT * FROM OPENROWSET('x', 'no-${TOKEN}.csv', 'SELECT 1')",
        "CREATE DATA SOURCE d FROM '${TOKEN}'",
        "CREATE DATA SOURCE d FROM '${TOKEN}.parquet'; SELECT * FROM OPENQUERY(d, 'SELECT * FROM other')",
        "COPY (SELECT 1) TO '${TOKEN}/a.csv'",
        "COPY (SELECT * FROM '${TOKEN}.csv') TO '${TOKEN}.csv'",
        "IMPORT FROM '${TOKEN}.csv'",
    ],
)
def test_an_error_shows_the_reference(con, script):
    with pytest.raises(dmxlite.Error) as raised:
        con.execute(script)
    printed = "".join(traceback.format_exception(raised.value))
    assert SECRET not in printed + repr(raised.value)
    assert "${TOKEN}" in raised.value.message + (raised.value.hint or "")


def test_add_source_hides_the_value(con):
    with pytest.raises(dmxlite.Error, match=r"no-\$\{TOKEN\}"):
        con.add_source("d", "no-${TOKEN}.csv")


def test_notices_progress_and_files_hide_the_value():
    tasks = []
    with dmxlite.connect("catalog.dmdb", progress=lambda progress: tasks.append(progress.task)) as connection:
        result = connection.execute(
            CREATE_MODEL + "; INSERT INTO m FROM '${TOKEN}.csv'; EXPORT MINING MODEL m TO '${TOKEN}.abf'"
        )
    assert any("'${TOKEN}.abf'" in notice for notice in result.notices)
    assert "writing ${TOKEN}.abf" in tasks
    assert SECRET.encode() not in Path("catalog.dmdb").read_bytes() + Path(f"{SECRET}.abf").read_bytes()


@pytest.mark.parametrize(
    ("value", "message", "expected"),
    [
        ("out", "left out 2 rows of 'out/a.csv'", "left out 2 rows of '${V}/a.csv'"),
        ("1", "line 1 of part1.csv", "line 1 of part${V}.csv"),
        ("V", "'${V}' and 'V'", "'${V}' and '${V}'"),
        ("o'hara", "no file 'o''hara.csv'", "no file '${V}.csv'"),
        (r"C:\private\pay.csv", "'C:/private/pay.csv' and 'pay.csv'", "'${V}' and '${V}'"),
        ("postgresql://ann:p%40ssword@db7/hr", 'user "ann", p@ssword, "db7"', 'user "${V}", ${V}, "${V}"'),
        ("", "nothing to hide", "nothing to hide"),
    ],
)
def test_redact_variables(monkeypatch, value, message, expected):
    monkeypatch.setenv("V", value)
    assert redact_variables(message, ["V"]) == expected


@pytest.mark.parametrize("source", ["'${TOKEN}.csv'", "@path", f"OPENQUERY(d, 'SELECT * FROM [{SECRET}]')"])
def test_import_names_the_variables_that_a_binding_reads(con, source):
    with dmxlite.connect() as sender:
        sender.execute(
            f"CREATE DATA SOURCE d FROM '${{TOKEN}}.csv'; {CREATE_MODEL}; INSERT INTO m FROM {source};"
            "EXPORT MINING MODEL m TO 'm.dmdb' WITH DEPENDENCIES",
            {"path": "${TOKEN}.csv"},
        )
    notices = con.execute("IMPORT FROM 'm.dmdb'").notices
    assert "the binding of [m_Structure] reads ${TOKEN} from the environment when it is used" in notices
