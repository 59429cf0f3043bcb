"""Binds a JOIN: the namespace of its tables, and the equalities of its ON clause."""

from collections.abc import Callable, Iterator
from itertools import accumulate

from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import fold_name
from dmxlite.expressions.bound import BoundExpression, find_column_indices
from dmxlite.expressions.comparisons import Comparison
from dmxlite.expressions.key_matching import KeyPair
from dmxlite.expressions.logic import conjoin_conditions, get_conjuncts
from dmxlite.expressions.namespaces import BindScope, Namespace, Path, ResolvedColumn, TableNamespace
from dmxlite.planner.relation import Relation
from dmxlite.planner.relational_plan import Join
from dmxlite.syntax import nodes as n


class JoinNamespace(TableNamespace):
    """The columns of `tables`, side by side. A name must match in exactly one of them."""

    def __init__(self, tables: list[TableNamespace]) -> None:
        super().__init__(tuple(field for table in tables for field in table.schema), "the join")
        self.tables = tables

    def find_index(self, path: Path) -> int | None:
        indices = [
            offset + index
            for table, offset in self._iter_tables()
            if (index := table.find_index(path)) is not None
        ]
        indices = [
            index for index in indices if fold_name(self.schema[index].name) == path[-1].key
        ] or indices
        if len(indices) > 1:
            raise ProgrammingError(
                f"{'.'.join(map(str, path))} matches a column in {len(indices)} tables of the join",
                path[0].span.extend_to(path[-1].span),
                f"give each table its own alias, and write alias.{path[-1]}",
            )
        return indices[0] if indices else None

    def expand_star(self, qualifier: Path) -> list[ResolvedColumn] | None:
        tables = [item for item in self._iter_tables() if not qualifier or item[0].has_qualifier(qualifier)]
        return [
            self._get_column(index)
            for table, offset in tables
            for index, field in enumerate(table.schema, offset)
            if not field.is_hidden
        ] or None

    def _iter_tables(self) -> Iterator[tuple[TableNamespace, int]]:
        offsets = accumulate((len(table.schema) for table in self.tables), initial=0)
        return zip(self.tables, offsets, strict=False)


def bind_join(
    join: n.Join,
    bind_table: Callable[[n.FromClause], Relation],
    create_scope: Callable[[Namespace], BindScope],
) -> Relation:
    (left, left_names), (right, right_names) = bind_table(join.left), bind_table(join.right)
    namespace = JoinNamespace([*_get_tables(join.left, left_names), *_get_tables(join.right, right_names)])
    conjuncts = get_conjuncts(create_scope(namespace).bind(join.condition)) if join.condition else []
    keys = [_match_key_pair(conjunct, len(left.schema)) for conjunct in conjuncts]
    residual = conjoin_conditions([item for item, key in zip(conjuncts, keys, strict=True) if key is None])
    column_indices = tuple(range(len(namespace.schema)))
    return Join(
        join.span, join.kind, left, right, tuple(filter(None, keys)), residual, column_indices
    ), namespace


def require_table_namespace(namespace: Namespace, table: n.Node, usage: str) -> TableNamespace:
    if not isinstance(namespace, TableNamespace):
        raise ProgrammingError(
            f"{usage} reads predictions only through a derived table",
            table.span,
            "write (SELECT ... FROM model NATURAL PREDICTION JOIN source) AS alias",
        )
    return namespace


def _get_tables(table: n.FromClause, namespace: Namespace) -> list[TableNamespace]:
    """An alias replaces the table's other qualifiers, so that a self-join needs only one alias."""
    if isinstance(namespace, JoinNamespace):
        return namespace.tables
    alias = None if isinstance(table, n.Join) else table.alias
    return [require_table_namespace(namespace, table, "JOIN").with_alias(alias)]


def _match_key_pair(condition: BoundExpression, left_width: int) -> KeyPair | None:
    """Return the operands of `condition`, left table first, if it equates one table with the other."""
    if not isinstance(condition, Comparison) or condition.operator != "=":
        return None
    for probe, build in (condition.operands, condition.operands[::-1]):
        probe_columns, build_columns = find_column_indices([probe]), find_column_indices([build])
        if probe_columns and build_columns and max(probe_columns) < left_width <= min(build_columns):
            return KeyPair(probe, build, condition.is_metadata)
    return None
