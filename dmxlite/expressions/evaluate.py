"""Evaluates a bound expression to a column with one value per row of a scope."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from dmxlite.common.arrays import Ints, Mask, is_table, to_mask
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import (
    TEXT,
    VARIANT,
    RowError,
    build_array,
    convert,
    get_data_type,
    try_convert,
)
from dmxlite.common.errors import DataError, Error, ProgrammingError
from dmxlite.common.time_zones import align_dates, find_time_zone
from dmxlite.expressions.bound import BoundExpression, Constant, Parameter
from dmxlite.expressions.scope import Scope, Variables, create_constant_scope


def evaluate(expression: BoundExpression, scope: Scope) -> pa.Array:
    """Return the values of `expression`. Errors get its span, and the row number where it is known."""
    try:
        return expression.compute(scope)
    except RowError as error:
        message = ": ".join(filter(None, (scope.describe_row(error.position), error.message)))
        raise DataError(message, error.span or expression.span, error.hint) from None
    except Error as error:
        error.span = error.span or expression.span
        raise
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise DataError(f"cannot compute this expression: {error}", expression.span) from None


def evaluate_scalar(expression: BoundExpression, scope: Scope) -> pa.Array:
    """Return the values of `expression`, which must not be a nested table."""
    values = evaluate(expression, scope)
    if is_table(values.type):
        raise ProgrammingError(
            "this is a table, where one value is needed", expression.span, "read it with a nested SELECT"
        )
    return values


def evaluate_as(expression: BoundExpression, scope: Scope, type: DataType) -> pa.Array:
    """Return the values converted to `type`. A failed conversion raises, or is NULL for a variant."""
    values = evaluate_scalar(expression, scope)
    try:
        return try_convert(values, type) if values.type == VARIANT else convert(values, type)
    except Error as error:
        error.span = expression.span
        raise


def evaluate_condition(expression: BoundExpression, scope: Scope) -> pa.Array:
    """Return the values as nullable Booleans. A number is true unless it is 0."""
    values = evaluate_scalar(expression, scope)
    type = get_data_type(values.type)
    if type in (DataType.TEXT, DataType.DATE):
        raise ProgrammingError(
            f"this is a {type}, where a condition is needed", expression.span, "compare it"
        )
    return values if type is DataType.BOOLEAN else values.cast(pa.float64(), safe=False).cast(pa.bool_())


def evaluate_predicate(expression: BoundExpression, scope: Scope) -> Mask:
    """Return where the condition is true, shape (n_rows,). NULL counts as false."""
    return to_mask(evaluate_condition(expression, scope))


def find_matching_rows(predicate: BoundExpression, scope: Scope) -> Ints | None:
    """Return the indices of the rows that satisfy `predicate`, or None if all do."""
    indices = np.flatnonzero(evaluate_predicate(predicate, scope))
    return None if len(indices) == scope.size else indices


def compute_constant(expression: BoundExpression, variables: Variables, type: DataType | None = None) -> Any:
    """Return the Python value of an expression that references no column, converted to `type` if given."""
    if type is None and isinstance(expression, Constant | Parameter):
        return expression.get_value(variables)
    scope = create_constant_scope(variables)
    return (evaluate(expression, scope) if type is None else evaluate_as(expression, scope, type))[0].as_py()


def compute_integer(
    expression: BoundExpression, variables: Variables, parameter_name: str, min_value: int = 0
) -> int:
    value = compute_constant(expression, variables, DataType.LONG)
    if value is None or value < min_value:
        raise ProgrammingError(
            f"{parameter_name} must be an integer >= {min_value}, got {'NULL' if value is None else value}",
            expression.span,
        )
    return int(value)


def align_current_time(
    expressions: Sequence[BoundExpression], arrays: list[pa.Array], scope: Scope
) -> list[pa.Array]:
    """Return `arrays`, the values of `expressions`, with Now() and Date() read in their time zone."""
    if (time_zone := find_time_zone(arrays)) is None:
        return arrays
    return [
        evaluate_scalar(expression, scope.in_time_zone(time_zone)) if expression.reads_clock else array
        for expression, array in zip(expressions, arrays, strict=True)
    ]


def unify_types(arrays: Sequence[pa.Array]) -> list[pa.Array]:
    """Return `arrays` cast to one type that holds all their values."""
    types = {array.type for array in arrays} - {pa.null()}
    if len(types) <= 1:
        return [array.cast(next(iter(types), pa.null())) for array in arrays]
    data_types = {get_data_type(type) for type in types}
    if None in data_types:
        raise ProgrammingError("these values have types that do not mix")
    if DataType.TEXT in data_types or (DataType.DATE in data_types and len(data_types) > 1):
        target = (
            VARIANT
            if VARIANT in types or DataType.LONG in data_types or DataType.DOUBLE in data_types
            else TEXT
        )
        return [convert(array, DataType.TEXT).cast(target) for array in arrays]
    if DataType.DATE in data_types:
        return align_dates(arrays)
    common_type = DataType.DOUBLE if DataType.DOUBLE in data_types else DataType.LONG
    return [convert(array, common_type) for array in arrays]


def repeat_value(value: Any, size: int) -> pa.Array:
    array = build_array([value])
    return array if size == 1 else pa.repeat(array[0], size)
