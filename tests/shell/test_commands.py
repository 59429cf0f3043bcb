import re
import webbrowser
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest

from dmxlite.shell.commands import COMMANDS
from dmxlite.shell.help import format_help, list_topics
from dmxlite.shell.statement_help import STATEMENTS
from dmxlite.shell.terminal import measure_width
from support.command_line import SAMPLES, run_cli, run_successfully

MODEL = """
CREATE MINING MODEL [My Model] (x TEXT DISCRETE, y TEXT DISCRETE PREDICT) USING Naive_Bayes;
INSERT INTO [My Model] (x, y) VALUES ('a', 'p'), ('a', 'p'), ('b', 'q');
"""


@pytest.fixture(autouse=True)
def _use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(script):
    return run_successfully("--csv", "--no-header", input=script)


@pytest.mark.parametrize(
    "line", [".describe My Model", ".desc [my model]", '\\d "My Model";', ".DESCRIBE   'My Model' "]
)
def test_ways_to_write_a_command(line):
    assert run(MODEL + line) == "x,TEXT,DISCRETE,INPUT,\ny,TEXT,DISCRETE,PREDICT,\n"


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        (".modls", "did you mean .models?"),
        (".s", "there is no command"),
        (".show", "write .show MODEL"),
        (".show My Modl", "did you mean [My Model]?"),
        (".models all", "takes no argument"),
        (".mode xml", "choose from table"),
        (".timer maybe", "on or off"),
        (".maxrows -1", "COUNT must be an integer >= 0, got -1"),
        (".read nowhere.dmx", "cannot read nowhere.dmx"),
        (".once no/where.csv", "directory does not exist"),
        (".import t.csv", "FILE NAME"),
        (".import nowhere.csv t", "nowhere.csv"),
        (".help PredictProbabilty", "did you mean PredictProbability?"),
        (".browse My Model", "needs a terminal"),
        (".edit", "only at the prompt"),
    ],
)
def test_invalid_command_error_has_hint(line, expected_message):
    status, _, err = run_cli("-c", MODEL, "-c", line)
    assert status == 1
    assert expected_message in err
    assert "SELECT" not in err


def test_listings():
    setup = f"{MODEL}CREATE DATA SOURCE here FROM '.';\n.import {SAMPLES / 'data/prospects.csv'} Leads\n"
    assert run(setup + ".tables").splitlines() == [
        "My Model,model",
        "My Model_Structure,structure",
        "here,source",
        "Leads,frame",
    ]
    assert run(setup + ".structures") == "My Model_Structure,3,0,My Model\n"
    assert run(setup + ".sources") == "here,catalog,.\nLeads,frame,\n"
    assert run(setup + "SELECT COUNT(*) FROM leads") == "200\n"


def test_schema_recreates_the_catalog():
    script = run(f"{MODEL}CREATE DATA SOURCE here FROM '.' WITH DIALECT = 'duckdb';\n.schema")
    assert script.count("CREATE") == 2
    assert run(f"{script}.schema") == script


def test_schema_preserves_source_base_directory():
    Path("sub/data").mkdir(parents=True)
    Path("sub/data/t.csv").write_text("a\n7\n")
    Path("sub/s.dmx").write_text("CREATE DATA SOURCE s FROM 'data'")
    assert run(run(".read sub/s.dmx\n.schema") + "SELECT * FROM OPENQUERY(s, 'SELECT * FROM t')") == "7\n"


def test_output_and_once():
    script = ".output a.csv\nSELECT 1;\n.once b.csv\nSELECT 2;\nSELECT 3;\n.output\nSELECT 4"
    assert run(script) == "4\n"
    assert (Path("a.csv").read_text(), Path("b.csv").read_text()) == ("1\n3\n", "2\n")


def test_a_query_that_fails_halfway_leaves_the_file_as_it_was():
    Path("t.csv").write_text("a\n" + "x1\n" * 70_000 + "xy\n")
    Path("kept.csv").write_text("kept")
    assert run_cli("--csv", input=".once kept.csv\nSELECT CInt(Mid(a, 2)) FROM 't.csv'").status == 1
    assert Path("kept.csv").read_text() == "kept"


def test_open_switches_catalog_and_output_cannot_overwrite_it():
    assert run(f".open c.dmdb\n{MODEL}.open\n.models") == ""
    assert "is the open catalog" in run_cli(input=".open c.dmdb\n.output ./c.dmdb").err
    assert run(".open c.dmdb\n.models").startswith("My Model,")


def test_settings():
    assert (
        run(".param @Who = Ann\n.mode line\n.nullvalue ?\nSELECT @who AS a, NULL AS b") == "a = Ann\nb = ?\n"
    )
    assert run(".param n=1\n.param password=hunter2\n.param") == "@n = 1\n@password = '***'\n"
    assert run_successfully(input="\\x\nSELECT 1 AS a") == "a = 1\n"


def test_quit_ends_every_script():
    Path("inner.dmx").write_text("SELECT 1;\n.quit\nSELECT 2;")
    assert run("\\i inner.dmx\nSELECT 3") == "1\n"


def test_a_script_that_reads_itself_is_stopped():
    Path("loop.dmx").write_text(".read loop.dmx")
    assert "reads itself" in run_cli("loop.dmx").err


def test_view_opens_page_in_browser(monkeypatch):
    opened = []
    monkeypatch.setattr(webbrowser, "open", opened.append)
    run(f"{MODEL}.view My Model")
    page = Path(url2pathname(urlparse(opened[0]).path))
    assert "My Model" in page.read_text(encoding="utf-8")
    page.unlink()


def test_every_topic_has_help_that_fits_the_screen():
    for topic in ["", *list_topics(COMMANDS)]:
        text = format_help(topic, COMMANDS, 80)
        assert len(text) > 20
        assert max(map(measure_width, text.splitlines())) <= 80, topic
    assert "MINIMUM_DEPENDENCY_PROBABILITY" in run(".help naive bayes")
    assert "CREATE MINING STRUCTURE" in run(".help create")


def test_the_examples_in_the_help_run(con):
    for table in (SAMPLES / "data").iterdir():
        Path("data").mkdir(exist_ok=True)
        for directory in (".", "data"):
            Path(directory, table.name).write_bytes(table.read_bytes())
    con.execute(
        "CREATE MINING MODEL Baskets (OrderId LONG KEY, Items TABLE PREDICT (Product TEXT KEY)) USING Association_Rules"
    )
    for title, (_, example) in STATEMENTS.items():
        if title == "IMPORT":
            con.execute("DROP MINING STRUCTURE Buyers_Structure")
        con.execute(example)
    assert {row[0] for row in con.models()} == {"Baskets", "Derived", "Offers", "Previous", "Tree"}


def test_the_manual_lists_every_command():
    page = (Path(__file__).parents[2] / "docs" / "shell.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^\| `(\.\w+)", page, re.MULTILINE)) == set(COMMANDS)


def test_describe_lists_the_columns_of_a_frame():
    Path("t.csv").write_text("a,b\n1,x\n")
    assert run(".import t.csv t\n.describe T") == "a,LONG\nb,TEXT\n"
