"""Cluster, ClusterProbability, ClusterDistance, PredictHistogram(Cluster()) and PredictCaseLikelihood."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.algorithms.common.membership import SupportsClustering, format_cluster_caption
from dmxlite.common.arrays import Floats, decode_dictionaries, nest, to_numpy
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import TEXT
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import fold_name, format_names, quote_name, quote_string
from dmxlite.expressions.bound import BoundExpression
from dmxlite.expressions.calls import (
    CallSite,
    FunctionCall,
    register_binder,
    resolve_function,
)
from dmxlite.expressions.evaluate import (
    evaluate_as,
)
from dmxlite.expressions.functions.predict import HISTOGRAM_BINDERS, PROBABILITY
from dmxlite.expressions.predicting import (
    Predictor,
    get_prediction_batch,
    resolve_prediction_namespace,
)
from dmxlite.expressions.schema import create_schema
from dmxlite.expressions.scope import Scope
from dmxlite.syntax import nodes as n

CLUSTER, DISTANCE = "$CLUSTER", "$DISTANCE"


def _get_clustering_model(predictor: Predictor) -> SupportsClustering:
    model: SupportsClustering = predictor.model  # type: ignore[assignment]
    return model


def get_cluster_captions(predictor: Predictor) -> list[str]:
    ids = _get_clustering_model(predictor).cluster_ids
    return [
        predictor.captions.get(node_id, format_cluster_caption(index)) for index, node_id in enumerate(ids)
    ]


def find_cluster(predictor: Predictor, name: str, node: n.Node) -> int:
    """Return the index of the cluster with this caption or ID. An ID may lack its leading zeros."""
    captions, key = get_cluster_captions(predictor), fold_name(name)
    ids = [node_id.lstrip("0") for node_id in _get_clustering_model(predictor).cluster_ids]
    matches = [index for index, caption in enumerate(captions) if fold_name(caption) == key]
    matches = matches or [index for index, node_id in enumerate(ids) if node_id == key.lstrip("0")]
    if len(matches) == 1:
        return matches[0]
    problem = "several clusters named" if matches else "no cluster"
    raise ProgrammingError(
        f"model {quote_name(predictor.name)} has {problem} {quote_string(name)}",
        node.span,
        "give the cluster's NODE_UNIQUE_NAME" if matches else f"choose from {format_names(captions)}",
    )


def _bind_memberships(site: CallSite) -> tuple[Predictor, Callable[[Scope], Floats]]:
    """Return the model, and a function that gives its membership probabilities, (n_rows, n_clusters)."""
    namespace, depth = resolve_prediction_namespace(site)
    model = _get_clustering_model(namespace.predictor)

    def predict_memberships(scope: Scope) -> Floats:
        batch, ancestor = get_prediction_batch(scope, depth)
        memberships: Floats = ancestor.align(
            batch.memoize(CLUSTER, partial(model.predict_memberships, batch.block))
        )
        return memberships

    return namespace.predictor, predict_memberships


@register_binder(
    "Cluster()", "The caption of the most probable cluster.", 0, 0, optional=True, column_name=CLUSTER
)
def _bind_cluster(site: CallSite) -> BoundExpression:
    predictor, predict_memberships = _bind_memberships(site)
    captions = pa.array(get_cluster_captions(predictor), TEXT)
    return FunctionCall(
        site.node, lambda scope: captions.take(predict_memberships(scope).argmax(axis=1)), reads_model=True
    )


@register_binder(
    "ClusterProbability([cluster])",
    "The probability of belonging to a cluster, by default the most probable.",
    0,
    1,
    optional=True,
)
def _bind_cluster_probability(site: CallSite) -> BoundExpression:
    predictor, predict_memberships = _bind_memberships(site)
    operands = tuple(map(site.scope.bind, site.arguments))

    def compute(scope: Scope) -> pa.Array:
        probabilities = predict_memberships(scope)
        if not operands:
            return pa.array(probabilities.max(axis=1))
        names = decode_dictionaries(evaluate_as(operands[0], scope, DataType.TEXT)).dictionary_encode()
        indices = [find_cluster(predictor, name, operands[0].syntax) for name in names.dictionary.to_pylist()]
        clusters = np.array([*indices, 0])[to_numpy(names.indices.fill_null(len(indices)))]
        return pa.array(probabilities[np.arange(len(clusters)), clusters], mask=to_numpy(names.is_null()))

    return FunctionCall(site.node, compute, reads_model=True, is_numeric=True, operands=operands)


@register_binder("ClusterDistance([cluster])", "1 minus ClusterProbability.", 0, 1, optional=True)
def _bind_cluster_distance(site: CallSite) -> BoundExpression:
    probability = _bind_cluster_probability(site)
    return FunctionCall(
        site.node,
        lambda scope: pc.subtract(1.0, probability.compute(scope)),
        reads_model=True,
        is_numeric=True,
        operands=probability.operands,
    )


def _bind_cluster_histogram(site: CallSite) -> BoundExpression:
    argument = site.arguments[0]
    assert isinstance(argument, n.Function)
    site.check_argument_count(1)
    cluster_site = CallSite(resolve_function(argument), argument, site.scope)
    cluster_site.check_argument_count(0)
    predictor, predict_memberships = _bind_memberships(cluster_site)
    captions, names = pa.array(get_cluster_captions(predictor), TEXT), (CLUSTER, DISTANCE, PROBABILITY)

    def compute(scope: Scope) -> pa.Array:
        memberships = predict_memberships(scope)
        order = np.argsort(-memberships, axis=1, kind="stable")
        order = order[:, :1] if _get_clustering_model(predictor).is_hard else order
        probabilities = np.take_along_axis(memberships, order, axis=1).ravel()
        columns = [captions.take(order.ravel()), pa.array(1 - probabilities), pa.array(probabilities)]
        return nest(np.arange(len(order) + 1) * order.shape[1], columns, names)

    return FunctionCall(site.node, compute, reads_model=True, schema=create_schema(*names))


HISTOGRAM_BINDERS["cluster"] = _bind_cluster_histogram


@register_binder(
    "PredictCaseLikelihood([NORMALIZED | NONNORMALIZED])",
    "A case's likelihood, lowest for outliers. It is scaled to between 0 and 1 unless NONNORMALIZED.",
    0,
    1,
    optional=True,
)
def _bind_case_likelihood(site: CallSite) -> BoundExpression:
    namespace, depth = resolve_prediction_namespace(site)
    normalized = site.pop_flag(("NORMALIZED", "NONNORMALIZED"), start=0) != "NONNORMALIZED"
    site.check_argument_count(0)
    model = _get_clustering_model(namespace.predictor)

    def compute(scope: Scope) -> pa.Array:
        batch, ancestor = get_prediction_batch(scope, depth)
        predict = partial(model.predict_case_likelihood, batch.block, normalized)
        return pa.array(ancestor.align(batch.memoize(("$LIKELIHOOD", normalized), predict)))

    return FunctionCall(site.node, compute, reads_model=True, is_numeric=True)
