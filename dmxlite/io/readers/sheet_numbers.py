"""Numbers in a sheet. A number cell has no format, so only text cells show a decimal separator."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple

import fastexcel
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.columns import DataType
from dmxlite.common.conversions import TEXT, try_convert
from dmxlite.io.inference.batch_parser import nullify_missing_values
from dmxlite.io.inference.numbers import OTHER_SEPARATOR, NumberFormatDetector
from dmxlite.io.inference.type_inference import nullify_missing_markers
from dmxlite.io.options import Options
from dmxlite.io.raw_table import AmbiguousNumber


class _MixedColumn(NamedTuple):
    """`text` has all cells, with the number cells, where `is_number`, formatted with a decimal point."""

    text: pa.Array
    is_number: pa.Array


class SheetNumbers:
    """Restores exact numbers in `texts`, where fastexcel has rounded them to nine decimals.

    `load` reloads the same cells with other `dtypes`. In `columns`, a number cell among text cells has the
    decimal separator that will parse the column.
    """

    def __init__(
        self, texts: pa.RecordBatch, load: Callable[..., fastexcel.ExcelSheet], options: Options
    ) -> None:
        self._options = options
        self.columns: list[pa.Array] = texts.columns
        self._text_cells: dict[int, pa.Array] = dict(enumerate(texts.columns))
        self._fraction_columns: set[int] = set()  # the mixed columns with a fraction in a number cell
        self._formats: dict[int, NumberFormatDetector] = {}
        mixed_columns = self._restore_numbers(texts, load) if len(texts) else {}
        for index, (text, is_number) in mixed_columns.items():
            is_fraction = pc.and_(is_number, pc.match_substring(text, "."))
            if is_fraction.true_count:
                self._fraction_columns.add(index)
                if self._find_decimal_separator(index) == ",":
                    text = pc.if_else(is_fraction, pc.replace_substring(text, ".", ","), text)
            self.columns[index] = text

    def find_ambiguous_number(self, column_index: int, type: DataType) -> AmbiguousNumber | None:
        if self._options.decimal or column_index not in self._text_cells:
            return None
        number_format = self._detect_format(column_index)
        if number_format.decimal_separators or not number_format.ambiguous_values:
            return None
        separator, value = next(iter(number_format.ambiguous_values.items()))
        decimal_separator = self._find_decimal_separator(column_index)
        # In a LONG column the separator groups thousands, unless the value may be a padded integer: 5.000.
        is_thousands = (
            type is DataType.LONG
            and len(number_format.ambiguous_values) == 1
            and column_index not in self._fraction_columns
            and (separator == "," or not number_format.all_ambiguous_are_integers)
        )
        if decimal_separator is None and is_thousands:
            decimal_separator = OTHER_SEPARATOR[separator]
        return AmbiguousNumber(separator, value, decimal_separator)

    def _restore_numbers(
        self, texts: pa.RecordBatch, load: Callable[..., fastexcel.ExcelSheet]
    ) -> dict[int, _MixedColumn]:
        """Replace the columns of only number cells, and return those that mix number and text cells."""
        load_as = cache(lambda dtype: load(dtypes=dtype).to_arrow())
        mixed_columns = {}
        for index, (text, typed) in enumerate(zip(texts.columns, load().to_arrow().columns, strict=True)):
            looks_numeric = pc.match_substring_regex(text, r"^-?\d+(\.\d+)?$")
            is_float = pa.types.is_floating(typed.type) and typed.null_count == text.null_count
            if is_float and not looks_numeric.false_count:
                integers = try_convert(typed, DataType.LONG)
                self.columns[index] = integers if integers.null_count == typed.null_count else typed
                del self._text_cells[index]
            elif looks_numeric.true_count:
                # Loaded as Boolean, only a text cell is NULL.
                is_number = pc.and_(looks_numeric, load_as("boolean").column(index).is_valid())
                numbers = load_as("float").column(index)
                is_rounded = pc.not_equal(pc.if_else(is_number, text, None).cast(pa.float64()), numbers)
                exact = pc.if_else(is_rounded.fill_null(False), numbers.cast(TEXT), text)
                mixed_columns[index] = _MixedColumn(exact, is_number)
                self._text_cells[index] = text.filter(pc.invert(is_number))
        return mixed_columns

    def _find_decimal_separator(self, column_index: int) -> str | None:
        """Decide by the DECIMAL option, the column's text cells and those of the other columns, in turn."""
        if self._options.decimal:
            return self._options.decimal
        number_format = self._detect_format(column_index)
        if number_format.decimal_separators or not number_format.ambiguous_values:
            return "," if number_format.decimal_separators == {","} else "."
        return self._sheet_separator

    @cached_property
    def _sheet_separator(self) -> str | None:
        formats = map(self._detect_format, self._text_cells)
        separators = {
            separator for format in formats if format.all_numbers for separator in format.decimal_separators
        }
        return separators.pop() if len(separators) == 1 else None

    def _detect_format(self, column_index: int) -> NumberFormatDetector:
        if column_index not in self._formats:
            text = nullify_missing_values(self._text_cells[column_index], self._options.missing)
            self._formats[column_index] = NumberFormatDetector()
            self._formats[column_index].observe(nullify_missing_markers(text))
        return self._formats[column_index]
