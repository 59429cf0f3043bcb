"""Splits a script into statements and feeds each one's tokens to the LALR parser."""

import re
from dataclasses import replace
from typing import Any

from lark import UnexpectedToken

from dmxlite.common import limits
from dmxlite.common.errors import ParseError, Script, Span
from dmxlite.common.identifiers import find_closest
from dmxlite.syntax.grammar import END, load_grammar
from dmxlite.syntax.lexer import COMMENT, INVALID, NAME, SEPARATOR, UNCLOSED, Lexer, iter_following_words
from dmxlite.syntax.nodes import Expression, PredictionJoin, Singleton
from dmxlite.syntax.statements import Explain, Insert, Statement
from dmxlite.syntax.tokens import Token

_TERMINAL_DESCRIPTIONS = {
    NAME: "a name",
    "DELIMITED": "a name",
    "NUMBER": "a number",
    "STRING": "a string",
    "COMPARISON": "a comparison",
    END: "the end of the statement",
}
_CURLY_QUOTES = "‘’“”"
_UNCLOSED_DESCRIPTIONS = {"'": "string", '"': "string", "[": "bracketed name", "/": "comment"}
_MAX_LISTED_TERMINALS = 14
_JOIN_WORDS = ("JOIN", "INNER", "LEFT", "RIGHT", "FULL", "CROSS")
# Where a name is valid too, these words are keywords only if the next token matches the pattern.
_KEYWORD_LOOKAHEADS = {
    **dict.fromkeys(("INNER", "CROSS"), "JOIN"),
    **dict.fromkeys(("LEFT", "RIGHT", "FULL"), "JOIN|OUTER"),
    **dict.fromkeys(("EXCEPT", "INTERSECT"), r"SELECT|ALL|DISTINCT|\("),
    "OFFSET": r"[0-9@].*",
    "OVER": r"\(",
    "RECURSIVE": r"(?!AS$|\().+",
}


def parse(text: str, name: str | None = None) -> list[Statement]:
    """Parse a script into statements. `name` identifies the script in error messages."""
    if len(text) > limits.MAX_SCRIPT_CHARACTERS:
        raise ParseError(
            f"the script is longer than the limit of {limits.MAX_SCRIPT_CHARACTERS:,} characters",
            hint="split it, or move literal rows to a file",
        )
    script = Script(text, name)
    try:
        text.encode()
    except UnicodeEncodeError as error:
        span = Span(Script(text.encode(errors="replace").decode(), name), error.start, error.end)
        raise ParseError("the script contains a character that is not valid Unicode", span) from None
    reader = StatementReader()
    lexer = Lexer(script)
    for token in lexer:
        reader.feed(token)
        if token.type in ("VALUES", "COMMA") and reader.expects_row() and (rows := lexer.read_literal_rows()):
            reader.feed(rows)
    reader.finish()
    return reader.statements


def parse_expression(text: str) -> Expression:
    """Parse a single expression, such as a stored filter."""
    match parse(f"SELECT {text}"):
        case [Singleton(rows=((item,),))]:
            return item.expression
    raise ParseError(f"not an expression: {text}")


class StatementReader:
    """An incremental parser. It takes one token at a time, so completion can query the valid terminals."""

    def __init__(self) -> None:
        self.statements: list[Statement] = []
        self._grammar = load_grammar()
        self._state: Any = self._grammar.create_parser_state()
        self._first_token: Token | None = None
        self._first_after_explain: Token | None = None
        self._last_token: Token | None = None

    def get_expected_terminals(self) -> list[str]:
        return self._grammar.get_expected_terminals(self._state.state_stack)

    def expects_row(self) -> bool:
        return self._accepts("LITERAL_ROWS")

    def feed(self, token: Token) -> None:
        """Consume `token`. If it is read as a keyword, its type is set to the keyword's terminal."""
        if token.type == COMMENT:
            return
        if token.type == SEPARATOR:
            self.finish(token)
            return
        if token.type == NAME:
            self._classify_name(token)
        saved_stack = self._state.state_stack[:]
        try:
            self._state.feed_token(token)
        except UnexpectedToken:
            self._state.state_stack = saved_stack  # LALR may reduce before it finds that a token is wrong
            raise self._build_syntax_error(token) from None
        self._first_token, self._last_token = self._first_token or token, token
        if self._first_after_explain is None and token.type not in ("EXPLAIN", "ANALYZE"):
            self._first_after_explain = token
        if len(self._state.state_stack) > limits.MAX_NESTING_DEPTH:
            raise ParseError("the statement is nested too deeply", token.span, "simplify it")

    def finish(self, separator: Token | None = None) -> None:
        """End the current statement, if one has begun."""
        first, last = self._first_token, self._last_token
        if first is None or last is None:
            return
        end = Token(END, "", last.script, last.end, last.end + 1)
        if not self._accepts(END):
            raise self._build_syntax_error(
                end if separator is None else Token(END, "", separator.script, separator.start, separator.end)
            )
        statement = self._state.feed_token(end, True)
        if isinstance(statement, Explain) and self._first_after_explain:
            inner_span = self._first_after_explain.span.extend_to(last.span)
            statement = replace(statement, statement=replace(statement.statement, span=inner_span))
        self.statements.append(replace(statement, span=first.span.extend_to(last.span)))
        self._first_after_explain = None
        self._state, self._first_token, self._last_token = self._grammar.create_parser_state(), None, None

    def _accepts(self, terminal: str) -> bool:
        return self._grammar.accepts(self._state.state_stack, terminal)

    def _classify_name(self, token: Token) -> None:
        """Retype `token` as a keyword where one is valid or reserved; otherwise it remains a name."""
        word = token.value.upper()
        keyword = self._grammar.keywords.get(word)
        if keyword is None or (keyword == "SUMMARIZE" and self._accepts(NAME)):  # an alias, or a frame
            return
        if word == "IF" and next(iter_following_words(token), "NOT") != "NOT" and self._precedes_new_model():
            return  # a model named If
        if (lookahead := _KEYWORD_LOOKAHEADS.get(word)) and self._accepts(NAME):
            following = next(iter_following_words(token), "")
            if not re.fullmatch(lookahead, following):
                return
        if self._accepts(keyword):
            token.type = keyword
        elif self._starts_statement(keyword, token):
            self.finish()
            previous = self.statements[-1]
            if isinstance(previous, Explain):
                previous = previous.statement
            if word == "SELECT" and isinstance(previous, Insert) and previous.source is None:
                raise ParseError(
                    "INSERT INTO cannot take a bare SELECT",
                    token.span,
                    "write INSERT INTO m FROM (SELECT ...), or end the INSERT with ';'",
                )
            token.type = keyword
        elif word in self._grammar.reserved:
            token.type = keyword

    def _precedes_new_model(self) -> bool:
        return self._first_after_explain is not None and (
            self._first_after_explain.type == "CREATE" and self._accepts(NAME)
        )

    def _starts_statement(self, keyword: str, token: Token) -> bool:
        """Return whether `token` starts a new statement although no separator precedes it."""
        if keyword not in self._grammar.statement_starts or not self._accepts(END):
            return False
        if keyword != "EXPLAIN" or not self._accepts(NAME):
            return True
        # Explain is also a valid bare alias, so the following tokens decide.
        words = iter_following_words(token)
        word = next(words, None)
        if word == "ANALYZE":
            word = next(words, None)
        return word != "EXPLAIN" and word in self._grammar.statement_starts

    def _build_syntax_error(self, token: Token) -> ParseError:
        if token.type == UNCLOSED:
            start = Span(token.script, token.start, token.start + 1)
            return ParseError(f"this {_UNCLOSED_DESCRIPTIONS[token.value[0]]} is never closed", start)
        if token.type == INVALID:
            is_curly_quote = token.value in _CURLY_QUOTES
            return ParseError(
                "curly quotes do not delimit text"
                if is_curly_quote
                else f"unexpected character {token.value!r}",
                token.span,
                "use a straight quote (')" if is_curly_quote else None,
            )
        expected = self.get_expected_terminals()
        # A string is not echoed, since it may contain part of a password.
        description = {END: "end of statement", "STRING": "string"}.get(token.type) or repr(token.value[:40])
        return ParseError(f"unexpected {description}", token.span, self._build_hint(token, expected))

    def _has_prediction_join(self) -> bool:
        return any(
            isinstance(value, PredictionJoin) or getattr(value, "type", None) == "PREDICTION"
            for value in self._state.value_stack
        )

    def _build_hint(self, token: Token, expected: list[str]) -> str:
        if token.value.upper() in _JOIN_WORDS and self._has_prediction_join():
            return "join predictions as a derived table: (SELECT ... FROM model PREDICTION JOIN ...) AS p"
        if self._last_token and self._last_token.type == "COMMA" and token.value.upper() in ("FROM", ")"):
            return "remove the comma before it"
        spellings = self._grammar.terminal_texts
        keywords = [spellings[name] for name in expected if spellings.get(name, "") in self._grammar.keywords]
        if token.type == NAME and (match := find_closest(token.value, keywords)):
            return f"did you mean {match}?"
        # A misspelled keyword is often parsed as an alias, and only the token after it fails.
        if self._last_token and self._last_token.type == NAME:
            match = find_closest(self._last_token.value, keywords)
            if match and match != self._last_token.value.upper():
                return f"did you mean {match} instead of {self._last_token.value!r}?"
        if "CASE" in expected:
            expected_text = "an expression"
        else:
            descriptions = [
                _TERMINAL_DESCRIPTIONS[name] for name in expected if name in _TERMINAL_DESCRIPTIONS
            ]
            symbols = [repr(text) for text, name in self._grammar.symbols.items() if name in expected]
            choices = [*dict.fromkeys(descriptions), *symbols, *keywords]
            expected_text = ", ".join(choices[:_MAX_LISTED_TERMINALS]) + (
                ", ..." if len(choices) > _MAX_LISTED_TERMINALS else ""
            )
        if token.value.upper() in self._grammar.reserved and NAME in expected:
            return f"expected {expected_text}; as a name, {token.value} needs brackets"
        return f"expected {expected_text}"
