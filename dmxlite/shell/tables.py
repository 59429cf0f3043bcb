"""Formats rowsets as text without truncation: the table, line and markdown formats."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
lazy from tabulate import TableFormat, tabulate

from dmxlite.common.arrays import (
    Rowset,
    create_empty_batch,
    is_table,
    lengths_to_offsets,
    offsets_to_local_indices,
    rechunk_batches,
    unnest,
)
from dmxlite.common.display import format_cells, is_number, sanitize_line, sanitize_text
from dmxlite.shell.settings import Settings
from dmxlite.shell.terminal import BOLD, DIM, colorize, measure_width, pad_line

type TableStyle = str | TableFormat

_BLOCK_ROWS = 10_000
_MARKUP = re.compile(r"[\\|`*<>\[\]~&]|(?<![^\W_])_|_(?![^\W_])")


@dataclass(frozen=True)
class Column:
    """A column of sanitized text. A cell that holds a nested table has several lines."""

    header: str
    cells: list[str]
    kind: Literal["text", "number", "table"] = "text"
    has_omitted_rows: bool = False
    is_rounded: bool = False

    @cached_property
    def width(self) -> int:
        return max((measure_width(line) for cell in self.cells for line in cell.split("\n")), default=0)


class FormatOptions(NamedTuple):
    """`digits` rounds floats. `max_rows` and `fit_columns` limit the rows and columns of nested tables."""

    null: str
    digits: int | None = None
    max_rows: int | None = None
    fit_columns: Callable[[list[Column]], list[Column]] = list


def format_column(name: str, array: pa.Array, options: FormatOptions) -> Column:
    """Format `array`, padding floats so that their decimal points align."""
    if is_table(array.type):
        return _format_nested_tables(sanitize_line(name), array, options)
    null = colorize(sanitize_line(options.null), DIM)
    cells = [null if text is None else sanitize_line(text) for text in format_cells(array, options.digits)]
    if pa.types.is_floating(array.type):
        decimals = [len(cell) - cell.index(".") if "." in cell else 0 for cell in cells]
        max_decimals = max(decimals, default=0)
        cells = [cell + " " * (max_decimals - count) for cell, count in zip(cells, decimals, strict=True)]
    return Column(sanitize_line(name), cells, "number" if is_number(array.type) else "text")


def format_columns(batch: pa.RecordBatch, options: FormatOptions) -> list[Column]:
    return [
        format_column(*named_array, options)
        for named_array in zip(batch.schema.names, batch.columns, strict=True)
    ]


def _format_nested_tables(name: str, array: pa.Array, options: FormatOptions) -> Column:
    """Format each row's nested table. They are laid out together, so that their columns align."""
    offsets, rows = unnest(array)
    counts = np.diff(offsets)
    shown_counts = np.minimum(counts, options.max_rows) if options.max_rows else counts
    if options.max_rows:
        rows = rows.filter(offsets_to_local_indices(offsets) < options.max_rows)
    columns = options.fit_columns(format_columns(rows, options))
    header, *lines = tabulate_rows(
        columns, [[column.header for column in columns], *list_rows(columns)], "plain"
    ).split("\n")
    heights = np.max([[cell.count("\n") + 1 for cell in column.cells] for column in columns], axis=0)
    bounds = lengths_to_offsets(heights.astype(np.int64))[lengths_to_offsets(shown_counts)]
    tables = [
        "\n".join(
            [
                colorize(header, DIM),
                *lines[start:end],
                *[colorize(f"… {omitted_count:,} more", DIM)] * bool(omitted_count),
            ]
        )
        * bool(end > start)
        for (start, end), omitted_count in zip(pairwise(bounds), counts - shown_counts, strict=True)
    ]
    return Column(
        name,
        tables,
        "table",
        bool((shown_counts < counts).any()) or any(column.has_omitted_rows for column in columns),
    )


def list_rows(columns: Sequence[Column]) -> list[Sequence[str]]:
    return list(zip(*(column.cells for column in columns), strict=True))


def format_headers(columns: Sequence[Column]) -> list[str]:
    return ["\n".join(colorize(line, BOLD) for line in column.header.split("\n")) for column in columns]


def tabulate_rows(columns: Sequence[Column], rows: Sequence[Sequence[str]], style: TableStyle) -> str:
    """Lay out `rows` in a tabulate `style`, with the alignment of `columns` and their whitespace intact.

    A header is passed as an ordinary row, since tabulate would widen its column by two characters.
    """
    return tabulate(
        # tabulate drops an empty row if another row has several lines
        [[cell or " " for cell in row] for row in rows],
        tablefmt=style,
        disable_numparse=True,
        preserve_whitespace=True,
        colalign=["right" if column.kind == "number" else "left" for column in columns] if rows else None,
    )


def format_grid(columns: Sequence[Column], headers: bool = True) -> str:
    """Return a boxed table, with rules between its rows only if a cell has several lines."""
    rows = list_rows(columns)
    if rows and not any("\n" in cell for column in columns for cell in column.cells):
        # The style draws a rule after every row, so the body is passed as a single multiline row.
        rows = [["\n".join(cell or " " for cell in column.cells) for column in columns]]
    return tabulate_rows(columns, [format_headers(columns), *rows] if headers else rows, "rounded_grid")


def format_records(columns: Sequence[Column], include_blanks: bool = True) -> list[str]:
    """Format each row as a line per column. A multiline cell starts below its column name."""
    width = max(measure_width(column.header) for column in columns)

    def format_entry(column: Column, cell: str) -> str:
        label = colorize(pad_line(column.header, width), BOLD) + " ="
        return label + (f"\n{cell}".replace("\n", "\n    ") if "\n" in cell else f" {cell}".rstrip(" "))

    return [
        "\n".join(
            format_entry(column, column.cells[row])
            for column in columns
            if include_blanks or column.cells[row]
        )
        for row in range(len(columns[0].cells))
    ]


def _iter_batches(rows: Rowset) -> Iterator[pa.RecordBatch]:
    """Yield batches of _BLOCK_ROWS rows, and an empty one if there are no rows."""
    batches = rechunk_batches(rows.batches, _BLOCK_ROWS)
    yield next(batches, create_empty_batch(rows.schema))
    yield from batches


def _iter_table_blocks(rows: Rowset, settings: Settings) -> Iterator[str]:
    for batch in _iter_batches(rows):
        yield format_grid(format_columns(batch, FormatOptions(settings.null)), headers=settings.headers)


def _iter_line_blocks(rows: Rowset, settings: Settings) -> Iterator[str]:
    def format_multiline_column(name: str, array: pa.Array) -> Column:
        if is_table(array.type):
            return format_column(name, array, FormatOptions(settings.null))
        texts = format_cells(array)
        return Column(
            sanitize_line(name), [sanitize_text(settings.null if text is None else text) for text in texts]
        )

    for index, batch in enumerate(rechunk_batches(rows.batches, _BLOCK_ROWS)):
        columns = list(map(format_multiline_column, batch.schema.names, batch.columns, strict=True))
        yield ("\n" if index else "") + "\n\n".join(format_records(columns))


def _iter_markdown_blocks(rows: Rowset, settings: Settings) -> Iterator[str]:
    def escape_markdown(text: str) -> str:
        return "<br>".join(sanitize_line(_MARKUP.sub(r"\\\g<0>", line)) for line in re.split(r"\r?\n", text))

    def format_markdown_cells(array: pa.Array) -> list[str]:
        if not is_table(array.type):
            return [escape_markdown(settings.null if text is None else text) for text in format_cells(array)]
        offsets, nested_rows = unnest(array)
        names = list(map(escape_markdown, nested_rows.schema.names))
        lines = [
            ", ".join(map(": ".join, zip(names, row, strict=True)))
            for row in zip(*map(format_markdown_cells, nested_rows.columns), strict=True)
        ]
        return ["<br>".join(lines[start:end]) for start, end in pairwise(offsets)]

    def format_row(texts: Sequence[str]) -> str:
        return f"| {' | '.join(texts)} |"

    if settings.headers:
        yield format_row(list(map(escape_markdown, rows.schema.names)))
        yield format_row(["---:" if is_number(type) else "---" for type in rows.schema.types])
    for batch in rechunk_batches(rows.batches, _BLOCK_ROWS):
        yield "\n".join(map(format_row, zip(*map(format_markdown_cells, batch.columns), strict=True)))


TEXT_FORMATTERS: dict[str, Callable[[Rowset, Settings], Iterator[str]]] = {
    "table": _iter_table_blocks,
    "line": _iter_line_blocks,
    "markdown": _iter_markdown_blocks,
}
