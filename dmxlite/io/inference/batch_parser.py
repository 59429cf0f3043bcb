"""Applies column parsers and the MISSING option to record batches."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.arrays import (
    create_empty_batch,
    is_table,
    nest,
    offsets_to_parent_indices,
    to_mask,
    unnest,
)
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import TEXT, ConversionError, get_data_type, normalize_array, try_convert
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import quote_name
from dmxlite.io.inference.type_inference import ColumnParser
from dmxlite.runtime.thread_pool import map_in_order

_MAX_NOTE_ROWS = 5  # an invalid value this close to either end may be a note, not data
_DECIMAL_COMMA = r",(\d\d?|\d{4,})$"  # before three digits, a comma may be a thousands separator


class _ParseFailure(NamedTuple):
    """An invalid value at `row_index` of a batch. Only the consumer of the batches knows its row number."""

    row_index: int
    message: str
    hint: str
    batch_length: int = 0


class BatchParser(NamedTuple):
    """Parses the requested columns of a table. It is picklable, and `parse_batch` is pure.

    `parsers` has an entry per column: a BatchParser for a nested table, and None to leave it unchanged.
    """

    parsers: tuple[ColumnParser | BatchParser | None, ...]
    missing_values: tuple[str | float, ...]
    hint_override: str | None
    can_skip_rows: bool = False

    def parse_batch(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, Counter[str]] | _ParseFailure:
        """Return the parsed batch, and each column's count of missing markers such as NA."""
        marker_counts: Counter[str] = Counter()
        columns = []
        for name, column, parser in zip(batch.schema.names, batch.columns, self.parsers, strict=True):
            column = nullify_missing_values(column, self.missing_values)
            if parser is not None:
                if isinstance(parser, BatchParser):
                    result = _parse_nested_table(parser, name, column)
                else:
                    result = self._parse_column(parser, name, column)
                if isinstance(result, _ParseFailure):
                    return result
                column, marker_counts[name] = result
            columns.append(column)
        return pa.record_batch(columns, batch.schema.names) if columns else batch, marker_counts

    def _parse_column(
        self, parser: ColumnParser, name: str, column: pa.Array
    ) -> tuple[pa.Array, int] | _ParseFailure:
        column = normalize_array(column)
        values, text = parser.parse(column)
        if text is None:
            return values, 0
        if values.null_count <= text.null_count:
            return values, text.null_count - column.null_count
        row_index = int(np.argmax(to_mask(pc.and_(values.is_null(), text.is_valid()))))
        value = text[row_index].as_py()
        message = f"column {quote_name(name)}: {ConversionError(row_index, value, parser.type).message}"
        return _ParseFailure(row_index, message, parser.suggest_fix(value, self.missing_values), len(column))

    def get_output_schema(self, input_schema: pa.Schema) -> pa.Schema:
        result = self.parse_batch(create_empty_batch(input_schema))
        assert not isinstance(result, _ParseFailure)
        return result[0].schema

    def parse_batches(
        self, label: str, batches: Iterable[pa.RecordBatch], diagnostics: Diagnostics
    ) -> Iterator[pa.RecordBatch]:
        """Parse `batches` in parallel. Raises DataError with the row number of the first invalid value."""
        row_count = 0
        marker_counts: Counter[str] = Counter()
        for result in map_in_order(self.parse_batch, batches):
            if isinstance(result, _ParseFailure):
                raise DataError(
                    f"{label}, row {row_count + result.row_index + 1:,}, {result.message}",
                    hint=self.hint_override or result.hint + self._suggest_skipping(row_count, result),
                )
            batch, batch_marker_counts = result
            row_count += len(batch)
            marker_counts += batch_marker_counts
            yield batch
        for name, count in marker_counts.items():
            diagnostics.add_counted_notice(
                f"{label}, column {quote_name(name)}: ", count, "value", " such as NA or NULL read as missing"
            )

    def _suggest_skipping(self, batch_start: int, failure: _ParseFailure) -> str:
        """Return the end of a hint for a value in the first or the last rows, which may not be data."""
        suggestions = []
        if batch_start + failure.row_index < _MAX_NOTE_ROWS:
            suggestions.append("; SKIP_AFTER_HEADER = n leaves out rows under the header")
        if failure.batch_length - failure.row_index <= _MAX_NOTE_ROWS:
            suggestions.append("; SKIP_FOOTER = n leaves out the last lines")
        return "".join(suggestions) if self.can_skip_rows else ""


def _parse_nested_table(
    parser: BatchParser, name: str, column: pa.Array
) -> tuple[pa.Array, int] | _ParseFailure:
    offsets, rows = unnest(column)
    result = parser.parse_batch(rows)
    if isinstance(result, _ParseFailure):
        parent_index = int(offsets_to_parent_indices(offsets)[result.row_index])
        return _ParseFailure(parent_index, f"table {quote_name(name)}, {result.message}", result.hint)
    parsed_rows, marker_counts = result
    return nest(offsets, parsed_rows.columns, rows.schema.names), marker_counts.total()


def nullify_missing_values(column: pa.Array, missing_values: Sequence[str | float]) -> pa.Array:
    """Replace by NULL each value in `missing_values`. Text matches in any case, and a number by value."""
    if not missing_values:
        return column
    if is_table(column.type):
        offsets, rows = unnest(column)
        nested_columns = [nullify_missing_values(nested, missing_values) for nested in rows.columns]
        return nest(offsets, nested_columns, list(rows.schema))
    if get_data_type(column.type) not in (DataType.TEXT, DataType.LONG, DataType.DOUBLE):
        return column
    column = normalize_array(column)
    if texts := [value for value in missing_values if isinstance(value, str)]:
        is_missing = pc.is_in(pc.utf8_lower(column.cast(TEXT)), pc.utf8_lower(pa.array(texts, TEXT)))
        column = pc.if_else(is_missing, None, column)
    if numbers := [value for value in missing_values if not isinstance(value, str)]:
        column = pc.if_else(_match_numbers(column, numbers), None, column)
    return column


def _match_numbers(column: pa.Array, numbers: Sequence[float]) -> pa.Array:
    """Return the mask of the values that equal one of `numbers`, as -999.0 and -999,0 equal -999."""
    encoded = column.dictionary_encode()
    text = pc.replace_substring_regex(encoded.dictionary.cast(TEXT), _DECIMAL_COMMA, r".\1")
    is_match = pc.is_in(try_convert(text, DataType.DOUBLE), pa.array(numbers, pa.float64()))
    return is_match.take(encoded.indices).fill_null(False)
