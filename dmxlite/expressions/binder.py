"""Turns an expression's syntax tree into a bound expression, resolving each name once."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from dmxlite.common.errors import Error, ProgrammingError
from dmxlite.expressions.arithmetic import Arithmetic
from dmxlite.expressions.bound import BoundExpression, Constant, Parameter
from dmxlite.expressions.calls import bind_call
from dmxlite.expressions.comparisons import Comparison, Like
from dmxlite.expressions.logic import Case, Connective, IsNull, Not
from dmxlite.expressions.namespaces import BindScope, EmptyNamespace, Namespace, SubqueryKind
from dmxlite.expressions.nested import bind_exists, bind_literal_table, bind_nested_select
from dmxlite.expressions.scope import Variables
from dmxlite.syntax import nodes as n
lazy from dmxlite.expressions.subqueries import NestedTableSubquery, check_subquery_columns


def create_bind_scope(
    variables: Variables, namespace: Namespace | None = None, is_metadata: bool = False
) -> BindScope:
    """Return an outermost scope over `namespace`, or by default over no columns."""
    return BindScope(namespace or EmptyNamespace(), variables, bind_expression, is_metadata)


def bind_expression(expression: n.Expression, scope: BindScope) -> BoundExpression:
    try:
        return _bind_node(expression, scope)
    except Error as error:
        error.span = error.span or expression.span
        raise


def _bind_node(node: n.Expression, scope: BindScope) -> BoundExpression:
    match node:
        case n.Literal():
            scope.reject_quoted_name(node)
            return Constant(node, node.value)
        case n.Variable():
            return Parameter(node)
        case n.Reference():
            column, depth = scope.resolve_column(node)
            return column.bind(node, scope, depth)
        case n.Function():
            return bind_call(node, scope)
        case n.Operation():
            return _bind_operation(node, scope)
        case n.Arithmetic():
            return Arithmetic(node, node.operators, operands=_bind_values(node.operands, scope))
        case n.Case():
            operands = *chain.from_iterable(node.branches), node.else_result or n.Literal(node.span, None)
            return Case(node, operands=tuple(map(scope.bind, operands)))
        case n.Exists(table=n.Select() as query) if scope.is_subquery(query):
            return _bind_subquery(query, "EXISTS", (), scope)
        case n.Select() if scope.is_subquery(node):
            return _bind_subquery(node, "scalar", (), scope)
        case n.Window():
            hint = "window functions belong in the select list or ORDER BY; filter on them in an outer query"
            raise ProgrammingError(f"{node.name.text}(...) OVER is not allowed here", hint=hint)
        case n.Exists():
            return bind_exists(node, scope)
        case n.Select():
            return bind_nested_select(node, scope)
        case n.Singleton():
            return bind_literal_table(node, scope)
        case n.Star():
            raise ProgrammingError("* belongs in a select list with FROM, or in COUNT(*)")


def _bind_operation(node: n.Operation, scope: BindScope) -> BoundExpression:
    if node.operator == "LIKE":
        value, pattern, *escape = node.operands
        bind_pattern = scope.bind_constant if isinstance(pattern, n.Literal) else scope.bind
        operands: tuple[BoundExpression, ...] = scope.bind(value), bind_pattern(pattern)
        return Like(node, scope.bind_constant(escape[0]) if escape else None, operands=operands)
    match node.operator, node.operands:
        case "IN", (value, n.Select() | n.Singleton() as query):
            return replace(_bind_subquery(query, "IN", _bind_values([value], scope), scope), syntax=node)
        case "IS NULL", (value,):
            return IsNull(node, operands=(scope.bind(value),))
    operands = _bind_values(node.operands, scope)
    match node.operator:
        case "AND" | "OR":
            return Connective(node, node.operator, operands=operands)
        case "NOT":
            return Not(node, operands=operands)
    is_metadata = scope.is_metadata or any(map(_is_node_id, node.operands))
    return Comparison(node, node.operator, is_metadata, operands=operands)


def _bind_values(nodes: Sequence[n.Expression], scope: BindScope) -> tuple[BoundExpression, ...]:
    """Bind the operands of an operator, where a nested select is a scalar subquery."""
    return tuple(
        _bind_subquery(node, "scalar", (), scope)
        if isinstance(node, n.Select | n.Singleton)
        else scope.bind(node)
        for node in nodes
    )


def _bind_subquery(
    query: n.Select | n.Singleton, kind: SubqueryKind, operands: tuple[BoundExpression, ...], scope: BindScope
) -> BoundExpression:
    if isinstance(query, n.Select) and scope.subqueries and scope.is_subquery(query):
        return scope.subqueries.bind_subquery(query, kind, operands, scope)
    table = scope.bind(query)
    check_subquery_columns(kind, table.schema or (), query)
    return NestedTableSubquery(query, kind, scope.is_metadata, operands=(*operands, table))


def _is_node_id(expression: n.Expression) -> bool:
    if isinstance(expression, n.Function):
        return expression.name.key == "predictnodeid"
    return isinstance(expression, n.Reference) and expression.path[-1].key == "$nodeid"
