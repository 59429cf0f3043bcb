"""Arithmetic on numbers and dates, and text concatenation."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.arrays import to_mask, to_numpy
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import (
    ARROW_TYPES,
    TEXT,
    VARIANT,
    RowError,
    convert,
    from_numbers,
    get_data_type,
    to_numbers,
    try_convert,
)
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.time_zones import align_dates, find_time_zone, localize
from dmxlite.expressions.bound import BoundExpression
from dmxlite.expressions.evaluate import (
    align_current_time,
    evaluate_scalar,
)
from dmxlite.expressions.scope import Scope

LONG, DOUBLE, DATE, BOOLEAN = DataType.LONG, DataType.DOUBLE, DataType.DATE, DataType.BOOLEAN

_ARITHMETIC = {"+": "add_checked", "-": "subtract_checked", "*": "multiply_checked"}


@dataclass(frozen=True, eq=False, repr=False)
class Arithmetic(BoundExpression):
    """Operands combined from left to right by `operators`."""

    operators: tuple[str, ...]

    def compute(self, scope: Scope) -> pa.Array:
        arrays = [evaluate_scalar(operand, scope) for operand in self.operands]
        result, *others = align_current_time(self.operands, arrays, scope)
        for operator, operand in zip(self.operators, others, strict=True):
            result = _apply_operator(operator, result, operand)
        return result


def _apply_operator(operator: str, left: pa.Array, right: pa.Array) -> pa.Array:
    data_types = get_data_type(left.type), get_data_type(right.type)
    if pa.null() in (left.type, right.type):
        return pa.nulls(len(left))
    if operator == "+" and set(data_types) == {DataType.TEXT} and TEXT in (left.type, right.type):
        return pc.binary_join_element_wise(left.cast(TEXT), right.cast(TEXT), "")
    if DATE in data_types:
        return _apply_date_operator(operator, left, right)
    type = LONG if set(data_types) <= {LONG, BOOLEAN} and operator != "/" else DOUBLE
    left, right = (
        (try_convert if array.type == VARIANT else convert)(array, type) for array in (left, right)
    )
    if operator == "%":
        return _compute_remainder(left, right)
    try:
        if operator == "/":
            result = pc.divide(left, pc.if_else(pc.equal(right, 0.0), None, right))
        else:
            result = pc.call_function(_ARITHMETIC[operator], [left, right])
    except pa.ArrowInvalid:
        index = _find_overflow(operator, left, right)
        operation = f"{left[index]} {operator} {right[index]}"
        raise RowError(index, f"{operation} is too large for a LONG", "multiply by 1.0 first") from None
    if type is DOUBLE and (is_infinite := pc.is_inf(result)).true_count:
        raise RowError(int(to_mask(is_infinite).argmax()), "the result is too large for a DOUBLE")
    return result


def _compute_remainder(dividends: pa.Array, divisors: pa.Array) -> pa.Array:
    """As in SQL, the sign is the dividend's. A zero divisor gives NULL, as it does for `/`."""
    divisors = pc.if_else(pc.equal(divisors, 0), None, divisors)
    is_null = to_mask(pc.or_(dividends.is_null(), divisors.is_null()))
    remainders = np.fmod(to_numpy(dividends.fill_null(0)), to_numpy(divisors.fill_null(1)))
    return pa.array(remainders + 0, mask=is_null)  # adding 0 turns -0.0 into 0.0


def _find_overflow(operator: str, left: pa.Array, right: pa.Array) -> int:
    """Return the first index at which the LONG operation overflows."""
    exact = pc.call_function(
        _ARITHMETIC[operator], [array.cast(pa.decimal256(19)) for array in (left, right)]
    )
    return int(to_mask(pc.not_equal(exact.cast(pa.int64(), safe=False), exact)).argmax())


def _apply_date_operator(operator: str, left: pa.Array, right: pa.Array) -> pa.Array:
    """A date plus or minus days is a date, and a date minus a date is days."""
    are_dates = tuple(get_data_type(array.type) is DATE for array in (left, right))
    if (operator, are_dates) not in (
        ("+", (True, False)),
        ("+", (False, True)),
        ("-", (True, False)),
        ("-", (True, True)),
    ):
        raise ProgrammingError(f"dates do not take {operator} in this way", hint="use DateAdd or DateDiff")
    time_zone = find_time_zone([left, right])
    if all(are_dates):
        left, right = (array.cast(ARROW_TYPES[DATE]) for array in align_dates([left, right]))  # UTC if zoned
    left_days, right_days = (
        to_numbers(convert(array, DATE if is_date else DOUBLE))
        for array, is_date in zip((left, right), are_dates, strict=True)
    )
    days = left_days + right_days if operator == "+" else left_days - right_days
    return from_numbers(days, DOUBLE) if all(are_dates) else localize(from_numbers(days, DATE), time_zone)
