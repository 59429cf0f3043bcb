"""Aggregate and window functions."""

from collections.abc import Sequence

from dmxlite.common.errors import ProgrammingError
from dmxlite.io.tsql.conversions import coerce
from dmxlite.io.tsql.errors import build_arity_error
from dmxlite.io.tsql.functions import coerce_to_number
from dmxlite.io.tsql.operators import build_equality_key, build_sort_key, divide_decimals, remove_binary_error
from dmxlite.io.tsql.types import (
    BIGINT,
    FILE_DECIMAL,
    FLOAT,
    INT,
    MAX_PRECISION,
    NUMERIC_KINDS,
    TEXT,
    Kind,
    Value,
)

_DISPERSION_FUNCTIONS = {"STDEV": "stddev_samp", "STDEVP": "stddev_pop", "VAR": "var_samp", "VARP": "var_pop"}
_RANKING_TYPES = {
    "ROW_NUMBER": BIGINT,
    "RANK": BIGINT,
    "DENSE_RANK": BIGINT,
    "PERCENT_RANK": FLOAT,
    "CUME_DIST": FLOAT,
}
AGGREGATES = {"COUNT", "COUNT_BIG", "SUM", "AVG", "MIN", "MAX", *_DISPERSION_FUNCTIONS}
WINDOW_FUNCTIONS = {*_RANKING_TYPES, "NTILE", "LAG", "LEAD", "FIRST_VALUE", "LAST_VALUE"}


def build_aggregate(name: str, value: Value | None, is_distinct: bool, over: str) -> Value:
    """Translate an aggregate call. `value` is None for `*`, and `over` is the OVER clause or empty."""

    def build_call(function: str, sql: str) -> str:
        return f"({function}({'DISTINCT ' * is_distinct}{sql}){over})"

    if name.startswith("COUNT"):
        return Value(
            build_call("count", "*" if value is None else build_equality_key(value)),
            INT if name == "COUNT" else BIGINT,
        )
    if value is None:
        raise ProgrammingError(f"{name} needs a column, not *")
    if name in ("MIN", "MAX"):
        if value.kind is Kind.TEXT:
            return Value(f"(arg_{name.lower()}({value.sql}, {build_sort_key(value)}){over})", value.type)
        return Value(build_call(name, value.sql), value.type)
    if value.kind not in (Kind.NULL, *NUMERIC_KINDS):
        raise ProgrammingError(f"{name} needs numbers, got {value.type}", hint="convert it with CAST")
    if name in _DISPERSION_FUNCTIONS:
        return Value(build_call(_DISPERSION_FUNCTIONS[name], coerce(value, FLOAT).sql), FLOAT)
    result_type = coerce_to_number(value).type
    if result_type.kind is Kind.DECIMAL:
        result_type = result_type._replace(digits=MAX_PRECISION)
    total = Value(f"CAST({build_call('sum', value.sql)} AS {result_type.duckdb_type})", result_type)
    if result_type == FILE_DECIMAL:  # fsum is a compensated sum, whose error does not grow with the row count
        magnitude = Value(build_call("sum", f"abs({value.sql})"), FLOAT)
        total = remove_binary_error(Value(build_call("fsum", value.sql), result_type), magnitude)
    if name == "SUM":
        return total
    count = Value(f"nullif({build_call('count', value.sql)}, 0)", BIGINT)
    if result_type.kind in (Kind.DECIMAL, Kind.MONEY):
        return divide_decimals(
            total,
            count,
            result_type._replace(scale=max(6, result_type.scale))
            if result_type.kind is Kind.DECIMAL
            else result_type,
        )
    operator = "/" if result_type.kind is Kind.FLOAT else "//"
    return remove_binary_error(Value(f"({total.sql} {operator} {count.sql})", result_type))


def build_string_aggregate(value: Value, separator: Value, sort_keys: Sequence[str]) -> Value:
    """Translate STRING_AGG. NULL values are skipped, and a NULL `separator` is empty."""
    order = f" ORDER BY {', '.join(sort_keys)}" if sort_keys else ""
    delimiter = f"coalesce({coerce(separator, TEXT).sql}, '')"
    return Value(f"string_agg({coerce(value, TEXT).sql}, {delimiter}{order})", TEXT)


def build_window_function(name: str, arguments: Sequence[Value], over: str) -> Value:
    valid_argument_counts = (0,) if name in _RANKING_TYPES else (1, 2, 3) if name in ("LAG", "LEAD") else (1,)
    if len(arguments) not in valid_argument_counts:
        raise build_arity_error(name)
    result_type = _RANKING_TYPES.get(name) or (BIGINT if name == "NTILE" else arguments[0].type)
    converted = (
        coerce(argument, parameter_type).sql
        for argument, parameter_type in zip(arguments, (result_type, BIGINT, result_type), strict=False)
    )
    return Value(f"({name}({', '.join(converted)}){over})", result_type)
