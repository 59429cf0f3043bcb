"""Formats cells and rowsets as text and HTML, and wraps an HTML page for notebooks."""

from dataclasses import dataclass, field
from html import escape
from itertools import pairwise

import pyarrow as pa
lazy from tabulate import tabulate

from dmxlite.common.arrays import is_table, unnest
from dmxlite.common.conversions import format_value
from dmxlite.common.identifiers import format_count

HTML_ROWS, TEXT_ROWS = 100, 20
_FULL_PRECISION_DIGITS = 15  # as SSAS prints a double
_MAX_TEXT_CHARACTERS = 40
_MAX_HTML_NESTED_ROWS = 50
_MAX_HTML_CHARACTERS = 500

# Each control character maps to exactly one symbol, so that carets under an excerpt stay aligned.
_CONTROL_PICTURES = {code: 0x2400 + code for code in range(32)} | {0x7F: 0x2421}
_CONTROL_PICTURES |= dict.fromkeys(
    [*range(0x80, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A), *range(0xD800, 0xE000)], 0xFFFD
)
_MULTILINE_CONTROL_PICTURES = {
    code: picture for code, picture in _CONTROL_PICTURES.items() if chr(code) not in "\n\t"
}


def sanitize_line(text: str) -> str:
    """Return `text` on one line, with control characters replaced by visible symbols."""
    return text if text.isprintable() else text.translate(_CONTROL_PICTURES)


def sanitize_text(text: str) -> str:
    """Like `sanitize_line`, but preserve newlines and tabs."""
    return text.replace("\r\n", "\n").translate(_MULTILINE_CONTROL_PICTURES)


def is_number(type: pa.DataType) -> bool:
    return bool(pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_decimal(type))


def format_significant(value: float, digits: int) -> str:
    """Format `value` to `digits` significant digits, without rounding its integer part."""
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:.0f}"
    return f"{value + 0.0:.{digits}g}"


def format_cells(array: pa.Array, digits: int | None = None) -> list[str | None]:
    """Format a scalar column, with None for NULL and `digits` significant digits for floats."""

    def format_cell(value: object) -> str:
        if isinstance(value, float):
            return format_significant(value, digits or _FULL_PRECISION_DIGITS)
        return f"0x{value.hex()}" if isinstance(value, bytes) else format_value(value)

    return [
        value if value is None or isinstance(value, str) else format_cell(value)
        for value in array.to_pylist()
    ]


def format_text_table(rows: pa.RecordBatch, total_row_count: int) -> str:
    """Format the first `rows` of a result as plain text. A nested table shows its row count."""

    def format_column(array: pa.Array) -> list[str]:
        if is_table(array.type):
            return [format_count(count or 0, "row") for count in array.value_lengths().to_pylist()]
        texts = ("NULL" if text is None else sanitize_line(text) for text in format_cells(array))
        return [
            text if len(text) <= _MAX_TEXT_CHARACTERS else f"{text[:_MAX_TEXT_CHARACTERS]}…" for text in texts
        ]

    lines = list(zip(*map(format_column, rows.columns), strict=True))
    table = tabulate(lines, list(map(sanitize_line, rows.schema.names)), disable_numparse=True)
    return table + (
        f"\n… {format_count(total_row_count - len(rows), 'more row')}" if total_row_count > len(rows) else ""
    )


def format_html_table(rows: pa.RecordBatch, total_row_count: int) -> str:
    """Format the first `rows` of a result as escaped HTML, with nested tables collapsed."""
    alignments = ["right" if is_number(type) else "left" for type in rows.schema.types]

    def format_row(tag: str, cells: list[str] | tuple[str, ...]) -> str:
        pairs = zip(alignments, cells, strict=True)
        inner = (
            f'<{tag} style="text-align:{alignment};vertical-align:top">{cell}</{tag}>'
            for alignment, cell in pairs
        )
        return f"<tr>{''.join(inner)}</tr>"

    head = format_row("th", list(map(_format_html_text, rows.schema.names)))
    body = "".join(format_row("td", row) for row in zip(*map(_format_html_cells, rows.columns), strict=True))
    footer = (
        f"<small>the first {len(rows):,} of {format_count(total_row_count, 'row')}</small>"
        if total_row_count > len(rows)
        else ""
    )
    # The classes keep MathJax from reading the text between two dollar signs as a formula.
    start = '<table class="tex2jax_ignore mathjax_ignore">'
    return f"{start}<thead>{head}</thead><tbody>{body}</tbody></table>{footer}"


def _format_html_text(text: str | None) -> str:
    if text is None:
        return '<i style="opacity:0.5">NULL</i>'
    omitted_count = len(text) - _MAX_HTML_CHARACTERS
    return escape(text[:_MAX_HTML_CHARACTERS]) + (
        f"<i>… {format_count(omitted_count, 'more character')}</i>" if omitted_count > 0 else ""
    )


def _format_html_cells(array: pa.Array) -> list[str]:
    if not is_table(array.type):
        return list(map(_format_html_text, format_cells(array)))
    offsets, rows = unnest(array)

    def format_nested_table(start: int, end: int) -> str:
        table = format_html_table(rows.slice(start, min(end - start, _MAX_HTML_NESTED_ROWS)), end - start)
        return f"<details><summary>{format_count(end - start, 'row')}</summary>{table}</details>"

    bounds = offsets.tolist()
    return [format_nested_table(start, end) if end > start else "0 rows" for start, end in pairwise(bounds)]


@dataclass(frozen=True)
class Page:
    """A self-contained HTML page. A notebook shows it in a sandboxed iframe."""

    html: str = field(repr=False)
    height: int = 640

    def _repr_html_(self) -> str:
        style = f"width:100%;height:{self.height:d}px;border:0"
        sandbox = "allow-scripts allow-downloads"
        return f'<iframe sandbox="{sandbox}" style="{style}" srcdoc="{escape(self.html)}"></iframe>'
