"""Name resolution. A namespace holds the columns of one FROM clause; a bind scope chains namespaces."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from copy import copy
from functools import partial
from typing import Literal, NamedTuple, Protocol

from dmxlite.common.errors import ProgrammingError, attach_span
from dmxlite.common.identifiers import (
    fold_name,
    index_names,
    match_name,
    quote_name,
    quote_string,
    suggest_name,
)
from dmxlite.expressions.bound import BoundExpression, ColumnReference
from dmxlite.expressions.schema import Schema
from dmxlite.expressions.scope import Variables
from dmxlite.syntax import nodes as n

type Path = tuple[n.Name, ...]
type SubqueryKind = Literal["scalar", "EXISTS", "IN"]


class ResolvedColumn(NamedTuple):
    """A column under its declared `name`. All spellings of one column have the same `identity`.

    `bind(syntax, scope, depth)` returns its expression; the column belongs to `scope.get_ancestor(depth)`.
    """

    name: str
    identity: Hashable
    bind: Callable[[n.Expression, BindScope, int], BoundExpression]


class Namespace(ABC):
    """The columns of a FROM clause, which messages call `description`."""

    description: str

    @abstractmethod
    def find_column(self, path: Path) -> ResolvedColumn | None: ...

    @abstractmethod
    def expand_star(self, qualifier: Path) -> list[ResolvedColumn] | None:
        """Return the columns of `*` or `qualifier.*`; None if `qualifier` names nothing here."""

    def find_exact_column(self, name: str) -> ResolvedColumn | None:
        """Return the column, hidden or not, that a function reads by `name`."""
        return None

    def list_names(self) -> list[str]:
        return [column.name for column in self.expand_star(()) or ()]

    def diagnose_unresolved(self, reference: n.Reference) -> ProgrammingError | None:
        """Return an error more specific than "no such column", if there is one."""
        return None


class TableNamespace(Namespace):
    """The columns of `schema`, which one of `qualifiers`, such as an alias, may precede."""

    def __init__(self, schema: Schema, description: str, qualifiers: Sequence[str] = ()) -> None:
        self.schema = schema
        self.description = description
        self.qualifiers = tuple(map(fold_name, qualifiers))
        self._names = tuple(field.name for field in schema)
        self._indices_by_name = index_names(fold_name, self._names)

    def with_alias(self, alias: n.Name | None) -> TableNamespace:
        """Return this namespace with `alias`, if given, as its only qualifier."""
        aliased = copy(self)
        aliased.qualifiers = (alias.key,) if alias else self.qualifiers
        return aliased

    def has_qualifier(self, qualifier: Path) -> bool:
        return ".".join(part.key for part in qualifier) in self.qualifiers

    def find_column(self, path: Path) -> ResolvedColumn | None:
        index = self.find_index(path)
        return None if index is None else self._get_column(index)

    def find_index(self, path: Path) -> int | None:
        for qualifier_length in reversed(range(len(path))):
            if qualifier_length and not self.has_qualifier(path[:qualifier_length]):
                continue
            # A flattened column is named [n.Item], which n.Item also matches.
            name = ".".join(part.text for part in path[qualifier_length:])
            if len(indices := self._indices_by_name.get(fold_name(name), [])) == 1:
                return indices[0]
            with attach_span(path[-1].span):
                if (index := match_name(name, self._names)) is not None:
                    return index
        return None

    def find_exact_column(self, name: str) -> ResolvedColumn | None:
        indices = self._indices_by_name.get(fold_name(name))
        return self._get_column(indices[0]) if indices else None

    def expand_star(self, qualifier: Path) -> list[ResolvedColumn] | None:
        if qualifier and not self.has_qualifier(qualifier):
            return None
        return [self._get_column(index) for index, field in enumerate(self.schema) if not field.is_hidden]

    def _get_column(self, index: int) -> ResolvedColumn:
        return ResolvedColumn(
            self._names[index], (self.description, index), partial(self._bind_column, index)
        )

    def _bind_column(self, index: int, syntax: n.Expression, scope: BindScope, depth: int) -> BoundExpression:
        return ColumnReference(syntax, depth, index, schema=self.schema[index].nested)


class EmptyNamespace(Namespace):
    description = "a SELECT without FROM"

    def find_column(self, path: Path) -> ResolvedColumn | None:
        return None

    def expand_star(self, qualifier: Path) -> list[ResolvedColumn] | None:
        return None

    def diagnose_unresolved(self, reference: n.Reference) -> ProgrammingError:
        hint = "put text in 'single quotes', or add a FROM clause"
        return ProgrammingError(f"{reference} is not a value", reference.span, hint)


class SubqueryBinder(Protocol):
    """The planner's part in binding a SELECT inside an expression."""

    def reads_rowset(self, query: n.Select, scope: BindScope) -> bool:
        """Return whether `query` is a subquery, as opposed to a nested select."""

    def bind_subquery(
        self, query: n.Select, kind: SubqueryKind, operands: tuple[BoundExpression, ...], scope: BindScope
    ) -> BoundExpression: ...


class BindScope(NamedTuple):
    """A namespace inside its `outer` ones. It mirrors the run-time `Scope` level by level.

    `is_metadata` marks rows that describe a model, such as content, where one text column holds both numbers
    and labels. `binder` is `bind_expression`, injected because function and select binders recurse into it.
    """

    namespace: Namespace
    variables: Variables
    binder: Callable[[n.Expression, BindScope], BoundExpression]
    is_metadata: bool = False
    outer: BindScope | None = None
    subqueries: SubqueryBinder | None = None

    def bind(self, expression: n.Expression) -> BoundExpression:
        return self.binder(expression, self)

    def bind_constant(self, expression: n.Expression) -> BoundExpression:
        """Bind an expression that may reference no column."""
        return BindScope(EmptyNamespace(), self.variables, self.binder).bind(expression)

    def is_subquery(self, node: n.Node) -> bool:
        """Return whether `node` is a SELECT that reads a rowset, and not a nested table."""
        return (
            isinstance(node, n.Select)
            and self.subqueries is not None
            and self.subqueries.reads_rowset(node, self)
        )

    def enter_namespace(self, namespace: Namespace) -> BindScope:
        return self._replace(namespace=namespace, outer=self)

    def iter_namespaces(self) -> Iterator[Namespace]:
        """Yield the namespaces from the innermost, whose depth is 0."""
        scope: BindScope | None = self
        while scope is not None:
            yield scope.namespace
            scope = scope.outer

    def get_ancestor(self, depth: int) -> BindScope:
        if not depth:
            return self
        assert self.outer is not None
        return self.outer.get_ancestor(depth - 1)

    def find_namespace[T](self, namespace_type: type[T]) -> tuple[T, int] | None:
        """Return the innermost namespace of `namespace_type`, and its depth."""
        for depth, namespace in enumerate(self.iter_namespaces()):
            if isinstance(namespace, namespace_type):
                return namespace, depth
        return None

    def find_column(self, reference: n.Reference) -> tuple[ResolvedColumn, int] | None:
        """Return the column and its depth. Inner columns shadow outer ones."""
        for depth, namespace in enumerate(self.iter_namespaces()):
            if column := namespace.find_column(reference.path):
                return column, depth
        return None

    def resolve_column(self, reference: n.Reference) -> tuple[ResolvedColumn, int]:
        """Like `find_column`, but raise ProgrammingError if there is no such column."""
        if resolved := self.find_column(reference):
            return resolved
        for namespace in self.iter_namespaces():
            if error := namespace.diagnose_unresolved(reference):
                raise error
        names = self._list_names()
        hint = suggest_name(reference.path[-1].text, names)
        if len(reference.path) > 1 and reference.path[-1].key in map(fold_name, names):
            hint = f"{reference.path[0]} is not the name or alias of anything in FROM"
        raise ProgrammingError(
            f"{self.namespace.description} has no column {reference}", reference.span, hint
        )

    def bind_exact_column(self, name: str, syntax: n.Expression) -> BoundExpression | None:
        """Bind the innermost column called `name`, hidden or not, as the value of `syntax`."""
        for depth, namespace in enumerate(self.iter_namespaces()):
            if column := namespace.find_exact_column(name):
                return column.bind(syntax, self, depth)
        return None

    def reject_quoted_name(self, expression: n.Expression, aliases: Iterable[str] = ()) -> None:
        """Raise if `expression` is a double-quoted string that SQL would read as a column or an alias."""
        if not isinstance(expression, n.Literal) or not isinstance(value := expression.value, str):
            return
        if not expression.span.text.startswith('"'):
            return
        names = [*aliases, *self._list_names()]
        if name := next((name for name in names if fold_name(name) == fold_name(value)), None):
            raise ProgrammingError(
                f"{expression.span.text} is ambiguous: in DMX it is a string, but a column has this name",
                expression.span,
                f"write {quote_name(name)} for the column, or {quote_string(value)} for the string",
            )

    def _list_names(self) -> list[str]:
        return [name for namespace in self.iter_namespaces() for name in namespace.list_names()]
