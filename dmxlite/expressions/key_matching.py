"""Matches the rows of two tables on keys that are equal in DMX. Joins and subqueries share it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy from pyarrow import acero

from dmxlite.common import limits
from dmxlite.common.arrays import (
    BATCH_ROWS,
    Ints,
    find_first_indices,
    lengths_to_offsets,
    to_numpy,
)
from dmxlite.common.errors import DataError, attach_span
from dmxlite.expressions.bound import BoundExpression
from dmxlite.expressions.comparisons import to_equality_keys
from dmxlite.expressions.evaluate import evaluate_scalar
from dmxlite.expressions.ordering import compute_group_ids
from dmxlite.expressions.scope import Scope


class KeyPair(NamedTuple):
    """The operands of `probe = build`, each of which reads one table."""

    probe: BoundExpression
    build: BoundExpression
    is_metadata: bool


class Matches(NamedTuple):
    """Probe row i matches `build_rows[starts[i] : starts[i] + counts[i]]`, which are in ascending order.

    Probe rows with equal `starts` have the same matches.
    """

    starts: Ints
    counts: Ints
    build_rows: Ints

    def take(self, probe_rows: Ints) -> Matches:
        return Matches(self.starts[probe_rows], self.counts[probe_rows], self.build_rows)

    def split_probe_rows(self) -> Iterator[slice]:
        """Yield at least one slice of probe rows. Each has about BATCH_ROWS pairs, or a single probe row."""
        offsets = lengths_to_offsets(np.maximum(self.counts, 1))
        if offsets[-1] > limits.MAX_JOIN_PAIRS:
            raise DataError(
                f"this would compare {offsets[-1]:,} pairs of rows; the limit is {limits.MAX_JOIN_PAIRS:,}",
                hint="add an equality between the two tables, or filter them first",
            )
        boundaries = np.searchsorted(offsets, np.arange(BATCH_ROWS, offsets[-1], BATCH_ROWS))
        stops = np.unique(np.append(boundaries, len(self.counts))).tolist()
        return map(slice, [0, *stops], stops, strict=False)

    def expand_pairs(self, probe_rows: slice) -> tuple[Ints, Ints]:
        """Return the pairs of `probe_rows`: the probe index, relative to the slice, and the build index."""
        starts, counts = self.starts[probe_rows], self.counts[probe_rows]
        if counts.max(initial=0) <= 1:
            probe_indices = np.flatnonzero(counts)
            return probe_indices, self.build_rows[starts[probe_indices]]
        offsets = lengths_to_offsets(counts)
        positions = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], counts)
        return np.repeat(np.arange(len(counts)), counts), self.build_rows[positions]


def match_rows(keys: Sequence[KeyPair], probe: Scope, build: Scope) -> Matches:
    """Return the `build` rows whose `keys` equal each `probe` row's: none for NULL, and all without keys."""
    probe_keys, build_keys = [], []
    for key in keys:
        values = evaluate_scalar(key.probe, probe), evaluate_scalar(key.build, build)
        with attach_span(key.probe.span):
            for probe_key, build_key in to_equality_keys(*values, key.is_metadata):
                probe_keys.append(probe_key)
                build_keys.append(build_key)
    if not keys or not probe.size or not build.size:
        return Matches(np.zeros(probe.size, np.int64), np.full(probe.size, build.size), np.arange(build.size))
    # Matching groups of equal keys, and not rows, lets the pairs be counted before they are allocated.
    probe_groups, build_groups, group_count = _assign_groups(probe_keys, build_keys)
    group_sizes = np.bincount(build_groups, minlength=group_count + 1)
    group_sizes[group_count] = 0
    if group_sizes.max() > 1:
        starts, build_rows = lengths_to_offsets(group_sizes), np.argsort(build_groups, kind="stable")
        counts = group_sizes[probe_groups]
        return Matches(np.where(counts > 0, starts[probe_groups], -1), counts, build_rows)
    unique_rows = np.full(group_count + 1, -1, np.int32 if build.size < 2**31 else np.int64)
    unique_rows[build_groups] = np.arange(build.size)
    unique_rows[group_count] = -1
    matched_rows = unique_rows[probe_groups]
    return Matches(matched_rows, (matched_rows >= 0).view(np.int8), np.arange(build.size))


def _assign_groups(probe_keys: list[pa.Array], build_keys: list[pa.Array]) -> tuple[Ints, Ints, int]:
    """Return the group of each probe row and each build row, and the group count.

    Rows with equal keys have the same group. The group count itself marks a row that matches nothing.
    """
    if len(build_keys) > 1:
        build_groups = compute_group_ids(build_keys, len(build_keys[0]))
        first_rows = find_first_indices(build_groups)
        probe_groups = _join_distinct_keys(probe_keys, [key.take(first_rows) for key in build_keys])
        return probe_groups, build_groups, len(first_rows)
    keys, build_size = pa.concat_arrays([build_keys[0], probe_keys[0]]), len(build_keys[0])
    low, high = pc.min_max(keys).as_py().values() if keys.type == pa.int64() else (None, None)
    if low is not None and high is not None and high - low < 2 * len(keys):  # dense IDs need no hash table
        codes, group_count = pc.subtract(keys, low), high - low + 1
    else:
        encoded = keys.dictionary_encode()
        codes, group_count = encoded.indices, len(encoded.dictionary)
    groups = to_numpy(codes.fill_null(group_count))
    return groups[build_size:], groups[:build_size], group_count


def _join_distinct_keys(probe_keys: list[pa.Array], distinct_keys: list[pa.Array]) -> Ints:
    """Return each probe row's index in `distinct_keys`, or their count if it has none."""
    group_count = len(distinct_keys[0])
    names = [str(index) for index in range(len(probe_keys))]
    tables = (
        pa.table([*keys, np.arange(len(keys[0]))], [*names, index_name])
        for keys, index_name in ((probe_keys, "row"), (distinct_keys, "group"))
    )
    inputs = [acero.Declaration("table_source", acero.TableSourceNodeOptions(table)) for table in tables]
    options = acero.HashJoinNodeOptions("inner", names, names, ["row"], ["group"])
    pairs = acero.Declaration("hashjoin", options, inputs).to_table()
    groups = np.full(len(probe_keys[0]), group_count)
    groups[pairs["row"].to_numpy()] = pairs["group"].to_numpy()
    return groups
