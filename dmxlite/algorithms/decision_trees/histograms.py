"""Builds the histograms of a batch of nodes over the bins of every feature."""

import numpy as np

from dmxlite.algorithms.decision_trees.binning import BinnedDataset
from dmxlite.algorithms.decision_trees.criteria import BinCodes, Criterion, Statistics
from dmxlite.algorithms.decision_trees.node_partition import NodePartition, PartitionChunk
from dmxlite.common.arrays import Ints, take_ragged
from dmxlite.runtime.thread_pool import map_in_order

_CHUNK_CELLS = 1_000_000
_MAX_PAIR_CELLS = 4_000_000


class HistogramBuilder:
    """For large nodes, accumulates a joint histogram per pair of features and takes its two marginals."""

    def __init__(self, dataset: BinnedDataset, criterion: Criterion) -> None:
        self._dataset, self._criterion, self.slot_count = dataset, criterion, int(dataset.slot_offsets[-1])
        self._chunk_rows = max(_CHUNK_CELLS // (dataset.dense_count + criterion.statistic_count), 1024)
        slot_offsets, bin_counts = (
            dataset.slot_offsets[dataset.pair_order],
            np.diff(dataset.slot_offsets)[dataset.pair_order],
        )
        self._slot_offsets, pair_count = slot_offsets, -(-len(slot_offsets) // 2)
        self._pair_shape = (
            pair_count,
            int(bin_counts[1::2].max(initial=1)),
            int(bin_counts[::2].max(initial=1)),
        )
        _, narrow_bins, wide_bins = self._pair_shape
        # The index of each slot in the concatenated marginals of all pairs.
        columns = np.argsort(dataset.pair_order)
        shifts = columns // 2 * (wide_bins + narrow_bins) + columns % 2 * wide_bins - slot_offsets[columns]
        self._marginal_indices = shifts.repeat(bin_counts[columns]) + np.arange(bin_counts.sum())

    def _should_pair_features(self, case_count: int, node_count: int) -> bool:
        pair_count, narrow_bins, wide_bins = self._pair_shape
        cells = node_count * narrow_bins * wide_bins
        is_small = cells * pair_count * self._criterion.statistic_count <= _MAX_PAIR_CELLS
        return len(self._slot_offsets) > 1 and is_small and cells * self._criterion.cell_cost <= case_count

    def fill_histograms(self, histograms: Statistics, partition: NodePartition, totals: Statistics) -> None:
        """Fill the (statistics, nodes, slots) `histograms` of the nodes in `partition`."""
        filled_count = 0
        for nodes, statistics in map_in_order(self._build_chunk, partition.iter_chunks(self._chunk_rows)):
            if nodes.start < filled_count:
                statistics[:, 0] += histograms[:, nodes.start]
            histograms[:, nodes], filled_count = statistics, nodes.stop
        # A sparse feature's Missing bin is the node's total minus its other bins.
        for group in self._dataset.groups:
            if group.is_sparse:
                missing = slice(group.slots.start, group.slots.stop, group.bin_count)
                histograms[:, :, missing] = totals[:, :, None] - np.einsum(
                    "snib->sni", group.get_view(histograms)
                )

    def _build_chunk(self, chunk: PartitionChunk) -> tuple[slice, Statistics]:
        dataset, criterion, (rows, sizes) = self._dataset, self._criterion, chunk.partition
        node_count = len(sizes)
        labels = np.arange(node_count).repeat(sizes)
        if dataset.dense_count == len(dataset.features):
            return chunk.nodes, self._build_dense(rows, labels, node_count)
        offsets, entries = take_ragged(dataset.sparse_offsets, rows)
        lengths = np.diff(offsets)
        cells = (labels * self.slot_count).repeat(lengths) + dataset.sparse_slots.take(entries)
        statistics = criterion.accumulate_statistics(
            rows.repeat(lengths), cells, node_count * self.slot_count
        ).reshape(-1, node_count, self.slot_count)
        if dataset.dense_count:
            statistics[:, :, : len(self._marginal_indices)] = self._build_dense(rows, labels, node_count)
        return chunk.nodes, statistics

    def _build_dense(self, rows: Ints, labels: Ints, node_count: int) -> Statistics:
        codes, (pair_count, narrow_bins, wide_bins) = (
            self._dataset.bins_by_case.take(rows, axis=0),
            self._pair_shape,
        )
        if not self._should_pair_features(len(rows), node_count):
            bins = BinCodes(
                codes[:, : len(self._slot_offsets)], self._slot_offsets, len(self._marginal_indices)
            )
            return self._criterion.accumulate_statistics(rows, labels, node_count, bins).reshape(
                -1, node_count, bins.slot_count
            )
        # Two adjacent bytes read as first + 256 * second, and become first + wide_bins * second.
        codes = codes.view("<u2")
        codes -= (codes >> 8) * np.uint16(256 - wide_bins)
        bins = BinCodes(
            codes, np.arange(pair_count) * narrow_bins * wide_bins, pair_count * narrow_bins * wide_bins
        )
        tables = self._criterion.accumulate_statistics(rows, labels, node_count, bins).reshape(
            -1, narrow_bins, wide_bins
        )
        marginals = np.concatenate([np.einsum("tsf->tf", tables), np.einsum("tsf->ts", tables)], axis=1)
        return marginals.reshape(self._criterion.statistic_count, node_count, -1).take(
            self._marginal_indices, axis=2
        )
