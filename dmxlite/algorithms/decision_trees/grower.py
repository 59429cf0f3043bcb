"""Grows one tree from binned cases, level by level, with the nodes of a level shared among the threads.

For each batch of nodes, `TreeGrower` builds histograms, finds the best splits, partitions the rows among the
children, and derives the children's histograms by subtraction.
"""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.common.scores import ROOT_MASS
from dmxlite.algorithms.decision_trees.binning import BinnedDataset
from dmxlite.algorithms.decision_trees.criteria import Criterion, NodeSummary, Statistics, compute_child_mass
from dmxlite.algorithms.decision_trees.histograms import HistogramBuilder
from dmxlite.algorithms.decision_trees.interactions import find_interacting_feature
from dmxlite.algorithms.decision_trees.node_partition import (
    NO_CHILD,
    PARTITION_CHUNK_ROWS,
    NodePartition,
    PartitionChunk,
    sort_by_child_rank,
)
from dmxlite.algorithms.decision_trees.partitioning import Children, partition_rows
from dmxlite.algorithms.decision_trees.pruning import TreeNode
from dmxlite.algorithms.decision_trees.split_conditions import (
    build_state_conditions,
    build_threshold_conditions,
)
from dmxlite.algorithms.decision_trees.splits import (
    EMPTY_BIN,
    SplitConstraints,
    SplitKind,
    SplitMethod,
    Splits,
)
from dmxlite.algorithms.decision_trees.splitter import Splitter
from dmxlite.algorithms.decision_trees.tuning import TUNING
from dmxlite.common.arrays import Floats, Ints, Mask, offsets_to_local_indices, offsets_to_parent_indices
from dmxlite.runtime.thread_pool import map_in_order

type ProgressCallback = Callable[[float], None]

# Batches are sized for the cache and never by the thread count, which must not affect the tree.
_BATCH_CELLS = 450_000
_MAX_BATCH_NODES = 1024
_MAX_CONCURRENT_BATCHES = 16
_MAX_CACHED_CELLS = 1_500_000


class _NodeBatch(NamedTuple):
    """Nodes that may still be split."""

    nodes: list[TreeNode]
    partition: NodePartition
    prior_mass: Floats  # (nodes,)
    lookahead_depth: Ints  # (nodes,): how many more splits without net gain are allowed in a row
    ancestor_gain: Floats  # (nodes, features): see `Splitter.find_best_splits`
    totals: Statistics  # (statistics, nodes)
    histograms: Statistics | None  # (statistics, nodes, slots); None if too large to cache

    def slice_nodes(self, start: int, stop: int) -> _NodeBatch:
        selection = slice(start, stop)
        return _NodeBatch(
            self.nodes[selection],
            self.partition.slice_nodes(start, stop),
            self.prior_mass[selection],
            self.lookahead_depth[selection],
            self.ancestor_gain[selection],
            self.totals[:, selection],
            None if self.histograms is None else self.histograms[:, selection],
        )


class TreeGrower:
    """Grows an unpruned tree.

    A large node may make a few consecutive lookahead splits, which have no net gain, because later splits may
    have one, as with XOR. Pruning then removes every subtree whose total net gain is not positive.
    """

    def __init__(
        self,
        dataset: BinnedDataset,
        criterion: Criterion,
        constraints: SplitConstraints,
        excluded_features: Mask,
        use_lookahead: bool,
    ) -> None:
        self._dataset, self._criterion, self._constraints = dataset, criterion, constraints
        self._excluded_features = excluded_features
        # Lookahead multiplies the work, so it goes deepest, and into the smallest nodes, where work is cheap.
        case_count, statistic_count = dataset.size, criterion.statistic_count
        is_cheap = statistic_count <= 8 or case_count <= 2000
        self._lookahead_depth = use_lookahead * (TUNING.lookahead_depth if is_cheap else 1)
        self._min_lookahead_size = case_count / (256 if case_count * statistic_count <= 100_000 else 32)
        self._min_interaction_size = max(case_count / 4, 100)
        self._histogram_builder = HistogramBuilder(dataset, criterion)
        self._cells_per_node = max(self._histogram_builder.slot_count * statistic_count, 1)
        self._max_batch_nodes = int(np.clip(_BATCH_CELLS // self._cells_per_node, 1, _MAX_BATCH_NODES))

    def grow(self, report_progress: ProgressCallback, prior_mass: float = ROOT_MASS) -> TreeNode:
        """Return the root of the tree. `report_progress` receives the fraction of the cases in leaves."""
        pending = [self._create_root_batch(prior_mass)]
        root = pending[0].nodes[0]
        root_support = self._criterion.count_support(pending[0].totals)[0]
        if self._excluded_features.all() or root_support < 2 * self._constraints.min_support:
            return root
        while pending:
            # Taking the newest batches first bounds the cached histograms when a level is very wide.
            active, pending[-_MAX_CONCURRENT_BATCHES:] = pending[-_MAX_CONCURRENT_BATCHES:], []
            for child_batches in map_in_order(self._split_batches, self._pop_batch_groups(active)):
                pending += child_batches
            report_progress(1 - sum(len(batch.partition.rows) for batch in pending) / self._dataset.size)
        return root

    def _create_root_batch(self, prior_mass: float) -> _NodeBatch:
        def sum_chunk(chunk: PartitionChunk) -> Statistics:
            rows = chunk.partition.rows
            return self._criterion.accumulate_statistics(rows, np.zeros(len(rows), np.intp), 1)

        case_count = self._dataset.size
        partition = NodePartition(np.arange(case_count, dtype=np.int32), np.array([case_count]))
        chunks = partition.iter_chunks(max(PARTITION_CHUNK_ROWS // self._criterion.statistic_count, 1024))
        totals: Statistics = np.sum(list(map_in_order(sum_chunk, chunks)), axis=0)
        return _NodeBatch(
            [TreeNode(totals[:, 0])],
            partition,
            np.array([prior_mass]),
            np.array([self._lookahead_depth * TUNING.initial_lookahead_factor]),
            np.zeros((1, len(self._excluded_features))),
            totals,
            None,
        )

    def _pop_batch_groups(self, batches: list[_NodeBatch]) -> Iterator[list[_NodeBatch]]:
        """Empty `batches`, yielding the largest first, each with as many small ones as fit in one batch."""
        batches.sort(key=lambda batch: len(batch.nodes))
        while batches:
            group = [batches.pop()]
            while (
                batches and sum(len(batch.nodes) for batch in (*group, batches[0])) <= self._max_batch_nodes
            ):
                group.append(batches.pop(0))
            yield group

    def _split_batches(self, group: list[_NodeBatch]) -> list[_NodeBatch]:
        """Split the nodes in `group` that qualify, and return the children that may be split further."""
        batch, criterion = _concatenate_batches(group), self._criterion
        parts = list(map(self._get_histograms, group))
        histograms = np.concatenate(parts, axis=1) if len(parts) > 1 else parts[0]
        summary = criterion.summarize_nodes(batch.partition, batch.totals, batch.prior_mass)
        splitter = Splitter(self._dataset, criterion, self._constraints, self._excluded_features, summary)
        splits, ancestor_gain = splitter.find_best_splits(histograms, batch.ancestor_gain)
        net_gain = self._compute_gains(summary, *splits.sum_child_statistics()) - splits.penalty
        is_split = self._select_splits(batch, summary, histograms, splits, net_gain)
        if not is_split.any():
            return []

        children = self._rank_children(splits)
        row_ranks, thresholds = partition_rows(
            self._dataset,
            criterion,
            batch.partition,
            summary,
            splits,
            children,
            self._constraints.min_support,
        )
        is_split &= ~np.isnan(thresholds)
        child_nodes = self._attach_children(batch, summary, splits, children, thresholds, is_split)

        is_continued = is_split & self._has_splittable_child(children)
        if not is_continued.any():
            return []
        # What each child inherits from its parent.
        parents = batch._replace(
            lookahead_depth=np.where(net_gain > 0, self._lookahead_depth, batch.lookahead_depth - 1),
            ancestor_gain=ancestor_gain,
            histograms=histograms,
        )
        return self._limit_batch_size(
            self._create_child_batch(parents, is_continued, children, child_nodes, row_ranks)
        )

    def _allocate_histograms(self, totals: Statistics) -> Statistics:
        return np.empty((*totals.shape, self._histogram_builder.slot_count), totals.dtype)

    def _get_histograms(self, batch: _NodeBatch) -> Statistics:
        """Return the cached histograms of `batch`, or build them from its rows."""
        if batch.histograms is not None:
            return batch.histograms
        histograms = self._allocate_histograms(batch.totals)
        self._histogram_builder.fill_histograms(histograms, batch.partition, batch.totals)
        return histograms

    def _compute_gains(self, summary: NodeSummary, child_offsets: Ints, child_totals: Statistics) -> Floats:
        """Return the (nodes,) exact gain of each node's split; 0 for a node without children."""
        child_counts, gains = np.diff(child_offsets), np.zeros(len(summary.prior_mass))
        if len(split_nodes := child_counts.nonzero()[0]):
            parent_indices = np.arange(len(split_nodes)).repeat(child_counts[split_nodes])
            gains[split_nodes] = self._criterion.compute_gain(
                summary, split_nodes, child_totals, parent_indices
            )
        return gains

    def _select_splits(
        self,
        batch: _NodeBatch,
        summary: NodeSummary,
        histograms: Statistics,
        splits: Splits,
        net_gain: Floats,
    ) -> Mask:
        """Return which nodes are split, for net gain or for lookahead, and clear the others in `splits`."""
        sizes = batch.partition.sizes
        allows_lookahead = (batch.lookahead_depth > 0) & (sizes >= self._min_lookahead_size)
        is_split: Mask = (net_gain > 0) | (allows_lookahead & (net_gain > -np.inf))
        for index in (
            (is_split & (net_gain <= 0) & (sizes >= self._min_interaction_size)).nonzero()[0].tolist()
        ):
            if interaction_split := self._find_interaction_split(batch, summary, histograms, index):
                splits.replace_split(index, interaction_split)
        splits.bin_to_child[~is_split] = EMPTY_BIN
        return is_split

    def _find_interaction_split(
        self, batch: _NodeBatch, summary: NodeSummary, histograms: Statistics, index: int
    ) -> Splits | None:
        """Return a balanced split of node `index` on a feature that interacts with another, if any does."""
        node_batch, criterion = batch.slice_nodes(index, index + 1), self._criterion
        node_summary = NodeSummary._make(field[..., index : index + 1] for field in summary)
        feature_index = find_interacting_feature(
            self._dataset, criterion, node_summary, node_batch.partition.rows, self._excluded_features
        )
        if feature_index is None:
            return None
        balanced_support = (
            TUNING.min_interaction_child_share * criterion.count_support(node_summary.totals)[0]
        )
        constraints = self._constraints._replace(
            min_support=max(self._constraints.min_support, balanced_support)
        )
        other_features = np.arange(len(self._excluded_features)) != feature_index
        splitter = Splitter(self._dataset, criterion, constraints, other_features, node_summary)
        split, _ = splitter.find_best_splits(histograms[:, index : index + 1], node_batch.ancestor_gain)
        return split if split.penalty[0] < np.inf else None

    def _rank_children(self, splits: Splits) -> Children:
        """Return the children of `splits`, ranked among their siblings by descending case count."""
        offsets, totals = splits.sum_child_statistics()
        parent_indices, ranks = offsets_to_parent_indices(offsets), np.empty(offsets[-1], np.intp)
        order = np.lexsort((-self._criterion.count_cases(totals), parent_indices))
        ranks[order] = offsets_to_local_indices(offsets)
        return Children(offsets, parent_indices, totals, ranks)

    def _attach_children(
        self,
        batch: _NodeBatch,
        summary: NodeSummary,
        splits: Splits,
        children: Children,
        thresholds: Floats,
        is_split: Mask,
    ) -> list[TreeNode]:
        """Return a TreeNode for each of `children`, attached to its parent where `is_split` is true."""
        child_nodes, offsets = list(map(TreeNode, children.totals.T)), children.offsets.tolist()
        gains = self._compute_gains(summary, children.offsets, children.totals)
        is_binary = self._constraints.method is SplitMethod.BINARY
        split_nodes = is_split.nonzero()[0]
        fields = splits.feature, splits.kind == SplitKind.THRESHOLD, thresholds, gains, splits.penalty
        for index, feature_index, is_threshold, threshold, gain, penalty in zip(
            split_nodes.tolist(), *(field[split_nodes].tolist() for field in fields), strict=True
        ):
            feature, bin_to_child = self._dataset.features[feature_index], splits.bin_to_child[index]
            if is_threshold:
                conditions = build_threshold_conditions(feature, bin_to_child, threshold)
            else:
                conditions = build_state_conditions(feature, bin_to_child, is_binary)
            siblings = child_nodes[offsets[index] : offsets[index + 1]]
            batch.nodes[index].split(feature.attribute.index, conditions, siblings, gain, penalty)
        return child_nodes

    def _has_splittable_child(self, children: Children) -> Mask:
        """Return, per parent, whether any child is large enough to be split.

        All its children then stay in the next batch, because histogram subtraction needs every sibling.
        """
        is_splittable = self._criterion.count_support(children.totals) >= self._constraints.min_parent_support
        return np.bincount(children.parent_indices, is_splittable, len(children.offsets) - 1) > 0

    def _create_child_batch(
        self,
        parents: _NodeBatch,
        is_continued: Mask,
        children: Children,
        child_nodes: list[TreeNode],
        row_ranks: Ints,
    ) -> _NodeBatch:
        """Return the children of the `is_continued` parents, ordered by rank. Modifies `row_ranks`."""
        child_counts = np.diff(children.offsets)
        if (is_finished := ~is_continued & (child_counts > 0)).any():
            # NO_CHILD has all bits set.
            row_ranks |= parents.partition.broadcast_to_rows(is_finished * np.int16(NO_CHILD))
        selected = is_continued[children.parent_indices].nonzero()[0]
        selected = selected[children.ranks[selected].argsort(kind="stable")]
        parent_indices, totals = children.parent_indices[selected], children.totals[:, selected]
        sizes = self._criterion.count_cases(totals).astype(np.intp)
        partition = NodePartition(sort_by_child_rank(parents.partition.rows, row_ranks), sizes)
        histograms = None
        if len(selected) * self._cells_per_node <= _MAX_CACHED_CELLS:
            histograms = self._build_child_histograms(
                self._get_histograms(parents), partition, totals, parent_indices, children.ranks[selected]
            )
        return _NodeBatch(
            [child_nodes[index] for index in selected.tolist()],
            partition,
            compute_child_mass(parents.prior_mass[parent_indices], child_counts[parent_indices]),
            parents.lookahead_depth[parent_indices],
            parents.ancestor_gain[parent_indices],
            totals,
            histograms,
        )

    def _build_child_histograms(
        self,
        parent_histograms: Statistics,
        partition: NodePartition,
        totals: Statistics,
        parent_indices: Ints,
        ranks: Ints,
    ) -> Statistics:
        """Return the histograms of children that are sorted by `ranks`.

        The largest child, of rank 0, is never scanned: its histograms are its parent's minus its siblings'.
        """
        histograms = self._allocate_histograms(totals)
        parent_count, *rank_ends = np.bincount(ranks).cumsum().tolist()
        smaller = slice(parent_count, None)
        self._histogram_builder.fill_histograms(
            histograms[:, smaller], partition.slice_nodes(parent_count, len(ranks)), totals[:, smaller]
        )
        parents = parent_indices[:parent_count]
        np.subtract(
            parent_histograms.take(parents, axis=1),
            histograms[:, parent_count : rank_ends[0]],
            out=histograms[:, :parent_count],
        )
        for start, stop in pairwise(rank_ends):
            histograms[:, parents.searchsorted(parent_indices[start:stop])] -= histograms[:, start:stop]
        return histograms

    def _limit_batch_size(self, batch: _NodeBatch) -> list[_NodeBatch]:
        """Return `batch` divided into equal batches that are within the node limit."""
        node_count = len(batch.nodes)
        batch_count = math.ceil(node_count / self._max_batch_nodes)
        if batch_count == 1:
            return [batch]
        edges = [node_count * index // batch_count for index in range(batch_count + 1)]
        return [batch.slice_nodes(start, stop) for start, stop in pairwise(edges)]


def _concatenate_batches(batches: list[_NodeBatch]) -> _NodeBatch:
    """Return the nodes of `batches` as one batch. Histograms are not concatenated."""
    if len(batches) == 1:
        return batches[0]
    node_lists, partitions, prior_mass, lookahead_depth, ancestor_gain, totals, _ = zip(*batches, strict=True)
    return _NodeBatch(
        [node for nodes in node_lists for node in nodes],
        NodePartition(*map(np.concatenate, zip(*partitions, strict=True))),
        np.concatenate(prior_mass),
        np.concatenate(lookahead_depth),
        np.concatenate(ancestor_gain),
        np.concatenate(totals, axis=1),
        None,
    )
