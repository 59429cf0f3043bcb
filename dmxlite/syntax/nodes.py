"""AST nodes of expressions and queries. Spans are ignored in equality."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import chain
from typing import Any

from dmxlite.common.errors import Span
from dmxlite.common.identifiers import normalize_name, quote_name

AGGREGATES = frozenset({"count", "sum", "avg", "min", "max", "stdev", "var", "median", "quantile"})


@dataclass(frozen=True)
class Node:
    span: Span = field(compare=False, repr=False)

    def iter_children(self) -> Iterator[Node]:
        for node_field in fields(self)[1:]:
            yield from _iter_nodes(getattr(self, node_field.name))

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.iter_children():
            yield from child.walk()

    def transform(self, substitute: Callable[[Node], Node | None]) -> Any:
        """Return a copy with nodes replaced top-down by `substitute`; where it returns None, recurse."""
        if (replacement := substitute(self)) is not None:
            return replacement
        changes = {
            node_field.name: _transform_value(getattr(self, node_field.name), substitute)
            for node_field in fields(self)[1:]
        }
        return replace(self, **changes)


def _transform_value(value: Any, substitute: Callable[[Node], Node | None]) -> Any:
    if isinstance(value, tuple):
        return tuple(_transform_value(element, substitute) for element in value)
    return value.transform(substitute) if isinstance(value, Node) else value


def _iter_nodes(value: Any) -> Iterator[Node]:
    if isinstance(value, Node):
        yield value
    elif isinstance(value, tuple):
        for element in value:
            yield from _iter_nodes(element)


@dataclass(frozen=True)
class Name(Node):
    """One part of a dotted name. `key` is the case-folded form used in comparisons."""

    text: str = field(compare=False)
    key: str

    def __str__(self) -> str:
        return quote_name(self.text)


@dataclass(frozen=True)
class Literal(Node):
    value: str | int | float | bool | None

    def __eq__(self, other: object) -> bool:
        """Compare types too, because 1, 1.0 and True are equal in Python."""
        return isinstance(other, Literal) and (type(self.value), self.value) == (
            type(other.value),
            other.value,
        )

    def __hash__(self) -> int:
        return hash(self.value)


@dataclass(frozen=True)
class Variable(Node):
    """@name"""

    name: str


@dataclass(frozen=True)
class Reference(Node):
    """A column reference, or an identifier that a function reads as a flag."""

    path: tuple[Name, ...]

    def __str__(self) -> str:
        return ".".join(map(str, self.path))


@dataclass(frozen=True)
class Star(Node):
    """`*` or `t.*` in a select list, or the argument of COUNT(*)."""

    qualifier: tuple[Name, ...] = ()
    excluded: tuple[Reference, ...] = ()


@dataclass(frozen=True)
class Function(Node):
    """[library!]name([DISTINCT] arguments)"""

    name: Name
    arguments: tuple[Expression, ...]
    library: str | None = None
    distinct: bool = False


def is_aggregate(node: Node) -> bool:
    """Return whether `node` is an aggregate call. MIN(a, b) and Excel!MIN(a) are scalar functions."""
    return (
        isinstance(node, Function)
        and not node.library
        and node.name.key in AGGREGATES
        and len(node.arguments) == (2 if node.name.key == "quantile" else 1)
    )


def _has_aggregate(node: Node) -> bool:
    """Return whether `node` contains an aggregate outside any nested select."""
    return is_aggregate(node) or (
        not isinstance(node, Select) and any(map(_has_aggregate, node.iter_children()))
    )


@dataclass(frozen=True)
class FrameBound(Node):
    """`direction` is PRECEDING, CURRENT or FOLLOWING. A `row_count` of None is UNBOUNDED."""

    direction: str
    row_count: Expression | None


@dataclass(frozen=True)
class WindowFrame(Node):
    """`unit` is ROWS or RANGE."""

    unit: str
    start: FrameBound
    end: FrameBound


@dataclass(frozen=True)
class Window(Node):
    """name(arguments) OVER (...). COUNT(*) has no arguments."""

    name: Name
    arguments: tuple[Expression, ...]
    distinct: bool
    partition_by: tuple[Expression, ...]
    order_by: tuple[SortKey, ...]
    frame: WindowFrame | None


def has_window(node: Node) -> bool:
    """Return whether `node` contains a window function outside any nested select."""
    return isinstance(node, Window) or (
        not isinstance(node, Select) and any(map(has_window, node.iter_children()))
    )


@dataclass(frozen=True)
class Operation(Node):
    """An operator and its operands: AND, OR, NOT, a comparison, IS NULL, LIKE, IN or BETWEEN."""

    operator: str
    operands: tuple[Expression, ...]


@dataclass(frozen=True)
class Arithmetic(Node):
    """Operands joined left to right by operators of one precedence."""

    operators: tuple[str, ...]
    operands: tuple[Expression, ...]


@dataclass(frozen=True)
class Case(Node):
    branches: tuple[tuple[Expression, Expression], ...]
    else_result: Expression | None


@dataclass(frozen=True)
class Exists(Node):
    table: Select | Singleton | Reference


@dataclass(frozen=True)
class SelectItem(Node):
    expression: Expression
    alias: Name | None = None


@dataclass(frozen=True)
class SortKey(Node):
    expression: Expression
    descending: bool


@dataclass(frozen=True)
class Select(Node):
    """A query, or inside an expression a nested select."""

    items: tuple[SelectItem, ...]
    from_clause: FromClause
    flattened: bool = False
    distinct: bool = False
    top: Expression | None = None
    where: Expression | None = None
    group_by: tuple[Expression, ...] = ()
    having: Expression | None = None
    order_by: tuple[SortKey, ...] = ()
    offset: Expression | None = None
    common_tables: tuple[CommonTable, ...] = ()

    @cached_property
    def is_windowed(self) -> bool:
        return any(map(has_window, (*self.items, *self.order_by)))

    @cached_property
    def is_grouped(self) -> bool:
        return bool(self.group_by or self.having) or any(map(_has_aggregate, (*self.items, *self.order_by)))

    @cached_property
    def mentioned_names(self) -> frozenset[str]:
        """The normalized form of every possible column name outside FROM, including dotted names."""
        clauses = _iter_nodes((self.items, self.where, self.group_by, self.having, self.order_by))
        paths = (
            node.path
            for clause in clauses
            for node in clause.walk()
            if isinstance(node, Reference | NamedTable)
        )
        return frozenset(
            normalize_name(".".join(part.text for part in path[start_index:]))
            for path in paths
            for start_index in range(len(path))
        )


@dataclass(frozen=True)
class Singleton(Node):
    """SELECT value AS name, ... [UNION SELECT ...]..."""

    rows: tuple[tuple[SelectItem, ...], ...]


@dataclass(frozen=True)
class SetOperation(Node):
    """UNION, INTERSECT or EXCEPT of `operands`, from left to right. As a query, it is wrapped in SELECT *."""

    operator: str
    keeps_duplicates: bool
    operands: tuple[Select | Singleton, ...]


@dataclass(frozen=True)
class CommonTable(Node):
    """WITH [RECURSIVE] name [(column_names)] AS (query)"""

    name: Name
    column_names: tuple[Name, ...]
    query: Select | Singleton
    allows_recursion: bool = False


@dataclass(frozen=True)
class Call(Node):
    """CALL procedure(arguments) [FROM source]"""

    procedure: Name
    arguments: tuple[Expression, ...]
    source: Source | None


@dataclass(frozen=True)
class Setting(Node):
    """name [= value]: an algorithm's parameter, or an option of a file. An unquoted value is a string.

    For `name = (a, b)`, `items` holds the list and `value` is None.
    """

    name: Name
    value: Expression | None
    items: tuple[Expression, ...] = ()


@dataclass(frozen=True)
class File(Node):
    """'path' [(option = value, ...)]. A variable here may also hold a rowset.

    In a view, `base_directory` is where a relative path starts.
    """

    path: Literal | Variable
    options: tuple[Setting, ...] = ()
    base_directory: str | None = None


@dataclass(frozen=True)
class Frame(Node):
    """A registered frame."""

    name: Name


@dataclass(frozen=True)
class OpenQuery(Node):
    data_source: Name | Literal | Variable
    sql: Literal | Variable


@dataclass(frozen=True)
class OpenRowset(Node):
    provider: Literal | Variable
    connection: Literal | Variable
    sql: Literal | Variable
    base_directory: str | None = None  # as in File


@dataclass(frozen=True)
class Append(Node):
    source: Source
    parent_column: Name
    child_column: Name
    name: Name


@dataclass(frozen=True)
class Shape(Node):
    parent: Source
    appends: tuple[Append, ...]


@dataclass(frozen=True)
class Values(Node):
    """VALUES rows. A cell is a plain Python value where the text held a plain literal."""

    rows: list[tuple[Any, ...]] = field(hash=False)

    @cached_property
    def has_only_literals(self) -> bool:
        return not any(
            issubclass(cell_type, Node) for cell_type in set(map(type, chain.from_iterable(self.rows)))
        )

    def iter_children(self) -> Iterator[Node]:
        return iter(()) if self.has_only_literals else _iter_nodes(tuple(self.rows))


@dataclass(frozen=True)
class NamedTable(Node):
    """FROM m, m.CONTENT, $SYSTEM.rowset, a frame, or a nested table. `kind` is MODEL or STRUCTURE."""

    path: tuple[Name, ...]
    alias: Name | None = None
    kind: str | None = None


@dataclass(frozen=True)
class SourceTable(Node):
    source: Source
    alias: Name | None


@dataclass(frozen=True)
class TableFunction(Node):
    function: Function
    alias: Name | None


@dataclass(frozen=True)
class PredictionJoin(Node):
    model: Name
    natural: bool
    source: Source
    alias: Name | None
    on: Expression | None
    model_alias: Name | None = None

    @property
    def qualifiers(self) -> list[str]:
        """The valid qualifiers of a source column: the alias, or else the frame's name."""
        name = self.alias or (self.source.name if isinstance(self.source, Frame) else None)
        return [name.text] if name else []


@dataclass(frozen=True)
class Join(Node):
    """`kind` is INNER, LEFT, RIGHT, FULL or CROSS."""

    kind: str
    left: NamedTable | SourceTable | TableFunction | Join
    right: NamedTable | SourceTable | TableFunction
    condition: Expression | None


# A plain union, because isinstance rejects a `type` alias.
Expression = (
    Literal | Variable | Reference | Star | Function | Operation | Arithmetic | Case | Exists
    | Window | Select | Singleton
)  # fmt: skip
type Source = (
    File | Frame | OpenQuery | OpenRowset | Shape | Values | Select | Singleton | SetOperation | Call
)
type FromClause = NamedTable | SourceTable | TableFunction | PredictionJoin | Join
