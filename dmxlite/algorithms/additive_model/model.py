"""A trained additive model."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dmxlite.algorithms.additive_model.content import format_target_id, iter_content_nodes
from dmxlite.algorithms.additive_model.export import export_tables
from dmxlite.algorithms.additive_model.terms import ScoreTables, Term, compute_cells, encode_bins
from dmxlite.algorithms.base import Model
from dmxlite.algorithms.common.export_ir import FeedForwardForm
from dmxlite.algorithms.common.predictions import (
    Explanation,
    NumberPrediction,
    Prediction,
    StatePrediction,
    broadcast_row_indices,
)
from dmxlite.cases.attributes import Attribute, AttributeKind
from dmxlite.cases.block import Block
from dmxlite.common.arrays import Floats, Ints
from dmxlite.common.stored_schema import stored
from dmxlite.content.nodes import ContentNode


@stored("additive_model.model", "space", "tables")
@dataclass(frozen=True, eq=False)
class AdditiveModel(Model):
    """`tables` is keyed by the target's attribute index."""

    tables: dict[int, ScoreTables]

    def build_content(self) -> Iterator[ContentNode]:
        return iter_content_nodes(self.space, self.tables)

    def predict(self, block: Block, target: Attribute) -> Prediction:
        tables, missing = self.tables[target.index], self._compute_missing_probability(target)
        case_count, node_id = self.space.case_count, format_target_id(target)
        outputs = np.tile(tables.intercepts, (block.size, 1))
        for term, cells in self._iter_cells(block, tables):
            outputs += term.scores.take(cells, axis=0)
        if target.is_continuous:
            rows = broadcast_row_indices(block.size)
            presence = StatePrediction(np.array([[missing, 1 - missing]]), case_count, None, node_id, rows)
            return NumberPrediction(outputs[:, 0], np.array([tables.residual_variance]), presence)
        logits = np.ascontiguousarray(tables.expand_logits(outputs).T)
        weights = np.exp(logits - logits.max(axis=0))
        probabilities = np.zeros((target.state_count, block.size))
        probabilities[0] = missing
        probabilities[tables.states] = weights * ((1 - missing) / weights.sum(axis=0))
        return StatePrediction(probabilities.T, case_count, node_ids=node_id)

    def explain(self, block: Block, target: Attribute, states: Ints | None) -> Explanation:
        """Return contributions in a continuous target's unit, or to ln P(state) - mean ln P(other state).

        Each input of a pair receives half of the pair's score. A state without training cases has none.
        """
        tables = self.tables[target.index]
        contrasts = _build_contrasts(tables, target)
        codes = broadcast_row_indices(block.size) if states is None else states
        case_contrasts, indices = contrasts[codes], tables.input_indices
        contributions = np.zeros((len(indices), block.size))
        for term, cells in self._iter_cells(block, tables):
            amounts = np.einsum("ck,ck->c", term.scores.take(cells, axis=0), case_contrasts) / len(term.axes)
            for axis in term.axes:
                contributions[indices.index(axis.attribute)] += amounts
        inputs = tuple(self.space.attributes[index] for index in indices)
        return Explanation(inputs, contributions.T, case_contrasts @ tables.intercepts)

    def export_target(self, target: Attribute, absent: frozenset[str]) -> FeedForwardForm:
        missing = self._compute_missing_probability(target)
        return export_tables(self.tables[target.index], self.space.attributes, absent, missing)

    def _iter_cells(self, block: Block, tables: ScoreTables) -> Iterator[tuple[Term, Ints]]:
        bins = encode_bins(
            block, [self.space.attributes[index] for index in tables.input_indices], tables.edges
        )
        return ((term, compute_cells(term.axes, bins)) for term in tables.terms)

    def _compute_missing_probability(self, target: Attribute) -> float:
        """Return the fraction of training cases without a target value, or 0 where Missing is a class."""
        if target.kind is AttributeKind.EXISTENCE:
            return 0.0
        return float(self.space.marginals.get_counts(target)[0] / self.space.case_count)


def _build_contrasts(tables: ScoreTables, target: Attribute) -> Floats:
    """Return per state code the (n_outputs,) weights that give its logit minus the mean of the others."""
    if target.is_continuous:
        return np.ones((1, 1))
    logits, state_count = tables.expand_logits(np.eye(len(tables.intercepts))).T, len(tables.states)
    contrasts = np.zeros((target.state_count, len(tables.intercepts)))
    contrasts[tables.states] = (logits * state_count - logits.sum(axis=0)) / max(state_count - 1, 1)
    return contrasts
