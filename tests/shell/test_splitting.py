import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmxlite import parse
from dmxlite.shell.splitting import Splitter, is_complete

STATEMENTS = [
    "SELECT 'a;\n.b\nGO\n''c'",
    'SELECT 1 AS [x;]]\n], "q;"',
    "SELECT 4/2 - -1 /* ; \n.quit\n*/ AS a",
    "SELECT * -- it's ;\nFROM m\n.CONTENT",
    "SELECT 1 AS\n  going // ;\n, 2 AS go",
]
TERMINATORS = [";", ";\n", " ;;\r\n\r\n", "\nGO\n", "\r\n go -- next\r\n", ";\n-- it's\n", ";\nGO\n"]


def split_blocks(blocks):
    splitter = Splitter()
    return [segment for block in blocks for segment in splitter.feed(block)] + list(splitter.finish())


@given(st.lists(st.tuples(st.sampled_from(STATEMENTS), st.sampled_from(TERMINATORS))))
def test_segments_match_parser_statements_and_spans_for_any_chunking(parts):
    text = "".join(statement + terminator for statement, terminator in parts)
    expected = [[(statement, statement.span.line, statement.span.column)] for statement in parse(text)]
    for blocks in ([text], text.splitlines(keepends=True)):
        actual = [
            [(statement, segment.locate_span(statement.span, None)) for statement in parse(segment.text)]
            for segment in split_blocks(blocks)
        ]
        assert [
            [(statement, span.line, span.column) for statement, span in segment] for segment in actual
        ] == expected


def test_command_needs_no_terminator_and_allows_unmatched_quote():
    actual = split_blocks(["-- why\n.read it's.dmx\nSELECT 1;\n  \\q"])
    assert [(segment.text, segment.is_command) for segment in actual] == [
        (".read it's.dmx", True),
        ("SELECT 1;", False),
        ("\\q", True),
    ]


@pytest.mark.parametrize("text", ["", "-- x", ".help", "SELECT 1;", "SELECT 1; -- x", "SELECT 1\ngo"])
def test_complete(text):
    assert is_complete(text)


@pytest.mark.parametrize("text", ["SELECT 1", "SELECT ';", "SELECT 1 -- ;", "/* ;", "SELECT 1; SELECT [a;"])
def test_incomplete(text):
    assert not is_complete(text)
