"""Dates with a time zone. A zoned value is an instant; a naive one is a local time in the other's zone."""

from collections.abc import Iterable, Sequence
from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.arrays import decode_dictionaries
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import DATE, TEXT, VARIANT, convert, is_text, try_convert

_OFFSET = (
    r"(?i):\d\d(?:[.,]\d+)? ?(?:[ap]m)? ?"
    r"(?:z|utc|gmt|(?P<sign>[+-])(?P<hours>[01]\d|2[0-3]):?(?P<minutes>[0-5]\d)?)\s*$"
)


def get_time_zone(type: pa.DataType) -> str | None:
    if pa.types.is_dictionary(type):
        return get_time_zone(type.value_type)
    return type.tz if pa.types.is_timestamp(type) else None


def find_time_zone(arrays: Iterable[pa.Array]) -> str | None:
    """Return the time zone of the first zoned array."""
    return next(filter(None, (get_time_zone(array.type) for array in arrays)), None)


def parse_utc_offsets(text: pa.Array) -> pa.Array:
    """Return the UTC offset that ends each value, as a duration; NULL where there is none."""
    sign, *digits = pc.extract_regex(text.cast(TEXT), _OFFSET).flatten()
    hours, minutes = (pc.utf8_lpad(part, 2, "0").cast(pa.int64()) for part in digits)
    seconds = pc.multiply(pc.add(pc.multiply(hours, 60), minutes), pc.if_else(pc.equal(sign, "-"), -60, 60))
    return seconds.cast(pa.duration("s"))


def format_utc_offset(offset: timedelta) -> str:
    """Return the name of the fixed time zone with this offset, such as +05:30."""
    minutes = round(offset.total_seconds() / 60)
    return "{}{:02}:{:02}".format("-" if minutes < 0 else "+", *divmod(abs(minutes), 60))


def localize(dates: pa.Array, time_zone: str | None, offsets: pa.Array | None = None) -> pa.Array:
    """Return naive `dates` as instants in `time_zone`, or unchanged if that is None or they are zoned.

    A value with an entry in `offsets` is a local time at that UTC offset; any other, in `time_zone`.
    """
    if time_zone is None or get_time_zone(dates.type):
        return dates
    instants = pc.assume_timezone(dates, time_zone, ambiguous="earliest", nonexistent="latest")
    if offsets is None:
        return instants
    return pc.coalesce(pc.subtract(dates, offsets).cast(instants.type), instants)


def convert_in_zone(array: pa.Array, type: DataType, time_zone: str | None) -> pa.Array:
    """Like `convert`, but return a DATE as instants in `time_zone` unless that is None."""
    if time_zone is None or type is not DataType.DATE:
        return convert(array, type)
    array = decode_dictionaries(array)
    dates = convert(array, type)  # also checks the range of zoned values
    if get_time_zone(array.type):
        return array.cast(pa.timestamp(DATE.unit, time_zone), safe=False)
    return localize(dates, time_zone, parse_utc_offsets(array) if is_text(array.type) else None)


def align_dates(arrays: Sequence[pa.Array]) -> list[pa.Array]:
    """Return `arrays` as dates of one type, in the first time zone among them if there is one."""
    time_zone = find_time_zone(arrays)
    arrays = [try_convert(array, DataType.DATE) if array.type == VARIANT else array for array in arrays]
    return [convert_in_zone(array, DataType.DATE, time_zone) for array in arrays]
