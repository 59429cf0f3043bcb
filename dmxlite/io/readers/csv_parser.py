"""Parses one chunk of a delimited file into text columns. It is pure, so chunks are parsed in parallel."""

import re
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dmxlite.common.arrays import Rowset, concat_rowset
from dmxlite.common.conversions import TEXT
from dmxlite.common.identifiers import format_count, quote_string
from dmxlite.io.formula_guard import remove_formula_guard
from dmxlite.io.inference.cells import trim_cells
from dmxlite.io.readers.csv_dialect import CsvLayout
from dmxlite.io.readers.csv_quoting import CsvGrammar

_QUOTE_HINT = "close the quote, or give QUOTE = '' if the file does not use quoting"
_UNNAMED_PREFIX = "\0"  # of the placeholder for a column with no name


class ParsedChunk(NamedTuple):
    """The rows of a chunk, and the counts of what was removed from it."""

    batch: pa.RecordBatch
    blank_row_count: int = 0
    header_row_count: int = 0
    guarded_cell_count: int = 0


class ChunkError(NamedTuple):
    """An error at the byte `offset` of a chunk. With `has_open_quote`, the next chunk may resolve it."""

    offset: int
    message: str
    hint: str
    has_open_quote: bool = False


def parse_chunk(layout: CsvLayout, selected_names: Sequence[str], chunk: bytes) -> ParsedChunk | ChunkError:
    """Return the columns `selected_names` of `chunk`, which holds complete lines of UTF-8."""
    grammar = CsvGrammar(layout.delimiter, layout.quote_char)
    normalized = chunk
    if grammar.has_quotes(chunk) and not grammar.is_valid(chunk, allow_padding=False):
        if not grammar.is_valid(chunk, allow_padding=True):
            return _describe_quote_error(layout, grammar, chunk)
        normalized = grammar.remove_padding(chunk)
    if layout.null_padding:
        normalized = grammar.pad_short_rows(normalized, len(layout.names))
    all_names = [name or f"{_UNNAMED_PREFIX}{index}" for index, name in enumerate(layout.names)]
    unnamed = [name for name in all_names if name.startswith(_UNNAMED_PREFIX)]
    batch = _read_cells(layout, all_names, [*selected_names, *unnamed] or all_names[:1], normalized)
    if isinstance(batch, ChunkError):
        if normalized is chunk:
            return batch
        return batch._replace(offset=_map_line_offset(chunk, normalized, batch.offset))
    for name in unnamed:
        if len(values := batch[name].drop_null()):
            return ChunkError(
                0,
                f"from here on, column {all_names.index(name) + 1}, which has no name, "
                f"holds values such as {quote_string(values[0].as_py()[:40])}",
                "name it in the header",
            )
    return _remove_guards(layout, _drop_non_data_rows(layout, all_names, selected_names, batch, normalized))


def find_blank_rows(batch: pa.RecordBatch) -> pa.Array:
    """Return the mask of the rows in which every column is NULL."""
    return reduce(pc.and_, (column.is_null() for column in batch.columns))


def _drop_non_data_rows(
    layout: CsvLayout,
    all_names: list[str],
    selected_names: Sequence[str],
    batch: pa.RecordBatch,
    chunk: bytes,
) -> ParsedChunk:
    """Drop blank rows and repeated headers. All columns are parsed only if those of `batch` suggest any."""
    header = dict(zip(all_names, layout.header_cells, strict=False))
    may_have_blanks = all(column.null_count for column in batch.columns) and find_blank_rows(batch).true_count
    probe = batch.select(selected_names[-1:] or batch.schema.names[:1])
    if not may_have_blanks and not _find_header_rows(probe, header).true_count:
        return ParsedChunk(batch.select(selected_names))
    has_all_columns = batch.num_columns == len(all_names)
    full_batch = batch if has_all_columns else _read_cells(layout, all_names, all_names, chunk)
    is_blank, is_header = find_blank_rows(full_batch), _find_header_rows(full_batch, header)
    if is_blank.true_count and layout.quote_char and layout.quote_char.encode() * 2 in chunk:
        is_blank = pc.and_not(is_blank, _find_null_rows(layout, all_names, chunk))
    rows = batch.select(selected_names).filter(pc.invert(pc.or_(is_blank, is_header)))
    return ParsedChunk(rows, is_blank.true_count, is_header.true_count)


def _find_null_rows(layout: CsvLayout, all_names: list[str], chunk: bytes) -> pa.Array:
    """Return the mask of the rows that encode a row of NULLs as COPY does: `""`, then only delimiters."""
    batch = _read_cells(layout, all_names, all_names, chunk, verbatim=True)
    assert not isinstance(batch, ChunkError)
    first, *others = batch.columns
    return reduce(pc.and_, (column.is_null() for column in others), pc.equal(first, "").fill_null(False))


def _find_header_rows(batch: pa.RecordBatch, header: Mapping[str, str]) -> pa.Array:
    """Return the mask of the rows that repeat `header`, as in concatenated files, possibly after a BOM."""
    if sum(map(bool, header.values())) < 2:  # a single name may also be a value
        return pa.repeat(False, len(batch))

    def match_header_cell(name: str) -> pa.Array:
        cells, expected = batch[name].fill_null(""), header.get(name, "")
        if name != next(iter(header)):
            return pc.equal(cells, expected)
        # After a byte order mark, Arrow keeps the quotes.
        return pc.is_in(cells, pa.array([expected, f"\ufeff{expected}", f'\ufeff"{expected}"']))

    return reduce(pc.and_, map(match_header_cell, batch.schema.names))


def _remove_guards(layout: CsvLayout, parsed: ParsedChunk) -> ParsedChunk:
    if layout.raw or not parsed.batch.num_columns:
        return parsed
    columns, counts = zip(*map(remove_formula_guard, parsed.batch.columns), strict=True)
    batch = pa.record_batch(list(columns), schema=parsed.batch.schema)
    return parsed._replace(batch=batch, guarded_cell_count=sum(counts))


def _read_cells(
    layout: CsvLayout,
    all_names: list[str],
    selected_names: Sequence[str],
    chunk: bytes,
    verbatim: bool = False,
) -> pa.RecordBatch | ChunkError:
    """Run Arrow's CSV parser. With `verbatim`, cells are not trimmed and `""` is empty text, not NULL."""
    ragged_rows = []

    def handle_invalid_row(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.replace(layout.delimiter, "").strip():
            return "skip"
        ragged_rows.append(row)
        return "error"

    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(chunk),
            pyarrow.csv.ReadOptions(column_names=all_names, use_threads=False, block_size=len(chunk) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter,
                quote_char=layout.quote_char or False,
                newlines_in_values=True,
                ignore_empty_lines=len(all_names) > 1,  # with one column, an empty line is a blank row
                invalid_row_handler=handle_invalid_row,
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=selected_names,
                column_types=dict.fromkeys(selected_names, TEXT),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=not verbatim,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid as error:
        if ragged_rows:
            return _describe_ragged_row(layout, ragged_rows[0], chunk)
        return ChunkError(0, str(error), "check DELIMITER and QUOTE")
    batch = concat_rowset(Rowset.from_arrow(table))
    return batch if verbatim else pa.record_batch(list(map(trim_cells, batch.columns)), schema=batch.schema)


def _describe_ragged_row(layout: CsvLayout, row: pyarrow.csv.InvalidRow, chunk: bytes) -> ChunkError:
    if row.actual_columns < len(layout.names):
        fix = "give NULL_PADDING = TRUE to read absent cells as NULL"
    elif len(layout.names) == 1 and layout.delimiter == ",":
        fix = "give DECIMAL = ',' if the comma is a decimal separator, or quote the value"
    else:
        fix = f"put quotes around a value that holds {layout.delimiter!r}"
    line = re.search(rb"(?<![^\r\n])%b(?![^\r\n])" % re.escape(row.text.encode()), chunk)
    return ChunkError(
        line.start() if line else 0,
        f"{quote_string(row.text[:60])} has {format_count(row.actual_columns, 'cell')}, "
        f"where the table has {len(layout.names)}",
        f"correct the line, or {fix}; SKIP, SKIP_AFTER_HEADER and SKIP_FOOTER leave out lines that are "
        "not data, and DELIMITER names another delimiter",
    )


def _describe_quote_error(layout: CsvLayout, grammar: CsvGrammar, chunk: bytes) -> ChunkError:
    offset = grammar.find_invalid_cell(chunk)
    excerpt = quote_string(chunk[offset : offset + 40].splitlines()[0].decode(errors="ignore"))
    is_open = grammar.is_valid(chunk + layout.quote_char.encode(), allow_padding=True)
    problem = "is never closed" if is_open else "does not end where its cell ends"
    return ChunkError(offset, f"the quote in {excerpt} {problem}", _QUOTE_HINT, is_open)


def _map_line_offset(original: bytes, normalized: bytes, offset: int) -> int:
    """Return the offset in `original` of the line that starts at `offset` in `normalized`."""
    line_index = len(normalized[:offset].splitlines())
    return sum(map(len, original.splitlines(keepends=True)[:line_index]))
