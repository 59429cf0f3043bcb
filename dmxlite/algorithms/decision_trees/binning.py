"""Encodes each input as a feature of one-byte bins, laid out so that one bincount builds all histograms."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import IntEnum
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmxlite.algorithms.common.bin_edges import fit_continuous_bins
from dmxlite.cases.attributes import Attribute, AttributeKind, StorageLayout
from dmxlite.cases.block import Block, concatenate_blocks
from dmxlite.cases.codecs import count_codes
from dmxlite.cases.training import AttributeSpace
from dmxlite.common.arrays import (
    BATCH_ROWS,
    Floats,
    Ints,
    Mask,
    iter_slices,
    lengths_to_offsets,
    parent_indices_to_offsets,
)
from dmxlite.runtime.thread_pool import map_in_order

MAX_BINS = 255
POOLED_STATES = -1  # in `Feature.states`, the bin shared by all states without their own bin
_STATES_PER_FEATURE = MAX_BINS - 2
MAX_NAMED_STATES = 8 * _STATES_PER_FEATURE
_TRANSPOSE_CHUNK_ROWS = 16_000  # a power of two would map all inputs to the same cache lines


class FeatureKind(IntEnum):
    CONTINUOUS = 0
    ORDINAL = 1  # a discretized attribute
    CATEGORICAL = 2


class Feature(NamedTuple):
    """A column of bins; bin 0 is Missing. An attribute with more than MAX_BINS states gives several features.

    `states` has a code per bin: the state, or the first bucket. `is_rare` marks the bins with too little
    support to be a separate child.
    """

    attribute: Attribute
    kind: FeatureKind
    states: Ints
    is_rare: Mask
    encode: Callable[[NDArray[Any]], Ints]
    merges_values: bool = False  # of a continuous attribute: some bins hold several distinct values


class FeatureGroup(NamedTuple):
    """Features of one kind that are scored together. Each has `bin_count` of the histogram's `slots`.

    `is_nameable` and `is_rare` are (features, bin_count). The first marks the bins that a condition can name.
    """

    kind: FeatureKind
    is_sparse: bool
    features: slice
    slots: slice
    bin_count: int
    is_nameable: Mask
    is_rare: Mask

    def get_view(self, histograms: NDArray[Any]) -> NDArray[Any]:
        """Return the group's part of (statistics, nodes, slots) as (statistics, nodes, features, bins)."""
        return histograms[:, :, self.slots].reshape(*histograms.shape[:2], -1, self.bin_count)


class BinnedDataset:
    """The binned inputs of `blocks`, whose cases are numbered consecutively from 0.

    The dense features come first, and are stored twice: `bins_by_feature` is (dense features, cases), and
    `bins_by_case` is its transpose with the columns in `pair_order`, which alternates between features with
    many and with few bins. Of a sparse feature, only the non-missing values are stored.
    """

    def __init__(
        self, blocks: Sequence[Block], space: AttributeSpace, max_bins: int, min_support: float
    ) -> None:
        attributes, marginals = space.inputs, space.marginals
        self.blocks = blocks
        self._block_offsets = lengths_to_offsets(np.array([block.size for block in blocks]))
        self.size = int(self._block_offsets[-1])
        sparse_cases, sparse_values = _collect_sparse_values(
            concatenate_blocks([replace(block, dense={}) for block in blocks]), attributes
        )

        def create_features(attribute: Attribute) -> list[Feature]:
            is_dense = attribute.layout is StorageLayout.DENSE
            parts = (
                [block.get_column(attribute) for block in blocks]
                if is_dense
                else [sparse_values[attribute.index]]
            )
            if attribute.is_continuous:
                bounds = marginals.get_bounds([attribute])
                bin_count, encode, merges_values = fit_continuous_bins(
                    parts, bounds, max_bins, attribute.type
                )
                states, is_rare = np.arange(bin_count), np.zeros(bin_count, bool)
                return [Feature(attribute, FeatureKind.CONTINUOUS, states, is_rare, encode, merges_values)]
            if attribute.kind is AttributeKind.DISCRETIZED:
                return [_create_ordinal_feature(attribute)]
            if self.size == space.case_count:
                return _create_categorical_features(attribute, marginals.get_counts(attribute), min_support)
            counts = np.sum([count_codes(part, attribute.state_count) for part in parts], axis=0)
            counts[0] += self.size - counts.sum()
            return _create_categorical_features(attribute, counts, min_support)

        self.features = sorted(
            (feature for attribute in attributes for feature in create_features(attribute)),
            key=_get_group_key,
        )
        self.is_continuous = np.array(
            [feature.kind is FeatureKind.CONTINUOUS for feature in self.features], bool
        )
        self.groups = _group_features(self.features)
        self.max_bin_count = max((group.bin_count for group in self.groups), default=0)
        bin_counts = [group.bin_count for group in self.groups for _ in group.is_nameable]
        self.slot_offsets = lengths_to_offsets(np.array(bin_counts, np.int64))
        self.dense_count = sum(feature.attribute.layout is StorageLayout.DENSE for feature in self.features)
        self._encode_dense_features(bin_counts)
        self._encode_sparse_features(sparse_cases, sparse_values)

    def _encode_dense_features(self, bin_counts: list[int]) -> None:
        self.bins_by_feature = np.empty((self.dense_count, self.size), np.uint8)
        by_bin_count = np.argsort(bin_counts[: self.dense_count], kind="stable")
        self.pair_order = np.column_stack([by_bin_count[::-1], by_bin_count]).ravel()[: self.dense_count]
        self.bins_by_case = np.empty((self.size, self.dense_count + self.dense_count % 2), np.uint8)
        chunks = (
            (index, start)
            for index, block in enumerate(self.blocks)
            for start in range(0, block.size, BATCH_ROWS)
        )
        list(map_in_order(lambda chunk: self._encode_chunk(*chunk), chunks))

    def _encode_sparse_features(
        self, sparse_cases: dict[int, Ints], sparse_values: dict[int, NDArray[Any]]
    ) -> None:
        """Store each case's non-missing histogram slots in CSR form."""
        self._sparse = [
            (sparse_cases[feature.attribute.index], feature.encode(sparse_values[feature.attribute.index]))
            for feature in self.features[self.dense_count :]
        ]
        if self._sparse:
            case_indices, codes = (np.concatenate(arrays) for arrays in zip(*self._sparse, strict=True))
            slot_offsets = np.repeat(
                self.slot_offsets[self.dense_count : -1], [len(cases) for cases, _ in self._sparse]
            )
            self.sparse_offsets = parent_indices_to_offsets(case_indices, self.size)
            self.sparse_slots = (slot_offsets + codes)[np.argsort(case_indices, kind="stable")]

    def _encode_chunk(self, block_index: int, start: int) -> None:
        block = self.blocks[block_index]
        stop = min(start + BATCH_ROWS, block.size)
        rows = slice(self._block_offsets[block_index] + start, self._block_offsets[block_index] + stop)
        by_feature, by_case = self.bins_by_feature[:, rows], self.bins_by_case[rows].view("<u2")
        for codes, feature in zip(by_feature, self.features, strict=False):
            codes[:] = feature.encode(block.get_column(feature.attribute)[start:stop])
        for chunk in iter_slices(stop - start, _TRANSPOSE_CHUNK_ROWS):
            pairs = by_feature[self.pair_order[::2], chunk].astype(np.uint16)
            pairs[: self.dense_count // 2] += by_feature[self.pair_order[1::2], chunk] * np.uint16(256)
            by_case[chunk] = pairs.T

    def get_column(self, attribute: Attribute) -> NDArray[Any]:
        """Return the unbinned values of `attribute` for all cases."""
        return np.concatenate([block.get_column(attribute) for block in self.blocks])

    def get_flat_bins(self, features: Ints) -> tuple[NDArray[np.uint8], Ints]:
        """Return a flat array of bins, and the offset in it of the first case of each of `features`."""
        columns = self.bins_by_feature
        if features.max() >= self.dense_count:
            used, features = np.unique(features, return_inverse=True)
            columns = np.zeros((len(used), self.size), np.uint8)
            for column, index in zip(columns, used.tolist(), strict=True):
                if index < self.dense_count:
                    column[:] = self.bins_by_feature[index]
                else:
                    column.put(*self._sparse[index - self.dense_count])
        return columns.ravel(), features * self.size

    def gather_values(self, rows: Ints, features: Ints) -> Floats:
        """Return the unbinned value of `features[i]` in `rows[i]`, for each i."""
        block_count, values = len(self.blocks), np.empty(len(rows))
        block_indices = np.searchsorted(self._block_offsets, rows, side="right") - 1
        sources = (features * block_count + block_indices).astype(
            np.min_scalar_type(len(self.features) * block_count)
        )
        order = np.argsort(sources, kind="stable")
        local_rows, sizes, stop = (
            (rows - self._block_offsets.take(block_indices)).take(order),
            np.bincount(sources),
            0,
        )
        for source in np.flatnonzero(sizes).tolist():
            start, stop = stop, stop + sizes.item(source)
            column = self.blocks[source % block_count].get_column(
                self.features[source // block_count].attribute
            )
            values[order[start:stop]] = column[local_rows[start:stop]]
        return values


def _collect_sparse_values(
    block: Block, attributes: Sequence[Attribute]
) -> tuple[dict[int, Ints], dict[int, NDArray[Any]]]:
    """Return, by index of each sparse attribute, the cases that have it and their values."""
    entries = block.select_entries(attributes)
    order = np.argsort(entries.attributes, kind="stable")
    offsets = parent_indices_to_offsets(entries.attributes, len(attributes))
    cases, values = {}, {}
    for attribute, start, stop in zip(attributes, offsets, offsets[1:], strict=False):
        if attribute.layout is StorageLayout.SPARSE:
            cases[attribute.index] = entries.cases[order[start:stop]]
            attribute_values = entries.values[order[start:stop]]
            values[attribute.index] = (
                attribute_values if attribute.is_continuous else attribute_values.astype(np.int32)
            )
    return cases, values


def _create_ordinal_feature(attribute: Attribute) -> Feature:
    buckets_per_bin = max(-(-(attribute.state_count - 1) // (MAX_BINS - 1)), 1)
    states = np.append(0, np.arange(1, attribute.state_count, buckets_per_bin))
    lookup = ((np.arange(attribute.state_count) + buckets_per_bin - 1) // buckets_per_bin).astype(np.uint8)
    return Feature(attribute, FeatureKind.ORDINAL, states, states < 0, lookup.take)


def _create_categorical_features(attribute: Attribute, counts: Ints, min_support: float) -> list[Feature]:
    """Return one feature, or for too many states, several that each name a part of the most frequent ones."""
    if attribute.state_count <= MAX_BINS:
        return [
            Feature(
                attribute, FeatureKind.CATEGORICAL, np.arange(len(counts)), counts < min_support, np.asarray
            )
        ]
    frequent_states = np.argsort(-counts[1:], kind="stable")[:MAX_NAMED_STATES] + 1
    frequent_states = frequent_states[counts[frequent_states] >= min_support]
    features = []
    for start in range(0, max(len(frequent_states), 1), _STATES_PER_FEATURE):
        states = np.concatenate(
            [[0], np.sort(frequent_states[start : start + _STATES_PER_FEATURE]), [POOLED_STATES]]
        )
        lookup = np.full(attribute.state_count, len(states) - 1, np.uint8)
        lookup[states[:-1]] = np.arange(len(states) - 1)
        is_rare = (counts[states] < min_support) | (states == POOLED_STATES)
        features.append(Feature(attribute, FeatureKind.CATEGORICAL, states, is_rare, lookup.take))
    return features


def _get_group_key(feature: Feature) -> tuple[bool, FeatureKind, int]:
    return (
        feature.attribute.layout is StorageLayout.SPARSE,
        feature.kind,
        (len(feature.states) - 1).bit_length() // 5,
    )


def _group_features(features: Sequence[Feature]) -> list[FeatureGroup]:
    groups, start, slot_start = [], 0, 0
    for (is_sparse, kind, _), grouped in groupby(features, _get_group_key):
        group_features = list(grouped)
        bin_count = max(len(feature.states) for feature in group_features)
        is_nameable, is_rare = np.zeros((2, len(group_features), bin_count), bool)
        for index, feature in enumerate(group_features):
            is_nameable[index, : len(feature.states)], is_rare[index, : len(feature.states)] = (
                feature.states != POOLED_STATES,
                feature.is_rare,
            )
        stop, slot_stop = start + len(group_features), slot_start + is_nameable.size
        groups.append(
            FeatureGroup(
                kind,
                is_sparse,
                slice(start, stop),
                slice(slot_start, slot_stop),
                bin_count,
                is_nameable,
                is_rare,
            )
        )
        start, slot_start = stop, slot_stop
    return groups
