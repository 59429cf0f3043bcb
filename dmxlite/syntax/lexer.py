"""Splits text into tokens by the grammar's terminals. The parser decides which names are keywords."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from dmxlite.common.errors import Script
from dmxlite.syntax.grammar import load_grammar
from dmxlite.syntax.tokens import Token, parse_number_literal, parse_string_literal

SEPARATOR, INVALID, UNCLOSED, COMMENT, NAME = "SEPARATOR", "INVALID", "UNCLOSED", "COMMENT", "NAME"

_REST_OF_GO_LINE = re.compile(r"[^\S\r\n]*(?:;[^\S\r\n]*)?(?:--[^\r\n]*)?(?:[\r\n]|\Z)")
_KEYWORD_VALUES = {"NULL": None, "TRUE": True, "FALSE": False}


@cache
def _compile_token_pattern() -> re.Pattern[str]:
    terminal_patterns = load_grammar().patterns
    token_patterns = {
        name: terminal_patterns[name] for name in (COMMENT, "STRING", NAME, "DELIMITED", "NUMBER", "VARIABLE")
    }
    token_patterns[UNCLOSED] = r"(?:/\*|['\"\[])[\s\S]*"
    token_patterns["COMPARISON"] = terminal_patterns["COMPARISON"]
    token_patterns["SYMBOL"] = "|".join(map(re.escape, load_grammar().symbols))
    token_patterns[SEPARATOR] = ";"
    token_patterns[INVALID] = r"\S"
    alternatives = "|".join(f"(?P<{name}>{pattern})" for name, pattern in token_patterns.items())
    return re.compile(rf"[\s\ufeff]*+(?:{alternatives})")


@cache
def _compile_row_patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Return the patterns of consecutive literal rows, and of one cell or closing parenthesis."""
    terminal_patterns = load_grammar().patterns
    literal = rf"(?>{terminal_patterns['STRING']}|-?{terminal_patterns['NUMBER']}|(?i:NULL|TRUE|FALSE))"
    row = rf"\(\s*{literal}(?:\s*,\s*{literal})*+\s*\)"
    return re.compile(rf"\s*({row}(?:\s*,\s*{row})*+)"), re.compile(rf"[\s,(]*+({literal}|\))")


def iter_following_words(token: Token) -> Iterator[str]:
    """Yield the upper-case text of the tokens after `token`, skipping comments."""
    for following in Lexer(token.script, token.end):
        if following.type != COMMENT:
            yield following.value.upper()


class Lexer:
    """Iterates over all tokens from `position`, including comments and invalid text, for highlighting."""

    def __init__(self, script: Script, position: int = 0) -> None:
        self._script = script
        self._position = position

    def __iter__(self) -> Iterator[Token]:
        script, text = self._script, self._script.text
        match_token, symbols = _compile_token_pattern().match, load_grammar().symbols
        while match := match_token(text, self._position):
            token_type = match.lastgroup or INVALID
            start, end = match.span(token_type)
            value = text[start:end]
            if token_type == "SYMBOL":
                token_type = symbols[value]
            elif token_type == NAME and len(value) == 2 and self._is_go_line(start, end):
                token_type = SEPARATOR
            self._position = end
            yield Token(token_type, value, script, start, end)

    def _is_go_line(self, start: int, end: int) -> bool:
        text = self._script.text
        if text[start:end].upper() != "GO" or not _REST_OF_GO_LINE.match(text, end):
            return False
        preceding_whitespace = text[self._position : start]
        return self._position == 0 or "\n" in preceding_whitespace or "\r" in preceding_whitespace

    def read_literal_rows(self) -> Token | None:
        """Consume the following rows of plain literals as one token: the fast path for long VALUES lists."""
        rows_pattern, cell_pattern = _compile_row_patterns()
        match = rows_pattern.match(self._script.text, self._position)
        if not match:
            return None
        cell_texts = cell_pattern.findall(match[1])
        values = {cell: _parse_literal(cell) for cell in set(cell_texts) - {")"}}  # most cells repeat
        flat_values, rows, start = list(map(values.get, cell_texts)), [], 0
        while start < len(cell_texts):
            end = cell_texts.index(")", start)
            rows.append(tuple(flat_values[start:end]))
            start = end + 1
        self._position = match.end()
        return Token("LITERAL_ROWS", rows, self._script, *match.span(1))


def _parse_literal(cell: str) -> Any:
    if cell[-1] in "'\"":
        return parse_string_literal(cell)
    return _KEYWORD_VALUES[cell.upper()] if cell[-1].isalpha() else parse_number_literal(cell)
