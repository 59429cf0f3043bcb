"""Two-phase hash aggregation: partial aggregates per batch, and then their merge."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.arrays import Ints, find_first_indices, to_mask, to_numpy
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import VARIANT, convert, get_data_type, try_convert
from dmxlite.common.errors import DataError, ProgrammingError, attach_span
from dmxlite.expressions.bound import BoundExpression
from dmxlite.expressions.evaluate import compute_constant, evaluate
from dmxlite.expressions.ordering import compute_group_ids, compute_sort_order
from dmxlite.expressions.rows import Rows
from dmxlite.expressions.schema import Schema, create_schema
from dmxlite.expressions.scope import RowBatch, Scope, Variables
from dmxlite.expressions.statistics import compute_quantiles, compute_variances
from dmxlite.syntax import nodes as n

# The numerator and denominator of AVG. They cannot clash with a function name, which is lower case.
DOUBLE_SUM, NUMERIC_COUNT = "SUM", "COUNT"
GROUPED_QUERY = "the grouped query"
# These are computed from all values of a group at once.
HOLISTIC_AGGREGATES = frozenset(["stdev", "var", "median", "quantile"])


class AggregateCall(NamedTuple):
    syntax: n.Function
    argument: BoundExpression
    fraction: BoundExpression | None = None  # of QUANTILE

    @property
    def function(self) -> str:
        return self.syntax.name.key


@dataclass(frozen=True, eq=False, repr=False)
class Aggregation:
    """GROUP BY. The output has a column per key and then one per aggregate, and never merges parents."""

    keys: tuple[BoundExpression, ...]
    aggregates: tuple[AggregateCall, ...]

    @property
    def schema(self) -> Schema:
        return create_schema(
            *(f"key {index}" for index in range(len(self.keys))),
            *(f"aggregate {index}" for index in range(len(self.aggregates))),
        )

    @property
    def inputs(self) -> tuple[BoundExpression, ...]:
        """The expressions that are evaluated per input row."""
        return *self.keys, *(aggregate.argument for aggregate in self.aggregates)

    @property
    def _is_decomposable(self) -> bool:
        return not any(
            aggregate.syntax.distinct or aggregate.function in HOLISTIC_AGGREGATES
            for aggregate in self.aggregates
        )

    def aggregate_batch(self, scope: Scope, parent_indices: Ints, parent_count: int = 1) -> Rows:
        """Return a row per group of the batch, or every row if an aggregate is DISTINCT or holistic."""
        rows = Rows([evaluate(expression, scope) for expression in self.inputs], parent_indices)
        if not self._is_decomposable:
            return rows
        functions = [aggregate.function for aggregate in self.aggregates]
        return self._group_rows(rows, parent_count, functions, scope.variables)

    def merge_batches(self, rows: Rows, variables: Variables, parent_count: int = 1) -> tuple[Scope, Ints]:
        """Return the groups and their parent indices, from the concatenated results of `aggregate_batch`."""
        functions = [aggregate.function for aggregate in self.aggregates]
        if self._is_decomposable:
            functions = ["sum" if name in ("count", NUMERIC_COUNT) else name for name in functions]
        groups = self._group_rows(rows, parent_count, functions, variables)
        return Scope(RowBatch(groups.columns, groups.size, GROUPED_QUERY), variables), groups.parent_indices

    def _group_rows(self, rows: Rows, parent_count: int, functions: list[str], variables: Variables) -> Rows:
        """Without keys, each parent is one group, even if it has no row."""
        columns, arguments = rows.columns[: len(self.keys)], rows.columns[len(self.keys) :]
        group_ids = rows.parent_indices
        group_parents: Ints = np.arange(parent_count)
        if columns:
            with attach_span(self.keys[0].span):
                group_ids = compute_group_ids([*rows.get_parent_key(parent_count), *columns], rows.size)
            columns, group_parents = Rows(columns, rows.parent_indices).take(find_first_indices(group_ids))
        for (call, _, fraction_expression), function, values in zip(
            self.aggregates, functions, arguments, strict=True
        ):
            with attach_span(call.span):
                fraction = evaluate_fraction(fraction_expression, variables)
                columns.append(
                    _compute_aggregate(
                        function, call.distinct, values, group_ids, len(group_parents), fraction
                    )
                )
        return Rows(columns, group_parents)


def evaluate_fraction(expression: BoundExpression | None, variables: Variables) -> float:
    """Return the second argument of QUANTILE, or without one the median's 0.5."""
    if expression is None:
        return 0.5
    fraction: float | None = compute_constant(expression, variables, DataType.DOUBLE)
    if fraction is None or not 0 <= fraction <= 1:
        value_text = "NULL" if fraction is None else f"{fraction:g}"
        raise ProgrammingError(f"QUANTILE's fraction must be from 0 to 1, got {value_text}", expression.span)
    return fraction


def _compute_aggregate(
    function: str, distinct: bool, values: pa.Array, group_ids: Ints, group_count: int, fraction: float = 0.5
) -> pa.Array:
    if function in HOLISTIC_AGGREGATES:
        values = to_summable(values, keep_integers=False, subject=f"{function.upper()} needs")
    if function in ("sum", DOUBLE_SUM, NUMERIC_COUNT):
        values = to_summable(values, keep_integers=function != DOUBLE_SUM)
    if values.null_count:
        group_ids, values = group_ids[to_mask(values.is_valid())], values.drop_null()
    if distinct:
        first_indices = find_first_indices(compute_group_ids([pa.array(group_ids), values], len(group_ids)))
        group_ids, values = group_ids[first_indices], values.take(first_indices)
    counts = np.bincount(group_ids, minlength=group_count)
    if function in ("count", NUMERIC_COUNT):
        return pa.array(counts, pa.int64())
    if function in ("median", "quantile"):
        return compute_quantiles(to_numpy(values), group_ids, counts, fraction)
    if function in ("var", "stdev"):
        variances = compute_variances(to_numpy(values), group_ids, counts)
        return variances if function == "var" else pc.sqrt(variances)
    if function in ("min", "max"):
        return _find_extremes(values, group_ids, counts, function == "max")
    totals = np.bincount(group_ids, to_numpy(values), group_count).astype(np.float64)
    if values.type == pa.float64():
        return pa.array(totals, mask=counts == 0)
    exact = np.zeros(group_count, np.int64)
    np.add.at(exact, group_ids, to_numpy(values))
    # An overflow wraps around by a multiple of 2^64, far more than the rounding error of `totals`.
    if len(overflows := np.flatnonzero(np.abs(totals - exact) >= 2.0**63)):
        raise DataError(
            f"the sum, about {totals[overflows[0]]:.3g}, is too large for a LONG",
            hint="multiply the values by 1.0",
        )
    return pa.array(exact, mask=counts == 0)


def to_summable(values: pa.Array, keep_integers: bool, subject: str = "SUM and AVG need") -> pa.Array:
    type = get_data_type(values.type)
    if values.type == VARIANT:
        return try_convert(values, DataType.DOUBLE)
    if type is DataType.DATE or pa.types.is_nested(values.type):
        raise ProgrammingError(f"{subject} numbers")
    return convert(
        values,
        DataType.LONG if keep_integers and type in (DataType.LONG, DataType.BOOLEAN) else DataType.DOUBLE,
    )


def _find_extremes(values: pa.Array, group_ids: Ints, counts: Ints, is_maximum: bool) -> pa.Array:
    extreme_indices = np.zeros(len(counts), np.int64)
    if len(values) and (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
        numbers = to_numpy(values)
        extremes = np.full(len(counts), numbers.min() if is_maximum else numbers.max())
        (np.maximum if is_maximum else np.minimum).at(extremes, group_ids, numbers)
        return pa.array(extremes, mask=counts == 0)
    order = compute_sort_order([(values, is_maximum)], len(values))
    present_groups, first_indices = np.unique(group_ids[order], return_index=True)
    extreme_indices[present_groups] = order[first_indices]
    return values.take(pa.array(extreme_indices, mask=counts == 0))
