"""The content of a sequence clustering model: the transition matrix of each cluster and the population."""

from collections.abc import Iterator

import numpy as np

from dmxlite.algorithms.clustering.content import build_cluster_node, build_distribution_rows
from dmxlite.algorithms.common.capabilities import AttributeProfile, SupportsClusterProfiles
from dmxlite.algorithms.common.distribution_rows import VALUE_TYPES
from dmxlite.algorithms.common.membership import format_cluster_caption
from dmxlite.algorithms.sequence_clustering.transitions import TransitionEncoder
from dmxlite.common.arrays import Floats
from dmxlite.content.nodes import ContentNode, DistributionRow, NodeType, ValueType

_ROOT_ID = "0"
_SEQUENCE_ID_BASE, _MIN_ID_STRIDE = 32767, 65535


def _get_id_stride(encoder: TransitionEncoder | None) -> int:
    """Return the gap between consecutive sequence node IDs, which must fit their transition nodes."""
    return max(_MIN_ID_STRIDE, len(encoder.transitions.codes) + 1 if encoder else 0)


def parse_node_id(
    node_id: str, encoder: TransitionEncoder | None, cluster_count: int
) -> tuple[int | None, int | None]:
    """Return the cluster index and the sequence state of a node; None where it has none."""
    cluster_number, offset = int(node_id), 0
    if cluster_number > _SEQUENCE_ID_BASE:
        cluster_number, offset = divmod(cluster_number - _SEQUENCE_ID_BASE, _get_id_stride(encoder))
    cluster = cluster_number - 1 if 0 < cluster_number <= cluster_count else None
    return cluster, offset - 1 if offset else None


def _build_row(encoder: TransitionEncoder, state: int, support: float, probability: float) -> DistributionRow:
    value_type = VALUE_TYPES[encoder.attribute.kind] if state else ValueType.MISSING
    return DistributionRow(
        encoder.attribute.name, encoder.labels[state], support, probability, 0.0, value_type
    )


def _build_start_rows(encoder: TransitionEncoder, counts: Floats) -> list[DistributionRow]:
    """Return the initial state distribution. Empty sequences count as Missing."""
    start_counts, outgoing = np.zeros(len(encoder.labels)), encoder.get_outgoing_slice(0)
    start_counts[encoder.transitions.targets[outgoing]] = counts[outgoing]
    total = start_counts.sum() or 1
    return [
        _build_row(encoder, state, count, count / total) for state, count in enumerate(start_counts.tolist())
    ]


def _build_node(
    node_id: int, node_type: NodeType, parent: str, caption: str, rows: list[DistributionRow], support: float
) -> ContentNode:
    return ContentNode(
        str(node_id),
        node_type,
        parent,
        caption=caption,
        description=caption,
        distribution=rows,
        support=support,
        short_caption=caption,
    )


def _iter_chain_nodes(
    encoder: TransitionEncoder, cluster_number: int, parent: str, counts: Floats
) -> Iterator[ContentNode]:
    """Yield a sequence node and one transition node per state, from (n_transitions,) `counts`."""
    node_id = _SEQUENCE_ID_BASE + _get_id_stride(encoder) * cluster_number
    start_rows, caption = _build_start_rows(encoder, counts), f"Sequence level for cluster {cluster_number}"
    yield _build_node(node_id, NodeType.SEQUENCE, parent, caption, start_rows, 0)
    for state, start in enumerate(start_rows):
        if state:
            outgoing = encoder.get_outgoing_slice(state)
            is_observed = counts[outgoing] > 0
            targets = encoder.transitions.targets[outgoing][is_observed]
            frequencies = counts[outgoing][is_observed] / counts[outgoing].sum()
            probabilities = {0: 0.0} | dict(zip(targets.tolist(), frequencies.tolist(), strict=True))
        else:  # nothing follows Missing; the transitions from state 0 are in `start_rows`
            probabilities = {0: float(start.support > 0)}
        rows = [
            _build_row(encoder, target, probability * start.support, probability)
            for target, probability in probabilities.items()
        ]
        caption = f"Transition row for sequence state {state}"
        yield _build_node(
            node_id + 1 + state, NodeType.TRANSITION, str(node_id), caption, rows, start.support
        )


def iter_sequence_nodes(
    model: SupportsClusterProfiles, encoder: TransitionEncoder | None, transition_counts: Floats
) -> Iterator[ContentNode]:
    """Yield all nodes, depth first. transition_counts: (n_clusters, n_transitions)."""
    population_rows, *cluster_rows = build_distribution_rows(model)
    population_counts = encoder.transitions.counts.astype(float) if encoder else np.zeros(0)
    yield ContentNode(
        _ROOT_ID,
        NodeType.MODEL,
        caption="(All)",
        description="(All)",
        distribution=(_build_start_rows(encoder, population_counts) if encoder else []) + population_rows,
        support=model.space.case_count,
        short_caption="(All)",
    )
    for cluster, rows in enumerate(cluster_rows):
        start_rows = _build_start_rows(encoder, transition_counts[cluster]) if encoder else []
        node = build_cluster_node(
            model, cluster, _ROOT_ID, format_cluster_caption(cluster), start_rows + rows
        )
        yield node
        if encoder:
            yield from _iter_chain_nodes(encoder, cluster + 1, node.id, transition_counts[cluster])
    if encoder:
        yield from _iter_chain_nodes(encoder, len(cluster_rows) + 1, _ROOT_ID, population_counts)


def iter_transition_profiles(encoder: TransitionEncoder, counts: Floats) -> Iterator[AttributeProfile]:
    """Yield each transition's frequency among all of a cluster's. counts: (n_clusters, n_transitions)."""
    attribute, transitions, totals = encoder.attribute, encoder.transitions, counts.sum(axis=1)
    source_labels, target_labels = ["[Start]", *encoder.labels[1:]], ["[End]", *encoder.labels[1:]]
    for source, target, cluster_counts in zip(
        transitions.sources, transitions.targets, counts.T, strict=True
    ):
        label = f"{source_labels[source]} -> {target_labels[target]}"
        yield AttributeProfile(attribute.name, label, VALUE_TYPES[attribute.kind], cluster_counts, totals)
