"""The training objective of one subnetwork: its batches, and its loss and gradient over all blocks."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dmxlite.algorithms.neural_network.features import FeatureEncoder, compute_standardization
from dmxlite.algorithms.neural_network.layers import (
    Architecture,
    Batch,
    compute_batch_size,
    compute_loss_and_gradient,
)
from dmxlite.algorithms.neural_network.neurons import get_output_states
from dmxlite.algorithms.neural_network.validation_split import CaseFilter
from dmxlite.cases.attributes import Attribute
from dmxlite.cases.block import Block
from dmxlite.cases.training import AttributeSpace
from dmxlite.common.arrays import Floats, Ints
from dmxlite.runtime.blocks import Blocks

type ProgressCallback = Callable[[float], None]

_MAX_DENSIFIED_CELLS = 1_500_000


class Objective:
    """Encodes blocks as batches for one target. It is small, because each pass sends it to the workers."""

    def __init__(self, space: AttributeSpace, target: Attribute, hidden_count: int) -> None:
        self.encoder = FeatureEncoder(space, space.get_inputs_for(target), for_training=True)
        self._target_index = target.index
        states = get_output_states(space, target)
        output_count = 1 if len(states) == 2 else len(states)
        self.architecture = Architecture(
            self.encoder.feature_count, hidden_count, output_count, target.is_continuous
        )
        self._standardization = compute_standardization(space, [target.index])
        self._labels_by_state = np.zeros(target.state_count, np.float32 if len(states) == 2 else np.int16)
        self._labels_by_state[states] = [1, -1] if len(states) == 2 else np.arange(len(states))
        log_counts = np.log(space.marginals.get_counts(target)[states])
        # The output biases that reproduce the marginal distribution.
        self.prior_biases: Floats = (
            np.diff(log_counts) if len(states) == 2 else log_counts - log_counts.mean()
        )
        # A pass with a single neuron does not materialize the matrix, so its batches can be larger.
        cells_per_case, weight_count = self.encoder.mean_active_features + 1, self.architecture.weight_count
        self.max_batch_size = compute_batch_size(
            min(self.encoder.feature_count, 16 * cells_per_case) + hidden_count + 2 * output_count,
            weight_count,
        )
        self._pass_batch_size = (
            self.max_batch_size
            if self.architecture.first_layer_width > 1
            else compute_batch_size(cells_per_case, weight_count)
        )

    def iter_batches(
        self, block: Block, rows: Ints, batch_size: int = 0, dtype: Any = np.float64
    ) -> Iterator[Batch]:
        """Yield the cases at `rows`, which all have a label, in equal batches of at most `batch_size`."""
        if len(rows) < block.size or (np.diff(rows) < 0).any():
            block = block.take(rows)
        labels = block.dense[self._target_index]
        if self.architecture.is_continuous:
            labels = ((labels - self._standardization[0]) * self._standardization[1]).astype(dtype)
        else:
            labels = self._labels_by_state.take(labels)
        batch_count = max(-(-block.size // (batch_size or self.max_batch_size)), 1)
        for row_slice, design in self.encoder.iter_designs(
            block, max(-(-block.size // batch_count), 1), dtype
        ):
            yield Batch(design, labels[row_slice])

    def cache_batches(
        self, block: Block, rows: Ints, batch_size: int = 0, dtype: Any = np.float64
    ) -> list[Batch]:
        """Return the batches of `iter_batches` for repeated use, densified if they are small."""
        batches = self.iter_batches(block, rows, batch_size, dtype)
        if block.size * self.architecture.feature_count > _MAX_DENSIFIED_CELLS:
            return list(batches)
        return [Batch(design.densify(), labels) for design, labels in batches]

    def evaluate_blocks(
        self, blocks: Blocks[Block], case_filter: CaseFilter, weights: Floats
    ) -> tuple[float, Floats]:
        """Return the loss and gradient over the cases of `case_filter`, in one pass over `blocks`."""
        return blocks.sum(partial(self._evaluate_block, case_filter, weights))

    def _evaluate_block(self, case_filter: CaseFilter, weights: Floats, block: Block) -> tuple[float, Floats]:
        batches = self.iter_batches(block, case_filter.select_rows(block), self._pass_batch_size)
        return compute_loss_and_gradient(self.architecture, weights, batches)


class FitResult(NamedTuple):
    """Flat feature weights, and the mean holdout loss (the training loss if there is no holdout)."""

    weights: Floats
    loss: float
