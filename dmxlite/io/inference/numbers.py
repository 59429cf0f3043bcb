"""Parsing and detection of localized number formats: 1.234,5 and 1,234.5, $12, (12), 12%."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.arrays import get_string_buffers, to_mask
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import ARROW_TYPES, try_convert
from dmxlite.io.inference.cells import cast_or_none

OTHER_SEPARATOR = {".": ",", ",": "."}

_THOUSANDS_SEPARATORS = "'’ \u00a0\u202f\u2009"
_CURRENCY = r"\p{Sc}|\b(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|INR)\b"
_SPACES = "[ \u00a0\u202f]*"
_FRACTION_PATTERN = r"^[^.,]*[.,][^.,]*$|\..*,|,.*\."  # valid for unambiguous values only
# Text that a number cannot preserve: leading zeros, a phone number's plus, a code such as 12E3, a unit.
_LOSSY_PATTERN = r"^-?0\d|^\+[\d ]+$|^\d+[eE]\d+$|[\p{Sc}%()A-DF-Z]|^-?\d{19}"


def parse_plain_numbers(text: pa.Array, type: DataType) -> pa.Array | None:
    """Return `text` as LONG or DOUBLE if every value is a plain literal, else None. This is the fast path."""
    numbers = cast_or_none(text, ARROW_TYPES[type])
    if numbers is None:
        return None
    if type is DataType.DOUBLE:
        return None if pc.is_finite(numbers).false_count else numbers
    has_letters = get_string_buffers(text)[0].max(initial=0) > ord("9")  # Arrow also parses 0x10
    return None if has_letters else numbers


def swap_separators(text: pa.Array) -> pa.Array:
    """Exchange points and commas, in one pass over the data buffer."""
    validity, offsets, data = text.buffers()
    swapped = pa.py_buffer(bytes(data or b"").translate(bytes.maketrans(b".,", b",.")))
    return pa.Array.from_buffers(text.type, len(text), [validity, offsets, swapped], offset=text.offset)


def parse_numbers(text: pa.Array, type: DataType, decimal_separator: str) -> pa.Array:
    """Return `text` as LONG or DOUBLE, with NULL for invalid values."""
    text = _normalize_affixes(text)
    text = pc.if_else(pc.match_substring_regex(text, _build_number_pattern(decimal_separator)), text, None)
    text = pc.replace_substring_regex(text, _build_thousands_pattern(decimal_separator), "")
    text = pc.replace_substring(pc.replace_substring(text, decimal_separator, "."), "%", "e-2")
    return try_convert(text, type)


def _build_thousands_pattern(decimal_separator: str) -> str:
    return f"[{OTHER_SEPARATOR[decimal_separator]}{_THOUSANDS_SEPARATORS}]"


def _build_number_pattern(decimal_separator: str) -> str:
    group, point = _build_thousands_pattern(decimal_separator), f"[{decimal_separator}]"
    integer = rf"\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}"  # also 12,34,567
    return rf"^[+-]?(({integer})({point}\d*)?|{point}\d+)([eE][+-]?\d+|%)?$"


def _normalize_affixes(text: pa.Array) -> pa.Array:
    """Remove currencies, and rewrite (12) and 12- as -12."""
    if not pc.match_substring_regex(text, r"[^\d.,eE+-]|-$").true_count:
        return text
    for pattern, replacement in (
        ("−", "-"),
        (rf"^([+(-]?)(?:{_CURRENCY}){_SPACES}|{_SPACES}(?:{_CURRENCY})(\)?)$", r"\1\2"),
        (rf"{_SPACES}%$", "%"),
        (r"^\((.*)\)$|^([^-]+)-$", r"-\1\2"),
    ):
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


class NumberFormatDetector:
    """Accumulates evidence of a column's decimal separator, one batch at a time."""

    def __init__(self) -> None:
        self.decimal_separators: set[str] = set()  # the decimal separators that some value requires
        self.ambiguous_values: dict[str, str] = {}  # the first value such as 1,234, by its separator
        self.all_ambiguous_are_integers = True  # they end in 000, so are integers with either separator
        self.all_numbers = True
        self.has_fraction = False

    def observe(self, text: pa.Array) -> None:
        if self._adds_no_evidence(text):
            return
        distinct = _normalize_affixes(pc.unique(text).drop_null())
        fits = {
            separator: pc.match_substring_regex(distinct, _build_number_pattern(separator))
            for separator in ".,"
        }
        self.all_numbers &= not pc.or_(*fits.values()).false_count
        unambiguous = distinct.filter(pc.xor(*fits.values()))
        self.has_fraction |= bool(pc.match_substring_regex(unambiguous, _FRACTION_PATTERN).true_count)
        fitting_both = distinct.filter(pc.and_(*fits.values()))
        for separator, other_separator in OTHER_SEPARATOR.items():
            if pc.and_not(fits[separator], fits[other_separator]).true_count:
                self.decimal_separators.add(separator)
            if len(ambiguous := fitting_both.filter(pc.match_substring(fitting_both, separator))):
                self.ambiguous_values.setdefault(separator, ambiguous[0].as_py())
                self.all_ambiguous_are_integers &= not pc.ends_with(ambiguous, "000").false_count

    def _adds_no_evidence(self, text: pa.Array) -> bool:
        """Return whether `text` holds only plain integers, or plain fractions in the known format."""
        has_points = self.has_fraction and self.decimal_separators == {"."}
        if parse_plain_numbers(text, DataType.DOUBLE if has_points else DataType.LONG) is not None:
            return True
        has_commas = self.has_fraction and self.decimal_separators == {","}
        return has_commas and parse_plain_numbers(swap_separators(text), DataType.DOUBLE) is not None


def filter_irregular_values(text: pa.Array) -> pa.Array:
    """Return the values that may be lossy as numbers: long, zero-padded or with non-numeric characters."""
    data, offsets = get_string_buffers(text)
    if not len(data):
        return text
    starts = offsets[:-1] + (data.take(offsets[:-1], mode="clip") == ord("-"))
    first_byte, second_byte = (data.take(indices, mode="clip") for indices in (starts, starts + 1))
    is_irregular = (first_byte == ord("0")) & (second_byte != ord(".")) & (offsets[1:] > starts + 1)
    lengths = np.diff(offsets)
    if (is_long := lengths > 15).any():
        is_irregular |= is_long & ~to_mask(pc.match_substring(text, ".")) | (lengths > 19)
    non_numeric_offsets = np.flatnonzero((data < ord(",")) | (data > ord("9")))
    is_irregular[np.searchsorted(offsets, non_numeric_offsets, "right") - 1] = True
    return text.filter(is_irregular)


def is_lossy_as_number(text: pa.Array) -> bool:
    """Return whether parsing `text` as numbers would lose information, such as the zero of 01234."""
    candidates = text.filter(pc.match_substring_regex(text, _LOSSY_PATTERN))
    if pc.match_substring_regex(candidates, r"^-?[1-9]\d{18}$").false_count:
        return True
    return len(candidates) > 0 and parse_plain_numbers(candidates, DataType.LONG) is None
