"""PredictAnomalyScore and PredictAnomalyExplanation."""

from collections.abc import Callable
from functools import partial

import pyarrow as pa

from dmxlite.algorithms.common.membership import SupportsAnomalyScores
from dmxlite.algorithms.common.predictions import Explanation
from dmxlite.cases.block import Block
from dmxlite.expressions.bound import BoundExpression
from dmxlite.expressions.calls import CallSite, FunctionCall, register_binder
from dmxlite.expressions.evaluate import compute_integer
from dmxlite.expressions.functions.explanation import EXPLANATION_SCHEMA, build_explanation_table
from dmxlite.expressions.predicting import get_prediction_batch, resolve_prediction_namespace
from dmxlite.expressions.scope import Scope


def _bind_anomalies(site: CallSite) -> Callable[[Scope], tuple[Explanation, Block, Scope]]:
    """Return a function that gives a batch's contributions, its block, and the scope that aligns them."""
    namespace, depth = resolve_prediction_namespace(site)
    model = namespace.predictor.model
    assert isinstance(model, SupportsAnomalyScores)

    def explain_batch(scope: Scope) -> tuple[Explanation, Block, Scope]:
        batch, ancestor = get_prediction_batch(scope, depth)
        return batch.memoize("$ANOMALY", partial(model.explain_anomalies, batch.block)), batch.block, ancestor

    return explain_batch


@register_binder(
    "PredictAnomalyScore()",
    "From 0 to 1, higher for a more unusual case.",
    0,
    0,
    optional=True,
    is_extension=True,
)
def _bind_anomaly_score(site: CallSite) -> BoundExpression:
    explain_batch = _bind_anomalies(site)

    def compute(scope: Scope) -> pa.Array:
        explanation, _, ancestor = explain_batch(scope)
        return pa.array(ancestor.align(explanation.contributions.sum(axis=1)))

    return FunctionCall(site.node, compute, reads_model=True, is_numeric=True)


@register_binder(
    "PredictAnomalyExplanation([n])",
    "The n inputs that add most to PredictAnomalyScore. Without n: all that add to it.",
    0,
    1,
    returns_table=True,
    optional=True,
    is_extension=True,
)
def _bind_anomaly_explanation(site: CallSite) -> BoundExpression:
    explain_batch, constants = _bind_anomalies(site), site.bind_constants(0)

    def compute(scope: Scope) -> pa.Array:
        explanation, block, ancestor = explain_batch(scope)
        count = len(explanation.attributes)
        if constants:
            count = compute_integer(constants[0], scope.variables, "the number of inputs")
        return ancestor.align(build_explanation_table(explanation, block, count))

    return FunctionCall(site.node, compute, reads_model=True, schema=EXPLANATION_SCHEMA)
