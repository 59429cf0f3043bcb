"""Parses and formats dates in the styles of CONVERT."""

from collections.abc import Iterable

from dmxlite.io.readers.duckdb_connection import quote_literal
from dmxlite.io.tsql.errors import (
    raise_unsupported,
)
from dmxlite.io.tsql.types import DATETIME, SMALL_DATETIME, Kind, Value

_DATE_STYLES = {
    101: "%m/%d/%Y",
    102: "%Y.%m.%d",
    103: "%d/%m/%Y",
    104: "%d.%m.%Y",
    105: "%d-%m-%Y",
    106: "%d %b %Y",
    107: "%b %d, %Y",
    110: "%m-%d-%Y",
    111: "%Y/%m/%d",
    112: "%Y%m%d",
    23: "%Y-%m-%d",
}
_TIME_STYLES = {
    120: "%Y-%m-%d %H:%M:%S",
    121: "%Y-%m-%d %H:%M:%S.%g",
    126: "%Y-%m-%dT%H:%M:%S.%g",
    108: "%H:%M:%S",
}
_STYLE_ALIASES = {0: 100, 20: 120, 21: 121, 25: 121, 8: 108, 24: 108}
_DEFAULT_DATE_FORMATS = (
    *(order.replace("-", separator) for order in ("%Y-%m-%d", "%m-%d-%Y") for separator in "-/."),
    "%Y%m%d",
    *(
        date_format.replace("%b", month)
        for date_format in ("%b %d %Y", "%d %b %Y", "%d-%b-%Y")
        for month in ("%b", "%B")
    ),
)
_TIME_FORMATS = ("", "%H:%M:%S", "%H:%M:%S.%n", "%H:%M", "%I:%M%p", "%I:%M:%S%p", "%I:%M:%S.%n%p", "%I%p")
UTC_OFFSET_PATTERN = r"(:\d\d(?:\.\d+)?) ?[+-]\d\d:\d\d$"
_TWO_DIGIT_YEAR_PREFIX = r"\d\d?[-/.]\w+[-/.]|[a-z]+ \d\d? |\d\d? [a-z]+ "
# Rewrites of SQL Server's other date formats to those above. Two-digit years mean 1950 to 2049.
_NORMALIZATIONS = (
    (r",? +", " "),
    (r" ([ap]m)$|z$", r"\1"),
    (UTC_OFFSET_PATTERN, r"\1"),
    (r"(\.\d{6})\d+", r"\1"),  # rounding a seventh digit could reach the next day
    (r"(:\d\d:\d\d):(\d{3})", r"\1.\2"),
    (r"^(\d{4})$", r"\10101"),
    (r"^(\d\d?:)", r"19000101 \1"),
    (r"^([a-z]+) (\d{4})$", r"\1 1 \2"),
    *(
        (pattern.replace("#", digit), rf"\1{century}\2")
        for digit, century in (("[0-4]", 20), ("[5-9]", 19))
        for pattern in (rf"^({_TWO_DIGIT_YEAR_PREFIX})(#\d(?:$| ))", r"^()(#\d{5}(?:$| ))")
    ),
)
# DuckDB would take the 5 of 3/4/5 for the year 5.
_FOUR_DIGIT_YEAR_DATE = r"^(\d{8}|\d{4}[-/.]\d\d?[-/.]\d\d?|\w+[-/. ]\w+[-/. ]\d{4})($|[ T])"


def build_date_formatter(date: Value, style: int | None, max_length: int) -> str:
    """Return SQL that formats `date`. `max_length` is the target type's length, or 0 if unlimited."""
    sql, style = date.sql, style if style is None else _STYLE_ALIASES.get(style, style)
    if date.kind is Kind.DATE and style in (None, 120, 121, 126):
        style = 23
    if style == 100 or (style is None and date.type in (DATETIME, SMALL_DATETIME)):
        pattern = "%b %d %Y" if date.kind is Kind.DATE else "%b %d %Y %I:%M%p"
        return f"replace(strftime({sql}, '{pattern}'), ' 0', '  ')"
    if style is None and 0 < max_length <= len("yyyy-mm-dd"):
        style = 23  # a file's column may be a date or a datetime2, whose text has the same prefix
    if style is None:
        raise_unsupported(
            "converting a datetime to text without a style", "write CONVERT(varchar(19), d, 120)"
        )
    if style < 13 and style + 100 in _DATE_STYLES:
        return f"strftime({sql}, '{_DATE_STYLES[style + 100].replace('%Y', '%y')}')"
    if style not in _DATE_STYLES | _TIME_STYLES:
        raise_unsupported(
            f"the date style {style}", "use one of 23, 100 to 108, 110 to 112, 120, 121 and 126"
        )
    text = f"strftime({sql}, '{(_DATE_STYLES | _TIME_STYLES)[style]}')"
    return f"replace({text}, '.000', '')" if style == 126 else text


def build_date_parser(text: str, style: int | None) -> str:
    """Return SQL that parses `text` as a timestamp, giving NULL where it is invalid."""
    style = _STYLE_ALIASES.get(style or 0, style)
    if style in (100, 101, 107, 110, 120, 121, 126):
        date_formats: tuple[str, ...] = _DEFAULT_DATE_FORMATS
    elif style in _DATE_STYLES:
        date_formats = (
            *(
                _DATE_STYLES[style].replace(separator, other_separator)
                for separator in "-/."
                for other_separator in "-/."
            ),
            "%Y%m%d",
        )
    else:
        raise_unsupported(f"reading a date in style {style}")
    for pattern, replacement in _NORMALIZATIONS:
        text = f"regexp_replace({text}, {quote_literal(pattern)}, {quote_literal(replacement)}, 'gi')"
    # Date and time are parsed separately, since each format that fails costs time.
    date_sql = _build_strptime(
        f"regexp_extract({text}, '{_FOUR_DIGIT_YEAR_DATE}', 1)", dict.fromkeys(date_formats)
    )
    time_sql = _build_strptime(
        f"regexp_replace({text}, '{_FOUR_DIGIT_YEAR_DATE}', '1970 ')",
        (f"%Y {time_format}".strip() for time_format in _TIME_FORMATS),
    )
    return f"({date_sql} + to_microseconds(epoch_us({time_sql})))"


def _build_strptime(text: str, formats: Iterable[str]) -> str:
    return f"CAST(try_strptime({text}, [{', '.join(map(quote_literal, formats))}]) AS TIMESTAMP)"
