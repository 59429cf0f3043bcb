"""VBA's date functions. Weeks start on Sunday, and week 1 contains January 1."""

from collections.abc import Callable
from datetime import date, datetime, time
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dmxlite.common.arrays import Ints, to_mask, to_numpy
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import ARROW_TYPES, get_data_type
from dmxlite.common.errors import DataError
from dmxlite.common.time_zones import convert_in_zone, find_time_zone, localize
from dmxlite.expressions.calls import VBA, Call, register_function
from dmxlite.expressions.evaluate import align_current_time, repeat_value
from dmxlite.expressions.functions.vba import (
    coerce_to_date,
    evaluate_arguments,
    register_arrow_function,
    try_coerce_to_date,
)

LONG, DATE = DataType.LONG, DataType.DATE

# Per interval: the numpy unit that it counts in, and how many of those it spans.
_INTERVALS = {
    "yyyy": ("M", 12),
    "q": ("M", 3),
    "m": ("M", 1),
    "y": ("D", 1),
    "d": ("D", 1),
    "w": ("D", 1),
    "ww": ("D", 7),
    "h": ("h", 1),
    "n": ("m", 1),
    "s": ("s", 1),
}
_CALENDAR_UNITS = ("M", "D")
_EPOCH = datetime(1970, 1, 1)
_EPOCH_WEEKDAY = 4  # 1970-01-01 was a Thursday, and Sunday is 0
_MAX_SHIFT = {"M": 2 * 10**5, "D": 4 * 10**6, "h": 10**8, "m": 6 * 10**9, "s": 4 * 10**11}
_OUT_OF_RANGE_MESSAGE = "the date falls outside the years 100 to 9999"


def _fill_nulls(values: pa.Array) -> NDArray[np.generic]:
    """Return `values` with a placeholder for each NULL, which `_build_result` restores."""
    return to_numpy(values.fill_null(_EPOCH if pa.types.is_timestamp(values.type) else 1))


def _build_result(values: NDArray[np.generic], *inputs: pa.Array) -> pa.Array:
    """Return `values` as an Arrow array that is NULL where any of `inputs` is. Dates are range-checked."""
    is_null = np.logical_or.reduce([to_mask(column.is_null()) for column in inputs])
    if values.dtype.kind == "M":
        years = _count_since_epoch(values[~is_null], "Y") + 1970
        if ((years < 100) | (years > 9999)).any():
            raise DataError(_OUT_OF_RANGE_MESSAGE)
        values = values.astype("datetime64[us]")
    return pa.array(values, mask=is_null)


def _count_since_epoch(dates: NDArray[np.generic], unit: str) -> Ints:
    """Return the number of complete numpy `unit`s from 1970-01-01 to each date."""
    return dates.astype(f"datetime64[{unit}]").astype(np.int64)


def _to_timedelta(amounts: NDArray[np.generic], unit: str, factor: int = 1) -> NDArray[np.timedelta64]:
    if np.abs(amounts.astype(np.float64)).max(initial=0) * factor > _MAX_SHIFT[unit]:
        raise DataError(_OUT_OF_RANGE_MESSAGE)
    return (amounts.astype(np.int64) * factor).astype(f"timedelta64[{unit}]")


def _extract_date_part(interval: str, values: pa.Array) -> pa.Array:
    dates = _fill_nulls(values)
    days, months = _count_since_epoch(dates, "D"), _count_since_epoch(dates, "M")
    new_year = _count_since_epoch(dates.astype("datetime64[Y]"), "D")
    parts: dict[str, Callable[[], Ints]] = {
        "yyyy": lambda: months // 12 + 1970,
        "q": lambda: months % 12 // 3 + 1,
        "m": lambda: months % 12 + 1,
        "y": lambda: days - new_year + 1,
        "d": lambda: days - _count_since_epoch(dates.astype("datetime64[M]"), "D") + 1,
        "w": lambda: (days + _EPOCH_WEEKDAY) % 7 + 1,
        "ww": lambda: (days + _EPOCH_WEEKDAY) // 7 - (new_year + _EPOCH_WEEKDAY) // 7 + 1,
        "h": lambda: _count_since_epoch(dates, "h") % 24,
        "n": lambda: _count_since_epoch(dates, "m") % 60,
        "s": lambda: _count_since_epoch(dates, "s") % 60,
    }
    return _build_result(parts[interval](), values)


for _name, _code in (
    ("Year", "yyyy"),
    ("Month", "m"),
    ("Day", "d"),
    ("Hour", "h"),
    ("Minute", "n"),
    ("Second", "s"),
):
    register_arrow_function(f"{_name}(date)", f"The {_name.lower()}, as a number.", [DATE])(
        partial(_extract_date_part, _code)
    )


@register_arrow_function(
    "Weekday(date [, first])", "1 to 7, from Sunday or from the day `first` (2 is Monday).", [DATE, LONG]
)
def _compute_weekday(dates: pa.Array, first: pa.Array | None = None) -> pa.Array:
    days = _extract_date_part("w", dates)
    if first is None:
        return days
    if pc.any(pc.or_(pc.less(first, 1), pc.greater(first, 7))).as_py():
        raise DataError("the first day of the week must be between 1 and 7")
    return _build_result((to_numpy(days.fill_null(1)) - to_numpy(first.fill_null(1))) % 7 + 1, dates, first)


@register_arrow_function("DateValue(date)", "The date without its time.", [DATE])
def _truncate_to_day(dates: pa.Array) -> pa.Array:
    return pc.floor_temporal(dates, unit="day")


@register_arrow_function("IsDate(value)", "Whether the value is a date, or text that reads as one.", [None])
def _is_date(values: pa.Array) -> pa.Array:
    dates = (
        try_coerce_to_date(values)
        if get_data_type(values.type) in (DATE, DataType.TEXT)
        else pa.nulls(len(values))
    )
    return pc.if_else(values.is_valid(), dates.is_valid(), None)


@register_function("Now()", "The date and time when the statement began.", 0, 0, library=VBA)
def _evaluate_now(call: Call) -> pa.Array:
    return repeat_value(call.scope.variables.now, call.scope.size)


@register_function("Date()", "Today's date.", 0, 0, library=VBA)
def _evaluate_today(call: Call) -> pa.Array:
    return repeat_value(datetime.combine(call.scope.variables.now.date(), time()), call.scope.size)


@register_arrow_function(
    "DateSerial(year, month, day)", "A date; months and days beyond their range carry over.", [LONG] * 3
)
def _build_date(year: pa.Array, month: pa.Array, day: pa.Array) -> pa.Array:
    years = to_numpy(year.fill_null(1970))
    years = years + np.where((years >= 0) & (years < 100), np.where(years < 30, 2000, 1900), 0)
    months = (
        np.datetime64(date(1969, 12, 1), "M")
        + _to_timedelta(years - 1970, "M", 12)
        + _to_timedelta(_fill_nulls(month), "M")
    )
    return _build_result(
        months.astype("datetime64[D]") + _to_timedelta(_fill_nulls(day), "D") - np.timedelta64(1, "D"),
        year,
        month,
        day,
    )


def _get_interval(call: Call) -> str:
    interval = str(call.evaluate_constant(0, DataType.TEXT)).lower()
    if interval not in _INTERVALS:
        raise call.error(f"takes the intervals {', '.join(_INTERVALS)}", call.arguments[0])
    return interval


def _to_naive(values: pa.Array, time_zone: str | None, unit: str) -> pa.Array:
    """Return naive dates to count `unit` in: local time for days and months, otherwise UTC."""
    if time_zone is None or get_data_type(values.type) not in (DATE, DataType.TEXT):
        return coerce_to_date(values)
    instants = convert_in_zone(values, DATE, time_zone)
    return coerce_to_date(instants) if unit in _CALENDAR_UNITS else instants.cast(ARROW_TYPES[DATE])


@register_function(
    "DatePart('interval', date)", "A part of a date: yyyy q m y d w ww h n s.", 2, 2, library=VBA
)
def _evaluate_date_part(call: Call) -> pa.Array:
    return _extract_date_part(_get_interval(call), evaluate_arguments(call, [None, DATE])[1])


@register_function(
    "DateAdd('interval', number, date)", "The date plus this number of intervals.", 3, 3, library=VBA
)
def _evaluate_date_add(call: Call) -> pa.Array:
    unit, factor = _INTERVALS[_get_interval(call)]
    _, number, values = evaluate_arguments(call, [None, DataType.DOUBLE, None])
    time_zone = find_time_zone([values])
    dates = _add_interval(_to_naive(values, time_zone, unit), number, unit, factor)
    if time_zone is None or unit in _CALENDAR_UNITS:
        return localize(dates, time_zone)
    return dates.cast(pa.timestamp("us", time_zone))


def _add_interval(values: pa.Array, number: pa.Array, unit: str, factor: int) -> pa.Array:
    dates = _fill_nulls(values).astype("datetime64[us]")
    shift = _to_timedelta(np.trunc(to_numpy(number.fill_null(0.0))), unit, factor)
    if unit != "M":
        return _build_result(dates + shift, number, values)
    # January 31 plus a month is the last day of February.
    day, month = dates.astype("datetime64[D]"), dates.astype("datetime64[M]")
    shifted_day = (month + shift).astype("datetime64[D]") + (day - month.astype("datetime64[D]"))
    month_end = (month + shift + np.timedelta64(1, "M")).astype("datetime64[D]") - np.timedelta64(1, "D")
    return _build_result(np.minimum(shifted_day, month_end) + (dates - day), number, values)


@register_function(
    "DateDiff('interval', from, to)", "How many interval boundaries lie between two dates.", 3, 3, library=VBA
)
def _evaluate_date_diff(call: Call) -> pa.Array:
    interval = _get_interval(call)
    unit, factor = _INTERVALS[interval]
    endpoints = align_current_time(call.arguments[1:], evaluate_arguments(call, [None] * 3)[1:], call.scope)
    endpoints = [_to_naive(end, find_time_zone(endpoints), unit) for end in endpoints]
    start, end = (
        _count_since_epoch(_fill_nulls(endpoint), unit) + _EPOCH_WEEKDAY * (interval == "ww")
        for endpoint in endpoints
    )
    whole_weeks = np.trunc((end - start) / 7).astype(np.int64)
    return _build_result(whole_weeks if interval == "w" else end // factor - start // factor, *endpoints)
