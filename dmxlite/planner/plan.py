"""The relational nodes of a query plan. Expressions reference a child's columns by index in its schema."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from dmxlite.common.columns import Column
from dmxlite.common.errors import Span
from dmxlite.common.identifiers import format_count, quote_name
from dmxlite.expressions.bound import BoundExpression
from dmxlite.expressions.grouping import Aggregation
from dmxlite.expressions.nested import LiteralTable
from dmxlite.expressions.predicting import Predictor
from dmxlite.expressions.rows import SortKey
from dmxlite.expressions.schema import Schema, flatten_schema
from dmxlite.io.source import ColumnRequest
from dmxlite.planner.column_mapping import ColumnMapping
from dmxlite.planner.node import PlanNode, SourceNode
from dmxlite.planner.sources import CatalogRowset
lazy from dmxlite.expressions.formatting import format_expression, format_expressions


class QueryNode(PlanNode):
    @property
    @abstractmethod
    def schema(self) -> Schema:
        """The columns that this node outputs."""


@dataclass(frozen=True, eq=False, repr=False)
class ConstantRows(QueryNode):
    """A SELECT without FROM."""

    table: LiteralTable

    @property
    def schema(self) -> Schema:
        return self.table.schema or ()

    def describe(self) -> str:
        row_count = format_count(len(self.table.columns[0]), "row")
        return f"ConstantRows {row_count}; columns: {_format_names(field.name for field in self.schema)}"


@dataclass(frozen=True, eq=False, repr=False)
class Scan(QueryNode):
    """Reads `column_indices` of `source`, and selects the rows that satisfy `predicate`.

    Under a prediction join it also reads `input_requests`, the model's inputs, and a column in
    `typed_requests` takes the type that the model declares. Errors cite a row by `description`.
    """

    source: SourceNode | CatalogRowset
    source_schema: Schema
    description: str
    column_indices: tuple[int, ...]
    predicate: BoundExpression | None = None
    input_requests: tuple[ColumnRequest, ...] = ()
    typed_requests: Mapping[int, ColumnRequest] = frozendict()

    @property
    def schema(self) -> Schema:
        return self.source_schema

    @property
    def children(self) -> tuple[PlanNode, ...]:
        return (self.source,)

    def describe(self) -> str:
        indices = sorted({*self.column_indices, *(request.column_index for request in self.input_requests)})
        text = f"Scan columns: {_format_names(self.schema[index].name for index in indices)}"
        return f"{text}; filter: {format_expression(self.predicate.syntax)}" if self.predicate else text


@dataclass(frozen=True, eq=False, repr=False)
class ModelJoin(QueryNode):
    """Feeds the source columns of `mappings` to a model. `notices` were raised when they were matched.

    The schema is the source's. Predictions are function calls, computed for the rows that need them.
    """

    predictor: Predictor
    description: str
    child: Scan | None = None
    mappings: tuple[ColumnMapping, ...] = ()
    notices: tuple[str, ...] = ()

    @property
    def schema(self) -> Schema:
        return self.child.schema if self.child else ()

    @property
    def children(self) -> tuple[PlanNode, ...]:
        return (self.child,) if self.child else ()

    def describe(self) -> str:
        inputs = _format_names(mapping.column.name for mapping in self.mappings)
        return f"{type(self).__name__} {quote_name(self.predictor.name)}; inputs: {inputs}"


@dataclass(frozen=True, eq=False, repr=False)
class PredictionJoin(ModelJoin):
    """A row per source row; without a source, one case with no inputs.

    `stops_early` marks a query that needs only its first rows, which is never sent to a cluster.
    """

    input_columns: tuple[Column, ...] = ()
    stops_early: bool = False


class Forecast(ModelJoin):
    """A row per time series. The source supplies new cases, and its columns hold each series' latest row."""


@dataclass(frozen=True, eq=False, repr=False)
class UnaryNode(QueryNode):
    child: QueryNode

    @property
    def schema(self) -> Schema:
        return self.child.schema

    @property
    def children(self) -> tuple[PlanNode, ...]:
        return (self.child,)


@dataclass(frozen=True, eq=False, repr=False)
class Filter(UnaryNode):
    predicate: BoundExpression

    def describe(self) -> str:
        return f"Filter {format_expression(self.predicate.syntax)}"


@dataclass(frozen=True, eq=False, repr=False)
class Aggregate(UnaryNode):
    aggregation: Aggregation

    @property
    def schema(self) -> Schema:
        return self.aggregation.schema

    def describe(self) -> str:
        keys = format_expressions(key.syntax for key in self.aggregation.keys)
        calls = format_expressions(call.syntax for call in self.aggregation.aggregates)
        return f"Aggregate keys: {keys or 'none'}; aggregates: {calls or 'none'}"


@dataclass(frozen=True, eq=False, repr=False)
class Project(UnaryNode):
    """The select list. Sort keys that it lacks follow as hidden columns, which `Sort` removes."""

    expressions: tuple[BoundExpression, ...]
    output_schema: Schema

    @property
    def schema(self) -> Schema:
        return self.output_schema

    def describe(self) -> str:
        items = []
        for expression, field in zip(self.expressions, self.schema, strict=True):
            text, name = format_expression(expression.syntax), quote_name(field.name)
            items.append(text if text == name else f"{text} AS {name}")
        return f"Project {', '.join(items)}"


@dataclass(frozen=True, eq=False, repr=False)
class Distinct(UnaryNode):
    """Compares the visible columns. Below a top-N sort, each batch keeps its first `limit` by `sort_keys`."""

    span: Span
    sort_keys: tuple[SortKey, ...] = ()
    limit: BoundExpression | None = None

    def describe(self) -> str:
        return "Distinct"


@dataclass(frozen=True, eq=False, repr=False)
class Sort(UnaryNode):
    """A stable sort. With a `limit` it is a top-N sort, which keeps only that many rows of each batch."""

    span: Span
    keys: tuple[SortKey, ...]
    limit: BoundExpression | None = None

    @property
    def schema(self) -> Schema:
        return tuple(field for field in self.child.schema if not field.is_hidden)

    def describe(self) -> str:
        keys = ", ".join(
            quote_name(self.child.schema[index].name) + " DESC" * descending
            for index, descending in self.keys
        )
        return f"Sort {keys}; top: {format_expression(self.limit.syntax)}" if self.limit else f"Sort {keys}"


@dataclass(frozen=True, eq=False, repr=False)
class Limit(UnaryNode):
    row_count: BoundExpression

    def describe(self) -> str:
        return f"Limit {format_expression(self.row_count.syntax)}"


@dataclass(frozen=True, eq=False, repr=False)
class Offset(UnaryNode):
    row_count: BoundExpression

    def describe(self) -> str:
        return f"Offset {format_expression(self.row_count.syntax)}"


class Flatten(UnaryNode):
    @property
    def schema(self) -> Schema:
        return flatten_schema(self.child.schema)

    def describe(self) -> str:
        return "Flatten"


def _format_names(names: Iterable[str]) -> str:
    return ", ".join(map(quote_name, names)) or "none"
