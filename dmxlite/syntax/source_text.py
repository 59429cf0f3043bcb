"""Recovers the text of parts of a statement, so that they can be stored and parsed again."""

from itertools import takewhile

from dmxlite.syntax.lexer import COMMENT, Lexer
from dmxlite.syntax.statements import DerivedColumn, InferModel


def get_source_text(statement: InferModel) -> str:
    """Return the text of `statement.source`, with the brackets that its nodes' spans omit."""
    script, depth, end = statement.source.span.script, 0, statement.source_offset
    last_node_end = max(node.span.end for node in statement.source.walk())
    for token in Lexer(script, statement.source_offset):
        if token.type == COMMENT:
            continue
        if not depth and token.start >= last_node_end and token.value != "(":
            break
        depth += (token.value in ("(", "{")) - (token.value in (")", "}"))
        end = token.end
    return script.text[statement.source_offset : end].strip()


def get_expression_text(column: DerivedColumn) -> str:
    """Return the text of `column.expression` without a trailing comment, which would hide what follows it."""
    script, start, end = column.span
    tokens = takewhile(lambda token: token.start < end, Lexer(script, start))
    return script.text[start : max(token.end for token in tokens if token.type != COMMENT)].strip()
