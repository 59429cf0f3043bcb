"""Reads the content of a time series model: the ARIMA model and the ARTXP equations of each series."""

from collections import defaultdict
from dataclasses import dataclass, field

from dmxlite.content.nodes import NodeType
from dmxlite.content.reading import ContentTree, NodeRecord


@dataclass
class SeriesEquations:
    """The nodes of one series whose description is an equation."""

    arima_roots: list[NodeRecord] = field(default_factory=list)
    artxp_leaves: list[NodeRecord] = field(default_factory=list)
    other_nodes: list[NodeRecord] = field(default_factory=list)  # the ensemble, its members, the regression


def read_equations(content: ContentTree) -> defaultdict[str, SeriesEquations]:
    """Return the equations of each series by its ATTRIBUTE_NAME, in rowset order."""
    equations = defaultdict[str, SeriesEquations](SeriesEquations)
    for root in content.find_nodes(NodeType.ARIMA_ROOT, NodeType.TS_TREE):
        if root.type == NodeType.ARIMA_ROOT:
            equations[root.attribute].arima_roots.append(root)
        else:
            equations[root.attribute].artxp_leaves += content.find_leaves(root)
    for node in content.find_nodes(
        NodeType.PREDICTABLE_ATTRIBUTE, NodeType.DISTRIBUTION, NodeType.REGRESSION_TREE
    ):
        equations[node.attribute].other_nodes.append(node)
    return equations
