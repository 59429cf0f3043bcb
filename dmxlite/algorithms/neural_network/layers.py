"""The forward pass, loss and backpropagation of one subnetwork. Activations are (n_neurons, n_cases)."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmxlite.algorithms.neural_network.design_matrix import AnyFloats, DesignMatrix, Matrix
from dmxlite.common.arrays import Floats
from dmxlite.runtime.thread_pool import map_in_order

_CELLS_IN_CACHE = 250_000


class Batch(NamedTuple):
    """A design matrix and its (n_cases,) labels: z-scores, or indices of output neurons.

    For a binary target, the first state is 1 and the second -1: the sign of the log odds against the label.
    """

    design: DesignMatrix
    labels: NDArray[Any]


class Architecture(NamedTuple):
    """The layer sizes. `hidden_count` may be 0. A binary target has one output, its log odds."""

    feature_count: int
    hidden_count: int
    output_count: int
    is_continuous: bool

    @property
    def first_layer_width(self) -> int:
        """The number of neurons that read the features."""
        return self.hidden_count or self.output_count

    @property
    def weight_count(self) -> int:
        return self.feature_count * self.first_layer_width + (
            self.hidden_count and (self.hidden_count + 1) * self.output_count
        )

    def split_layers(self, weights: AnyFloats) -> list[AnyFloats]:
        """Return a view of the flat `weights` per layer: (1 + n_inputs, n_neurons), biases first."""
        end = self.feature_count * self.first_layer_width
        first_layer = weights[:end].reshape(self.feature_count, self.first_layer_width)
        return (
            [first_layer, weights[end:].reshape(-1, self.output_count)]
            if self.hidden_count
            else [first_layer]
        )

    def build_penalties(self, *layer_penalties: float) -> Floats:
        """Return the flat L2 penalties: each weight has its layer's, and a bias has 0."""
        penalties = np.zeros(self.weight_count)
        for layer, penalty in zip(self.split_layers(penalties), layer_penalties, strict=True):
            layer[1:] = penalty
        return penalties


def compute_batch_size(cells_per_case: float, weight_count: int = 0) -> int:
    """Return a case count that fills the CPU cache and amortizes the per-weight work of a batch."""
    return max(int(max(_CELLS_IN_CACHE, min(4 * weight_count, 4_000_000)) / cells_per_case), 128)


def tanh(values: AnyFloats) -> AnyFloats:
    """Apply tanh in place. np.tanh takes twice as long on large float64 arrays."""
    if values.dtype == np.float32 or values.size < 1000:
        return np.tanh(values, out=values)
    np.minimum(values, 20, out=values)
    values *= 2
    np.exp(values, out=values)
    values += 1
    np.divide(-2, values, out=values)
    values += 1
    return values


def forward(layers: list[AnyFloats], matrix: Matrix) -> tuple[Matrix, AnyFloats]:
    """Return the output layer's inputs, and its pre-activations."""
    outputs: AnyFloats = layers[0].T @ matrix
    if len(layers) == 1:
        return matrix, outputs
    activations = tanh(outputs)
    outputs = layers[1][1:].T @ activations
    outputs += layers[1][:1].T
    return activations, outputs


def _softmax(logits: AnyFloats) -> AnyFloats:
    """Apply the softmax in place."""
    logits -= logits.max(axis=0)
    np.exp(np.maximum(logits, -_get_max_exponent(logits), out=logits), out=logits)
    logits /= logits.sum(axis=0)
    return logits


def compute_probabilities(logits: AnyFloats) -> AnyFloats:
    """Return the softmax, possibly overwriting `logits`. A single row is binary log odds, and gives two."""
    if len(logits) > 1:
        return _softmax(logits)
    probabilities = np.empty((2, logits.shape[1]), logits.dtype)
    odds = np.exp(np.minimum(logits[0], _get_max_exponent(logits)), out=probabilities[1])
    odds *= np.reciprocal(1 + odds, out=probabilities[0])
    return probabilities


def _get_max_exponent(logits: AnyFloats) -> int:
    """Return the bound on exp's argument that avoids overflow and slow subnormal numbers."""
    return 30 if logits.dtype == np.float32 else 600


def compute_loss_and_deltas(
    architecture: Architecture, outputs: AnyFloats, labels: NDArray[Any]
) -> tuple[AnyFloats, AnyFloats]:
    """Return each case's loss and its derivatives by `outputs`, which they overwrite.

    The loss is half the squared error for a continuous target, else the log loss.
    """
    if architecture.is_continuous:
        outputs -= labels
        return outputs[0] ** 2 / 2, outputs
    if architecture.output_count > 1:
        deltas, label_cells = _softmax(outputs), (labels, np.arange(len(labels)))
        likelihoods = deltas[label_cells]
        deltas[label_cells] = likelihoods - 1
        return -np.log(likelihoods), deltas
    outputs *= labels
    np.exp(np.minimum(outputs, _get_max_exponent(outputs), out=outputs), out=outputs)
    inverse_likelihoods = 1 + outputs[0]
    outputs /= inverse_likelihoods
    outputs *= labels
    return np.log(inverse_likelihoods, out=inverse_likelihoods), outputs


def compute_case_losses(architecture: Architecture, weights: AnyFloats, batches: Iterable[Batch]) -> Floats:
    layers = architecture.split_layers(weights)
    batch_losses = [
        compute_loss_and_deltas(
            architecture, forward(layers, design.to_operand(architecture.first_layer_width))[1], labels
        )[0]
        for design, labels in batches
    ]
    return np.concatenate(batch_losses, dtype=np.float64)


def _backpropagate_tanh(output_layer: AnyFloats, activations: AnyFloats, deltas: AnyFloats) -> AnyFloats:
    """Return the loss's derivatives by the hidden pre-activations. Overwrites `activations`."""
    activations *= activations
    np.subtract(1, activations, out=activations)
    if len(deltas) == 1:
        activations *= deltas
        activations *= output_layer[1:]
    else:
        activations *= output_layer[1:] @ deltas
    return activations


def backward(
    layers: list[AnyFloats], matrix: Matrix, activations: Matrix, deltas: AnyFloats, out: list[AnyFloats]
) -> None:
    """Write the gradient of the summed loss to `out`. Overwrites `activations`, the result of `forward`."""
    if len(layers) == 2:
        out[1][0], out[1][1:] = deltas.sum(axis=1), activations @ deltas.T
        deltas = _backpropagate_tanh(layers[1], activations, deltas)
    out[0][:] = matrix @ deltas.T


def compute_loss_and_gradient(
    architecture: Architecture, weights: Floats, batches: Iterable[Batch]
) -> tuple[float, Floats]:
    """Return the loss and gradient, summed in batch order. Each batch is computed in its own dtype."""

    def evaluate_batch(batch: Batch) -> tuple[float, AnyFloats]:
        cast_weights = weights.astype(batch.design.dense_rows.dtype, copy=False)
        matrix = batch.design.to_operand(architecture.first_layer_width)
        layers = architecture.split_layers(cast_weights)
        gradient = np.empty_like(cast_weights)
        activations, outputs = forward(layers, matrix)
        losses, deltas = compute_loss_and_deltas(architecture, outputs, batch.labels)
        backward(layers, matrix, activations, deltas, architecture.split_layers(gradient))
        return float(losses.sum(dtype=np.float64)), gradient

    loss, total_gradient = 0.0, np.zeros(len(weights))
    for batch_loss, gradient in map_in_order(evaluate_batch, batches):
        loss += batch_loss
        total_gradient += gradient
    return loss, total_gradient
