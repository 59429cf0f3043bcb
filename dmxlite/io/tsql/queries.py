"""Translates SELECT, joins, common table expressions and UNION."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import count
from typing import Any, NamedTuple

from sqlglot import exp

from dmxlite.common.columns import DataType
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import fold_name, quote_name
from dmxlite.io.source import ColumnRequest
from dmxlite.io.tsql.conversions import coerce
from dmxlite.io.tsql.errors import check_supported_args, raise_unsupported
from dmxlite.io.tsql.expressions import (
    ExpressionTranslator,
    Query,
    build_order_term,
    build_select_list,
    parse_integer,
)
from dmxlite.io.tsql.operators import build_equality_key, build_group_output, unify_types
from dmxlite.io.tsql.pivots import translate_pivot
from dmxlite.io.tsql.scope import Relation, Scope
from dmxlite.io.tsql.types import NULL_VALUE, Type, Value, find_common_type

_MAX_TABLE_COUNT = 1_000
_QUERY_MODIFIERS = (
    "with_",
    "order",
    "limit",
    "offset",
    "options",
)  # OPTION holds hints, which do not affect results

# Opens a table by its schema and name, as a relation whose alias is its name in DuckDB.
type TableOpener = Callable[[str | None, str], Relation]


class _SelectItem(NamedTuple):
    """An output column. `node` is None for a column of `*`; `origin` is set for a plain column reference."""

    name: str
    node: exp.Expr | None
    origin: tuple[Relation, int] | None


class _CommonTableExpression(NamedTuple):
    """A CTE and those visible to it. Its own name maps to None, which detects recursion."""

    node: exp.Expr
    visible_ctes: dict[str, _CommonTableExpression | None]


class Translator(ExpressionTranslator):
    """`requests` has an entry per result column that will be read, which is None if it has no type."""

    def __init__(
        self,
        open_table: TableOpener,
        now: datetime,
        requests: Mapping[int, ColumnRequest | None],
        is_untyped_pass: bool,
    ) -> None:
        super().__init__(now, is_untyped_pass)
        self._open_table = open_table
        self._requests = requests
        self._alias_counter = count()
        self._ctes: dict[str, _CommonTableExpression | None] = {}

    def translate_query(self, node: exp.Expr, outer: Scope | None) -> Query:
        outer_ctes = self._ctes
        if clause := node.args.get("with_"):
            for cte in clause.expressions:
                check_supported_args(cte, "this", "alias")
                key = fold_name(cte.alias)
                self._ctes = {**self._ctes, key: _CommonTableExpression(cte, {**self._ctes, key: None})}
        try:
            match node:
                case exp.Select():
                    return self._translate_select(node, outer)
                case exp.SetOperation():
                    return self._translate_set_operation(node, outer)
                case exp.Subquery() | exp.Paren():
                    check_supported_args(node, "this", "alias")
                    return self.translate_query(node.this, outer)
                case exp.Values():
                    return self._translate_values(node, outer)
            raise_unsupported(node)
        finally:
            self._ctes = outer_ctes

    def _translate_select(self, node: exp.Select, outer: Scope | None) -> Query:
        check_supported_args(
            node, "expressions", "distinct", "from_", "joins", "where", "group", "having", *_QUERY_MODIFIERS
        )
        args = node.args
        clauses, scope = self._translate_row_clauses(args, outer)
        items = [item for select_node in node.expressions for item in _expand_select_item(select_node, scope)]
        if not items:
            raise ProgrammingError("the SQL selects no column")
        names = [item.name for item in items]
        keys = []
        for ordered in args["order"].expressions if args.get("order") else ():
            index = _find_output_index(ordered.this, names)
            keys.append(
                self.translate_value(ordered.this, scope)
                if index is None
                else self._translate_item(items[index], scope)
            )
        values = [self._translate_output(node, index, item, scope) for index, item in enumerate(items)]
        rows = Query(
            " ".join([f"SELECT {build_select_list([*values, *keys])}", *clauses]),
            names,
            [value.type for value in (*values, *keys)],
        )
        if distinct := args.get("distinct"):
            check_supported_args(distinct)
            if {value.sql for value in keys} - {value.sql for value in values}:
                raise ProgrammingError("with DISTINCT, ORDER BY can only use selected columns")
            rows = _apply_distinct(rows)
        return self._apply_order_and_limit(node, rows, range(len(values), len(values) + len(keys)))

    def _translate_row_clauses(self, args: Mapping[str, Any], outer: Scope | None) -> tuple[list[str], Scope]:
        """Return the FROM, WHERE, GROUP BY and HAVING clauses, and the scope of the select list."""
        relations: list[Relation] = []
        clauses = []
        if args.get("from_"):
            joins = args.get("joins") or []
            clauses.append("FROM " + self._translate_joins(args["from_"].this, joins, relations, outer))
        scope = Scope(relations, outer)
        if args.get("where"):
            clauses.append("WHERE " + self.translate_condition(args["where"].this, scope))
        if group := args.get("group"):
            check_supported_args(group, "expressions")
            clause, scope = self._translate_group_by(group.expressions, scope)
            clauses.append(clause)
        if args.get("having"):
            clauses.append("HAVING " + self.translate_condition(args["having"].this, scope))
        return clauses, scope

    def _translate_group_by(self, nodes: Sequence[exp.Expr], scope: Scope) -> tuple[str, Scope]:
        """Return the GROUP BY clause, and the scope for expressions over its groups."""
        keys = [self.translate_value(key_node, scope) for key_node in nodes]
        groups = {key.sql: build_group_output(key) for key in keys}
        # A key that contains another key has different SQL once the inner key is substituted.
        inner = replace(scope, groups=groups)
        groups = groups | {
            self.translate_value(node, inner).sql: build_group_output(key)
            for node, key in zip(nodes, keys, strict=True)
        }
        return "GROUP BY " + ", ".join(map(build_equality_key, keys)), replace(scope, groups=groups)

    def _translate_item(self, item: _SelectItem, scope: Scope) -> Value:
        if item.node is not None:
            return self.translate_value(item.node, scope)
        assert item.origin is not None
        return scope.resolve_grouped(item.origin[0].get_column(item.origin[1], None))

    def _translate_output(
        self, select: exp.Select, column_index: int, item: _SelectItem, scope: Scope
    ) -> Value:
        """Translate a result column. A file's column is read as its declared type, or pruned if unused."""
        clauses = {name for name, arg in select.args.items() if arg}
        if select.parent is not None or item.origin is None or clauses & {"distinct", "group"}:
            return self._translate_item(item, scope)
        if column_index not in self._requests:
            return NULL_VALUE
        # A row that the query filters out must not cause a conversion error.
        returns_all_rows = not clauses & {"where", "joins", "limit", "offset"}
        request, (relation, source_index) = self._requests[column_index], item.origin
        is_text = request is not None and request.type is DataType.TEXT
        return relation.get_column(source_index, request if returns_all_rows or is_text else None)

    def _apply_order_and_limit(self, node: exp.Expr, rows: Query, key_indices: Sequence[int]) -> Query:
        """Apply ORDER BY, whose keys are the columns `key_indices` of `rows`, and TOP or OFFSET."""
        limit, offset = node.args.get("limit"), node.args.get("offset")
        if not (key_indices or limit or offset):
            return rows
        order_nodes = node.args["order"].expressions if key_indices else []
        terms = map(build_order_term, map(rows.get_column, key_indices), order_nodes, strict=True)
        order_by = f"ORDER BY {', '.join(terms)}" if key_indices else ""
        clauses = self._translate_limit(limit, order_by, bool(offset)) if limit else order_by
        if offset:
            clauses += f" OFFSET {parse_integer(offset.expression)}"
        column_count = len(rows.names)
        columns = build_select_list([rows.get_column(index) for index in range(column_count)])
        return Query(f"SELECT {columns} FROM ({rows.sql}) {clauses}", rows.names, rows.types[:column_count])

    def _translate_limit(self, limit: exp.Expr, order_by: str, has_offset: bool) -> str:
        """Return the `order_by` clause combined with TOP or FETCH."""
        check_supported_args(limit, "expression", "count", "direction", "limit_options")
        options = limit.args["limit_options"].args if limit.args.get("limit_options") else {}
        amount = limit.args.get("expression") or limit.args.get("count") or exp.Literal.number(1)
        if options.get("percent"):
            row_count = f"ceil(count(*) OVER () * {self.translate_value(amount, Scope()).sql} / 100)"
        else:
            row_count = str(parse_integer(amount))
        if not (options.get("percent") or options.get("with_ties")):
            return f"{order_by} LIMIT {row_count}"
        if has_offset or (options.get("with_ties") and not order_by):
            raise_unsupported("PERCENT or WITH TIES here", "write TOP n WITH TIES ... ORDER BY")
        ranking_function = "rank" if options.get("with_ties") else "row_number"
        return f"QUALIFY {ranking_function}() OVER ({order_by}) <= {row_count} {order_by}"

    def _translate_set_operation(self, node: exp.SetOperation, outer: Scope | None) -> Query:
        check_supported_args(node, "this", "expression", "distinct", *_QUERY_MODIFIERS)
        is_union = isinstance(node, exp.Union)
        if not is_union and not node.args.get("distinct"):
            raise_unsupported(f"{node.key.upper()} ALL")
        if isinstance(node, exp.Intersect) and isinstance(node.this, exp.Union | exp.Except):
            raise_unsupported("INTERSECT after UNION or EXCEPT", "use parentheses to show which comes first")
        if (limit := node.args.get("limit")) and not isinstance(limit, exp.Fetch):
            # sqlglot attaches the last SELECT's TOP to the set operation.
            node = node.copy()
            node.expression.set("limit", node.args.pop("limit"))
        left, right = self.translate_query(node.this, outer), self.translate_query(node.expression, outer)
        if len(left.names) != len(right.names):
            raise ProgrammingError(
                f"the sides of {node.key.upper()} have {len(left.names)} and {len(right.names)} columns"
            )
        types = [find_common_type(pair) for pair in zip(left.types, right.types, strict=True)]
        first, second = (_coerce_columns(side, types) for side in (left, right))
        rows = Query(f"{first} UNION ALL {second}", left.names, types)
        if not is_union:
            join_condition = " AND ".join(
                f"{build_equality_key(rows.get_column(index, 'a'))} IS NOT DISTINCT FROM "
                f"{build_equality_key(rows.get_column(index, 'b'))}"
                for index in range(len(types))
            )
            join = "SEMI" if isinstance(node, exp.Intersect) else "ANTI"
            rows = rows._replace(
                sql=f"SELECT a.* FROM {first} AS a {join} JOIN {second} AS b ON {join_condition}"
            )
        order_nodes = node.args["order"].expressions if node.args.get("order") else []
        keys = [_find_output_index(ordered.this, rows.names, allow_qualified=True) for ordered in order_nodes]
        if None in keys:
            raise ProgrammingError(f"after {node.key.upper()}, ORDER BY can only use selected columns")
        return self._apply_order_and_limit(
            node, _apply_distinct(rows) if node.args.get("distinct") else rows, [index or 0 for index in keys]
        )

    def _translate_values(self, node: exp.Values, outer: Scope | None) -> Query:
        check_supported_args(node, "expressions", "alias")
        rows = [
            [self.translate_value(cell, Scope((), outer)) for cell in row.expressions]
            for row in node.expressions
        ]
        if len(set(map(len, rows))) != 1 or not rows[0]:
            raise ProgrammingError("the rows of VALUES differ in length")
        columns = [unify_types(column) for column in zip(*rows, strict=True)]
        sql = " UNION ALL ".join(f"SELECT {build_select_list(row)}" for row in zip(*columns, strict=True))
        return Query(sql, [""] * len(columns), [column[0].type for column in columns])

    def _translate_joins(
        self, first: exp.Expr, joins: Sequence[exp.Join], relations: list[Relation], outer: Scope | None
    ) -> str:
        """Return the SQL of a FROM clause, and append its tables to `relations`."""
        sql = self._translate_table(first, relations, outer)
        all_joins: list[exp.Join] = [*(first.args.get("joins") or []), *joins]
        for join in all_joins:
            check_supported_args(join, "this", "on", "side", "kind", "hint")
            table = join.this
            if isinstance(table, exp.Lateral) and table.args.get("cross_apply") is not None:
                check_supported_args(table, "this", "alias", "cross_apply")
                table_sql = self._add_derived_table(
                    self.translate_query(table.this, Scope(list(relations), outer)),
                    table if table.alias else table.this,
                    relations,
                )
                sql += f" {'' if table.args['cross_apply'] else 'LEFT '}JOIN LATERAL {table_sql} ON true"
                continue
            if join.kind not in ("", "INNER", "OUTER", "CROSS"):
                raise_unsupported(join)
            table_sql = self._translate_joins(table, [], relations, outer)
            table_sql = f"({table_sql})" if table.args.get("joins") else table_sql
            if on := join.args.get("on"):
                condition = self.translate_condition(on, Scope(relations, outer))
                sql += f" {join.side} JOIN {table_sql} ON {condition}"
            elif join.side or join.kind not in ("", "CROSS"):
                raise ProgrammingError("a JOIN has no ON clause")
            else:
                sql += f" CROSS JOIN {table_sql}" if join.kind else f", {table_sql}"
        return sql

    def _translate_table(self, node: exp.Expr, relations: list[Relation], outer: Scope | None) -> str:
        if pivots := node.args.get("pivots"):
            inner, pivot_relations = node.copy(), list[Relation]()
            inner.set("pivots", inner.args["pivots"][:-1])
            table = self._translate_table(inner, pivot_relations, outer)
            if len(pivot_relations) != 1:
                raise_unsupported(pivots[-1], "put the join in a subquery")
            return self._add_derived_table(
                translate_pivot(pivots[-1], table, pivot_relations[0], self.erase_type_if_untyped),
                pivots[-1],
                relations,
            )
        if (
            isinstance(node, exp.Subquery)
            and not node.alias
            and not isinstance(node.unnest(), exp.Select | exp.SetOperation)
        ):
            check_supported_args(node, "this", "joins")
            return f"({self._translate_joins(node.this, [], relations, outer)})"
        if isinstance(node, exp.Subquery):
            check_supported_args(node, "this", "alias", "joins")
            return self._add_derived_table(self.translate_query(node.this, outer), node, relations)
        if isinstance(node, exp.Values):
            return self._add_derived_table(self.translate_query(node, outer), node, relations)
        if not isinstance(node, exp.Table) or not isinstance(node.this, exp.Identifier):
            raise_unsupported(node)
        check_supported_args(node, "this", "db", "catalog", "alias", "hints", "joins")
        if next(self._alias_counter) > _MAX_TABLE_COUNT:
            raise_unsupported(f"a query that reads more than {_MAX_TABLE_COUNT:,} tables")
        if not node.db and fold_name(node.name) in self._ctes:
            return self._add_derived_table(self._expand_cte(node.name), node, relations)
        if node.alias_column_names:
            raise_unsupported(node)
        relation = self._open_table(node.db or None, node.name)
        _add_relation(relation._replace(alias=node.alias_or_name), relations)
        return relation.alias

    def _expand_cte(self, name: str) -> Query:
        """Translate a common table expression inline, once per reference."""
        cte = self._ctes[fold_name(name)]
        if cte is None:
            raise_unsupported(
                f"the recursive use of {quote_name(name)}",
                f"if a table is meant, write dbo.{quote_name(name)}",
            )
        outer_ctes, self._ctes = self._ctes, cte.visible_ctes
        try:
            return _apply_column_aliases(self.translate_query(cte.node.this, None), cte.node)
        finally:
            self._ctes = outer_ctes

    def _add_derived_table(self, query: Query, node: exp.Expr, relations: list[Relation]) -> str:
        alias = f"q{next(self._alias_counter)}"
        query = _apply_column_aliases(query, node)
        _add_relation(
            Relation(
                node.alias_or_name or alias, query.names, lambda index, _: query.get_column(index, alias)
            ),
            relations,
        )
        return f"({query.sql}) AS {alias}"


def _add_relation(relation: Relation, relations: list[Relation]) -> None:
    if any(fold_name(existing.alias) == fold_name(relation.alias) for existing in relations):
        raise ProgrammingError(
            f"the SQL's FROM names {quote_name(relation.alias)} twice", hint="give each its own alias"
        )
    relations.append(relation)


def _apply_column_aliases(query: Query, node: exp.Expr) -> Query:
    names = node.alias_column_names
    if names and len(names) != len(query.names):
        raise ProgrammingError(
            f"{quote_name(node.alias)} names {len(names)} columns, and has {len(query.names)}"
        )
    return query._replace(names=names or query.names)


def _expand_select_item(node: exp.Expr, scope: Scope) -> Iterator[_SelectItem]:
    if isinstance(node, exp.Star) or (isinstance(node, exp.Column) and node.is_star):
        check_supported_args(node if isinstance(node, exp.Star) else node.this)
        scope.check_alias(table := node.text("table"))
        for relation in scope.find_relations(table):
            yield from (
                _SelectItem(name, None, (relation, index)) for index, name in enumerate(relation.names)
            )
        return
    name, node = node.alias, node.unalias()
    if isinstance(node, exp.EQ) and node.this.is_string:  # 'name' = value
        name, node = node.this.name, node.expression
    origin = None
    if isinstance(column := node.unnest(), exp.Column) and isinstance(column.this, exp.Identifier):
        _, relation, column_index = scope.resolve_column(column)
        name, origin = name or column.name, (relation, column_index)
    yield _SelectItem(name, node, origin)


def _find_output_index(node: exp.Expr, names: Sequence[str], allow_qualified: bool = False) -> int | None:
    """Return the index of the selected column that an ORDER BY key names or numbers, if any."""
    if isinstance(node, exp.Literal):
        if not 1 <= (number := parse_integer(node)) <= len(names):
            raise ProgrammingError(f"ORDER BY {number} is not the number of a selected column")
        return number - 1
    if isinstance(node, exp.Column) and (allow_qualified or not node.table):
        return next(
            (index for index, name in enumerate(names) if fold_name(name) == fold_name(node.name)), None
        )
    return None


def _coerce_columns(rows: Query, types: Sequence[Type]) -> str:
    values = [coerce(rows.get_column(index), column_type) for index, column_type in enumerate(types)]
    return f"(SELECT {build_select_list(values)} FROM ({rows.sql}))"


def _apply_distinct(rows: Query) -> Query:
    keys = ", ".join(build_equality_key(rows.get_column(index)) for index in range(len(rows.names)))
    return rows._replace(sql=f"SELECT DISTINCT ON ({keys}) * FROM ({rows.sql})")
