"""Builds and validates each target's export IR, independently of the output format."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.base import Model
from dmxlite.algorithms.common.export_ir import (
    AdditiveScores,
    DecisionNode,
    ExportForm,
    FeedForwardForm,
    LookupTerm,
    MixtureForm,
    NaiveBayesForm,
    SupportsClusterExport,
    SupportsExport,
    TableTerm,
    build_nested_input_error,
)
from dmxlite.algorithms.common.predictions import NumberPrediction, argmax_with_ties
from dmxlite.cases.attributes import Attribute, AttributeKind, StorageLayout
from dmxlite.cases.codecs import StateCodec
from dmxlite.common import limits
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import TEXT
from dmxlite.common.errors import NotSupportedError
from dmxlite.expressions.functions.clusters import CLUSTER
from dmxlite.syntax.nodes import Expression


class ExportOutput(NamedTuple):
    """A target, and the export IR that predicts it."""

    target: Attribute
    form: ExportForm


class DerivedInput(NamedTuple):
    """A model column that TRANSFORM computes.

    `inputs` maps the normalized names in `syntax` to the scored table's column and its type, if known.
    """

    type: DataType
    syntax: Expression
    inputs: dict[str, tuple[str, DataType | None]]


def build_target_output(model: Model, target: Attribute, absent: frozenset[str]) -> ExportOutput:
    """Return the output for `target`, given that the source lacks the columns `absent`."""
    assert isinstance(model, SupportsExport)
    has_supplied_input = any(
        attribute.column not in absent for attribute in model.space.get_inputs_for(target)
    )
    if has_supplied_input and target in model.space.targets:
        form = model.export_target(target, absent)
        can_vary = (
            target.is_continuous or isinstance(form, DecisionNode | MixtureForm) or len(form.states) > 1
        )
        if can_vary and collect_inputs(form):
            return _check_flat_inputs(ExportOutput(target, form))
    return ExportOutput(target, _build_constant_form(model, target, absent))


def build_cluster_output(
    model: SupportsClusterExport, captions: Sequence[str], absent: frozenset[str]
) -> ExportOutput:
    """Return the output for $CLUSTER, as a discrete target whose states are `captions`."""
    codec = StateCodec(DataType.TEXT, pa.array(captions, TEXT))
    target = Attribute(-1, CLUSTER, CLUSTER, CLUSTER, AttributeKind.DISCRETE, codec, False, True)
    return _check_flat_inputs(ExportOutput(target, model.export_clusters(absent)))


def _build_constant_form(model: Model, target: Attribute, absent: frozenset[str]) -> DecisionNode:
    """Return a single tree node with the prediction that `model` gives to every case."""
    prediction = model.predict_distribution(
        replace(model.space.encoder.build_block({}, 1), absent=absent), target
    )
    estimate = None
    if isinstance(prediction, NumberPrediction):
        estimate = AdditiveScores(prediction.mean) if math.isfinite(prediction.mean[0]) else None
        prediction = prediction.presence
    row_index = 0 if prediction.rows is None else prediction.rows[0]
    supports = model.space.marginals.get_counts(target).astype(np.float64)
    return DecisionNode("0", prediction.probabilities[row_index], supports, estimate)


def get_candidate_states(target: Attribute) -> range:
    """Return the state codes that Predict can return for `target`."""
    return range(
        0 if target.kind is AttributeKind.EXISTENCE or target.state_count == 1 else 1, target.state_count
    )


def find_most_probable_state(target: Attribute, node: DecisionNode) -> int:
    first_state = get_candidate_states(target).start
    return first_state + int(argmax_with_ties(node.probabilities[None, first_state:])[0])


def collect_inputs(*forms: ExportForm | AdditiveScores) -> list[Attribute]:
    """Return the attributes that `forms` read, in the model's order."""
    attributes = {attribute for form in forms for attribute, _ in _iter_components(form) if attribute}
    return sorted(attributes, key=lambda attribute: attribute.index)


def check_export_size(value_count: int) -> None:
    if value_count > limits.MAX_EXPORTED_VALUES:
        raise NotSupportedError(
            f"the model holds {value_count:,} numbers, and an export at most {limits.MAX_EXPORTED_VALUES:,}",
            hint="train a smaller model, or export it to a .dmdb file",
        )


def _check_flat_inputs(output: ExportOutput) -> ExportOutput:
    for attribute in collect_inputs(output.form):
        if attribute.layout is not StorageLayout.DENSE:
            raise build_nested_input_error(attribute)
    return output


def count_exported_values(form: ExportForm) -> int:
    """Estimate the number of coefficients and states in an export of `form`."""
    return sum(size for _, size in _iter_components(form)) + sum(
        attribute.state_count for attribute in collect_inputs(form)
    )


def _iter_components(form: ExportForm | AdditiveScores) -> Iterator[tuple[Attribute | None, int]]:
    """Yield the input attribute, if any, and the coefficient count of each component of `form`."""
    match form:
        case AdditiveScores(_, terms):
            for term in terms:
                if isinstance(term, LookupTerm):
                    yield term.attribute, term.amounts.size
                elif isinstance(term, TableTerm):
                    yield None, term.amounts.size
                    yield from ((binned.attribute, len(binned.edges)) for binned in term.inputs)
                else:
                    yield term.number.attribute, term.weights.size
        case FeedForwardForm():
            yield from _iter_components(form.sums)
            yield None, 0 if form.output is None else form.output.size
        case NaiveBayesForm():
            yield from ((attribute, table.size) for attribute, table in form.tables.items())
        case MixtureForm():
            yield from _iter_components(form.scores)
            yield None, int(np.count_nonzero(form.shares))
        case DecisionNode():
            for path, node in form.walk():
                yield path[-1].attribute if path else None, 1
                if node.estimate and node.stops:
                    yield from _iter_components(node.estimate)
