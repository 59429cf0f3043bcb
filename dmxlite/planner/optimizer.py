"""Rewrites a bound query plan: predicate, limit and projection pushdown. No rule changes a result."""

from collections.abc import Collection, Sequence, Set
from dataclasses import replace

from dmxlite.common.columns import DataType
from dmxlite.expressions.bound import (
    BoundExpression,
    ColumnReference,
    Constant,
    Parameter,
    find_column_indices,
)
from dmxlite.expressions.calls import FunctionCall, reads_model
from dmxlite.expressions.comparisons import Comparison, Like
from dmxlite.expressions.logic import Connective, IsNull, Not, conjoin_conditions, get_conjuncts
from dmxlite.planner import plan as p
from dmxlite.planner.sources import ExternalSource
from dmxlite.syntax import nodes as n
lazy from dmxlite.planner.relational_plan import Join


def optimize_plan(plan: p.QueryNode) -> p.QueryNode:
    return prune_columns(_push_down_operators(plan), set(range(len(plan.schema))))


def _push_down_operators(node: p.QueryNode) -> p.QueryNode:
    if not isinstance(node, p.UnaryNode):
        return node
    child = _push_down_operators(node.child)
    match node, child:
        case p.Filter(predicate=predicate), p.Scan(predicate=None):
            assert isinstance(child, p.Scan)
            return replace(child, predicate=predicate)
        case p.Filter(predicate=predicate), p.PredictionJoin(child=p.Scan() as scan) as join:
            pushed, remaining = _split_predicate(predicate, _find_numeric_columns(scan))
            child = replace(join, child=replace(scan, predicate=pushed))
            return p.Filter(child, remaining) if remaining else child
        case p.Limit(row_count=limit), p.Sort(child=sort_input) as sort:
            if isinstance(sort_input, p.Distinct):
                sort_input = replace(sort_input, sort_keys=sort.keys, limit=limit)
            return replace(sort, child=sort_input, limit=limit)
    return node if child is node.child else replace(node, child=child)


def _split_predicate(
    predicate: BoundExpression, numeric_columns: Collection[int]
) -> tuple[BoundExpression | None, BoundExpression | None]:
    """Return the conjuncts to evaluate before scoring, and those to evaluate after it.

    AND short-circuits, so a conjunct that can fail must see the rows that it would have seen. That holds
    only if no prediction precedes it; otherwise nothing moves.
    """
    conjuncts = get_conjuncts(predicate)
    first_prediction = next(
        (index for index, conjunct in enumerate(conjuncts) if reads_model(conjunct)), None
    )
    if first_prediction is None:
        return predicate, None
    if not all(_is_infallible(conjunct, numeric_columns) for conjunct in conjuncts[first_prediction:]):
        return None, predicate
    pushed = [conjunct for conjunct in conjuncts if not reads_model(conjunct)]
    return conjoin_conditions(pushed), conjoin_conditions(list(filter(reads_model, conjuncts)))


def _find_numeric_columns(scan: p.Scan) -> set[int]:
    """Return the columns whose text is parsed as numbers when it is read, because the model declares so."""
    if not isinstance(scan.source, ExternalSource) or isinstance(scan.source.syntax, n.Values):
        return set()
    return {
        index
        for index, request in scan.typed_requests.items()
        if request.type in (DataType.LONG, DataType.DOUBLE)
    }


def _is_infallible(condition: BoundExpression, numeric_columns: Collection[int]) -> bool:
    """Return True only if no row's values can make `condition` raise. Type errors need no row."""
    if isinstance(condition, Connective | Not):
        return all(_is_infallible(operand, numeric_columns) for operand in condition.operands)
    if not isinstance(condition, Comparison | Like | IsNull):
        return False
    value, *others = condition.operands
    if isinstance(value, ColumnReference):
        is_numeric = value.index in numeric_columns
    elif isinstance(value, FunctionCall) and value.reads_model and _are_constant(value.operands):
        is_numeric = value.is_numeric
    else:
        return False
    # Comparing text with a number parses the text, which can fail.
    are_strings = all(isinstance(other, Constant) and isinstance(other.value, str) for other in others)
    return are_strings or (is_numeric and _are_constant(others))


def _are_constant(expressions: Sequence[BoundExpression]) -> bool:
    return all(isinstance(expression, Constant | Parameter) for expression in expressions)


def prune_columns(node: p.QueryNode, required: Set[int]) -> p.QueryNode:
    """Return `node` with scans that read only what its `required` output columns depend on."""
    match node:
        case p.Scan():
            return _prune_scan(node, required)
        case p.ModelJoin(child=p.Scan() as scan):
            return replace(node, child=_prune_scan(scan, required))
        case p.Project():
            required = find_column_indices(node.expressions)
        case p.Aggregate():
            required = find_column_indices(node.aggregation.inputs)
        case p.Filter():
            required = required | find_column_indices([node.predicate])
        case p.UnaryNode():
            required = set(range(len(node.child.schema)))
        case p.ModelJoin():
            return node
        case Join():
            return _prune_join(node, required)
        case _:
            return node
    return replace(node, child=prune_columns(node.child, required))


def _prune_scan(scan: p.Scan, required: Set[int]) -> p.Scan:
    required = required | find_column_indices([scan.predicate] if scan.predicate else [])
    return replace(scan, column_indices=tuple(sorted(required)))


def _prune_join(join: Join, required: Set[int]) -> Join:
    key_operands = [operand for key in join.keys for operand in (key.probe, key.build)]
    required = required | find_column_indices([*key_operands, *([join.residual] if join.residual else [])])
    left_width = len(join.left.schema)
    return replace(
        join,
        left=prune_columns(join.left, {index for index in required if index < left_width}),
        right=prune_columns(join.right, {index - left_width for index in required if index >= left_width}),
        column_indices=tuple(sorted(required)),
    )
