"""Encodes a subnetwork's inputs as features, and converts weights between features and input neurons.

The content's neuron for a state is a standardized indicator, which is never 0. Computation uses one-hot
features instead, so that cases stay sparse and the L2 penalty shrinks rare states more than common ones.
The two encodings are affine functions of each other, so weights convert exactly.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dmxlite.algorithms.neural_network.design_matrix import DesignMatrix
from dmxlite.algorithms.neural_network.neurons import list_input_neurons
from dmxlite.cases.attributes import Attribute, StorageLayout
from dmxlite.cases.block import NO_ENTRIES, Block, SparseEntries, compute_state_offsets
from dmxlite.cases.training import AttributeSpace
from dmxlite.common.arrays import Floats, Ints, offsets_to_parent_indices, take_ragged

MAX_Z_SCORE = 1e100  # keeps pre-activations finite for any prediction input


def compute_standardization(space: AttributeSpace, indices: Ints | list[int]) -> tuple[Floats, Floats]:
    """Return the means and inverse standard deviations of attributes; the inverse is 0 for a constant.

    Both are rounded to 30 bits, so that training does not depend on the order in which blocks were summed.
    """
    fraction, exponent = np.frexp(np.sqrt(space.marginals.variance[indices]))
    unit = np.ldexp(1.0, exponent - 30)
    return np.round(space.marginals.mean[indices] / unit) * unit, _invert_or_zero(
        np.round(fraction * 2**30) * unit
    )


def _invert_or_zero(values: Floats) -> Floats:
    inverse: Floats = np.divide(1, values, out=np.zeros_like(values), where=values > 0)
    return inverse


class FeatureEncoder:
    """Encodes blocks as design matrices.

    Feature 0 is the constant 1. Then come the case-level continuous values, a missing indicator for each of
    them that had a NULL in training, the case-level one-hot states, and the nested attributes.

    A slot is one state of one input, numbered by `slot_offsets`. A continuous input has two slots: Missing
    and present.
    """

    def __init__(
        self, space: AttributeSpace, inputs: Sequence[Attribute], for_training: bool = False
    ) -> None:
        marginals, indices = space.marginals, np.array([attribute.index for attribute in inputs], np.int64)
        self.slot_offsets = compute_state_offsets(inputs)
        self._slot_inputs = offsets_to_parent_indices(self.slot_offsets)
        slot_counts = marginals.state_counts[take_ragged(marginals.offsets, indices)[1]]
        self._slot_frequencies = slot_counts / space.case_count
        self._neuron_slots = list_input_neurons(space, inputs).slots
        if for_training:
            self.means, self.inverse_stdevs = compute_standardization(space, indices)
        else:
            self.means = marginals.mean[indices]
            self.inverse_stdevs = _invert_or_zero(np.sqrt(marginals.variance[indices]))

        is_continuous = np.array([attribute.is_continuous for attribute in inputs], bool)
        is_nested = np.array([attribute.layout is StorageLayout.SPARSE for attribute in inputs], bool)
        continuous = np.flatnonzero(is_continuous & ~is_nested)
        discrete = np.flatnonzero(~is_continuous & ~is_nested)
        self._nullable_positions = np.flatnonzero(self._slot_frequencies[self.slot_offsets[continuous]])
        is_nested_slot = is_nested[self._slot_inputs]
        is_nested_slot[self.slot_offsets[:-1]] = False
        present_slots = self.slot_offsets[:-1] + 1
        self._number_features(
            (present_slots[continuous], True),
            (self.slot_offsets[continuous[self._nullable_positions]], False),
            (take_ragged(self.slot_offsets, discrete)[1], False),
            (np.flatnonzero(is_nested_slot), False),
            (present_slots[is_continuous & is_nested], True),
        )

        self._continuous_indices = indices[continuous].tolist()
        self._discrete_indices = indices[discrete].tolist()
        self._standardization = self.means[continuous, None], self.inverse_stdevs[continuous, None]
        index_dtype = np.min_scalar_type(self.feature_count)
        self._one_hot_offsets = self._indicator_features[self.slot_offsets[discrete], None].astype(
            index_dtype
        )
        self._nested_positions = np.full(len(space.attributes) * is_nested.any(), -1, np.int32)
        self._nested_positions[indices[is_nested]] = np.flatnonzero(is_nested)
        # The mean number of nonzero features per case, excluding the constant.
        mean_nested_count = float(self._slot_frequencies[is_nested_slot].sum())
        self.mean_active_features = len(continuous) + len(discrete) + mean_nested_count

    def _number_features(self, *groups: tuple[Ints, bool]) -> None:
        """Give each slot of each (slots, is_value) group the next index, as a value or indicator feature."""
        # Per slot, the index of its indicator feature and of its value feature; 0 for none.
        self._indicator_features, self._value_features = np.zeros((2, self.slot_offsets[-1]), np.int32)
        self.feature_count = 1
        for slots, is_value in groups:
            features = self._value_features if is_value else self._indicator_features
            features[slots] = self.feature_count + np.arange(len(slots))
            self.feature_count += len(slots)

    def iter_designs(
        self, block: Block, batch_size: int, dtype: Any = np.float64
    ) -> Iterator[tuple[slice, DesignMatrix]]:
        """Yield the row slice and the design matrix of every `batch_size` cases of `block`."""
        cases, features, feature_values = nested = self._encode_nested(block)
        for start in range(0, block.size, batch_size):
            row_slice = slice(start, min(start + batch_size, block.size))
            if len(cases):
                entry_slice = slice(*np.searchsorted(cases, np.array([start, row_slice.stop], cases.dtype)))
                nested = SparseEntries(
                    cases[entry_slice] - start, features[entry_slice], feature_values[entry_slice]
                )
            one_hot_rows = np.array(
                [block.dense[index][row_slice] for index in self._discrete_indices],
                self._one_hot_offsets.dtype,
            )
            one_hot_rows = one_hot_rows.reshape(-1, row_slice.stop - start) + self._one_hot_offsets
            dense_rows = self._build_dense_rows(block, row_slice).astype(dtype, copy=False)
            yield row_slice, DesignMatrix(self.feature_count, dense_rows, one_hot_rows, nested)

    def _build_dense_rows(self, block: Block, row_slice: slice) -> Floats:
        continuous_count = len(self._continuous_indices)
        rows = np.empty(
            (1 + continuous_count + len(self._nullable_positions), row_slice.stop - row_slice.start)
        )
        rows[0] = 1
        if continuous_count:
            values = rows[1 : continuous_count + 1]
            np.concatenate(
                [block.dense[index][row_slice] for index in self._continuous_indices], out=values.reshape(-1)
            )
            rows[continuous_count + 1 :] = np.isnan(values[self._nullable_positions])
            standardize(values, *self._standardization)
        return rows

    def _encode_nested(self, block: Block) -> SparseEntries:
        if not len(self._nested_positions) or not len(block.sparse.cases):
            return NO_ENTRIES
        positions = self._nested_positions[block.sparse.attributes]
        input_entries = np.flatnonzero(positions >= 0)
        cases, positions, values = (
            block.sparse.cases[input_entries],
            positions[input_entries],
            block.sparse.values[input_entries],
        )
        first_slots = self.slot_offsets[positions]
        is_continuous = self._value_features[first_slots + 1] > 0
        indicators = self._indicator_features[
            first_slots + np.where(is_continuous, 1, values).astype(np.intp)
        ]
        if not is_continuous.any():
            return SparseEntries(cases, indicators, np.ones(len(cases)))
        # A continuous entry becomes two: its indicator, then its standardized value.
        source_entries = np.repeat(np.arange(len(cases)), 1 + is_continuous)
        value_entries = np.flatnonzero(np.diff(source_entries) == 0) + 1
        features = indicators[source_entries]
        feature_values = np.ones(len(source_entries))
        continuous_inputs = positions[is_continuous]
        features[value_entries] = self._value_features[first_slots[is_continuous] + 1]
        feature_values[value_entries] = standardize(
            values[is_continuous], self.means[continuous_inputs], self.inverse_stdevs[continuous_inputs]
        )
        return SparseEntries(cases[source_entries], features, feature_values)

    def to_neuron_weights(self, weights: Floats) -> Floats:
        """Convert (feature_count, k) weights to equivalent (1 + n_input_neurons, k) ones, biases first."""
        effects = np.where(self._indicator_features[:, None] > 0, weights[self._indicator_features], 0)
        mean_effects = self._sum_by_input(self._slot_frequencies[:, None] * effects)
        value_slots = np.flatnonzero(self._value_features)
        # A continuous input has no "present" neuron, so its Missing neuron carries the difference.
        reference = mean_effects[self._slot_inputs]
        reference[value_slots - 1] = effects[value_slots]
        converted = (effects - reference) * self._compute_indicator_stdevs()
        converted[value_slots] = weights[self._value_features[value_slots]] * (
            self.inverse_stdevs[self._slot_inputs[value_slots], None] > 0
        )
        return np.vstack([weights[0] + mean_effects.sum(axis=0), converted[self._neuron_slots]])

    def compute_slot_effects(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return each slot's contribution to the pre-activations, and their slope in its z-score.

        `weights` is (1 + n_input_neurons, k); both results are (n_slots, k). A state that training did not
        see counts as Missing.
        """
        slot_weights = np.zeros((len(self._slot_frequencies), weights.shape[1]))
        slot_weights[self._neuron_slots] = weights[1:]
        is_value = self._value_features[:, None] > 0
        indicator_weights = np.where(is_value, 0, slot_weights) * _invert_or_zero(
            self._compute_indicator_stdevs()
        )
        effects = (
            indicator_weights
            - self._sum_by_input(self._slot_frequencies[:, None] * indicator_weights)[self._slot_inputs]
        )
        missing_effects = effects[self.slot_offsets[:-1]] * (
            self._slot_frequencies[self.slot_offsets[:-1], None] > 0
        )
        return np.where(
            self._slot_frequencies[:, None] > 0, effects, missing_effects[self._slot_inputs]
        ), slot_weights * is_value

    def to_feature_weights(self, weights: Floats) -> Floats:
        """Invert `to_neuron_weights`."""
        effects, slopes = self.compute_slot_effects(weights)
        # Each input's contribution when none of its indicators is set.
        default_effects = self._sum_by_input(effects * (self._indicator_features[:, None] == 0))
        converted = np.empty((self.feature_count, weights.shape[1]))
        converted[self._indicator_features] = effects - default_effects[self._slot_inputs]
        converted[self._value_features] = slopes
        converted[0] = weights[0] + default_effects.sum(axis=0)
        return converted

    def _compute_indicator_stdevs(self) -> Floats:
        return np.sqrt(self._slot_frequencies * (1 - self._slot_frequencies))[:, None]

    def _sum_by_input(self, per_slot: Floats) -> Floats:
        sums: Floats = np.add.reduceat(per_slot, self.slot_offsets[:-1], axis=0)
        return sums


@np.errstate(over="ignore")
def standardize(values: Floats, means: Floats, inverse_stdevs: Floats) -> Floats:
    """Convert `values` to z-scores in place. NaN becomes 0."""
    values -= means
    values *= inverse_stdevs
    if not np.vdot(values, values) < MAX_Z_SCORE:
        values.clip(-MAX_Z_SCORE, MAX_Z_SCORE, out=values)
        np.putmask(values, np.isnan(values), 0)
    return values
