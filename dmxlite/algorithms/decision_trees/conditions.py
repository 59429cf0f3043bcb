"""Merges the conditions on a node's path, formats them for content, and measures their volume."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.common.bin_edges import format_threshold
from dmxlite.algorithms.decision_trees.tree import Condition, RangeCondition, StateCondition, Tree
from dmxlite.cases.attributes import MISSING, Attribute, AttributeKind
from dmxlite.cases.codecs import BucketCodec
from dmxlite.cases.marginals import Marginals
from dmxlite.common.arrays import Floats
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import format_value
from dmxlite.common.identifiers import quote_string
from dmxlite.content.xml import format_compound_xml, format_predicate_xml


class NodeDescription(NamedTuple):
    """A node's NODE_CAPTION, NODE_DESCRIPTION, MARGINAL_RULE and NODE_RULE."""

    caption: str
    description: str
    marginal_rule: str
    rule: str


class _FormattedCondition(NamedTuple):
    """A condition as text, and as XML predicates that must all hold."""

    text: str
    predicates: list[str]
    has_or: bool = False
    description: str = ""  # the text in NODE_DESCRIPTION, if it differs


def intersect_conditions(ancestor: Condition | None, descendant: Condition) -> Condition:
    """Return the conjunction of two conditions on one attribute along a path."""
    if isinstance(descendant, RangeCondition):
        if isinstance(ancestor, RangeCondition):
            low, high = max(ancestor.low, descendant.low), min(ancestor.high, descendant.high)
            return RangeCondition(
                descendant.attribute, low, high, ancestor.or_missing and descendant.or_missing
            )
        return descendant
    if ancestor is None or not descendant.negated:
        return descendant
    if isinstance(ancestor, RangeCondition):
        return ancestor._replace(or_missing=False)
    if ancestor.negated:
        return descendant._replace(states=ancestor.states + descendant.states)
    return ancestor._replace(
        states=tuple(state for state in ancestor.states if state not in descendant.states)
    )


def iter_paths(tree: Tree) -> Iterator[tuple[int, dict[int, Condition]]]:
    """Yield each node, depth first, with the merged condition per attribute on its path from the root."""
    stack: list[tuple[int, dict[int, Condition]]] = [(0, {})]
    while stack:
        node, path = stack.pop()
        yield node, path
        for child in reversed(tree.get_children(node)):
            condition = tree.conditions[child]
            stack.append(
                (
                    child,
                    path
                    | {condition.attribute: intersect_conditions(path.get(condition.attribute), condition)},
                )
            )


def describe_nodes(tree: Tree, attributes: Sequence[Attribute]) -> Iterator[tuple[int, NodeDescription]]:
    """Yield each node, depth first, with its caption, description and rules. `attributes` are by index."""
    cache: dict[Condition, _FormattedCondition] = {}

    def format_cached(condition: Condition) -> _FormattedCondition:
        if condition not in cache:
            cache[condition] = _format_condition(attributes[condition.attribute], condition)
        return cache[condition]

    for node, path in iter_paths(tree):
        if not node:
            yield node, NodeDescription("All", "All", "", "")
            continue
        last_step = format_cached(tree.conditions[node])
        steps = [format_cached(condition) for condition in path.values()]
        texts = (
            f"({step.text})" if step.has_or and len(steps) > 1 else step.description or step.text
            for step in steps
        )
        rule = format_compound_xml("and", [predicate for step in steps for predicate in step.predicates])
        yield (
            node,
            NodeDescription(
                last_step.text, " and ".join(texts), format_compound_xml("and", last_step.predicates), rule
            ),
        )


def format_edge(attribute: Attribute, edge: float) -> str:
    """Return a finite bound of a range as text, which parses back to exactly the applied value."""
    if isinstance(attribute.codec, BucketCodec):
        return format_value(attribute.codec.edges[int(edge) - 2].as_py())
    return format_threshold(edge, attribute.type)


def _format_condition(attribute: Attribute, condition: Condition) -> _FormattedCondition:
    is_text = attribute.type is DataType.TEXT and attribute.kind is not AttributeKind.EXISTENCE
    if isinstance(condition, StateCondition):
        return _format_states(attribute, condition, is_text)
    return _format_range(attribute, condition, is_text)


def _format_states(attribute: Attribute, condition: StateCondition, is_text: bool) -> _FormattedCondition:
    name, terms, predicates = attribute.name, [], []
    symbol, operator = ("not =", "ne") if condition.negated else ("=", "eq")
    for state in condition.states:
        label = attribute.labels[state] if state else MISSING
        terms.append(f"{symbol} {quote_string(label) if state and is_text else label}")
        if state and attribute.kind is not AttributeKind.EXISTENCE:
            predicates.append(format_predicate_xml(name, operator, label))
        else:
            is_missing = bool(state) == condition.negated
            predicates.append(format_predicate_xml(name, "isMissing" if is_missing else "isNotMissing"))
    if condition.negated or len(terms) == 1:
        description = " and ".join(f"{attribute.caption} {term}" for term in terms)
        return _FormattedCondition(
            f"{attribute.caption} {' and '.join(terms)}", predicates, description=description
        )
    return _FormattedCondition(
        f"{attribute.caption} {' or '.join(terms)}", [format_compound_xml("or", predicates)], True
    )


def _format_range(attribute: Attribute, condition: RangeCondition, is_text: bool) -> _FormattedCondition:
    name, terms, predicates = attribute.name, [], []
    for symbol, operator, edge in ((">=", "ge", condition.low), ("<", "lt", condition.high)):
        if math.isfinite(edge):
            label = format_edge(attribute, edge)
            terms.append(f"{symbol} {quote_string(label) if is_text else label}")
            predicates.append(format_predicate_xml(name, operator, label))
    text = f"{attribute.caption} {' and '.join(terms)}"
    if not condition.or_missing:
        return _FormattedCondition(text, predicates)
    either = format_compound_xml(
        "or", [format_compound_xml("and", predicates), format_predicate_xml(name, "isMissing")]
    )
    return _FormattedCondition(f"{text} or = {MISSING}", [either], has_or=True)


def compute_volumes(tree: Tree, attributes: Sequence[Attribute], marginals: Marginals) -> Floats:
    """Return each node's fraction of the input space, which sets its prior mass."""
    volumes, minimum, maximum = [1.0] * len(tree), marginals.minimum.tolist(), marginals.maximum.tolist()
    for node, path in iter_paths(tree):
        if not (children := tree.get_children(node)):
            continue
        index = tree.conditions[children[0]].attribute
        extent, path_condition = (attributes[index], minimum[index], maximum[index]), path.get(index)
        scale = volumes[node] / (
            1.0 if path_condition is None else _compute_fraction(path_condition, *extent)
        )
        for child in children:
            volumes[child] = scale * _compute_fraction(
                intersect_conditions(path_condition, tree.conditions[child]), *extent
            )
    return np.array(volumes)


def _compute_fraction(condition: Condition, attribute: Attribute, minimum: float, maximum: float) -> float:
    """Return the fraction of an attribute's domain that `condition` allows.

    Missing is one state of a discrete attribute, and half the domain of a continuous one.
    """
    state_count = attribute.state_count
    if isinstance(condition, StateCondition):
        return (
            state_count - len(condition.states) if condition.negated else len(condition.states)
        ) / state_count
    if not attribute.is_continuous:
        return (min(condition.high, state_count) - max(condition.low, 1) + condition.or_missing) / state_count
    width = min(condition.high, maximum) - max(condition.low, minimum)
    # A range that holds only the maximum has no width, but its prior mass must be positive.
    fraction = width / (maximum - minimum) if width > 0 else 0.5 / (maximum - minimum + 1)
    return (fraction + condition.or_missing) / 2
