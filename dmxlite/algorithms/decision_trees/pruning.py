"""The mutable nodes of a growing tree, their cost-complexity pruning, and their conversion to a `Tree`."""

import math
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.decision_trees.criteria import Statistics
from dmxlite.algorithms.decision_trees.splits import SplitMethod
from dmxlite.algorithms.decision_trees.tree import Branch, Tree
from dmxlite.common.arrays import lengths_to_offsets

_MAX_CHILDREN = 256  # a node ID has two hex digits per level


class BranchCondition(NamedTuple):
    """The condition under which a case enters a node from its parent. The fields are those of `Tree`."""

    branch: Branch
    states: tuple[int, ...] = ()
    low: float = -math.inf
    high: float = math.inf
    or_missing: bool = False


REST_CONDITION = BranchCondition(Branch.REST)


class TreeNode:
    """A node of a growing tree.

    `net_gain` is the gain of its split less the penalty. After pruning, it is summed over the subtree.
    """

    __slots__ = ("attribute", "children", "condition", "gain", "net_gain", "statistics")

    def __init__(self, statistics: Statistics) -> None:
        self.statistics = statistics
        self.condition = REST_CONDITION
        self.children: list[TreeNode] = []
        self.attribute, self.gain, self.net_gain = -1, 0.0, 0.0

    def split(
        self,
        attribute: int,
        conditions: list[BranchCondition],
        children: list[TreeNode],
        gain: float,
        penalty: float,
    ) -> None:
        """Attach `children`, each with its condition on `attribute`, sorted by condition."""
        for child, condition in zip(children, conditions, strict=False):
            child.condition = condition
        self.children = sorted(children, key=attrgetter("condition"))
        self.attribute, self.gain, self.net_gain = attribute, gain, gain - penalty

    def graft(self, other: TreeNode) -> None:
        """Take over the split of `other`, the root of a subtree that was grown from this node's cases."""
        self.children, self.attribute, self.gain = other.children, other.attribute, other.gain

    def make_exhaustive(self) -> None:
        """Widen the children's conditions so that every case meets one."""
        ranges = [child for child in self.children if child.condition.branch is Branch.RANGE]
        if not ranges:
            self.children[-1].condition = REST_CONDITION
            return
        edges = [-math.inf, *(child.condition.low for child in ranges[1:]), math.inf]
        for child, low, high in zip(ranges, edges, edges[1:], strict=False):
            child.condition = child.condition._replace(low=low, high=high)
        if len(ranges) == len(self.children) and not any(child.condition.or_missing for child in ranges):
            ranges[0].condition = ranges[0].condition._replace(or_missing=True)

    def make_leaf(self) -> None:
        self.children, self.attribute, self.gain, self.net_gain = [], -1, 0.0, 0.0


def list_breadth_first(root: TreeNode) -> list[TreeNode]:
    nodes = [root]
    for node in nodes:
        nodes += node.children
    return nodes


def prune(root: TreeNode, method: SplitMethod, penalty_discount: float = 0.0) -> None:
    """Remove each subtree without a positive net gain, after lowering each split's penalty by the discount.

    Unless `method` is BINARY, consecutive threshold splits on one attribute merge into a multiway split.
    """
    for node in reversed(list_breadth_first(root)):
        if not node.children:
            continue
        node.net_gain += penalty_discount + sum(child.net_gain for child in node.children)
        if node.net_gain <= 0:
            node.make_leaf()
        elif method is not SplitMethod.BINARY:
            _merge_range_splits(node)


def list_unpruned_leaves(root: TreeNode) -> list[TreeNode]:
    """Return the leaves that `prune` would leave without a discount. The tree is not modified."""
    net_gain: dict[TreeNode, float] = {}
    for node in reversed(list_breadth_first(root)):
        net_gain[node] = max(node.net_gain + sum(net_gain[child] for child in node.children), 0)
    nodes = [root]
    for node in nodes:
        nodes += node.children if net_gain[node] else []
    return [node for node in nodes if not net_gain[node]]


def _merge_range_splits(node: TreeNode) -> None:
    """Replace each child that splits the same attribute into ranges by its own children."""
    for child in [other for other in node.children if other.attribute == node.attribute]:
        has_only_ranges = all(other.condition.branch is Branch.RANGE for other in (child, *child.children))
        if has_only_ranges and len(node.children) + len(child.children) <= _MAX_CHILDREN:
            for other in child.children:
                low, high = (
                    max(child.condition.low, other.condition.low),
                    min(child.condition.high, other.condition.high),
                )
                other.condition = other.condition._replace(low=low, high=high)
            index = node.children.index(child)
            node.children[index : index + 1] = child.children
            node.gain += child.gain


def build_tree(nodes: Sequence[TreeNode]) -> Tree:
    """Return the flat arrays of `nodes`, which are in breadth-first order."""
    branch, states, low, high, or_missing = zip(*(node.condition for node in nodes), strict=True)
    return Tree(
        lengths_to_offsets(np.array([len(node.children) for node in nodes])) + 1,
        np.array([node.attribute for node in nodes], np.int32),
        np.array([node.gain for node in nodes]),
        np.array(branch, np.int8),
        lengths_to_offsets(np.array([len(node_states) for node_states in states])),
        np.array([state for node_states in states for state in node_states], np.int32),
        np.array(low, np.float64),
        np.array(high, np.float64),
        np.array(or_missing, bool),
    )
