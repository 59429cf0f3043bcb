"""Tabs of a neural network or logistic regression: the effect of each input value, and dependencies."""

from dmxlite.content.effects import BoundsLookup, compute_effects, iter_input_values
from dmxlite.content.nodes import NodeType
from dmxlite.content.reading import HISTOGRAM_TYPES, ContentTree, get_state
from dmxlite.viewer.dependencies import Link, build_dependency_tab
from dmxlite.viewer.tabs import MAX_TARGETS, Tab

MAX_INPUT_VALUES, MAX_CLASSES = 200, 50


def build_network_tabs(content: ContentTree, get_bounds: BoundsLookup) -> list[Tab]:
    """Build the tabs. The strength of an input's link is the largest effect of any of its values."""
    tab, input_values, links = (
        Tab("network", "Inputs", {"targets": []}),
        list(iter_input_values(content, get_bounds)),
        [],
    )
    (marginal,) = content.find_nodes(NodeType.NETWORK_MARGINAL)
    counts = {
        (row.name, get_state(row)): row.support
        for row in content.get_distribution(marginal, *HISTOGRAM_TYPES)
    }
    subnetworks = tab.select_first(content.find_nodes(NodeType.SUBNETWORK), MAX_TARGETS, "target")
    for effects in compute_effects(content, input_values, subnetworks):
        name, outputs = effects.target, effects.outputs
        unit = outputs[0].variance ** 0.5 if effects.is_continuous else 1
        max_magnitudes = {
            input_values[index].attribute: float(effects.magnitudes[index])
            for index in reversed(effects.ranking)
        }
        links += [Link(source, name, magnitude / unit) for source, magnitude in max_magnitudes.items()]
        rows = list(tab.select_first(effects.ranking, MAX_INPUT_VALUES, "weaker input value"))
        class_counts = [counts.get((name, get_state(row)), 0) for row in outputs]
        columns = tab.select_largest(
            range(len(outputs)), MAX_CLASSES, "rarer target state", class_counts.__getitem__
        )
        tab.data["targets"].append(
            {
                "name": name,
                "hidden": effects.hidden_node_count,
                "outcomes": None
                if effects.is_continuous
                else [get_state(outputs[index]) for index in columns],
                "settings": [input_values[index][:3] for index in rows],
                "changes": effects.changes[rows][:, columns],
            }
        )
    strength_label = (
        "the most that one value of the input moves the log odds, or a number in standard deviations"
    )
    dependencies = build_dependency_tab(links, strength_label)
    dependencies.record_omission(tab.omission_counts["target"], "target")
    return [tab, dependencies]
