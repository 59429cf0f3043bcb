"""Arithmetic and comparison, with SQL Server's result types and case-insensitive collation."""

import re
from collections.abc import Sequence
from functools import partial

from dmxlite.common.errors import ProgrammingError
from dmxlite.common.like_patterns import is_well_formed, translate_like_pattern
from dmxlite.io.tsql.conversions import (
    DAY_ZERO,
    build_error_guard,
    coerce,
    from_unscaled_integer,
    guard_date_range,
    to_unscaled_integer,
)
from dmxlite.io.tsql.errors import raise_unsupported
from dmxlite.io.tsql.operands import bind_operands
from dmxlite.io.tsql.time_zones import from_local_time
from dmxlite.io.tsql.types import (
    BIGINT,
    BIT,
    DATETIME2,
    FILE_DECIMAL,
    NULL,
    NUMERIC_KINDS,
    Kind,
    Type,
    Value,
    build_decimal_type,
    find_common_type,
    widen_decimal,
)

_MAX_RELATIVE_ERROR = 2.0**-51  # half an ulp from each operand and from the operation
# SQL Server sorts all punctuation before digits, so the sort key prefixes these characters with a slash.
_PUNCTUATION_ABOVE_DIGITS = r"[/:-@\[-`{-~]"


def build_equality_key(value: Value) -> str:
    """Return SQL that is equal where SQL Server's values are: text ignores case and trailing spaces."""
    return f"lower(nfc_normalize(rtrim({value.sql}, ' ')))" if value.kind is Kind.TEXT else value.sql


def build_sort_key(value: Value) -> str:
    """Return SQL that sorts in the collation order of `value`. Accents only break ties."""
    key = build_equality_key(value)
    primary_key = rf"regexp_replace(strip_accents({key}), '{_PUNCTUATION_ABOVE_DIGITS}', '/\0', 'g')"
    return f"({primary_key} || chr(1) || {key})" if value.kind is Kind.TEXT else key


def build_group_output(key: Value) -> Value:
    """Return the selected value of a GROUP BY `key`: for text, the first spelling in the group."""
    return Value(f"first({key.sql})", key.type) if key.kind is Kind.TEXT else key


def unify_types(values: Sequence[Value]) -> list[Value]:
    """Convert `values` to their common type."""
    result_type = find_common_type(value.type for value in values)
    return [coerce(value, result_type) for value in values]


def build_comparison_keys(operator: str, values: Sequence[Value]) -> list[str]:
    """Return for each of `values` the SQL to which the comparison `operator` is applied."""
    build_key = build_equality_key if operator in ("=", "<>") else build_sort_key
    if any(value.sql.lower() in ("'true'", "'false'") for value in values):
        values = [_convert_to_bit(value) if value.type == BIGINT else value for value in values]
    kinds = {value.kind for value in values}
    if kinds <= {Kind.INT, Kind.DECIMAL, Kind.MONEY}:  # exact as they are; a common type might round
        return [value.sql for value in values]
    return [build_key(value) for value in unify_types(values)]


def _convert_to_bit(value: Value) -> Value:
    """A file stores a bit column as 0 and 1, which are read as bigint."""
    message = "an integer column compared with 'True' or 'False' must contain only 0 and 1"
    return Value(build_error_guard(f"{value.sql} NOT IN (0, 1)", message, f"{value.sql} = 1"), BIT)


def build_comparison(operator: str, left: Value, right: Value) -> str:
    return "(" + f" {operator} ".join(build_comparison_keys(operator, [left, right])) + ")"


def guard_finite(sql: str) -> str:
    return build_error_guard(f"NOT isfinite({sql})", "an invalid floating point operation occurred", sql)


def remove_binary_error(result: Value, *addends: Value) -> Value:
    """Round a FILE_DECIMAL `result` to 14 digits where it differs from that by floating-point error only.

    The error of a sum is relative to its `addends`; that of a product or a quotient, to `result` itself.
    """

    def round_result(value: Value, *operands: Value) -> Value:
        magnitude = f"greatest({', '.join(f'abs({operand.sql})' for operand in (value, *operands))})"
        exponent = f"TRY_CAST(floor(log10(greatest({magnitude}, 1e-200))) AS INTEGER)"
        rounded = f"round({value.sql}, 13 - {exponent})"
        is_close = f"abs({rounded} - {value.sql}) <= {_MAX_RELATIVE_ERROR} * {magnitude}"
        return Value(f"CASE WHEN {is_close} THEN {rounded} + 0 ELSE {value.sql} END", FILE_DECIMAL)

    return bind_operands(round_result, result, *addends) if result.type == FILE_DECIMAL else result


def build_arithmetic(operator: str, left: Value, right: Value) -> Value:
    return bind_operands(partial(_apply_operator, operator), left, right)


def _apply_operator(operator: str, left: Value, right: Value) -> Value:
    result_type = find_common_type([left.type, right.type])
    kind = result_type.kind
    if Kind.NULL in (left.kind, right.kind):
        return Value(f"CASE WHEN {left.sql} IS NULL AND {right.sql} IS NULL THEN NULL END", NULL)
    if kind is Kind.TEXT and operator == "+":
        length = result_type.digits and left.type.digits + right.type.digits
        return Value(f"({left.sql} || {right.sql})", result_type._replace(digits=length))
    if kind is Kind.DATETIME and operator in "+-":
        return _add_days(operator, left, right, result_type)
    if operator in "&|^" and kind in (Kind.BIT, Kind.INT):
        return _apply_bitwise_operator(operator, left, right, result_type)
    if kind not in NUMERIC_KINDS or operator in "&|^" or (operator, kind) == ("%", Kind.FLOAT):
        hint = "use DATEADD or DATEDIFF" if kind is Kind.DATE else "convert the operands with CAST"
        raise ProgrammingError(f"{operator} does not apply to {left.type} and {right.type}", hint=hint)
    if kind in (Kind.MONEY, Kind.DECIMAL):
        left, right = (coerce(side, result_type) if side.kind <= Kind.BIT else side for side in (left, right))
        if kind is Kind.DECIMAL:
            result_type = _get_decimal_result_type(operator, left.type, right.type)
        return _apply_decimal_operator(operator, left, right, result_type)
    left, right = coerce(left, result_type), coerce(right, result_type)
    right_sql = _guard_divisor(right.sql) if operator in "/%" else right.sql
    duckdb_operator = "//" if (operator, kind) == ("/", Kind.INT) else operator
    addends = (left, right) if operator in "+-" else ()
    return remove_binary_error(Value(f"({left.sql} {duckdb_operator} {right_sql})", result_type), *addends)


def _add_days(operator: str, left: Value, right: Value, result_type: Type) -> Value:
    """Add or subtract datetimes. SQL Server treats `right` as the number of days since 1900-01-01."""
    left_sql, right_sql = (coerce(operand, DATETIME2).sql for operand in (left, right))
    interval = f"to_microseconds(epoch_us({right_sql}) - epoch_us({DAY_ZERO}))"
    return from_local_time(guard_date_range(f"({left_sql} {operator} {interval})"), result_type)


def _apply_bitwise_operator(operator: str, left: Value, right: Value, result_type: Type) -> Value:
    first, second = (f"CAST({coerce(operand, result_type).sql} AS BIGINT)" for operand in (left, right))
    bits = f"xor({first}, {second})" if operator == "^" else f"{first} {operator} {second}"
    return Value(f"CAST({bits} AS {result_type.duckdb_type})", result_type)


def _guard_divisor(sql: str) -> str:
    return build_error_guard(f"{sql} = 0", "division by zero", sql)


def _get_decimal_result_type(operator: str, left: Type, right: Type) -> Type:
    if operator == "*":
        return build_decimal_type(left.digits + right.digits + 1, left.scale + right.scale)
    if operator == "/":
        scale = max(6, left.scale + right.digits + 1)
        return build_decimal_type(left.digits - left.scale + right.scale + scale, scale)
    if operator == "%":
        scale = max(left.scale, right.scale)
        return build_decimal_type(min(left.digits - left.scale, right.digits - right.scale) + scale, scale)
    return widen_decimal(left, right, carry=1)


def _apply_decimal_operator(operator: str, left: Value, right: Value, result_type: Type) -> Value:
    if operator == "/":
        return divide_decimals(left, right, result_type)
    first, second = (f"CAST({operand.sql} AS DECIMAL(38, {operand.type.scale}))" for operand in (left, right))
    if operator == "%":
        second = _guard_divisor(second)
    return Value(f"CAST({first} {operator} {second} AS {result_type.duckdb_type})", result_type)


def divide_decimals(left: Value, right: Value, result_type: Type) -> Value:
    """Divide exactly and truncate at the result's scale, as SQL Server does; DuckDB would use floats."""
    shift = result_type.scale - left.type.scale + right.type.scale
    dividend, divisor = _shift_digits(left, max(0, shift)), _shift_digits(right, max(0, -shift))
    return Value(
        from_unscaled_integer(f"{dividend} // {_guard_divisor(divisor)}", result_type.scale), result_type
    )


def _shift_digits(value: Value, exponent: int) -> str:
    """Return SQL for the unscaled integer of `value` times 10^`exponent`."""
    return f"({to_unscaled_integer(value.sql, value.type.scale)} * CAST('{10**exponent}' AS HUGEINT))"


def translate_pattern(pattern: str, escape: str = "") -> str:
    """Return the regular expression, without anchors or flags, for a LIKE or PATINDEX `pattern`."""
    if not is_well_formed(pattern, escape):
        raise_unsupported(f"the pattern '{pattern}'", "write [[] for a bracket")
    return translate_like_pattern(pattern, escape, _translate_collation_range)


def _translate_collation_range(first: str, last: str) -> str:
    low, high = first.lower(), last.lower()
    if not re.fullmatch(r"[a-z]{2}|[0-9]{2}", low + high) or low > high:
        raise_unsupported(f"the range [{first}-{last}] in a pattern", "use a range of letters or of digits")
    # A range follows the sort order, in which é lies between e and f.
    return f"{low}-{high}" + "".join(
        accented for base_letter, accented in _ACCENTED_LETTERS.items() if low <= base_letter < high
    )


_ACCENTED_LETTERS = {
    "a": "àáâãäå",
    "c": "ç",
    "e": "èéêë",
    "i": "ìíîï",
    "n": "ñ",
    "o": "òóôõöø",
    "s": "š",
    "u": "ùúûü",
    "y": "ýÿ",
}
