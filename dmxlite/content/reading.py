"""Indexes a content rowset as a tree of nodes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dmxlite.common.arrays import Floats, take_ragged, to_numpy, unnest
from dmxlite.content.nodes import DistributionRow, NodeType, ValueType

STATE_TYPES = (ValueType.EXISTING, ValueType.DISCRETE, ValueType.DISCRETIZED)
HISTOGRAM_TYPES = (ValueType.MISSING, *STATE_TYPES)
NODE_TYPE_NAMES, VALUE_TYPE_NAMES = (
    {int(member): member.name.lower().replace("_", " ") for member in enum} for enum in (NodeType, ValueType)
)
_COLUMNS = (
    *("NODE_UNIQUE_NAME", "NODE_TYPE", "PARENT_UNIQUE_NAME", "ATTRIBUTE_NAME", "NODE_CAPTION"),
    *("NODE_DESCRIPTION", "NODE_SUPPORT", "NODE_PROBABILITY", "MSOLAP_NODE_SCORE"),
)


class NodeRecord(NamedTuple):
    """The commonly used columns of one row of a content rowset."""

    row_index: int
    id: str
    type: int
    parent: str | None
    attribute: str
    caption: str
    description: str
    support: float
    probability: float
    score: float

    @property
    def type_name(self) -> str:
        return NODE_TYPE_NAMES.get(self.type, f"type {self.type}")

    @property
    def label(self) -> str:
        """A non-empty display name; the nodes of a network have no caption."""
        return self.caption or self.description or self.type_name


class ContentTree:
    """A content rowset, with lookup of nodes by parent and type and of their distributions."""

    def __init__(self, rows: pa.RecordBatch) -> None:
        self.rows = rows
        self.nodes = list(
            map(
                NodeRecord,
                range(len(rows)),
                *(self._to_list(to_numpy(rows[name])) for name in _COLUMNS),
                strict=True,
            )
        )
        self._offsets, distributions = unnest(rows["NODE_DISTRIBUTION"])
        self._distribution_columns = [to_numpy(column) for column in distributions.columns]
        self._children: dict[str | None, list[NodeRecord]] = defaultdict(list)
        for node in self.nodes:
            self._children[node.parent].append(node)

    def _to_list(self, array: NDArray[Any]) -> list[Any]:
        """Convert a column to Python values. A subclass may override this to sanitize text."""
        return list(array.tolist())

    def get_children(self, node: NodeRecord | None, type: int | None = None) -> list[NodeRecord]:
        """Return the children of `node`, or the roots for None; only those of `type`, if it is given."""
        children = self._children.get(node.id if node else None, [])
        return children if type is None else [child for child in children if child.type == type]

    def find_nodes(self, *types: int) -> list[NodeRecord]:
        """Return the nodes of any of `types`, in rowset order."""
        return [node for node in self.nodes if node.type in types]

    def iter_subtree(self, node: NodeRecord) -> Iterator[NodeRecord]:
        """Yield `node` and its descendants in depth-first preorder."""
        stack = [node]
        while stack:
            yield (node := stack.pop())
            stack += reversed(self.get_children(node))

    def find_leaves(self, node: NodeRecord) -> list[NodeRecord]:
        """Return the leaves of the subtree of `node`, in depth-first order."""
        return [descendant for descendant in self.iter_subtree(node) if not self.get_children(descendant)]

    def find_tree_roots(self) -> list[NodeRecord]:
        """Return the root of each decision or regression tree, those with splits first."""
        roots = self.find_nodes(NodeType.TREE, NodeType.REGRESSION_TREE)
        return sorted(roots, key=lambda root: not self.get_children(root))

    def get_distribution(self, node: NodeRecord, *types: int) -> list[DistributionRow]:
        """Return the distribution rows of `node`; only those of the value `types`, if any are given."""
        row_range = slice(self._offsets[node.row_index], self._offsets[node.row_index + 1])
        rows = map(
            DistributionRow,
            *(self._to_list(column[row_range]) for column in self._distribution_columns),
            strict=True,
        )
        return [row for row in rows if not types or row.type in types]

    def get_supports(self, nodes: Sequence[NodeRecord]) -> Floats:
        """Return SUPPORT, shape (n_nodes, n_rows), of `nodes` whose distributions have equal length."""
        _, rows = take_ragged(self._offsets, np.array([node.row_index for node in nodes]))
        return np.asarray(self._distribution_columns[DistributionRow._fields.index("support")][rows]).reshape(
            len(nodes), -1
        )


def get_state(row: DistributionRow) -> str | None:
    """Return the state of `row`, or None for the Missing state, which differs from the text 'Missing'."""
    return None if row.type == ValueType.MISSING else str(row.value)
