"""Syntax highlighting. The parser identifies keywords, so a column called Model is not colored as one."""

from collections.abc import Iterator

from dmxlite.common.errors import Error, Script
from dmxlite.shell.terminal import colorize
from dmxlite.syntax.grammar import load_grammar
from dmxlite.syntax.lexer import COMMENT, INVALID, NAME, SEPARATOR, UNCLOSED, Lexer
from dmxlite.syntax.parser import StatementReader

# By token kind: (prompt_toolkit style, ANSI SGR parameters).
STYLES = {
    "keyword": ("ansiblue bold", "1;34"),
    "function": ("ansimagenta", "35"),
    "string": ("ansigreen", "32"),
    "number": ("ansicyan", "36"),
    "variable": ("ansiyellow", "33"),
    "comment": ("ansibrightblack", "90"),
    "invalid": ("ansired", "31"),
}
_KINDS = {
    "STRING": "string",
    "NUMBER": "number",
    "VARIABLE": "variable",
    COMMENT: "comment",
    INVALID: "invalid",
}
_UNCLOSED_KINDS = {"'": "string", '"': "string", "/": "comment"}
_MAX_TEXT_LENGTH = 20_000


def tokenize_for_highlighting(text: str) -> Iterator[tuple[str, str]]:
    """Yield (kind, text) fragments that concatenate to `text`. Plain text has the kind ''."""
    if text.startswith((".", "\\")):
        name = text.split()[0]
        yield from (("keyword", name), ("", text[len(name) :]))
        return
    offset, grammar = 0, load_grammar()
    reader: StatementReader | None = StatementReader()
    for token in Lexer(Script(text[:_MAX_TEXT_LENGTH])):
        is_word, is_function_call = token.type == NAME, False
        try:
            if reader is not None:
                is_function_call = (
                    is_word and text.startswith("(", token.end) and "CASE" in reader.get_expected_terminals()
                )
                reader.feed(token)
        except Error:
            reader = None
        if is_word or token.type == SEPARATOR:
            is_keyword = token.type != NAME or (reader is None and token.value.upper() in grammar.reserved)
            kind = "keyword" if is_keyword and token.value != ";" else "function" if is_function_call else ""
        else:
            kind = (
                _UNCLOSED_KINDS.get(token.value[0], "")
                if token.type == UNCLOSED
                else _KINDS.get(token.type, "")
            )
        if token.type == SEPARATOR:
            reader = StatementReader()
        yield from (("", text[offset : token.start]), (kind, token.value))
        offset = token.end
    yield "", text[offset:]


def highlight_dmx(text: str) -> str:
    return "".join(
        colorize(part, STYLES[kind][1]) if kind else part for kind, part in tokenize_for_highlighting(text)
    )
