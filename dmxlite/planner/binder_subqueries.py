"""Binds a subquery inside an expression, when it reads a rowset and not a nested table."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from dmxlite.common import limits
from dmxlite.common.errors import ProgrammingError
from dmxlite.expressions.bound import BoundExpression, ColumnReference, find_column_indices
from dmxlite.expressions.calls import is_scalar_call, reads_model
from dmxlite.expressions.comparisons import Comparison
from dmxlite.expressions.key_matching import KeyPair
from dmxlite.expressions.logic import conjoin_conditions, get_conjuncts
from dmxlite.expressions.namespaces import BindScope, SubqueryKind, TableNamespace
from dmxlite.expressions.select import bind_select
from dmxlite.expressions.subqueries import (
    CorrelatedSubquery,
    UncorrelatedSubquery,
    check_subquery_columns,
)
from dmxlite.planner.binder_joins import require_table_namespace
from dmxlite.planner.context import BindContext
from dmxlite.planner.optimizer import prune_columns
from dmxlite.planner.plan import QueryNode
from dmxlite.planner.relation import Relation
from dmxlite.planner.relational_plan import ExpressionSubquery
from dmxlite.syntax import nodes as n

_SUBQUERY_IDS = count()


class SubqueryPlanner(NamedTuple):
    """Binds the subqueries of one SELECT, and appends their plans to `plans`."""

    context: BindContext
    plans: list[QueryNode]
    bind_query: Callable[[n.Select, BindContext], QueryNode]
    bind_from_clause: Callable[[n.Select], Relation]

    def bind(
        self, query: n.Select, kind: SubqueryKind, operands: tuple[BoundExpression, ...], scope: BindScope
    ) -> BoundExpression:
        """A subquery is correlated if it cannot be bound without the columns of `scope`."""
        if _compute_depth(query) > limits.MAX_SUBQUERY_DEPTH:
            raise ProgrammingError(
                f"subqueries nest at most {limits.MAX_SUBQUERY_DEPTH} deep",
                query.span,
                "name some with WITH",
            )
        try:
            plan = self.bind_query(query, replace(self.context, is_in_subquery=True))
        except ProgrammingError:
            if query.common_tables:
                raise
        else:
            check_subquery_columns(kind, plan.schema, query)
            subquery_id = self._add_plan(plan, set() if kind == "EXISTS" else {0}, is_correlated=False)
            schema = plan.schema[0].nested if kind == "scalar" else None
            return UncorrelatedSubquery(
                query, kind, scope.is_metadata, subquery_id, operands=operands, schema=schema
            )
        return self._bind_correlated(query, kind, operands, scope)

    def _bind_correlated(
        self, query: n.Select, kind: SubqueryKind, operands: tuple[BoundExpression, ...], scope: BindScope
    ) -> CorrelatedSubquery:
        table, namespace = self.bind_from_clause(query)
        if not isinstance(namespace, TableNamespace):
            bind_select(query, scope.enter_namespace(namespace))  # a misspelled name is the likelier cause
        names = require_table_namespace(namespace, query.from_clause, "a correlated subquery")
        # Its rows are stored as plain columns, which functions of content and cases cannot read.
        if not isinstance(domain := query.from_clause, n.Join):
            names = TableNamespace(names.schema, names.description, names.qualifiers).with_alias(domain.alias)
        clauses = bind_select(query, scope.enter_namespace(names))
        check_subquery_columns(kind, clauses.schema, query)
        conjuncts = get_conjuncts(clauses.where) if clauses.where else []
        keys = list(map(_match_key_pair, conjuncts))
        row_expressions = clauses.row_expressions
        residual = [conjunct for conjunct, key in zip(conjuncts, keys, strict=True) if key is None]
        clauses = clauses._replace(where=conjoin_conditions(residual))
        required = find_column_indices(row_expressions)
        return CorrelatedSubquery(
            query,
            kind,
            scope.is_metadata,
            self._add_plan(prune_columns(table, required), required, is_correlated=True),
            query,
            clauses,
            tuple(filter(None, keys)),
            kind != "IN" and not any(map(_may_read_outer_row, clauses.row_expressions)),
            operands=operands,
            nested_operands=row_expressions,
            schema=clauses.schema[0].nested if kind == "scalar" else None,
        )

    def _add_plan(self, plan: QueryNode, column_indices: set[int], is_correlated: bool) -> int:
        subquery_id = next(_SUBQUERY_IDS)
        self.plans.append(ExpressionSubquery(plan, subquery_id, tuple(sorted(column_indices)), is_correlated))
        return subquery_id


def _compute_depth(node: n.Node) -> int:
    """Return how deep SELECTs nest in expressions. Each level may be bound twice."""
    return max(
        (
            _compute_depth(child)
            + (isinstance(child, n.Select) and isinstance(node, n.Expression | n.SelectItem))
            for child in node.iter_children()
        ),
        default=1,
    )


def _may_read_outer_row(expression: BoundExpression) -> bool:
    return reads_model(expression) or any(
        (isinstance(node, ColumnReference) and node.depth > level)
        or (isinstance(node.syntax, n.Function) and not is_scalar_call(node.syntax))
        for node, level in expression.walk()
    )


def _match_key_pair(condition: BoundExpression) -> KeyPair | None:
    """Return the operands of `condition`, outer one first, if it equates the outer row with the inner one."""
    if not isinstance(condition, Comparison) or condition.operator != "=":
        return None
    for probe, build in (condition.operands, condition.operands[::-1]):
        if _may_read_outer_row(probe) and not find_column_indices([probe]) and not _may_read_outer_row(build):
            return KeyPair(probe, build, condition.is_metadata)
    return None
