"""The fitted tree of one target, and the limits on bins and regressors that bound the split search's cost."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from dmxlite.algorithms.common.regression import Moments, fit_formula
from dmxlite.algorithms.decision_trees.binning import BinnedDataset
from dmxlite.algorithms.decision_trees.formulas import NodeRegressions
from dmxlite.algorithms.decision_trees.tree import Tree
from dmxlite.algorithms.decision_trees.tuning import TUNING
from dmxlite.cases.attributes import Attribute
from dmxlite.common.arrays import Floats, Ints
from dmxlite.common.stored_schema import stored


@stored("decision_trees.fitted_tree", "tree", "counts", "formulas", "max_parent_mass")
@dataclass(frozen=True, eq=False)
class FittedTree:
    """`counts` is (nodes, the target's states), Missing first. A continuous target has `formulas`.

    `max_parent_mass` limits the weight, in cases, of a parent's probabilities in a small child's.
    """

    tree: Tree
    counts: Ints
    formulas: NodeRegressions | None = None
    max_parent_mass: float = 0.0


def choose_bin_count(case_count: int, statistic_count: int, continuous_count: int) -> int:
    """Return the maximum number of bins per continuous feature.

    Bins only locate a threshold that is then refined, so more statistics or more features get fewer bins.
    """
    return int(
        np.clip(
            min(case_count // 16, 182 / statistic_count**0.5, max(512 / max(continuous_count, 1), 64)),
            32,
            128,
        )
    )


def select_search_regressors(
    dataset: BinnedDataset, target: Attribute, regressors: Sequence[Attribute], forced: Collection[int] = ()
) -> Floats:
    """Return the (p, n) standardized regressors of the split search, whose cost is cubic in p.

    If there are too many, the strongest are kept and the others are combined with the root's coefficients.
    """
    values = np.zeros((len(regressors), dataset.size))
    for row, regressor in zip(values, regressors, strict=True):
        column = dataset.get_column(regressor)
        if (is_present := ~np.isnan(column)).any():
            row[is_present] = column[is_present] - column[is_present].mean()
            row /= row.std() or 1
    response = dataset.get_column(target)
    max_count = TUNING.max_search_regressors * (1 + (dataset.size <= TUNING.small_search_cases))
    if len(values) <= max_count or not (is_present := ~np.isnan(response)).any():
        return values[:max_count]
    design = np.vstack([values[:, is_present], response[is_present] - response[is_present].mean()])
    moments = Moments.from_sums(design.shape[1], design.sum(axis=1), np.dot(design, design.T))
    formula = fit_formula(moments, forced)
    weights, gains = np.zeros(len(values)), np.full(len(values), -np.inf)
    weights[formula.regressors], gains[formula.regressors] = formula.coefficients, formula.gains
    strongest = np.argsort(-gains, kind="stable")[: max_count - 1]
    weights[strongest] = 0
    combined = weights @ values
    return np.vstack([values[strongest], combined / (combined.std() or 1)])
