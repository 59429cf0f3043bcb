"""The linear formula of every node of a regression tree, each fitted on the node's own cases."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.common.regression import Formula, compute_residual_factor
from dmxlite.algorithms.decision_trees.regularization import compute_bounds, iter_regularized_formulas
from dmxlite.algorithms.decision_trees.routing import Router
from dmxlite.algorithms.decision_trees.tree import Tree
from dmxlite.cases.attributes import Attribute
from dmxlite.cases.block import Block
from dmxlite.common.arrays import Floats, Ints, Mask, lengths_to_offsets, replace_nan_with_zero
from dmxlite.common.stored_schema import stored
from dmxlite.runtime.blocks import Blocks


@stored(
    "decision_trees.node_regressions", "regressors", "coefficients", "gains", "means", "variances", "mean",
    "variance", "residual_variance", "bounds", "is_selected",
)  # fmt: skip
@dataclass(frozen=True, eq=False)
class NodeRegressions:
    """The fields of `Formula`, per node. `regressors` holds the attribute indices of the p candidates.

    The (nodes, p) arrays are 0 where `is_selected` says that a node's formula leaves a candidate out.
    `bounds` is (nodes, 2): the lowest and highest estimate. A format 1 file has none.
    """

    regressors: Ints
    is_selected: Mask
    coefficients: Floats
    gains: Floats
    means: Floats
    variances: Floats
    mean: Floats
    variance: Floats
    residual_variance: Floats
    bounds: Floats | None = None

    def get_formula(self, node: int) -> Formula:
        """Return the formula of `node`, with attribute indices as its `regressors`."""
        is_selected = self.is_selected[node]
        return Formula(
            self.regressors[is_selected],
            *(
                field[node, is_selected]
                for field in (self.coefficients, self.gains, self.means, self.variances)
            ),
            *(field.item(node) for field in (self.mean, self.variance, self.residual_variance)),
        )


class _NodeMoments(NamedTuple):
    """Per node: the case count, and the `Moments` of the cases that have the target.

    The variables are the regressors, the target, and a missing indicator per incomplete regressor. A missing
    value is replaced by the node's entry in `fill_values`, which is one of the node's own values, so that
    their variance is not lost to rounding. If the node has none, the entry is NaN and 0 is used.
    """

    cases: Ints
    size: Floats
    mean: Floats
    scatter: Floats
    fill_values: Floats
    target_min: Floats  # NaN in a node without a target value, as is target_max
    target_max: Floats


def fit_formulas(
    tree: Tree,
    router: Router,
    blocks: Blocks[Block],
    target: Attribute,
    regressors: Sequence[Attribute],
    incomplete: Sequence[int],
    forced: Collection[int] = (),
) -> tuple[Ints, NodeRegressions]:
    """Return the (nodes, 2) counts of cases without and with a target value, and the formulas.

    `incomplete` and `forced` index `regressors`; the first lists those with missing values, which are imputed
    with the regressor's mean in the node.
    """
    node_moments = blocks.reduce(
        partial(_compute_block_moments, len(tree), router, [*regressors, target], incomplete),
        partial(_merge_moments, incomplete),
    )
    _merge_into_ancestors(tree, node_moments, incomplete)
    regressor_count, present_counts = len(regressors), node_moments.size.astype(np.int64)
    present_shares = np.ones((len(tree), regressor_count))
    if incomplete:
        incomplete_shares = np.maximum(
            1 - node_moments.mean[:, regressor_count + 1 :], 0.5 / np.maximum(node_moments.size, 1)[:, None]
        )
        present_shares[:, incomplete] = incomplete_shares
        node_moments = _replace_fill_values(
            node_moments,
            incomplete,
            node_moments.fill_values
            + (node_moments.mean[:, incomplete] - node_moments.fill_values) / incomplete_shares,
        )
    variance = np.maximum(node_moments.scatter[:, regressor_count, regressor_count], 0) / np.maximum(
        node_moments.size, 1
    )
    coefficients, gains, means, variances = np.zeros((4, len(tree), regressor_count))
    formulas = NodeRegressions(
        np.array([regressor.index for regressor in regressors], np.int64),
        np.zeros((len(tree), regressor_count), bool),
        *(coefficients, gains, means, variances),
        *(
            node_moments.mean[:, regressor_count].copy(),
            variance,
            variance * compute_residual_factor(node_moments.size),
        ),
        compute_bounds(
            replace_nan_with_zero(node_moments.target_min), replace_nan_with_zero(node_moments.target_max)
        ),
    )
    variables = slice(regressor_count + 1)
    moments = (
        node_moments.size,
        node_moments.mean[:, variables],
        node_moments.scatter[:, variables, variables],
    )
    for node, formula in enumerate(
        iter_regularized_formulas(tree, *moments, forced) if regressor_count else ()
    ):
        selected = node, formula.regressors
        formulas.is_selected[selected], coefficients[selected] = True, formula.coefficients
        gains[selected], means[selected] = formula.gains, formula.means
        variances[selected] = formula.variances / present_shares[selected]
        formulas.residual_variance[node] = formula.residual_variance
    return np.column_stack([node_moments.cases - present_counts, present_counts]), formulas


def _merge_into_ancestors(tree: Tree, node_moments: _NodeMoments, incomplete: Sequence[int]) -> None:
    """Add each node's moments to its parent's in place, bottom up."""
    for level in reversed(tree.list_levels()[1:]):
        parents = tree.parent[level]
        sibling_indices = np.arange(level.start, level.stop) - tree.first_child[parents]
        # One child per parent at a time, so that no parent occurs twice in an assignment.
        for sibling_index in range(sibling_indices.max() + 1):
            selected = np.flatnonzero(sibling_indices == sibling_index)
            child = _NodeMoments._make(field[selected + level.start] for field in node_moments)
            parent = _NodeMoments._make(field[parents[selected]] for field in node_moments)
            for field, merged in zip(node_moments, _merge_moments(incomplete, parent, child), strict=True):
                field[parents[selected]] = merged


def _replace_fill_values(
    node_moments: _NodeMoments, incomplete: Sequence[int], fill_values: Floats
) -> _NodeMoments:
    """Return `node_moments` as they would be with other `fill_values`."""
    columns, indicators = list(incomplete), slice(node_moments.mean.shape[1] - len(incomplete), None)
    shift, mean, scatter = (
        replace_nan_with_zero(fill_values) - replace_nan_with_zero(node_moments.fill_values),
        node_moments.mean.copy(),
        node_moments.scatter.copy(),
    )
    mean[:, columns] += shift * mean[:, indicators]
    scatter[:, columns] += shift[:, :, None] * scatter[:, indicators]
    scatter[:, :, columns] += shift[:, None] * scatter[:, :, indicators]
    return node_moments._replace(mean=mean, scatter=scatter, fill_values=fill_values)


def _compute_block_moments(
    node_count: int, router: Router, variables: Sequence[Attribute], incomplete: Sequence[int], block: Block
) -> _NodeMoments:
    """Return the moments of the cases in `block` by the node at which they stop."""
    nodes, columns = router.route(block), [block.get_column(variable) for variable in variables]
    rows_with_target = np.flatnonzero(~np.isnan(columns[-1]))
    order = rows_with_target[
        np.argsort(nodes[rows_with_target].astype(np.min_scalar_type(node_count)), kind="stable")
    ]
    values = np.empty((len(columns) + len(incomplete), len(order)))
    for row, column in zip(values, columns, strict=False):
        row[:] = column.take(order)
    sizes = np.bincount(nodes[rows_with_target], minlength=node_count)
    nonempty, offsets = np.flatnonzero(sizes), lengths_to_offsets(sizes)
    mean, scatter = np.zeros((node_count, len(values))), np.zeros((node_count, len(values), len(values)))
    fill_values = np.full((node_count, len(incomplete)), np.nan)
    target_min, target_max = np.full((2, node_count), np.nan)
    if len(nonempty):
        starts = offsets[nonempty]
        target_min[nonempty] = np.minimum.reduceat(values[len(columns) - 1], starts)
        target_max[nonempty] = np.maximum.reduceat(values[len(columns) - 1], starts)
        for indicator, node_fill_values, index in zip(
            values[len(columns) :], fill_values.T, incomplete, strict=True
        ):
            indicator[:] = is_missing = np.isnan(values[index])
            node_fill_values[nonempty], missing_rows = (
                np.fmax.reduceat(values[index], starts),
                is_missing.nonzero()[0],
            )
            values[index, missing_rows] = replace_nan_with_zero(node_fill_values).take(
                nodes.take(order.take(missing_rows))
            )
        # Relative to each node's first case, a constant has a variance of exactly 0.
        origin = values[:, starts]
        values -= np.repeat(origin, sizes[nonempty], axis=1)
        totals = np.add.reduceat(values, starts, axis=1).T
        shift = totals / sizes[nonempty, None]
        if len(values) == 1:
            scatter[nonempty, 0, 0] = np.add.reduceat(np.square(values[0]), starts)
        else:
            scatter[nonempty] = [np.dot(part, part.T) for part in np.split(values, starts[1:], axis=1)]
        scatter[nonempty] -= totals[:, :, None] * shift[:, None, :]
        mean[nonempty] = origin.T + shift
    case_counts = np.bincount(nodes, minlength=node_count)
    return _NodeMoments(
        case_counts, sizes.astype(np.float64), mean, scatter, fill_values, target_min, target_max
    )


def _merge_moments(incomplete: Sequence[int], left: _NodeMoments, right: _NodeMoments) -> _NodeMoments:
    """Return the pooled moments, by the pairwise update of Chan et al."""
    if incomplete:
        fill_values = np.fmax(left.fill_values, right.fill_values)
        left = _replace_fill_values(left, incomplete, fill_values)
        right = _replace_fill_values(right, incomplete, fill_values)
    size = left.size + right.size
    share, shift = right.size / np.maximum(size, 1), right.mean - left.mean
    between = (shift * (share * left.size)[:, None])[:, :, None] * shift[:, None, :]
    mean, scatter = left.mean + shift * share[:, None], left.scatter + right.scatter + between
    target_range = np.fmin(left.target_min, right.target_min), np.fmax(left.target_max, right.target_max)
    return _NodeMoments(left.cases + right.cases, size, mean, scatter, left.fill_values, *target_range)
