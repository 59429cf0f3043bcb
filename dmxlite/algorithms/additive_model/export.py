"""Converts one target's score tables to the export IR."""

from collections.abc import Sequence

import numpy as np

from dmxlite.algorithms.additive_model.terms import Axis, ScoreTables, get_shape
from dmxlite.algorithms.common.export_ir import AdditiveScores, BinnedInput, FeedForwardForm, TableTerm
from dmxlite.cases.attributes import Attribute


def export_tables(
    tables: ScoreTables, attributes: Sequence[Attribute], absent: frozenset[str], missing: float
) -> FeedForwardForm:
    """Return the IR, with each axis of an `absent` column fixed at its Missing bin."""
    order = np.argsort(tables.states) if len(tables.states) else np.zeros(1, np.intp)
    biases, terms = tables.expand_logits(tables.intercepts)[order], []
    for term in tables.terms:
        amounts = tables.expand_logits(term.scores)[:, order].reshape(*get_shape(term.axes), -1)
        is_absent = [attributes[axis.attribute].column in absent for axis in term.axes]
        amounts = amounts[tuple(0 if is_fixed else slice(None) for is_fixed in is_absent)]
        inputs = tuple(
            _build_input(attributes[axis.attribute], axis, tables)
            for axis, is_fixed in zip(term.axes, is_absent, strict=True)
            if not is_fixed
        )
        if inputs:
            terms.append(TableTerm(inputs, amounts))
        else:
            biases += amounts
    return FeedForwardForm(AdditiveScores(biases, tuple(terms)), np.sort(tables.states), missing)


def _build_input(attribute: Attribute, axis: Axis, tables: ScoreTables) -> BinnedInput:
    if attribute.is_continuous:
        return BinnedInput(attribute, edges=tuple(tables.edges[attribute.index][axis.edge_indices].tolist()))
    return BinnedInput(attribute, state_bins=tuple(axis.groups.tolist()))
