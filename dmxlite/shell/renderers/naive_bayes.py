"""Renders the highest-scoring inputs of a Naive Bayes model."""

from collections.abc import Iterator

from dmxlite.content.naive_bayes import NaiveBayesSummary
from dmxlite.content.reading import STATE_TYPES, NodeRecord
from dmxlite.shell.model_content import ModelContent
from dmxlite.shell.renderers.primitives import (
    Viewport,
    format_heading,
    format_number,
    format_omitted,
    format_percent_bar,
)
from dmxlite.shell.terminal import CYAN, colorize

_MAX_TARGETS = 5
_MAX_INPUTS = 6
_MAX_STATES = 6


def render_naive_bayes(content: ModelContent, viewport: Viewport) -> Iterator[str]:
    summary = NaiveBayesSummary(content)
    targets = viewport.limit_items(summary.targets, _MAX_TARGETS)
    for target in targets:
        priors = {
            row.value: row.probability for row in summary.get_marginal(target) if row.type in STATE_TYPES
        }
        minority_class = min(priors, key=priors.__getitem__) if 0 < len(priors) <= 2 else None
        inputs = summary.rank_inputs(target)
        shown_inputs = viewport.limit_items(inputs, _MAX_INPUTS)
        rows = [
            row for node in shown_inputs for row in _format_input(summary, node, minority_class, viewport)
        ]
        if minority_class is None:
            subtitle, bar_title = "", "most probable state"
        else:
            subtitle = f"{minority_class} in {priors[minority_class]:.0%} of all cases"
            bar_title = f"chance of {minority_class}"
        yield from format_heading(
            target.attribute, subtitle if inputs else "no input tells anything about it"
        )
        yield from viewport.format_rows(rows, "<>><", ["strongest inputs", "score", "cases", bar_title])
        yield from format_omitted(len(shown_inputs), len(inputs), "input")
    yield from format_omitted(len(targets), len(summary.targets), "target")


def _format_input(
    summary: NaiveBayesSummary, input_node: NodeRecord, minority_class: str | float | None, viewport: Viewport
) -> Iterator[list[str]]:
    """Yield a row for the input, then one per state with the probability of `minority_class`.

    If that is None, as for a multiclass target, a row shows the state's most probable class.
    """
    yield [colorize(input_node.attribute, CYAN), format_number(input_node.score), "", ""]
    states = summary.rank_states(input_node)
    rows = []
    for label, node in viewport.limit_items(states, _MAX_STATES):
        classes = [row for row in summary.get_class_distribution(node) if minority_class in (None, row.value)]
        best = max(classes, key=lambda row: row.probability, default=None)
        probability = best.probability if best else 0.0
        suffix = f" {best.value}" if best and minority_class is None else ""
        rows.append(
            (
                probability,
                [f"  {label}", "", format_number(node.support), format_percent_bar(probability) + suffix],
            )
        )
    yield from (cells for _, cells in sorted(rows, key=lambda row: -row[0]))
    yield from ([f"  {line}", "", "", ""] for line in format_omitted(len(rows), len(states), "state"))
