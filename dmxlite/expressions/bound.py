"""Bound expressions: immutable trees in which every name is resolved. This module has the leaves."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pyarrow as pa

from dmxlite.common.conversions import build_array
from dmxlite.common.errors import Span
from dmxlite.expressions.schema import Schema
from dmxlite.expressions.scope import Scope, Variables
from dmxlite.syntax import nodes as n


@dataclass(frozen=True, eq=False, repr=False)
class BoundExpression(ABC):
    """`syntax` serves errors and EXPLAIN. `schema` is that of a table value, and None for a scalar.

    `operands` are evaluated in the expression's own scope, and `nested_operands` one scope further in.
    """

    syntax: n.Expression
    operands: tuple[BoundExpression, ...] = field(default=(), kw_only=True)
    nested_operands: tuple[BoundExpression, ...] = field(default=(), kw_only=True)
    schema: Schema | None = field(default=None, kw_only=True)

    @abstractmethod
    def compute(self, scope: Scope) -> pa.Array:
        """Return a value per row of `scope`. Callers use `evaluate`, which locates errors."""

    @property
    def span(self) -> Span:
        return self.syntax.span

    @cached_property
    def reads_clock(self) -> bool:
        return any(
            isinstance(node, n.Function) and node.name.key in ("now", "date") for node in self.syntax.walk()
        )

    def walk(self, level: int = 0) -> Iterator[tuple[BoundExpression, int]]:
        """Yield this expression and its descendants, each with its nesting level."""
        yield self, level
        for operand in self.operands:
            yield from operand.walk(level)
        for operand in self.nested_operands:
            yield from operand.walk(level + 1)


@dataclass(frozen=True, eq=False, repr=False)
class Constant(BoundExpression):
    value: Any

    @cached_property
    def _array(self) -> pa.Array:
        return build_array([self.value])

    def get_value(self, variables: Variables) -> Any:
        return self.value

    def compute(self, scope: Scope) -> pa.Array:
        return self._array if scope.size == 1 else pa.repeat(self._array[0], scope.size)


@dataclass(frozen=True, eq=False, repr=False)
class Parameter(BoundExpression):
    """@name. Its value is read at run time, so one plan serves every value and type."""

    syntax: n.Variable

    def get_value(self, variables: Variables) -> Any:
        return variables.get_scalar(self.syntax)

    def compute(self, scope: Scope) -> pa.Array:
        array = build_array([self.get_value(scope.variables)])
        return array if scope.size == 1 else pa.repeat(array[0], scope.size)


@dataclass(frozen=True, eq=False, repr=False)
class ColumnReference(BoundExpression):
    """Column `index` of the scope `depth` levels outward."""

    depth: int
    index: int

    def compute(self, scope: Scope) -> pa.Array:
        return scope.get_ancestor(self.depth).get_column(self.index)


def find_column_indices(expressions: Iterable[BoundExpression]) -> set[int]:
    """Return the columns of their own scope that `expressions` read, from nested selects too."""
    return {
        node.index
        for expression in expressions
        for node, level in expression.walk()
        if isinstance(node, ColumnReference) and node.depth == level
    }
