"""Tabs of a clustering model: cluster profiles, discrimination and the cluster diagram."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.cases.attributes import MISSING
from dmxlite.common.conversions import TEXT
from dmxlite.content.nodes import DistributionRow, NodeType, ValueType
from dmxlite.content.reading import STATE_TYPES, ContentTree, NodeRecord, get_state
from dmxlite.viewer import profiles
from dmxlite.viewer.tabs import Json, Tab
from dmxlite.viewer.transitions import build_transition_tab


def build_cluster_tabs(content: ContentTree, compare: Callable[[str, str], pa.RecordBatch]) -> list[Tab]:
    """Build the tabs. `compare` returns the rows of GetClusterDiscrimination for two node IDs."""
    profile_tab, discrimination_tab = profiles.create_group_tabs()
    root, all_clusters = content.nodes[0], content.find_nodes(NodeType.CLUSTER)
    clusters = profile_tab.select_largest(
        all_clusters, profiles.MAX_GROUPS, "smaller cluster", lambda node: node.support
    )
    omitted_count = len(all_clusters) - len(clusters)
    discrimination_tab.record_omission(omitted_count, "smaller cluster")
    header = {"name": "", "groups": [{"name": node.caption, "cases": node.support} for node in clusters]}
    attributes = _build_attribute_profiles(content, [root, *clusters], profile_tab)
    profile_tab.data["targets"] = [header | {"cases": root.support, "attributes": attributes}]
    tabs = [profile_tab]
    if content.find_nodes(NodeType.TRANSITION):
        tabs.append(build_transition_tab(content, root, clusters))
        tabs[-1].record_omission(omitted_count, "smaller cluster")
    if len(clusters) > 1:

        def compare_by_index(first: int, second: int | None) -> pa.RecordBatch:
            rows = compare(clusters[first].id, "" if second is None else clusters[second].id)
            return _restore_null_states(rows, content.get_distribution(root, *STATE_TYPES))

        pairs = profiles.compare_groups(len(clusters), compare_by_index, discrimination_tab)
        discrimination_tab.data["targets"] = [header | {"pairs": pairs}]
        diagram_tab = Tab("clusters", "Diagram", profile_tab.data["targets"][0], profile_tab.omission_counts)
        tabs += [discrimination_tab, diagram_tab]
    return tabs


def _restore_null_states(rows: pa.RecordBatch, states: Sequence[DistributionRow]) -> pa.RecordBatch:
    """Replace the label Missing in discrimination `rows` by NULL, unless the attribute has such a state."""
    ambiguous_attributes = pa.array([row.name for row in states if row.value == MISSING], TEXT)
    is_null = pc.and_not(
        pc.equal(rows["Values"], MISSING), pc.is_in(rows["Attributes"], ambiguous_attributes)
    )
    return rows.set_column(1, "Values", pc.if_else(is_null, None, rows["Values"]))


def _build_attribute_profiles(content: ContentTree, nodes: Sequence[NodeRecord], tab: Tab) -> list[Json]:
    """Return a profile per attribute, by descending separation. `nodes` is the root, then the clusters."""
    distributions = [content.get_distribution(node) for node in nodes]
    population = distributions[0]
    supports, row_indices = content.get_supports(nodes), defaultdict(list)
    for index, row in enumerate(population):
        row_indices[row.name].append(index)
    weights = np.array([node.support for node in nodes[1:]]) / nodes[0].support
    sequence_attributes = {
        row.name for node in content.find_nodes(NodeType.SEQUENCE) for row in content.get_distribution(node)
    }

    def get_moments(name: str) -> list[DistributionRow] | None:
        """Return each node's row of mean and variance, or None if the attribute is categorical."""
        index = row_indices[name][-1]
        if population[index].type != ValueType.CONTINUOUS:
            return None
        return [distribution[index] for distribution in distributions]

    def compute_separation(name: str) -> float:
        """Return the between-cluster fraction of the attribute's variance, or of its Gini impurity."""
        if rows := get_moments(name):
            means = np.array([float(row.value if row.support else rows[0].value) for row in rows])
            return float(weights @ (means[1:] - means[0]) ** 2 / (rows[0].variance or 1))
        shares = profiles.normalize_rows(supports[:, row_indices[name]])
        squared_distances = ((shares[1:] - shares[0]) ** 2).sum(axis=1)
        return float(weights @ squared_distances / (1 - shares[0] @ shares[0] or 1))

    def build_profile(name: str) -> Json:
        if rows := get_moments(name):
            return {
                "name": name,
                "means": [float(row.value) if row.support else None for row in rows],
                "deviations": [row.variance**0.5 for row in rows],
                "present": [row.probability for row in rows],
            }
        states = [get_state(population[index]) for index in row_indices[name]]
        label = f"{name} (first in the sequence)" if name in sequence_attributes else name
        return profiles.build_state_profile(label, states, supports[:, row_indices[name]], tab)

    names = sorted(row_indices, key=compute_separation, reverse=True)
    return list(map(build_profile, tab.select_first(names, profiles.MAX_ATTRIBUTES, "weaker attribute")))
