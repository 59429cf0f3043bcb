"""An immutable tree as flat arrays, and each node's condition as plain data."""

import math
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dmxlite.common.arrays import Floats, Ints, Mask, offsets_to_parent_indices
from dmxlite.common.stored_schema import stored


class StateCondition(NamedTuple):
    """The attribute is in one of `states`, or if `negated`, in none of them.

    State 0 is Missing, for a continuous attribute too. A missing value meets a negated condition that
    does not list 0.
    """

    attribute: int
    states: tuple[int, ...]
    negated: bool = False


class RangeCondition(NamedTuple):
    """low <= value < high; an open end is infinite. For a discretized attribute the values are its codes."""

    attribute: int
    low: float = -math.inf
    high: float = math.inf
    or_missing: bool = False


type Condition = StateCondition | RangeCondition


class Branch(IntEnum):
    STATES = 0
    REST = 1  # every state that no sibling names
    RANGE = 2


@stored(
    "decision_trees.tree", "first_child", "attribute", "gain", "branch", "first_state", "states", "low",
    "high", or_missing="includes_missing",
)  # fmt: skip
@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes are numbered breadth first from the root, 0. Arrays are per node.

    A case goes to the one child whose condition it meets, and stops where it meets none.
    """

    first_child: Ints  # (nodes + 1,): node i has the children from first_child[i] to first_child[i + 1]
    attribute: Ints  # the index of the split attribute; -1 in a leaf
    gain: Floats  # the score of the node's children less its own; 0 in a leaf
    # The condition for entering the node from its parent; `conditions` decodes these arrays.
    branch: Ints
    first_state: Ints  # (nodes + 1,) offsets into `states`
    states: Ints
    low: Floats
    high: Floats
    or_missing: Mask

    def __len__(self) -> int:
        return len(self.attribute)

    def get_children(self, node: int) -> range:
        return range(self._first_child[node], self._first_child[node + 1])

    @cached_property
    def _first_child(self) -> list[int]:
        return list(self.first_child.tolist())

    @cached_property
    def parent(self) -> Ints:
        """The (nodes,) parent indices; -1 for the root."""
        return np.append(-1, offsets_to_parent_indices(self.first_child))

    @cached_property
    def conditions(self) -> dict[int, Condition]:
        """The condition for entering each node from its parent. The root has none."""
        conditions: dict[int, Condition] = {}
        arrays = (self.branch, self.first_state, self.states, self.low, self.high, self.or_missing)
        branch, first_state, states, low, high, or_missing = (array.tolist() for array in arrays)
        for node, attribute in enumerate(self.attribute.tolist()):
            for child in (children := self.get_children(node)):
                if branch[child] == Branch.RANGE:
                    conditions[child] = RangeCondition(attribute, low[child], high[child], or_missing[child])
                elif branch[child] == Branch.STATES:
                    conditions[child] = StateCondition(
                        attribute, tuple(states[first_state[child] : first_state[child + 1]])
                    )
                else:
                    sibling_states = tuple(states[first_state[children.start] : first_state[children.stop]])
                    conditions[child] = StateCondition(attribute, sibling_states, negated=True)
        return conditions

    def list_levels(self) -> list[slice]:
        """Return the nodes at each depth."""
        levels = [slice(0, 1)]
        while (end := levels[-1].stop) < len(self):
            levels.append(slice(end, self._first_child[end]))
        return levels

    def format_ids(self, root_id: str) -> list[str]:
        """Return each node's ID: its parent's, followed by its sibling index as two hex digits."""
        ids = [root_id]
        for node in range(len(self)):
            ids += [f"{ids[node]}{position:02x}" for position in range(len(self.get_children(node)))]
        return ids

    def get_subtree_mask(self, node: int) -> Mask:
        """Return a (nodes,) mask of `node` and its descendants."""
        in_subtree: Mask = np.arange(len(self)) == node
        for level in self.list_levels()[1:]:
            in_subtree[level] |= in_subtree[self.parent[level]]
        return in_subtree
