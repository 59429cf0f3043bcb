"""Tabs of a decision tree model: the trees, and the dependencies that their splits imply."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from html import unescape
from itertools import accumulate

from dmxlite.content.formulas import read_formula, split_explained_variance
from dmxlite.content.nodes import NodeType, ValueType
from dmxlite.content.reading import HISTOGRAM_TYPES, ContentTree, NodeRecord, get_state
from dmxlite.viewer.dependencies import Link, build_dependency_tab
from dmxlite.viewer.formulas import EXPLAINED_VARIANCE_LABEL, serialize_formula
from dmxlite.viewer.tabs import MAX_TARGETS, Json, Tab

MAX_NODES, MAX_STATES = 20_000, 20
_SPLIT_ATTRIBUTE = re.compile('<simple-attribute name="([^"]*)"')


def build_tree_tabs(content: ContentTree) -> list[Tab]:
    """Build the tabs. Splits are expanded by descending support, up to MAX_NODES nodes in all."""
    tab, roots = Tab("tree", "Tree"), content.find_nodes(NodeType.TREE, NodeType.REGRESSION_TREE)
    selected_roots = tab.select_first(content.find_tree_roots(), MAX_TARGETS, "tree")
    trees = [list(content.iter_subtree(root)) for root in selected_roots]
    # A parent has at least its children's support, so the expanded nodes are connected.
    splits = sorted(
        (node for nodes in trees for node in nodes if content.get_children(node)),
        key=lambda node: -node.support,
    )
    node_counts = accumulate(len(content.get_children(node)) for node in splits)
    expanded_ids = {
        node.id for node, node_count in zip(splits, node_counts, strict=True) if node_count <= MAX_NODES
    }
    tab.data["targets"] = []
    for root, *descendants in trees:
        visible_nodes = [node for node in descendants if node.parent in expanded_ids]
        tab.record_omission(len(descendants) - len(visible_nodes), "small node")
        tab.data["targets"].append(_serialize_tree(content, [root, *visible_nodes], tab))
    return [
        tab,
        build_dependency_tab(
            (link for root in roots for link in _compute_links(content, root)), EXPLAINED_VARIANCE_LABEL
        ),
    ]


def _serialize_tree(content: ContentTree, nodes: list[NodeRecord], tab: Tab) -> Json:
    """Serialize `nodes`, root first. A node's `states` are (state index, case count, probability)."""
    root, node_indices = nodes[0], {node.id: index for index, node in enumerate(nodes)}
    is_regression = root.type == NodeType.REGRESSION_TREE
    root_distribution = [] if is_regression else content.get_distribution(root, *HISTOGRAM_TYPES)
    observed_indices = [index for index, row in enumerate(root_distribution) if row.support]

    def serialize_prediction(node: NodeRecord) -> Json:
        if is_regression:
            return {"formula": serialize_formula(read_formula(content, node))}
        rows = content.get_distribution(node, *HISTOGRAM_TYPES)
        states = [
            (state_index, rows[index].support, rows[index].probability)
            for state_index, index in enumerate(observed_indices)
        ]
        if len(states) > MAX_STATES:
            present = [state for state in states if state[1]]
            states = tab.select_largest(present, MAX_STATES, "small state count", lambda state: state[1])
        return {"states": states}

    return {
        "name": root.attribute,
        "states": [get_state(root_distribution[index]) for index in observed_indices],
        "nodes": [
            {
                "id": node.id,
                "parent": node_indices.get(node.parent or "", -1),
                "caption": node.caption,
                "prefixLength": _measure_attribute_prefix(content, node),
                "path": node.description,
                "cases": node.support,
                "splits": len(content.get_children(node)),
                **serialize_prediction(node),
            }
            for node in nodes
        ],
    }


def _read_split_attribute(content: ContentTree, node: NodeRecord) -> str:
    """Return the attribute in the condition of `node`, or an empty string for a root."""
    match = _SPLIT_ATTRIBUTE.search(content.rows["MARGINAL_RULE"][node.row_index].as_py() or "")
    return unescape(match[1]) if match else ""


def _measure_attribute_prefix(content: ContentTree, node: NodeRecord) -> int:
    """Return the length in UTF-16 code units of the attribute's name at the start of the caption."""
    name = _read_split_attribute(content, node)
    if not node.caption.startswith(name):  # a caption names a nested key without its table
        name = name.partition("(")[2].replace(").", ".").removesuffix(")")
    return len(name.encode("utf-16-le")) // 2 if node.caption.startswith(name) else 0


def _compute_links(content: ContentTree, root: NodeRecord) -> Iterator[Link]:
    """Return each input's importance: the fraction of the root's impurity that it removes."""

    def get_labelled_count(node: NodeRecord) -> float:
        """Return the number of cases whose target is not missing, which are those in the formula."""
        return content.get_distribution(node, ValueType.CONTINUOUS)[0].support

    def compute_impurity(node: NodeRecord) -> float:
        """Return the entropy or the variance of the target, multiplied by the case count."""
        if root.type == NodeType.REGRESSION_TREE:
            return get_labelled_count(node) * read_formula(content, node).variance
        counts = [row.support for row in content.get_distribution(node, *HISTOGRAM_TYPES) if row.support]
        return -sum(count * math.log(count / node.support) for count in counts)

    nodes = list(content.iter_subtree(root))
    impurities, reductions = (
        {node.id: compute_impurity(node) for node in nodes},
        defaultdict[str, float](float),
    )
    for node in nodes:
        if children := content.get_children(node):
            split_attribute = _read_split_attribute(content, children[0])
            reductions[split_attribute] += impurities[node.id] - sum(
                impurities[child.id] for child in children
            )
        elif root.type == NodeType.REGRESSION_TREE:
            for name, reduction in split_explained_variance(read_formula(content, node)):
                reductions[name] += get_labelled_count(node) * reduction
    return (
        Link(name, root.attribute, reduction / (impurities[root.id] or 1))
        for name, reduction in reductions.items()
    )
