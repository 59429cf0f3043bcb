"""Scalar functions for strings, numbers and NULL handling."""

from collections.abc import Callable
from functools import partial
from typing import NoReturn

from dmxlite.io.tsql.conversions import build_error_guard, cast, coerce
from dmxlite.io.tsql.errors import (
    OTHER_DIALECT_HINT,
    build_arity_error,
    raise_unsupported,
)
from dmxlite.io.tsql.operators import (
    build_comparison,
    build_sort_key,
    guard_finite,
    remove_binary_error,
    unify_types,
)
from dmxlite.io.tsql.types import (
    BIGINT,
    FILE_DECIMAL,
    FLOAT,
    INT,
    MAX_PRECISION,
    NUMERIC_KINDS,
    OTHER,
    TEXT,
    Kind,
    Type,
    Value,
)

type Function = Callable[..., Value]
FUNCTIONS: dict[str, Function] = {}


def register_function(name: str) -> Callable[[Function], Function]:
    return partial(FUNCTIONS.setdefault, name)


def register_template(name: str, return_type: Type, sql: str, *parameter_types: Type) -> None:
    """Register a function whose arguments are coerced to `parameter_types` and formatted into `sql`."""

    def translate_call(*arguments: Value) -> Value:
        if len(arguments) != len(parameter_types):
            raise build_arity_error(name)
        converted = (
            coerce(argument, parameter_type).sql
            for argument, parameter_type in zip(arguments, parameter_types, strict=True)
        )
        return Value(f"CAST({sql.format(*converted)} AS {return_type.duckdb_type})", return_type)

    FUNCTIONS[name] = translate_call


def coerce_to_number(value: Value) -> Value:
    """Return `value` as at least an int if it is numeric, and otherwise as a float."""
    if value.kind in (Kind.NULL, Kind.INT):
        return coerce(value, max(value.type, INT)) if value.kind else value
    return value if value.kind in NUMERIC_KINDS else coerce(value, FLOAT)


def _guard_length(sql: str) -> str:
    return build_error_guard(f"{sql} < 0", "a length is negative", sql)


# ISNUMERIC accepts the text of a float or of money, which may lack digits.
_NUMERIC_PATTERN = (
    r" *([+-]?(\d+\.?\d*|\.\d+)[eEdD][+-]?\d+"
    r"|([+-]? *[$£¥€] *[+-]?|[+-] *|[\d,])[\d,]*\.?[\d,]*|\.[\d,]*) *"
)
_FIRST_CODE_POINT = "unicode(nullif({0}, ''))"
for _name, _result, _sql, *_parameters in (
    ("LEN", INT, "length(rtrim({0}, ' '))", TEXT),
    ("LOWER", TEXT, "lower({0})", TEXT),
    ("UPPER", TEXT, "array_to_string(list_transform(string_split({0}, 'ß'), lambda s: upper(s)), 'ß')", TEXT),
    ("LTRIM", TEXT, "ltrim({0}, ' ')", TEXT),
    ("RTRIM", TEXT, "rtrim({0}, ' ')", TEXT),
    ("TRIM", TEXT, "trim({0}, ' ')", TEXT),
    ("REVERSE", TEXT, "reverse({0})", TEXT),
    ("LEFT", TEXT, f"left({{0}}, {_guard_length('{1}')})", TEXT, BIGINT),
    ("RIGHT", TEXT, f"right({{0}}, {_guard_length('{1}')})", TEXT, BIGINT),
    (
        "SUBSTRING",
        TEXT,
        f"substr(left({{0}}, CASE WHEN {{1}} + {_guard_length('{2}')} < 1 THEN 0 ELSE {{1}} + {{2}} - 1 END)"
        ", greatest({1}, 1))",
        *(TEXT, BIGINT, BIGINT),
    ),
    (
        "REPLACE",
        TEXT,
        "CASE WHEN {1} = '' AND {2} IS NOT NULL THEN {0} "
        r"ELSE regexp_replace({0}, regexp_escape({1}), replace({2}, '\', '\\'), 'gi') END",
        *(TEXT, TEXT, TEXT),
    ),
    (
        "STUFF",
        TEXT,
        "CASE WHEN {1} BETWEEN 1 AND length({0}) AND {2} >= 0 "
        "THEN concat(left({0}, {1} - 1), {3}, substr({0}, {1} + {2})) END",
        *(TEXT, BIGINT, BIGINT, TEXT),
    ),
    (
        "REPLICATE",
        TEXT,
        "CASE WHEN {1} >= 0 THEN left(repeat({0}, least({1}, 8000)), 8000) END",
        TEXT,
        BIGINT,
    ),
    ("SPACE", TEXT, "CASE WHEN {0} >= 0 THEN repeat(' ', least({0}, 8000)) END", BIGINT),
    ("UNICODE", INT, _FIRST_CODE_POINT, TEXT),
    (
        "ASCII",
        INT,
        build_error_guard(
            f"{_FIRST_CODE_POINT} > 127",
            "ASCII depends on the code page here; use UNICODE",
            _FIRST_CODE_POINT,
        ),
        TEXT,
    ),
    ("NCHAR", TEXT, "CASE WHEN {0} BETWEEN 0 AND 65535 THEN chr(CAST({0} AS INTEGER)) END", BIGINT),
    (
        "CHAR",
        TEXT,
        build_error_guard(
            "{0} BETWEEN 128 AND 159",
            "CHAR depends on the code page here; use NCHAR",
            "CASE WHEN {0} BETWEEN 0 AND 255 THEN chr(CAST({0} AS INTEGER)) END",
        ),
        BIGINT,
    ),
    ("ISNUMERIC", INT, f"coalesce(regexp_full_match({{0}}, '{_NUMERIC_PATTERN}'), false)", TEXT),
    ("PI", FLOAT, "pi()"),
    ("SQUARE", FLOAT, guard_finite("pow({0}, 2)"), FLOAT),
    ("ATN2", FLOAT, "atan2({0}, {1})", FLOAT, FLOAT),
    *(
        (name.upper(), FLOAT, guard_finite(name + "({0})"), FLOAT)
        for name in ("sqrt", "exp", "log10", "sin", "cos", "tan", "asin", "acos", "atan")
    ),
):
    register_template(_name, _result, _sql, *_parameters)  # type: ignore[arg-type]

_ONE = Value("1", INT)
_ZERO = Value("0", INT)
_TEN = Value("10", INT)


@register_function("CHARINDEX")
def _translate_charindex(substring: Value, text: Value, start: Value = _ONE) -> Value:
    needle, haystack, start_sql = (
        coerce(substring, TEXT).sql,
        coerce(text, TEXT).sql,
        coerce(start, BIGINT).sql,
    )
    first_position = f"CASE WHEN {start_sql} < 1 THEN 1 ELSE {start_sql} END"
    offset = f"instr(lower(substr({haystack}, {first_position})), lower({needle}))"
    is_absent = f"{offset} = 0 OR length({needle}) * {offset} = 0"
    return Value(f"CASE WHEN {is_absent} THEN 0 ELSE {offset} + {first_position} - 1 END", INT)


@register_function("CONCAT")
def _translate_concat(first: Value, *others: Value) -> Value:
    return Value(f"concat({', '.join(coerce(argument, TEXT).sql for argument in (first, *others))})", TEXT)


@register_function("CONCAT_WS")
def _translate_concat_ws(separator: Value, first: Value, *others: Value) -> Value:
    parts = ", ".join(coerce(argument, TEXT).sql for argument in (first, *others))
    return Value(f"concat_ws(coalesce({coerce(separator, TEXT).sql}, ''), {parts})", TEXT)


@register_function("ISNULL")
def _translate_isnull(value: Value, fallback: Value) -> Value:
    """Unlike COALESCE, ISNULL has the type of its first argument."""
    if value.kind is Kind.NULL:
        return fallback
    result_type = max(value.type, INT) if value.kind is Kind.INT else value.type
    converted_fallback = (
        cast(fallback, result_type) if result_type.kind is Kind.TEXT else coerce(fallback, result_type)
    )
    return Value(f"coalesce({value.sql}, {converted_fallback.sql})", result_type)


@register_function("COALESCE")
def _translate_coalesce(first: Value, *others: Value) -> Value:
    values = unify_types([first, *others])
    return Value(f"coalesce({', '.join(value.sql for value in values)})", values[0].type)


@register_function("NULLIF")
def _translate_nullif(value: Value, other: Value) -> Value:
    return Value(
        f"CASE WHEN {build_comparison('=', value, other)} THEN NULL ELSE {value.sql} END", value.type
    )


@register_function("CHOOSE")
def _translate_choose(position: Value, first: Value, *others: Value) -> Value:
    values = unify_types([first, *others])
    branches = " ".join(f"WHEN {index} THEN {value.sql}" for index, value in enumerate(values, 1))
    return Value(f"CASE {coerce(position, INT).sql} {branches} END", values[0].type)


def _translate_extremum(name: str, first: Value, *others: Value) -> Value:
    """GREATEST or LEAST. NULL arguments are ignored."""
    values = unify_types([first, *others])
    if values[0].kind is not Kind.TEXT:
        return Value(f"{name}({', '.join(value.sql for value in values)})", values[0].type)
    keyed = (
        f"CASE WHEN {value.sql} IS NOT NULL THEN [{build_sort_key(value)}, {value.sql}] END"
        for value in values
    )
    return Value(f"{name}({', '.join(keyed)})[2]", values[0].type)


FUNCTIONS |= {name.upper(): partial(_translate_extremum, name) for name in ("greatest", "least")}


@register_function("NEWID")
def _translate_newid() -> Value:
    return Value("uuid()", OTHER)


@register_function("CHECKSUM")
def _translate_checksum(value: Value, *others: Value) -> Value:
    if others or value.sql != _translate_newid().sql:
        raise_unsupported(
            "CHECKSUM of anything but NEWID()", "to partition rows, use the remainder of a key, as in Id % 10"
        )
    return Value("CAST(floor(random() * 4294967295) - 2147483647 AS BIGINT)", INT)


def _translate_type_preserving(name: str, value: Value) -> Value:
    value = coerce_to_number(value)
    result_type = (
        value.type._replace(scale=0)
        if name in ("floor", "ceil") and value.kind is Kind.DECIMAL
        else value.type
    )
    if value.kind in (Kind.NULL, Kind.INT) and name in ("floor", "ceil"):
        return value
    return Value(f"CAST({name}({value.sql}) AS {result_type.duckdb_type})", result_type)


FUNCTIONS |= {
    name: partial(_translate_type_preserving, duckdb_name)
    for name, duckdb_name in {"ABS": "abs", "SIGN": "sign", "FLOOR": "floor", "CEILING": "ceil"}.items()
}


@register_function("ROUND")
def _translate_round(value: Value, decimal_count: Value, truncate_flag: Value = _ZERO) -> Value:
    value, scale = coerce_to_number(value), f"CAST({coerce(decimal_count, INT).sql} AS INTEGER)"
    sql = value.sql
    if value.kind is Kind.FLOAT:
        # SQL Server rounds the exact binary value, so 2.675 goes down; DuckDB would multiply first.
        digits = f"CAST({sql} AS VARCHAR)" if value.type == FILE_DECIMAL else f"printf('%.20f', {sql})"
        exact = f"CAST({digits} AS DECIMAL({MAX_PRECISION}, 20))"
        result_type = FILE_DECIMAL if value.type == FILE_DECIMAL else FLOAT
        rounded = (
            f"CASE WHEN {truncate_flag.sql} = 0 THEN round({exact}, {scale}) ELSE trunc({exact}, {scale}) END"
        )
        is_integral = f"abs({sql}) >= 1e17 AND {scale} >= 0"
        return Value(
            f"CASE WHEN {is_integral} THEN {sql} ELSE CAST(CAST({rounded} AS VARCHAR) AS DOUBLE) END",
            result_type,
        )
    choices = (
        f"CAST({function_name}({sql}, {scale}) AS {value.type.duckdb_type})"
        for function_name in ("round", "trunc")
    )
    return Value("CASE WHEN {} = 0 THEN {} ELSE {} END".format(truncate_flag.sql, *choices), value.type)


@register_function("STR")
def _translate_str(value: Value, length: Value = _TEN, decimal_count: Value = _ZERO) -> Value:
    """Decimals are dropped until the number fits `length`; if it still does not, the result is asterisks."""
    double_sql, width = coerce(value, FLOAT).sql, f"CAST({coerce(length, INT).sql} AS INTEGER)"
    max_decimal_count = f"{width} - length(printf('%.0f', trunc({double_sql}))) - 1"
    scale = f"greatest(0, least({coerce(decimal_count, INT).sql}, 16, {max_decimal_count}))"
    # printf rounds half to even, so an exact half is moved one ulp away from zero.
    is_half = f"abs({double_sql} * pow(2, {scale} + 1)) % 2 = 1"
    adjusted = f"nextafter({double_sql}, {double_sql} * (1 + CAST({is_half} AS INTEGER)))"
    text = f"printf('%.' || {scale} || 'f', {adjusted})"
    padded = (
        f"CASE WHEN length({text}) > {width} THEN repeat('*', {width}) ELSE lpad({text}, {width}, ' ') END"
    )
    return Value(f"CASE WHEN {width} > 0 AND {decimal_count.sql} >= 0 THEN {padded} END", TEXT)


@register_function("POWER")
def _translate_power(base: Value, exponent: Value) -> Value:
    """The result has the type of the base, so POWER(2, 0.5) is 1."""
    base = coerce_to_number(base)
    power = Value(guard_finite(f"pow({coerce(base, FLOAT).sql}, {coerce(exponent, FLOAT).sql})"), FLOAT)
    if base.kind is Kind.NULL:
        return power
    if base.type == FILE_DECIMAL:
        return remove_binary_error(Value(power.sql, FILE_DECIMAL))
    return cast(power, base.type._replace(digits=MAX_PRECISION) if base.kind is Kind.DECIMAL else base.type)


@register_function("LOG")
def _translate_log(value: Value, base: Value | None = None) -> Value:
    natural = guard_finite(f"ln({coerce(value, FLOAT).sql})")
    return Value(
        natural if base is None else guard_finite(f"({natural} / {_translate_log(base).sql})"), FLOAT
    )


_UNSUPPORTED_FUNCTION_HINTS = {
    "FORMAT": "use CONVERT with a style",
    "RAND": "to sample rows, write SELECT TOP n ... ORDER BY NEWID()",
}


def raise_unsupported_function(name: str) -> NoReturn:
    raise_unsupported(f"the function {name}", _UNSUPPORTED_FUNCTION_HINTS.get(name, OTHER_DIALECT_HINT))
