"""Tabs of a Naive Bayes model: class profiles, discrimination between classes, and dependencies."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.common.discrimination import GroupCounts, compute_discrimination
from dmxlite.common.conversions import TEXT
from dmxlite.content.naive_bayes import NaiveBayesSummary
from dmxlite.content.reading import ContentTree, NodeRecord
from dmxlite.viewer import profiles
from dmxlite.viewer.dependencies import Link, build_dependency_tab
from dmxlite.viewer.tabs import MAX_TARGETS, Tab

_MAX_TOTAL_INPUTS = 3_000  # summed over all targets


def build_naive_bayes_tabs(content: ContentTree) -> list[Tab]:
    """Build the tabs. Targets that have inputs come first."""
    summary, tabs = NaiveBayesSummary(content), profiles.create_group_tabs()
    targets = sorted(summary.targets, key=lambda target: not content.get_children(target))[:MAX_TARGETS]
    max_inputs = min(profiles.MAX_ATTRIBUTES, _MAX_TOTAL_INPUTS // max(len(targets), 1))
    for target in targets:
        inputs = summary.rank_inputs(target)
        _add_target(summary, target, inputs[:max_inputs], *tabs)
        for tab in tabs:
            tab.record_omission(len(inputs) - max_inputs, "weaker input")
    for tab in tabs:
        tab.record_omission(len(summary.targets) - len(targets), "target")
    links = (
        Link(node.attribute, target.attribute, node.score)
        for target in summary.targets
        for node in content.get_children(target)
    )
    return [*tabs, build_dependency_tab(links, "the input's score, MSOLAP_NODE_SCORE")]


def _add_target(
    summary: NaiveBayesSummary,
    target: NodeRecord,
    inputs: Sequence[NodeRecord],
    profile_tab: Tab,
    discrimination_tab: Tab,
) -> None:
    """Append the entry of `target` to both tabs."""
    classes = summary.get_states(target)
    class_counts = np.array([row.support for row in summary.get_marginal(target)])
    observed = np.flatnonzero(class_counts).tolist()
    selected = profile_tab.select_largest(
        observed, profiles.MAX_GROUPS, "rarer target state", lambda index: class_counts[index]
    )
    discrimination_tab.record_omission(len(observed) - len(selected), "rarer target state")
    groups = [{"name": classes[index], "cases": class_counts[index]} for index in selected]
    tables = list(map(summary.get_contingency_table, inputs))
    input_states = list(map(summary.get_states, inputs))
    attributes = [
        profiles.build_state_profile(
            node.attribute, states, np.vstack([table.sum(axis=1), table.T[selected]]), profile_tab
        )
        for node, states, table in zip(inputs, input_states, tables, strict=True)
    ]
    header = {"name": target.attribute, "groups": groups}
    profile_tab.data["targets"].append(header | {"cases": class_counts.sum(), "attributes": attributes})

    # One row per state of each input, one column per class.
    counts = np.vstack([np.zeros((0, len(classes))), *tables])
    names = pa.array(
        [node.attribute for node, states in zip(inputs, input_states, strict=True) for _ in states], TEXT
    )
    values = pa.array([state for states in input_states for state in states], TEXT)

    def compare_classes(first: int, second: int | None) -> pa.RecordBatch:
        first_mask = np.arange(len(classes)) == selected[first]
        second_mask = ~first_mask if second is None else np.arange(len(classes)) == selected[second]
        first_counts, second_counts = (
            GroupCounts(counts[:, mask].sum(axis=1), float(class_counts @ mask))
            for mask in (first_mask, second_mask)
        )
        return compute_discrimination(names, values, first_counts, second_counts, 0, True)

    pairs = profiles.compare_groups(len(selected), compare_classes, discrimination_tab)
    discrimination_tab.data["targets"].append(header | {"pairs": pairs})
