"""Removes what programs append to a table: a row count, or a totals row that would become an outlier."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import quote_string

_TOTALS_LABEL = r"(?:grand total|totals?|totale|totaal|sum|summe|somme|gesamt(?:ergebnis|summe)?):?"
_TAIL_BYTES = 1 << 16
_FOOTER = re.compile(rb"[\r\n](\(\d+ row(?:s|\(s\))?(?: affected)?\))\s*(?:Completion time: \S+\s*)?\Z")
_MAX_FOOTER_BYTES = 200


def drop_footer(last_chunk: bytes, label: str, diagnostics: Diagnostics) -> bytes:
    """Remove the Ctrl-Z that Windows' `copy` appends, and the row count of sqlcmd or psql."""
    last_chunk = last_chunk.removesuffix(b"\x1a")
    if match := _FOOTER.search(last_chunk, max(0, len(last_chunk) - _MAX_FOOTER_BYTES)):
        diagnostics.add_notice(f"{label}: left out the footer {quote_string(match[1].decode())}")
        return last_chunk[: match.start()].rstrip(b"\r\n")
    return last_chunk


def drop_totals_line(
    last_chunk: bytes, delimiter: str, totals: bool | None, label: str, diagnostics: Diagnostics
) -> bytes:
    """Apply the TOTALS option to the last line of a delimited file, if no nearby line has a totals label."""
    end = len(last_chunk.rstrip(f" \r\n{delimiter}".encode()))
    start = max(last_chunk.rfind(b"\n", 0, end), last_chunk.rfind(b"\r", 0, end)) + 1
    delimiter_pattern = re.escape(delimiter)
    totals_pattern = re.compile(
        rf'(?im)^[ "{delimiter_pattern}]*({_TOTALS_LABEL})[ "]*{delimiter_pattern}'.encode()
    )
    match = totals_pattern.match(last_chunk[start:])
    is_unique = match and not totals_pattern.search(last_chunk, max(0, start - _TAIL_BYTES), start)
    return (
        last_chunk[:start]
        if match and is_unique and _should_drop_totals(match[1].decode(), totals, label, diagnostics)
        else last_chunk
    )


def drop_totals_row(
    rows: pa.RecordBatch, totals: bool | None, label: str, diagnostics: Diagnostics
) -> pa.RecordBatch:
    """Apply the TOTALS option to the last row of a sheet, if no other row has its totals label."""
    label_column = next((column for column in rows.columns if len(column) and column[-1].is_valid), None)
    if label_column is None or not re.fullmatch(
        _TOTALS_LABEL, text := str(label_column[-1].as_py()), re.IGNORECASE
    ):
        return rows
    is_unique = pc.equal(label_column, text).true_count == 1
    return rows[:-1] if is_unique and _should_drop_totals(text, totals, label, diagnostics) else rows


def _should_drop_totals(text: str, totals: bool | None, label: str, diagnostics: Diagnostics) -> bool:
    """Return the TOTALS option for a row labelled `text`. Raises DataError if it is not set."""
    if totals is None:
        raise DataError(
            f"the last row of {label} starts with {quote_string(text)}, so it may hold totals",
            hint="give TOTALS = TRUE to leave it out, or TOTALS = FALSE if it is a case",
        )
    if totals:
        diagnostics.add_notice(f"{label}: left out the last row, which holds totals")
    return totals
