"""Detects the header among the first rows of a delimited file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from dmxlite.common import limits
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import deduplicate_names, format_count, quote_string
from dmxlite.io.options import Options

type Row = Sequence[str]

SAMPLE_ROWS = 200
_NUMBER_OR_DATE = re.compile(r"[+-]?\d[\d.,/: -]*")


class Header(NamedTuple):
    """`names` has None for a column with no name and no values. `cells` is verbatim; all '' if headerless."""

    first_data_row: int
    names: tuple[str | None, ...]
    cells: tuple[str, ...]


def find_header(rows: Sequence[Row], options: Options, label: str, diagnostics: Diagnostics) -> Header:
    """`rows` are the first rows after SKIP, with stripped cells and '' for an empty cell."""
    header_index = _skip_titles(rows, options, label, diagnostics)
    has_header = options.header is not False
    cells = tuple(rows[header_index]) if has_header else ("",) * len(rows[header_index])
    names = [" ".join(cell.split()) for cell in cells]
    if len(names) > limits.MAX_COLUMNS:
        raise DataError(f"{label} has {len(names):,} columns, and the maximum is {limits.MAX_COLUMNS:,}")
    if options.header is None:
        _check_names(names, label, diagnostics)
    first_data_row = header_index + has_header
    if has_header and first_data_row < len(rows) and _is_underline(rows[first_data_row], cells):
        diagnostics.add_notice(f"{label}: skipped the dashes under the header")
        first_data_row += 1
    first_data_row += options.skip_after_header
    if first_data_row > len(rows):
        raise DataError(f"SKIP_AFTER_HEADER = {options.skip_after_header} exceeds the row count of {label}")
    data_rows = [row for row in rows[first_data_row:] if any(row)]
    return Header(first_data_row, _name_columns(names, data_rows, has_header), cells)


def find_header_index(rows: Sequence[Row]) -> int:
    """Return the index of the first row that is not a title.

    A title is a single cell, spans at most half of the table, or is narrower and followed by a blank row.
    """
    indices = [index for index, row in enumerate(rows) if any(row)]
    first_index = indices[0]
    if len(rows[first_index]) == max(len(rows[index]) for index in indices) and all(rows[first_index]):
        return first_index
    filled_columns = {index: [column for column, cell in enumerate(rows[index]) if cell] for index in indices}
    left_margin = min(columns[0] for columns in filled_columns.values())
    widths = {index: columns[-1] + 1 - left_margin for index, columns in filled_columns.items()}
    modal_length = Counter(len(rows[index]) for index in indices[len(indices) // 2 :]).most_common(1)[0][0]
    table_width = max(widths[index] for index in indices if len(rows[index]) == modal_length)
    for index, columns in filled_columns.items():
        width = widths[index]
        precedes_blank_row = index + 1 < len(rows) and not any(rows[index + 1])
        is_single_cell = len(columns) == 1 and table_width > 1 and (width == 1 or table_width > 2)
        is_narrow = width < table_width and (precedes_blank_row or 2 * width <= table_width)
        if not is_single_cell and not is_narrow:
            # If this row is data, the apparent title was the header of a ragged table.
            return first_index if _NUMBER_OR_DATE.fullmatch(rows[index][columns[0]]) else index
    return first_index


def _skip_titles(rows: Sequence[Row], options: Options, label: str, diagnostics: Diagnostics) -> int:
    """Return the index of the table's first row, with a notice of any titles above it."""
    if not (indices := [index for index, row in enumerate(rows) if any(row)]):
        raise DataError(f"{label} is empty", hint="check SKIP" if options.skip else None)
    if options.skip is not None or options.header is False:
        return indices[0]
    header_index = find_header_index(rows)
    if title_count := indices.index(header_index):
        title = next(filter(None, rows[indices[0]]))
        diagnostics.add_notice(
            f"{label}: skipped {format_count(title_count, 'line')} above the header, "
            f"from {quote_string(title[:40])}"
        )
    return header_index


def _name_columns(names: list[str], data_rows: Sequence[Row], has_header: bool) -> tuple[str | None, ...]:
    """Return unique names. An unnamed column is ColumnN, or None if it is empty under a header."""
    if data_rows and all(len(row) == len(names) + 1 and not row[-1] for row in data_rows):
        names = [*names, ""]  # a delimiter ends each row, but not the header
    used_indices = [
        index
        for index, name in enumerate(names)
        if name or not has_header or any(index < len(row) and row[index] for row in data_rows)
    ]
    unique_names = deduplicate_names(names[index] or f"Column{index + 1}" for index in used_indices)
    names_by_index = dict(zip(used_indices, unique_names, strict=True))
    return tuple(map(names_by_index.get, range(len(names))))


def _is_underline(row: Row, header: Row) -> bool:
    """Return whether `row` is sqlcmd's underline: dashes at least as long as each name."""
    return len(row) == len(header) and all(
        set(cell) == {"-"} and len(cell) >= len(name) for cell, name in zip(row, header, strict=True)
    )


def _check_names(names: Sequence[str], label: str, diagnostics: Diagnostics) -> None:
    """Report numeric names: a file with no header would lose its first row."""
    numeric_names = [name for name in names if _NUMBER_OR_DATE.fullmatch(name)]
    fix = "give HEADER = FALSE if it is data, or HEADER = TRUE if it names the columns"
    if len(numeric_names) == sum(map(bool, names)):
        raise DataError(f"the first line of {label} holds only numbers", hint=fix)
    if numeric_names:
        diagnostics.add_notice(
            f"the first line of {label} was taken as the header though it holds {numeric_names[0]}; {fix}"
        )
