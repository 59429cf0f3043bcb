"""VBA's and Excel's numeric functions, conversions and tests."""

import re
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy from scipy import special

from dmxlite.common.arrays import Floats, Mask, to_mask, to_numpy
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import VARIANT, RowError, convert, format_value, get_data_type, try_convert
from dmxlite.common.errors import attach_span
from dmxlite.common.time_zones import (
    convert_in_zone,
    format_utc_offset,
    get_time_zone,
    localize,
    parse_utc_offsets,
)
from dmxlite.expressions.bound import BoundExpression, Constant, Parameter
from dmxlite.expressions.calls import (
    EXCEL,
    VBA,
    Call,
    CallSite,
    FunctionCall,
    register_binder,
    register_function,
)
from dmxlite.expressions.evaluate import evaluate_scalar, repeat_value
from dmxlite.expressions.functions.vba import (
    build_domain_error,
    coerce_to_date,
    coerce_to_double,
    coerce_to_long,
    coerce_to_number,
    map_distinct_rows,
    register_arrow_function,
    register_numeric_function,
    register_scalar_function,
)
from dmxlite.syntax import nodes as n

LONG, DOUBLE, TEXT, DATE, BOOLEAN = (DataType(name) for name in ("LONG", "DOUBLE", "TEXT", "DATE", "BOOLEAN"))

_LEADING_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def _apply_preserving_long(kernel: str, values: pa.Array) -> pa.Array:
    """Apply the Arrow function `kernel`. A LONG stays a LONG, and any other type becomes a DOUBLE."""
    if get_data_type(values.type) is not LONG:
        return pc.add(pc.call_function(kernel, [coerce_to_double(values)]), 0.0)
    if kernel != "abs":
        return values
    result = pc.abs(coerce_to_long(values))
    _check_overflow(to_mask(pc.less(result, 0)))
    return result


def _check_overflow(overflows: Mask) -> None:
    if overflows.any():
        raise RowError(int(overflows.argmax()), "the result is too large for a LONG", "multiply by 1.0 first")


def _compute_long_remainder(numbers: pa.Array, divisors: pa.Array) -> pa.Array:
    is_null = to_mask(pc.or_(numbers.is_null(), divisors.is_null()))
    dividend, divisor = (to_numpy(array.fill_null(1)) for array in (numbers, divisors))
    if (is_undefined := (divisor == 0) & ~is_null).any():
        raise build_domain_error("Mod", [int(dividend[is_undefined.argmax()]), 0])
    return pa.array(dividend % np.where(is_null, 1, divisor), mask=is_null)


def _round_long(rounding: Any, numbers: pa.Array, digits: pa.Array | None = None) -> pa.Array:
    if digits is None:
        return numbers
    # A LONG has 19 digits, so rounding to more than 20 places gives what 20 gives.
    decimal_counts = pc.min_element_wise(
        pc.max_element_wise(digits, -20, skip_nulls=False), 0, skip_nulls=False
    )
    decimals, exact = numbers.cast(pa.decimal128(38)), pa.nulls(len(numbers), pa.decimal128(38))
    for decimal_count in decimal_counts.drop_null().unique().to_pylist():
        exact = pc.if_else(
            pc.equal(decimal_counts, decimal_count), pc.round(decimals, decimal_count, rounding), exact
        )
    result = exact.cast(pa.int64(), safe=False)
    _check_overflow(to_mask(pc.not_equal(result, exact)))
    return result


def _round_decimal(
    numbers: Floats, digits: Floats | float = 0.0, half_away_from_zero: bool = False
) -> Floats:
    """Round by the decimal representation: 2.675 is a tie, although its double is slightly lower."""
    scale = 10.0 ** np.abs(np.trunc(digits))
    scaled = np.where(np.less(digits, 0), numbers / scale, numbers * scale)
    half = np.trunc(scaled) + np.copysign(0.5, scaled)
    scaled = np.where(np.abs(scaled - half) <= 2 * np.spacing(np.abs(scaled)), half, scaled)
    integral = np.where(
        half_away_from_zero & (scaled == half), half + np.copysign(0.5, half), np.round(scaled)
    )
    rounded: Floats = np.where(np.less(digits, 0), integral * scale, integral / scale) + 0.0
    return np.where(
        np.abs(scaled) < 2.0**48, rounded, np.where(np.equal(digits, 0), np.round(numbers), numbers)
    )


def _round_directed(round_magnitude: Any, numbers: Floats, digits: Floats | float = 0.0) -> Floats:
    """Round the magnitude with `round_magnitude`, except within 2 ulps of an already rounded value."""
    scale, nearest = 10.0 ** np.trunc(digits), _round_decimal(numbers, digits)
    directed = _round_decimal(np.copysign(round_magnitude(np.abs(numbers) * scale), numbers) / scale, digits)
    return np.where(np.abs(numbers - nearest) <= 2 * np.spacing(np.abs(numbers)), nearest, directed)


def _call_scipy_special(name: str, numbers: Floats) -> Any:
    """Look `name` up at call time, so that registering a function does not import scipy."""
    return getattr(special, name)(numbers)


register_arrow_function("Abs(number)", "The absolute value.", [None])(partial(_apply_preserving_long, "abs"))
register_arrow_function("Int(number)", "Rounds down.", [None])(partial(_apply_preserving_long, "floor"))
register_arrow_function("Fix(number)", "Rounds towards zero.", [None])(
    partial(_apply_preserving_long, "trunc")
)
register_arrow_function("Sgn(number)", "-1, 0 or 1.", [DOUBLE])(
    lambda values: pc.sign(values).cast(pa.int64())
)
register_numeric_function("Sqr(number)", "The square root.", np.sqrt)
register_numeric_function("Exp(number)", "e to this power.", np.exp)
register_numeric_function("Log(number)", "The natural logarithm.", np.log)
register_numeric_function(
    "Round(number [, digits])",
    "Rounds half to even (banker's rounding).",
    _round_decimal,
    VBA,
    partial(_round_long, "half_to_even"),
)
register_numeric_function("Sin(radians)", "The sine.", np.sin)
register_numeric_function("Cos(radians)", "The cosine.", np.cos)
register_numeric_function("Tan(radians)", "The tangent.", np.tan)
register_numeric_function("Atn(number)", "The arctangent, in radians.", np.arctan)

register_numeric_function(
    "Log(number [, base])",
    "The logarithm, by default to base 10.",
    lambda x, base=10.0: np.log10(x) / np.log10(base),
    EXCEL,
)
register_numeric_function("Ln(number)", "The natural logarithm.", np.log, EXCEL)
register_numeric_function("Log10(number)", "The logarithm to base 10.", np.log10, EXCEL)
register_numeric_function(
    "Mod(number, divisor)",
    "The remainder, with the sign of the divisor.",
    np.mod,
    EXCEL,
    _compute_long_remainder,
)
register_numeric_function("Power(number, exponent)", "The number to a power.", np.power, EXCEL)
register_numeric_function("Sqrt(number)", "The square root.", np.sqrt, EXCEL)
register_numeric_function(
    "Round(number [, digits])",
    "Rounds half away from zero.",
    partial(_round_decimal, half_away_from_zero=True),
    EXCEL,
    partial(_round_long, "half_towards_infinity"),
)
register_numeric_function(
    "RoundDown(number [, digits])",
    "Rounds towards zero.",
    partial(_round_directed, np.floor),
    EXCEL,
    partial(_round_long, "towards_zero"),
)
register_numeric_function(
    "RoundUp(number [, digits])",
    "Rounds away from zero.",
    partial(_round_directed, np.ceil),
    EXCEL,
    partial(_round_long, "towards_infinity"),
)
register_numeric_function(
    "NormSDist(z)", "The standard normal distribution function.", partial(_call_scipy_special, "ndtr"), EXCEL
)
register_numeric_function(
    "NormSInv(probability)", "The inverse of NormSDist.", partial(_call_scipy_special, "ndtri"), EXCEL
)


@register_function("Pi()", "3.14159...", 0, 0, library=EXCEL)
def _evaluate_pi(call: Call) -> pa.Array:
    return repeat_value(np.pi, call.scope.size)


@register_function(
    "Rnd()", "A random number from 0 up to 1, new for each row and each run.", 0, 0, library=VBA
)
def _evaluate_rnd(call: Call) -> pa.Array:
    return pa.array(np.random.default_rng().random(call.scope.size))


def _evaluate_extremum(kernel: Any, call: Call) -> pa.Array:
    arrays = [evaluate_scalar(argument, call.scope) for argument in call.arguments]
    data_type = LONG if {get_data_type(array.type) for array in arrays} == {LONG} else DOUBLE
    numbers = ((try_convert if array.type == VARIANT else convert)(array, data_type) for array in arrays)
    return reduce(partial(kernel, skip_nulls=False), numbers)


register_function("Min(number, ...)", "The least of its arguments.", 1, None, library=EXCEL)(
    partial(_evaluate_extremum, pc.min_element_wise)
)
register_function("Max(number, ...)", "The greatest of its arguments.", 1, None, library=EXCEL)(
    partial(_evaluate_extremum, pc.max_element_wise)
)


def _coerce_to_boolean(values: pa.Array) -> pa.Array:
    if get_data_type(values.type) is not TEXT:
        return coerce_to_double(values).cast(pa.bool_())
    booleans = try_convert(values, BOOLEAN)
    return pc.coalesce(
        booleans, coerce_to_double(pc.if_else(booleans.is_null(), values, None)).cast(pa.bool_())
    )


for _signature, _summary, _type in (
    ("CStr(value)", "The value as text.", TEXT),
    ("CInt(value)", "The nearest integer, rounding half to even.", LONG),
    ("CLng(value)", "The same as CInt.", LONG),
    ("CDbl(value)", "The value as a DOUBLE. True is -1.", DOUBLE),
):
    register_arrow_function(_signature, _summary, [_type])(lambda converted: converted)
register_numeric_function(
    "CSng(value)", "The nearest number of single precision.", lambda numbers: numbers.astype(np.float32)
)
register_numeric_function(
    "CCur(value)", "The value, rounded to four decimals.", partial(_round_decimal, digits=4.0)
)
register_arrow_function("CBool(value)", "False for 0, otherwise True.", [None])(_coerce_to_boolean)


@register_binder(
    "IsNull(value [, fallback])",
    "Whether the value is NULL. With a fallback it is Coalesce, as in T-SQL.",
    1,
    2,
    library=VBA,
)
def _bind_is_null(site: CallSite) -> BoundExpression:
    if len(site) == 2:
        return _bind_coalesce(site)
    value = site.bind_argument(0)
    return FunctionCall(site.node, lambda scope: evaluate_scalar(value, scope).is_null(), operands=(value,))


@register_function("CDate(value)", "Text, or days from 1899-12-30, as a DATE.", 1, 1, library=VBA)
def _convert_to_date(call: Call) -> pa.Array:
    """Keep the time zone of a zoned value, and the UTC offset of constant text."""
    values = evaluate_scalar(call.arguments[0], call.scope)
    if time_zone := get_time_zone(values.type):
        return convert_in_zone(values, DATE, time_zone)
    with attach_span(call.arguments[0].span):
        dates = coerce_to_date(values)
    if values.type == pa.string() and isinstance(call.arguments[0], Constant | Parameter):
        offset = parse_utc_offsets(repeat_value(call.evaluate_constant(0), 1))[0].as_py()
        return localize(dates, None if offset is None else format_utc_offset(offset))
    return dates


@register_arrow_function("IsNumeric(value)", "Whether the value is a number or reads as one.", [None])
def _is_numeric(values: pa.Array) -> pa.Array:
    return pc.if_else(values.is_valid(), try_convert(values, DOUBLE).is_valid(), None)


@register_scalar_function("Val(text)", "The number that the text starts with, or 0.", [TEXT], DOUBLE)
def _parse_leading_number(text: str) -> float:
    number = _LEADING_NUMBER.match("".join(text.split()))
    if number and not np.isfinite(float(number[0])):
        raise OverflowError
    return float(number[0]) if number else 0.0


@register_arrow_function(
    "Str(number)", "The number as text, with a leading space unless it is negative.", [None]
)
def _format_signed(values: pa.Array) -> pa.Array:
    return map_distinct_rows("Str", _format_with_sign_space, [coerce_to_number(values)], TEXT)


def _format_with_sign_space(number: float) -> str:
    return " " * (number >= 0) + re.sub(r"^(-?)0\.", r"\1.", format_value(number))


@register_binder(
    "IIf(condition, then, otherwise)",
    "One of two values; each is computed only for its own rows.",
    3,
    3,
    library=VBA,
)
def _bind_iif(site: CallSite) -> BoundExpression:
    condition, then, else_result = site.arguments
    return site.scope.bind(n.Case(site.node.span, ((condition, then),), else_result))


@register_binder(
    "Coalesce(value, ...)",
    "The first of its arguments that is not NULL.",
    2,
    None,
    library=VBA,
    is_extension=True,
)
def _bind_coalesce(site: CallSite) -> BoundExpression:
    *values, last = site.arguments
    conditions = (
        n.Operation(value.span, "NOT", (n.Operation(value.span, "IS NULL", (value,)),)) for value in values
    )
    return site.scope.bind(n.Case(site.node.span, tuple(zip(conditions, values, strict=True)), last))
