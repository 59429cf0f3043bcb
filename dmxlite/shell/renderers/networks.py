"""Renders the input values with the largest effects in a neural network or a logistic regression."""

from collections.abc import Iterator

from dmxlite.content.effects import InputValue, TargetEffects, compute_effects, iter_input_values
from dmxlite.content.nodes import NodeType
from dmxlite.shell.model_content import ModelContent
from dmxlite.shell.renderers.primitives import (
    Viewport,
    format_colored_bar,
    format_heading,
    format_number,
    format_omitted,
)
from dmxlite.shell.terminal import CYAN, DIM, GREEN, YELLOW, colorize

_MAX_TARGETS = 5
_MAX_INPUT_VALUES = 16


def render_network(content: ModelContent, viewport: Viewport) -> Iterator[str]:
    input_values = list(iter_input_values(content, content.get_bounds))
    subnetworks = content.find_nodes(NodeType.SUBNETWORK)
    shown_subnetworks = viewport.limit_items(subnetworks, _MAX_TARGETS)
    for effects in compute_effects(content, input_values, shown_subnetworks):
        rows = [
            [_format_input_value(input_values[index]), *_format_effect(effects, index)]
            for index in viewport.limit_items(effects.ranking, _MAX_INPUT_VALUES)
        ]
        subtitle = f"{effects.hidden_node_count:,} hidden nodes" if effects.hidden_node_count else ""
        header = ["strongest inputs", "favours", "by" if effects.is_continuous else "log odds", ""]
        yield from format_heading(effects.target, subtitle)
        yield from viewport.format_rows(rows, "<<><", header)
        yield from format_omitted(len(rows), len(effects.ranking), "input value")
    yield from format_omitted(len(shown_subnetworks), len(subnetworks), "target")
    yield colorize("Each value is set against a case with every input at its mean.", DIM)


def _format_input_value(input_value: InputValue) -> str:
    if z_score := input_value.z_score:
        return f"{input_value.attribute} {'high' if z_score > 0 else 'low'} ({z_score:+.2g} sd)"
    state = "(missing)" if input_value.value is None else input_value.value or "(blank)"
    return f"{input_value.attribute} = {state}"


def _format_effect(effects: TargetEffects, index: int) -> list[str]:
    """Return the cells for the input value `index`: the class or direction, the magnitude and a bar."""
    if effects.is_continuous:
        is_positive = bool(effects.changes[index, 0] > 0)
        label = "more" if is_positive else "less"
    else:
        class_index = int(effects.changes[index].argmax())
        is_positive, label = class_index == 0, str(effects.outputs[class_index].value)
    style = (GREEN if is_positive else YELLOW) if len(effects.outputs) <= 2 else CYAN
    magnitude, max_magnitude = effects.magnitudes[index], effects.magnitudes[effects.ranking[0]]
    return [label, format_number(magnitude, 3), format_colored_bar(magnitude / max_magnitude, style)]
