"""A script's encoding is given, or assumed with a notice."""

import pytest

import dmxlite
from support.command_line import run_cli as run_cli

SCRIPT = "SELECT 'Αθήνα' AS City".encode("cp1253")


@pytest.fixture
def path(tmp_path):
    (tmp_path / "my city.dmx").write_bytes(SCRIPT)
    return tmp_path / "my city.dmx"


def test_execute_file(con, path):
    (notice,) = con.execute_file(path).notices
    assert notice.startswith("'my city.dmx' is not UTF-8, so it was read as Windows-1252")
    result = con.execute_file(path, encoding="windows-1253")
    assert (result.fetchall(), result.notices) == ([("Αθήνα",)], [])


def test_wrong_encoding_is_an_error(con, path):
    with pytest.raises(dmxlite.DataError, match="not valid utf-8"):
        con.execute_file(path, encoding="utf-8")
    with pytest.raises(dmxlite.ProgrammingError, match="must name an encoding"):
        con.execute_file(path, encoding="zip")


@pytest.mark.parametrize("route", ["argument", "stdin", ".read"])
def test_command_line(path, route):
    arguments = {"argument": [path], "stdin": ["-"], ".read": ["-c", f".read {path}"]}[route]
    assert run_cli("--csv", "--encoding", "cp1253", *arguments, input=SCRIPT) == (0, "City\nΑθήνα\n", "")
    assert "--encoding" in run_cli(*arguments, input=SCRIPT).err


def test_read_command_takes_its_own_encoding(path):
    assert run_cli("--csv", "-c", f".read '{path}' --encoding cp1253").out == "City\nΑθήνα\n"
