"""Comparisons, IN, BETWEEN and LIKE, with DMX's implicit conversions between text and numbers."""

from dataclasses import dataclass
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.columns import DataType
from dmxlite.common.conversions import (
    TEXT,
    VARIANT,
    convert,
    exceeds_double_precision,
    get_data_type,
    normalize_nfc,
    to_comparison_keys,
    try_convert,
)
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.like_patterns import build_like_regex
from dmxlite.common.time_zones import align_dates
from dmxlite.expressions.bound import BoundExpression, Constant, Parameter
from dmxlite.expressions.evaluate import (
    align_current_time,
    compute_constant,
    evaluate_as,
    evaluate_scalar,
)
from dmxlite.expressions.scope import Scope, create_constant_scope
lazy from dmxlite.expressions.amounts import parse_amounts

LONG, DOUBLE, DATE, BOOLEAN = DataType.LONG, DataType.DOUBLE, DataType.DATE, DataType.BOOLEAN

_COMPARISONS = {
    "=": "equal",
    "<>": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(BoundExpression):
    """A binary comparison, IN or BETWEEN of the first operand with the others. See `compare`."""

    operator: str
    is_metadata: bool

    def compute(self, scope: Scope) -> pa.Array:
        first, *rest = self.operands
        arrays = [evaluate_scalar(first, scope)]
        arrays += (evaluate_scalar(operand, _get_operand_scope(operand, scope)) for operand in rest)
        left, *others = align_current_time(self.operands, arrays, scope)
        if self.operator == "IN":
            are_constant = all(isinstance(operand, Constant | Parameter) for operand in rest)
            return _is_in(left, others, are_constant, self.is_metadata)
        if self.operator == "BETWEEN":
            low, high = others
            return pc.and_kleene(
                compare(">=", left, low, self.is_metadata), compare("<=", left, high, self.is_metadata)
            )
        return compare(self.operator, left, others[0], self.is_metadata)


@dataclass(frozen=True, eq=False, repr=False)
class Like(BoundExpression):
    """value LIKE pattern [ESCAPE escape]"""

    escape: BoundExpression | None

    def compute(self, scope: Scope) -> pa.Array:
        value, pattern = self.operands
        text = normalize_nfc(evaluate_as(value, scope, DataType.TEXT))
        escape = compute_constant(self.escape, scope.variables, DataType.TEXT) if self.escape else None
        if self.escape and len(escape or "") != 1:
            raise ProgrammingError("ESCAPE takes one character", self.escape.span)
        patterns = normalize_nfc(evaluate_as(pattern, _get_operand_scope(pattern, scope), DataType.TEXT))
        result = pa.nulls(len(text), pa.bool_())
        for pattern_text in patterns.drop_null().unique().to_pylist():
            matches = pc.match_substring_regex(text, build_like_regex(pattern_text, escape), ignore_case=True)
            if isinstance(pattern, Constant | Parameter):
                return matches
            result = pc.coalesce(result, pc.if_else(pc.equal(patterns, pattern_text), matches, None))
        return result


def _get_operand_scope(operand: BoundExpression, scope: Scope) -> Scope:
    """A constant is evaluated on a single row, so that it is converted once."""
    return create_constant_scope(scope.variables) if isinstance(operand, Constant | Parameter) else scope


def compare(operator: str, left: pa.Array, right: pa.Array, is_metadata: bool) -> pa.Array:
    """Compare elementwise. `right` is as long as `left`, or holds one value that is broadcast.

    Non-numeric text that is compared with a number gives NULL if `is_metadata`, and otherwise an error.
    """

    def apply(a: pa.Array, b: pa.Array) -> pa.Array:
        return pc.call_function(_COMPARISONS[operator], [a, b if len(b) == len(a) else b[0]])

    def compare_as(type: DataType) -> pa.Array:
        return apply(try_convert(left, type), try_convert(right, type))

    if pa.null() in (left.type, right.type):
        return pa.nulls(len(left), pa.bool_())
    data_types = {get_data_type(left.type), get_data_type(right.type)}
    if data_types == {DataType.TEXT}:
        as_text = apply(to_comparison_keys(left), to_comparison_keys(right))
        orders_numbers = VARIANT in (left.type, right.type) and operator not in ("=", "<>")
        if not orders_numbers:
            return as_text
        numbers = try_convert(right, DOUBLE).is_valid()
        return pc.if_else(numbers if len(right) == len(left) else numbers[0], compare_as(DOUBLE), as_text)
    if data_types <= {DATE, DataType.TEXT}:
        return apply(*align_dates([left, right]))
    if data_types <= {BOOLEAN, DataType.TEXT}:
        return compare_as(BOOLEAN)
    _check_numeric_comparison(left, right)
    if left.type == right.type == pa.int64():
        return apply(left, right)
    doubles = [_to_number(array, DOUBLE, is_metadata) for array in (left, right)]
    result = apply(*doubles)
    # Doubles can only misjudge two integers that are both large, as identifiers and node IDs are.
    if all(map(exceeds_double_precision, sorted(doubles, key=len))):
        return pc.coalesce(apply(*(_to_number(array, LONG, is_metadata) for array in (left, right))), result)
    return result


def to_equality_keys(left: pa.Array, right: pa.Array, is_metadata: bool) -> list[tuple[pa.Array, pa.Array]]:
    """Return pairs of hashable keys, all of which are identical exactly where `compare` finds equality."""
    if pa.null() in (left.type, right.type):
        return [(pa.nulls(len(left), pa.int8()), pa.nulls(len(right), pa.int8()))]
    data_types = {get_data_type(left.type), get_data_type(right.type)}
    if data_types == {DataType.TEXT} or left.type == right.type == pa.int64():
        keys = [left, right]
    elif data_types <= {DATE, DataType.TEXT}:
        keys = align_dates([left, right])
    elif data_types <= {BOOLEAN, DataType.TEXT}:
        keys = [try_convert(array, BOOLEAN) for array in (left, right)]
    else:
        _check_numeric_comparison(left, right)
        keys = [_to_number(array, DOUBLE, is_metadata) for array in (left, right)]
    pairs = [(to_comparison_keys(keys[0]), to_comparison_keys(keys[1]))]
    if keys[0].type == pa.float64() and all(map(exceeds_double_precision, keys)):
        integers = [_to_number(array, LONG, is_metadata).fill_null(0) for array in (left, right)]
        pairs.append((integers[0], integers[1]))
    return pairs


def _check_numeric_comparison(left: pa.Array, right: pa.Array) -> None:
    if {get_data_type(left.type), get_data_type(right.type)} & {None, DATE}:
        names = (get_data_type(array.type) or array.type for array in (left, right))
        raise ProgrammingError(
            "cannot compare a {} with a {}".format(*names), hint="write a date as '2024-01-31'"
        )


def _to_number(array: pa.Array, type: DataType, is_metadata: bool) -> pa.Array:
    is_source_text = array.type == TEXT and not is_metadata
    return parse_amounts(array, type) if is_source_text else try_convert(array, type)


def _is_in(values: pa.Array, operands: list[pa.Array], are_constant: bool, is_metadata: bool) -> pa.Array:
    data_type = get_data_type(values.type)
    if data_type and are_constant and {get_data_type(operand.type) for operand in operands} == {data_type}:
        if data_type is DATE:
            values, *operands = align_dates([values, *operands])
            return pc.if_else(values.is_valid(), pc.is_in(values, pa.concat_arrays(operands)), None)
        allowed = to_comparison_keys(convert(pa.concat_arrays(operands), data_type))
        return pc.if_else(
            values.is_valid(), pc.is_in(to_comparison_keys(convert(values, data_type)), allowed), None
        )
    return reduce(pc.or_kleene, (compare("=", values, operand, is_metadata) for operand in operands))
