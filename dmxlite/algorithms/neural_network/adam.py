"""The Adam optimizer on mini-batches of the sample, in single precision."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from dmxlite.algorithms.neural_network.design_matrix import AnyFloats, Matrix
from dmxlite.algorithms.neural_network.layers import Batch, backward, compute_loss_and_deltas, forward
from dmxlite.algorithms.neural_network.objective import Objective
from dmxlite.algorithms.neural_network.tuning import TUNING, Hyperparameters
from dmxlite.cases.block import Block
from dmxlite.common.arrays import Floats, Ints

_STEPS_PER_HEARTBEAT = 32


class MiniBatches:
    """Fixed mini-batches of `rows`, which are already shuffled. Each epoch visits them in a new order."""

    def __init__(self, objective: Objective, block: Block, rows: Ints) -> None:
        self._objective, self._block = objective, block
        # A step also updates every weight, so sparse cases need larger batches to amortize that.
        sparsity = objective.architecture.feature_count / (objective.encoder.mean_active_features + 1)
        batch_size = int(max(32, 3.5 * len(rows) ** 0.5, min(4 * sparsity, len(rows) / 8)))
        self._batch_size = min(batch_size, objective.max_batch_size)
        self.case_count = 0
        self.batches: list[Batch] = []
        self.add_rows(rows)

    def add_rows(self, rows: Ints) -> None:
        self.batches += self._objective.cache_batches(self._block, rows, self._batch_size, np.float32)
        self.case_count += len(rows)

    def iter_epochs(self, rng: np.random.Generator) -> Iterator[tuple[Matrix, AnyFloats]]:
        """Yield each batch's matrix and labels, epoch after epoch, without end."""
        while True:
            for index in rng.permutation(len(self.batches)).tolist():
                design, labels = self.batches[index]
                yield design.materialize(), labels


class Adam:
    """The weights of one network, and the optimizer's state.

    `noise_variance` is the residual variance of a standardized continuous target. It scales the penalties.
    """

    def __init__(
        self, objective: Objective, mini_batches: MiniBatches, hyperparameters: Hyperparameters
    ) -> None:
        self.architecture = architecture = objective.architecture
        self.mini_batches, self.noise_variance = mini_batches, 1.0
        fan_in, rng = objective.encoder.mean_active_features + 1, np.random.default_rng(0)
        self._batch_stream, self._step_count = mini_batches.iter_epochs(rng), 0

        self.weights = rng.standard_normal(architecture.weight_count, np.float32)
        hidden_layer, output_layer = architecture.split_layers(self.weights)
        hidden_layer[1:] *= hyperparameters.init_scale / math.sqrt(fan_in)
        output_layer *= 0.3 / math.sqrt(architecture.hidden_count)
        output_layer[0] = objective.prior_biases
        self._gradient, self._first_moment, self._second_moment = np.zeros((3, len(self.weights)), np.float32)

        # The larger a neuron's fan-in, the higher its penalty and the lower its learning rate.
        rate_factor = hyperparameters.output_rate_factor
        output_penalty = TUNING.output_l2_penalty * architecture.hidden_count / rate_factor**2
        self._reweighting_power = hyperparameters.reweighting_power
        self._hidden_penalty = hyperparameters.l2_penalty * fan_in
        self._penalties = architecture.build_penalties(self._hidden_penalty, output_penalty)
        self._learning_rates = np.empty_like(self.weights)
        hidden_rates, output_rates = architecture.split_layers(self._learning_rates)
        hidden_rates[:] = TUNING.learning_rate * min(1, math.sqrt(12 / fan_in)) / rate_factor
        output_rates[:] = TUNING.learning_rate * min(2, 20 / architecture.hidden_count) * rate_factor

    @property
    def penalties(self) -> Floats:
        """The L2 penalty of each weight."""
        return self._penalties * self.noise_variance

    def reweight_penalties(self, weights: AnyFloats) -> None:
        """Raise the penalty of the features that have small `weights`, so that they do not fit noise."""
        feature_weights = self.architecture.split_layers(weights)[0][1:]
        squared_norms = np.square(feature_weights, dtype=np.float64).sum(axis=1) + 1e-12
        ratios = np.average(squared_norms, weights=squared_norms) / squared_norms
        factors = np.minimum(ratios**self._reweighting_power, TUNING.max_reweighting_factor)
        self.architecture.split_layers(self._penalties)[0][1:] = self._hidden_penalty * factors[:, None]

    def run_steps(self, rate_schedule: Floats, heartbeat: Callable[[], None]) -> AnyFloats:
        """Take a step per learning rate factor in `rate_schedule`. Return the mean of the iterates."""
        weight_decay = (self.penalties / self.mini_batches.case_count).astype(np.float32)
        weight_sum = np.zeros_like(self.weights)
        layers = self.architecture.split_layers(self.weights)
        gradients = self.architecture.split_layers(self._gradient)
        for rate_factor, (matrix, labels) in zip(rate_schedule.tolist(), self._batch_stream, strict=False):
            activations, outputs = forward(layers, matrix)
            deltas = compute_loss_and_deltas(self.architecture, outputs, labels)[1]
            deltas *= 1 / len(labels)
            backward(layers, matrix, activations, deltas, gradients)
            self._gradient += weight_decay * self.weights
            self._update_weights(rate_factor)
            weight_sum += self.weights
            if not self._step_count % _STEPS_PER_HEARTBEAT:
                heartbeat()
                # Weights that no case uses would decay to subnormal numbers, whose arithmetic is slow.
                for values in (self.weights, self._first_moment):
                    values *= np.abs(values) > 1e-12
        return weight_sum / len(rate_schedule)

    def _update_weights(self, rate_factor: float) -> None:
        """Apply one update in place, overwriting the gradient. The moments omit their factors 1 - beta."""
        scratch, first_moment, second_moment = self._gradient, self._first_moment, self._second_moment
        beta1, beta2 = TUNING.beta1, TUNING.beta2
        self._step_count += 1
        first_moment *= beta1
        first_moment += scratch
        scratch *= scratch
        second_moment *= beta2
        second_moment += scratch
        second_moment += 1e-18
        np.divide(first_moment, np.sqrt(second_moment, out=scratch), out=scratch)
        scratch *= self._learning_rates
        scratch *= rate_factor * (1 - beta1) * math.sqrt((1 - beta2**self._step_count) / (1 - beta2))
        self.weights -= scratch
