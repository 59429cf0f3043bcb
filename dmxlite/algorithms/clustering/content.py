"""The content of a clustering model: a root, and one node per cluster."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from dmxlite.algorithms.common.capabilities import SupportsClusterProfiles
from dmxlite.algorithms.common.distribution_rows import build_histogram_rows
from dmxlite.algorithms.common.membership import format_cluster_caption
from dmxlite.cases.attributes import Attribute, AttributeKind
from dmxlite.common.arrays import Ints, to_numpy
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import format_value, from_numbers, to_comparison_keys
from dmxlite.content.nodes import ContentNode, DistributionRow, NodeType

_RANGE_STDEVS = 3  # half the width of a described range
# Outside these magnitudes, 10 decimals would lose most digits or print meaningless ones.
_FIXED_POINT_RANGE = 1e-6, 1e15


def sort_state_codes(attribute: Attribute) -> Ints:
    """Return the state codes, Missing first and then by ascending value."""
    if attribute.kind is not AttributeKind.DISCRETE:
        return np.arange(attribute.state_count)
    return np.append(
        0, to_numpy(pc.sort_indices(to_comparison_keys(attribute.values[1:]))).astype(np.int64) + 1
    )


def format_numbers(attribute: Attribute, numbers: list[float]) -> list[str]:
    """Format `numbers` in the data type of the continuous `attribute`."""
    return [format_value(value) for value in from_numbers(np.array(numbers), attribute.type).to_pylist()]


def _format_bounds(attribute: Attribute, bounds: list[float]) -> list[str]:
    """Format the range bounds of a description. A DOUBLE has 10 decimals, as in SSAS 2019."""
    if attribute.type is not DataType.DOUBLE:
        return format_numbers(attribute, bounds)
    low, high = _FIXED_POINT_RANGE
    return [
        f"{bound:z.10f}" if not bound or low <= abs(bound) < high else format_value(bound) for bound in bounds
    ]


def build_distribution_rows(model: SupportsClusterProfiles) -> list[list[DistributionRow]]:
    """Return the NODE_DISTRIBUTION of the population, followed by that of each cluster."""
    tables: list[list[DistributionRow]] = [[] for _ in range(len(model.supports) + 1)]
    marginals = model.space.marginals
    for attribute in model.profiled_attributes:
        counts, means, variances = model.get_cluster_distribution(attribute)
        order, index = sort_state_codes(attribute).tolist(), attribute.index
        population = (
            marginals.get_counts(attribute).tolist(),
            marginals.mean[index],
            marginals.variance[index],
        )
        clusters = zip(counts.tolist(), means.tolist(), variances.tolist(), strict=True)
        for table, (state_counts, mean, variance) in zip(tables, (population, *clusters), strict=True):
            rows = build_histogram_rows(attribute, state_counts, None, mean, variance)
            table += [rows[code] for code in order]
    return tables


def _describe_clusters(model: SupportsClusterProfiles) -> list[str]:
    """Return each cluster's value ranges and overrepresented states, the most distinctive first."""
    terms: list[list[tuple[float, str]]] = [[] for _ in model.supports]
    marginals = model.space.marginals
    for attribute in model.profiled_attributes:
        counts, means, variances = model.get_cluster_distribution(attribute)
        marginal_probabilities = np.maximum(marginals.get_counts(attribute), 1) / model.space.case_count
        lifts = counts / model.supports[:, None] / marginal_probabilities
        if not attribute.is_continuous:
            for cluster, code in np.argwhere(lifts[:, 1:] > 1 + 1e-9).tolist():
                text = f"{attribute.caption}={attribute.labels[code + 1]}"
                terms[cluster].append((lifts[cluster, code + 1], text))
            continue
        stdevs, bounds = np.sqrt(variances), marginals.get_bounds([attribute])
        lower_bounds, upper_bounds = (
            _format_bounds(attribute, np.clip(means + stdev_count * stdevs, *bounds).tolist())
            for stdev_count in (-_RANGE_STDEVS, _RANGE_STDEVS)
        )
        stdev_ratios = np.sqrt(marginals.variance[attribute.index]) / np.maximum(stdevs, 1e-150)
        for cluster in np.flatnonzero(counts[:, 1] >= 0.5).tolist():
            text = f"{lower_bounds[cluster]} <={attribute.caption} <={upper_bounds[cluster]}"
            terms[cluster].append((stdev_ratios[cluster], text))
    return [
        " ,\n".join(text for _, text in sorted(cluster_terms, key=lambda term: -term[0]))
        for cluster_terms in terms
    ]


def build_cluster_node(
    model: SupportsClusterProfiles, cluster: int, parent: str, description: str, rows: list[DistributionRow]
) -> ContentNode:
    support, caption = float(model.supports[cluster]), format_cluster_caption(cluster)
    return ContentNode(
        model.cluster_ids[cluster],
        NodeType.CLUSTER,
        parent,
        caption=caption,
        description=description,
        probability=support / model.space.case_count,
        distribution=rows,
        support=round(support),
        short_caption=caption,
    )


def iter_cluster_nodes(model: SupportsClusterProfiles, score: float) -> Iterator[ContentNode]:
    """Yield the root, whose MSOLAP_NODE_SCORE is `score`, and then the clusters."""
    population, *clusters = build_distribution_rows(model)
    yield ContentNode(
        "000",
        NodeType.MODEL,
        caption="Cluster Model",
        description="(All)",
        probability=1.0,
        distribution=population,
        support=model.space.case_count,
        score=score,
        short_caption="Cluster Model",
    )
    for cluster, (description, rows) in enumerate(zip(_describe_clusters(model), clusters, strict=True)):
        yield build_cluster_node(model, cluster, "000", description, rows)
