"""Reads the content of a Naive Bayes model: its targets, their inputs and the contingency tables."""

from collections import defaultdict

from dmxlite.common.arrays import Floats
from dmxlite.content.nodes import DistributionRow, NodeType
from dmxlite.content.reading import HISTOGRAM_TYPES, STATE_TYPES, ContentTree, NodeRecord, get_state


class NaiveBayesSummary:
    """The content has a node per target, under it a node per input, and under that a node per input state."""

    def __init__(self, content: ContentTree) -> None:
        self._content = content
        self.targets = content.find_nodes(NodeType.PREDICTABLE_ATTRIBUTE)
        self._marginals: dict[str, list[DistributionRow]] = defaultdict(list)
        for node in content.find_nodes(NodeType.NAIVE_BAYES_MARGINAL):
            for row in content.get_distribution(node, *HISTOGRAM_TYPES):
                self._marginals[row.name].append(row)

    def get_marginal(self, node: NodeRecord) -> list[DistributionRow]:
        """Return the marginal distribution, with Missing, of the attribute of a target or input `node`."""
        return self._marginals[node.attribute]

    def get_states(self, node: NodeRecord) -> list[str | None]:
        """Return the states of the attribute of a target or input `node`; None is Missing."""
        return [get_state(row) for row in self.get_marginal(node)]

    def rank_inputs(self, target: NodeRecord) -> list[NodeRecord]:
        """Return the input nodes of `target` by descending score."""
        return sorted(self._content.get_children(target), key=lambda node: -node.score)

    def rank_states(self, input_node: NodeRecord) -> list[tuple[str, NodeRecord]]:
        """Return (label, node) for the observed states of `input_node`, by descending support."""
        observed = (node for node in self._content.get_children(input_node) if node.support)
        return [
            (node.description.removeprefix(f"{input_node.description} = "), node)
            for node in sorted(observed, key=lambda node: -node.support)
        ]

    def get_class_distribution(self, state_node: NodeRecord) -> list[DistributionRow]:
        """Return the target's distribution, without Missing, among the cases in an input's state."""
        return self._content.get_distribution(state_node, *STATE_TYPES)

    def get_contingency_table(self, input_node: NodeRecord) -> Floats:
        """Return case counts, shape (n_input_states, n_target_states), both ordered as in `get_states`."""
        return self._content.get_supports(self._content.get_children(input_node))
