"""Statement splitting around EXPLAIN, and option lists."""

import pytest

from dmxlite.common.errors import ParseError
from dmxlite.syntax import parse
from dmxlite.syntax.statements import Explain


@pytest.mark.parametrize(("prefix", "analyze"), [("EXPLAIN", False), ("explain /* x */ Analyze", True)])
@pytest.mark.parametrize("previous", ["", "SELECT 1;", "SELECT 1", "SELECT * FROM t", "DROP MINING MODEL m"])
@pytest.mark.parametrize("text", ["SELECT a FROM t WHERE a > 1", "INSERT INTO m FROM 'a.csv'"])
def test_explain_wraps_a_statement(previous, prefix, analyze, text):
    *earlier, explain = parse(f"{previous}\n{prefix} {text}")
    assert earlier == parse(previous)
    assert explain == Explain(explain.span, parse(text)[0], analyze)
    assert (explain.span.text, explain.statement.span.text) == (f"{prefix} {text}", text)


@pytest.mark.parametrize("word", ["Explain", "Analyze"])
@pytest.mark.parametrize(
    "template",
    [
        "SELECT {0}, a {0}, b AS {0} FROM {0} {0} ORDER BY {0}",
        "SELECT 1 {0}",
        "SELECT 1 {0}; SELECT 2",
        "SELECT 1 {0}\nGO\nSELECT 2",
        "SELECT 1 AS {0} SELECT * FROM {0} SELECT 2",
        "SELECT 1 {0} EXPLAIN SELECT {0} FROM t",
        "SELECT {0}.a FROM m PREDICTION JOIN t {0} ON m.a = {0}.a",
    ],
)
def test_explain_and_analyze_are_valid_bare_names(template, word):
    assert parse(template.format(word)) == parse(template.format(f"[{word}]"))


@pytest.mark.parametrize("text", ["EXPLAIN", "EXPLAIN ANALYZE;", "EXPLAIN EXPLAIN SELECT 1"])
def test_explain_requires_one_statement(text):
    with pytest.raises(ParseError, match="unexpected"):
        parse(text)


def test_option_list_accepts_signed_numbers():
    (query,) = parse("SELECT * FROM 'a.csv' (MISSING = (-999, +1.5, 'x'))")
    assert [item.value for item in query.from_clause.source.options[0].items] == [-999, 1.5, "x"]
