"""Building blocks of the renderers: numbers, bars, headings and aligned rows."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dmxlite.common.display import format_significant
from dmxlite.common.identifiers import format_count
from dmxlite.shell.terminal import (
    BOLD,
    CYAN,
    DIM,
    colorize,
    format_bar,
    measure_width,
    strip_colors,
    truncate_line,
)

BAR_WIDTH = 12
_MIN_COLUMN_WIDTH = 12


class Viewport(NamedTuple):
    """`width` is the terminal's, or None for a file or a pipe, where nothing is truncated."""

    width: int | None

    def limit_items[T](self, items: Sequence[T], count: int) -> Sequence[T]:
        """Return the first `count` of `items` on a terminal, and otherwise all of them."""
        return items if self.width is None else items[:count]

    def format_rows(
        self, rows: Sequence[Sequence[str]], alignments: str, header: Sequence[str] = ()
    ) -> list[str]:
        """Return `rows` aligned under `header`; see `align_columns`. Without rows, return no lines."""
        titles = [[colorize(title, DIM) for title in header]] if header and rows else []
        return align_columns([*titles, *rows], alignments, self.width)

    def format_list(self, items: Sequence[str]) -> list[str]:
        """Return `items` separated by commas, breaking lines only between items."""
        lines = [f"  {items[0]}"]
        for item in items[1:]:
            if self.width is None or measure_width(f"{lines[-1]}, {item},") <= self.width:
                lines[-1] += f", {item}"
            else:
                lines[-1:] = [f"{lines[-1]},", f"  {item}"]
        return lines

    def wrap_text(self, text: str, indent: str = "  ") -> list[str]:
        if self.width is None:
            return [indent + text]
        return textwrap.wrap(
            text, max(self.width, 20), initial_indent=indent, subsequent_indent=indent + "  "
        )


def align_columns(rows: Sequence[Sequence[str]], alignments: str, width: int | None) -> list[str]:
    """Return a line per row, truncating the widest columns to fit `width`.

    `alignments` has a character per column: `<` for left, `>` for right.
    """
    widths = [max(map(measure_width, column)) for column in zip(*rows, strict=True)]
    while (
        width and widths and sum(widths) + 2 * (len(widths) - 1) > width and max(widths) > _MIN_COLUMN_WIDTH
    ):
        widths[widths.index(max(widths))] -= 1

    def align_cell(cell: str, alignment: str, column_width: int) -> str:
        cell = _truncate_middle(cell, column_width)
        padding = " " * (column_width - measure_width(cell))
        return cell + padding if alignment == "<" else padding + cell

    return ["  ".join(map(align_cell, row, alignments, widths, strict=True)).rstrip() for row in rows]


def _truncate_middle(text: str, width: int) -> str:
    """Limit `text` to `width` columns and keep its end, since names often differ only there."""
    if measure_width(text) <= width:
        return text
    text = strip_colors(text)
    tail = text[len(text) - width // 3 :]
    return truncate_line(text.removesuffix(tail), width - measure_width(tail)) + tail


def format_heading(text: str, subtitle: str = "") -> Iterator[str]:
    yield ""
    yield f"{colorize(text, BOLD)}  {colorize(subtitle, DIM)}".rstrip()


def format_omitted(shown_count: int, total_count: int, noun: str) -> list[str]:
    """Return a line that counts the omitted items, or no line if there are none."""
    return [colorize(f"… {format_count(total_count - shown_count, f'more {noun}')}", DIM)] * (
        total_count > shown_count
    )


def format_number(value: float, digits: int = 4) -> str:
    """Format `value` to `digits` significant digits, with thousands separators in an integer."""
    text = format_significant(value, digits)
    return f"{int(text):,}" if text.lstrip("-").isdecimal() else text


def format_colored_bar(fraction: float, style: str = CYAN) -> str:
    """Return a bar on a dotted track that extends to 100%."""
    filled = format_bar(fraction, BAR_WIDTH).rstrip()
    return colorize(filled, style) + colorize("·" * (BAR_WIDTH - len(filled)), DIM)


def format_percent_bar(fraction: float) -> str:
    return f"{format_colored_bar(fraction)} {format_percent(fraction):>4}"


def format_percent(fraction: float) -> str:
    """Format `fraction` as an integer percentage, which is 0% or 100% only if it is exactly so."""
    text = f"{fraction:.0%}"
    return {"0%": "<1%", "100%": ">99%"}.get(text, text) if 1e-9 < fraction < 1 - 1e-9 else text


def format_attribute_value(value: float, deviation: float) -> str:
    """Format `value` to resolve a tenth of `deviation`. Four digits take no separator: they may be a year."""
    digits = math.ceil(math.log10(abs(value) / deviation)) + 2 if value and deviation else 0
    digits = min(max(digits, 4), 12)
    return format_number(value, digits) if abs(value) >= 10_000 else format_significant(value, digits)
