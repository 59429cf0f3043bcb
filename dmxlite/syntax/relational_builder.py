"""Builds the AST of joins, set operations, common table expressions and window functions."""

from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

from dmxlite.common import limits
from dmxlite.common.errors import ParseError, Span
from dmxlite.syntax import nodes as n
from dmxlite.syntax.tokens import Token

type Children = list[Any]
type Query = n.Select | n.Singleton


class _SetOperator(NamedTuple):
    span: Span
    name: str
    keeps_duplicates: bool


class _Parenthesized(NamedTuple):
    """An operand of a set operation, which keeps its own ORDER BY and LIMIT."""

    query: Query


def create_star_select(source: n.Source) -> n.Select:
    """Return SELECT * FROM `source`."""
    span = source.span
    return n.Select(span, (n.SelectItem(span, n.Star(span)),), n.SourceTable(span, source, None))


def _unwrap_operand(operand: Any) -> Any:
    return operand.query if isinstance(operand, _Parenthesized) else operand


def _to_query(operand: Any) -> Query:
    query: Query | n.SetOperation = _unwrap_operand(operand)
    return create_star_select(query) if isinstance(query, n.SetOperation) else _resolve_model_alias(query)


def _combine_operands(operands: Children, operators: list[_SetOperator]) -> Any:
    """Apply `operators` from left to right. A run of equal operators becomes one node."""
    result, pending = operands[0], []
    for operator, following, operand in zip(operators, [*operators[1:], None], operands[1:], strict=False):
        pending.append(operand)
        if following is None or following[1:] != operator[1:]:
            queries = tuple(map(_to_query, (result, *pending)))
            span = queries[0].span.extend_to(queries[-1].span)
            result, pending = n.SetOperation(span, operator.name, operator.keeps_duplicates, queries), []
    return result


def _merge_singletons(operands: Children) -> n.Singleton:
    for operand in operands:
        if not isinstance(operand, n.Singleton):
            raise ParseError("the rows of a UNION take no TOP, DISTINCT or FLATTENED", operand.span)
        if len(operand.rows[0]) != len(operands[0].rows[0]):
            raise ParseError("each SELECT of a UNION needs the same number of columns", operand.span)
    rows = tuple(row for operand in operands for row in operand.rows)
    return n.Singleton(operands[0].span.extend_to(operands[-1].span), rows)


def _lacks_from_clause(query: Any) -> bool:
    """A SELECT without FROM that has a modifier is a Select with the span of the Singleton that it wraps."""
    return isinstance(query, n.Singleton) or (
        isinstance(query, n.Select)
        and isinstance(query.from_clause, n.SourceTable)
        and isinstance(query.from_clause.source, n.Singleton)
        and query.from_clause.span == query.span
    )


def _resolve_model_alias(query: Query) -> Query:
    """Return `query` with the model's alias, if any, replaced by its name in column references."""
    join = query.from_clause if isinstance(query, n.Select) else None
    if not isinstance(join, n.PredictionJoin) or not join.model_alias:
        return query

    def substitute(node: n.Node) -> n.Node | None:
        if isinstance(node, n.Reference) and len(node.path) > 1 and node.path[0] == join.model_alias:
            return replace(node, path=(replace(join.model, span=node.path[0].span), *node.path[1:]))
        return node if node is join.source else None

    resolved: Query = query.transform(substitute)
    return resolved


class RelationalBuilder:
    def set_operator(self, children: Children) -> _SetOperator:
        keyword, quantifier = children
        return _SetOperator(keyword.span, keyword.type, bool(quantifier) and quantifier.type == "ALL")

    def parenthesized_query(self, children: Children) -> _Parenthesized:
        return _Parenthesized(children[0])

    def set_operation(self, children: Children) -> Query:
        """INTERSECT has precedence over UNION and EXCEPT. A UNION without any FROM is a literal table."""
        operands, operators = children[::2], children[1::2]
        bare_operands = list(map(_unwrap_operand, operands))
        if all(map(_lacks_from_clause, bare_operands)) and {item.name for item in operators} == {"UNION"}:
            return _merge_singletons(bare_operands)
        if sum(first[1:] != second[1:] for first, second in pairwise(operators)) >= limits.MAX_JOINED_TABLES:
            raise ParseError("the statement is nested too deeply", operators[-1].span, "simplify it")
        splits = [index for index, operator in enumerate(operators) if operator.name != "INTERSECT"]
        terms = [
            _combine_operands(operands[start + 1 : end + 1], operators[start + 1 : end])
            for start, end in pairwise([-1, *splits, len(operators)])
        ]
        return _to_query(_combine_operands(terms, [operators[index] for index in splits]))

    def ordered_query(self, children: Children) -> Query:
        query, order_by, limit, offset = children
        if not (order_by or limit or offset):
            return _to_query(query)
        select = create_star_select(query) if isinstance(query, n.Singleton) else query
        if select.top and limit:
            raise ParseError("TOP and LIMIT say the same thing", limit.span, "keep one of them")
        return _to_query(replace(select, order_by=order_by or (), top=select.top or limit, offset=offset))

    def with_query(self, children: Children) -> n.Select:
        keyword, recursive, *tables, query = children
        select = create_star_select(query) if isinstance(query, n.Singleton) else query
        tables = [replace(table, allows_recursion=bool(recursive)) for table in tables]
        return replace(select, span=keyword.span.extend_to(query.span), common_tables=tuple(tables))

    def common_table(self, children: Children) -> n.CommonTable:
        name, column_names, query = children
        return n.CommonTable(name.span, name, column_names or (), query)

    def join_kind(self, children: Children) -> str:
        return str(children[0].type)

    def join(self, children: Children) -> n.Join:
        left, kind, right, condition = children
        table_count, table = 2, left
        while isinstance(table, n.Join):
            table_count, table = table_count + 1, table.left
        if table_count > limits.MAX_JOINED_TABLES:
            raise ParseError(f"a FROM clause joins at most {limits.MAX_JOINED_TABLES} tables", right.span)
        return n.Join(left.span.extend_to(right.span), kind or "INNER", left, right, condition)

    def cross_join(self, children: Children) -> n.Join:
        return self.join([children[0], "CROSS", children[1], None])

    def window_call(self, children: Children) -> n.Window:
        call, partition_by, order_by, frame = children
        if call.library:
            raise ParseError(f"{call.span.text} is not a window function", call.span)
        return n.Window(
            call.span,
            call.name,
            () if call.name.key == "count" and call.arguments == (n.Star(call.span),) else call.arguments,
            call.distinct,
            partition_by or (),
            order_by or (),
            frame,
        )

    def frame(self, children: Children) -> n.WindowFrame:
        unit, start, *rest = children
        end = rest[0] if rest else n.FrameBound(unit.span, "CURRENT", None)
        directions = ("PRECEDING", "CURRENT", "FOLLOWING")
        if (
            directions.index(start.direction) > directions.index(end.direction)
            or (start.direction, start.row_count) == ("FOLLOWING", None)
            or (end.direction, end.row_count) == ("PRECEDING", None)
        ):
            raise ParseError("the window frame ends before it starts", unit.span.extend_to(end.span))
        if unit.type == "RANGE" and (start.row_count or end.row_count):
            raise ParseError("RANGE takes only UNBOUNDED and CURRENT ROW", unit.span, "count rows with ROWS")
        return n.WindowFrame(unit.span, unit.type, start, end)

    def frame_bound(self, children: Children) -> n.FrameBound:
        first, direction = children[0], children[-1]
        return n.FrameBound(direction.span, direction.type, None if isinstance(first, Token) else first)
