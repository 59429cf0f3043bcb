"""A trained linear regression model."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dmxlite.algorithms.base import Model
from dmxlite.algorithms.common.distribution_rows import format_tree_id
from dmxlite.algorithms.common.export_ir import FeedForwardForm, build_formula_scores
from dmxlite.algorithms.common.predictions import (
    Explanation,
    NumberPrediction,
    StatePrediction,
    broadcast_row_indices,
)
from dmxlite.algorithms.common.regression import (
    Formula,
)
from dmxlite.algorithms.linear_regression.content import compute_presence_distribution, iter_content_nodes
from dmxlite.cases.attributes import Attribute
from dmxlite.cases.block import Block
from dmxlite.common.arrays import Floats, Ints, replace_nan_with_zero
from dmxlite.common.stored_schema import stored
from dmxlite.content.nodes import ContentNode


@stored("linear_regression.model", "space", "formulas")
@dataclass(frozen=True, eq=False)
class LinearRegression(Model):
    """`formulas` is keyed by the target's attribute index, and their `regressors` are attribute indices."""

    formulas: dict[int, Formula]

    def predict(self, block: Block, target: Attribute) -> NumberPrediction:
        formula = self.formulas[target.index]
        estimate = np.full(block.size, formula.mean)
        for _, contribution in self._iter_contributions(block, formula):
            estimate += contribution
        counts, probabilities = compute_presence_distribution(self.space, target)
        presence = StatePrediction(
            probabilities[None],
            supports=counts[None],
            node_ids=format_tree_id(target),
            rows=broadcast_row_indices(block.size),
        )
        return NumberPrediction(estimate, np.array([formula.residual_variance]), presence)

    def explain(self, block: Block, target: Attribute, states: Ints | None) -> Explanation:
        """Contributions are in the target's unit, relative to its mean."""
        formula = self.formulas[target.index]
        by_regressor = dict(self._iter_contributions(block, formula))
        contributions = np.array(list(by_regressor.values())).reshape(len(by_regressor), block.size).T
        return Explanation(tuple(by_regressor), contributions, np.full(block.size, formula.mean))

    def export_target(self, target: Attribute, absent: frozenset[str]) -> FeedForwardForm:
        formula = self.formulas[target.index]
        regressors = [self.space.attributes[index] for index in formula.regressors]
        estimate = build_formula_scores(formula.mean, regressors, formula.coefficients, formula.means, absent)
        return FeedForwardForm(
            estimate, np.ones(1, np.int64), compute_presence_distribution(self.space, target)[1][0]
        )

    def is_in_node(self, block: Block, node_id: str) -> np.ndarray:
        return np.ones(block.size, bool)

    def _iter_contributions(self, block: Block, formula: Formula) -> Iterator[tuple[Attribute, Floats]]:
        """Yield each regressor with coefficient * (value - mean), which is 0 for a missing value."""
        for index, coefficient, mean in zip(
            formula.regressors, formula.coefficients, formula.means, strict=True
        ):
            regressor = self.space.attributes[index]
            contribution = block.get_column(regressor) - mean
            contribution *= coefficient if block.has_attribute(regressor) else 0.0
            if np.isnan(contribution.max(initial=0)):
                replace_nan_with_zero(contribution, out=contribution)
            yield regressor, contribution

    def build_content(self) -> Iterator[ContentNode]:
        return iter_content_nodes(self.space, self.formulas)
