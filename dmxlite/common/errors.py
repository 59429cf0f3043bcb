"""The PEP 249 exception hierarchy, and the source spans that errors refer to."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from dmxlite.common.passwords import has_password, mask_passwords
from dmxlite.common.redaction import redact_variables

_EXCERPT_WIDTH = 160
_PASSWORD_SEARCH_RADIUS = 4096


class Script(NamedTuple):
    """DMX text and the name to report it under."""

    text: str
    name: str | None = None


class Span(NamedTuple):
    """The characters `start:end` of a script."""

    script: Script
    start: int
    end: int

    def __repr__(self) -> str:
        return f"Span({self.line}:{self.column})"

    @property
    def text(self) -> str:
        return self.script.text[self.start : self.end]

    @property
    def line(self) -> int:
        return self.script.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.script.text.rfind("\n", 0, self.start)

    def extend_to(self, other: Span) -> Span:
        return Span(self.script, self.start, max(self.end, other.end))

    def format_excerpt(self) -> tuple[str, str]:
        """Return the span's first line, truncated, and a line of carets that underlines the span."""
        text = self.script.text
        if has_password(
            text[max(0, self.start - _PASSWORD_SEARCH_RADIUS) : self.start + _PASSWORD_SEARCH_RADIUS]
        ):
            return self._get_masked_line(), ""
        offset = self.column - 1
        skipped = max(0, offset - _EXCERPT_WIDTH // 2) if offset > _EXCERPT_WIDTH - 20 else 0
        begin = self.start - offset + skipped
        line = text[begin : begin + _EXCERPT_WIDTH].split("\n", 1)[0].rstrip("\r").replace("\t", " ")
        offset -= skipped
        return line, " " * offset + "^" * max(1, min(self.end - self.start, len(line) - offset))

    def _get_masked_line(self) -> str:
        """Return the span's line with passwords masked. Masking shifts offsets and may join lines."""
        line_index = mask_passwords(self.script.text[: self.start]).count("\n")
        lines = mask_passwords(self.script.text).split("\n")
        return lines[min(line_index, len(lines) - 1)][:_EXCERPT_WIDTH].rstrip("\r")


class Error(Exception):
    """Base class of all dmxlite errors: a message, an optional source span and an optional hint."""

    def __init__(self, message: str, span: Span | None = None, hint: str | None = None) -> None:
        self.message = mask_passwords(message)
        self.span = span
        self.hint = hint and mask_passwords(hint)
        super().__init__(self.message)

    def redact_variables(self, variable_names: Collection[str]) -> None:
        """Replace the values of the environment variables `variable_names` with their references."""
        if variable_names:
            self.message = redact_variables(self.message, variable_names)
            self.hint = self.hint and redact_variables(self.hint, variable_names)
            self.args = (self.message,)
            self.__cause__ = self.__context__ = None  # a traceback would print their messages

    def __str__(self) -> str:
        lines = [self.message]
        if self.span is not None:
            name = f"{self.span.script.name}:" if self.span.script.name else ""
            lines = [
                f"{name}{self.span.line}:{self.span.column}: {self.message}",
                *self.span.format_excerpt(),
            ]
        if self.hint:
            lines.append(f"hint: {self.hint}")
        return "\n".join(filter(None, lines))


class InterfaceError(Error):
    """The Python API was called wrongly, for example on a closed connection."""


class DatabaseError(Error):
    """Base of the errors that a statement can cause."""


class ProgrammingError(DatabaseError):
    """The statement is wrong: an unknown name, a wrong type, a model that is not trained."""


class ParseError(ProgrammingError):
    """The text is not DMX."""


class AccessDeniedError(ProgrammingError):
    """The connection's access policy does not permit the statement."""


class DataError(DatabaseError):
    """The statement is right but the data does not fit it."""


class OperationalError(DatabaseError):
    """A file, a database or the machine failed."""


class NotSupportedError(DatabaseError):
    """The statement is valid DMX that dmxlite does not run."""


@contextmanager
def attach_span(span: Span | None) -> Iterator[None]:
    """Give `span` to any Error raised inside that has none."""
    try:
        yield
    except Error as error:
        error.span = error.span or span
        raise
