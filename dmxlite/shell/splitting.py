"""Splits input incrementally into statements and dot commands, so each runs before the next is read."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from dmxlite.common.errors import Script, Span
from dmxlite.syntax.grammar import load_grammar


class Segment(NamedTuple):
    """A statement or a command: `block[start:end]`, with its leading comments from `comment_start`.

    `block` consists of complete lines of the input, starting at line number `first_line`.
    """

    block: str
    first_line: int
    start: int
    end: int
    is_command: bool = False
    comment_start: int = 0

    @property
    def text(self) -> str:
        return self.block[self.start : self.end]

    def locate_span(self, span: Span | None, name: str | None) -> Span:
        """Translate a `span` of `text`, or all of `text` for None, to a span of the input called `name`."""
        start, end = (span.start, span.end) if span else (0, self.end - self.start)
        shift = self.first_line - 1 + self.start
        return Span(Script("\n" * (self.first_line - 1) + self.block, name), start + shift, end + shift)


class _Patterns(NamedTuple):
    blank: re.Pattern[str]
    body: re.Pattern[str]
    end: re.Pattern[str]


@cache
def _compile_patterns() -> _Patterns:
    terminals = load_grammar().patterns
    go = r"[^\S\r\n]*[Gg][Oo][^\S\r\n]*(?:;[^\S\r\n]*)?(?:--[^\r\n]*)?(?=[\r\n]|\Z)"
    quoted = f"{terminals['COMMENT']}|{terminals['STRING']}|{terminals['DELIMITED']}"
    return _Patterns(
        re.compile(rf"(?:[\s\ufeff;]+|{terminals['COMMENT']})*+"),
        re.compile(rf"""(?:(?!(?<![^\r\n]){go})(?:[^;'"\[/\r\n-]+|{quoted}|/(?!\*)|[\r\n-]))*+"""),
        re.compile(f";|{go}"),
    )


_COMMAND = re.compile(r"[.\\][^\r\n]*")


class Splitter:
    """A statement ends at `;` or a GO line. A command is a line that starts with a dot or a backslash."""

    def __init__(self) -> None:
        self._line_number = 1
        self._pending_lines: list[str] = []  # the scanned text of an unfinished statement
        self._start: int | None = None  # its offset in `_pending_lines`
        self._unclosed_text = ""  # its unterminated string or comment, which is rescanned

    @property
    def has_pending_statement(self) -> bool:
        return self._start is not None

    def feed(self, lines: str) -> Iterator[Segment]:
        """Consume complete `lines`, and yield the segments that they finish."""
        patterns, text, offset = _compile_patterns(), self._unclosed_text + lines, 0
        if self._start is not None:
            offset = _skip_pattern(patterns.body, text, 0)
            if not patterns.end.match(text, offset):
                self._pending_lines.append(text[:offset])
                self._unclosed_text = text[offset:]
                return
            pending_text = "".join(self._pending_lines)
            text, offset = pending_text + text, offset + len(pending_text)
        start, self._start, self._pending_lines, self._unclosed_text = self._start, None, [], ""
        while True:
            comment_start = offset if start is None else start
            if start is None:
                start = _skip_pattern(patterns.blank, text, offset)
                if start == len(text):
                    self._line_number += text.count("\n")
                    return
                if command := _COMMAND.match(text, start):
                    yield Segment(text, self._line_number, start, command.end(), True, comment_start)
                    start, offset = None, command.end()
                    continue
                offset = _skip_pattern(patterns.body, text, start)
            end = patterns.end.match(text, offset)
            if end is None:
                line_start = text.rfind("\n", 0, start) + 1
                self._line_number += text.count("\n", 0, line_start)
                self._pending_lines, self._start, self._unclosed_text = (
                    [text[line_start:offset]],
                    start - line_start,
                    text[offset:],
                )
                return
            if offset > start:
                yield Segment(text, self._line_number, start, end.end(), False, comment_start)
            start, offset = None, end.end()

    def finish(self) -> Iterator[Segment]:
        """Yield the pending statement at the end of the input, where `;` is optional."""
        if self._start is not None:
            text = "".join(self._pending_lines) + self._unclosed_text
            yield Segment(text, self._line_number, self._start, len(text), False, self._start)


def _skip_pattern(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start


def is_complete(text: str) -> bool:
    """Return whether `text` has no unfinished statement, so that Enter should run it."""
    splitter = Splitter()
    for _ in splitter.feed(text):
        pass
    return not splitter.has_pending_statement
