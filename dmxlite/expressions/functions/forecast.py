"""PredictTimeSeries and Lag."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.common.forecasts import SupportsForecasting, get_column_label, get_time_attribute
from dmxlite.common.arrays import nest
from dmxlite.common.columns import DataType, find_column
from dmxlite.common.conversions import from_numbers
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import quote_name
from dmxlite.expressions.bound import BoundExpression
from dmxlite.expressions.calls import (
    CallSite,
    FunctionCall,
    Usage,
    register_binder,
)
from dmxlite.expressions.evaluate import (
    compute_constant,
    evaluate,
)
from dmxlite.expressions.forecasting import ForecastNamespace, get_forecast_batch
from dmxlite.expressions.functions.predict import NODE_ID, STDEV, VARIANCE
from dmxlite.expressions.functions.quantiles import MAXIMUM, MEAN, MINIMUM, SKEWNESS
from dmxlite.expressions.model_rowsets import STRUCTURE_PREFIX, CasesNamespace
from dmxlite.expressions.predicting import (
    resolve_prediction_namespace,
)
from dmxlite.expressions.schema import create_schema, to_arrow_fields
from dmxlite.expressions.scope import Scope, Variables

TIME = "$TIME"

_EXTEND, _REPLACE = "EXTEND_MODEL_CASES", "REPLACE_MODEL_CASES"


@register_binder(
    f"PredictTimeSeries(column | table [, n | , first, last] [, {_EXTEND} | {_REPLACE}])",
    "The next n steps of each series, or a range of them; negative steps are historic forecasts.",
    1,
    None,
    returns_table=True,
    optional=True,
)
def _bind_time_series(site: CallSite) -> BoundExpression:
    namespace, depth = resolve_prediction_namespace(site)
    assert isinstance(namespace, ForecastNamespace)
    targets, has_new_cases, usage = (
        namespace.resolve_attributes(site),
        namespace.source is not None,
        site.usage,
    )
    if flag := site.pop_flag(("INCLUDE_STATISTICS", "INCLUDE_NODE_ID")):
        raise ProgrammingError(
            f"PredictTimeSeries does not take {flag}",
            site.node.span,
            "write (SELECT $TIME, c, PredictStdev(c), PredictNodeId(c) FROM PredictTimeSeries(c, n))",
        )
    mode = site.pop_flag((_EXTEND, _REPLACE))
    if mode and not has_new_cases:
        raise ProgrammingError(
            f"{mode} needs new cases", site.node.span, "supply them with a PREDICTION JOIN"
        )
    site.check_argument_count(3)
    steps, time = site.bind_constants(1), get_time_attribute(namespace.predictor.model.space)
    schema = create_schema(TIME)
    for name in map(get_column_label, targets):
        schema += create_schema(name)
        schema += create_schema(
            *(
                f"{statistic}:{name}"
                for statistic in (VARIANCE, STDEV, NODE_ID, MEAN, SKEWNESS, MINIMUM, MAXIMUM)
            ),
            is_hidden=True,
        )
    # In a select over the result, the time key's name is an alias of $TIME.
    schema += create_schema(get_column_label(time), is_hidden=True)
    fields = to_arrow_fields(schema)

    def compute(scope: Scope) -> pa.Array:
        batch, ancestor = get_forecast_batch(scope, depth)
        first, last = _compute_step_range(steps, scope.variables, usage)
        if first < 0 and has_new_cases:
            raise ProgrammingError(
                "a PREDICTION JOIN has no historic steps", steps[0].span, "start at 1, or drop the join"
            )
        forecasts = batch.forecast_steps(first, last, mode == _REPLACE)
        batch.check_regressors(forecasts[targets[0].index], ancestor)
        times = forecasts[targets[0].index].times
        columns: list[pa.Array] = [time.decode(times.ravel())]
        for target in targets:
            forecast = forecasts[target.index]
            variance = forecast.variance.ravel()
            columns.append(target.decode(forecast.mean.ravel()))
            columns += [from_numbers(values, DataType.DOUBLE) for values in (variance, np.sqrt(variance))]
            columns.append(forecast.node_ids)
            low, high = forecast.bounds
            shape = (forecast.mean, forecast.skewness, low.repeat(times.shape[1]), np.full(times.size, high))
            columns += [from_numbers(values.ravel(), DataType.DOUBLE) for values in shape]
        return ancestor.align(
            nest(np.arange(batch.size + 1) * times.shape[1], [*columns, columns[0]], fields)
        )

    return FunctionCall(site.node, compute, reads_model=True, schema=schema)


def _compute_step_range(
    arguments: Sequence[BoundExpression], variables: Variables, usage: Usage
) -> tuple[int, int]:
    """Return the first and last step, inclusive."""
    steps = [compute_constant(argument, variables, DataType.LONG) for argument in arguments] or [1]
    if not steps[0] or None in steps:
        raise usage.create_error("has no step 0 or NULL; the first forecast is step 1", arguments[0])
    if len(steps) == 1:
        return (1, steps[0]) if steps[0] > 0 else (steps[0], -1)
    if steps[1] < steps[0]:
        raise usage.create_error("cannot end before it starts", arguments[1])
    return steps[0], steps[1]


@register_binder(
    "Lag()",
    "In a time series model's CASES: how many slices the case lies before the last.",
    0,
    0,
    optional=True,
)
def _bind_lag(site: CallSite) -> BoundExpression:
    if (resolved := site.scope.find_namespace(CasesNamespace)) is None:
        raise ProgrammingError("Lag needs a query on the CASES of a time series model")
    predictor = resolved[0].predictor
    predictor.check_function(site)
    model, time = predictor.model, get_time_attribute(predictor.model.space)
    assert isinstance(model, SupportsForecasting)
    column = find_column(predictor.columns.values(), time.column)
    assert column is not None
    key = column.key if column.is_table else column
    if (times := site.scope.bind_exact_column(STRUCTURE_PREFIX + key.source, site.node)) is None:
        raise ProgrammingError(
            "the time key is nested, so Lag belongs in a nested select",
            hint=f"write (SELECT * FROM {quote_name(column.name)} WHERE Lag() < 12)",
        )

    def compute(scope: Scope) -> pa.Array:
        numbers = time.codec.encode(evaluate(times, scope)).astype(np.float64)
        lags = model.compute_lags(np.nan_to_num(numbers))
        return from_numbers(np.where(np.isnan(numbers), np.nan, lags), DataType.LONG)

    return FunctionCall(site.node, compute, operands=(times,))
