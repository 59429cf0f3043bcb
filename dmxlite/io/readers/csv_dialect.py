"""Detects the dialect and header of a delimited file. DuckDB's sniffer proposes delimiters to validate."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple
lazy from tempfile import TemporaryDirectory

import pyarrow as pa
lazy import duckdb

from dmxlite.common.conversions import TEXT
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import DataError
from dmxlite.io.formula_guard import remove_formula_guard
from dmxlite.io.options import Options
from dmxlite.io.readers.chunked_reader import ByteRange, drop_last_lines, iter_utf8_chunks
from dmxlite.io.readers.file_access import quote_file_name
from dmxlite.io.readers.headers import SAMPLE_ROWS, find_header, find_header_index
lazy from dmxlite.io.readers.duckdb_connection import connect, quote_literal

_DELIMITERS = ",;\t|"
_EXCEL_SEP_LINE = re.compile(r'"?sep=([^\w\r\n])"?[,;\s]*', re.IGNORECASE)
# An attempt is the count of lines to drop, and the sniffer's settings. If it may skip lines itself, it can
# take decimal commas for delimiters, so the first attempt forbids that.
_NO_SKIP = ", skip=0, ignore_errors=true"
_SNIFF_ATTEMPTS = ((0, _NO_SKIP), (0, ""), (1, _NO_SKIP), (2, _NO_SKIP), (3, _NO_SKIP))
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")


class CsvLayout(NamedTuple):
    """All that is needed to read a file's rows, which start after `skip_lines`. For `names`, see `Header`."""

    path: Path
    encoding: str | None
    delimiter: str
    quote_char: str
    skip_lines: int
    names: tuple[str | None, ...]
    header_cells: tuple[str, ...]
    totals: bool | None = None
    byte_range: ByteRange | None = None  # set for a partition of the file
    skip_footer: int = 0
    null_padding: bool = False
    raw: bool = False


def detect_layout(path: Path, options: Options, prefers_tabs: bool, diagnostics: Diagnostics) -> CsvLayout:
    skip_lines = options.skip or 0
    lines = _read_sample_lines(path, options, diagnostics)
    delimiter = options.delimiter
    if lines and (sep_line := _EXCEL_SEP_LINE.fullmatch(lines[0])):
        delimiter, lines, skip_lines = delimiter or sep_line[1], lines[1:], skip_lines + 1
    delimiter = delimiter or _detect_delimiter(lines, options, prefers_tabs)
    rows, end_line_numbers = _parse_rows(lines, delimiter, options.quote)
    header = find_header(rows, options, quote_file_name(path), diagnostics)
    skip_lines += end_line_numbers[header.first_data_row - 1] if header.first_data_row else 0
    names = pa.array(header.names, TEXT)
    return CsvLayout(
        path,
        options.encoding,
        delimiter,
        options.quote,
        skip_lines,
        tuple((names if options.raw else remove_formula_guard(names)[0]).to_pylist()),
        header.cells,
        options.totals,
        skip_footer=options.skip_footer,
        null_padding=options.null_padding,
        raw=options.raw,
    )


def _read_sample_lines(path: Path, options: Options, diagnostics: Diagnostics) -> list[str]:
    all_lines = (
        line.decode()
        for chunk in drop_last_lines(
            iter_utf8_chunks(path, options.encoding, diagnostics), options.skip_footer
        )
        for line in chunk.splitlines(keepends=True)
    )
    start = options.skip or 0
    lines = list(islice(all_lines, start, start + options.skip_after_header + SAMPLE_ROWS))
    if any("\0" in line for line in lines[:2]):
        hint = "if it is UTF-16, give ENCODING = 'utf-16-le'"
        raise DataError(f"{quote_file_name(path)} is not delimited text", hint=hint)
    return lines


def _parse_rows(lines: Sequence[str], delimiter: str, quote_char: str) -> tuple[list[list[str]], list[int]]:
    """Return the rows of `lines`, and the number of the last line of each."""
    reader = csv.reader(
        lines,
        delimiter=delimiter,
        quotechar=quote_char or None,
        quoting=csv.QUOTE_MINIMAL if quote_char else csv.QUOTE_NONE,
        skipinitialspace=delimiter != " ",
    )
    rows, end_line_numbers = [], []
    with suppress(csv.Error):  # a cell too long for this reader only ends the sample
        for row in reader:
            rows.append(list(map(str.strip, row)))
            end_line_numbers.append(reader.line_num)
    return rows, end_line_numbers


def _detect_delimiter(lines: Sequence[str], options: Options, prefers_tabs: bool) -> str:
    """Return the only candidate outside quotes, else the first proposal that gives rows of equal length."""
    text, quote_char = "".join(lines), options.quote
    if quote_char:
        text = re.sub("{0}[^{0}]*{0}".format(re.escape(quote_char)), "", text)
    has_decimal_commas = options.decimal == "," and "," not in _DECIMAL_COMMA.sub("", text)
    if has_decimal_commas:
        text = text.replace(",", "")
    candidates = [candidate for candidate in _DELIMITERS if candidate in text and candidate != quote_char]
    if prefers_tabs and ("\t" in candidates or not candidates):
        return "\t"
    if len(candidates) < 2:
        return (candidates or [";" if has_decimal_commas else ","])[0]
    proposals = []
    for delimiter in _propose_delimiters(lines, quote_char, candidates):
        rows = _parse_rows(lines, delimiter, quote_char)[0]
        rows = rows[:-1] if len(lines) >= SAMPLE_ROWS else rows  # the last may be truncated
        table_rows = rows[find_header_index(rows) :] if any(map(any, rows)) else []
        widths = {len(row) for row in table_rows if any(row)}
        if len(widths) == 1 and widths != {1}:
            return delimiter
        proposals.append(delimiter)
    return next((candidate for candidate in proposals if candidate in candidates), candidates[0])


def _propose_delimiters(lines: Sequence[str], quote_char: str, candidates: Sequence[str]) -> Iterator[str]:
    """Yield likely delimiters. The sniffer is slow to start, so a sole candidate in line 1 comes first."""
    if len(first_line_candidates := [candidate for candidate in candidates if candidate in lines[0]]) == 1:
        yield first_line_candidates[0]
    table_lines = [
        line.rstrip("\r\n")
        for line in lines
        if re.search(f"[{_DELIMITERS}]", line.rstrip(f"{_DELIMITERS} \r\n"))
    ]
    with TemporaryDirectory() as directory, connect(files=True) as database:
        sample = Path(directory, "sample.csv")
        common_settings = (
            f"header=true, all_varchar=true, comment='', quote={quote_literal(quote_char)}, "
            f"escape={quote_literal(quote_char)}"
        )
        for start, settings in _SNIFF_ATTEMPTS:
            sample.write_bytes("\n".join([*table_lines[start:], ""]).encode())
            with suppress(duckdb.Error):
                arguments = f"{quote_literal(str(sample))}, {common_settings}{settings}"
                ((delimiter,),) = database.sql(f"SELECT Delimiter FROM sniff_csv({arguments})").fetchall()
                yield delimiter.replace("\\t", "\t")
