"""Sensitivity analysis of a network: the effect of each input value on the outputs, from the content."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dmxlite.common.arrays import Floats
from dmxlite.content.nodes import DistributionRow, NodeType, ValueType
from dmxlite.content.reading import HISTOGRAM_TYPES, ContentTree, NodeRecord, get_state

# Maps the name of a continuous attribute to its (minimum, maximum) in the training data.
type BoundsLookup = Callable[[str], tuple[float, float]]

_BIAS = ""  # the source node ID of a bias weight


class InputValue(NamedTuple):
    """One input attribute at one value, with all other inputs at their mean, which is z-score 0.

    `value` is a state, None for Missing, or a number with the z-score `z_score`.
    `activations` maps the ID of each of the attribute's input nodes to its z-score.
    """

    attribute: str
    value: str | float | None
    z_score: float
    activations: dict[str, float]


class TargetEffects(NamedTuple):
    """The effect of each input value on one target.

    changes: (n_input_values, n_outputs), in log odds or in the unit of a continuous target.
    magnitudes: (n_input_values,), the range of a row of `changes`, or its absolute value if continuous.
    ranking: the indices of the input values with a nonzero magnitude, largest first.
    """

    target: str
    hidden_node_count: int
    outputs: list[DistributionRow]
    changes: Floats
    magnitudes: Floats
    ranking: list[int]

    @property
    def is_continuous(self) -> bool:
        return self.outputs[0].type == ValueType.CONTINUOUS


def iter_input_values(content: ContentTree, get_bounds: BoundsLookup) -> Iterator[InputValue]:
    """Yield each continuous input at its mean ± 1 standard deviation, then each state of the others."""
    priors = {
        (row.name, get_state(row)): row.probability
        for node in content.find_nodes(NodeType.NETWORK_MARGINAL)
        for row in content.get_distribution(node, *HISTOGRAM_TYPES)
    }
    states_by_attribute: dict[str, list[tuple[str, str | None, float]]] = defaultdict(list)
    for node in content.find_nodes(NodeType.INPUT_NODE):
        (row,) = content.get_distribution(node)
        if row.type == ValueType.CONTINUOUS:
            yield from _iter_continuous_values(node.id, row, get_bounds)
        elif 0 < (prior := priors.get((row.name, get_state(row)), 0)) < 1:
            states_by_attribute[row.name].append((node.id, get_state(row), prior))
    for attribute, states in states_by_attribute.items():
        for active_id, state, _ in states:
            activations = {
                node_id: ((node_id == active_id) - prior) / (prior * (1 - prior)) ** 0.5
                for node_id, _, prior in states
            }
            yield InputValue(attribute, state, 0, activations)


def _iter_continuous_values(
    node_id: str, row: DistributionRow, get_bounds: BoundsLookup
) -> Iterator[InputValue]:
    """Clip the values to the training range, outside which a network's outputs are arbitrary."""
    mean, deviation = float(row.value), row.variance**0.5
    if not deviation:
        return
    for value in np.clip([mean + deviation, mean - deviation], *get_bounds(row.name)).tolist():
        if z_score := (value - mean) / deviation:
            yield InputValue(row.name, value, z_score, {node_id: z_score})


def compute_effects(
    content: ContentTree, input_values: Sequence[InputValue], subnetworks: Sequence[NodeRecord]
) -> Iterator[TargetEffects]:
    """Yield the effects on the target of each subnetwork that has output nodes."""
    for subnetwork in subnetworks:
        hidden_nodes, output_nodes = map(content.get_children, content.get_children(subnetwork))
        if not output_nodes:
            continue
        outputs = [
            content.get_distribution(node, *HISTOGRAM_TYPES, ValueType.CONTINUOUS)[0] for node in output_nodes
        ]
        changes = _compute_output_changes(content, input_values, hidden_nodes, output_nodes)
        if outputs[0].type == ValueType.CONTINUOUS:
            changes *= outputs[0].variance ** 0.5
            magnitudes = np.abs(changes[:, 0])
        else:
            magnitudes = np.ptp(changes, axis=1)
        ranking = np.argsort(-magnitudes, kind="stable")[: np.count_nonzero(magnitudes)].tolist()
        yield TargetEffects(
            output_nodes[0].attribute, len(hidden_nodes), outputs, changes, magnitudes, ranking
        )


def _read_weights(content: ContentTree, layer: Sequence[NodeRecord]) -> dict[str, Floats]:
    """Return the weights into `layer`, shape (n_nodes,), by the ID of their source node."""
    weights: dict[str, Floats] = defaultdict(lambda: np.zeros(len(layer)))
    for index, node in enumerate(layer):
        for row in content.get_distribution(node, ValueType.COEFFICIENT):
            weights[row.name][index] = float(row.value)
    return weights


def _compute_output_changes(
    content: ContentTree,
    input_values: Sequence[InputValue],
    hidden_nodes: Sequence[NodeRecord],
    output_nodes: Sequence[NodeRecord],
) -> Floats:
    """Return the change in each output's weighted sum, shape (n_input_values, n_outputs)."""
    first_layer = hidden_nodes or output_nodes
    input_weights = _read_weights(content, first_layer)
    sums = np.zeros((len(input_values), len(first_layer)))
    for index, input_value in enumerate(input_values):
        activations = np.array(list(input_value.activations.values()))
        sums[index] = activations @ np.array([input_weights[node_id] for node_id in input_value.activations])
    if not hidden_nodes:
        return sums
    output_weights = _read_weights(content, output_nodes)
    hidden_changes = np.tanh(sums + input_weights[_BIAS]) - np.tanh(input_weights[_BIAS])
    changes: Floats = hidden_changes @ np.array([output_weights[node.id] for node in hidden_nodes])
    return changes
