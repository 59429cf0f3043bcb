"""PredictAssociation: the most probable keys of a nested table."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.common.item_ranking import Inclusion, ItemRequest, RankedItems, Statistic, rank_items
from dmxlite.algorithms.common.predictions import NumberPrediction, expand_to_cases
from dmxlite.cases.attributes import Attribute
from dmxlite.cases.codecs import StateCodec
from dmxlite.cases.coercion import get_arrow_type
from dmxlite.common.arrays import nest, offsets_to_parent_indices
from dmxlite.common.columns import Column
from dmxlite.common.conversions import TEXT
from dmxlite.expressions.bound import BoundExpression
from dmxlite.expressions.calls import (
    CallSite,
    FunctionCall,
    register_binder,
)
from dmxlite.expressions.evaluate import (
    compute_integer,
    repeat_value,
)
from dmxlite.expressions.functions.predict import (
    ADJUSTED,
    NODE_ID,
    PROBABILITY,
    STDEV,
    SUPPORT,
    VARIANCE,
    TargetPrediction,
    compute_predicted_values,
)
from dmxlite.expressions.predicting import (
    PredictionBatch,
    PredictionNamespace,
    get_prediction_batch,
    resolve_prediction_namespace,
)
from dmxlite.expressions.schema import create_schema, to_arrow_fields
from dmxlite.expressions.scope import Scope
from dmxlite.syntax import nodes as n

_OUTPUT_FLAGS = ("INCLUDE_STATISTICS", "INCLUDE_NODE_ID")
# The statistics of each predictable non-key column of the nested table.
_VALUE_STATISTICS = (SUPPORT, PROBABILITY, ADJUSTED, VARIANCE, STDEV, NODE_ID)


@register_binder(
    "PredictAssociation(table [, EXCLUSIVE | INCLUSIVE | INPUT_ONLY] [, INCLUDE_STATISTICS] "
    "[, INCLUDE_NODE_ID] [, $rank] [, n])",
    "The n most probable keys of a nested table, by default leaving out those that the case has.",
    1,
    6,
    returns_table=True,
    optional=True,
)
def _bind_association(site: CallSite) -> BoundExpression:
    namespace, depth = resolve_prediction_namespace(site)
    table = namespace.resolve_target(site)
    if not table.is_table or table.is_ordered_table:
        raise site.usage.create_error("needs a nested table with a plain KEY", site.arguments[0])
    inclusion = Inclusion(site.pop_flag(list(Inclusion)) or Inclusion.EXCLUSIVE)
    rank_flag = site.pop_flag(list(Statistic))
    rank = Statistic(rank_flag) if rank_flag else None
    hides_statistics, hides_node_id = (not site.pop_flag([flag]) for flag in _OUTPUT_FLAGS)
    site.check_argument_count(2)
    counts = site.bind_constants(1)
    model_fields = namespace.predictor.model.space.encoder.tables[table.name]
    attributes = namespace.predictor.get_attributes(table)
    key_attributes, key_codec = tuple(attributes[:: len(model_fields)]), model_fields[0].model_codec
    assert isinstance(key_codec, StateCodec)
    value_columns = [
        (field.column, attributes[index :: len(model_fields)])
        for index, field in enumerate(model_fields)
        if index and field.column.is_predictable
    ]
    schema = create_schema(table.key.name)
    for column, _ in value_columns:
        schema += create_schema(column.name)
        schema += create_schema(*(f"{name}:{column.name}" for name in _VALUE_STATISTICS), is_hidden=True)
    schema += create_schema(*map(str, Statistic), is_hidden=hides_statistics)
    schema += create_schema(NODE_ID, is_hidden=hides_node_id)
    fields = to_arrow_fields(schema)

    def compute(scope: Scope) -> pa.Array:
        batch, ancestor = get_prediction_batch(scope, depth)
        count = compute_integer(counts[0], scope.variables, "the number of items") if counts else None
        request = ItemRequest(key_attributes, count, inclusion, rank)
        ranked = batch.memoize(
            (table.name, *request[1:]), partial(rank_items, batch.model, batch.block, request)
        )
        columns = [key_codec.values.take(ranked.items)]
        for column, targets in value_columns:
            columns += _predict_nested_values(batch, ancestor, column, targets, ranked)
        columns += [*map(pa.array, (ranked.support, ranked.probability, ranked.adjusted)), ranked.node_ids]
        return ancestor.align(nest(ranked.offsets, columns, fields))

    return FunctionCall(site.node, compute, reads_model=True, schema=schema)


def push_down_top_count(site: CallSite) -> n.Expression:
    """Return the table of `TopCount(table, rank, n)`, rewritten to predict only n items where equivalent."""
    table, rank, count = site.arguments
    if not isinstance(table, n.Function) or table.name.key not in ("predict", "predictassociation"):
        return table
    resolved = site.scope.find_namespace(PredictionNamespace)
    first, *flags = (node.path if isinstance(node, n.Reference) else () for node in (*table.arguments, rank))
    column = resolved[0].predictor.find_column(first) if resolved and first else None
    if column is None or not column.is_table or column.is_ordered_table:
        return table
    *words, statistic = (path[0].key.upper() if len(path) == 1 else "" for path in flags or [()])
    predicts_all_items = {*words} <= {*Inclusion, *_OUTPUT_FLAGS} and _OUTPUT_FLAGS[0] in words
    is_count = isinstance(count, n.Literal) and type(count.value) is int and count.value >= 0
    if not (predicts_all_items and is_count and statistic in list(Statistic)):
        return table
    return replace(table, arguments=(*table.arguments, rank, count))


def _predict_nested_values(
    batch: PredictionBatch, scope: Scope, column: Column, targets: list[Attribute], ranked: RankedItems
) -> list[pa.Array]:
    """Return the predictions of a nested `column` for the ranked items, followed by their statistics."""
    if not len(ranked.items):
        type = targets[0].values.type if targets and not targets[0].is_continuous else get_arrow_type(column)
        return [
            pa.nulls(0, arrow_type)
            for arrow_type in (type, *[pa.float64()] * (len(_VALUE_STATISTICS) - 1), TEXT)
        ]
    order, cases = np.argsort(ranked.items, kind="stable"), offsets_to_parent_indices(ranked.offsets)
    items, starts = np.unique(ranked.items[order], return_index=True)
    item_columns = []
    for item, rows in zip(items, np.split(order, starts[1:]), strict=True):
        prediction = batch.model.predict_distribution(batch.block.take(cases[rows]), targets[item])
        item_columns.append(
            _compute_value_columns(TargetPrediction(batch, scope, targets[item], prediction, False))
        )
    inverse_order = np.argsort(order)
    return [pa.concat_arrays(chunks).take(inverse_order) for chunks in zip(*item_columns, strict=True)]


def _compute_value_columns(result: TargetPrediction) -> list[pa.Array]:
    indices = expand_to_cases(result.states, np.arange(len(result.states.probabilities)))
    best_states, node_ids = result.find_best_states()[indices], result.states.node_ids
    variance = np.zeros(len(indices))
    if isinstance(result.prediction, NumberPrediction):
        variance = result.prediction.variance[indices]
    numbers = [
        *(result.compute_statistic(name, indices, best_states) for name in _VALUE_STATISTICS[:3]),
        variance,
        np.sqrt(variance),
    ]
    return [
        compute_predicted_values(result.target, result.prediction),
        *(pa.array(values, pa.float64()) for values in numbers),
        (
            repeat_value(node_ids, len(indices))
            if node_ids is None or isinstance(node_ids, str)
            else node_ids.take(indices)
        ).cast(TEXT),
    ]
