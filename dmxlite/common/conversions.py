"""Converts columns to the five DMX data types, builds comparison keys for text, and formats values."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.arrays import (
    Floats,
    get_string_buffers,
    is_table,
    nest,
    to_mask,
    to_numpy,
    unnest,
    with_nulls,
)
from dmxlite.common.columns import DataType
from dmxlite.common.date_parsing import parse_invariant_dates
from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import quote_string

TEXT = pa.string()
DATE = pa.timestamp("us")
# ATTRIBUTE_VALUE is text that sorts and adds as a number where it holds one. A type of its own carries
# that through aliases, derived tables and FLATTENED, so all other text is kept as TEXT.
VARIANT = pa.large_string()

ARROW_TYPES = {
    DataType.LONG: pa.int64(),
    DataType.DOUBLE: pa.float64(),
    DataType.TEXT: TEXT,
    DataType.DATE: DATE,
    DataType.BOOLEAN: pa.bool_(),
}

_PYTHON_TYPES = {str: TEXT, int: pa.int64(), float: pa.float64()}
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_INTEGER = r"^[+-]?\d+(\.0*)?$"
_FIRST_COMBINING_BYTE = 0xCC  # UTF-8 starts U+0300 so; no character before it changes in NFC
TRUE_WORDS = ("true", "yes", "t", "y", "1", "-1")
FALSE_WORDS = ("false", "no", "f", "n", "0")
DATE_RANGE_MESSAGE = "a date falls outside the years 1 to 9999"
MICROSECONDS_PER_DAY = 86_400e6
_TICKS_PER_DAY = {"day": 1} | {
    unit: 86_400 * 1000**exponent for exponent, unit in enumerate(("s", "ms", "us", "ns"))
}
DAYS_BEFORE_1970 = 25_569  # from 1899-12-30, where SSAS and VBA count dates from
_FIRST_DAY, _END_OF_DAYS = -693_593, 2_958_466


class ConversionError(DataError):
    """The value at index `position` cannot be converted. Callers add the row and the column."""

    def __init__(self, position: int, value: object, type: DataType) -> None:
        value_text = quote_string(value[:60]) if isinstance(value, str) else format_value(value)[:60]
        fractional = type is DataType.LONG and isinstance(value, float)
        hint = "a LONG holds integers; declare the column DOUBLE" if fractional else None
        super().__init__(f"{value_text} is not a {type}", hint=hint)
        self.position = position
        self.args = (position, value, type)


class RowError(DataError):
    """An expression failed at `position` of its scope. `evaluate` adds the row number to the message."""

    def __init__(self, position: int, message: str, hint: str | None = None) -> None:
        super().__init__(message, hint=hint)
        self.position = position
        self.args = (position, message, hint)


def is_text(type: pa.DataType) -> bool:
    return bool(pa.types.is_string(type) or pa.types.is_large_string(type) or pa.types.is_string_view(type))


def get_data_type(type: pa.DataType) -> DataType | None:
    """Return the DMX type that corresponds to an Arrow type, or None."""
    if pa.types.is_dictionary(type):
        return get_data_type(type.value_type)
    if is_text(type):
        return DataType.TEXT
    if pa.types.is_integer(type):
        return DataType.LONG
    if pa.types.is_floating(type) or pa.types.is_decimal(type):
        return DataType.DOUBLE
    if pa.types.is_boolean(type):
        return DataType.BOOLEAN
    if pa.types.is_timestamp(type) or pa.types.is_date(type):
        return DataType.DATE
    return None


def fold_text(text: pa.Array) -> pa.Array:
    """Return `text` in lower case, without trailing blanks."""
    if _get_max_byte(text) < 0x80:
        return pc.ascii_lower(pc.ascii_rtrim(text, " "))  # several times as fast
    return pc.utf8_lower(pc.utf8_rtrim(text, " "))


def normalize_nfc(text: pa.Array) -> pa.Array:
    """Return `text` in Unicode NFC. macOS and PDFs often supply decomposed accents."""
    if _get_max_byte(text) < _FIRST_COMBINING_BYTE:
        return text
    distinct = text.dictionary_encode()
    # Arrow 21 decomposes when it is asked for NFC.
    values = [normalize("NFC", item) for item in distinct.dictionary.to_pylist()]
    return pa.array(values, TEXT).take(distinct.indices)


def _get_max_byte(text: pa.Array) -> int:
    return int(get_string_buffers(text)[0].view(np.uint8).max(initial=0))


def to_comparison_keys(array: pa.Array) -> pa.Array:
    """Return keys that are identical exactly when the values are equal in DMX."""
    if is_text(array.type):
        return fold_text(normalize_nfc(array.cast(TEXT)))
    return pc.add(array, 0.0) if pa.types.is_floating(array.type) else array  # -0.0 becomes 0.0


def convert(array: pa.Array, type: DataType) -> pa.Array:
    """Return `array` as `type`, preserving dictionary encoding. NaN becomes NULL. Raises ConversionError."""
    _check_date_range(array)
    if array.type == ARROW_TYPES[type] and type is not DataType.DOUBLE:
        return array
    if pa.types.is_dictionary(array.type):
        try:
            dictionary = convert(array.dictionary, type)
        except ConversionError:  # an unused entry may be to blame, and the error must name a row
            return convert(array.dictionary_decode(), type)
        return pa.DictionaryArray.from_arrays(array.indices, dictionary, safe=False)
    if pa.types.is_floating(array.type):
        array = _require_finite(array, type)
    converted = try_convert(array, type)
    if converted.null_count > array.null_count:
        position = int(np.argmax(to_mask(converted.is_null()) & to_mask(array.is_valid())))
        raise ConversionError(position, array[position].as_py(), type)
    return converted


def _check_date_range(array: pa.Array) -> None:
    """Reject dates outside the years 1 to 9999, such as a database's 'infinity'."""
    if not isinstance(array, pa.TimestampArray | pa.Date32Array) or array.null_count == len(array):
        return
    per_day = _TICKS_PER_DAY[getattr(array.type, "unit", "day")]
    first, last = (bound.value // per_day + DAYS_BEFORE_1970 for bound in pc.min_max(array).values())
    if first < _FIRST_DAY or last >= _END_OF_DAYS:
        raise DataError(DATE_RANGE_MESSAGE, hint="make it NULL in the source, as with nullif(d, 'infinity')")


def try_convert(array: pa.Array, type: DataType) -> pa.Array:
    """Return `array` as `type`, with NULL where a value cannot be converted."""
    target = ARROW_TYPES[type]
    if array.type == target:
        return array
    source = get_data_type(array.type)
    if pa.types.is_decimal(array.type):  # through text: Arrow's direct cast is off in the last digit
        source, array = DataType.TEXT, array.cast(TEXT)
    if source is DataType.TEXT:
        return _parse_text(array.cast(TEXT), type)
    if type is DataType.TEXT:
        return _format_array(array)
    if source is DataType.DATE and type is DataType.DATE:
        return to_local_time(array).cast(DATE, safe=False)
    if source in (None, DataType.DATE) or type is DataType.DATE:
        return pa.nulls(len(array), target)
    if type is DataType.BOOLEAN:
        numbers = array.cast(pa.float64(), safe=False)
        return _null_unless(pc.is_in(numbers, pa.array([0.0, 1.0, -1.0])), numbers).cast(target)
    if type is DataType.LONG and array.type == pa.uint64():
        array = _null_unless(pc.less(array, pa.scalar(2**63, pa.uint64())), array)
    elif type is DataType.LONG and source is DataType.DOUBLE:
        numbers = array.cast(pa.float64(), safe=False)
        array = _null_unless(
            pc.and_(pc.equal(pc.floor(numbers), numbers), pc.less(pc.abs(numbers), 2.0**63)), array
        )
    return array.cast(target, safe=False)


def to_local_time(array: pa.Array) -> pa.Array:
    """Return zoned timestamps as naive local times, and any other array unchanged."""
    return pc.local_timestamp(array) if pa.types.is_timestamp(array.type) and array.type.tz else array


def widen_by_digits(array: pa.Array) -> pa.Array:
    """Return a float32 `array` as the doubles of its shortest decimal forms, so that 0.1 stays 0.1.

    Integers keep their exact values, and an array of another type is returned unchanged.
    """
    is_dictionary = pa.types.is_dictionary(array.type)
    if (array.type.value_type if is_dictionary else array.type) != pa.float32():
        return array
    encoded = array if is_dictionary else array.dictionary_encode()
    exact = encoded.dictionary.cast(pa.float64())
    decimal = encoded.dictionary.cast(TEXT).cast(pa.float64())
    return pc.if_else(pc.equal(pc.floor(exact), exact), exact, decimal).take(encoded.indices)


def exceeds_double_precision(array: pa.Array) -> bool:
    """Return whether a numeric `array` reaches 2^53, from where a double skips integers."""
    bounds = [bound.as_py() or 0 for bound in pc.min_max(array).values()]
    return bool(max(map(abs, bounds)) >= 2**53)


def _null_unless(condition: pa.Array, array: pa.Array) -> pa.Array:
    return pc.if_else(condition, array, pa.scalar(None, array.type))


def _require_finite(array: pa.Array, type: DataType) -> pa.Array:
    if array.type == pa.float32() and type is DataType.TEXT:  # by its digits, so that 0.1 stays 0.1
        array = array.cast(TEXT)
    if array.type != pa.float64():
        array = array.cast(pa.float64())
    values = to_numbers(array)
    finite = np.isfinite(values)
    if len(array) - np.count_nonzero(finite) == array.null_count:
        return array
    if (infinite := np.isinf(values)).any():
        position = int(np.argmax(infinite))
        raise ConversionError(position, float(values[position]), type)
    return with_nulls(values, finite)


def _parse_text(text: pa.Array, type: DataType) -> pa.Array:
    if type is DataType.TEXT:
        return text
    text = pc.utf8_trim_whitespace(text)
    if type is DataType.BOOLEAN:
        words = pc.index_in(pc.utf8_lower(text), pa.array(TRUE_WORDS + FALSE_WORDS))
        return pc.less(words, len(TRUE_WORDS))
    if type is DataType.DATE:
        return parse_invariant_dates(text)
    if type is DataType.DOUBLE:
        try:
            numbers = text.cast(pa.float64())
        except pa.ArrowInvalid:
            numbers = _null_unless(pc.match_substring_regex(text, _NUMBER), text).cast(pa.float64())
        return _null_unless(pc.is_finite(numbers), numbers)
    if pc.all(pc.ascii_is_decimal(text)).as_py() and (pc.max(pc.binary_length(text)).as_py() or 0) < 19:
        return text.cast(pa.int64())
    return _parse_integers(text)


def _parse_integers(text: pa.Array) -> pa.Array:
    """Parse digits exactly, even beyond 2^53. Other forms, such as `1e3`, go through a double."""
    is_integer = pc.match_substring_regex(text, _INTEGER)
    is_short = pc.less(pc.binary_length(text), 38)
    digits = pc.replace_substring_regex(_null_unless(pc.and_(is_integer, is_short), text), r"^\+|\.0*$", "")
    exact = digits.cast(pa.decimal128(38))
    low, high = pa.array([-(2**63), 2**63 - 1]).cast(pa.decimal128(38))
    fits = pc.and_(pc.greater_equal(exact, low), pc.less_equal(exact, high))
    others = try_convert(
        _parse_text(_null_unless(pc.invert(is_integer), text), DataType.DOUBLE), DataType.LONG
    )
    return pc.coalesce(_null_unless(fits, exact).cast(pa.int64()), others)


def _format_array(array: pa.Array) -> pa.Array:
    if pa.types.is_integer(array.type) or pa.types.is_null(array.type):
        return array.cast(TEXT)
    if pa.types.is_nested(array.type) or pa.types.is_binary(array.type):
        return pa.nulls(len(array), TEXT)
    if isinstance(array, pa.UuidArray):
        return _format_uuids(array)
    if isinstance(array, pa.ExtensionArray):
        return pa.array([None if item is None else str(item) for item in array.to_pylist()], TEXT)
    distinct = array.dictionary_encode()
    labels = [format_value(item) for item in distinct.dictionary.to_pylist()]
    return pa.array(labels, TEXT).take(distinct.indices)


def _format_uuids(uuids: pa.Array) -> pa.Array:
    data = uuids.storage.buffers()[1] or b""
    digits = bytes(data[16 * uuids.offset : 16 * (uuids.offset + len(uuids))]).hex().encode()
    text = pa.array(np.frombuffer(digits, "S32"), pa.binary()).cast(TEXT)
    text = pc.replace_substring_regex(text, r"^(.{8})(.{4})(.{4})(.{4})", r"\1-\2-\3-\4-")
    return _null_unless(uuids.is_valid(), text)


def format_number(value: float) -> str:
    """Format a double as in SSAS captions: 15 significant digits, an exponent past 15 decimals."""
    text = f"{value + 0.0:.15g}"
    if "e" not in text and len(text.partition(".")[2]) <= 15:
        return text
    if "e-" in text and float(fixed := f"{value:.15f}") == float(text):
        return fixed.rstrip("0")
    mantissa, _, exponent = f"{value:.14E}".partition("E")
    return f"{mantissa.rstrip('0').rstrip('.')}E{exponent}"


def format_value(value: Any) -> str:
    """Format a value for a caption or a state label."""
    if isinstance(value, float):
        return format_number(value)
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
    return value.isoformat() if isinstance(value, date) else str(value)


def build_array(values: Sequence[Any]) -> pa.Array:
    """Build a column from Python values. A mix that no single type holds becomes text, losslessly."""
    kinds = set(map(type, values)) - {type(None)}
    if len(values) > 1 and all(issubclass(kind, date) for kind in kinds) and has_mixed_dates(values):
        values = _unify_dates(values)
    try:  # Arrow's own inference costs more than the conversion of a few values
        return pa.array(values, _PYTHON_TYPES.get(kinds.pop()) if len(kinds) == 1 else None)
    except pa.ArrowInvalid, pa.ArrowTypeError, OverflowError:
        texts = (repr(item) if isinstance(item, float) else format_value(item) for item in values)
        return pa.array(
            [None if item is None else text for item, text in zip(values, texts, strict=True)], TEXT
        )


def has_mixed_dates(values: Iterable[Any]) -> bool:
    """Return whether `values` mix dates, naive datetimes and zoned ones, which Arrow would coerce lossily."""
    dates = (value for value in values if isinstance(value, date))
    return len({value.tzinfo is None if isinstance(value, datetime) else None for value in dates}) > 1


def _unify_dates(values: Sequence[date | None]) -> list[date | None]:
    """Return `values` as datetimes. Naive ones take the first time zone among the others."""
    tzinfo = next(filter(None, (getattr(value, "tzinfo", None) for value in values)), None)
    return [
        value.replace(tzinfo=value.tzinfo or tzinfo)
        if isinstance(value, datetime)
        else value and datetime.combine(value, time(), tzinfo)
        for value in values
    ]


def normalize_array(array: pa.Array) -> pa.Array:
    """Return a source column as expressions expect it: no dictionary, one text type, NULL for NaN."""
    if pa.types.is_dictionary(array.type):
        return normalize_array(array.dictionary).take(array.indices)
    if is_table(array.type):
        offsets, rows = unnest(array)
        return nest(offsets, [normalize_array(column) for column in rows.columns], list(rows.schema))
    if isinstance(array, pa.UuidArray):
        return _format_uuids(array)
    if isinstance(array, pa.JsonArray):
        return array.storage.cast(TEXT)
    _check_date_range(array)
    if getattr(array.type, "unit", None) == "ns":  # Python's own types end at microseconds
        return array.cast(_to_microsecond_type(array.type), safe=False)
    if array.type == pa.float16():  # few Arrow functions take it
        array = array.cast(pa.float32())
    if pa.types.is_floating(array.type) and (unknown := pc.is_nan(array)).true_count:
        return _null_unless(pc.invert(unknown), array)
    return array.cast(TEXT) if array.type != TEXT and is_text(array.type) else array


def _to_microsecond_type(type: pa.DataType) -> pa.DataType:
    if pa.types.is_timestamp(type):
        return pa.timestamp("us", type.tz)
    return pa.duration("us") if pa.types.is_duration(type) else pa.time64("us")


def to_numbers(array: pa.Array) -> Floats:
    """A LONG, DOUBLE or DATE column as floats: NULL is NaN, a date is local days from 1899-12-30."""
    if pa.types.is_timestamp(array.type):
        array = to_local_time(array).cast(DATE, safe=False)
        return np.asarray(to_numpy(array.cast(pa.int64())) / MICROSECONDS_PER_DAY + DAYS_BEFORE_1970)
    if array.null_count and array.type == pa.float64():  # often NaN lies under each NULL already
        raw = np.frombuffer(array.buffers()[1], np.float64, len(array), array.offset * 8)
        if np.count_nonzero(np.isnan(raw)) == array.null_count and not pc.is_nan(array).true_count:
            return raw
    return to_numpy(array).astype(np.float64, copy=False)


def round_half_away(numbers: Floats) -> Floats:
    """Round to integers, with halves away from zero."""
    return np.trunc(numbers + np.copysign(0.5, numbers))


def from_numbers(numbers: Floats, type: DataType) -> pa.Array:
    """The inverse of `to_numbers`. A LONG rounds half away from zero; a date, to the millisecond."""
    missing = ~np.isfinite(numbers)
    mask = missing if missing.any() else None
    if type is DataType.DOUBLE:
        return pa.array(numbers, mask=mask)
    if type is DataType.DATE:
        if ((numbers < _FIRST_DAY) | (numbers >= _END_OF_DAYS)).any():
            raise DataError(DATE_RANGE_MESSAGE)
        numbers = np.round((numbers - DAYS_BEFORE_1970) * MICROSECONDS_PER_DAY, -3)
    rounded = np.where(missing, 0, round_half_away(numbers))
    if np.abs(rounded).max(initial=0) >= 2.0**63:
        raise DataError(f"a result is too large for a {type}", hint="declare the column DOUBLE")
    return pa.array(rounded.astype(np.int64), ARROW_TYPES[type], mask=mask)
