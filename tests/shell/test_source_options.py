"""A list of missing values, by every route that sets a source's options."""

import pytest

import dmxlite
from support.command_line import run_cli as run_cli
from support.command_line import run_successfully

QUERY = "SELECT * FROM OPENQUERY(lakes, 'SELECT Depth FROM lakes')"
EXPECTED = [(425,), (None,), (None,)]


@pytest.fixture(autouse=True)
def lakes_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lakes.csv").write_text("Lake,Depth\nComo,425\nBled,?\nOhrid,-999\n")


def test_path_and_add_source(con):
    statement = "SELECT Depth FROM 'lakes.csv' (MISSING = ('?', @code), HEADER)"
    assert con.execute(statement, {"code": "-999"}).fetchall() == EXPECTED
    con.add_source("lakes", "lakes.csv", missing=["?", "-999"])
    assert con.execute(QUERY).fetchall() == EXPECTED


def test_stored_data_source_and_its_definition(con):
    with dmxlite.connect("lakes.dmdb") as stored:
        stored.execute("CREATE DATA SOURCE lakes FROM 'lakes.csv' WITH MISSING = ('?', '-999')")
    with dmxlite.connect("lakes.dmdb") as stored:
        assert stored.execute(QUERY).fetchall() == EXPECTED
        con.execute(stored.schema())
    assert con.execute(QUERY).fetchall() == EXPECTED


def test_command_line():
    source = "lakes=lakes.csv with SKIP_FOOTER = 0, MISSING = ('?', '-999'), NULL_PADDING"
    assert run_successfully("--csv", "--source", source, "-c", QUERY) == 'Depth\n425\n""\n""\n'
    status, _, error = run_cli("--source", "lakes=lakes.csv WITH MISSING = @code", "-c", QUERY)
    assert (status, "literal value" in error) == (1, True)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("SELECT * FROM 'lakes.csv' (SKIP = (1, 2))", "SKIP must be"),
        ("COPY (SELECT 1) TO 'out.csv' WITH HEADER = (TRUE, FALSE)", "HEADER takes one value"),
    ],
)
def test_other_options_take_no_list(con, statement, message):
    with pytest.raises(dmxlite.ProgrammingError, match=message):
        con.execute(statement)
