"""A Kronecker-factored Hessian approximation (K-FAC), which turns a gradient into nearly a Newton step.

A layer's Hessian is approximated by the Kronecker product of its inputs' scatter matrix and the curvature at
its pre-activations. For binary logistic regression and for linear regression that is exact.
"""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.neural_network.design_matrix import AnyFloats, Matrix
from dmxlite.algorithms.neural_network.layers import Architecture, Batch, compute_probabilities, forward
from dmxlite.common.arrays import Floats

# A larger factor keeps only its diagonal.
_MAX_FULL_FACTOR_SIZE = 600
_MIN_CURVATURE = 1e-9


class _Eigendecomposition(NamedTuple):
    """Of a symmetric matrix. `eigenvectors` is None for a diagonal one."""

    eigenvalues: Floats
    eigenvectors: Floats | None

    @classmethod
    def from_matrix(cls, matrix: Floats) -> _Eigendecomposition:
        eigenvalues, eigenvectors = np.linalg.eigh(matrix) if matrix.ndim == 2 else (matrix, None)
        return cls(np.maximum(eigenvalues, 0), eigenvectors)

    def to_eigenbasis(self, rows: Floats) -> Floats:
        return rows if self.eigenvectors is None else self.eigenvectors.T @ rows

    def from_eigenbasis(self, rows: Floats) -> Floats:
        return rows if self.eigenvectors is None else self.eigenvectors @ rows


class _LayerHessian(NamedTuple):
    """`means` and `input_factor` are weighted by case curvature; `output_factor` has trace 1."""

    total_curvature: float
    means: Floats
    input_factor: _Eigendecomposition
    output_factor: _Eigendecomposition
    eigenvalues: Floats  # the eigenvalues of their Kronecker product

    def solve(self, gradient: Floats, scale: float, ridge: float) -> Floats:
        """Apply the inverse Hessian. Centering the inputs decouples the biases from the weights."""
        rotated = self.output_factor.to_eigenbasis(gradient.T).T
        centered = self.input_factor.to_eigenbasis(rotated[1:] - self.means[:, None] * rotated[0])
        steps = self.input_factor.from_eigenbasis(centered / (scale * self.eigenvalues + ridge))
        biases = (
            rotated[0] / (scale * self.total_curvature * self.output_factor.eigenvalues + ridge)
            - self.means @ steps
        )
        return self.output_factor.from_eigenbasis(np.concatenate([biases[None], steps]).T).T


class Preconditioner:
    """The Hessian approximation at `weights`, estimated from `batches`."""

    def __init__(self, architecture: Architecture, weights: Floats, batches: Iterable[Batch]) -> None:
        self._architecture, self._case_count = architecture, 0
        layers = architecture.split_layers(weights)
        totals: list[list[Floats]] = []
        for design, _ in batches:
            batch_moments = _compute_moments(architecture, layers, design.materialize())
            if totals:
                for total, moment in zip(chain(*totals), chain(*batch_moments), strict=True):
                    total += moment
            totals = totals or batch_moments
            self._case_count += design.case_count
        self._layers = [_factorize_layer(*moments) for moments in totals]

    def solve(self, gradient: Floats, case_count: int, penalty: float, damping: float = 0.0) -> Floats:
        """Multiply `gradient` by the inverse Hessian of the penalized loss of `case_count` cases.

        `damping` adds the mean curvature of that many sampled cases to each weight.
        """
        scale = case_count / self._case_count
        steps = [
            layer.solve(
                layer_gradient,
                scale,
                penalty
                + damping * scale * layer.total_curvature / self._case_count / layer_gradient.shape[1],
            )
            for layer, layer_gradient in zip(
                self._layers, self._architecture.split_layers(gradient), strict=True
            )
        ]
        return np.concatenate([step.ravel() for step in steps])

    def count_effective_parameters(self, penalty: float) -> float:
        """Return the effective number of parameters under the L2 `penalty` (MacKay's gamma)."""
        return sum(float((layer.eigenvalues / (layer.eigenvalues + penalty)).sum()) for layer in self._layers)


def _compute_moments(
    architecture: Architecture, layers: list[AnyFloats], matrix: Matrix
) -> list[list[Floats]]:
    """Return per layer its inputs' weighted sums and Gram matrix, and its pre-activations' curvature."""
    activations, outputs = forward(layers, matrix)
    case_curvatures, output_curvature = _compute_output_curvature(architecture, outputs)
    if not architecture.hidden_count:
        return [_compute_layer_moments(matrix, case_curvatures, output_curvature)]
    hidden_curvature = _backpropagate_curvature(layers[1][1:], activations, case_curvatures, output_curvature)
    trace = hidden_curvature.trace() if hidden_curvature.ndim == 2 else hidden_curvature.sum()
    output_inputs = np.vstack([np.ones(len(case_curvatures)), activations])
    return [
        _compute_layer_moments(matrix, case_curvatures * trace / case_curvatures.sum(), hidden_curvature),
        _compute_layer_moments(output_inputs, case_curvatures, output_curvature),
    ]


def _compute_layer_moments(inputs: Matrix, case_weights: AnyFloats, curvature: Floats) -> list[Floats]:
    return [inputs @ case_weights, _compute_gram_matrix(inputs, case_weights), curvature]


def _compute_output_curvature(architecture: Architecture, outputs: AnyFloats) -> tuple[AnyFloats, Floats]:
    """Return the trace of each case's Hessian by `outputs`, and the summed Hessian or its diagonal."""
    if architecture.is_continuous:
        variances = np.ones_like(outputs)
        return variances.sum(axis=0), variances.sum(axis=1)
    probabilities = compute_probabilities(outputs)[-architecture.output_count :]
    variances = probabilities * (1 - probabilities) + _MIN_CURVATURE
    if not 1 < architecture.output_count <= _MAX_FULL_FACTOR_SIZE:
        return variances.sum(axis=0), variances.sum(axis=1)
    hessian = -(probabilities @ probabilities.T)
    np.fill_diagonal(hessian, variances.sum(axis=1))
    return variances.sum(axis=0), hessian


def _backpropagate_curvature(
    output_weights: AnyFloats, activations: AnyFloats, case_curvatures: AnyFloats, output_curvature: Floats
) -> Floats:
    """Return the Gauss-Newton curvature of the hidden pre-activations, or its diagonal for a wide layer."""
    is_full = output_curvature.ndim == 2
    weighted = output_weights @ output_curvature if is_full else output_weights * output_curvature
    if len(output_weights) <= _MAX_FULL_FACTOR_SIZE:
        coupling = weighted @ output_weights.T
    else:
        coupling = (weighted * output_weights).sum(axis=1)
    curvature: Floats = (
        _compute_gram_matrix(1 - activations**2, case_curvatures) * coupling / case_curvatures.sum()
    )
    return curvature


def _compute_gram_matrix(matrix: Matrix, case_weights: AnyFloats) -> Floats:
    """Return the weighted Gram matrix of the rows, or only its diagonal if there are many rows."""
    if matrix.shape[0] > _MAX_FULL_FACTOR_SIZE:
        return np.asarray((matrix * matrix) @ case_weights, np.float64)
    weighted = matrix * np.sqrt(case_weights)
    gram = weighted @ weighted.T
    return np.asarray(gram if isinstance(gram, np.ndarray) else gram.toarray(), np.float64)


def _factorize_layer(sums: Floats, gram: Floats, output_curvature: Floats) -> _LayerHessian:
    total_curvature = max(float(sums[0]), _MIN_CURVATURE)
    means = sums[1:] / total_curvature
    is_full = gram.ndim == 2
    scatter = gram[1:, 1:] - np.outer(sums[1:], means) if is_full else gram[1:] - sums[1:] * means
    input_factor = _Eigendecomposition.from_matrix(scatter)
    output_factor = _Eigendecomposition.from_matrix(output_curvature / total_curvature)
    return _LayerHessian(
        total_curvature,
        means,
        input_factor,
        output_factor,
        np.outer(input_factor.eigenvalues, output_factor.eigenvalues),
    )
