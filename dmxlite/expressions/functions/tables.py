"""The Top* and Bottom* functions, which keep the highest or lowest ranked rows of a nested table."""

from functools import partial

import numpy as np
import pyarrow as pa

from dmxlite.common.arrays import (
    Floats,
    Ints,
    nest,
    offsets_to_local_indices,
    parent_indices_to_offsets,
    to_numpy,
    unnest,
)
from dmxlite.common.columns import DataType
from dmxlite.expressions.bound import BoundExpression
from dmxlite.expressions.calls import (
    CallSite,
    FunctionCall,
    register_binder,
)
from dmxlite.expressions.evaluate import (
    evaluate,
    evaluate_as,
    evaluate_scalar,
)
from dmxlite.expressions.functions.association import push_down_top_count
from dmxlite.expressions.namespaces import TableNamespace
from dmxlite.expressions.nested import enter_table
from dmxlite.expressions.ordering import compute_sort_order
from dmxlite.expressions.schema import get_table_schema
from dmxlite.expressions.scope import Scope

# Sums of probabilities fall short of their exact value by rounding.
_TOLERANCE = 1e-12


def _compute_prefix_sums(values: Floats, offsets: Ints) -> Floats:
    """Return the inclusive prefix sums within each table. One global cumsum would lose precision."""
    totals, local_indices, step = values.copy(), offsets_to_local_indices(offsets), 1
    while step <= local_indices.max(initial=0):
        indices = np.flatnonzero(local_indices >= step)
        totals[indices] += totals[indices - step]
        step *= 2
    return totals


def _bind_ranked_rows(descending: bool, measure: str, site: CallSite) -> BoundExpression:
    is_count, usage = measure == "Count", site.usage
    table = site.scope.bind(push_down_top_count(site) if descending and is_count else site.arguments[0])
    if (schema := get_table_schema(table.schema)) is None:
        raise usage.create_error("needs a table here", table)
    rank = site.scope.enter_namespace(TableNamespace(schema, "the table")).bind(site.arguments[1])
    threshold = site.bind_argument(2)

    def compute(scope: Scope) -> pa.Array:
        tables = evaluate(table, scope)
        inner, parent_indices, offsets = enter_table(tables, scope)
        ranks = evaluate_scalar(rank, inner) if is_count else evaluate_as(rank, inner, DataType.DOUBLE)
        order = compute_sort_order([(pa.array(parent_indices), False), (ranks, descending)], inner.size)
        thresholds = to_numpy(
            evaluate_as(threshold, scope, DataType.LONG if is_count else DataType.DOUBLE).fill_null(0)
        )
        if (measure != "Sum" and (thresholds < 0).any()) or (
            measure == "Percent" and (thresholds > 100).any()
        ):
            raise usage.create_error(f"needs {'0 or more' if is_count else '0 to 100'} here", threshold)
        if is_count:
            is_selected = offsets_to_local_indices(offsets) < thresholds[parent_indices]
        else:
            amounts = to_numpy(ranks.fill_null(0.0))[order]
            if measure == "Percent":
                thresholds = thresholds / 100 * np.bincount(parent_indices, amounts, scope.size)
            thresholds = thresholds[parent_indices]
            reached = _compute_prefix_sums(amounts, offsets) >= thresholds - _TOLERANCE * np.abs(thresholds)
            is_selected = (_compute_prefix_sums(reached * 1.0, offsets) - reached == 0) & (thresholds != 0)
        rows = unnest(tables)[1].take(order[is_selected])
        return nest(
            parent_indices_to_offsets(parent_indices[is_selected], scope.size),
            rows.columns,
            list(rows.schema),
        )

    return FunctionCall(
        site.node, compute, operands=(table, threshold), nested_operands=(rank,), schema=schema
    )


for _prefix, _direction in (("Top", "descending"), ("Bottom", "ascending")):
    for _measure, _argument, _summary in (
        ("Count", "n", "the first n rows."),
        ("Sum", "total", "the fewest rows whose ranks add up to the total."),
        ("Percent", "percent", "the fewest rows whose ranks add up to that share of all."),
    ):
        register_binder(
            f"{_prefix}{_measure}(table, rank, {_argument})",
            f"In {_direction} rank, {_summary}",
            3,
            3,
            returns_table=True,
        )(partial(_bind_ranked_rows, _prefix == "Top", _measure))
