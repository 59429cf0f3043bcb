"""Name resolution: the tables and columns that an expression can reference."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlglot import exp

from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import fold_name, quote_name, suggest_name
from dmxlite.io.source import ColumnRequest
from dmxlite.io.tsql.types import Value


class Relation(NamedTuple):
    """A table in FROM. `get_column(index, request)` references a column, parsed as `request` declares."""

    alias: str
    names: Sequence[str]
    get_column: Callable[[int, ColumnRequest | None], Value]


@dataclass(frozen=True)
class Scope:
    """The relations of one SELECT. `groups` maps the SQL of each GROUP BY key to its value in a group."""

    relations: Sequence[Relation] = ()
    outer: Scope | None = None
    groups: Mapping[str, Value] = field(default_factory=dict)

    def iter_enclosing_scopes(self) -> Iterator[Scope]:
        yield self
        if self.outer is not None:
            yield from self.outer.iter_enclosing_scopes()

    def find_relations(self, alias: str) -> list[Relation]:
        """Return the relations with this `alias`, or all of them if it is empty."""
        return [
            relation
            for relation in self.relations
            if not alias or fold_name(relation.alias) == fold_name(alias)
        ]

    def resolve_column(self, column: exp.Column) -> tuple[Scope, Relation, int]:
        """Return the innermost scope that has `column`, with its relation and column index."""
        key = fold_name(column.name)
        for scope in self.iter_enclosing_scopes():
            relations = scope.find_relations(column.table)
            matches = [
                (relation, index)
                for relation in relations
                for index, name in enumerate(relation.names)
                if fold_name(name) == key
            ]
            if len(matches) > 1:
                raise ProgrammingError(
                    f"the SQL's column {quote_name(column.name)} is ambiguous",
                    hint=f"write its table before it, as in {matches[0][0].alias}.{quote_name(column.name)}",
                )
            if matches:
                return scope, *matches[0]
            if column.table and relations:
                break
        self.check_alias(column.table)
        names = (
            name
            for scope in self.iter_enclosing_scopes()
            for relation in scope.find_relations(column.table)
            for name in relation.names
        )
        raise ProgrammingError(
            f"the SQL's tables have no column {quote_name(column.name)}",
            hint=suggest_name(column.name, names),
        )

    def check_alias(self, alias: str) -> None:
        if alias and not any(scope.find_relations(alias) for scope in self.iter_enclosing_scopes()):
            aliases = (
                relation.alias for scope in self.iter_enclosing_scopes() for relation in scope.relations
            )
            raise ProgrammingError(
                f"the SQL's FROM has no table {quote_name(alias)}", hint=suggest_name(alias, aliases)
            )

    def resolve_grouped(self, value: Value) -> Value:
        return self.groups.get(value.sql, value)
