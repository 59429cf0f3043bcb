"""The Token class, and the parsing of string and number literals."""

from typing import Any

from dmxlite.common.errors import Script, Span

_MAX_LONG_DIGITS = 19


class Token:
    __slots__ = ("end", "script", "start", "type", "value")

    def __init__(self, type: str, value: Any, script: Script, start: int, end: int) -> None:
        self.type = type
        self.value = value
        self.script = script
        self.start = start
        self.end = end

    @property
    def span(self) -> Span:
        return Span(self.script, self.start, self.end)


def parse_string_literal(text: str) -> str:
    quote_char = text[-1]
    return text[text.index(quote_char) + 1 : -1].replace(quote_char * 2, quote_char)


def parse_number_literal(text: str) -> int | float | str:
    """Return an int or a float. An integer beyond LONG stays text, as a node ID can have 25 digits."""
    digits = text.removeprefix("-")
    if not digits.isdecimal():
        return float(text)
    return int(text) if len(digits) <= _MAX_LONG_DIGITS and -(2**63) <= int(text) < 2**63 else text
