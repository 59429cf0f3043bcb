"""Loads dmx.lark once, and exposes its terminals and LALR tables."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any
from zlib import crc32

from lark import Lark
from lark.parsers.lalr_analysis import Shift
from platformdirs import user_cache_path

from dmxlite.syntax.statement_builder import StatementBuilder

END = "$END"


class Grammar:
    """The compiled grammar.

    `patterns` and `spellings` map terminal names to regular expressions and to literal text. `keywords` and
    `symbols` map literal text to terminal names.
    """

    def __init__(self) -> None:
        text = files("dmxlite.grammar").joinpath("dmx.lark").read_text(encoding="utf-8")
        self._lark = Lark(
            text, parser="lalr", lexer="basic", transformer=StatementBuilder(), cache=_get_cache_path(text)
        )
        terminals = {terminal.name: terminal.pattern for terminal in self._lark.terminals}
        self.patterns = {name: pattern.value for name, pattern in terminals.items() if pattern.type == "re"}
        self.terminal_texts = {
            name: pattern.value for name, pattern in terminals.items() if pattern.type == "str"
        }
        self.keywords = {text: name for name, text in self.terminal_texts.items() if text[0].isalpha()}
        self.symbols = {text: name for name, text in self.terminal_texts.items() if not text[0].isalpha()}
        self.reserved = frozenset(self.patterns["RESERVED"].split("|"))
        self._initial_state: Any = self._lark.parse_interactive("").parser_state
        self._states = self._initial_state.parse_conf.states
        self.statement_starts = frozenset(self.get_expected_terminals(self._initial_state.state_stack))
        self.bare_name_pattern = re.compile(self.patterns["NAME"])

    def create_parser_state(self) -> Any:
        """Return a new Lark parser state for one statement."""
        return type(self._initial_state)(self._initial_state.parse_conf, None)

    def accepts(self, stack: Sequence[Any], terminal: str) -> bool:
        """Return whether `terminal` is valid next. LALR merges lookaheads, so reductions are simulated."""
        if terminal not in self._states[stack[-1]]:
            return False
        stack = list(stack)
        while entry := self._states[stack[-1]].get(terminal):
            action, rule = entry
            if action is Shift:
                return True
            del stack[len(stack) - len(rule.expansion) :]
            stack.append(self._states[stack[-1]][rule.origin.name][1])
            if stack[-1] == self._initial_state.parse_conf.end_state:
                return terminal == END
        return False

    def get_expected_terminals(self, stack: Sequence[Any]) -> list[str]:
        """Return the sorted terminals that are valid in the parser state `stack`."""
        names = (str(name) for name in self._states[stack[-1]] if name.isupper())
        return sorted(name for name in names if self.accepts(stack, name))


def _get_cache_path(text: str) -> str | bool:
    """Return the path of the parser table cache, or False if there is no cache directory.

    Building the tables takes a second. Lark pickles them, so only the user's own cache directory is safe.
    """
    with suppress(OSError):
        cache_directory = user_cache_path("dmxlite", appauthor=False, ensure_exists=True)
        return str(cache_directory / f"parser-{crc32(text.encode()):08x}.cache")
    return False


@cache
def load_grammar() -> Grammar:
    return Grammar()
