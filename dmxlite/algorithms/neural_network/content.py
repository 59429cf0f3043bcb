"""A network's content: the marginal statistics, the input layer, and the layers of each subnetwork."""

import math
from collections.abc import Iterator, Mapping
from itertools import repeat

import numpy as np

from dmxlite.algorithms.common.distribution_rows import VALUE_TYPES, build_marginal_rows
from dmxlite.algorithms.neural_network.neurons import get_output_states, list_input_neurons
from dmxlite.algorithms.neural_network.subnetwork import Subnetwork
from dmxlite.cases.attributes import Attribute
from dmxlite.cases.training import AttributeSpace
from dmxlite.common.arrays import Floats
from dmxlite.common.conversions import format_number
from dmxlite.content.nodes import ContentNode, DistributionRow, NodeType, ValueType
from dmxlite.content.xml import escape_xml

# A node's ID starts with its type's position here.
_NODE_TYPES = (
    NodeType.MODEL,
    NodeType.NETWORK_MARGINAL,
    NodeType.SUBNETWORK,
    NodeType.INPUT_LAYER,
    NodeType.HIDDEN_LAYER,
    NodeType.OUTPUT_LAYER,
    NodeType.INPUT_NODE,
    NodeType.HIDDEN_NODE,
    NodeType.OUTPUT_NODE,
)


def _create_node(
    node_type: NodeType, parent: ContentNode | None, subnetwork_index: int = 0, position: int = 0
) -> ContentNode:
    return ContentNode(
        f"{_NODE_TYPES.index(node_type)}{subnetwork_index:08x}{position:08x}",
        node_type,
        parent.id if parent else None,
    )


def iter_network_nodes(space: AttributeSpace, subnetworks: Mapping[int, Subnetwork]) -> Iterator[ContentNode]:
    yield (root := _create_node(NodeType.MODEL, None))
    used_attributes = sorted({*space.inputs, *space.targets}, key=lambda attribute: attribute.index)
    yield _create_node(NodeType.NETWORK_MARGINAL, root)._replace(
        distribution=build_marginal_rows(space, used_attributes)
    )
    yield (layer := _create_node(NodeType.INPUT_LAYER, root))
    input_indices = np.unique(
        np.concatenate([subnetwork.input_indices for subnetwork in subnetworks.values()])
    )
    neurons = list_input_neurons(space, [space.attributes[index] for index in input_indices])
    input_ids = []
    for position, (index, state) in enumerate(zip(neurons.attributes, neurons.states, strict=True)):
        node = _describe_neuron(
            space, space.attributes[index], state, _create_node(NodeType.INPUT_NODE, layer, 0, position)
        )
        input_ids.append(node.id)
        yield node
    for subnetwork_index, target in enumerate(space.targets):
        subnetwork = subnetworks[target.index]
        source_ids = [
            input_ids[index]
            for index in np.flatnonzero(np.isin(neurons.attributes, subnetwork.input_indices))
        ]
        yield (subnetwork_node := _create_node(NodeType.SUBNETWORK, root, subnetwork_index))
        yield (layer := _create_node(NodeType.HIDDEN_LAYER, subnetwork_node, subnetwork_index))
        if subnetwork.hidden_weights is not None:
            hidden = list(_iter_hidden_nodes(layer, subnetwork_index, source_ids, subnetwork.hidden_weights))
            yield from hidden
            source_ids = [node.id for node in hidden]
        yield (layer := _create_node(NodeType.OUTPUT_LAYER, subnetwork_node, subnetwork_index))
        yield from _iter_output_nodes(space, target, layer, subnetwork_index, source_ids, subnetwork)


def _iter_hidden_nodes(
    layer: ContentNode, subnetwork_index: int, source_ids: list[str], weights: Floats
) -> Iterator[ContentNode]:
    for position, (bias, *incoming_weights) in enumerate(weights.T.tolist()):
        yield _create_node(NodeType.HIDDEN_NODE, layer, subnetwork_index, position)._replace(
            description=str(position),
            rule=str(position),
            distribution=_build_weight_rows([*source_ids, ""], [*incoming_weights, bias]),
        )


def _iter_output_nodes(
    space: AttributeSpace,
    target: Attribute,
    layer: ContentNode,
    subnetwork_index: int,
    source_ids: list[str],
    subnetwork: Subnetwork,
) -> Iterator[ContentNode]:
    neurons = zip(get_output_states(space, target), subnetwork.output_weights.T.tolist(), strict=True)
    for position, (state, (bias, *incoming_weights)) in enumerate(neurons):
        node = _describe_neuron(
            space, target, state, _create_node(NodeType.OUTPUT_NODE, layer, subnetwork_index, position)
        )
        weights = _build_weight_rows(source_ids, incoming_weights)
        bias_row = DistributionRow("", bias, 0, 0, subnetwork.residual_variance, ValueType.COEFFICIENT)
        if target.is_continuous:
            yield node._replace(distribution=[*weights, *node.distribution, bias_row])
        else:
            yield node._replace(
                description=f"{target.name}={target.labels[state]}",
                distribution=[*weights, bias_row, *node.distribution],
            )


def _build_weight_rows(
    names: list[str], weights: list[float]
) -> list[tuple[str, float, float, float, float, int]]:
    return list(zip(names, weights, repeat(0), repeat(0), repeat(0), repeat(ValueType.COEFFICIENT.value)))


def _describe_neuron(
    space: AttributeSpace, attribute: Attribute, state: int, node: ContentNode
) -> ContentNode:
    """Return `node` with the name, rule and distribution of a state, or of a continuous value."""
    name, value_type = attribute.name, VALUE_TYPES[attribute.kind] if state else ValueType.MISSING
    if attribute.is_continuous and state:
        mean, variance = space.marginals.mean[attribute.index], space.marginals.variance[attribute.index]
        points = "".join(
            f'<LinearNorm orig="{format_number(mean + norm * math.sqrt(variance))}" norm="{norm}" />'
            for norm in (-1, 1)
        )
        rule = f'<NormContinuous field="{escape_xml(name)}">{points}</NormContinuous>'
        row = DistributionRow(name, mean, 0, 0, variance, value_type)
    else:
        rule = f'<NormDiscrete field="{escape_xml(name)}" value="{escape_xml(attribute.labels[state])}" />'
        row = DistributionRow(name, attribute.labels[state], 0, 0, 0, value_type)
    return node._replace(
        attribute=name, description=name, rule=rule, distribution=[row], column=attribute.column
    )
