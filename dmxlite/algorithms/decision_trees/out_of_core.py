"""Grows a tree from more cases than fit in memory.

The top of the tree is grown from a random sample. Each subtree that fits in memory is then grown from all of
its own cases.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dmxlite.algorithms.common.scores import ROOT_MASS
from dmxlite.algorithms.decision_trees.grower import ProgressCallback
from dmxlite.algorithms.decision_trees.pruning import TreeNode, build_tree, list_breadth_first
from dmxlite.algorithms.decision_trees.routing import Router
from dmxlite.algorithms.decision_trees.splits import SplitConstraints
from dmxlite.algorithms.decision_trees.tree import Tree
from dmxlite.algorithms.decision_trees.tuning import TUNING
from dmxlite.cases.attributes import Attribute, StorageLayout
from dmxlite.cases.block import Block, SparseEntries, concatenate_blocks
from dmxlite.cases.training import AttributeSpace, TrainingCases
from dmxlite.common.arrays import Ints
from dmxlite.runtime.blocks import Blocks

type GrowFunction = Callable[[Block, SplitConstraints, float, ProgressCallback], TreeNode]
type _RoutedBlock = tuple[Block, Ints]

WORKING_BYTES = 210_000_000
# With few inputs, the grower's temporary arrays per case are larger than the case itself.
_MAX_CASES = 1_150_000
_MIN_LOOKAHEAD_SHARE = 1 / 100
_SAMPLING_MARGIN = 6  # in standard deviations of a sampled count


def estimate_capacity(space: AttributeSpace, attributes: Sequence[Attribute]) -> int:
    """Return how many cases fit in WORKING_BYTES, each with its values, bins and row index."""
    bytes_per_case = 60.0
    for attribute in attributes:
        if attribute.layout is StorageLayout.DENSE:
            bytes_per_case += 11 if attribute.is_continuous else 4
        else:
            bytes_per_case += 60 * (1 - space.marginals.get_counts(attribute)[0] / space.case_count)
    return min(int(WORKING_BYTES / bytes_per_case), _MAX_CASES)


def project_block(attributes: Sequence[Attribute], block: Block) -> Block:
    """Return `block` with only `attributes`."""
    indices = [attribute.index for attribute in attributes]
    selected = np.flatnonzero(np.isin(block.sparse.attributes, indices))
    dense = {index: block.dense[index] for index in indices if index in block.dense}
    return replace(block, dense=dense, sparse=SparseEntries._make(field[selected] for field in block.sparse))


def grow_out_of_core(
    cases: TrainingCases,
    target: Attribute,
    max_cases: int,
    constraints: SplitConstraints,
    grow: GrowFunction,
    report_progress: ProgressCallback,
) -> TreeNode:
    """Return a pruned tree, holding at most `max_cases` cases at a time.

    The nodes' statistics are valid only for a discrete target.
    """
    case_count = cases.space.case_count
    root = _grow_top(cases, max_cases, constraints, grow, report_progress)
    nodes, routed, sizes = _route_cases(cases, root, max_cases)
    if not target.is_continuous:
        counts = _count_states(routed, build_tree(nodes), target)[
            :, cases.space.marginals.get_counts(target) > 0
        ]
        for node, node_counts in zip(nodes, counts, strict=True):
            node.statistics = node_counts
    subtree_roots = [
        index for index, node in enumerate(nodes) if not node.children and 0 < sizes[index] <= max_cases
    ]
    finished_count = 0
    for group in _group_subtrees(subtree_roots, sizes, max_cases):
        parts = list(routed.iter_results(partial(_extract_node_blocks, group)))
        for index in group:
            block = concatenate_blocks([part.pop(index) for part in parts])
            report_subtree = partial(
                _report_subtree_progress, report_progress, finished_count, sizes[index], case_count
            )
            nodes[index].graft(grow(block, constraints, TUNING.min_prior_mass, report_subtree))
            finished_count += sizes[index]
            del block
    return root


def _grow_top(
    cases: TrainingCases,
    max_cases: int,
    constraints: SplitConstraints,
    grow: GrowFunction,
    report_progress: ProgressCallback,
) -> TreeNode:
    """Return the tree of a sample, down to the nodes that almost surely have at most `max_cases` cases."""
    share, sample = max_cases / cases.space.case_count, cases.sample(max_cases)
    # A node must have MINIMUM_SUPPORT among all cases, allowing for sampling error.
    support = min(
        constraints.min_support,
        math.ceil(
            constraints.min_support * share + _SAMPLING_MARGIN * math.sqrt(constraints.min_support * share)
        ),
    )
    # Below the subtree roots, the sample's splits only decide the pruning of those above.
    sample_constraints = constraints._replace(
        min_support=support, min_node_size=max_cases * min(share / 2, _MIN_LOOKAHEAD_SHARE)
    )
    nodes = list_breadth_first(
        grow(sample, sample_constraints, ROOT_MASS, lambda fraction: report_progress(0.0))
    )
    tree = build_tree(nodes)
    stop_counts = np.bincount(Router(tree, cases.space.attributes).route(sample), minlength=len(tree))
    for index in np.flatnonzero(
        _sum_over_subtrees(tree, stop_counts)
        <= max_cases * share - _SAMPLING_MARGIN * math.sqrt(max_cases * share)
    ):
        nodes[index].make_leaf()
    return nodes[0]


def _report_subtree_progress(
    report_progress: ProgressCallback,
    finished_count: int,
    subtree_size: int,
    case_count: int,
    fraction: float,
) -> None:
    report_progress((finished_count + fraction * subtree_size) / case_count)


def _route_cases(
    cases: TrainingCases, root: TreeNode, max_cases: int
) -> tuple[list[TreeNode], Blocks[_RoutedBlock], list[int]]:
    """Truncate the tree at its first nodes of at most `max_cases` cases, and route every case to a leaf.

    Returns the nodes in breadth-first order, the blocks with each case's node, and the nodes' case counts.
    """
    while True:
        nodes = list_breadth_first(root)
        tree = build_tree(nodes)
        router = Router(tree, cases.space.attributes)
        routed = cases.blocks.map(partial(_route_block, router, np.min_scalar_type(len(tree))))
        stop_counts = routed.sum(partial(_count_cases_by_node, len(tree)))
        sizes, is_split = _sum_over_subtrees(tree, stop_counts), tree.attribute >= 0
        is_small = is_split & (sizes <= max_cases)
        is_incomplete = is_split & (sizes > max_cases) & (stop_counts > 0)
        if not is_small.any() and not is_incomplete.any():
            return nodes, routed, sizes.tolist()
        for index in np.flatnonzero(is_small):
            nodes[index].make_leaf()
        for index in np.flatnonzero(is_incomplete):  # the sample lacked a rare state there
            nodes[index].make_exhaustive()


def _route_block(router: Router, dtype: np.dtype[Any], block: Block) -> _RoutedBlock:
    return block, router.route(block).astype(dtype)


def _count_cases_by_node(node_count: int, routed: _RoutedBlock) -> Ints:
    return np.bincount(routed[1], minlength=node_count)


def _group_subtrees(nodes: list[int], sizes: list[int], max_cases: int) -> Iterator[list[int]]:
    """Yield `nodes` in groups of at most `max_cases` cases, so that one pass loads a group."""
    group: list[int] = []
    for node in nodes:
        if sum(sizes[index] for index in (*group, node)) > max_cases:
            yield group
            group = []
        group.append(node)
    if group:
        yield group


def _extract_node_blocks(nodes: list[int], routed: _RoutedBlock) -> dict[int, Block]:
    block, row_nodes = routed
    return {node: block.take(np.flatnonzero(row_nodes == node)) for node in nodes}


def _count_states(routed: Blocks[_RoutedBlock], tree: Tree, target: Attribute) -> Ints:
    """Return the (nodes, states) counts of a discrete target."""
    counts = np.zeros(len(tree) * target.state_count, np.int64)
    for cells, cell_counts in routed.iter_results(partial(_count_cells, target)):
        counts[cells] += cell_counts
    return _sum_over_subtrees(tree, counts.reshape(len(tree), -1))


def _count_cells(target: Attribute, routed: _RoutedBlock) -> tuple[Ints, Ints]:
    block, row_nodes = routed
    return np.unique(
        row_nodes.astype(np.intp) * target.state_count + block.get_column(target), return_counts=True
    )


def _sum_over_subtrees(tree: Tree, node_values: NDArray[Any]) -> NDArray[Any]:
    totals = node_values.copy()
    for level in reversed(tree.list_levels()[1:]):
        np.add.at(totals, tree.parent[level], totals[level].copy())
    return totals
