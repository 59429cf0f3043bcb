"""VBA's Format, for numbers and dates, in the conventions of US English."""

import re
from collections.abc import Iterable
from datetime import datetime
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from dmxlite.common.columns import DataType
from dmxlite.common.conversions import build_array, format_value, try_convert
from dmxlite.common.date_parsing import MONTHS
from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import quote_string
from dmxlite.expressions.functions.vba import (
    coerce_to_number,
    map_distinct_rows,
    register_arrow_function,
    register_scalar_function,
    try_coerce_to_date,
)

_NAMED_FORMATS = {
    "currency": "$#,##0.00;($#,##0.00)",
    "fixed": "0.00",
    "standard": "#,##0.00",
    "percent": "0.00%",
    "scientific": "0.00E+00",
    "yes/no": '"Yes";"Yes";"No"',
    "true/false": '"True";"True";"False"',
    "on/off": '"On";"On";"Off"',
    "general date": "m/d/yyyy h:nn:ss AM/PM",
    "long date": "dddd, mmmm d, yyyy",
    "medium date": "dd-mmm-yy",
    "short date": "m/d/yyyy",
    "long time": "h:nn:ss AM/PM",
    "medium time": "hh:nn AM/PM",
    "short time": "hh:nn",
}
_NAMED_FORMAT_CODES = {"ddddd": "short date", "dddddd": "long date", "ttttt": "long time"}
_UNSUPPORTED_PATTERN = re.compile(
    r"[a-zA-Z]\d+|[CEFGNPefgp]|[^\"]*@.*"
)  # .NET formats such as N2, and text formats
_PATTERN_HINT = "write one such as '#,##0.00', '0.0%' or 'yyyy-mm-dd', or a name such as 'Percent'"
_LITERAL = r'"[^"]*"?|\\.?'
_SECTION = re.compile(rf"((?:{_LITERAL}|[^;])*)(?:;|$)", re.DOTALL)
_NUMBER_TOKEN = re.compile(rf"{_LITERAL}|[eE][+-][0#]+|.", re.DOTALL)
_DATE_TOKEN = re.compile(
    rf"{_LITERAL}|am/pm|a/p|yyyy|yy|m{{1,4}}|d{{1,6}}|ttttt|ww?|hh?|nn?|ss?|.", re.DOTALL | re.IGNORECASE
)
_MONTHS = [name.capitalize() for name in MONTHS]
_WEEKDAYS = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"]
_DECIMAL_CONTEXT = Context(prec=1000, rounding=ROUND_HALF_UP)


@register_scalar_function(
    "Format(value [, 'format'])",
    "A number or date as text, by a pattern such as '0.0%' or 'yyyy-mm-dd', or a name such as 'Percent'.",
    [None, DataType.TEXT],
    DataType.TEXT,
)
def _format_by_pattern(value: Any, pattern: str = "") -> str:
    if pattern in ("<", ">"):
        return format_value(value).lower() if pattern == "<" else format_value(value).upper()
    if pattern.lower() in ("", "general number"):
        return format_value(value)
    pattern = "general date" if pattern == "c" else pattern
    if (
        pattern.lower() == "general date"
        and isinstance(value, datetime)
        and value.time() == datetime.min.time()
    ):
        pattern = "short date"
    pattern = _NAMED_FORMATS.get(pattern.lower(), pattern)
    unquoted = re.sub(_LITERAL, "", pattern)
    is_date = not re.search("[0#]", unquoted) and re.search("[ymdhnsqw]|ttttt", unquoted, re.IGNORECASE)
    if _UNSUPPORTED_PATTERN.fullmatch(pattern):
        raise DataError(f"Format has no pattern {quote_string(pattern)}", hint=_PATTERN_HINT)
    array = build_array([value])
    number = (
        try_convert(array, DataType.LONG) if isinstance(value, str | Decimal) else coerce_to_number(array)
    )
    if number.null_count:
        number = try_convert(array, DataType.DOUBLE)
    parsed = try_coerce_to_date(array) if is_date else number
    if parsed.null_count:  # text that is neither a number nor a date is returned unchanged
        return str(value)
    return _format_date(parsed[0].as_py(), pattern) if is_date else _format_number(parsed[0].as_py(), pattern)


def _format_fixed_point(number: float, decimals: int = -1, unit: str = "") -> str:
    if not -1 <= decimals <= 99:
        raise ValueError
    return _format_number(number, f"#,##0.{'0' * (2 if decimals == -1 else decimals)}".rstrip(".") + unit)


def _format_numbers(name: str, unit: str, values: pa.Array, *decimals: pa.Array) -> pa.Array:
    return map_distinct_rows(
        name, partial(_format_fixed_point, unit=unit), [coerce_to_number(values), *decimals], DataType.TEXT
    )


for _name, _summary, _unit in (
    ("FormatNumber", "With thousands separators.", ""),
    ("FormatPercent", "As a percentage.", "%"),
):
    register_arrow_function(f"{_name}(number [, decimals])", _summary, [None, DataType.LONG])(
        partial(_format_numbers, _name, _unit)
    )


def _get_calendar_name(names: list[str], number: int, abbreviate: int = 0) -> str:
    if number < 1:
        raise ValueError
    return names[number - 1][: 3 if abbreviate else None]


for _signature, _summary, _names in (
    ("MonthName(month [, abbreviate])", "The month's name.", _MONTHS),
    ("WeekdayName(day [, abbreviate])", "The day's name; 1 is Sunday.", _WEEKDAYS),
):
    register_scalar_function(_signature, _summary, [DataType.LONG] * 2, DataType.TEXT)(
        partial(_get_calendar_name, _names)
    )


def _unquote_token(token: str) -> str:
    return token.strip('"') if token[0] == '"' else token[1:] if token[0] == "\\" else token


class _NumberPattern(NamedTuple):
    """One section of a number format. The lists hold indices into `tokens`."""

    tokens: list[str]
    point_index: int  # of the decimal point, or where it would be
    integer_placeholders: list[int]
    fraction_placeholders: list[int]
    commas: list[int]
    scaling_comma_count: int  # each comma after the last integer placeholder divides by 1000
    exponent_token: str | None


def _parse_number_pattern(section: str) -> _NumberPattern:
    tokens: list[str] = _NUMBER_TOKEN.findall(section)
    exponent = next((token for token in tokens if len(token) > 2 and token[0] in "eE"), None)
    point_index = tokens.index(".") if "." in tokens else tokens.index(exponent) if exponent else len(tokens)
    integers = [index for index in range(point_index) if tokens[index] in "0#"]
    fractions = [index for index in range(point_index, len(tokens)) if tokens[index] in "0#"]
    commas = [
        index for index, token in enumerate(tokens) if token == "," and integers and index > integers[0]
    ]
    commas = [index for index in commas if set(tokens[integers[0] : index]) <= set("0#.,")]
    scaling_comma_count = sum(index > integers[-1] for index in commas)
    return _NumberPattern(tokens, point_index, integers, fractions, commas, scaling_comma_count, exponent)


def _round_to_pattern(value: float, pattern: _NumberPattern) -> tuple[Decimal, int]:
    """Return the scaled and rounded magnitude of `value`, and its power of 10 in scientific notation."""
    number = Decimal(abs(value) if isinstance(value, int) else f"{abs(value):.15g}")
    number = number.scaleb(2 * pattern.tokens.count("%") - 3 * pattern.scaling_comma_count)
    quantum, power = Decimal(1).scaleb(-len(pattern.fraction_placeholders)), 0
    if pattern.exponent_token and number:
        integer_width = max(len(pattern.integer_placeholders), 1)
        power = number.adjusted() - integer_width + 1
        # Rounding can carry into another digit, as from 9.99 to 10.0.
        power += number.scaleb(-power).quantize(quantum, context=_DECIMAL_CONTEXT).adjusted() >= integer_width
    return number.scaleb(-power).quantize(quantum, context=_DECIMAL_CONTEXT), power


def _count_required_digits(pattern: _NumberPattern, placeholders: Iterable[int]) -> int:
    """Return the distance of the last `0` among `placeholders`, which start at the decimal point."""
    counts = (count for count, index in enumerate(placeholders, 1) if pattern.tokens[index] == "0")
    return max(counts, default=0)


def _fill_placeholders(number: Decimal, pattern: _NumberPattern) -> dict[int, str]:
    """Return the text that replaces each placeholder and comma, by token index."""
    integers, fractions = pattern.integer_placeholders, pattern.fraction_placeholders
    integer_digits, _, fraction_digits = f"{number:f}".partition(".")
    integer_digits = integer_digits.lstrip("0").zfill(_count_required_digits(pattern, reversed(integers)))
    fraction_digits = fraction_digits.rstrip("0").ljust(_count_required_digits(pattern, fractions), "0")
    has_thousands_separator = len(pattern.commas) > pattern.scaling_comma_count
    digits_from_right = [
        digit + "," * (has_thousands_separator and power % 3 == 0 and power > 0)
        for power, digit in enumerate(reversed(integer_digits))
    ]
    replacements = dict.fromkeys([*pattern.commas, *integers, *fractions], "")
    replacements.update(zip(reversed(integers), digits_from_right, strict=False))
    replacements.update(zip(fractions, fraction_digits, strict=False))
    if integers or fractions:  # digits without a placeholder precede the first one
        first_index = integers[0] if integers else pattern.point_index
        leading_digits = "".join(reversed(digits_from_right[len(integers) :]))
        replacements[first_index] = leading_digits + replacements.get(
            first_index, pattern.tokens[first_index]
        )
    return replacements


def _format_number(value: float, pattern_text: str) -> str:
    """Format `value`. Up to three sections, separated by `;`, are for positive, negative and zero values."""
    sections = [*_SECTION.findall(pattern_text), "", ""]
    specific_section = sections[1] if value < 0 else sections[2] if value == 0 else ""
    pattern = _parse_number_pattern(specific_section or sections[0])
    number, power = _round_to_pattern(value, pattern)
    replacements = _fill_placeholders(number, pattern)
    if exponent := pattern.exponent_token:
        sign = "-" if power < 0 else "+" * (exponent[1] == "+")
        replacements[pattern.tokens.index(exponent)] = (
            f"{exponent[0]}{sign}{abs(power):0{exponent.count('0')}}"
        )
    text = "".join(
        replacements.get(index, _unquote_token(token)) for index, token in enumerate(pattern.tokens)
    )
    return "-" * (value < 0 and not specific_section and number != 0) + text


def _format_date(value: datetime, pattern: str) -> str:
    tokens = _DATE_TOKEN.findall(pattern)
    codes = [token.lower() for token in tokens]
    hour = (value.hour - 1) % 12 + 1 if "am/pm" in codes or "a/p" in codes else value.hour
    month, weekday = _MONTHS[value.month - 1], _WEEKDAYS[value.isoweekday() % 7]
    numbers = {"m": value.month, "d": value.day, "h": hour, "n": value.minute, "s": value.second}
    text_by_code = {code: str(number) for code, number in numbers.items()}
    text_by_code |= {code * 2: f"{number:02}" for code, number in numbers.items()}
    text_by_code |= {
        "yyyy": f"{value.year:04}",
        "yy": f"{value.year % 100:02}",
        "y": str(value.timetuple().tm_yday),
    }
    text_by_code |= {"mmm": month[:3], "mmmm": month, "ddd": weekday[:3], "dddd": weekday}
    text_by_code |= {"q": str((value.month + 2) // 3), "w": str(value.isoweekday() % 7 + 1)}
    text_by_code["ww"] = str((int(text_by_code["y"]) - int(text_by_code["w"]) + 6) // 7 + 1)
    text_by_code |= {
        code: _format_date(value, _NAMED_FORMATS[name])
        for code, name in _NAMED_FORMAT_CODES.items()
        if code in codes
    }
    text, previous_code = [], ""
    for token, code in zip(tokens, codes, strict=True):
        if code in ("m", "mm") and previous_code in ("h", "hh"):  # after the hour, m is the minute
            code = code.replace("m", "n")
        text.append(
            token.split("/")[value.hour >= 12]
            if code in ("am/pm", "a/p")
            else text_by_code.get(code) or _unquote_token(token)
        )
        previous_code = code if code in text_by_code else previous_code
    return "".join(text)
