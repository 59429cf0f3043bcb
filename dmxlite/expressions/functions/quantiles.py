"""PredictQuantile."""

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.common.predictions import NumberPrediction
from dmxlite.algorithms.common.quantiles import compute_quantiles
from dmxlite.common.arrays import Floats
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import from_numbers, to_numbers
from dmxlite.common.errors import DataError
from dmxlite.common.time_zones import get_time_zone, localize
from dmxlite.expressions.bound import BoundExpression
from dmxlite.expressions.calls import CallSite, FunctionCall, register_binder
from dmxlite.expressions.evaluate import evaluate, evaluate_as
from dmxlite.expressions.forecasting import ForecastBatch
from dmxlite.expressions.functions.predict import VARIANCE, bind_target
from dmxlite.expressions.predicting import bind_stored_statistic
from dmxlite.expressions.scope import Scope

# The hidden columns of a forecast's table that complete its distribution. A NULL bound is no bound.
MEAN, SKEWNESS, MINIMUM, MAXIMUM = "$MEAN", "$SKEWNESS", "$MINIMUM", "$MAXIMUM"


@register_binder(
    "PredictQuantile(column, p)",
    "The value that a continuous column stays below with probability p, for prediction intervals.",
    2,
    2,
)
def _bind_quantile(site: CallSite) -> BoundExpression:
    probability = site.bind_argument(1)
    if variance := bind_stored_statistic(site, VARIANCE, 2):
        return _bind_stored_quantile(site, probability, variance)
    target = bind_target(site, 2)
    if not target.attribute.is_continuous:
        raise site.usage.create_error("needs a continuous column", site.arguments[0])

    def compute(scope: Scope) -> pa.Array:
        probabilities, result = _evaluate_probabilities(probability, scope), target.predict(scope)
        assert isinstance(result.prediction, NumberPrediction)
        mean, variances = (
            result.scope.align(result.prediction.mean),
            result.expand_to_rows(result.prediction.variance),
        )
        shape: tuple[Floats | float, ...] = ()
        if isinstance(result.batch, ForecastBatch):
            forecast = result.batch.forecast_steps(1, 1)[result.target.index]
            low, high = forecast.bounds
            shape = result.scope.align(forecast.skewness[:, 0]), result.scope.align(low), high
        quantiles = compute_quantiles(probabilities, mean, variances, *shape)
        is_date = result.target.type is DataType.DATE
        return result.target.decode(quantiles) if is_date else from_numbers(quantiles, DataType.DOUBLE)

    return FunctionCall(site.node, compute, reads_model=True, operands=(probability,))


def _bind_stored_quantile(
    site: CallSite, probability: BoundExpression, variance: BoundExpression
) -> BoundExpression:
    """Bind a call in a select over a function's table, whose columns hold the distribution."""
    mean = bind_stored_statistic(site, MEAN, 2) or site.bind_argument(0)
    shape = [
        column for name in (SKEWNESS, MINIMUM, MAXIMUM) if (column := bind_stored_statistic(site, name, 2))
    ]
    estimate = site.bind_argument(0)

    def compute(scope: Scope) -> pa.Array:
        moments = [
            to_numbers(evaluate_as(column, scope, DataType.DOUBLE)) for column in (mean, variance, *shape)
        ]
        for index, default in enumerate((0, -np.inf, np.inf)[: len(shape)], 2):
            moments[index] = np.where(np.isnan(moments[index]), default, moments[index])
        quantiles = compute_quantiles(_evaluate_probabilities(probability, scope), *moments)
        estimate_type = evaluate(estimate, scope).type
        if pa.types.is_timestamp(estimate_type):
            return localize(from_numbers(quantiles, DataType.DATE), get_time_zone(estimate_type))
        return from_numbers(quantiles, DataType.DOUBLE)

    return FunctionCall(site.node, compute, operands=(probability, estimate, mean, variance, *shape))


def _evaluate_probabilities(argument: BoundExpression, scope: Scope) -> Floats:
    probabilities = to_numbers(evaluate_as(argument, scope, DataType.DOUBLE))
    if (is_invalid := (probabilities <= 0) | (probabilities >= 1)).any():
        raise DataError(
            f"p must be above 0 and below 1, got {probabilities[is_invalid][0]:g}",
            argument.span,
            "a 95% interval runs from p = 0.025 to p = 0.975",
        )
    return probabilities
