"""The sheets of an Excel workbook. A sheet has at most about a million rows, and is read into memory."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import fastexcel
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.arrays import to_mask
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import TEXT
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.identifiers import quote_name
from dmxlite.io.inference.cells import trim_cells
from dmxlite.io.options import Options
from dmxlite.io.raw_table import ALL_CANDIDATE_TYPES, AmbiguousNumber, RawTable
from dmxlite.io.readers.csv_parser import find_blank_rows
from dmxlite.io.readers.csv_reader import report_blank_rows
from dmxlite.io.readers.file_access import quote_file_name, translate_read_errors
from dmxlite.io.readers.footers import drop_totals_row
from dmxlite.io.readers.headers import SAMPLE_ROWS, find_header
from dmxlite.io.readers.sheet_numbers import SheetNumbers
from dmxlite.io.readers.sheet_xml import XML_ERRORS, MergedRange, SheetXml

logging.getLogger("fastexcel").addHandler(logging.NullHandler())  # it would print a line per empty column

_ERROR_LITERALS = {
    "NA": "#N/A",
    "Div0": "#DIV/0!",
    "Value": "#VALUE!",
    "Ref": "#REF!",
    "Name": "#NAME?",
    "Num": "#NUM!",
}
_MIDNIGHT = r"^(\d{4}-\d\d-\d\d) 00:00:00$"


def list_sheet_names(path: Path) -> list[str]:
    with translate_read_errors(path, fastexcel.FastExcelError, format_name="a workbook"):
        return fastexcel.read_excel(path.read_bytes()).sheet_names


def rank_sheet(path: Path, name: str) -> int:
    """Return 0 for an empty sheet; 1 if it is hidden or has one row or column, as a cover page; else 2."""
    with translate_read_errors(path, fastexcel.FastExcelError, *XML_ERRORS, format_name="a workbook"):
        workbook = fastexcel.read_excel(SheetXml(path.read_bytes(), name).convert_errors_to_text())
        sheet = workbook.load_sheet(name, header_row=None, n_rows=2, dtypes="string")
    return min(sheet.width, sheet.height, 2 if sheet.visible == "visible" else 1)


class SheetTable(RawTable):
    """A column of number cells is numeric. Any other is text, with type inference as for a CSV file."""

    can_skip_rows = True

    def __init__(self, path: Path, name: str, options: Options, diagnostics: Diagnostics) -> None:
        label = f"sheet {quote_name(name)} of {quote_file_name(path)}"
        skip_count = options.skip or 0
        with translate_read_errors(path, fastexcel.FastExcelError, *XML_ERRORS, format_name="a workbook"):
            xml = SheetXml(path.read_bytes(), name)
            workbook = fastexcel.read_excel(xml.convert_errors_to_text())
            load = partial(workbook.load_sheet, name, header_row=None, schema_sample_rows=None)
            sheet = load(skip_rows=skip_count, dtypes="string")
            texts = _read_text_cells(sheet)
            if options.skip_footer and len(texts):
                row_count = np.flatnonzero(~to_mask(find_blank_rows(texts))).max(initial=-1) + 1
                texts = texts[: max(0, row_count - options.skip_footer)]
            first_rows = texts[: SAMPLE_ROWS + options.skip_after_header].to_pylist()
            sample = [[cell or "" for cell in row.values()] for row in first_rows]
            header = find_header(sample, options, label, diagnostics)
            body, first_row = texts[header.first_data_row :], skip_count + header.first_data_row
            self._numbers = SheetNumbers(body, partial(load, skip_rows=first_row, n_rows=len(body)), options)
        columns = self._numbers.columns
        if merged_ranges := xml.find_merged_ranges():
            first_column = sheet.selected_columns[0].absolute_index
            columns = _fill_merged_ranges(columns, merged_ranges, first_row, first_column)
        _report_uncalculated_formulas(xml, label, diagnostics)
        self._sheet_indices = [
            index
            for index, column_name in enumerate(header.names)
            if column_name or columns[index].null_count < len(body)
        ]
        names = [header.names[index] or f"Column{index + 1}" for index in self._sheet_indices]
        self._rows = pa.record_batch([columns[index] for index in self._sheet_indices], names).filter(
            pc.invert(find_blank_rows(body))
        )
        report_blank_rows(len(body) - len(self._rows), label, diagnostics)
        self._rows = drop_totals_row(self._rows, options.totals, label, diagnostics)
        super().__init__(label, self._rows.schema)
        self.paths = frozenset([path])

    def get_candidate_types(self, column_index: int) -> Sequence[DataType]:
        return ALL_CANDIDATE_TYPES

    def find_ambiguous_number(self, column_index: int, type: DataType) -> AmbiguousNumber | None:
        return self._numbers.find_ambiguous_number(self._sheet_indices[column_index], type)

    def iter_batches(self, column_indices: Sequence[int]) -> Iterator[pa.RecordBatch]:
        yield self._rows.select(column_indices)


def _report_uncalculated_formulas(xml: SheetXml, label: str, diagnostics: Diagnostics) -> None:
    empty_count, placeholder_count = xml.count_uncalculated_formulas()
    fix = "open the workbook in a spreadsheet program and save it to calculate the values"
    diagnostics.add_counted_notice(
        f"{label}: ", empty_count, "formula", f" with no cached value read as NULL; {fix}"
    )
    diagnostics.add_counted_notice(
        f"{label}: ", placeholder_count, "formula", f" with the placeholder value 0; {fix}"
    )


def _fill_merged_ranges(
    columns: list[pa.Array], merged_ranges: Sequence[MergedRange], first_row: int, first_column: int
) -> list[pa.Array]:
    """Copy the first cell of each range to its other cells. `columns` start at (`first_row`, `first_column`).

    A range in a title or the header is left alone, and a label is not copied into a column of numbers.
    """
    row_count = len(columns[0])
    source_rows: dict[tuple[int, int], np.ndarray] = defaultdict(lambda: np.full(row_count, -1))
    for merged in merged_ranges:
        top, source = merged.rows.start - first_row, merged.columns.start - first_column
        if 0 <= top < row_count and source >= 0:
            for target in range(source, min(source + len(merged.columns), len(columns))):
                source_rows[source, target][top : top + len(merged.rows)] = top
    filled = list(columns)
    for (source, target), indices in source_rows.items():
        values = columns[source].take(pa.array(indices, mask=indices < 0))
        if filled[target].null_count == row_count:
            filled[target] = values
        elif filled[target].type == TEXT:
            filled[target] = pc.coalesce(values.cast(TEXT), filled[target])
        elif values.type != TEXT:
            filled[target] = pc.coalesce(values, filled[target])
    return filled


def _read_text_cells(sheet: fastexcel.ExcelSheet) -> pa.RecordBatch:
    """Return every cell as text. An error cell gets its literal, since fastexcel reads it as empty."""
    cells, cell_errors = sheet.to_arrow_with_errors()
    literals_by_column: dict[int, dict[int, str]] = {}
    for error in cell_errors.errors if cell_errors else ():
        row, column = error.offset_position
        literal = next(
            (text for kind, text in _ERROR_LITERALS.items() if f"({kind})" in error.detail), "#ERROR"
        )
        literals_by_column.setdefault(column, {})[row] = literal
    columns = [
        pc.replace_substring_regex(
            trim_cells(pc.if_else(pc.equal(array, ""), None, array).cast(TEXT)), _MIDNIGHT, r"\1"
        )
        for array in cells.columns
    ]
    for column, literals_by_row in literals_by_column.items():
        error_indices = pc.index_in(pa.array(np.arange(len(cells))), pa.array(list(literals_by_row)))
        columns[column] = pc.coalesce(
            pa.array(list(literals_by_row.values())).take(error_indices), columns[column]
        )
    return pa.record_batch(columns, cells.schema.names)
