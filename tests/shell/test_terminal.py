import re
import shlex
import stat
import sys

import pytest

from support.command_line import SAMPLES
from support.terminal import Terminal


@pytest.fixture
def shell(tmp_path):
    (tmp_path / "editor.py").write_text(
        "import pathlib, sys\nfile = pathlib.Path(sys.argv[1])\nfile.write_text(file.read_text().replace('41', '42'))"
    )
    programs = {"VISUAL": shlex.join([sys.executable, "editor.py"]), "PAGER": "sed -n -e 's/^/paged /;1,2p'"}
    with Terminal(tmp_path, "-i", SAMPLES / "tour.dmx", rows=50, **programs) as terminal:
        yield terminal


def test_completion(shell):
    shell.clear()
    shell.type_text("SELECT TOP 1 NODE_TYPE FROM Buy")
    shell.wait_for("Buyers_Structure")
    shell.press_keys("Tab", "Enter")
    shell.type_text(".con")
    shell.wait_for("DIMENSION_CONTENT")
    shell.press_keys("Tab")
    shell.type_text(";")
    shell.press_keys("Enter")
    assert shell.wait_for("1 row").startswith("dmx> SELECT TOP 1 NODE_TYPE FROM Buyers.CONTENT;")


def test_a_statement_over_several_lines_is_highlighted(shell):
    shell.clear()
    for line in ("SELECT 'a;", "b' AS x", ";"):
        shell.type_text(line)
        shell.press_keys("Enter")
    assert shell.wait_for("│ a;␊b │").startswith("dmx> SELECT 'a;\n...> b' AS x\n...> ;\n")
    assert re.search(r"\x1b\[34mSELECT", shell.capture_screen(colour=True))


def test_error_shows_span_and_hint(shell):
    assert shell.run("SELECT * FROM Byers.CONTENT;").splitlines()[1:] == [
        "error: 1:15: there is no model [Byers]",
        "SELECT * FROM Byers.CONTENT;",
        "              ^^^^^",
        "hint: did you mean [Buyers]?",
        "dmx>",
    ]


def test_ctrl_c_drops_the_input(shell):
    shell.clear()
    shell.type_text("DROP MINING MODEL Buyers;")
    shell.wait_for("Buyers;")
    shell.press_keys("C-c")
    assert "Microsoft_Naive_Bayes" in shell.run(".models")


def test_long_statement_shows_progress_and_ctrl_c_cancels_it(shell):
    shell.clear()
    endless = "SELECT SUM(a * b) AS s FROM range(10000000) x(a), range(1000000) y(b)"
    shell.run("CREATE DATA SOURCE here FROM '.' WITH DIALECT = 'duckdb';")
    shell.type_text(f"SELECT * FROM OPENQUERY(here, '{endless}');")
    shell.press_keys("Enter")
    shell.wait_for(lambda screen: re.search(r"▕.*█.*▏.* [2-9]\.\d s", screen))
    shell.press_keys("C-c")
    assert "▕" not in shell.wait_for("interrupted")
    assert "│ 7 │" in shell.run("SELECT 7 AS a;")


def test_the_pager_comes_only_on_overflow(shell):
    assert "paged" not in shell.run("SELECT TOP 2 NODE_TYPE FROM Buyers.CONTENT;")
    assert shell.run("SELECT * FROM Buyers.CONTENT;").count("paged") == 2


@pytest.mark.parametrize("format", ["csv", "json", "table"])
def test_control_characters_do_not_reach_the_screen(shell, format):
    shell.run(f".mode {format}")
    screen = shell.run("SELECT 'a' + Chr(27) + '[2K' + Chr(129) + 'b' AS x;")
    assert re.search(r"a(␛|\\u001b)\[2K(�|\\u0081)b", screen)


def test_history_is_searched_kept_private_and_free_of_passwords(shell, tmp_path):
    shell.run("SELECT 'needle' AS a;")
    shell.run("SELECT 'Password=hunter2' AS a;")
    shell.clear()
    shell.press_keys("C-r")
    shell.type_text("needl")
    shell.wait_for("SELECT 'needle'")
    shell.press_keys("Enter", "Enter")
    shell.wait_for("│ needle │")
    history = tmp_path / "history"
    assert "needle" in history.read_text()
    assert "hunter2" not in history.read_text()
    assert stat.S_IMODE(history.stat().st_mode) == 0o600


def test_the_editor_gets_the_last_statement(shell):
    shell.run("SELECT 41 AS a;")
    shell.type_text("\\e")
    shell.press_keys("Enter")
    shell.wait_for("SELECT 42 AS a;")
    shell.press_keys("Enter")
    shell.wait_for("│ 42 │")


def test_browse(shell):
    shell.clear()
    shell.type_text(".browse buyers")
    shell.press_keys("Enter")
    shell.wait_for("q leave")
    shell.press_keys("Down", "Right", "Right", "Down")
    assert re.search(r"│  Yes +353 .* 58%", shell.wait_for("support 609"))
    shell.press_keys("Left", "Left")
    shell.wait_for(lambda screen: "Age = " not in screen)
    shell.press_keys("q")
    shell.wait_for_prompt()


def test_demo_prints_banner_warns_of_unwritable_history_and_exits_on_ctrl_d(tmp_path):
    with Terminal(tmp_path, "--demo", "--history", tmp_path / "no" / "where") as terminal:
        screen = terminal.wait_for_prompt()
        assert ".show Buyers" in screen
        assert "the history is not kept" in screen
        assert "error" in terminal.run("oops;")
        terminal.press_keys("C-d")
        terminal.wait_for("exit status 0")
