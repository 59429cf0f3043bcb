import pandas as pd
import pytest
from bs4 import BeautifulSoup
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import dmxlite

MARKUP = "<script>alert(1)</script> & \"'"


@pytest.fixture
def ipython(tmp_path):
    shell = InteractiveShell(config=Config(HistoryManager={"enabled": False}), ipython_dir=str(tmp_path))
    shell.run_line_magic("load_ext", "dmxlite")
    yield shell
    shell.restore_sys_module_state()


def test_a_result_shows_as_a_table_with_nested_tables_folded_and_text_escaped(con):
    result = con.execute(
        f"SELECT @x AS [{MARKUP}], (SELECT @x AS k UNION SELECT NULL AS k) AS t", {"x": MARKUP}
    )
    page = BeautifulSoup(result._repr_html_(), "html.parser")
    assert not page.find("script")
    assert page.th.text == page.td.text == page.details.td.text == MARKUP
    assert (page.summary.text, page.details.has_attr("open")) == ("2 rows", False)
    assert len(result.fetchall()) == 1


def test_a_long_result_says_how_much_is_shown(con, ipython):
    con.register("t", {"a": range(5000)})
    displayed, _ = ipython.display_formatter.format(con.execute("SELECT * FROM t"))
    assert displayed["text/html"].count("<td") == 100
    assert "the first 100 of 5,000 rows" in displayed["text/html"]
    assert displayed["text/plain"].endswith("19\n… 4,980 more rows")


def test_cells_see_the_notebooks_frames_and_variables(ipython):
    ipython.user_ns.update(Cases=pd.DataFrame({"x": list("aab") * 9, "y": list("ppq") * 9}), wanted="b")
    assert (
        ipython.run_cell_magic("dmx", "", "CREATE MINING MODEL m PREDICT y FROM cases USING Naive_Bayes")
        is None
    )
    ipython.run_cell_magic(
        "dmx", "found <<", "SELECT y FROM m NATURAL PREDICTION JOIN (SELECT @wanted AS x) t"
    )
    assert ipython.user_ns["found"].fetchall() == [("q",)]
    assert ipython.run_line_magic("dmx", "SELECT COUNT(*) FROM Cases").fetchall() == [(27,)]
    assert ipython.user_ns["dmx"].sources().fetchall() == []


def test_python_does_not_fill_in_dollars_or_braces(ipython):
    ipython.user_ns["x"] = 1
    assert ipython.run_line_magic("dmx", "SELECT '$x {x}'").fetchall() == [("$x {x}",)]


def test_a_cell_can_name_its_connection(ipython, con):
    con.register("t", {"a": [1]})
    ipython.user_ns.update(mine=con, t={"a": [2]})
    assert ipython.run_cell_magic("dmx", "mine", "SELECT * FROM t").fetchall() == [(1,)]
    with pytest.raises(UsageError, match="t is not a connection"):
        ipython.run_cell_magic("dmx", "t", "SELECT 1")


def test_an_error_shows_without_a_traceback(ipython):
    with pytest.raises(UsageError, match=r"\^\^\^\nhint: did you mean SELECT"):
        ipython.run_cell_magic("dmx", "", "SELEC 1")


def test_the_viewer_shows_inline_in_a_sandbox(con):
    con.register("t", {"x": [MARKUP, "b"] * 9, "y": ["p", "q"] * 9})
    con.execute("CREATE MINING MODEL [a]]b] PREDICT y FROM t USING Naive_Bayes")
    page = con.view("a]b", height=300)
    (frame,) = BeautifulSoup(page._repr_html_(), "html.parser").find_all()
    assert isinstance(page, dmxlite.Page)
    assert (frame["srcdoc"], frame["sandbox"]) == (page.html, ["allow-scripts", "allow-downloads"])
    assert "height:300px" in frame["style"]
