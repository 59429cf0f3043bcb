"""The plan nodes that combine rowsets: joins, set operations, common table expressions and subqueries."""

from dataclasses import dataclass

from dmxlite.common.errors import Span
from dmxlite.common.identifiers import quote_name
from dmxlite.expressions.bound import BoundExpression
from dmxlite.expressions.schema import Schema
from dmxlite.planner.node import PlanNode
from dmxlite.planner.plan import QueryNode, UnaryNode
from dmxlite.planner.sources import DerivedSource
lazy from dmxlite.expressions.formatting import format_expression, format_expressions
lazy from dmxlite.expressions.key_matching import KeyPair
lazy from dmxlite.expressions.windows import Windowing

# Aliases defer the imports, which @dataclass would trigger by evaluating the annotations.
type _KeyPairs = tuple[KeyPair, ...]
type _Windowing = Windowing


@dataclass(frozen=True, eq=False, repr=False)
class Join(QueryNode):
    """Pairs rows with equal `keys` that satisfy `residual`. Both index the joined schema.

    Only `column_indices` are read. `kind` is INNER, LEFT, RIGHT, FULL or CROSS.
    """

    span: Span
    kind: str
    left: QueryNode
    right: QueryNode
    keys: _KeyPairs
    residual: BoundExpression | None
    column_indices: tuple[int, ...]

    @property
    def schema(self) -> Schema:
        return *self.left.schema, *self.right.schema

    @property
    def children(self) -> tuple[PlanNode, ...]:
        return self.left, self.right

    def describe(self) -> str:
        equalities = ", ".join(
            f"{format_expression(key.probe.syntax)} = {format_expression(key.build.syntax)}"
            for key in self.keys
        )
        text = f"Join {self.kind}; keys: {equalities or 'none'}"
        return f"{text}; filter: {format_expression(self.residual.syntax)}" if self.residual else text


@dataclass(frozen=True, eq=False, repr=False)
class Window(UnaryNode):
    windowing: _Windowing

    @property
    def schema(self) -> Schema:
        return self.windowing.schema

    def describe(self) -> str:
        return f"Window {format_expressions(call.syntax for call in self.windowing.calls)}"


@dataclass(frozen=True, eq=False, repr=False)
class SetOperation(DerivedSource):
    """UNION, INTERSECT or EXCEPT of `operands`, from left to right."""

    operator: str
    keeps_duplicates: bool
    operands: tuple[QueryNode, ...]

    @property
    def children(self) -> tuple[PlanNode, ...]:
        return self.operands

    def describe(self) -> str:
        return f"SetOperation {self.operator}" + " ALL" * self.keeps_duplicates


@dataclass(frozen=True, eq=False, repr=False)
class WorkingTable(DerivedSource):
    """The rows that the previous iteration of the recursive query `name` added."""

    name: str

    def describe(self) -> str:
        return f"WorkingTable {quote_name(self.name)}"


@dataclass(frozen=True, eq=False, repr=False)
class RecursiveUnion(DerivedSource):
    """The rows of `anchor`, then those of `step`, which repeats until it adds no row."""

    keeps_duplicates: bool
    anchor: QueryNode
    step: QueryNode
    working_table: WorkingTable

    @property
    def children(self) -> tuple[PlanNode, ...]:
        return self.anchor, self.step

    def describe(self) -> str:
        return "RecursiveUnion" + " ALL" * self.keeps_duplicates


@dataclass(frozen=True, eq=False, repr=False)
class CommonTable(DerivedSource):
    """The definition of a common table expression. It streams, unless `is_shared` by several readers."""

    name: str
    source: DerivedSource
    is_shared: bool

    @property
    def children(self) -> tuple[PlanNode, ...]:
        return (self.source,)

    def describe(self) -> str:
        return f"CommonTable {quote_name(self.name)}" + "; materialized" * self.is_shared


@dataclass(frozen=True, eq=False, repr=False)
class CommonTableReference(DerivedSource):
    """A leaf, so that a plan lists each definition once, under its `With`."""

    table: CommonTable

    def describe(self) -> str:
        return f"CommonTableReference {quote_name(self.table.name)}"


@dataclass(frozen=True, eq=False, repr=False)
class ExpressionSubquery(UnaryNode):
    """The rows that a subquery expression reads; for a correlated one, those of its FROM clause."""

    subquery_id: int
    column_indices: tuple[int, ...]
    is_correlated: bool

    def describe(self) -> str:
        return "ExpressionSubquery" + " correlated" * self.is_correlated


@dataclass(frozen=True, eq=False, repr=False)
class With(UnaryNode):
    """Holds the common tables or expression subqueries that `child` refers to. The latter run before it."""

    definitions: tuple[PlanNode, ...]

    @property
    def children(self) -> tuple[PlanNode, ...]:
        return *self.definitions, self.child

    def describe(self) -> str:
        return "With"
