"""Translates a split's assignment of bins to children into the children's branch conditions."""

import math

import numpy as np

from dmxlite.algorithms.decision_trees.binning import POOLED_STATES, Feature, FeatureKind
from dmxlite.algorithms.decision_trees.pruning import REST_CONDITION, BranchCondition
from dmxlite.algorithms.decision_trees.splits import LEFT_CHILD, MISSING_CHILD, RIGHT_CHILD
from dmxlite.algorithms.decision_trees.tree import Branch
from dmxlite.cases.attributes import AttributeKind
from dmxlite.common.arrays import Ints

_MISSING_CONDITION = BranchCondition(Branch.STATES, (0,))


def build_threshold_conditions(
    feature: Feature, bin_to_child: Ints, threshold: float
) -> list[BranchCondition]:
    """Return the conditions of a threshold split. An ordinal feature's threshold is a bucket code."""
    if feature.kind is FeatureKind.ORDINAL:
        threshold = float(feature.states[1 + (bin_to_child[1:] == RIGHT_CHILD).argmax()])
    missing_child = bin_to_child.item(0)
    conditions = [
        BranchCondition(Branch.RANGE, (), -math.inf, threshold, missing_child == LEFT_CHILD),
        BranchCondition(Branch.RANGE, (), threshold, math.inf, missing_child == RIGHT_CHILD),
    ]
    return [*conditions, _MISSING_CONDITION] if missing_child == MISSING_CHILD else conditions


def build_state_conditions(feature: Feature, bin_to_child: Ints, is_binary: bool) -> list[BranchCondition]:
    """Return conditions that list each child's states. A last child with several takes all other states."""
    states_by_child: dict[int, list[int]] = {}
    for child, state in zip(bin_to_child.tolist(), feature.states.tolist(), strict=False):
        states_by_child.setdefault(child, []).append(state)
    child_states = [states_by_child[child] for child in range(max(states_by_child) + 1)]
    if feature.kind is not FeatureKind.CATEGORICAL and len(child_states) == 2 and child_states[0] == [0]:
        return [_MISSING_CONDITION, REST_CONDITION]
    if feature.kind is FeatureKind.ORDINAL:
        edges = [-math.inf, *feature.states[2:].tolist(), math.inf]
        first_bins = np.searchsorted(feature.states, [states[0] for states in child_states]).tolist()
        return [
            BranchCondition(Branch.RANGE, (), edges[index - 1], edges[index]) if index else _MISSING_CONDITION
            for index in first_bins
        ]
    conditions = [BranchCondition(Branch.STATES, tuple(states)) for states in child_states]
    is_existence = feature.attribute.kind is AttributeKind.EXISTENCE
    if len(child_states[-1]) > 1 or child_states[-1] == [POOLED_STATES] or (is_binary and not is_existence):
        conditions[-1] = REST_CONDITION
    return conditions
