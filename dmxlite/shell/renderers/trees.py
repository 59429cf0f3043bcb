"""Renders decision and regression trees, and the outline of any content."""

import heapq
from collections.abc import Iterator

from dmxlite.content.formulas import read_formula
from dmxlite.content.nodes import NodeType
from dmxlite.content.reading import STATE_TYPES, NodeRecord
from dmxlite.shell.model_content import ModelContent
from dmxlite.shell.renderers.formulas import format_formula
from dmxlite.shell.renderers.primitives import (
    Viewport,
    format_attribute_value,
    format_colored_bar,
    format_heading,
    format_number,
    format_omitted,
    format_percent_bar,
)
from dmxlite.shell.terminal import DIM, colorize

_MAX_NODES, _MAX_TREES = 40, 8


def _select_expanded_nodes(content: ModelContent, root: NodeRecord, viewport: Viewport) -> set[str]:
    """Return the IDs of the nodes to expand: on a terminal, by descending support up to _MAX_NODES."""
    expanded_ids, node_count, heap = set(), 1, [(0.0, root.row_index, root)]
    while heap:
        node = heapq.heappop(heap)[2]
        children = content.get_children(node)
        if viewport.width is None or node is root or node_count + len(children) <= _MAX_NODES:
            expanded_ids.add(node.id)
            node_count += len(children)
            for child in children:
                heapq.heappush(heap, (-child.support, child.row_index, child))
    return expanded_ids


def _layout_tree(content: ModelContent, root: NodeRecord, viewport: Viewport) -> list[tuple[NodeRecord, str]]:
    """Return each visible node, depth first, with its label prefixed by the tree's branch lines."""
    expanded_ids = _select_expanded_nodes(content, root, viewport)
    lines, stack = [], [(root, "", "")]
    while stack:
        node, prefix, child_prefix = stack.pop()
        children = content.get_children(node)
        if children and node.id not in expanded_ids:
            lines.append(
                (node, f"{prefix}{node.label} [+{sum(1 for _ in content.iter_subtree(node)) - 1:,}]")
            )
            continue
        lines.append((node, prefix + node.label))
        for child in reversed(children):
            is_last = child is children[-1]
            stack.append(
                (
                    child,
                    child_prefix + ("└ " if is_last else "├ "),
                    child_prefix + ("  " if is_last else "│ "),
                )
            )
    return lines


def _format_collapsed_count(content: ModelContent, root: NodeRecord, shown_count: int) -> list[str]:
    collapsed_count = sum(1 for _ in content.iter_subtree(root)) - shown_count
    return [colorize(f"[+n] marks {collapsed_count:,} more nodes, which .browse shows", DIM)] * bool(
        collapsed_count
    )


def render_outline(content: ModelContent, viewport: Viewport) -> Iterator[str]:
    for root in content.get_children(None):
        labelled_nodes = _layout_tree(content, root, viewport)
        max_support = max(node.support for node, _ in labelled_nodes) or 1
        rows = [
            [
                label,
                node.type_name,
                format_number(node.support),
                format_colored_bar(node.support / max_support),
            ]
            for node, label in labelled_nodes
        ]
        yield from ("", *viewport.format_rows(rows, "<<><", ["", "type", "support", ""]))
        yield from _format_collapsed_count(content, root, len(rows))


def render_trees(content: ModelContent, viewport: Viewport) -> Iterator[str]:
    roots = content.find_tree_roots()
    shown_roots = viewport.limit_items(roots, _MAX_TREES)
    for root in shown_roots:
        labelled_nodes = _layout_tree(content, root, viewport)
        render = _render_classification_tree if root.type == NodeType.TREE else _render_regression_tree
        yield from render(content, labelled_nodes, viewport)
        yield from _format_collapsed_count(content, root, len(labelled_nodes))
    yield from format_omitted(len(shown_roots), len(roots), "tree")


def _render_classification_tree(
    content: ModelContent, labelled_nodes: list[tuple[NodeRecord, str]], viewport: Viewport
) -> Iterator[str]:
    """Bars show the minority class of a binary target, and otherwise the most probable class."""
    root = labelled_nodes[0][0]
    states = content.get_distribution(root, *STATE_TYPES)
    minority_index = (
        min(range(len(states)), key=lambda index: states[index].support) if 0 < len(states) <= 2 else None
    )
    rows = []
    for node, label in labelled_nodes:
        distribution = content.get_distribution(node, *STATE_TYPES)
        if minority_index is not None:
            rows.append(
                [
                    label,
                    format_number(node.support),
                    format_percent_bar(distribution[minority_index].probability),
                ]
            )
        else:
            best = max(distribution, key=lambda row: row.probability, default=None)
            rows.append(
                [
                    label,
                    format_number(node.support),
                    f"{format_percent_bar(best.probability)} {best.value}" if best else "",
                ]
            )
    yield from format_heading(root.attribute, "smoothed probabilities")
    title = "most probable state" if minority_index is None else f"chance of {states[minority_index].value}"
    yield from viewport.format_rows(rows, "<><", ["", "cases", title])


def _render_regression_tree(
    content: ModelContent, labelled_nodes: list[tuple[NodeRecord, str]], viewport: Viewport
) -> Iterator[str]:
    means = [read_formula(content, node).mean for node, _ in labelled_nodes]
    deviation = read_formula(content, labelled_nodes[0][0]).variance ** 0.5
    # Bars start at 0, except for dates, which have no meaningful zero.
    axis_values = means if content.format_date(labelled_nodes[0][0].attribute, means[0]) else [0, *means]
    low, high = min(axis_values), max(axis_values)
    rows = [
        [
            label,
            format_number(node.support),
            content.format_date(node.attribute, mean) or format_attribute_value(mean, deviation),
            format_colored_bar((mean - low) / (high - low or 1)),
        ]
        for (node, label), mean in zip(labelled_nodes, means, strict=True)
    ]
    yield from format_heading(labelled_nodes[0][0].attribute)
    yield from viewport.format_rows(rows, "<>><", ["", "cases", "mean", ""])
    for node, _ in labelled_nodes:
        if not content.get_children(node) and read_formula(content, node).terms:
            yield from ("", *(colorize(line, DIM) for line in viewport.wrap_text(node.description, "")))
            yield from format_formula(content, node, viewport)
