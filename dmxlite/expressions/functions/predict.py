"""The scalar Predict* and Range* functions and PredictHistogram: views of one distribution per case."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.common.predictions import (
    NumberPrediction,
    Prediction,
    StatePrediction,
    apply_tie_break,
    compute_adjustment_factors,
    expand_to_cases,
)
from dmxlite.cases.attributes import Attribute, AttributeKind
from dmxlite.cases.codecs import BucketCodec, StateCodec
from dmxlite.common.arrays import Floats, Ints, decode_dictionaries, nest
from dmxlite.common.columns import ContentType, DataType, has_time_key
from dmxlite.common.conversions import TEXT, from_numbers
from dmxlite.common.time_zones import convert_in_zone, localize
from dmxlite.expressions.bound import BoundExpression, Constant, Parameter
from dmxlite.expressions.calls import (
    CallSite,
    FunctionBinder,
    FunctionCall,
    register_binder,
)
from dmxlite.expressions.evaluate import (
    evaluate,
    evaluate_as,
    repeat_value,
)
from dmxlite.expressions.predicting import (
    PredictionBatch,
    bind_stored_statistic,
    get_prediction_batch,
    resolve_prediction_namespace,
)
from dmxlite.expressions.schema import create_schema, to_arrow_fields
from dmxlite.expressions.scope import Scope
from dmxlite.expressions.states import find_state
from dmxlite.syntax import nodes as n

SUPPORT, PROBABILITY, ADJUSTED = "$SUPPORT", "$PROBABILITY", "$ADJUSTEDPROBABILITY"
VARIANCE, STDEV, NODE_ID = "$VARIANCE", "$STDEV", "$NODEID"
RANGES = ("$RANGEMIN", "$RANGEMID", "$RANGEMAX")

# The binder of PredictHistogram(f()), by the lower-case name of f. The module that defines f adds it.
HISTOGRAM_BINDERS: dict[str, FunctionBinder] = {}

_NULL_FLAGS = ("EXCLUDE_NULL", "INCLUDE_NULL")
_TABLE_FUNCTIONS = {
    ContentType.KEY: "PredictAssociation",
    ContentType.KEY_SEQUENCE: "PredictSequence",
    ContentType.KEY_TIME: "PredictTimeSeries",
}


class TargetPrediction(NamedTuple):
    """The predicted distribution of one target. Cases may share a distribution, so there can be fewer."""

    batch: PredictionBatch
    scope: Scope
    target: Attribute
    prediction: Prediction
    include_missing: bool

    @property
    def states(self) -> StatePrediction:
        return self.prediction.presence if isinstance(self.prediction, NumberPrediction) else self.prediction

    def expand_to_rows(self, values: np.ndarray) -> np.ndarray:
        """Return `values`, shape (n_distributions,), for each row of the scope."""
        aligned: np.ndarray = self.scope.align(expand_to_cases(self.states, values))
        return aligned

    def find_best_states(self) -> Ints:
        """Return each distribution's mode. Missing competes where only existence is modelled."""
        return self.states.find_most_probable(
            self.include_missing or self.target.kind is AttributeKind.EXISTENCE
        )

    def compute_ranges(self) -> list[pa.Array]:
        bounds = self.batch.model.space.marginals.get_bounds([self.target])
        return list(map(self.localize, compute_state_ranges(self.target, bounds)))

    def localize(self, values: pa.Array) -> pa.Array:
        """Return the target's `values` in the time zone that it was trained in, if any."""
        return localize(values, self.target.time_zone)

    def compute_statistic(self, name: str, distribution_indices: Ints, states: Ints) -> Floats:
        """Return the support, probability or adjusted probability of each (distribution, state) pair."""
        prediction = self.states
        precomputed = {SUPPORT: prediction.supports, ADJUSTED: prediction.adjusted}.get(name)
        if precomputed is not None:
            return precomputed[distribution_indices, states]
        probability: Floats = prediction.probabilities[distribution_indices, states]
        np.minimum(probability, 1, out=probability)  # rounding can push a sum above 1
        if name == ADJUSTED:
            space = self.batch.model.space
            factors = compute_adjustment_factors(space.marginals.get_counts(self.target), space.case_count)
            return probability * factors[states]
        return probability * prediction.cases if name == SUPPORT else probability


class BoundTarget(NamedTuple):
    """A scalar column of the model whose prediction query is `depth` scopes outward."""

    attribute: Attribute
    depth: int
    include_missing: bool

    def predict(self, scope: Scope) -> TargetPrediction:
        batch, ancestor = get_prediction_batch(scope, self.depth)
        prediction = batch.predict_target(self.attribute)
        batch.check_prediction(self.attribute, ancestor)
        return TargetPrediction(batch, ancestor, self.attribute, prediction, self.include_missing)


def bind_target(site: CallSite, max_arguments: int) -> BoundTarget:
    """Bind the first argument and the NULL flags. At most `max_arguments` may remain."""
    namespace, depth = resolve_prediction_namespace(site)
    column = namespace.resolve_target(site)
    if column.is_table:
        raise site.usage.create_error("needs a column that is not a table", site.arguments[0])
    include_missing = site.pop_flag(_NULL_FLAGS) == "INCLUDE_NULL"
    if isinstance(inner_call := site.arguments[0], n.Function):
        include_missing |= (
            CallSite(site.definition, inner_call, site.scope).pop_flag(_NULL_FLAGS) == "INCLUDE_NULL"
        )
    site.check_argument_count(max_arguments)
    (attribute,) = namespace.predictor.get_attributes(column)
    return BoundTarget(attribute, depth, include_missing)


def compute_predicted_values(
    target: Attribute, prediction: Prediction, include_missing: bool = False
) -> pa.Array:
    """Return each case's most probable value, or its mean for a continuous target."""
    if isinstance(prediction, StatePrediction):
        best = prediction.find_most_probable(include_missing or target.kind is AttributeKind.EXISTENCE)
        return target.values.take(expand_to_cases(prediction, best))
    estimate = prediction.mean
    if include_missing:
        estimate = np.where(
            expand_to_cases(prediction.presence, prediction.presence.find_most_probable(True)) > 0,
            estimate,
            np.nan,
        )
    return from_numbers(estimate, target.type)


@register_binder(
    "Predict(column [, INCLUDE_NULL])",
    "The most probable state, the estimate, or a bucket's midpoint. A table gives its own prediction.",
    1,
    None,
)
def _bind_predict(site: CallSite) -> BoundExpression:
    namespace, _ = resolve_prediction_namespace(site)
    first = site.arguments[0]
    if (
        isinstance(first, n.Reference)
        and len(site) == 1
        and site.scope.bind_exact_column(f"{PROBABILITY}:{first.path[-1].text}", first)
    ):
        return site.bind_argument(0)  # a column of a predicted table already holds its prediction
    column = namespace.resolve_target(site)
    is_series = has_time_key(namespace.predictor.columns.values())
    if column.is_table or is_series:
        name = _TABLE_FUNCTIONS[ContentType.KEY_TIME if is_series else column.key.content]
        return _redirect_call(site, name, site.node.arguments)
    return FunctionCall(site.node, partial(_compute_prediction, bind_target(site, 1)), reads_model=True)


def _compute_prediction(target: BoundTarget, scope: Scope) -> pa.Array:
    result = target.predict(scope)
    values = compute_predicted_values(result.target, result.prediction, result.include_missing)
    return result.scope.align(result.localize(values))


def _redirect_call(site: CallSite, name: str, arguments: tuple[n.Expression, ...]) -> BoundExpression:
    return site.scope.bind(
        replace(site.node, name=n.Name(site.node.span, name, name.lower()), arguments=arguments)
    )


def encode_states(argument: BoundExpression, target: Attribute, scope: Scope) -> Ints:
    """Return the code of the state that `argument` names in each row; -1 for an unknown state.

    A constant or a parameter that names no state is an error.
    """
    if (
        isinstance(argument, Constant | Parameter)
        and (value := argument.get_value(scope.variables)) is not None
    ):
        return np.full(scope.size, find_state(target, value, argument.span), np.intp)
    values = evaluate(argument, scope)
    if target.kind is AttributeKind.EXISTENCE or target.is_continuous:
        is_present = np.asarray(values.is_valid())
        if target.kind is AttributeKind.EXISTENCE and values.type == TEXT:
            is_present = is_present & (StateCodec(DataType.TEXT, pa.array(["Missing"])).encode(values) != 1)
        return is_present.astype(np.intp)
    if isinstance(target.codec, BucketCodec) and values.type == TEXT:  # a bucket may be named by its label
        label_codes = StateCodec(DataType.TEXT, pa.array(target.labels[1:], TEXT)).encode(values)
        if (label_codes < target.state_count).all():
            return label_codes.astype(np.intp)
    codes = target.codec.encode(
        convert_in_zone(values, target.type, target.time_zone)
        if target.time_zone
        else decode_dictionaries(evaluate_as(argument, scope, target.type))
    ).astype(np.intp)
    return np.where(codes < target.state_count, codes, -1)


def _bind_state_statistic(statistic: str, site: CallSite) -> BoundExpression:
    first = site.arguments[0]
    if statistic == PROBABILITY and isinstance(first, n.Function) and first.name.key == "cluster":
        return _redirect_call(site, "ClusterProbability", site.node.arguments[1:])
    if stored := bind_stored_statistic(site, statistic):
        return stored
    target = bind_target(site, 2)
    operands = tuple(map(site.scope.bind, site.arguments[1:]))

    def compute(scope: Scope) -> pa.Array:
        result = target.predict(scope)
        indices = np.arange(len(result.states.probabilities))
        if not operands:
            return pa.array(
                result.expand_to_rows(result.compute_statistic(statistic, indices, result.find_best_states()))
            )
        codes = encode_states(operands[0], result.target, scope)
        values = result.compute_statistic(statistic, result.expand_to_rows(indices), np.maximum(codes, 0))
        return pa.array(values, mask=codes < 0)

    return FunctionCall(site.node, compute, reads_model=True, is_numeric=True, operands=operands)


for _name, _statistic, _summary in (
    ("PredictProbability", PROBABILITY, "The probability of a state, by default the predicted one."),
    ("PredictSupport", SUPPORT, "The number of training cases behind a state's probability."),
    (
        "PredictAdjustedProbability",
        ADJUSTED,
        "A state's probability, lowered the more common it was in training.",
    ),
):
    register_binder(f"{_name}(column [, state | INCLUDE_NULL])", _summary, 1, 3)(
        partial(_bind_state_statistic, _statistic)
    )


def _bind_dispersion(statistic: str, site: CallSite) -> BoundExpression:
    if stored := bind_stored_statistic(site, statistic):
        return stored
    target = bind_target(site, 1)

    def compute(scope: Scope) -> pa.Array:
        result = target.predict(scope)
        if not isinstance(result.prediction, NumberPrediction):
            return pa.array(np.zeros(scope.size))
        variance = result.prediction.variance
        return from_numbers(
            result.expand_to_rows(np.sqrt(variance) if statistic == STDEV else variance), DataType.DOUBLE
        )

    return FunctionCall(site.node, compute, reads_model=True, is_numeric=True)


register_binder("PredictVariance(column)", "The variance around an estimate; 0 for a discrete column.", 1, 2)(
    partial(_bind_dispersion, VARIANCE)
)
register_binder("PredictStdev(column)", "The root of PredictVariance.", 1, 2, aliases=("PredictStddev",))(
    partial(_bind_dispersion, STDEV)
)


@register_binder(
    "PredictNodeId(column)", "The NODE_UNIQUE_NAME of the node that decides.", 1, 1, optional=True
)
def _bind_node_id(site: CallSite) -> BoundExpression:
    return bind_stored_statistic(site, NODE_ID) or FunctionCall(
        site.node, partial(_compute_node_ids, bind_target(site, 1)), reads_model=True
    )


def _compute_node_ids(target: BoundTarget, scope: Scope) -> pa.Array:
    result = target.predict(scope)
    node_ids = result.states.node_ids
    if node_ids is None or isinstance(node_ids, str):
        return repeat_value(node_ids, scope.size).cast(TEXT)
    return node_ids.take(result.expand_to_rows(np.arange(len(node_ids))))


@register_binder(
    "PredictHistogram(column | Cluster())",
    "Every state with its statistics, most probable first; Missing is the NULL row.",
    1,
    2,
    returns_table=True,
    optional=True,
)
def _bind_histogram(site: CallSite) -> BoundExpression:
    argument = site.arguments[0]
    if isinstance(argument, n.Function) and argument.name.key in HISTOGRAM_BINDERS:
        return HISTOGRAM_BINDERS[argument.name.key](site)
    target = bind_target(site, 1)
    schema = create_schema(target.attribute.name, SUPPORT, PROBABILITY, ADJUSTED, VARIANCE, STDEV)
    if target.attribute.kind is AttributeKind.DISCRETIZED:
        schema += create_schema(*RANGES, is_hidden=True)
    kernel = partial(_compute_histogram, target, to_arrow_fields(schema))
    return FunctionCall(site.node, kernel, reads_model=True, schema=schema)


def _compute_histogram(bound_target: BoundTarget, fields: list[str | pa.Field], scope: Scope) -> pa.Array:
    result = bound_target.predict(scope)
    target, state_count = result.target, result.target.state_count
    indices = result.expand_to_rows(np.arange(len(result.states.probabilities)))
    # Missing sorts last among ties, and always last for a continuous target.
    order = np.roll(np.arange(state_count), -1)
    keys = apply_tie_break(result.states.probabilities[:, order]) * (not target.is_continuous)
    ranked_states = order[np.argsort(-keys, axis=1, kind="stable")]
    states, indices = ranked_states[indices].ravel(), np.repeat(indices, state_count)
    variance = np.zeros(len(states))
    if isinstance(result.prediction, NumberPrediction):
        variance = result.prediction.variance[indices] * states
        estimates = np.repeat(result.scope.align(result.prediction.mean), state_count)
        values = from_numbers(np.where(states > 0, estimates, np.nan), target.type)
    else:
        values = target.values.take(states)
    statistics = [
        result.compute_statistic(name, indices, states) for name in (SUPPORT, PROBABILITY, ADJUSTED)
    ]
    columns = [result.localize(values), *map(pa.array, (*statistics, variance, np.sqrt(variance)))]
    if target.kind is AttributeKind.DISCRETIZED:
        columns += [bounds.take(states) for bounds in result.compute_ranges()]
    return nest(np.arange(scope.size + 1) * state_count, columns, fields)


def _bind_range(range_index: int, site: CallSite) -> BoundExpression:
    if stored := bind_stored_statistic(site, RANGES[range_index]):
        return stored
    target = bind_target(site, 1)
    if target.attribute.kind not in (AttributeKind.DISCRETIZED, AttributeKind.CONTINUOUS):
        raise site.usage.create_error("needs a discretized or continuous column", site.arguments[0])

    def compute(scope: Scope) -> pa.Array:
        result = target.predict(scope)
        return result.compute_ranges()[range_index].take(result.expand_to_rows(result.find_best_states()))

    return FunctionCall(site.node, compute, reads_model=True)


register_binder(
    "RangeMin(column)",
    "The lower bound of the predicted or listed bucket, or a continuous column's least value.",
    1,
    2,
)(partial(_bind_range, 0))
register_binder("RangeMid(column)", "The midpoint of that range.", 1, 2)(partial(_bind_range, 1))
register_binder("RangeMax(column)", "The upper bound of that range.", 1, 2)(partial(_bind_range, 2))


def compute_state_ranges(attribute: Attribute, bounds: tuple[float, float]) -> list[pa.Array]:
    """Return each state's minimum, midpoint and maximum, Missing first. A continuous range is `bounds`."""
    if isinstance(codec := attribute.codec, BucketCodec):
        return [
            pa.concat_arrays([pa.nulls(1, edges.type), edges])
            for edges in (codec.low, codec.values, codec.high)
        ]
    low, high = bounds
    return [
        from_numbers(np.array([np.nan, bound]), attribute.type) for bound in (low, low / 2 + high / 2, high)
    ]
