"""Vectorized date parsing: 31/01/2025, 1/31/25 2:05 PM, 31-Jan-25, January 31, 2025, 20250131."""

from collections.abc import Iterable
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.arrays import Ints, to_mask, to_numpy

DATE_ORDERS = ("dmy", "mdy", "ymd")
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
TIME_ZONE_PATTERN = r" ?(?:z|utc|gmt|[+-]\d\d(?::?\d\d)?)"

_TIMESTAMP = pa.timestamp("us")
_MONTH_NUMBERS = {
    "sept": 9,
    **{spelling: number for number, name in enumerate(MONTHS, 1) for spelling in (name, name[:3])},
}
_TWO_DIGIT_YEAR_CUTOFF = 2049  # as in SQL Server, 49 is 2049 and 50 is 1950
# The groups a, b and c are the three date fields in written order.
_DATE_PATTERN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
    r"(?P<a>\d{1,4}|[a-z]+)(?:st|nd|rd|th)?(?P<separator>[-/.,]|)(?P<spaces> *)"
    r"(?P<b>\d{1,2}|[a-z]+)(?:st|nd|rd|th)?[-/., ]+(?P<c>\d{1,4})"
    r"(?:(?:t|,? +)(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?"
    rf" ?(?P<meridiem>[ap]m)?(?:{TIME_ZONE_PATTERN})?)?$"
)
# Compact and year-month forms, rewritten to full dates. Type inference does not accept them.
_SHORT_FORM_REWRITES = (
    (r"^(\d{4})(\d\d)(\d\d)($|[ t])", r"\1-\2-\3\4"),
    (r"^(\d{4})[-/](\d\d?)$", r"\1-\2-01"),
    (r"^(\d\d?|[a-z]+)[-/ ](\d{4})$", r"\2-\1-01"),
)
# The non-ISO forms that an implicit conversion accepts: m/d/yyyy and yyyy/m/d, with an optional time.
_INVARIANT_PATTERN = (
    r"^(\d\d?/(\d\d?| \d)/\d{4}|\d{4}/\d\d?/(\d\d?| \d))"
    r"([\s\pZ]+(\d\d?(:\d\d?){1,2}|(0?[1-9]|1[0-2])(:\d\d?){1,2}[\s\pZ]+[ap]m))?$"
)
_INVARIANT_REWRITES = ((r"[\s\pZ]+", " "), (r":(\d)\b", r":0\1"))


def parse_dates(text: pa.Array, order: str | None) -> pa.Array:
    """Parse `text` in any supported form, with the fields in `order`, one of DATE_ORDERS.

    An invalid value becomes NULL. So does an ambiguous one if `order` is None.
    """
    encoded = text.dictionary_encode()
    distinct = _apply_rewrites(pc.utf8_lower(encoded.dictionary), _SHORT_FORM_REWRITES)
    candidates = parse_dates_by_order(distinct, order, DATE_ORDERS if order is None else [order])
    earliest, latest = pc.min_element_wise(*candidates.values()), pc.max_element_wise(*candidates.values())
    return pc.if_else(pc.equal(earliest, latest), earliest, None).take(encoded.indices)


def parse_invariant_dates(text: pa.Array) -> pa.Array:
    """Parse `text` as ISO 8601, m/d/yyyy or yyyy/m/d, dropping any UTC offset. Other values become NULL."""
    try:
        return text.cast(_TIMESTAMP)
    except pa.ArrowInvalid:
        encoded = text.dictionary_encode()
    dates = pa.array(map(_parse_iso_date, encoded.dictionary.to_pylist()), _TIMESTAMP)
    if dates.null_count:
        distinct = pc.utf8_lower(encoded.dictionary)
        distinct = pc.if_else(pc.match_substring_regex(distinct, _INVARIANT_PATTERN), distinct, None)
        distinct = _apply_rewrites(distinct, _INVARIANT_REWRITES)
        dates = pc.coalesce(dates, parse_dates_by_order(distinct, "mdy", ["mdy"])["mdy"])
    return dates.take(encoded.indices)


def parse_dates_by_order(
    text: pa.Array, declared_order: str | None, orders: Iterable[str] = DATE_ORDERS
) -> dict[str, pa.Array]:
    """Parse lower-case `text` once for each of `orders`, with NULL for invalid values.

    A four-digit year or a month name overrides the order. `declared_order` is the user's DATE_ORDER.
    """
    matches = pc.extract_regex(text, _DATE_PATTERN)
    groups = dict(zip(matches.type.names, (group.fill_null("") for group in matches.flatten()), strict=True))
    numbers = {name: _parse_field(groups[name]) for name in "abc"}
    widths = {name: to_numpy(pc.binary_length(groups[name])) for name in ("a", "c", "separator", "spaces")}
    is_name = {name: to_mask(pc.ascii_is_alpha(groups[name])) for name in "ab"}
    time_of_day, is_valid = _parse_time_of_day(groups)
    is_valid &= (widths["separator"] + widths["spaces"] > 0) & ~(is_name["a"] & is_name["b"])
    is_year_first = (widths["a"] > 2) & ~is_name["a"]
    # No locale writes the month first with dots, or before a month name.
    is_day_first = is_name["b"] | (to_mask(pc.equal(groups["separator"], ".")) & (declared_order is None))
    dates_by_order = {}
    for order in orders:
        ymd = is_year_first | ((order == "ymd") & ~is_name["a"] & (~is_day_first | (declared_order == "ymd")))
        mdy = ~ymd & (is_name["a"] | ((order == "mdy") & ~is_day_first))
        year = np.where(ymd, numbers["a"], numbers["c"])
        year_width = np.where(ymd, widths["a"], widths["c"])
        year = np.where(year_width == 2, _TWO_DIGIT_YEAR_CUTOFF - (_TWO_DIGIT_YEAR_CUTOFF - year) % 100, year)
        month = np.where(mdy, numbers["a"], numbers["b"])
        day = np.select([ymd, mdy], [numbers["c"], numbers["b"]], numbers["a"])
        midnight, exists = _compute_midnight(year, month, day)
        is_date = is_valid & exists & ((year_width == 2) | (year_width == 4))
        dates_by_order[order] = pa.array(midnight + time_of_day, _TIMESTAMP, mask=~is_date)
    return dates_by_order


def _apply_rewrites(text: pa.Array, rewrites: Iterable[tuple[str, str]]) -> pa.Array:
    for pattern, replacement in rewrites:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _parse_iso_date(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text).replace(tzinfo=None)
    except ValueError:
        return None


def _parse_field(field: pa.Array) -> Ints:
    """Return the value of digits or of a month name, and 0 for anything else."""
    months = pa.array(_MONTH_NUMBERS.values()).take(pc.index_in(field, pa.array(list(_MONTH_NUMBERS))))
    digits = pc.if_else(pc.ascii_is_decimal(field), field, None).cast(pa.int64())
    return to_numpy(pc.coalesce(digits, months).fill_null(0))


def _parse_time_of_day(groups: dict[str, pa.Array]) -> tuple[Ints, np.ndarray]:
    """Return microseconds since midnight, and a mask of the valid times."""
    hour, minute, second = (_parse_field(groups[name]) for name in ("hour", "minute", "second"))
    is_am, is_pm = (to_mask(pc.equal(groups["meridiem"], meridiem)) for meridiem in ("am", "pm"))
    is_valid = (hour <= np.where(is_am | is_pm, 12, 23)) & (minute < 60) & (second < 60)
    hour = np.where(is_am | is_pm, hour % 12 + 12 * is_pm, hour)
    microsecond = _parse_field(pc.utf8_rpad(groups["fraction"], 9, "0")) // 1000
    return ((hour * 60 + minute) * 60 + second) * 1_000_000 + microsecond, is_valid


def _compute_midnight(year: Ints, month: Ints, day: Ints) -> tuple[Ints, np.ndarray]:
    """Return microseconds since 1970, and a mask of the dates that exist.

    Arrow's strptime is not used because it turns February 31 into March.
    """
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    exists = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months) & (year > 0)
    return days.astype("datetime64[us]").astype(np.int64), exists
