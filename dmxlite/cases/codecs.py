"""Codecs from a column's values to state codes with 0 for Missing, or to floats with NaN."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dmxlite.common.arrays import Floats, Ints, decode_dictionaries, to_numpy, unnest
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import (
    DATE,
    format_value,
    from_numbers,
    to_comparison_keys,
    to_local_time,
    to_numbers,
    widen_by_digits,
)
from dmxlite.common.errors import DataError
from dmxlite.common.stored_schema import stored
from dmxlite.common.time_zones import get_time_zone

_MAX_DICT_LOOKUP_ROWS = 32


def get_code_dtype(max_code: int) -> np.dtype[Any]:
    """Return the smallest dtype for codes 0 to `max_code`. Widen codes before arithmetic."""
    return np.dtype(np.uint8 if max_code < 2**8 else np.uint16 if max_code < 2**16 else np.int32)


def count_codes(codes: Ints, size: int) -> Ints:
    """Return the (size,) counts of the codes 0 to size - 1."""
    if codes.dtype != np.uint8 or size > 64 or len(codes) < 16_384 or not codes.flags.c_contiguous:
        return np.bincount(codes, minlength=size)
    # Counting two bytes at a time halves the work.
    even_length = len(codes) // 2 * 2
    pairs = np.bincount(codes[:even_length].view(np.uint16), minlength=256 * size).reshape(size, 256)[
        :, :size
    ]
    counts: Ints = pairs.sum(axis=0) + pairs.sum(axis=1) + np.bincount(codes[even_length:], minlength=size)
    return counts


def _encode_by_dictionary(array: pa.Array, encode: Callable[[pa.Array], Ints]) -> Ints:
    """Return `encode(array)`, encoding each value of a dictionary array only once."""
    if not pa.types.is_dictionary(array.type):
        return encode(array)
    lookup, indices = encode(array.dictionary), array.indices
    if indices.null_count:
        lookup, indices = (
            np.append(lookup, lookup.dtype.type(0)),
            indices.cast(pa.int32()).fill_null(len(lookup)),
        )
    return np.asarray(lookup.take(to_numpy(indices)))


@stored("codec.states", "type", "values")
@dataclass(frozen=True, eq=False)
class StateCodec:
    """Code i is `values[i - 1]`. A value that is not listed gets the code `unseen_code`."""

    type: DataType
    values: pa.Array

    @property
    def unseen_code(self) -> int:
        return len(self.values) + 1

    @cached_property
    def _comparison_keys(self) -> pa.Array:
        return to_comparison_keys(self.values)

    @cached_property
    def _float32_aliases(self) -> pa.Array | None:
        """Each state's decimal form if it is a float32 widened in binary, as 0.1.0 stored it; else None."""
        if self.type is not DataType.DOUBLE:
            return None
        narrowed = self.values.cast(pa.float32(), safe=False)
        is_float32 = pc.equal(narrowed.cast(pa.float64()), self.values)
        aliases = widen_by_digits(pc.if_else(is_float32, narrowed, None))
        return aliases if pc.not_equal(aliases, self.values).true_count else None

    @cached_property
    def _code_by_value(self) -> dict[Any, int]:
        return {value: code for code, value in enumerate([None, *self.values.to_pylist()])}

    def encode(self, array: pa.Array) -> Ints:
        if get_time_zone(self.values.type):
            return self._look_up(array.cast(self.values.type))
        array = to_local_time(array)
        if len(array) <= _MAX_DICT_LOOKUP_ROWS:
            codes = list(map(self._code_by_value.get, array.to_pylist()))
            if None not in codes:
                return np.array(codes, get_code_dtype(self.unseen_code))
        return (
            _encode_by_dictionary(array, self.encode)
            if pa.types.is_dictionary(array.type)
            else self._look_up(array)
        )

    def _look_up(self, values: pa.Array) -> Ints:
        positions = pc.index_in(to_comparison_keys(values), self._comparison_keys)
        if positions.null_count > values.null_count and self._float32_aliases is not None:
            positions = pc.coalesce(positions, pc.index_in(values, self._float32_aliases))
        positions = positions.fill_null(self.unseen_code - 1)
        codes: Ints = (to_numpy(positions) + 1).astype(get_code_dtype(self.unseen_code))
        if values.null_count:
            codes[to_numpy(values.is_null())] = 0
        return codes


@stored("codec.buckets", "type", "edges", "low", "values", "high", "time_zone")
@dataclass(frozen=True, eq=False)
class BucketCodec:
    """Code i is the bucket from `edges[i - 2]`, inclusive, to `edges[i - 1]`.

    `values` holds each bucket's midpoint; `low` and `high`, its bounds within the training data.
    """

    type: DataType
    edges: pa.Array
    low: pa.Array
    values: pa.Array
    high: pa.Array
    time_zone: str | None = None  # in which DATE edges are local times

    @property
    def labels(self) -> list[str]:
        edges = [format_value(edge) for edge in self.edges.to_pylist()]
        if not edges:
            return [f">= {format_value(low)}" for low in self.low.to_pylist()]
        inner = [f"{low} - {high}" for low, high in pairwise(edges)]
        return [f"< {edges[0]}", *inner, f">= {edges[-1]}"]

    @cached_property
    def _sortable_edges(self) -> NDArray[Any]:
        return self._to_sort_keys(self.edges)

    def _to_sort_keys(self, values: pa.Array) -> NDArray[Any]:
        return (
            to_numpy(to_comparison_keys(values).fill_null(""))
            if self.type is DataType.TEXT
            else to_numbers(values)
        )

    def encode(self, array: pa.Array) -> Ints:
        return _encode_by_dictionary(array, self._look_up)

    def _look_up(self, values: pa.Array) -> Ints:
        sortable = self._to_sort_keys(values)
        codes = np.full(len(values), min(1, len(self.values)), get_code_dtype(len(self.values)))
        if len(self.edges) <= 16:  # a few comparisons beat a binary search
            for edge in self._sortable_edges:
                codes += sortable >= edge
        else:
            codes[:] = np.searchsorted(self._sortable_edges, sortable, side="right") + 1
        if values.null_count:
            codes[to_numpy(values.is_null())] = 0
        return codes


@stored("codec.numbers", "type", "origin", "scale", "is_utc")
@dataclass(frozen=True, eq=False)
class NumberCodec:
    """Encodes values as floats. `origin`, `scale` and `is_utc` are set only for a time key.

    A LONG beyond double precision is encoded as (value - origin) / scale. With `is_utc`, a zoned DATE is
    encoded in UTC, so that daylight saving transitions cause no gaps or duplicates.
    """

    type: DataType
    origin: int = 0
    scale: int = 1
    is_utc: bool = False

    def encode(self, array: pa.Array) -> Floats:
        array = decode_dictionaries(array)
        if (self.origin, self.scale) == (0, 1):
            return to_numbers(array.cast(DATE) if self.is_utc else array)
        steps, remainders = np.divmod(to_numpy(array.fill_null(self.origin)) - self.origin, self.scale)
        return np.asarray(np.where(to_numpy(array.is_null()), np.nan, steps + remainders / self.scale))

    def decode(self, numbers: Floats) -> pa.Array:
        """Return the values that `encode` maps to `numbers`; a DATE is naive."""
        if (self.origin, self.scale) == (0, 1):
            return from_numbers(numbers, self.type)
        steps = np.round(np.nan_to_num(numbers))
        remainders = np.round((np.nan_to_num(numbers) - steps) * self.scale)
        values = self.origin + steps.astype(np.int64) * self.scale + remainders.astype(np.int64)
        if (np.abs(self.origin + numbers * self.scale - values) >= 2.0**63).any():  # wrapped around
            raise DataError("a time is too large for a LONG", hint="forecast fewer steps")
        return pa.array(values, mask=np.isnan(numbers))


type ScalarCodec = StateCodec | BucketCodec | NumberCodec


class NestedCodes(NamedTuple):
    """A nested table's (n + 1) offsets, and its encoded columns over all nested rows."""

    offsets: Ints
    columns: dict[str, NDArray[Any]]


@stored("codec.table", "columns")
@dataclass(frozen=True, eq=False)
class TableCodec:
    columns: dict[str, ScalarCodec]

    def encode(self, array: pa.Array) -> NestedCodes:
        offsets, rows = unnest(array)
        present = rows.schema.names
        return NestedCodes(
            offsets,
            {name: codec.encode(rows[name]) for name, codec in self.columns.items() if name in present},
        )


type Codec = ScalarCodec | TableCodec
type EncodedColumn = NDArray[Any] | NestedCodes
