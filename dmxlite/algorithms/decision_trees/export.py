"""Converts one target's tree to the export IR."""

from collections.abc import Sequence

from dmxlite.algorithms.common.export_ir import (
    DecisionNode,
    Predicate,
    RangePredicate,
    StatePredicate,
    build_formula_scores,
)
from dmxlite.algorithms.decision_trees.fitting import FittedTree
from dmxlite.algorithms.decision_trees.predictor import TreePredictor
from dmxlite.algorithms.decision_trees.tree import Condition, StateCondition
from dmxlite.cases.attributes import Attribute


def export_tree(
    fitted: FittedTree, predictor: TreePredictor, attributes: Sequence[Attribute], absent: frozenset[str]
) -> DecisionNode:
    """Return the root. A split on an `absent` column is replaced by the child for missing values."""
    tree, ids = fitted.tree, predictor.ids.to_pylist()
    exported: dict[int, DecisionNode] = {}
    for node in reversed(range(len(tree))):
        children = tuple(
            (_build_predicate(tree.conditions[child], attributes), exported.pop(child))
            for child in tree.get_children(node)
        )
        if children and children[0][0].attribute.column in absent:
            if missing_child := next(
                (child for predicate, child in children if _matches_missing(predicate)), None
            ):
                exported[node] = missing_child
                continue
            children = ()
        estimate = None
        if fitted.formulas is not None:
            formula = fitted.formulas.get_formula(node)
            regressors = [attributes[index] for index in formula.regressors]
            estimate = build_formula_scores(
                formula.mean, regressors, formula.coefficients, formula.means, absent
            )
        stops = not _is_exhaustive([predicate for predicate, _ in children])
        exported[node] = DecisionNode(
            ids[node],
            predictor.probabilities[node],
            predictor.supports[node],
            estimate,
            children,
            stops,
            predictor.get_bounds(node),
        )
    return exported[0]


def _build_predicate(condition: Condition, attributes: Sequence[Attribute]) -> Predicate:
    attribute = attributes[condition.attribute]
    if isinstance(condition, StateCondition):
        return StatePredicate(attribute, condition.states, condition.negated)
    _, low, high, or_missing = condition
    if attribute.is_continuous:
        return RangePredicate(attribute, low, high, or_missing)
    buckets = range(int(max(low, 1)), int(min(high, attribute.state_count)))
    return StatePredicate(attribute, (0,) * or_missing + tuple(buckets))


def _matches_missing(predicate: Predicate) -> bool:
    return (
        predicate.or_missing
        if isinstance(predicate, RangePredicate)
        else (0 in predicate.states) != predicate.negated
    )


def _is_exhaustive(predicates: list[Predicate]) -> bool:
    if not any(map(_matches_missing, predicates)):
        return False
    # The ranges of a split cover all numbers, and a negated predicate complements its siblings.
    positive = [
        predicate
        for predicate in predicates
        if isinstance(predicate, StatePredicate) and not predicate.negated
    ]
    return (
        len(positive) < len(predicates)
        or sum(len(predicate.states) for predicate in positive) == predicates[0].attribute.state_count
    )
