"""The procedures that test one model: Evaluate, the lift table and the classification matrix."""

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.base import Model
from dmxlite.cases.attributes import Attribute
from dmxlite.common.columns import has_time_key
from dmxlite.common.conversions import TEXT
from dmxlite.common.identifiers import quote_name, quote_string
from dmxlite.evaluation.classification import compute_confusion_matrix, compute_lift
from dmxlite.evaluation.evaluation_data import (
    EvaluationBatch,
    mark_trained_states,
)
from dmxlite.evaluation.summary import choose_positive_state, compute_measures
from dmxlite.executor.procedures import Invocation, procedure, targets
from dmxlite.executor.procedures.forecasts import evaluate_forecasts
from dmxlite.executor.procedures.labeled_cases import select_test_batches
from dmxlite.runtime.blocks import Blocks

_UNSEEN = "(unseen)"


@procedure(
    "Evaluate(model [, 'target' [, state [, threshold]]]) [FROM source]",
    "Accuracy, AUC, log loss, precision and recall, or RMSE, MAE and R2, on the source or else the holdout.",
    1,
    4,
    is_extension=True,
    takes_source=True,
)
def _evaluate(call: Invocation) -> pa.RecordBatch:
    model, predictor, diagnostics = call.resolve_model(), call.load_predictor(), call.context.diagnostics
    if has_time_key(model.columns):
        return evaluate_forecasts(call)
    trained_model = predictor.model
    target = targets.resolve_target(call, model, trained_model.space, 1)
    state = targets.resolve_state(call, target, 2)
    if state is None:
        state = choose_positive_state(trained_model, target)
    if state is None and call.evaluate_argument(3) is not None:
        raise call.create_error("takes a threshold only with a state, or for a target with two", 3)
    threshold = targets.evaluate_threshold(call, 3, 0.5)
    batches = select_test_batches(call, 0, target)
    if state is not None and call.evaluate_argument(2) is None:
        diagnostics.add_notice(
            f"positive means {quote_name(target.name)} = {quote_string(target.labels[state])}"
        )
    names, values, _ = zip(*compute_measures(trained_model, target, batches, state, threshold), strict=True)
    return pa.record_batch([pa.array(names, TEXT), pa.array(values, pa.float64())], ["Measure", "Value"])


def _bind_classification(call: Invocation) -> tuple[Model, Attribute, Blocks[EvaluationBatch]]:
    model, trained_model = call.resolve_model(), call.load_predictor().model
    target = targets.resolve_target(call, model, trained_model.space, 2)
    targets.require_discrete_target(call, target)
    return (
        trained_model,
        target,
        select_test_batches(call, 0, target, targets.evaluate_data_set(call, 1)),
    )


@procedure(
    "SystemGetLiftTable(model, set, 'target' [, state]) [FROM source]",
    "Per percentile of the cases, most probable first: the percentage of the state's cases reached.",
    2,
    4,
    takes_source=True,
)
def _get_lift_table(call: Invocation) -> pa.RecordBatch:
    trained_model, target, batches = _bind_classification(call)
    cumulative_gains, probability, cases, positive_count = compute_lift(
        trained_model, target, batches, targets.resolve_state(call, target, 3)
    )
    return pa.record_batch(
        {
            "Percentile": np.arange(len(cumulative_gains)),
            "Value": cumulative_gains,
            "TotalCases": np.full(len(cumulative_gains), cases),
            "TotalAttributeValueCases": np.full(len(cumulative_gains), positive_count),
            "Probability": probability,
        }
    )


@procedure(
    "SystemGetClassificationMatrix(model, set, 'target') [FROM source]",
    "The number of cases for each pair of predicted and actual state.",
    2,
    3,
    takes_source=True,
)
def _get_classification_matrix(call: Invocation) -> pa.RecordBatch:
    trained_model, target, batches = _bind_classification(call)
    counts, is_trained_state = (
        compute_confusion_matrix(trained_model, target, batches),
        mark_trained_states(trained_model.space, target),
    )
    is_listed = np.outer(is_trained_state[:-1] | counts.any(axis=1), is_trained_state | counts.any(axis=0))
    predicted, actual = np.nonzero(is_listed)
    labels = pa.array([*target.labels, _UNSEEN], TEXT)
    return pa.record_batch(
        {
            "PredictedValue": labels.take(predicted),
            "ActualValue": labels.take(actual),
            "Count": counts[is_listed],
        }
    )
