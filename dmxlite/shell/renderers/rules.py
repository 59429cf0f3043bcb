"""Renders association rules and itemsets."""

from collections.abc import Iterator

from dmxlite.content.nodes import NodeType
from dmxlite.content.reading import NodeRecord
from dmxlite.shell.model_content import ModelContent
from dmxlite.shell.renderers.primitives import (
    Viewport,
    format_colored_bar,
    format_heading,
    format_number,
    format_omitted,
    format_percent_bar,
)

_MAX_RULES = 12
_MAX_ITEMSETS = 8
_EXISTING_SUFFIX = " = Existing"


def render_rules(content: ModelContent, viewport: Viewport) -> Iterator[str]:
    keeps_suffix = _has_state_named_existing(content)

    def format_caption(node: NodeRecord) -> str:
        caption = node.caption if keeps_suffix else node.caption.replace(_EXISTING_SUFFIX, "")
        return caption.replace(" -> ", " → ")

    rules = sorted(content.find_nodes(NodeType.ASSOCIATION_RULE), key=lambda node: -node.score)
    rows = [
        [
            format_caption(rule),
            format_number(rule.support),
            f"{rule.score:.2f}",
            format_percent_bar(rule.probability),
        ]
        for rule in viewport.limit_items(rules, _MAX_RULES)
    ]
    yield from format_heading(
        "Rules", "the most important first" if rows else "none; try a lower MINIMUM_PROBABILITY"
    )
    yield from viewport.format_rows(rows, "<>><", ["", "cases", "importance", "probability"])
    yield from format_omitted(len(rows), len(rules), "rule")

    itemsets = sorted(content.find_nodes(NodeType.ITEMSET), key=lambda node: -node.support)
    rows = [
        [
            format_caption(node),
            format_number(node.support),
            format_colored_bar(node.support / (itemsets[0].support or 1)),
        ]
        for node in viewport.limit_items(itemsets, _MAX_ITEMSETS)
    ]
    yield from format_heading(
        "Itemsets", "the most frequent first" if rows else "none; try a lower MINIMUM_SUPPORT"
    )
    yield from viewport.format_rows(rows, "<><", ["", "cases", ""])
    yield from format_omitted(len(rows), len(itemsets), "itemset")


def _has_state_named_existing(content: ModelContent) -> bool:
    """Return whether a column has the state Existing. A nested key's caption is not its attribute name."""
    return any(
        node.caption == content.get_distribution(node)[0].name + _EXISTING_SUFFIX
        for node in content.find_nodes(NodeType.ITEMSET)
        if node.caption.endswith(_EXISTING_SUFFIX)
    )
