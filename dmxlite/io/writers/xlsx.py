"""The Excel sink: a workbook of one sheet, in which text is never a formula."""

import io
import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, time
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import xlsxwriter

from dmxlite.common.arrays import Rowset, decode_dictionaries
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import format_value, get_data_type, try_convert
from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import deduplicate_names, quote_name
from dmxlite.io.writers.text import to_lossless_text

MAX_SHEET_ROWS = 1_048_576
_MAX_COLUMNS = 16_384
_MAX_CELL_CHARACTERS = 32_767
_MAX_EXACT_INTEGER = 10**15  # Excel keeps 15 digits, so a longer key would change
_MIN_DATE = datetime(1900, 3, 1)  # Excel has no earlier dates but for two months, which it miscounts
_FORMAT_HINT = "write .csv or .parquet instead"


@dataclass(frozen=True)
class XlsxSink:
    output: BinaryIO
    header: bool = True
    sheet_name: str | None = None

    def write(self, rows: Rowset) -> None:
        names = deduplicate_names(rows.schema.names)
        if len(names) > _MAX_COLUMNS:
            raise DataError(f"a sheet holds at most {_MAX_COLUMNS:,} columns", hint=_FORMAT_HINT)
        # Writing is slow, so all limits are checked first.
        batches = list(_validate_batches(rows, names, MAX_SHEET_ROWS - self.header))
        buffer = io.BytesIO()
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
            settings = {"constant_memory": True, "tmpdir": directory, "use_zip64": True}
            book = xlsxwriter.Workbook(buffer, settings)
            sheet = _SheetWriter(book, self.sheet_name)
            if self.header:
                sheet.add_header(names)
            for columns in batches:
                for row in zip(*(column.to_pylist() for column in columns), strict=True):
                    sheet.add_row(row)
            try:
                book.close()
            except xlsxwriter.exceptions.FileCreateError as error:
                raise error.args[0] from None
        self.output.write(buffer.getbuffer())


def _validate_batches(rows: Rowset, names: list[str], max_rows: int) -> Iterator[list[pa.Array]]:
    """Yield each batch as columns of numbers, Booleans, dates and text, within Excel's limits."""
    row_count = 0
    for batch in rows.batches:
        if row_count + batch.num_rows > max_rows:
            raise DataError(f"the result has more than the {max_rows:,} rows of a sheet", hint=_FORMAT_HINT)
        columns = [_to_cell_values(decode_dictionaries(column)) for column in batch.columns]
        for name, column in zip(names, columns, strict=True):
            if get_data_type(column.type) is DataType.TEXT:
                too_long = pc.greater(pc.utf8_length(column), _MAX_CELL_CHARACTERS)
                if too_long.true_count:
                    row_number = row_count + pc.index(too_long, True).as_py() + 1
                    raise DataError(
                        f"row {row_number:,} of {quote_name(name)} is longer "
                        f"than the {_MAX_CELL_CHARACTERS:,} characters of a cell",
                        hint=f"{_FORMAT_HINT}, or spread a nested table over rows with SELECT FLATTENED",
                    )
        row_count += batch.num_rows
        yield columns


def _to_cell_values(column: pa.Array) -> pa.Array:
    type = get_data_type(column.type)
    if type in (DataType.DATE, DataType.DOUBLE):
        return try_convert(column, type)
    return column if type in (DataType.LONG, DataType.BOOLEAN) else to_lossless_text(column)


class _SheetWriter:
    def __init__(self, book: Any, name: str | None) -> None:
        self._sheet = book.add_worksheet(name)
        self._header_format = book.add_format({"bold": True})
        self._date_format = book.add_format({"num_format": "yyyy-mm-dd"})
        self._datetime_format = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        self._row_index = 0

    def add_header(self, names: list[str]) -> None:
        self._sheet.freeze_panes(1, 0)
        self._sheet.set_row(0, None, self._header_format)
        for index, name in enumerate(names):
            self._sheet.set_column(index, index, min(max(len(name) + 2, 19), 60))
        self.add_row(tuple(names))

    def add_row(self, cells: tuple[Any, ...]) -> None:
        sheet, row = self._sheet, self._row_index
        for column, cell in enumerate(cells):
            cell_type = type(cell)
            if (cell_type is float and math.isfinite(cell)) or (
                cell_type is int and abs(cell) < _MAX_EXACT_INTEGER
            ):
                sheet.write_number(row, column, cell)
            elif cell_type is bool:
                sheet.write_boolean(row, column, cell)
            elif cell_type is datetime and cell >= _MIN_DATE:
                sheet.write_datetime(
                    row, column, cell, self._date_format if cell.time() == time() else self._datetime_format
                )
            elif cell_type is str and cell.startswith("<r>"):  # XlsxWriter would take this for its own markup
                sheet.write_rich_string(row, column, cell[0], cell[1], cell[2:])
            elif cell is not None:
                sheet.write_string(row, column, format_value(cell))
        self._row_index += 1
