"""Conversions between Arrow and numpy, and nested tables (lists of structs) as offsets plus rows."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dmxlite.common.identifiers import deduplicate_names

type Floats = NDArray[np.float64]
type Ints = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]

BATCH_ROWS = 65_536
_LIST_TYPES = (pa.ListType, pa.LargeListType)


class Rowset(NamedTuple):
    """A schema and a possibly lazy stream of batches. `batches` can be iterated only once."""

    schema: pa.Schema
    batches: Iterable[pa.RecordBatch]

    @classmethod
    def from_arrow(cls, rows: pa.Table | pa.RecordBatch) -> Rowset:
        return cls(rows.schema, [rows] if isinstance(rows, pa.RecordBatch) else rows.to_batches())

    def to_table(self) -> pa.Table:
        return pa.Table.from_batches(self.batches, self.schema)


class NumberedBatch(NamedTuple):
    """A batch and the index of its first row in the source."""

    first_row: int
    batch: pa.RecordBatch


def create_empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def create_columnless_batch(size: int) -> pa.RecordBatch:
    """Return a batch of `size` rows and no columns."""
    return pa.record_batch([pa.nulls(size)], ["_"]).select([])


def concat_rowset(rows: Rowset) -> pa.RecordBatch:
    batches = list(rows.batches) or [create_empty_batch(rows.schema)]
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)


def rechunk_batches(
    batches: Iterable[pa.RecordBatch], batch_size: int = BATCH_ROWS
) -> Iterator[pa.RecordBatch]:
    """Yield the rows in batches of `batch_size`, so that no result depends on a source's chunking."""
    pending: list[pa.RecordBatch] = []
    pending_count = 0
    for batch in batches:
        while batch.num_rows:
            pending.append(batch.slice(0, batch_size - pending_count))
            batch = batch.slice(pending[-1].num_rows)
            pending_count += pending[-1].num_rows
            if pending_count == batch_size:
                yield concat_rowset(Rowset(batch.schema, pending))
                pending, pending_count = [], 0
    if pending:
        yield concat_rowset(Rowset(pending[0].schema, pending))


def iter_numbered_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[NumberedBatch]:
    """Yield batches of BATCH_ROWS rows, each with the index of its first row."""
    for index, batch in enumerate(rechunk_batches(batches)):
        yield NumberedBatch(index * BATCH_ROWS, batch)


def iter_slices(size: int, step: int) -> Iterator[slice]:
    """Yield slices of `step` rows that cover `size`. For 0, yield one, so that a pass has a result."""
    return (slice(start, start + step) for start in range(0, max(size, 1), step))


def to_numpy(array: pa.Array) -> NDArray[Any]:
    """Return the values, copied only if necessary. A NULL number becomes NaN."""
    values: NDArray[Any] = array.to_numpy(zero_copy_only=False)
    return values


def with_nulls(values: Floats, valid: Mask) -> pa.Array:
    """Wrap `values` without a copy, with NULL where `valid` is false."""
    validity, data = np.packbits(valid, bitorder="little"), np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.float64(), len(values), [pa.py_buffer(validity), pa.py_buffer(data)])


def replace_nan_with_zero(values: Floats, out: Floats | None = None) -> Floats:
    """Return `values` with 0 for NaN. Branch-free, so several times as fast as a masked assignment."""
    negative_part = np.fmin(values, 0)
    filled: Floats = np.add(np.fmax(values, 0, out=out), negative_part, out=out)
    return filled


def get_string_buffers(text: pa.Array) -> tuple[NDArray[np.int8], Ints]:
    """Return the UTF-8 bytes and (n + 1,) offsets into them. Non-ASCII bytes are negative."""
    _, offsets, data = text.buffers()
    if not len(text):
        return np.zeros(0, np.int8), np.zeros(1, np.int32)
    byte_offsets = np.frombuffer(offsets, np.int32)[text.offset : text.offset + len(text) + 1]
    return np.frombuffer(data or b"", np.int8)[
        byte_offsets[0] : byte_offsets[-1]
    ], byte_offsets - byte_offsets[0]


def to_mask(condition: pa.Array) -> Mask:
    """Return a Boolean array as a numpy mask in which NULL is false."""
    return to_numpy(condition.fill_null(False) if condition.null_count else condition)


def decode_dictionaries(array: pa.Array) -> pa.Array:
    """Return `array` without dictionary encoding, including the columns of a nested table."""
    if isinstance(array, pa.DictionaryArray):
        return array.dictionary_decode()
    if is_table(array.type):
        offsets, rows = unnest(array)
        return nest(offsets, [decode_dictionaries(column) for column in rows.columns], list(rows.schema))
    return array


def is_table(type: pa.DataType) -> bool:
    return isinstance(type, _LIST_TYPES) and isinstance(type.value_type, pa.StructType)


def unnest(table: pa.Array) -> tuple[Ints, pa.RecordBatch]:
    """Return a nested table's (n + 1,) offsets, starting at 0, and all its rows. NULL counts as empty."""
    if table.null_count:
        offsets = lengths_to_offsets(to_numpy(table.value_lengths().fill_null(0)))
    else:
        offsets = to_numpy(table.offsets) if len(table) else np.zeros(1, np.int32)
        offsets = offsets - offsets[0]
    rows = table.flatten()
    return offsets, pa.RecordBatch.from_arrays(rows.flatten(), schema=pa.schema(list(rows.type)))


def build_fields(fields: Sequence[str | pa.Field], columns: Sequence[pa.Array]) -> list[pa.Field]:
    """Return fields with the names and metadata of `fields` and the types of `columns`."""
    return [
        pa.field(field, column.type) if isinstance(field, str) else field.with_type(column.type)
        for field, column in zip(fields, columns, strict=True)
    ]


def nest(offsets: Ints, columns: Sequence[pa.Array], fields: Sequence[str | pa.Field]) -> pa.Array:
    """Build a nested table from (n + 1,) `offsets` and the columns of all its rows."""
    rows = pa.StructArray.from_arrays(columns, fields=build_fields(fields, columns))
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), rows)


def lengths_to_offsets(lengths: Ints | Mask) -> Ints:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def offsets_to_parent_indices(offsets: Ints) -> Ints:
    """Return, for each nested row, the index of its parent row."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def parent_indices_to_offsets(parent_indices: Ints, size: int) -> Ints:
    """Return (size + 1,) offsets from the sorted parent index of each nested row."""
    return lengths_to_offsets(np.bincount(parent_indices, minlength=size))


def offsets_to_local_indices(offsets: Ints) -> Ints:
    """Return, for each nested row, its index within its parent's table."""
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))


def refine_groups(group_ids: Ints, codes: Ints, code_count: int) -> Ints:
    """Split groups by `codes` in [0, code_count), and renumber them in order of first appearance."""
    return to_numpy(pa.array(group_ids * code_count + codes).dictionary_encode().indices).astype(np.int64)


def find_first_indices(group_ids: Ints) -> Ints:
    """Return each group's first row index. `group_ids` are numbered in order of first appearance."""
    running_max = np.maximum.accumulate(group_ids)
    return np.searchsorted(
        running_max, np.arange(running_max[-1] + 1 if len(running_max) else 0, dtype=running_max.dtype)
    )


def take_ragged(offsets: Ints, parent_indices: Ints) -> tuple[Ints, Ints]:
    """Return the new offsets and the nested-row indices that select the rows `parent_indices`."""
    lengths = offsets[parent_indices + 1] - offsets[parent_indices]
    new_offsets = lengths_to_offsets(lengths)
    return new_offsets, np.arange(new_offsets[-1]) + np.repeat(
        offsets[parent_indices] - new_offsets[:-1], lengths
    )


def filter_nested(table: pa.Array, mask: Mask) -> pa.Array:
    """Return `table` with only the nested rows where `mask` is true."""
    offsets, rows = unnest(table)
    return nest(lengths_to_offsets(mask)[offsets], rows.filter(mask).columns, list(rows.schema))


def deduplicate_nested_names(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Return `column` with duplicate nested column names numbered, at any depth."""
    if not is_table(column.type):
        return column
    if isinstance(column, pa.ChunkedArray):
        return pa.chunked_array(map(deduplicate_nested_names, column.chunks or [column.combine_chunks()]))
    offsets, rows = unnest(column)
    return nest(
        offsets, list(map(deduplicate_nested_names, rows.columns)), deduplicate_names(rows.schema.names)
    )
