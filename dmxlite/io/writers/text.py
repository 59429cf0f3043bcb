"""Sinks for CSV, TSV, JSON and JSON Lines, with vectorized formatting."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.arrays import Rowset, get_string_buffers, lengths_to_offsets, rechunk_batches, to_numpy
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import TEXT, format_value, get_data_type
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.identifiers import deduplicate_names, format_count
from dmxlite.io.formula_guard import FORMULA_PREFIXES, add_formula_guard
from dmxlite.runtime.thread_pool import map_in_order

_JSON_ESCAPES = {character: json.dumps(character)[1:-1] for character in ("\\", '"', *map(chr, range(32)))}


@dataclass(frozen=True)
class DelimitedSink:
    """CSV or TSV. Unless `raw` is set, formulas are guarded, and `diagnostics` gets their count."""

    output: BinaryIO
    delimiter: str
    raw: bool = False
    header: bool = True
    diagnostics: Diagnostics | None = None

    def write(self, rows: Rowset) -> None:
        format_lines = partial(_format_delimited_lines, self.delimiter, self.raw)
        names = [pa.array([name], TEXT) for name in deduplicate_names(rows.schema.names)]
        batches: Iterator[Sequence[pa.Array]] = (batch.columns for batch in rechunk_batches(rows.batches))
        guarded_count = 0
        for section in ([names] if self.header else [], batches):
            for lines, count in map_in_order(format_lines, section):
                self.output.write(get_data_buffer(lines))
                guarded_count += count
        if guarded_count and self.diagnostics is not None:
            self.diagnostics.add_notice(
                f"put an apostrophe before {format_count(guarded_count, 'text cell')} that a spreadsheet "
                "would run as a formula; WITH RAW writes text unchanged"
            )


@dataclass(frozen=True)
class JsonLinesSink:
    output: BinaryIO

    def write(self, rows: Rowset) -> None:
        batches = rechunk_batches(rows.batches)
        for lines in map_in_order(lambda batch: concat_strings(format_json_rows(batch), "\n"), batches):
            self.output.write(get_data_buffer(lines))


@dataclass(frozen=True)
class JsonSink:
    """One array, with an object on each line."""

    output: BinaryIO

    def write(self, rows: Rowset) -> None:
        self.output.write(b"[")
        has_rows = False
        batches = rechunk_batches(rows.batches)
        for lines in map_in_order(lambda batch: concat_strings(",\n", format_json_rows(batch)), batches):
            self.output.write(get_data_buffer(lines)[0 if has_rows else 1 :])  # no comma before the first
            has_rows = True
        self.output.write(b"\n]\n" if has_rows else b"]\n")


def to_lossless_text(array: pa.Array) -> pa.Array:
    """Convert any column to text. Dates and intervals are ISO 8601, and a nested table is JSON."""
    type = array.type
    if pa.types.is_dictionary(type):
        return to_lossless_text(array.dictionary).take(array.indices)
    if pa.types.is_timestamp(type) and not type.tz:
        return pc.replace_substring_regex(array.cast(TEXT), r"( 00:00:00)?(\.0+)?$", "", max_replacements=1)
    if pa.types.is_nested(type):
        return pc.if_else(array.is_valid(), format_json(array), None)
    if get_data_type(type) or pa.types.is_null(type) or pa.types.is_time(type):
        return array.cast(TEXT)
    return pa.array(map(_format_other_value, array.to_pylist()), TEXT)


def _format_other_value(value: Any) -> str | None:
    if isinstance(value, bytes):
        return "0x" + value.hex().upper()
    if isinstance(value, pa.MonthDayNano):
        return f"P{value.months}M{value.days}DT{format_value(value.nanoseconds / 1e9)}S"
    return None if value is None else format_value(value)


def _format_delimited_lines(delimiter: str, raw: bool, columns: Sequence[pa.Array]) -> tuple[pa.Array, int]:
    """Return a line per row, and the count of cells that got a formula guard."""
    cells, guarded_count = [], 0
    for column in columns:
        text = to_lossless_text(column)
        if get_data_type(column.type) in (None, DataType.TEXT):
            if not raw and find_characters(text, FORMULA_PREFIXES + "\t\r"):
                text, count = add_formula_guard(text)
                guarded_count += count
            # A header of one column shows no delimiter, so a reader could take any in the text for it.
            text = _quote_cells(text, delimiter if len(columns) > 1 else ",;\t|")
        cells.append(text)
    if all(text.null_count for text in cells):  # readers skip a row of only empty cells as blank
        is_null_row = reduce(pc.and_, (text.is_null() for text in cells))
        cells[0] = pc.if_else(is_null_row, '""', cells[0])
    cells = [text.fill_null("") for text in cells]
    cells[-1] = concat_strings(cells[-1], "\n")
    return pc.binary_join_element_wise(*cells, delimiter), guarded_count


def _quote_cells(text: pa.Array, delimiters: str) -> pa.Array:
    """Quote the cells that need it. Empty text is quoted too, to distinguish it from NULL."""
    needs_quotes = pc.equal(pc.binary_length(text), 0)
    for character in find_characters(text, f'"\r\n{delimiters}'):
        needs_quotes = pc.or_(needs_quotes, pc.match_substring(text, character))
    if not needs_quotes.true_count:
        return text
    return pc.if_else(needs_quotes, concat_strings('"', pc.replace_substring(text, '"', '""'), '"'), text)


def format_json_rows(batch: pa.RecordBatch) -> pa.Array:
    return _format_json_objects(batch.schema.names, batch.columns)


def _format_json_objects(names: Sequence[str], columns: Sequence[pa.Array]) -> pa.Array:
    parts: list[str | pa.Array] = []
    for name, column in zip(deduplicate_names(names), columns, strict=True):
        parts += [("," if parts else "{") + json.dumps(name, ensure_ascii=False) + ":", format_json(column)]
    return concat_strings(*parts, "}")


def format_json(array: pa.Array) -> pa.Array:
    """Return each value as JSON text. NaN and the infinities, which JSON lacks, are null."""
    type = array.type
    if pa.types.is_dictionary(type):
        text = format_json(array.dictionary).take(array.indices)
    elif pa.types.is_struct(type):
        text = pc.if_else(array.is_valid(), _format_json_objects(type.names, array.flatten()), None)
    elif pa.types.is_map(type):
        text = format_json(array.cast(pa.list_(pa.struct([type.key_field, type.item_field]))))
    elif pa.types.is_nested(type):
        offsets = lengths_to_offsets(to_numpy(pc.list_value_length(array).fill_null(0)))
        items = pa.LargeListArray.from_arrays(offsets, format_json(array.flatten()), mask=array.is_null())
        text = concat_strings("[", pc.binary_join(items, ","), "]")
    elif pa.types.is_floating(type):
        text = pc.if_else(pc.is_finite(array), to_lossless_text(array), None)
    elif get_data_type(type) in (DataType.LONG, DataType.DOUBLE, DataType.BOOLEAN):
        text = to_lossless_text(array)
    else:
        text = to_lossless_text(array)
        for character in find_characters(text, "".join(_JSON_ESCAPES)):
            text = pc.replace_substring(text, character, _JSON_ESCAPES[character])
        text = concat_strings('"', text, '"')
    return text.fill_null("null")


def concat_strings(*parts: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def find_characters(text: pa.Array, characters: str) -> list[str]:
    """Return the `characters` that occur in `text`, by a byte search: most columns hold none."""
    data = bytes(get_data_buffer(text))
    return [
        character for character in characters if character.encode()[:1] in data and character.encode() in data
    ]


def get_data_buffer(text: pa.Array) -> memoryview:
    """Return the concatenated values of `text`, without a copy."""
    return get_string_buffers(text)[0].data
