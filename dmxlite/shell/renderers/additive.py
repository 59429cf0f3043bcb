"""Renders the terms of an additive model, each with its lowest-scoring and highest-scoring bin."""

from collections.abc import Iterator

from dmxlite.content.additive import read_bins, read_intercepts
from dmxlite.content.nodes import NodeType
from dmxlite.content.reading import NodeRecord
from dmxlite.shell.model_content import ModelContent
from dmxlite.shell.renderers.primitives import Viewport, format_heading, format_number, format_omitted

_MAX_TARGETS = 5
_MAX_TERMS = 12


def render_additive_model(content: ModelContent, viewport: Viewport) -> Iterator[str]:
    all_targets = content.find_nodes(NodeType.PREDICTABLE_ATTRIBUTE)
    targets = viewport.limit_items(all_targets, _MAX_TARGETS)
    for target in targets:
        outputs, terms = list(read_intercepts(content, target)), content.get_children(target)
        shown_terms = viewport.limit_items(terms, _MAX_TERMS)
        subtitle = f"scores of {outputs[0]}" if len(outputs) == 1 else "scores per state"
        yield from format_heading(target.attribute, subtitle if terms else "no input affects it")
        rows = [_format_term(content, term, outputs) for term in shown_terms]
        yield from viewport.format_rows(rows, "<><<", ["term", "importance", "lowest", "highest"])
        yield from format_omitted(len(shown_terms), len(terms), "term")
    yield from format_omitted(len(targets), len(all_targets), "target")


def _format_term(content: ModelContent, term: NodeRecord, outputs: list[str]) -> list[str]:
    entries = [
        (score, f"{output}, " * (len(outputs) > 1) + ", ".join(bin.labels))
        for bin in read_bins(content, term)
        if bin.support
        for output, score in zip(outputs, bin.scores, strict=True)
    ]
    extremes = (f"{format_number(score, 3)} for {label}" for score, label in (min(entries), max(entries)))
    return [term.caption, format_number(term.score, 3), *extremes]
