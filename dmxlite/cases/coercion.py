"""Converts a source batch to the declared column types, for both training and prediction."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.arrays import (
    Ints,
    decode_dictionaries,
    nest,
    offsets_to_parent_indices,
    parent_indices_to_offsets,
    to_numpy,
    unnest,
)
from dmxlite.common.columns import Column, ContentType, DataType
from dmxlite.common.conversions import (
    ARROW_TYPES,
    ConversionError,
    convert,
    format_value,
    normalize_array,
    to_comparison_keys,
    widen_by_digits,
)
from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import quote_name
from dmxlite.common.time_zones import convert_in_zone, get_time_zone
from dmxlite.runtime.thread_pool import map_in_order

# Below this, a dictionary costs more than it saves.
_MIN_DICTIONARY_ROWS = 32
_MIN_THREADED_ROWS = 16_384
_EXACT_MATCH_CONTENT = (ContentType.DISCRETE, ContentType.ORDERED, ContentType.CYCLICAL, ContentType.KEY)


class CoercedBatch(NamedTuple):
    """`dropped_counts` counts dropped nested rows by the notice that describes them."""

    batch: pa.RecordBatch
    dropped_counts: Counter[str]


def coerce_batch(
    batch: pa.RecordBatch, columns: Sequence[Column], first_row: int, strict: bool
) -> CoercedBatch:
    """Convert `batch`, whose columns stand for `columns` in order. `strict` enforces NOT NULL."""
    if not columns:
        return CoercedBatch(batch, Counter())
    dropped_counts: Counter[str] = Counter()

    def convert_column(pair: tuple[pa.Array, Column]) -> pa.Array:
        array, column = pair
        if column.is_table:  # each table has its own keys in `dropped_counts`, so threads do not race
            return _coerce_table(array, column, first_row, strict, dropped_counts)
        return _coerce_scalar(array, column, None, first_row.__add__, strict)

    # A single batch leaves the thread pool idle, so its columns can use it.
    map_columns = map_in_order if len(batch) >= _MIN_THREADED_ROWS else map
    arrays = list(map_columns(convert_column, zip(batch.columns, columns, strict=True)))
    return CoercedBatch(
        pa.RecordBatch.from_arrays(arrays, [column.name for column in columns]), dropped_counts
    )


def get_arrow_type(column: Column) -> pa.DataType:
    if column.is_table:
        return pa.list_(pa.struct([(nested.name, get_arrow_type(nested)) for nested in column.columns]))
    return pa.timestamp("us", column.time_zone) if column.time_zone else ARROW_TYPES[column.type]


def record_time_zones(columns: Sequence[Column], types: Iterable[pa.DataType]) -> tuple[Column, ...]:
    """Return `columns`, each DATE column with the time zone of the Arrow type at its index in `types`."""
    return tuple(
        replace(column, columns=record_time_zones(column.columns, (field.type for field in type.value_type)))
        if column.is_table
        else replace(column, time_zone=get_time_zone(type) if column.type is DataType.DATE else None)
        for column, type in zip(columns, types, strict=True)
    )


def copy_time_zones(columns: Sequence[Column], structure_columns: Sequence[Column]) -> tuple[Column, ...]:
    """Return a model's `columns` with the time zones of the structure columns behind them."""
    by_name = {column.name: column for column in structure_columns}
    sources = (by_name[column.source or column.name] for column in columns)
    return tuple(
        replace(column, time_zone=source.time_zone, columns=copy_time_zones(column.columns, source.columns))
        for column, source in zip(columns, sources, strict=True)
    )


def _coerce_scalar(
    array: pa.Array, column: Column, table: Column | None, get_row_index: Callable[[int], int], strict: bool
) -> pa.Array:
    try:
        if isinstance(array, pa.ExtensionArray):
            array = normalize_array(array)
        if column.type is DataType.DOUBLE and column.content in _EXACT_MATCH_CONTENT:
            array = widen_by_digits(array)
        if (
            _is_categorical_text(column)
            and len(array) > _MIN_DICTIONARY_ROWS
            and not pa.types.is_nested(array.type)
        ):
            array = convert(array if pa.types.is_null(array.type) else _ensure_dictionary(array), column.type)
        else:
            array = decode_dictionaries(convert_in_zone(array, column.type, column.time_zone))
    except ConversionError as error:
        location = _format_location(get_row_index(error.position), column, table)
        hint = error.hint or "correct the value, or declare the column with another type"
        raise DataError(f"{location}: {error.message}", hint=hint) from None
    if strict and column.not_null and decode_dictionaries(array).null_count:
        row = get_row_index(int(np.argmax(to_numpy(decode_dictionaries(array).is_null()))))
        raise DataError(
            f"{_format_location(row, column, table)}: NULL in a column declared NOT NULL",
            hint="fill in the value, leave the row out, or drop the flag",
        )
    return array


def _format_location(row: int, column: Column, table: Column | None) -> str:
    return f"row {row + 1:,}, column {f'{quote_name(table.name)}.' if table else ''}{quote_name(column.name)}"


def _is_categorical_text(column: Column) -> bool:
    return (
        column.type is DataType.TEXT and column.content is not ContentType.KEY_SEQUENCE and not column.is_key
    )


def _ensure_dictionary(array: pa.Array) -> pa.Array:
    return array if pa.types.is_dictionary(array.type) else array.dictionary_encode()


def _coerce_table(
    array: pa.Array, table: Column, first_row: int, strict: bool, dropped_counts: Counter[str]
) -> pa.Array:
    offsets, rows = unnest(array)
    case_indices = offsets_to_parent_indices(offsets)

    def get_row_index(position: int) -> int:
        return first_row + int(case_indices[position])

    arrays = [
        _coerce_scalar(values, column, table, get_row_index, strict)
        for values, column in zip(rows.columns, table.columns, strict=True)
    ]
    position = table.columns.index(table.key)
    if table.key.type is DataType.TEXT and len(rows) > _MIN_DICTIONARY_ROWS:
        arrays[position] = _ensure_dictionary(arrays[position])
    selected = _select_nested_rows(arrays[position], case_indices, table, get_row_index, dropped_counts)
    if selected is not None:
        offsets = parent_indices_to_offsets(case_indices[selected], len(array))
        arrays = [values.take(selected) for values in arrays]
    return nest(offsets, arrays, [column.name for column in table.columns])


def _select_nested_rows(
    key: pa.Array,
    case_indices: Ints,
    table: Column,
    get_row_index: Callable[[int], int],
    dropped_counts: Counter[str],
) -> Ints | None:
    """Return the nested rows whose key is not NULL or repeated in its case; None if that is all rows.

    The rows of a sequence or series are returned in key order.
    """
    distinct = _ensure_dictionary(key)
    values = to_comparison_keys(distinct.dictionary)
    ranks = pc.if_else(values.is_valid(), pc.rank(values, tiebreaker="dense").cast(pa.int64()), 0)
    rank = to_numpy(ranks.take(distinct.indices).fill_null(0))
    pairs = case_indices * (len(values) + 1) + rank
    narrow_dtype = np.min_scalar_type(int(pairs.max(initial=2**16)))  # 32 bits sort twice as fast
    in_order = pairs if table.is_ordered_table else np.sort(pairs.astype(narrow_dtype))
    if rank.all() and (in_order[1:] > in_order[:-1]).all():
        return None
    present = np.flatnonzero(rank)
    selected: Ints = present[np.unique(pairs[present], return_index=True)[1]]
    if table.key.content is ContentType.KEY_TIME and len(selected) < len(key):
        first = int(np.setdiff1d(np.arange(len(key)), selected)[0])
        problem = (
            f"the time {format_value(key[first].as_py())} is repeated" if rank[first] else "a time is NULL"
        )
        raise DataError(
            f"row {get_row_index(first) + 1:,}, table {quote_name(table.name)}: {problem}",
            hint="give each series one row per time, for example by summing in the source",
        )
    dropped_counts[f"with a NULL key in {quote_name(table.name)}"] += len(key) - len(present)
    dropped_counts[f"with a key repeated within one case in {quote_name(table.name)}"] += len(present) - len(
        selected
    )
    return selected if table.is_ordered_table else np.sort(selected)
