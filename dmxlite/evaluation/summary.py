"""Selects the metrics that Evaluate reports for each kind of target."""

import numpy as np

from dmxlite.algorithms.base import Model
from dmxlite.cases.attributes import Attribute, AttributeKind
from dmxlite.evaluation.classification import compute_binary_measures, compute_multiclass_measures
from dmxlite.evaluation.evaluation_data import EvaluationBatch, mark_trained_states
from dmxlite.evaluation.measures import Measure
from dmxlite.evaluation.regression import compute_regression_errors
from dmxlite.runtime.blocks import Blocks


def choose_positive_state(model: Model, target: Attribute) -> int | None:
    """Return the minority class of a binary target, or the greater value on a tie; None if not binary."""
    trained_states = np.flatnonzero(mark_trained_states(model.space, target)).tolist()
    if target.is_continuous or len(trained_states) != 2:
        return None
    counts = model.space.marginals.get_counts(target)
    if target.kind is AttributeKind.DISCRETE:
        trained_states.sort(key=lambda code: target.values[code].as_py())
    return int(min(reversed(trained_states), key=lambda code: counts[code]))


def compute_measures(
    model: Model,
    target: Attribute,
    batches: Blocks[EvaluationBatch],
    state: int | None,
    threshold: float = 0.5,
) -> list[Measure]:
    """Evaluate `model` on `batches`, which must not be empty. `state` is the positive class, if any."""
    if target.is_continuous:
        return compute_regression_errors(model, target, batches).to_measures()
    if state is None:
        return compute_multiclass_measures(model, target, batches)
    return compute_binary_measures(model, target, batches, state, threshold)
