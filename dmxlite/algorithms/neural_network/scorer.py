"""Predictions, explanations and the exported form of one subnetwork."""

from functools import cached_property

import numpy as np

from dmxlite.algorithms.common.export_ir import (
    AdditiveScores,
    FeedForwardForm,
    LinearTerm,
    LookupTerm,
    ScaledInput,
    Term,
)
from dmxlite.algorithms.common.predictions import (
    Explanation,
    NumberPrediction,
    Prediction,
    StatePrediction,
    broadcast_row_indices,
)
from dmxlite.algorithms.neural_network.features import MAX_Z_SCORE, FeatureEncoder, standardize
from dmxlite.algorithms.neural_network.layers import compute_batch_size, compute_probabilities, forward
from dmxlite.algorithms.neural_network.neurons import get_output_states
from dmxlite.algorithms.neural_network.subnetwork import Subnetwork
from dmxlite.cases.attributes import Attribute, AttributeKind
from dmxlite.cases.block import Block
from dmxlite.cases.training import AttributeSpace
from dmxlite.common.arrays import Floats, Ints

# Over a narrower interval, tanh's derivative at the midpoint is more accurate than its secant slope.
_MIN_SECANT_WIDTH = 1e-5


class Scorer:
    """Scores blocks with one subnetwork. `fitted_case_count` scales supports and smooths probabilities."""

    def __init__(
        self, space: AttributeSpace, target: Attribute, subnetwork: Subnetwork, fitted_case_count: int
    ) -> None:
        self._target = target
        self._residual_variance = subnetwork.residual_variance
        self._fitted_case_count = fitted_case_count
        self._inputs = tuple(space.attributes[index] for index in subnetwork.input_indices)
        self._columns = frozenset(attribute.column for attribute in self._inputs)
        self._encoder = FeatureEncoder(space, self._inputs)
        self._neuron_layers = [
            layer for layer in (subnetwork.hidden_weights, subnetwork.output_weights) if layer is not None
        ]
        self._states = get_output_states(space, target)
        self._mean = float(space.marginals.mean[target.index])
        self._stdev = float(np.sqrt(space.marginals.variance[target.index]))
        counts = space.marginals.get_counts(target)
        log_counts = np.log(counts[self._states])
        self._prior_logits: Floats = log_counts - log_counts.mean()
        # The smoothed probability of Missing; 0 if Missing has an output neuron.
        self._missing_probability = (
            (counts[0] / space.case_count * fitted_case_count + 1)
            / (fitted_case_count + len(counts))
            * (self._states[0] > 0)
        )
        layers = list(self._neuron_layers)
        if len(self._states) == 2:
            layers[-1] = np.diff(layers[-1])
        self._feature_layers = [self._encoder.to_feature_weights(layers[0]), *layers[1:]]
        self._first_layer_width = self._feature_layers[0].shape[1]
        self._batch_size = compute_batch_size(
            3 * self._encoder.mean_active_features + 2 * self._first_layer_width
        )

    def predict(self, block: Block) -> Prediction:
        outputs = self._compute_outputs(block)
        if self._target.is_continuous:
            presence_probabilities = np.array([[self._missing_probability, 1 - self._missing_probability]])
            presence = StatePrediction(
                presence_probabilities, self._fitted_case_count, rows=broadcast_row_indices(block.size)
            )
            variance = self._stdev**2 if self._lacks_all_inputs(block) else self._residual_variance
            return NumberPrediction(self._mean + self._stdev * outputs[0], np.array([variance]), presence)
        probabilities = np.zeros((self._target.state_count, block.size))
        probabilities[0] = self._missing_probability
        probabilities[self._states] = (1 - self._missing_probability) * (
            compute_probabilities(outputs) if len(self._states) > 1 else 1
        )
        return StatePrediction(probabilities.T, self._fitted_case_count)

    def export_target(self, absent: frozenset[str]) -> FeedForwardForm:
        layers = list(self._neuron_layers)
        if self._target.is_continuous:
            layers[-1] = layers[-1] * self._stdev
            layers[-1][0] += self._mean
        encoder, biases = self._encoder, layers[0][0]
        effects, slopes = encoder.compute_slot_effects(layers[0])
        terms: list[Term] = []
        for position, (attribute, start) in enumerate(zip(self._inputs, encoder.slot_offsets, strict=False)):
            if attribute.column in absent:
                biases = biases + effects[start]
                continue
            if (state_effects := effects[start : start + attribute.state_count]).any():
                terms.append(LookupTerm(attribute, state_effects))
            if attribute.is_continuous and encoder.inverse_stdevs[position]:
                z_score = ScaledInput(
                    attribute, encoder.means[position], encoder.inverse_stdevs[position], MAX_Z_SCORE
                )
                terms.append(LinearTerm(z_score, slopes[start + 1]))
        return FeedForwardForm(
            AdditiveScores(biases, tuple(terms)), self._states, self._missing_probability, *layers[1:]
        )

    def _lacks_all_inputs(self, block: Block) -> bool:
        return self._columns <= block.absent

    def _compute_outputs(self, block: Block) -> Floats:
        """Return the (n_outputs, n_cases) pre-activations; for a binary target, one row of log odds."""
        outputs = np.empty((self._feature_layers[-1].shape[1], block.size))
        if self._lacks_all_inputs(block):
            outputs.T[:] = np.diff(self._prior_logits) if len(self._states) == 2 else self._prior_logits
            return outputs
        for row_slice, design in self._encoder.iter_designs(block, self._batch_size):
            outputs[:, row_slice] = forward(self._feature_layers, design.to_operand(self._first_layer_width))[
                1
            ]
        return outputs

    def explain(self, block: Block, states: Ints | None) -> Explanation:
        contributions, baseline = np.zeros((block.size, len(self._inputs))), np.empty(block.size)
        output_indices = (
            np.zeros(block.size, np.intp) if states is None else np.searchsorted(self._states, states)
        )
        output_indices = np.minimum(output_indices, len(self._states) - 1)
        if self._lacks_all_inputs(block):
            baseline[:] = (self._contrasts @ self._prior_logits)[output_indices]
        else:
            for start in range(0, block.size, self._batch_size):
                rows = np.arange(start, min(start + self._batch_size, block.size))
                contributions[rows], baseline[rows] = self._compute_contributions(
                    block.take(rows), output_indices[rows]
                )
        return Explanation(self._inputs, contributions, baseline + self._mean * self._target.is_continuous)

    @cached_property
    def _contrasts(self) -> Floats:
        """Row i converts the output pre-activations to the scale on which output i is explained."""
        if self._target.is_continuous:
            return np.array([[self._stdev]])
        identity = np.eye(len(self._states))
        others = (1 - identity) * ((self._states > 0) | (self._target.kind is AttributeKind.EXISTENCE))
        counts = others.sum(axis=1, keepdims=True)
        contrasts: Floats = (identity - others / np.maximum(counts, 1)) * (counts > 0)
        return contrasts

    @cached_property
    def _explanation_weights(self) -> tuple[Floats, Floats, Floats]:
        """The first layer's slot effects and slopes, and the output weights multiplied by `_contrasts`."""
        return *self._encoder.compute_slot_effects(
            self._neuron_layers[0]
        ), self._contrasts @ self._neuron_layers[-1].T

    def _compute_contributions(self, block: Block, output_indices: Ints) -> tuple[Floats, Floats]:
        """Return the (n_cases, n_inputs) integrated gradients and the (n_cases,) baselines.

        Each hidden neuron's change from the baseline is divided among the inputs in proportion to their
        contributions to its pre-activation.
        """
        encoder, (effects, slopes, contrast_weights) = self._encoder, self._explanation_weights
        if len(self._neuron_layers) == 1:
            multipliers, baseline = self._contrasts[output_indices], contrast_weights[output_indices, 0]
        else:
            ((_, design),) = encoder.iter_designs(block, block.size)
            preactivations = (self._feature_layers[0].T @ design.to_operand(self._first_layer_width)).T
            biases = self._neuron_layers[0][0]
            input_change = preactivations - biases
            activation_change = np.tanh(preactivations) - np.tanh(biases)
            is_close = np.abs(input_change) < _MIN_SECANT_WIDTH
            multipliers = activation_change / np.where(is_close, 1, input_change)
            multipliers[is_close] = 1 - np.tanh((preactivations - input_change / 2)[is_close]) ** 2
            multipliers *= contrast_weights[output_indices, 1:]
            baseline = (contrast_weights[:, 0] + contrast_weights[:, 1:] @ np.tanh(biases))[output_indices]
        contributions = np.empty((len(self._inputs), block.size))
        for position, (attribute, start) in enumerate(zip(self._inputs, encoder.slot_offsets, strict=False)):
            values = block.get_column(attribute)
            codes = ~np.isnan(values) if attribute.is_continuous else values
            contributions[position] = np.einsum("ij,ij->i", effects[start + codes], multipliers)
            if attribute.is_continuous:
                z_scores = standardize(
                    values.copy(), encoder.means[position], encoder.inverse_stdevs[position]
                )
                contributions[position] += z_scores * (multipliers @ slopes[start + 1])
        return contributions.T, baseline
