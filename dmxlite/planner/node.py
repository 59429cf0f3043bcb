"""The base classes of plan nodes, which query plans and command plans share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dmxlite.common.errors import Span
from dmxlite.common.passwords import mask_passwords
from dmxlite.expressions.registry import Routine
from dmxlite.io.source import SourceColumn
from dmxlite.syntax import nodes as n


@dataclass(frozen=True, eq=False)
class PlanNode(ABC):
    """An immutable step of a statement. Nodes compare by identity."""

    @property
    def children(self) -> tuple[PlanNode, ...]:
        """The nodes whose rows this node consumes."""
        return ()

    @abstractmethod
    def describe(self) -> str:
        """Return this node's line of EXPLAIN: stable text that holds no secret."""

    def walk(self) -> Iterator[PlanNode]:
        """Yield this node and its descendants in preorder."""
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True, eq=False)
class SourceNode(PlanNode):
    """A source of rows, whose consumer chooses which of `columns` to read and as what types."""

    span: Span
    columns: tuple[SourceColumn, ...]


@dataclass(frozen=True, eq=False)
class ProcedureCall(PlanNode):
    """CALL procedure(arguments) [FROM source]"""

    call: n.Call
    definition: Routine[Any]
    source: SourceNode | None

    @property
    def children(self) -> tuple[PlanNode, ...]:
        return (self.source,) if self.source else ()

    def describe(self) -> str:
        arguments = ", ".join(format_span(argument.span) for argument in self.call.arguments)
        return f"Call {self.definition.name}({arguments})"


def format_span(span: Span) -> str:
    """Return the text of `span` on one line, with passwords masked."""
    return " ".join(mask_passwords(span.text).split())
