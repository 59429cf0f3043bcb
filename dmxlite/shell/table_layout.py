"""Fits a rowset to the width of the terminal, and reports what was omitted.

These steps apply in order until the table fits: round floats and wrap headers, truncate long text, move
nested tables below their rows, and drop the least informative columns.
"""

import re
from dataclasses import replace
from functools import partial
from itertools import islice, zip_longest

import pyarrow as pa
lazy from tabulate import simple_separated_format

from dmxlite.common.arrays import Rowset, concat_rowset
from dmxlite.common.identifiers import format_count
from dmxlite.shell.settings import Settings
from dmxlite.shell.tables import (
    Column,
    FormatOptions,
    format_columns,
    format_grid,
    format_headers,
    format_records,
    list_rows,
    tabulate_rows,
)
from dmxlite.shell.terminal import measure_width, truncate_line

_DIGITS = 6
_MAX_NESTED_ROWS = 12
_MAX_RECORD_ROWS = 2
# Text is truncated to the first width before a column is dropped; dropping then makes space for the second.
_MIN_TEXT_WIDTH, _PREFERRED_TEXT_WIDTH = 16, 36
_BORDER, _GAP, _NESTED_GAP, _INDENT = 4, 3, 2, 2
_WORD_END = re.compile(r"(?<=[_. ])")
# The columns of content and of the schema rowsets that are dropped last.
_PRIORITY_COLUMNS = (
    "NODE_CAPTION", "NODE_DISTRIBUTION.ATTRIBUTE_VALUE", "NODE_DISTRIBUTION.SUPPORT",
    "NODE_DISTRIBUTION.ATTRIBUTE_NAME", "NODE_UNIQUE_NAME", "NODE_TYPE", "NODE_DISTRIBUTION",
    "NODE_DISTRIBUTION.PROBABILITY", "NODE_DISTRIBUTION.VALUETYPE", "NODE_SUPPORT", "NODE_PROBABILITY",
    "ATTRIBUTE_NAME", "MSOLAP_NODE_SCORE", "CHILDREN_CARDINALITY", "NODE_DESCRIPTION", "PARENT_UNIQUE_NAME",
    "ATTRIBUTE_VALUE", "SUPPORT", "PROBABILITY", "VALUETYPE",
    "COLUMN_NAME", "PARAMETER_NAME", "SERVICE_NAME", "CONTENT_TYPE", "PREDICTION_ENTITY", "IS_POPULATED",
)  # fmt: skip


def format_fitted_table(rows: Rowset, settings: Settings, width: int) -> tuple[str, str]:
    """Return a table at most `width` wide, and a footer with the row count and any omissions."""
    head, total = _read_head(rows, settings.max_rows)
    fitter = _TableFitter(settings, width)
    table = fitter.format_table(head)
    count = format_count(total, "row")
    notes = [count if len(head) == total else f"{len(head):,} of {count}", *fitter.omissions]
    commands = [".maxrows 0"] * (len(head) < total or fitter.has_omitted_nested_rows) + [".mode line"] * bool(
        fitter.omissions
    )
    if fitter.has_omitted_nested_rows:
        notes.append("nested rows left out")
    footer = ", ".join(notes)
    if commands:
        hint = f"({' and '.join(commands)} for all)"
        footer += (" " if len(footer) + len(hint) < width else "\n") + hint
    return table, footer


def _read_head(rows: Rowset, max_rows: int) -> tuple[pa.RecordBatch, int]:
    """Return the first `max_rows` rows, or all for 0, and the total row count."""
    batches, total = [], 0
    for batch in rows.batches:
        if not max_rows or total < max_rows:
            batches.append(batch.slice(0, max_rows - total) if max_rows else batch)
        total += len(batch)
    return concat_rowset(Rowset(rows.schema, batches)), total


class _TableFitter:
    """Formats one table. `omissions` is an ordered set of notes for the footer."""

    def __init__(self, settings: Settings, width: int) -> None:
        self.omissions: dict[str, None] = {}
        self.has_omitted_nested_rows = False
        self._width = width
        self._headers = settings.headers
        self._options = FormatOptions(settings.null, max_rows=_MAX_NESTED_ROWS if settings.max_rows else None)

    def format_table(self, rows: pa.RecordBatch) -> str:
        available_width = self._width - _BORDER
        exact = format_columns(rows, self._options)
        if _measure_total_width(exact, _GAP) <= available_width:
            return format_grid(self._record_omissions(exact), headers=self._headers)
        options = self._options._replace(digits=_DIGITS)
        fitted = format_columns(
            rows, options._replace(fit_columns=partial(self._fit_nested, available_width - _INDENT))
        )
        columns = [
            replace(column, is_rounded=rounded.cells != original.cells)
            for column, rounded, original in zip(fitted, format_columns(rows, options), exact, strict=True)
        ]
        wrapped = list(map(_wrap_header, columns))
        is_too_wide = _measure_total_width(wrapped, _GAP, _MIN_TEXT_WIDTH) > available_width
        if is_too_wide and 0 < len(rows) <= _MAX_RECORD_ROWS:
            return self._format_as_records(exact, columns)
        nested_below = [
            column
            for column in columns
            if is_too_wide and column.kind == "table" and column.width > available_width / 2
        ]
        if 0 < len(nested_below) < len(columns):
            inline = [
                column
                for column, original in zip(wrapped, columns, strict=True)
                if original not in nested_below
            ]
            visible = self._fit_columns(inline, available_width, _GAP)
            self._record_dropped_columns(len(visible) + len(nested_below), len(columns))
            return _format_with_tables_below(
                self._record_omissions(visible), self._record_omissions(nested_below), self._headers
            )
        visible = self._fit_columns(
            columns if _measure_total_width(columns, _GAP) <= available_width else wrapped,
            available_width,
            _GAP,
        )
        self._record_dropped_columns(len(visible), len(columns))
        return format_grid(self._record_omissions(visible), headers=self._headers)

    def _format_as_records(self, exact: list[Column], fitted: list[Column]) -> str:
        """Format a line per value, which has space for every digit except in a nested table."""
        columns = [
            original if original.kind != "table" else fitted_column
            for original, fitted_column in zip(exact, fitted, strict=True)
        ]
        if not all(cell for column in columns for cell in column.cells):
            self.omissions["blanks left out"] = None
        return "\n\n".join(format_records(self._record_omissions(columns), include_blanks=False))

    def _record_omissions(self, columns: list[Column]) -> list[Column]:
        self.has_omitted_nested_rows |= any(column.has_omitted_rows for column in columns)
        if any(column.is_rounded for column in columns):
            self.omissions["numbers rounded"] = None
        return columns

    def _record_dropped_columns(self, visible_count: int, total_count: int) -> None:
        if visible_count < total_count:
            self.omissions = {f"{visible_count:,} of {total_count:,} columns": None} | self.omissions

    def _fit_nested(self, available_width: int, columns: list[Column]) -> list[Column]:
        visible = self._fit_columns(columns, available_width, _NESTED_GAP, _MIN_TEXT_WIDTH)
        if len(visible) < len(columns):
            self.omissions["nested columns left out"] = None
        return visible

    def _fit_columns(
        self, columns: list[Column], available_width: int, gap: int, text_width: int = _PREFERRED_TEXT_WIDTH
    ) -> list[Column]:
        """Truncate text to fit, after dropping the columns that do not fit at `text_width` if necessary."""
        if _measure_total_width(columns, gap, _MIN_TEXT_WIDTH) > available_width:
            selected, remaining_width = list[int](), available_width + gap
            for index in _rank_columns(columns):
                if (
                    needed := _measure_column(columns[index], text_width) + gap
                ) <= remaining_width or not selected:
                    selected.append(index)
                    remaining_width -= needed
            columns = [columns[index] for index in sorted(selected)]
        max_text_width = next(
            (
                max_text_width
                for max_text_width in range(available_width, 0, -1)
                if _measure_total_width(columns, gap, max_text_width) <= available_width
            ),
            0,
        )
        limits = [min(_measure_column(column, max_text_width), available_width) for column in columns]
        if any(limit < _measure_column(column) for limit, column in zip(limits, columns, strict=True)):
            self.omissions["text cut"] = None
        return list(map(_truncate_column, columns, limits, strict=True))


def _measure_column(column: Column, max_text_width: int | None = None) -> int:
    """Return the width of `column` with its text limited to `max_text_width`.

    Headers, numbers and nested tables are never truncated.
    """
    cells = (
        column.width if max_text_width is None or column.kind != "text" else min(column.width, max_text_width)
    )
    return max(cells, *map(measure_width, column.header.split("\n")))


def _measure_total_width(columns: list[Column], gap: int, max_text_width: int | None = None) -> int:
    return sum(_measure_column(column, max_text_width) + gap for column in columns) - gap


def _truncate_column(column: Column, width: int) -> Column:
    def truncate_lines(text: str) -> str:
        return "\n".join(truncate_line(line, width) for line in text.split("\n"))

    if _measure_column(column) <= width:
        return column
    return replace(
        column, header=truncate_lines(column.header), cells=list(map(truncate_lines, column.cells))
    )


def _wrap_header(column: Column) -> Column:
    """Wrap a header that is wider than its cells onto two lines, or three for `table.column`."""
    words, max_lines = _WORD_END.split(column.header), 2 + ("." in column.header)
    for width in range(column.width, len(column.header)):
        lines = [""]
        for word in words:
            if lines[-1] and len(lines[-1] + word.rstrip()) > width:
                lines.append("")
            lines[-1] += word
        if len(lines) <= max_lines and max(len(line.rstrip()) for line in lines) <= width:
            return replace(column, header="\n".join(map(str.rstrip, lines)))
    return column


def _rank_columns(columns: list[Column]) -> list[int]:
    """Return column indices by descending priority; constant and duplicate columns come last.

    After _PRIORITY_COLUMNS the order is left to right, except that the rightmost column is second, since it
    is often the value that the query computes.
    """
    names = [column.header.replace("\n", "") for column in columns]

    def get_rank(index: int) -> tuple[int, int]:
        priority = (
            _PRIORITY_COLUMNS.index(names[index])
            if names[index] in _PRIORITY_COLUMNS
            else len(_PRIORITY_COLUMNS)
        )
        return priority, 0 if index == len(columns) - 1 else index

    seen_cells: set[tuple[str, ...]] = set()
    informative, redundant = list[int](), list[int]()
    for index in sorted(range(len(columns)), key=get_rank):
        cells = tuple(columns[index].cells)
        is_redundant = cells in seen_cells or (
            len(set(cells)) == 1 < len(cells) and get_rank(index)[0] == len(_PRIORITY_COLUMNS)
        )
        (redundant if is_redundant else informative).append(index)
        seen_cells.add(cells)
    return informative + redundant


def _format_with_tables_below(columns: list[Column], nested_columns: list[Column], headers: bool) -> str:
    """Return a one-column box, whose cells each hold a row of `columns` and then its nested tables."""
    rows = [format_headers(columns), *list_rows(columns)]
    # A custom tabulate style does not support multiline cells, so each row is split into its lines.
    split_rows = [list(zip_longest(*(cell.split("\n") for cell in row), fillvalue="")) for row in rows]
    text = tabulate_rows(
        columns, [line for row in split_rows for line in row], simple_separated_format(" │ ")
    )
    lines = iter(text.split("\n"))
    header, *cells = ("\n".join(islice(lines, len(row))) for row in split_rows)
    for column in nested_columns:
        title = [f"{column.header}:"] if len(nested_columns) > 1 else []
        for index, table in enumerate(column.cells):
            if table:
                cells[index] += "".join(f"\n{' ' * _INDENT}{line}" for line in [*title, *table.split("\n")])
    box_rows = [[cell] for cell in ([header, *cells] if headers else cells)]
    return tabulate_rows([Column(header, cells)], box_rows, "rounded_grid")
