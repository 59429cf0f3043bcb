"""Finds the leaves that stopped splitting only because a continuous input's bins were too coarse."""

from collections.abc import Iterator

import numpy as np

from dmxlite.algorithms.decision_trees.binning import BinnedDataset
from dmxlite.algorithms.decision_trees.criteria import Criterion
from dmxlite.algorithms.decision_trees.node_partition import NodePartition
from dmxlite.algorithms.decision_trees.pruning import TreeNode, build_tree, list_breadth_first
from dmxlite.algorithms.decision_trees.routing import Router
from dmxlite.algorithms.decision_trees.splits import SplitConstraints
from dmxlite.algorithms.decision_trees.thresholds import BoundaryRows, find_best_thresholds
from dmxlite.algorithms.decision_trees.tree import Branch
from dmxlite.algorithms.decision_trees.tuning import TUNING
from dmxlite.cases.block import Block, concatenate_blocks
from dmxlite.cases.training import AttributeSpace
from dmxlite.common.arrays import Ints, Mask, lengths_to_offsets

type _Ranges = dict[int, tuple[float, float]]


def iter_underresolved_leaves(
    root: TreeNode,
    dataset: BinnedDataset,
    criterion: Criterion,
    constraints: SplitConstraints,
    space: AttributeSpace,
) -> Iterator[tuple[TreeNode, Block]]:
    """Yield each leaf that has a significant threshold inside a bin, with its cases."""
    candidates = list(_iter_narrow_leaves(root, dataset, criterion, constraints, space))
    if not candidates:
        return
    nodes = list_breadth_first(root)
    node_indices = {node: index for index, node in enumerate(nodes)}
    router = Router(build_tree(nodes), space.attributes)
    row_nodes = np.concatenate([router.route(block) for block in dataset.blocks])
    order = np.argsort(row_nodes.astype(np.min_scalar_type(len(nodes))), kind="stable")
    node_rows = np.split(order, np.bincount(row_nodes, minlength=len(nodes)).cumsum())
    rows = [node_rows[node_indices[leaf]] for leaf, _ in candidates]
    partition = NodePartition(np.concatenate(rows), np.array([len(leaf_rows) for leaf_rows in rows]))
    features = np.array([feature_index for _, feature_index in candidates])
    is_significant = _test_thresholds(dataset, criterion, constraints, partition, features)
    block_offsets = lengths_to_offsets(np.array([block.size for block in dataset.blocks]))
    for leaf in dict.fromkeys(candidates[index][0] for index in np.flatnonzero(is_significant)):
        leaf_rows = node_rows[node_indices[leaf]]
        block_rows = np.split(leaf_rows, leaf_rows.searchsorted(block_offsets[1:-1]))
        parts = zip(dataset.blocks, block_rows, block_offsets[:-1], strict=True)
        yield leaf, concatenate_blocks([block.take(indices - offset) for block, indices, offset in parts])


def _iter_narrow_leaves(
    root: TreeNode,
    dataset: BinnedDataset,
    criterion: Criterion,
    constraints: SplitConstraints,
    space: AttributeSpace,
) -> Iterator[tuple[TreeNode, int]]:
    """Yield (leaf, feature index) where the path restricts a splittable leaf to a few bins of it."""
    feature_indices = {
        feature.attribute.index: index
        for index, feature in enumerate(dataset.features)
        if feature.merges_values
    }
    min_support = constraints.min_parent_support
    leaf_ranges: dict[int, list[tuple[TreeNode, float, float]]] = {index: [] for index in feature_indices}
    stack: list[tuple[TreeNode, _Ranges]] = [(root, {})] if feature_indices else []
    while stack:
        node, ranges = stack.pop()
        if not node.children and criterion.count_support(node.statistics) >= min_support:
            for attribute, (low, high) in ranges.items():
                leaf_ranges[attribute].append((node, low, high))
        for child in node.children:
            child_ranges = ranges
            if node.attribute in feature_indices and child.condition.branch is Branch.RANGE:
                low, high = ranges.get(node.attribute) or space.marginals.get_bounds(
                    [space.attributes[node.attribute]]
                )
                child_ranges = ranges | {
                    node.attribute: (max(low, child.condition.low), min(high, child.condition.high))
                }
            stack.append((child, child_ranges))
    for attribute, feature_index in feature_indices.items():
        if leaf_ranges[attribute]:
            leaves, *edges = zip(*leaf_ranges[attribute], strict=True)
            first_bins, last_bins = (dataset.features[feature_index].encode(np.array(edge)) for edge in edges)
            for index in np.flatnonzero(last_bins - first_bins < TUNING.max_rebinned_span):
                yield leaves[index], feature_index


def _test_thresholds(
    dataset: BinnedDataset,
    criterion: Criterion,
    constraints: SplitConstraints,
    partition: NodePartition,
    features: Ints,
) -> Mask:
    """Return whether each node of `partition` has a significant threshold among its input's values."""
    labels = np.arange(len(features)).repeat(partition.sizes)
    values = dataset.gather_values(partition.rows, features[labels])
    is_present = ~np.isnan(values)
    rows, labels, values = partition.rows[is_present], labels[is_present], values[is_present]
    tested, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    totals = criterion.accumulate_statistics(rows, labels, len(tested))
    summary = criterion.summarize_nodes(
        NodePartition(rows, sizes), totals, np.full(len(tested), TUNING.min_prior_mass)
    )
    # `find_best_thresholds` starts a run wherever `is_right` changes, so it must alternate between nodes.
    boundary = BoundaryRows(rows, labels, values, labels % 2 == 1)
    types = [dataset.features[index].attribute.type for index in features[tested]]
    left_totals = find_best_thresholds(
        criterion,
        boundary,
        types,
        np.zeros_like(totals),
        totals,
        summary.regressor_penalty,
        constraints.min_support,
    ).left_totals
    proxy_scores = sum(
        criterion.compute_proxy_score(side, criterion.count_support(side), summary.regressor_penalty)
        for side in (left_totals, totals - left_totals)
    )
    gains = (
        criterion.compute_log_likelihood_gain(summary, np.reshape(proxy_scores, (-1, 1)))[:, 0]
        - summary.child_cost
        - constraints.child_penalty
    )
    is_significant = np.zeros(len(features), bool)
    is_significant[tested] = ~summary.is_pure & (gains > np.log(sizes) + TUNING.min_rebinning_excess_gain)
    return is_significant
