"""Profiles a source's columns, for the statement that infers a model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.arrays import to_numpy
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import (
    ConversionError,
    convert,
    get_data_type,
    normalize_array,
    to_comparison_keys,
    try_convert,
)
from dmxlite.common.date_parsing import DATE_ORDERS, parse_dates
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import quote_name, quote_string
from dmxlite.executor.commands.column_names import NameHint, get_name_hints
from dmxlite.io.inference.numbers import NumberFormatDetector, is_lossy_as_number, parse_plain_numbers
from dmxlite.io.inference.type_inference import nullify_missing_markers
from dmxlite.io.source import SCALAR_LIST_COLUMNS, ColumnRequest, RowsetSource, Source

SAMPLE_ROWS = 50_000
_PROBE_ROWS = 1_000
_MAX_NON_NUMERIC_VALUES = 3
MAX_CLASS_COUNT = 10
MAX_DISCRETE_VALUE_COUNT = (
    12  # a number with no more values than this is discrete where it cannot be continuous
)
MIN_ROW_COUNT = 20  # fewer cannot show that a column is unique by nature
_UNIQUE_RATIO = 0.5
_MANY_VALUES, _ROWS_PER_VALUE = 1_000, 10  # text with more values, and fewer rows for each, has no signal
_MAX_CODE_COUNT = (
    100  # a column named like an identifier with more values identifies entities, not categories
)
_MAX_SCALE_LENGTH = 500  # longer runs of consecutive integers are serial numbers, not ages or temperatures


class ColumnProfile(NamedTuple):
    """Summary statistics of a sample of one column."""

    name: str
    type: DataType | None
    non_null_count: int
    distinct_count: int
    is_integer: bool
    is_consecutive: bool
    is_binary: bool = False
    has_high_cardinality: bool = False
    starts_at_origin: bool = False  # the minimum is 0 or 1
    is_categorical: bool = False  # the source declares it so
    is_constant: bool = False
    hints: NameHint = NameHint(0)

    @property
    def is_unique(self) -> bool:
        return self.distinct_count == self.non_null_count > 1

    @property
    def is_row_number(self) -> bool:
        is_serial = self.starts_at_origin or self.non_null_count > _MAX_SCALE_LENGTH
        return self.is_consecutive and is_serial and NameHint.TIME not in self.hints

    @property
    def is_identifier(self) -> bool:
        if not (self.is_integer or self.type is DataType.TEXT):
            return False
        is_mostly_unique = self.distinct_count > max(
            MAX_DISCRETE_VALUE_COUNT, _UNIQUE_RATIO * self.non_null_count
        )
        if NameHint.IDENTIFIER in self.hints:
            return self.is_unique or is_mostly_unique or self.distinct_count > _MAX_CODE_COUNT
        return self.is_row_number or (NameHint.SERIAL in self.hints and (self.is_unique or is_mostly_unique))

    @property
    def is_code(self) -> bool:
        """Whether the values are numbers that stand for categories."""
        is_named = self.is_integer and bool(self.hints & (NameHint.IDENTIFIER | NameHint.CODE))
        return self.type in (DataType.LONG, DataType.DOUBLE) and (is_named or self.is_categorical)

    @property
    def is_free_text(self) -> bool:
        is_mostly_unique = (
            self.non_null_count >= MIN_ROW_COUNT and self.distinct_count > _UNIQUE_RATIO * self.non_null_count
        )
        is_unique = self.is_unique and self.non_null_count > MAX_CLASS_COUNT
        return (self.type is DataType.TEXT or self.is_code) and (
            is_mostly_unique or is_unique or self.has_high_cardinality
        )


def profile_column(name: str, column: pa.ChunkedArray) -> ColumnProfile:
    type = get_data_type(column.type)
    if type is None:
        return ColumnProfile(name, None, len(column) - column.null_count, 0, False, False)
    # A systematic sample, which is unbiased for sorted data.
    sample = (
        column
        if len(column) <= SAMPLE_ROWS
        else column.take(np.linspace(0, len(column) - 1, SAMPLE_ROWS, dtype=int))
    )
    values = normalize_array(sample.combine_chunks()).drop_null()
    if (
        len(column) > SAMPLE_ROWS and len(values[:5000].unique()) <= MAX_DISCRETE_VALUE_COUNT
    ):  # the rare values matter here
        distinct_count = len(to_comparison_keys(normalize_array(column.unique())).drop_null().unique())
    else:
        distinct_count = pc.count_distinct(to_comparison_keys(values)).as_py()
    is_integer = is_consecutive = is_binary = starts_at_origin = False
    if type in (DataType.LONG, DataType.DOUBLE) and len(values):
        numbers = to_numpy(values.cast(pa.float64(), safe=False))
        is_integer = bool((numbers == np.floor(numbers)).all())
        is_binary = is_integer and distinct_count == 2 and (numbers.min(), numbers.max()) == (0, 1)
        is_run = distinct_count == len(sample) and numbers.max() - numbers.min() < len(column)
        is_consecutive = type is DataType.LONG and len(column) >= MIN_ROW_COUNT and is_run
        starts_at_origin = numbers.min() in (0, 1)
    has_high_cardinality = distinct_count > max(_MANY_VALUES, len(column) / _ROWS_PER_VALUE)
    non_null_count = max(len(values), distinct_count)
    return ColumnProfile(
        name,
        type,
        non_null_count,
        distinct_count,
        is_integer,
        is_consecutive,
        is_binary,
        has_high_cardinality,
        starts_at_origin,
        is_categorical=pa.types.is_dictionary(column.type),
        is_constant=distinct_count == 1 and not normalize_array(column.unique()).null_count,
        hints=get_name_hints(name),
    )


def read_typed_table(source: Source, needs_time: bool) -> pa.Table:
    """Read `source` with numbers and dates parsed from its text columns, such as $12, 19% and 2024-03."""
    all_columns = [
        ColumnRequest(
            index, nested=(ColumnRequest(0),) if source_column.nested == SCALAR_LIST_COLUMNS else None
        )
        for index, source_column in enumerate(source.columns)
    ]
    table = source.read(all_columns).to_table()
    if not table.num_rows:
        raise DataError("the source has no rows", hint="check its path and its WHERE clause")
    needs_time &= DataType.DATE not in map(get_data_type, table.schema.types)
    types = [
        _infer_text_type(name, column, needs_time)
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]
    requests = [
        ColumnRequest(index, inferred_type).infer_time_zones()
        for index, inferred_type in enumerate(types)
        if inferred_type
    ]
    for index, column in _parse_columns(source, table, requests, needs_time).items():
        table = table.set_column(index, table.column_names[index], column)
    return table


def _parse_columns(
    source: Source, table: pa.Table, requests: Sequence[ColumnRequest], needs_time: bool
) -> dict[int, pa.ChunkedArray]:
    """Return the requested columns that parse, by index. `table` holds the rows of `source`."""
    if not requests:
        return {}
    try:
        if isinstance(source, RowsetSource):  # which can be read only once, and which INSERT only converts
            return {
                index: pa.chunked_array([convert(table.column(index).combine_chunks(), type)])
                for index, type, *_ in requests
                if type
            }
        parsed = source.read(requests).to_table()
        return {
            request.column_index: column for request, column in zip(requests, parsed.columns, strict=True)
        }
    except DataError, ConversionError:
        if len(requests) > 1:  # one column that does not parse must not keep the others as text
            results = [_parse_columns(source, table, [request], needs_time) for request in requests]
            return {index: column for result in results for index, column in result.items()}
        if needs_time and requests[0].type is DataType.DATE and not isinstance(source, RowsetSource):
            raise
        return {}


def _infer_text_type(name: str, column: pa.ChunkedArray, needs_time: bool) -> DataType | None:
    if get_data_type(column.type) is not DataType.TEXT:
        return None
    text = nullify_missing_markers(normalize_array(column.slice(0, _PROBE_ROWS).combine_chunks())).drop_null()
    if not len(text):
        return None
    if needs_time and any(not parse_dates(text, date_order).null_count for date_order in DATE_ORDERS):
        return DataType.DATE
    if pc.match_substring_regex(text, r"[\p{Sc}%]").true_count:
        (detector := NumberFormatDetector()).observe(text)
        return DataType.DOUBLE if detector.all_numbers else None
    if pa.types.is_dictionary(column.type) or pc.match_substring_regex(text, r"^[+-]?[.,]?\d").false_count:
        return None
    if not pc.match_substring_regex(text, r"^\d{4}-\d\d-\d\d").false_count:
        return DataType.DATE
    is_label = get_name_hints(name) & (NameHint.IDENTIFIER | NameHint.SERIAL | NameHint.CODE)
    return DataType.DOUBLE if not is_label and _is_quantity_column(column) else None


def _is_quantity_column(column: pa.ChunkedArray) -> bool:
    """Return whether a text column holds quantities rather than numeric codes."""
    values = normalize_array(column.unique()).drop_null()
    text = nullify_missing_markers(values).drop_null()
    (detector := NumberFormatDetector()).observe(text)
    if not detector.all_numbers or is_lossy_as_number(text):
        return False
    # Repeated plain integers give a reader no reason to keep text, so the user has chosen it.
    is_plain = parse_plain_numbers(values, DataType.LONG) is not None
    return not is_plain or len(text) > max(MAX_DISCRETE_VALUE_COUNT, _UNIQUE_RATIO * len(column))


def report_non_numeric_values(table: pa.Table, diagnostics: Diagnostics) -> None:
    """Add a notice for each numeric column that a few values, such as ?, turned into text."""
    for name, column in zip(table.column_names, table.columns, strict=True):
        if (
            get_data_type(column.type) is not DataType.TEXT
            or _find_non_numeric_values(column.slice(0, _PROBE_ROWS)) is None
        ):
            continue
        if non_numeric_values := _find_non_numeric_values(column):
            diagnostics.add_notice(
                f"{quote_name(name)} is taken for text, as it holds "
                f"{', '.join(map(quote_string, non_numeric_values))} among its "
                f"numbers; correct that, or give (MISSING = {quote_string(non_numeric_values[0])}) "
                "after the file's name"
            )


def _find_non_numeric_values(text: pa.ChunkedArray) -> list[str] | None:
    """Return the non-numeric values, or None unless they are few and the numeric values are many."""
    values = nullify_missing_markers(normalize_array(text.unique())).drop_null()
    non_numeric_values = values.filter(try_convert(values, DataType.DOUBLE).is_null())
    return (
        non_numeric_values.to_pylist()
        if len(non_numeric_values) <= _MAX_NON_NUMERIC_VALUES
        and len(values) - len(non_numeric_values) > MAX_DISCRETE_VALUE_COUNT
        else None
    )
