"""Maps attributes and their states to input and output neurons."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dmxlite.cases.attributes import Attribute
from dmxlite.cases.training import AttributeSpace
from dmxlite.common.arrays import Ints, offsets_to_local_indices, offsets_to_parent_indices, take_ragged


class InputNeurons(NamedTuple):
    """Per input neuron: its attribute index, its state, and its slot (its index among all input states).

    State 1 of a continuous attribute represents its value.
    """

    attributes: Ints
    states: Ints
    slots: Ints


def list_input_neurons(space: AttributeSpace, inputs: Sequence[Attribute]) -> InputNeurons:
    """Return a neuron per state that training saw, Missing included, and one per continuous value."""
    indices = np.array([attribute.index for attribute in inputs], np.int64)
    slot_offsets, count_indices = take_ragged(space.marginals.offsets, indices)
    has_neuron = space.marginals.state_counts[count_indices] > 0
    has_neuron[slot_offsets[:-1][[attribute.is_continuous for attribute in inputs]] + 1] = True
    slots = np.flatnonzero(has_neuron)
    return InputNeurons(
        indices[offsets_to_parent_indices(slot_offsets)[slots]],
        offsets_to_local_indices(slot_offsets)[slots],
        slots,
    )


def get_output_states(space: AttributeSpace, target: Attribute) -> Ints:
    """Return the state of each output neuron: those that training saw, or only 1 if continuous."""
    return (
        np.ones(1, np.int64) if target.is_continuous else np.flatnonzero(space.marginals.get_counts(target))
    )
