"""What each node of a fitted tree predicts: smoothed probabilities, and the bounds of its estimate."""

import math

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.common.distribution_rows import format_tree_id
from dmxlite.algorithms.common.scores import ROOT_MASS
from dmxlite.algorithms.decision_trees.conditions import compute_volumes
from dmxlite.algorithms.decision_trees.fitting import FittedTree
from dmxlite.algorithms.decision_trees.regularization import infer_bounds
from dmxlite.algorithms.decision_trees.routing import Router
from dmxlite.algorithms.decision_trees.tuning import TUNING
from dmxlite.cases.attributes import Attribute
from dmxlite.cases.block import Block
from dmxlite.cases.training import AttributeSpace
from dmxlite.common.arrays import Floats, Ints
from dmxlite.common.conversions import TEXT


def _compute_probabilities(fitted: FittedTree, uniform_mass: Floats) -> Floats:
    """Return the (nodes, states) probabilities under a uniform prior and a prior from the parent."""
    sizes = fitted.counts.sum(axis=1, keepdims=True)
    # At most half of the node's own cases, so that a pure node always predicts its own state.
    parent_mass = np.clip(fitted.max_parent_mass * (1 - sizes / TUNING.unshrunk_support), 0, sizes / 2)
    parent_mass[0] = 0
    totals = sizes + uniform_mass + parent_mass
    probabilities: Floats = (fitted.counts + uniform_mass / fitted.counts.shape[1]) / totals
    for level in fitted.tree.list_levels()[1:]:
        probabilities[level] += parent_mass[level] / totals[level] * probabilities[fitted.tree.parent[level]]
    return probabilities


class TreePredictor:
    """The predictions of each node of one target's tree. `probabilities` and `supports` are (nodes, states).

    `bounds` is (nodes, 2): the lowest and highest estimate, infinite in a node without a regressor.
    """

    def __init__(self, space: AttributeSpace, target: Attribute, fitted: FittedTree) -> None:
        self.router = Router(fitted.tree, space.attributes)
        self.ids = pa.array(fitted.tree.format_ids(format_tree_id(target)), TEXT)
        self.supports = fitted.counts.astype(np.float64)
        mass = ROOT_MASS * compute_volumes(fitted.tree, space.attributes, space.marginals)[:, None]
        self.probabilities = _compute_probabilities(fitted, mass)
        self.bounds = np.tile([-np.inf, np.inf], (len(fitted.tree), 1))
        if (formulas := fitted.formulas) is not None and formulas.is_selected.any():
            bounds = formulas.bounds
            if bounds is None:
                target_range = space.marginals.get_bounds([target])
                bounds = infer_bounds(fitted.counts[:, 1], formulas.mean, formulas.variance, target_range)
            np.copyto(self.bounds, bounds, where=formulas.is_selected.any(axis=1, keepdims=True))
        self._columns = frozenset(attribute.column for attribute in space.get_inputs_for(target))

    def get_bounds(self, node: int) -> tuple[float, float] | None:
        """Return the lowest and highest estimate of `node`, or None if its estimate is constant."""
        lower, upper = self.bounds[node].tolist()
        return (lower, upper) if math.isfinite(lower) else None

    def clip_estimates(self, estimates: Floats, nodes: Ints) -> Floats:
        return np.clip(estimates, self.bounds[:, 0].take(nodes), self.bounds[:, 1].take(nodes))

    def route(self, block: Block) -> Ints:
        """Return the node at which each case stops: the root if the query supplies no input."""
        return np.zeros(block.size, np.intp) if self._columns <= block.absent else self.router.route(block)
