"""The options of a location, and their validation."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from dmxlite.common.date_parsing import DATE_ORDERS
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import suggest_name

FORMATS = ("csv", "tsv", "parquet", "arrow", "json", "jsonl", "xlsx", "sqlite", "duckdb")
_VALUE_OPTIONS = ("FORMAT", "DIALECT", "DECIMAL", "DATE_ORDER", "MISSING")
_ROW_OPTIONS = ("HEADER", "TOTALS", "SKIP", "SKIP_AFTER_HEADER", "SKIP_FOOTER")
_DELIMITED_OPTIONS = (*_VALUE_OPTIONS, *_ROW_OPTIONS, "ENCODING", "DELIMITER", "QUOTE", "NULL_PADDING", "RAW")
OPTIONS_BY_FORMAT = {
    **dict.fromkeys(("csv", "tsv"), _DELIMITED_OPTIONS),
    **dict.fromkeys(("json", "jsonl"), (*_VALUE_OPTIONS, "ENCODING")),
    **dict.fromkeys(("sqlite", "duckdb"), (*_VALUE_OPTIONS, "TABLE")),
    **dict.fromkeys(("parquet", "arrow"), _VALUE_OPTIONS),
    "xlsx": (*_VALUE_OPTIONS, *_ROW_OPTIONS, "SHEET"),
}


@dataclass(frozen=True)
class Options:
    """The parsed options. None means that the value is detected from the file."""

    format: str | None = None
    dialect: str = "tsql"
    table: str | None = None
    sheet: str | int | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quote: str = '"'
    header: bool | None = None
    totals: bool | None = None
    skip: int | None = None
    skip_after_header: int = 0
    skip_footer: int = 0
    null_padding: bool = False
    raw: bool = False
    decimal: str | None = None
    date_order: str | None = None
    missing: tuple[str | float, ...] = ()


def parse_options(raw_options: Mapping[str, Any]) -> Options:
    values: dict[str, Any] = {}
    for name, value in raw_options.items():
        if name not in _PARSERS:
            hint = f"use {_FOREIGN_NAMES[name]}" if name in _FOREIGN_NAMES else suggest_name(name, _PARSERS)
            raise ProgrammingError(f"a data source has no option {name}", hint=hint)
        expected, parse = _PARSERS[name]
        try:
            values[name.lower()] = parse(value)
        except ValueError, LookupError:
            raise ProgrammingError(f"{name} must be {expected}, not {value!r}") from None
    options = Options(**values)
    if options.delimiter == options.quote:
        raise ProgrammingError("DELIMITER and QUOTE must differ")
    return options


def reject_inapplicable_options(names: Collection[str], applicable: Collection[str], target: str) -> None:
    for name in names:
        if name not in applicable:
            raise ProgrammingError(f"{name} does not apply to {target}", hint="remove the option")


def _parse_string(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError
    return value


def _create_choice_parser(*choices: str) -> tuple[str, Callable[[Any], str]]:
    expected = ", ".join(f"'{choice}'" for choice in choices[:-1]) + f" or '{choices[-1]}'"
    return expected, lambda value: choices[choices.index(_parse_string(value).lower())]


def _parse_character(value: object) -> str:
    text = {"\\t": "\t", "tab": "\t"}.get(_parse_string(value).lower(), _parse_string(value))
    if len(text) != 1 or not text.isascii() or text.isalnum() or text in "\r\n\0":
        raise ValueError
    return text


def _parse_count(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < 0:
        raise ValueError
    return value


def _parse_encoding(value: object) -> str:
    "a".encode(_parse_string(value))
    return _parse_string(value)


def _parse_missing_value(value: object) -> str | float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return _parse_string(value)
    if isinstance(value, int) and abs(value) >= 2**53:  # as a double it would match its neighbours too
        return str(value)
    return value


def _parse_missing_values(value: object) -> tuple[str | float, ...]:
    return tuple(map(_parse_missing_value, value if isinstance(value, list | tuple) else [value]))


def _parse_boolean(value: object) -> bool:
    return {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}[str(value).lower()]


# By option name: the expected value for error messages, and a parser that raises ValueError or LookupError.
_PARSERS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "FORMAT": _create_choice_parser(*FORMATS),
    "DIALECT": _create_choice_parser("tsql", "duckdb"),
    "TABLE": ("a table's name", _parse_string),
    "SHEET": (
        "a sheet's name or number",
        lambda value: value if isinstance(value, str) else _parse_count(value),
    ),
    "ENCODING": ("the name of an encoding, such as 'windows-1251'", _parse_encoding),
    "DELIMITER": ("one character, such as ';' or '\\t'", _parse_character),
    "QUOTE": ("one character, or '' for none", lambda value: "" if value == "" else _parse_character(value)),
    "HEADER": ("TRUE or FALSE", _parse_boolean),
    "TOTALS": ("TRUE or FALSE", _parse_boolean),
    "SKIP": ("a number of lines", _parse_count),
    "SKIP_AFTER_HEADER": ("a number of rows", _parse_count),
    "SKIP_FOOTER": ("a number of lines", _parse_count),
    "NULL_PADDING": ("TRUE or FALSE", _parse_boolean),
    "RAW": ("TRUE or FALSE", _parse_boolean),
    "DECIMAL": _create_choice_parser(".", ","),
    "DATE_ORDER": _create_choice_parser(*DATE_ORDERS),
    "MISSING": ("text, a number or a list of them, such as '?' or ('?', -999)", _parse_missing_values),
}
# The option to suggest for a name from pandas, DuckDB or BULK INSERT.
_FOREIGN_NAMES = {
    **dict.fromkeys(("SEP", "SEPARATOR", "DELIM", "FIELDTERMINATOR"), "DELIMITER"),
    **dict.fromkeys(
        ("THOUSANDS", "DECIMAL_SEPARATOR"), "DECIMAL, which also determines the thousands separator"
    ),
    **dict.fromkeys(("DATEFORMAT", "DATE_FORMAT", "DAYFIRST"), "DATE_ORDER"),
    **dict.fromkeys(("NULL", "NULLSTR", "NA", "NA_VALUES"), "MISSING"),
}
