"""The stored weights of one target."""

from typing import NamedTuple

from dmxlite.common.arrays import Floats, Ints
from dmxlite.common.stored_schema import stored


@stored(
    "neural_network.subnetwork",
    input_indices="inputs",
    hidden_weights="hidden",
    output_weights="output",
    residual_variance="variance",
)
class Subnetwork(NamedTuple):
    """The weights that the content shows. Each layer has its biases in row 0.

    input_indices: attribute indices; `list_input_neurons` gives their neurons.
    hidden_weights: (1 + n_input_neurons, n_hidden), or None without a hidden layer.
    output_weights: (1 + n_layer_inputs, n_outputs); `get_output_states` gives the outputs' states.
    residual_variance: of a continuous target, in its squared unit.
    """

    input_indices: Ints
    hidden_weights: Floats | None
    output_weights: Floats
    residual_variance: float
