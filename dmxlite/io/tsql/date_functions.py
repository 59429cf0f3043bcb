"""Date functions. Weeks start on Sunday, as in SQL Server's default language."""

from collections.abc import Callable

from dmxlite.common.errors import ProgrammingError
from dmxlite.io.tsql.conversions import DAY_ZERO, build_error_guard, cast, coerce, guard_date_range
from dmxlite.io.tsql.date_text import UTC_OFFSET_PATTERN
from dmxlite.io.tsql.errors import raise_unsupported
from dmxlite.io.tsql.functions import register_function, register_template
from dmxlite.io.tsql.operators import unify_types
from dmxlite.io.tsql.time_zones import from_local_time, to_local_time
from dmxlite.io.tsql.types import (
    BIGINT,
    DATE,
    DATETIME,
    DATETIME2,
    INT,
    NUMERIC_KINDS,
    TEXT,
    Kind,
    Value,
    find_common_type,
)

_DATE_PARTS_BY_ALIAS = {
    alias: aliases.split()[0]
    for aliases in (
        "year yy yyyy",
        "quarter qq q",
        "month mm m",
        "dayofyear dy y",
        "day dd d",
        "week wk ww",
        "iso_week isowk isoww",
        "weekday dw w",
        "hour hh",
        "minute mi n",
        "second ss s",
        "millisecond ms",
    )
    for alias in aliases.split()
}
_MONTHS_PER_UNIT = {"year": 12, "quarter": 3, "month": 1}
_DAYS_PER_UNIT = {"dayofyear": 1, "day": 1, "weekday": 1, "week": 7}
_MILLISECONDS_PER_UNIT = {"hour": 3_600_000, "minute": 60_000, "second": 1_000, "millisecond": 1}
_DATE_PART_TEMPLATES = {
    "weekday": "(dayofweek({0}) + 1)",
    "week": "((dayofyear({0}) - 1 + dayofweek(date_trunc('year', {0}))) // 7 + 1)",
    "iso_week": "weekofyear({0})",
    "millisecond": "(millisecond({0}) % 1000)",
}
_ZERO = Value("0", INT)


def resolve_date_part(name: str) -> str:
    if name.lower() not in _DATE_PARTS_BY_ALIAS:
        raise_unsupported(
            f"the date part {name}", "use year, quarter, month, week, day, hour, minute or second"
        )
    return _DATE_PARTS_BY_ALIAS[name.lower()]


def _coerce_to_timestamp(value: Value) -> str:
    if value.kind is Kind.TIME:
        return f"(CAST({DAY_ZERO} AS DATE) + {value.sql})"
    return coerce(value, DATETIME2).sql


def _translate_datepart(unit: str, date: Value) -> Value:
    return Value(_DATE_PART_TEMPLATES.get(unit, unit + "({0})").format(_coerce_to_timestamp(date)), INT)


def _translate_datename(unit: str, date: Value) -> Value:
    names = {"month": "monthname", "weekday": "dayname"}
    return (
        Value(f"{names[unit]}({_coerce_to_timestamp(date)})", TEXT)
        if unit in names
        else coerce(_translate_datepart(unit, date), TEXT)
    )


def _translate_dateadd(unit: str, count: Value, date: Value) -> Value:
    is_date = date.kind is Kind.DATE
    interval_units = (
        ("months", _MONTHS_PER_UNIT),
        ("days", _DAYS_PER_UNIT),
        ("milliseconds", {} if is_date else _MILLISECONDS_PER_UNIT),
    )
    for name, sizes in interval_units:
        if unit in sizes and date.kind is not Kind.TIME:
            amount = f"{coerce(count, BIGINT).sql} * {sizes[unit]}"
            result_type = DATE if is_date else find_common_type([date.type, DATETIME])
            interval = f"to_{name}({amount if name == 'milliseconds' else f'CAST({amount} AS INTEGER)'})"
            if date.type.time_zone and unit in _MILLISECONDS_PER_UNIT:  # elapsed time
                return Value(guard_date_range(f"({date.sql} + {interval})"), result_type)
            timestamp = guard_date_range(f"({_coerce_to_timestamp(date)} + {interval})")
            return from_local_time(f"CAST({timestamp} AS {result_type.duckdb_type})", result_type)
    return raise_unsupported(f"adding a {unit} to a {date.type}")


def _translate_datetrunc(unit: str, date: Value) -> Value:
    is_time_unit = unit in _MILLISECONDS_PER_UNIT
    if (
        date.kind in NUMERIC_KINDS
        or unit == "weekday"
        or date.kind is (Kind.DATE if is_time_unit else Kind.TIME)
    ):
        raise ProgrammingError(
            f"DATETRUNC cannot truncate a value of type {date.type} to the date part {unit}"
        )
    timestamp = _coerce_to_timestamp(date)
    if unit == "week":
        start = f"date_trunc('week', {timestamp} + INTERVAL 1 DAY) - INTERVAL 1 DAY"
    else:
        duckdb_unit = {"dayofyear": "day", "iso_week": "week"}.get(unit, unit)
        start = f"date_trunc('{duckdb_unit}', {timestamp})"
    result_type = date.type if date.kind in (Kind.DATE, Kind.TIME, Kind.DATETIME) else DATETIME2
    if date.type.time_zone and is_time_unit:  # a local hour can occur twice, so shift the instant
        return Value(f"({date.sql} - ({timestamp} - {start}))", result_type)
    return from_local_time(f"CAST({start} AS {result_type.duckdb_type})", result_type)


def _translate_datediff(unit: str, start: Value, end: Value) -> Value:
    """Count the `unit` boundaries between `start` and `end`, which differs from the elapsed time."""
    is_zoned = bool(start.type.time_zone or end.type.time_zone)
    if is_zoned:
        start, end = unify_types([start, end])
    counts_in_utc = is_zoned and unit in _MILLISECONDS_PER_UNIT

    def count_boundaries(date: Value) -> str:
        timestamp = date.sql if counts_in_utc else _coerce_to_timestamp(date)
        if date.kind is Kind.TEXT:  # SQL Server would count in UTC
            timestamp = build_error_guard(
                f"regexp_matches({date.sql}, '{UTC_OFFSET_PATTERN}')",
                "DATEDIFF needs times with no zone",
                timestamp,
            )
        if unit in _MONTHS_PER_UNIT:
            return f"(year({timestamp}) * 12 + month({timestamp}) - 1) // {_MONTHS_PER_UNIT[unit]}"
        sunday = "epoch_us(TIMESTAMP '0001-01-01' - INTERVAL 1 DAY)"
        milliseconds = _MILLISECONDS_PER_UNIT.get(unit) or _DAYS_PER_UNIT[unit] * 86_400_000
        return f"(epoch_us({timestamp}) - {sunday}) // {milliseconds * 1000}"

    if unit == "iso_week":
        raise_unsupported("DATEDIFF by iso_week")
    return Value(f"({count_boundaries(end)} - {count_boundaries(start)})", INT)


# Functions whose first argument is a date part keyword.
DATE_PART_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "DATEPART": _translate_datepart,
    "DATENAME": _translate_datename,
    "DATEADD": _translate_dateadd,
    "DATETRUNC": _translate_datetrunc,
    "DATEDIFF": _translate_datediff,
    "DATEDIFF_BIG": _translate_datediff,
}

for _name in ("year", "month", "day"):
    register_template(_name.upper(), INT, _name + "({0})", DATETIME2)
register_template("DATEFROMPARTS", DATE, guard_date_range("make_date({0}, {1}, {2})"), INT, INT, INT)


@register_function("ISDATE")
def _translate_isdate(value: Value) -> Value:
    timestamp = cast(
        coerce(value, TEXT) if value.kind in NUMERIC_KINDS else value, DATETIME2, is_try_cast=True
    ).sql
    is_blank = f"trim({value.sql}, ' ') = ''" if value.kind is Kind.TEXT else "false"
    return Value(f"CASE WHEN year({timestamp}) >= 1753 AND NOT {is_blank} THEN 1 ELSE 0 END", INT)


@register_function("EOMONTH")
def _translate_eomonth(date: Value, months: Value = _ZERO) -> Value:
    return Value(f"last_day({_translate_dateadd('month', months, to_local_time(date)).sql})", DATE)
