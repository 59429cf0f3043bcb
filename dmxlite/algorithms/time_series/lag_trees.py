"""Trained autoregressive trees, and the joint forecasts of all trees of a model."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.common.regression import Formula
from dmxlite.algorithms.decision_trees.tree import Tree
from dmxlite.algorithms.time_series.tuning import TUNING
from dmxlite.common.arrays import Floats, Ints, iter_slices, lengths_to_offsets
from dmxlite.common.stored_schema import stored

type Term = tuple[int, int]  # a variable and a lag

TIME_TERM: Term = (-1, 0)  # the slice index, as a split input
_MAX_BATCH_CELLS = 4_000_000


@stored("time_series.lag_regression", "support", "formula", "terms")
class LagRegression(NamedTuple):
    """A node's formula, fitted to `support` slices, with a regressor per term. A split node has no terms."""

    support: int
    formula: Formula
    terms: tuple[Term, ...]


@stored("time_series.lag_tree", "tree", "regressions", "split_terms", series_stdev="deviation")
class LagTree(NamedTuple):
    """A binary tree whose attributes are indices into `split_terms`, with a regression per node."""

    tree: Tree
    split_terms: tuple[Term, ...]
    regressions: tuple[LagRegression, ...]
    series_stdev: float

    @property
    def variables(self) -> set[int]:
        """The variables that the splits and regressions read."""
        terms = set(self.split_terms).union(*(node.terms for node in self.regressions)) - {TIME_TERM}
        return {variable for variable, _ in terms}


class Forest:
    """The trees of all variables as flat arrays, with their nodes numbered consecutively."""

    def __init__(self, trees: Mapping[int, LagTree]) -> None:
        self._tree_variables = np.array(list(trees), np.int64)
        self._series_stdevs = np.array([lag_tree.series_stdev for lag_tree in trees.values()])
        nodes = [node for lag_tree in trees.values() for node in lag_tree.regressions]
        offsets = lengths_to_offsets(np.array([len(lag_tree.tree) for lag_tree in trees.values()], np.int64))
        self._roots, self._node_variables = offsets[:-1], np.repeat(self._tree_variables, np.diff(offsets))
        self._flatten_regressions(nodes)
        self._flatten_splits(trees.values())

    def _flatten_regressions(self, nodes: list[LagRegression]) -> None:
        """Store the terms as (n_nodes, max_term_count) arrays, padded with own lag 1 and coefficient 0."""
        self._intercepts = np.array([node.formula.intercept for node in nodes])
        self._residual_variances = np.array([node.formula.residual_variance for node in nodes])
        max_term_count = max((len(node.terms) for node in nodes), default=0)
        self._term_variables = np.repeat(self._node_variables[:, None], max_term_count, axis=1)
        self._lags = np.ones((len(nodes), max_term_count), np.int64)
        self._coefficients = np.zeros((len(nodes), max_term_count))
        for node_index, node in enumerate(nodes):
            if node.terms:
                cells = node_index, slice(len(node.terms))
                self._term_variables[cells], self._lags[cells] = zip(*node.terms, strict=True)
                self._coefficients[cells] = node.formula.coefficients

    def _flatten_splits(self, trees: Iterable[LagTree]) -> None:
        """Store each node's split. A leaf has left child 0; a right child follows its left sibling."""
        node_count = len(self._node_variables)
        self._left_children, self._split_variables, self._split_lags = np.zeros((3, node_count), np.int64)
        self._thresholds = np.zeros(node_count)
        for root, (tree, split_terms, _, _) in zip(self._roots.tolist(), trees, strict=True):
            for tree_node in np.flatnonzero(tree.attribute >= 0).tolist():
                node, left = root + tree_node, tree.first_child[tree_node]
                self._left_children[node], self._thresholds[node] = root + left, tree.high[left]
                self._split_variables[node], self._split_lags[node] = split_terms[tree.attribute[tree_node]]

    def forecast(
        self, values: Floats, history_length: int, known_counts: Ints, sensitivity: float
    ) -> tuple[Floats, Floats, Ints]:
        """Return the (n_variables, n_steps) means, variances and leaves from slice `history_length` on.

        A variable has values up to its `known_counts` slices; after that, forecasts feed back as inputs. From
        its first unstable step on, it has NaN and leaf -1.
        """
        values, tree_variables = values.copy(), self._tree_variables
        paths = np.zeros((len(tree_variables), values.shape[1] - history_length), np.int64)
        for slice_index in range(history_length, values.shape[1]):
            paths[:, slice_index - history_length] = leaves = self._find_leaves(values, slice_index)
            inputs = values[self._term_variables[leaves], slice_index - self._lags[leaves]]
            estimates = self._intercepts[leaves] + np.vecdot(inputs, self._coefficients[leaves])
            supplied = values[tree_variables, slice_index]
            values[tree_variables, slice_index] = np.where(np.isnan(supplied), estimates, supplied)
        horizons = np.arange(history_length, values.shape[1]) - known_counts[tree_variables, None]
        tree_variances = self._compute_variances(paths, horizons, len(values))
        is_unstable = ~np.isfinite(tree_variances + values[tree_variables, history_length:])
        is_unstable |= (
            sensitivity * np.sqrt(tree_variances) > TUNING.instability_stdevs * self._series_stdevs[:, None]
        )
        is_stopped = np.logical_or.accumulate(is_unstable & (horizons >= 0), axis=1)
        mean, variance = np.full((2, len(values), paths.shape[1]), np.nan)
        leaf_indices = np.full(mean.shape, -1)
        mean[tree_variables] = np.where(is_stopped, np.nan, values[tree_variables, history_length:])
        variance[tree_variables] = np.where(is_stopped, np.nan, tree_variances)
        leaf_indices[tree_variables] = np.where(is_stopped, -1, paths)
        return mean, variance, leaf_indices

    def _find_leaves(self, values: Floats, slice_index: int) -> Ints:
        nodes = self._roots.copy()
        while len(unfinished_trees := np.flatnonzero(self._left_children[nodes])):
            split_nodes = nodes[unfinished_trees]
            lagged = values[self._split_variables[split_nodes], slice_index - self._split_lags[split_nodes]]
            split_values = np.where(self._split_lags[split_nodes] == 0, slice_index, lagged)
            goes_right = split_values >= self._thresholds[split_nodes]
            nodes[unfinished_trees] = self._left_children[split_nodes] + goes_right
        return nodes

    def _compute_variances(self, paths: Ints, horizons: Ints, variable_count: int) -> Floats:
        """Propagate each step's noise through the autoregressive terms of the leaves in `paths`.

        If a leaf reads another variable's forecast, that variable's noise enters through its shortest lag.
        """
        is_own_lag = self._term_variables == self._node_variables[:, None]
        noise_variances, first_variances = self._residual_variances[paths], np.zeros(variable_count)
        first_variances[self._tree_variables] = noise_variances[:, 0]
        # Terms are sorted by variable, then by lag.
        is_nearest_cross_lag = ~is_own_lag & (np.diff(self._term_variables, axis=1, prepend=-1) != 0)
        for term in np.flatnonzero(is_nearest_cross_lag.any(axis=0)):
            cross_variances = (
                is_nearest_cross_lag[:, term]
                * self._coefficients[:, term] ** 2
                * first_variances[self._term_variables[:, term]]
            )
            noise_variances += cross_variances[paths] * (horizons >= self._lags[paths, term])
        noise_variances[horizons < 0] = 0
        is_within_horizon = is_own_lag & (self._lags < paths.shape[1])
        lags, weights = self._lags * is_within_horizon, self._coefficients * is_within_horizon
        depth = int(lags.max(initial=0)) + 1
        batch_size = max(1, _MAX_BATCH_CELLS // depth**2)
        batches = iter_slices(len(paths), batch_size)
        return np.concatenate(
            [
                _propagate_variances(noise_variances[batch], paths[batch], lags, weights, depth)
                for batch in batches
            ]
        )


def _propagate_variances(
    noise_variances: Floats, paths: Ints, lags: Ints, weights: Floats, depth: int
) -> Floats:
    """Return the (n_trees, n_steps) variances, with a ring buffer of the last `depth` covariances."""
    variances, rows = np.empty_like(noise_variances), np.arange(len(noise_variances))[:, None]
    covariances = np.zeros((len(noise_variances), depth, depth))
    for step, leaves in enumerate(paths.T):
        slots, slot = (step - lags[leaves]) % depth, step % depth
        new_covariances = (weights[leaves][:, None] @ covariances[rows, slots])[:, 0]
        new_covariances[:, slot] = variances[:, step] = (
            np.vecdot(new_covariances[rows, slots], weights[leaves]) + noise_variances[:, step]
        )
        covariances[:, slot], covariances[:, :, slot] = new_covariances, new_covariances
    return variances
