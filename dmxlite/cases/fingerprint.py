"""A checksum of a structure's cases that is independent of their order and of their division into blocks."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dmxlite.cases.stored_cases import CaseBatch, StoredCases
from dmxlite.common.arrays import (
    Ints,
    decode_dictionaries,
    get_string_buffers,
    is_table,
    offsets_to_parent_indices,
    to_numpy,
    unnest,
)
from dmxlite.common.conversions import is_text

type Hashes = NDArray[np.uint64]


def compute_fingerprint(cases: StoredCases) -> str:
    """Return the sum, modulo 2**64, of a hash of each case's values and holdout flag, in hexadecimal."""
    return f"{cases.blocks.sum(_sum_case_hashes) % 2**64:016x}"


def _sum_case_hashes(cases: CaseBatch) -> int:
    return int(_mix_bits(_hash_rows(cases.batch) + cases.is_test).sum())


def _hash_rows(batch: pa.RecordBatch) -> Hashes:
    hashes = np.zeros(len(batch), np.uint64)
    for column in batch.columns:
        hashes = _mix_bits(hashes + _hash_values(column))
    return hashes


def _hash_values(array: pa.Array) -> Hashes:
    """Return a hash per value, shape (len(array),). NULL hashes to 0."""
    if is_table(array.type):
        offsets, nested_rows = unnest(array)
        return _sum_segments(_hash_rows(nested_rows), offsets)
    array = decode_dictionaries(array)
    if is_text(array.type):
        text_bytes, offsets = get_string_buffers(array.cast(pa.string()))
        byte_indices = np.arange(len(text_bytes)) - offsets[offsets_to_parent_indices(offsets)]
        bits = _sum_segments(_mix_bits((byte_indices * 256 + text_bytes).astype(np.uint64)), offsets)
    else:
        integers = array.view(pa.int64()) if array.type.bit_width == 64 else array.cast(pa.int64())
        bits = to_numpy(integers.fill_null(0)).view(np.uint64)
    hashes: Hashes = _mix_bits(bits) * to_numpy(array.is_valid())
    return hashes


def _sum_segments(hashes: Hashes, offsets: Ints) -> Hashes:
    return np.diff(np.cumulative_sum(hashes, include_initial=True)[offsets])


def _mix_bits(values: Hashes) -> Hashes:
    """Apply one step of SplitMix64 to each value."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(multiplier)
    return values ^ (values >> np.uint64(31))
