"""Renders clustering and sequence clustering models."""

from collections.abc import Iterator

from dmxlite.content.nodes import DistributionRow, NodeType, ValueType
from dmxlite.content.reading import HISTOGRAM_TYPES, STATE_TYPES, NodeRecord
from dmxlite.shell.model_content import ModelContent
from dmxlite.shell.renderers.primitives import (
    Viewport,
    format_attribute_value,
    format_heading,
    format_number,
    format_omitted,
    format_percent,
    format_percent_bar,
)
from dmxlite.shell.terminal import CYAN, colorize

_MAX_CLUSTERS = 20
_MAX_FEATURES = 4
_MIN_Z_SCORE = 0.1
_MAX_PATHS = 3
_MAX_PATH_LENGTH = 6
_MIN_START_PROBABILITY = 0.005  # a smaller one would print as 0%


def render_clusters(content: ModelContent, viewport: Viewport) -> Iterator[str]:
    yield from format_heading("Clusters", "and what most sets each apart from all cases")
    for cluster, title in _format_titles(content, viewport):
        yield title
        yield from viewport.format_list(
            _describe_distinctive_features(content, cluster) or ["like all cases"]
        )
    yield from _format_omitted_clusters(content, viewport)


def render_sequence_clusters(content: ModelContent, viewport: Viewport) -> Iterator[str]:
    if not content.find_nodes(NodeType.TRANSITION):
        yield from render_clusters(content, viewport)
        return
    yield from format_heading(
        "Clusters", "with their most frequent starts, and the most probable path from each"
    )
    for cluster, title in _format_titles(content, viewport):
        yield title
        for sequence in content.get_children(cluster, NodeType.SEQUENCE):
            starts = sorted(
                content.get_distribution(sequence, *STATE_TYPES), key=lambda row: -row.probability
            )
            for start in starts[:_MAX_PATHS]:
                if start.probability >= _MIN_START_PROBABILITY:
                    path = " → ".join(_find_greedy_path(content, sequence, str(start.value)))
                    yield from viewport.wrap_text(f"{start.probability:4.0%} {path}")
    yield from _format_omitted_clusters(content, viewport)


def _format_titles(content: ModelContent, viewport: Viewport) -> Iterator[tuple[NodeRecord, str]]:
    """Return each displayed cluster with a line that gives its name and size."""
    clusters = viewport.limit_items(content.find_nodes(NodeType.CLUSTER), _MAX_CLUSTERS)
    rows = [
        [
            colorize(node.label, CYAN),
            f"{format_number(round(node.support))} cases",
            format_percent_bar(node.probability),
        ]
        for node in clusters
    ]
    return zip(clusters, viewport.format_rows(rows, "<><"), strict=True)


def _format_omitted_clusters(content: ModelContent, viewport: Viewport) -> list[str]:
    clusters = content.find_nodes(NodeType.CLUSTER)
    return format_omitted(len(viewport.limit_items(clusters, _MAX_CLUSTERS)), len(clusters), "cluster")


def _describe_distinctive_features(content: ModelContent, cluster: NodeRecord) -> list[str]:
    """Describe the states and means of `cluster` with the largest z-scores relative to the population."""

    def get_key(row: DistributionRow) -> tuple[str, str | float | None]:
        return row.name, row.value if row.type in STATE_TYPES else None

    value_types = (*STATE_TYPES, ValueType.CONTINUOUS)
    population = {get_key(row): row for row in content.get_distribution(content.nodes[0], *value_types)}
    features = []
    for row in content.get_distribution(cluster, *value_types):
        baseline = population.get(get_key(row))
        if baseline is None or not row.support:
            continue
        if row.type in STATE_TYPES and 0 < baseline.probability < 1:
            deviation = (baseline.probability * (1 - baseline.probability)) ** 0.5
            z_score = (row.probability - baseline.probability) / deviation
            features.append((z_score, f"{row.name} = {row.value} ({format_percent(row.probability)})"))
        elif row.type not in STATE_TYPES and baseline.variance:
            z_score = (float(row.value) - float(baseline.value)) / baseline.variance**0.5
            mean = content.format_date(row.name, float(row.value)) or format_attribute_value(
                float(row.value), baseline.variance**0.5
            )
            features.append((abs(z_score), f"{'high' if z_score > 0 else 'low'} {row.name} ({mean})"))
    return [
        text for z_score, text in sorted(features, reverse=True)[:_MAX_FEATURES] if z_score > _MIN_Z_SCORE
    ]


def _find_greedy_path(content: ModelContent, sequence: NodeRecord, start: str) -> list[str]:
    """Follow the most probable transition from `start` until the sequence ends or the length limit."""
    states = content.get_distribution(sequence, *HISTOGRAM_TYPES)
    transition_nodes = {
        row.value: node for row, node in zip(states, content.get_children(sequence), strict=False)
    }
    path = [start]
    while len(path) < _MAX_PATH_LENGTH and path[-1] in transition_nodes:
        transitions = content.get_distribution(transition_nodes[path[-1]])
        best = max(transitions, key=lambda row: row.probability, default=None)
        if best is None or best.type == ValueType.MISSING:
            return path
        path.append(str(best.value))
    return [*path, "…"]
