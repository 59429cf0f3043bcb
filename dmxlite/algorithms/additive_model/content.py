"""The content of an additive model: a node per target, per term and per bin."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.additive_model.terms import Axis, ScoreTables, Term, get_output_states
from dmxlite.algorithms.common.bin_edges import format_threshold
from dmxlite.algorithms.common.distribution_rows import VALUE_TYPES, build_marginal_rows, format_state_xml
from dmxlite.cases.attributes import MISSING, Attribute, AttributeKind
from dmxlite.cases.codecs import BucketCodec
from dmxlite.cases.training import AttributeSpace
from dmxlite.common.conversions import format_value
from dmxlite.content.nodes import ContentNode, DistributionRow, NodeType, ValueType
from dmxlite.content.xml import format_compound_xml, format_predicate_xml

_MAX_LISTED_STATES = 3


class _BinDescription(NamedTuple):
    attribute: str
    label: str
    type: ValueType
    caption: str
    rule: str


def format_target_id(target: Attribute) -> str:
    return f"1{target.index:08x}"


def iter_content_nodes(space: AttributeSpace, by_target: Mapping[int, ScoreTables]) -> Iterator[ContentNode]:
    yield ContentNode("0", NodeType.MODEL, caption="All", support=space.case_count)
    for target in space.targets:
        tables, target_id = by_target[target.index], format_target_id(target)
        outputs = [target.labels[code] for code in get_output_states(tables.states)] or [target.name]
        intercepts = [
            DistributionRow(name, value, 0.0, 0.0, tables.residual_variance, ValueType.INTERCEPT)
            for name, value in zip(outputs, tables.intercepts.tolist(), strict=True)
        ]
        yield ContentNode(
            target_id,
            NodeType.PREDICTABLE_ATTRIBUTE,
            "0",
            target.name,
            target.name,
            probability=1.0,
            distribution=build_marginal_rows(space, [target]) + intercepts,
            support=space.case_count,
            column=target.column,
            short_caption=target.name,
        )
        for index, term in enumerate(tables.terms):
            yield from _iter_term_nodes(space, target, tables, outputs, f"{target_id}{index:04x}", term)


def _iter_term_nodes(
    space: AttributeSpace,
    target: Attribute,
    tables: ScoreTables,
    outputs: list[str],
    term_id: str,
    term: Term,
) -> Iterator[ContentNode]:
    inputs = [space.attributes[axis.attribute] for axis in term.axes]
    caption, total = " x ".join(attribute.name for attribute in inputs), int(term.supports.sum())
    yield ContentNode(
        term_id,
        NodeType.ADDITIVE_TERM,
        format_target_id(target),
        target.name,
        caption,
        probability=1.0,
        support=total,
        column=inputs[0].column if len(inputs) == 1 else "",
        score=term.importance,
        short_caption=caption,
    )
    descriptions = [
        _describe_bins(attribute, axis, tables) for attribute, axis in zip(inputs, term.axes, strict=True)
    ]
    cells = zip(
        product(*descriptions),
        term.scores.tolist(),
        term.variances.tolist(),
        term.supports.tolist(),
        strict=True,
    )
    for index, (bins, scores, variances, support) in enumerate(cells):
        if not support and not any(scores):
            continue
        fraction = support / total
        rows = [DistributionRow(bin.attribute, bin.label, support, fraction, 0.0, bin.type) for bin in bins]
        rows += [
            DistributionRow(name, score, support, fraction, variance, ValueType.COEFFICIENT)
            for name, score, variance in zip(outputs, scores, variances, strict=True)
        ]
        caption = " and ".join(bin.caption for bin in bins)
        rule = format_compound_xml("and", [bin.rule for bin in bins])
        yield ContentNode(
            f"{term_id}{index:08x}",
            NodeType.ADDITIVE_BIN,
            term_id,
            target.name,
            caption,
            caption,
            rule,
            rule,
            fraction,
            distribution=rows,
            support=support,
            score=max(scores, key=abs),
            short_caption=", ".join(bin.label for bin in bins),
        )


def _describe_bins(attribute: Attribute, axis: Axis, tables: ScoreTables) -> list[_BinDescription]:
    name, rule = attribute.name, format_state_xml(attribute, 0)
    missing = _BinDescription(name, MISSING, ValueType.MISSING, f"{name} = {MISSING}", rule)
    if attribute.is_continuous:
        edges = [format_threshold(edge, attribute.type) for edge in tables.edges[attribute.index].tolist()]
    elif isinstance(attribute.codec, BucketCodec) and attribute.kind is not AttributeKind.EXISTENCE:
        edges = [format_value(edge) for edge in attribute.codec.edges.to_pylist()]
    else:
        members = np.split(np.argsort(axis.groups, kind="stable"), np.bincount(axis.groups).cumsum()[:-1])
        return [missing, *(_describe_states(attribute, codes.tolist()) for codes in members[1:])]
    bounds = [None, *(edges[index] for index in axis.edge_indices), None]
    ranges = (_describe_range(attribute, *bounds[index : index + 2]) for index in range(axis.size - 1))
    return [missing, *ranges]


def _describe_states(attribute: Attribute, codes: list[int]) -> _BinDescription:
    name, labels = attribute.name, [attribute.labels[code] for code in codes]
    label = " or ".join(labels) if len(labels) <= _MAX_LISTED_STATES else f"{len(labels):,} other states"
    rule = format_compound_xml("or", [format_state_xml(attribute, code) for code in codes])
    return _BinDescription(name, label, VALUE_TYPES[attribute.kind], f"{name} = {label}", rule)


def _describe_range(attribute: Attribute, low: str | None, high: str | None) -> _BinDescription:
    name = attribute.name
    bounds = [bound for bound in ((">=", "ge", low), ("<", "lt", high)) if bound[2] is not None]
    condition = " and ".join(f"{symbol} {edge}" for symbol, _, edge in bounds) or f"not = {MISSING}"
    rule = format_compound_xml("and", [format_predicate_xml(name, test, edge) for _, test, edge in bounds])
    return _BinDescription(
        name,
        f"{low} - {high}" if len(bounds) == 2 else condition,
        ValueType.DISCRETIZED,
        f"{name} {condition}",
        rule or format_predicate_xml(name, "isNotMissing"),
    )
