"""Trains a network model: an independent subnetwork per target."""

import math
from functools import cache, partial

import numpy as np

from dmxlite.algorithms.common.parameters import Parameters
from dmxlite.algorithms.neural_network import linear, mlp
from dmxlite.algorithms.neural_network.model import NetworkModel
from dmxlite.algorithms.neural_network.neurons import get_output_states, list_input_neurons
from dmxlite.algorithms.neural_network.objective import FitResult, Objective
from dmxlite.algorithms.neural_network.subnetwork import Subnetwork
from dmxlite.algorithms.neural_network.tuning import TUNING
from dmxlite.algorithms.neural_network.validation_split import count_fitted_cases, draw_split
from dmxlite.cases.attributes import Attribute, StorageLayout
from dmxlite.cases.training import AttributeSpace, TrainingCases
from dmxlite.common import limits
from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import format_count, format_names, quote_name


def train(cases: TrainingCases, parameters: Parameters) -> NetworkModel:
    space, report = cases.space, cases.report
    percentage, sample_size = parameters["HOLDOUT_PERCENTAGE"], parameters["SAMPLE_SIZE"]
    hidden_node_ratio = parameters.get("HIDDEN_NODE_RATIO", 0)
    hidden_counts = _compute_hidden_counts(space, hidden_node_ratio)
    fit_weights = mlp.fit_mlp if hidden_node_ratio else linear.fit_linear
    draw_target_split = partial(
        draw_split,
        cases,
        percentage=percentage,
        sample_size=sample_size,
        seed=parameters["HOLDOUT_SEED"],
        max_cases=_compute_max_sample_size(space, bool(hidden_node_ratio)),
    )
    get_shared_split = cache(partial(draw_target_split, None))
    if 0 < sample_size < space.case_count:
        excluded_cases = format_count(space.case_count - sample_size, "case")
        report.add_notice(f"SAMPLE_SIZE = {sample_size} left {excluded_cases} unfitted")
    subnetworks, unvalidated_names = {}, []
    for position, (target, hidden_count) in enumerate(zip(space.targets, hidden_counts, strict=True)):
        # Missing is a class of a discrete target, but a NULL continuous target has no label.
        null_count = int(space.marginals.get_counts(target)[0]) * target.is_continuous
        if null_count:
            null_cases = format_count(null_count, "case")
            report.add_notice(f"the fit of {quote_name(target.name)} leaves out {null_cases} with NULL")
        objective = Objective(space, target, hidden_count)
        split = draw_target_split(target) if null_count else get_shared_split()
        if (
            _is_constant(space, target)
            or not len(split.train_rows)
            or not objective.encoder.mean_active_features
        ):
            result = _fit_marginal(objective)
        else:
            result = fit_weights(cases, objective, split, _SubnetworkProgress(cases, position))
            if not len(split.holdout_rows):
                unvalidated_names.append(target.name)
        subnetworks[target.index] = _build_subnetwork(space, target, objective, result)
    if unvalidated_names:
        names = format_names(unvalidated_names)
        report.add_notice(f"a holdout would be too small to validate the fit of {names}, so there is none")
    return NetworkModel(space, subnetworks, count_fitted_cases(space.case_count, percentage, sample_size))


class _SubnetworkProgress:
    """Reports a subnetwork's progress as a fraction of the whole model's, never decreasing."""

    def __init__(self, cases: TrainingCases, position: int) -> None:
        self._cases, self._position, self._max_fraction = cases, position, 0.0

    def __call__(self, fraction: float) -> None:
        self._max_fraction = max(self._max_fraction, fraction)
        self._cases.report.report_progress(
            (self._position + self._max_fraction) / len(self._cases.space.targets)
        )


def _compute_hidden_counts(space: AttributeSpace, ratio: float) -> list[int]:
    """Return each target's hidden neuron count. Raise DataError if the model has too many weights."""
    hidden_counts, weight_count = [], 0
    for target in space.targets:
        input_count = len(list_input_neurons(space, space.get_inputs_for(target)).slots)
        output_count = len(get_output_states(space, target))
        hidden_count = max(int(min(ratio * math.sqrt(input_count * output_count), 1e15)), 1) if ratio else 0
        weight_count += (input_count + 1) * hidden_count + ((hidden_count or input_count) + 1) * output_count
        hidden_counts.append(hidden_count)
    if weight_count > limits.MAX_NETWORK_WEIGHTS:
        raise DataError(
            f"the model would have {weight_count:,} weights; the limit is {limits.MAX_NETWORK_WEIGHTS:,}",
            hint=f"lower {'HIDDEN_NODE_RATIO, ' * bool(ratio)}MAXIMUM_STATES or MAXIMUM_INPUT_ATTRIBUTES",
        )
    return hidden_counts


def _compute_max_sample_size(space: AttributeSpace, has_hidden_layer: bool) -> int:
    """Return the size limit of the local sample, which is lower for wide cases."""
    is_nested = np.array([attribute.layout is StorageLayout.SPARSE for attribute in space.attributes])
    missing_fractions = space.marginals.state_counts[space.marginals.offsets[:-1]] / space.case_count
    # A nested value counts twice, because its case and attribute indices are stored with it.
    cells_per_case = float(np.where(is_nested, 2 * (1 - missing_fractions), 1).sum())
    memory_limit = max(int(TUNING.max_sample_cells / cells_per_case), TUNING.min_sample_size)
    return min(TUNING.mlp_sample_size if has_hidden_layer else TUNING.linear_sample_size, memory_limit)


def _is_constant(space: AttributeSpace, target: Attribute) -> bool:
    if target.is_continuous:
        return not space.marginals.variance[target.index]
    return len(get_output_states(space, target)) == 1


def _fit_marginal(objective: Objective) -> FitResult:
    """Return weights that predict the marginal distribution for every case."""
    weights = np.zeros(objective.architecture.weight_count)
    objective.architecture.split_layers(weights)[-1][0] = objective.prior_biases
    return FitResult(weights, 0.5)


def _build_subnetwork(
    space: AttributeSpace, target: Attribute, objective: Objective, fit: FitResult
) -> Subnetwork:
    layers = objective.architecture.split_layers(fit.weights)
    layers[0] = objective.encoder.to_neuron_weights(layers[0])
    if len(get_output_states(space, target)) == 2:
        layers[-1] = layers[-1] * [-0.5, 0.5]
    variance = 2 * fit.loss * float(space.marginals.variance[target.index])
    inputs = np.array([attribute.index for attribute in space.get_inputs_for(target)], np.int64)
    return Subnetwork(
        inputs, layers[0] if objective.architecture.hidden_count else None, layers[-1], variance
    )
