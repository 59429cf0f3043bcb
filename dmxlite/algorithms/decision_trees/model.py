"""The trained trees: their predictions, explanations and content."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dmxlite.algorithms.base import Model
from dmxlite.algorithms.common.distribution_rows import build_histogram_rows
from dmxlite.algorithms.common.export_ir import DecisionNode
from dmxlite.algorithms.common.parameters import ParameterValue
from dmxlite.algorithms.common.predictions import Explanation, NumberPrediction, Prediction, StatePrediction
from dmxlite.algorithms.common.regression import build_formula_rows
from dmxlite.algorithms.decision_trees.conditions import describe_nodes
from dmxlite.algorithms.decision_trees.export import export_tree
from dmxlite.algorithms.decision_trees.fitting import FittedTree
from dmxlite.algorithms.decision_trees.formulas import NodeRegressions
from dmxlite.algorithms.decision_trees.predictor import TreePredictor
from dmxlite.cases.attributes import Attribute
from dmxlite.cases.block import Block
from dmxlite.common.arrays import Floats, Ints, Mask
from dmxlite.common.stored_schema import stored
from dmxlite.content.nodes import ContentNode, DistributionRow, NodeType, ValueType


@stored("decision_trees.model", "space", "trees", "complexity_penalty")
@dataclass(frozen=True, eq=False)
class DecisionTrees(Model):
    """A tree per target index."""

    trees: dict[int, FittedTree]
    complexity_penalty: float

    def get_resolved_parameters(self) -> dict[str, ParameterValue]:
        return {"COMPLEXITY_PENALTY": self.complexity_penalty}

    def get_predictor(self, target: Attribute) -> TreePredictor:
        if target.index not in self._predictors:
            self._predictors[target.index] = TreePredictor(self.space, target, self.trees[target.index])
        return self._predictors[target.index]

    @cached_property
    def _predictors(self) -> dict[int, TreePredictor]:
        return {}

    def predict(self, block: Block, target: Attribute) -> Prediction:
        predictor, formulas = self.get_predictor(target), self.trees[target.index].formulas
        nodes = predictor.route(block)
        # Prediction functions process every node given to them, so a single case gets only its node.
        selection = slice(nodes[0], nodes[0] + 1) if block.size == 1 else slice(None)
        states = StatePrediction(
            predictor.probabilities[selection],
            supports=predictor.supports[selection],
            node_ids=predictor.ids[selection],
            rows=None if block.size == 1 else nodes,
        )
        if formulas is None:
            return states
        estimate = formulas.mean.take(nodes)
        for _, effect in self._iter_regressor_effects(block, formulas, nodes):
            estimate += effect
        if len(formulas.regressors):
            estimate = predictor.clip_estimates(estimate, nodes)
        return NumberPrediction(estimate, formulas.residual_variance[selection], states)

    def _iter_regressor_effects(
        self, block: Block, formulas: NodeRegressions, nodes: Ints
    ) -> Iterator[tuple[Attribute, Floats]]:
        """Yield each regressor with its (n,) coefficient * (value - node mean); 0 for a missing value."""
        for position, index in enumerate(formulas.regressors.tolist()):
            regressor = self.space.attributes[index]
            effect = (block.get_column(regressor) - formulas.means[nodes, position]) * formulas.coefficients[
                nodes, position
            ]
            effect[np.isnan(effect)] = 0
            yield regressor, effect

    def explain(self, block: Block, target: Attribute, states: Ints | None) -> Explanation:
        """Attribute each change along a case's path to the split input, as a probability or an amount."""
        predictor, fitted = self.get_predictor(target), self.trees[target.index]
        tree, formulas, nodes = fitted.tree, fitted.formulas, predictor.route(block)
        values = predictor.probabilities if formulas is None else formulas.mean[:, None]
        states = np.zeros(block.size, np.intp) if states is None else states
        effects = {} if formulas is None else dict(self._iter_regressor_effects(block, formulas, nodes))
        attributes = sorted({*predictor.router.inputs, *effects}, key=lambda attribute: attribute.index)
        indices = np.array([attribute.index for attribute in attributes], np.int64)
        columns = np.searchsorted(indices, tree.attribute)
        contributions, rows = np.zeros((block.size, len(attributes))), np.arange(block.size)
        for regressor, effect in effects.items():
            contributions[:, attributes.index(regressor)] = effect
        if effects:
            # Where a bound applies, the regressors share the distance to it in proportion to their effects.
            means, totals = values[nodes, 0], contributions.sum(axis=1)
            estimates = predictor.clip_estimates(means + totals, nodes)
            clipped = np.flatnonzero((estimates != means + totals) & (totals != 0))
            contributions[clipped] *= ((estimates - means)[clipped] / totals[clipped])[:, None]
        while len(active := np.flatnonzero(nodes)):
            rows, nodes = rows[active], nodes[active]
            parents, row_states = tree.parent[nodes], states[rows]
            contributions[rows, columns[parents]] += values[nodes, row_states] - values[parents, row_states]
            nodes = parents
        return Explanation(tuple(attributes), contributions, values[0, states])

    def export_target(self, target: Attribute, absent: frozenset[str]) -> DecisionNode:
        return export_tree(
            self.trees[target.index], self.get_predictor(target), self.space.attributes, absent
        )

    def is_in_node(self, block: Block, node_id: str) -> Mask:
        if node_id == "0":
            return np.ones(block.size, bool)
        target = self.space.attributes[int(node_id[1:9], 16)]
        predictor = self.get_predictor(target)
        in_subtree = self.trees[target.index].tree.get_subtree_mask(predictor.ids.index(node_id).as_py())
        return in_subtree.take(predictor.route(block))

    def build_content(self) -> Iterator[ContentNode]:
        yield ContentNode("0", NodeType.MODEL)
        names = [attribute.name for attribute in self.space.attributes]
        for target in self.space.targets:
            yield from self._iter_tree_content(target, names)

    def _iter_tree_content(self, target: Attribute, names: list[str]) -> Iterator[ContentNode]:
        predictor, fitted = self.get_predictor(target), self.trees[target.index]
        tree, formulas, ids = fitted.tree, fitted.formulas, predictor.ids.to_pylist()
        counts, probabilities = predictor.supports.tolist(), predictor.probabilities.tolist()
        sizes, parents, gains = list(map(sum, counts)), tree.parent.tolist(), tree.gain.tolist()
        root_type = NodeType.TREE if formulas is None else NodeType.REGRESSION_TREE
        for node, text in describe_nodes(tree, self.space.attributes):
            if formulas is None:
                rows = build_histogram_rows(target, counts[node], probabilities[node])
            else:
                formula = formulas.get_formula(node)
                rows = build_histogram_rows(
                    target, counts[node], probabilities[node], formula.mean, formula.variance
                )
                rows += build_formula_rows(formula, names)
                if bounds := predictor.get_bounds(node):
                    rows += [
                        DistributionRow(target.name, bounds[0], 0, 0, 0, ValueType.LOWER_BOUND),
                        DistributionRow(target.name, bounds[1], 0, 0, 0, ValueType.UPPER_BOUND),
                    ]
            yield ContentNode(
                ids[node],
                root_type
                if not node
                else NodeType.INTERIOR
                if tree.get_children(node)
                else NodeType.DISTRIBUTION,
                ids[parents[node]] if node else "0",
                attribute=target.name,
                caption=text.caption,
                description=text.description,
                rule=text.rule,
                marginal_rule=text.marginal_rule,
                probability=sizes[node] / sizes[0],
                marginal_probability=sizes[node] / sizes[max(parents[node], 0)],
                distribution=rows,
                support=sizes[node],
                column=target.column,
                score=gains[node] if node else max(gains),
                short_caption=text.caption,
            )
