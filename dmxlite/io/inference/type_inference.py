"""Type inference for one text column: a `TypeInferrer` observes its values and builds its `ColumnParser`."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.arrays import get_string_buffers
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import try_convert
from dmxlite.common.date_parsing import parse_dates
from dmxlite.common.identifiers import quote_string
from dmxlite.common.time_zones import localize, parse_utc_offsets
from dmxlite.io.inference.cells import PROBE_SIZE, trim_cells
from dmxlite.io.inference.dates import DateFormatInferrer, cast_iso_dates
from dmxlite.io.inference.numbers import (
    OTHER_SEPARATOR,
    NumberFormatDetector,
    filter_irregular_values,
    is_lossy_as_number,
    parse_numbers,
    parse_plain_numbers,
    swap_separators,
)
from dmxlite.io.options import Options
from dmxlite.io.raw_table import MIXED_DELIMITERS, AmbiguousNumber

# Scans all text columns of the table. It is called only if a column is ambiguous by itself.
type _TableInference = Callable[[], Sequence[TypeInferrer]]

_NUMERIC_TYPES = (DataType.LONG, DataType.DOUBLE)
_MISSING_MARKERS = ("na", "n/a", "#n/a", "<na>", "null", "nan", "nat", "none", "\\n")  # not in TEXT columns
_AMBIGUOUS_COMMA = r"^\D*\d{1,3},\d{3}\D*$"


class Ambiguity(NamedTuple):
    """Describes a value that can be parsed in two ways."""

    message: str
    hint: str


class ColumnParser(NamedTuple):
    """Parses a text column in a fixed format. It is picklable, and `parse` is pure."""

    type: DataType
    decimal_separator: str = "."
    date_order: str | None = None
    rejects_ambiguous_commas: bool = False  # set if no observed value showed the decimal separator
    time_zone: str | None = None

    def parse(self, text: pa.Array) -> tuple[pa.Array, pa.Array | None]:
        """Return the values, with NULL for invalid ones, and `text` with its missing markers nullified.

        The second item is None if the fast path parsed `text` as it is, so that every value is valid.
        """
        if self.type is DataType.TEXT:
            return text, None
        if (values := self._parse_plain(text)) is not None:
            return values, None
        text = nullify_missing_markers(text)
        if (values := self._parse_plain(text)) is not None:
            return values, text
        if self.type is DataType.DATE:
            offsets = parse_utc_offsets(text) if self.time_zone else None
            return localize(parse_dates(text, self.date_order), self.time_zone, offsets), text
        encoded = text.dictionary_encode()
        if self.type is DataType.BOOLEAN:
            return try_convert(encoded.dictionary, self.type).take(encoded.indices), text
        numbers = parse_numbers(encoded.dictionary, self.type, self.decimal_separator)
        if self.rejects_ambiguous_commas:
            is_ambiguous = pc.match_substring_regex(encoded.dictionary, _AMBIGUOUS_COMMA)
            numbers = pc.if_else(is_ambiguous, None, numbers)
        return numbers.take(encoded.indices), text

    def _parse_plain(self, text: pa.Array) -> pa.Array | None:
        if self.type is DataType.DATE:
            dates = cast_iso_dates(text)
            return None if dates is None else localize(dates, self.time_zone)
        if self.type is DataType.DOUBLE and self.decimal_separator == ",":
            text = swap_separators(text)
        return parse_plain_numbers(text, self.type) if self.type in _NUMERIC_TYPES else None

    def can_parse(self, value: str) -> bool:
        values, _ = self.parse(pa.array([value]))
        return bool(values[0].is_valid)

    def suggest_fix(self, value: str, missing_values: Sequence[str | float] = ()) -> str:
        """Return the hint for a `value` that `parse` rejected, given the current MISSING option."""
        if self.type in _NUMERIC_TYPES and (fix := self._suggest_number_fix(value)):
            return fix
        if self.type is DataType.DATE and (fix := _suggest_date_fix(value)):
            return fix
        literals = ", ".join(
            quote_string(item) if isinstance(item, str) else str(item)
            for item in [*missing_values, value[:20]]
        )
        option = f"MISSING = ({literals})" if missing_values else f"MISSING = {literals}"
        return f"correct the value, declare the column TEXT, or give {option} if it means NULL"

    def _suggest_number_fix(self, value: str) -> str | None:
        if self.rejects_ambiguous_commas and self._replace(rejects_ambiguous_commas=False).can_parse(value):
            return "give DECIMAL = '.' if the comma is a thousands separator, and DECIMAL = ',' otherwise"
        is_fraction = self._replace(type=DataType.DOUBLE).can_parse(value)
        fix = "a LONG holds integers, so declare the column DOUBLE" if is_fraction else "correct the value"
        other_separator = OTHER_SEPARATOR[self.decimal_separator]
        if self._replace(decimal_separator=other_separator).can_parse(value):
            return f"{fix}, or give DECIMAL = '{other_separator}' if all numbers have this format"
        return fix if is_fraction else None


def _suggest_date_fix(value: str) -> str | None:
    if re.fullmatch(r"\d{5}([.,]\d+)?", value):
        return "this may be an Excel serial date; format the cells as dates, and save the file again"
    if orders := [order for order in ("dmy", "mdy") if parse_dates(pa.array([value]), order)[0].is_valid]:
        return f"correct the value, or give {_format_date_orders(orders)} if all dates have this format"
    return None


def _format_date_orders(orders: Sequence[str]) -> str:
    return " or ".join(f"DATE_ORDER = '{order}'" for order in orders)


def nullify_missing_markers(text: pa.Array) -> pa.Array:
    """Trim `text`, and replace markers such as NA by NULL."""
    text = trim_cells(text)
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(("", *_MISSING_MARKERS))), None, text)


def _describe_ambiguous_number(separator: str, value: str) -> Ambiguity:
    return Ambiguity(
        f"{quote_string(value)} may be {value.replace(separator, '')} or a fraction",
        f"give DECIMAL = '{OTHER_SEPARATOR[separator]}' for the first, "
        f"or DECIMAL = '{separator}' for the second",
    )


class TypeInferrer:
    """Observes a column's batches until `is_done`, and then builds its parser.

    `types` are the candidates besides TEXT; with `is_declared` there is one, and only its format is inferred.
    `delimiter` is a prior: comma-delimited files use decimal points, and semicolons go with either separator.
    """

    def __init__(
        self, types: Sequence[DataType], is_declared: bool, options: Options, delimiter: str
    ) -> None:
        self._types = list(types)
        self._is_declared = is_declared
        self._options = options
        self._delimiter = delimiter
        self._has_values = False
        self._has_exponent = False
        self._has_long_integer = False
        self.numbers = NumberFormatDetector()
        self.dates = DateFormatInferrer(options.date_order)

    def observe(self, text: pa.Array) -> None:
        if self.is_done:
            return
        probe_size = len(text) if self._has_values or self._is_declared else PROBE_SIZE
        self._observe_slice(text.slice(0, probe_size))
        if len(text) > probe_size and not self.is_done:
            self._observe_slice(text.slice(probe_size))

    def _observe_slice(self, text: pa.Array) -> None:
        may_be_numeric = any(type in _NUMERIC_TYPES for type in self._types)
        is_plain = may_be_numeric and parse_plain_numbers(text, DataType.DOUBLE) is not None
        text = text if is_plain else nullify_missing_markers(text)
        if text.null_count == len(text):
            return
        self._has_values = True
        if is_plain and self._is_declared and self._delimiter == ",":
            if ord(".") in get_string_buffers(text)[0]:
                self.numbers.decimal_separators.add(".")
            return
        if may_be_numeric:
            self.numbers.observe(text)
        if DataType.DATE in self._types:
            self.dates.update(text)
        if not self._is_declared:
            self._types = [type for type in self._types if self._check_candidate(type, text)]

    def _check_candidate(self, type: DataType, text: pa.Array) -> bool:
        """Return whether `type` is still possible after `text`, and record what rules out LONG or DOUBLE."""
        if type is DataType.DATE:
            return self.dates.all_dates
        if type is DataType.BOOLEAN:
            return not pc.is_in(pc.ascii_lower(text.drop_null()), pa.array(["true", "false"])).false_count
        if not self.numbers.all_numbers or len(self.numbers.decimal_separators) > 1:
            return False
        if not len(irregular := filter_irregular_values(text)):
            return True
        self._has_long_integer |= bool(pc.match_substring_regex(irregular, r"^-?\d{16,}$").true_count)
        self._has_exponent |= bool(pc.match_substring_regex(irregular, r"\d[eE]").true_count)
        return not is_lossy_as_number(irregular)

    @property
    def is_done(self) -> bool:
        """An inferred type must hold to the last row; a declared one needs only one unambiguous value."""
        if not self._is_declared:
            return not self._types
        if self._types[0] is DataType.DATE:
            # 01/01/2025 is unambiguous, but leaves two orders possible.
            is_order_known = self.dates.ambiguous_value is None and len(self.dates.orders) != 2
            is_order_known |= bool(self._options.date_order)
            return self._has_values and is_order_known and self.dates.is_time_zone_known
        if self._types[0] not in _NUMERIC_TYPES or self._options.decimal:
            return True
        if self.numbers.decimal_separators:
            return self._delimiter != MIXED_DELIMITERS
        return self._delimiter == "," and self._has_values and not self.numbers.ambiguous_values

    def build_parser(
        self,
        infer_table: _TableInference,
        find_ambiguous_number: Callable[[DataType], AmbiguousNumber | None],
    ) -> ColumnParser | Ambiguity:
        """`find_ambiguous_number` is the table's method of that name, bound to this column."""
        if not self._is_declared and not (self._types and self._has_values):
            return ColumnParser(DataType.TEXT)
        type = self._types[0]
        if type is DataType.DATE:
            return self._build_date_parser(infer_table)
        if type not in _NUMERIC_TYPES:
            return ColumnParser(type)
        if number := find_ambiguous_number(type):
            separator = number.decimal_separator or _describe_ambiguous_number(number.separator, number.value)
        else:
            separator = self._infer_decimal_separator(type, infer_table)
        return separator if isinstance(separator, Ambiguity) else self._build_number_parser(type, separator)

    def _build_number_parser(self, type: DataType, separator: str) -> ColumnParser:
        numbers = self.numbers
        if self._is_declared:
            has_evidence = self._options.decimal or numbers.decimal_separators or numbers.ambiguous_values
            rejects_commas = type is DataType.DOUBLE and not has_evidence
            return ColumnParser(type, separator, rejects_ambiguous_commas=rejects_commas)
        if numbers.decimal_separators - {separator}:
            return ColumnParser(DataType.TEXT)
        if not (separator in numbers.ambiguous_values or self._has_exponent or numbers.has_fraction):
            return ColumnParser(DataType.LONG, separator)
        if self._has_long_integer:  # a double would round it
            return ColumnParser(DataType.TEXT)
        return ColumnParser(DataType.DOUBLE, separator)

    def _infer_decimal_separator(self, type: DataType, infer_table: _TableInference) -> str | Ambiguity:
        """Decide by the DECIMAL option, the column's values, the other columns and the prior, in turn."""
        if self._options.decimal:
            return self._options.decimal
        required, ambiguous = self.numbers.decimal_separators, self.numbers.ambiguous_values
        if self._delimiter == MIXED_DELIMITERS and ambiguous and "," in required | set(ambiguous):
            return _describe_ambiguous_number(*next(iter(ambiguous.items())))
        if required or not ambiguous:
            return "," if required == {","} else "."
        if self._delimiter == "," and "," not in ambiguous:
            return "."
        table_separators = {
            separator
            for column in infer_table()
            if column.numbers.all_numbers
            for separator in column.numbers.decimal_separators
        }
        if len(table_separators) == 1:
            return table_separators.pop()
        if len(ambiguous) == 1:
            (separator,) = ambiguous
            if separator == "." and self._delimiter not in (";", MIXED_DELIMITERS):
                return "."
            is_thousands = not self.numbers.all_ambiguous_are_integers or self._delimiter == ","
            if type is DataType.LONG and is_thousands:
                return OTHER_SEPARATOR[separator]
        return _describe_ambiguous_number(*next(iter(ambiguous.items())))

    def _build_date_parser(self, infer_table: _TableInference) -> ColumnParser | Ambiguity:
        orders = self.dates.orders
        if (value := self.dates.ambiguous_value) is not None:
            table_orders = (column.dates.orders for column in infer_table() if column.dates.all_dates)
            if len(orders := orders.intersection(*table_orders)) != 1:
                return Ambiguity(
                    f"{quote_string(value)} does not show which number is the day and which the month",
                    f"give {_format_date_orders(sorted(self.dates.orders))}",
                )
        order = next(iter(orders)) if len(orders) == 1 else None
        return ColumnParser(DataType.DATE, date_order=order, time_zone=self.dates.time_zone)
