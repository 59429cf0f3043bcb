"""Assigns the rows of split nodes to their children, and refines each bin threshold to an exact value."""

from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.common.bin_edges import choose_printable_threshold
from dmxlite.algorithms.decision_trees.binning import BinnedDataset
from dmxlite.algorithms.decision_trees.criteria import Criterion, NodeSummary, Statistics
from dmxlite.algorithms.decision_trees.node_partition import (
    NO_CHILD,
    PARTITION_CHUNK_ROWS,
    NodePartition,
    PartitionChunk,
)
from dmxlite.algorithms.decision_trees.splits import EMPTY_BIN, LEFT_CHILD, RIGHT_CHILD, SplitKind, Splits
from dmxlite.algorithms.decision_trees.thresholds import (
    BoundaryRows,
    find_best_thresholds,
)
from dmxlite.common.arrays import Floats, Ints
from dmxlite.runtime.thread_pool import map_in_order

# Temporary child ranks of the rows in the two bins adjacent to a threshold.
_LEFT_BOUNDARY, _RIGHT_BOUNDARY = NO_CHILD - 1, NO_CHILD - 2


class Children(NamedTuple):
    """The children of a batch of nodes."""

    offsets: Ints  # (nodes + 1,)
    parent_indices: Ints  # (children,)
    totals: Statistics  # (statistics, children)
    ranks: Ints  # (children,): the position among the siblings by descending case count


def partition_rows(
    dataset: BinnedDataset,
    criterion: Criterion,
    partition: NodePartition,
    summary: NodeSummary,
    splits: Splits,
    children: Children,
    min_support: float,
) -> tuple[Ints, Floats]:
    """Return the child rank of each row in `partition`, and the (nodes,) thresholds.

    A threshold on a continuous feature moves to the best position among the values in the two adjacent bins,
    and `children.totals` is updated to match. It is NaN if no printable number separates the values.
    """
    bin_to_child, (offsets, _, totals, ranks) = splits.bin_to_child, children
    bin_to_rank = ranks.take(bin_to_child + offsets[:-1, None], mode="clip").astype(np.int16)
    bin_to_rank[bin_to_child == EMPTY_BIN] = NO_CHILD
    is_refined = (splits.kind == SplitKind.THRESHOLD) & dataset.is_continuous[splits.feature]
    nodes, thresholds = (is_refined & (offsets[1:] > offsets[:-1])).nonzero()[0], np.zeros(len(bin_to_rank))
    left_bins = dataset.max_bin_count - 1 - (bin_to_child[nodes, :0:-1] == LEFT_CHILD).argmax(axis=1)
    right_bins = 1 + (bin_to_child[nodes, 1:] == RIGHT_CHILD).argmax(axis=1)
    bin_to_rank[nodes, left_bins], bin_to_rank[nodes, right_bins] = _LEFT_BOUNDARY, _RIGHT_BOUNDARY
    row_ranks, boundary_positions = _look_up_ranks(dataset, partition, splits.feature, bin_to_rank)
    if not len(nodes):
        return row_ranks, thresholds

    # Search the raw values of the boundary rows. `labels` indexes `nodes`.
    boundary_counts = np.diff(boundary_positions.searchsorted(partition.sizes.cumsum()[nodes]), prepend=0)
    labels, features = np.arange(len(nodes)).repeat(boundary_counts), splits.feature[nodes]
    rows = partition.rows.take(boundary_positions)
    values = dataset.gather_values(rows, features.take(labels))
    boundary = BoundaryRows(rows, labels, values, row_ranks.take(boundary_positions) == _RIGHT_BOUNDARY)
    below_boundary, binned_left, present = _sum_bins_up_to(
        splits.histogram[:, nodes], left_bins - 1, left_bins, -1
    )
    types = [dataset.features[feature].attribute.type for feature in features.tolist()]
    best = find_best_thresholds(
        criterion, boundary, types, below_boundary, present, summary.regressor_penalty[nodes], min_support
    )

    moved = best.left_totals - binned_left
    totals[:, offsets[nodes] + LEFT_CHILD] += moved
    totals[:, offsets[nodes] + RIGHT_CHILD] -= moved
    is_right = values >= best.right_min.take(labels)
    row_ranks[boundary_positions] = ranks.take(offsets[nodes].take(labels) + is_right)
    thresholds[nodes] = list(
        map(choose_printable_threshold, best.left_max.tolist(), best.right_min.tolist(), types, strict=True)
    )
    return row_ranks, thresholds


def _sum_bins_up_to(histogram: Statistics, *last_bins: Ints | int) -> list[Statistics]:
    """Return, for each of `last_bins`, the (statistics, nodes) sums from bin 1 to that bin, inclusive."""
    cumulative, nodes = histogram.cumsum(axis=-1), np.arange(histogram.shape[1])
    return [cumulative[:, nodes, bins] - cumulative[:, :, 0] for bins in last_bins]


def _look_up_ranks(
    dataset: BinnedDataset, partition: NodePartition, features: Ints, bin_to_rank: Ints
) -> tuple[Ints, Ints]:
    """Return each row's entry in the (nodes, bins) `bin_to_rank`, and the positions of the boundary rows."""
    flat_bins, feature_offsets = dataset.get_flat_bins(features)
    row_ranks = np.empty(len(partition.rows), bin_to_rank.dtype)
    node_offsets = np.arange(0, bin_to_rank.size, bin_to_rank.shape[1])

    def look_up_chunk(chunk: PartitionChunk) -> Ints:
        broadcast = chunk.partition.broadcast_to_rows
        cells = chunk.partition.rows + broadcast(feature_offsets[chunk.nodes])
        np.add(flat_bins.take(cells, mode="wrap"), broadcast(node_offsets[chunk.nodes]), out=cells)
        ranks = bin_to_rank.take(cells, out=row_ranks[chunk.positions], mode="wrap")
        return np.asarray((ranks < NO_CHILD).nonzero()[0] + chunk.positions.start)

    boundary_positions = list(map_in_order(look_up_chunk, partition.iter_chunks(PARTITION_CHUNK_ROWS)))
    return row_ranks, np.concatenate(boundary_positions)
