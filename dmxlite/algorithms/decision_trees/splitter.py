"""Chooses the best split of each node in a batch, among the candidates of all features."""

import math
from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.decision_trees.binning import BinnedDataset, FeatureGroup
from dmxlite.algorithms.decision_trees.criteria import Criterion, NodeSummary, Statistics
from dmxlite.algorithms.decision_trees.split_candidates import CandidateGenerator, SplitCandidate
from dmxlite.algorithms.decision_trees.splits import EMPTY_BIN, SplitConstraints, Splits
from dmxlite.common.arrays import Floats, Mask


class _CandidateColumns(NamedTuple):
    """A candidate, its feature group, and the columns of its features in `_CandidateScores`."""

    group: FeatureGroup
    candidate: SplitCandidate
    columns: slice


class _CandidateScores(NamedTuple):
    """Arrays of shape (nodes, columns), with one column per pair of candidate and feature."""

    gain: Floats  # the approximate gain less the cost of the added children; -inf if there is no valid split
    added_children: Floats
    search_penalty: Floats  # the multiple-testing correction
    adjusted_penalty: Floats  # that correction, adjusted for the feature's ancestor gain


class Splitter:
    """Ranks candidates by `Criterion.compute_proxy_score`, which is faster than the exact gain."""

    def __init__(
        self,
        dataset: BinnedDataset,
        criterion: Criterion,
        constraints: SplitConstraints,
        excluded_features: Mask,
        summary: NodeSummary,
    ) -> None:
        self._dataset, self._criterion, self._constraints = dataset, criterion, constraints
        self._summary = summary
        self._generator = CandidateGenerator(criterion, constraints, summary)
        self._is_allowed = ~summary.is_pure[:, None] & ~excluded_features

    def find_best_splits(self, histograms: Statistics, ancestor_gain: Floats) -> tuple[Splits, Floats]:
        """Return the best split of each node, and `ancestor_gain` updated for the nodes' children.

        histograms: (statistics, nodes, slots).
        ancestor_gain: (nodes, features), the positive net gains of each feature's best split, summed over the
        node's ancestors. It is a prior: a feature that was informative above pays a lower penalty.
        """
        splits = self._create_empty_splits(histograms)
        candidates = self._list_candidates(histograms)
        if not candidates:
            return splits, ancestor_gain
        scores = self._score_candidates(candidates, ancestor_gain)
        self._fill_best_splits(splits, candidates, scores, histograms)
        net_gain, best_net_gain = scores.gain - scores.search_penalty, np.zeros(ancestor_gain.shape)
        for group, _, columns in candidates:
            group_best = best_net_gain[:, group.features]
            np.maximum(group_best, net_gain[:, columns], out=group_best)
        return splits, ancestor_gain + best_net_gain

    def _create_empty_splits(self, histograms: Statistics) -> Splits:
        node_count, bin_count = len(self._is_allowed), self._dataset.max_bin_count
        return Splits(
            np.zeros(node_count, np.intp),
            np.zeros(node_count, np.intp),
            np.full(node_count, np.inf),
            np.full((node_count, bin_count), EMPTY_BIN, np.intp),
            np.zeros((self._criterion.statistic_count, node_count, bin_count), histograms.dtype),
        )

    def _list_candidates(self, histograms: Statistics) -> list[_CandidateColumns]:
        candidates, stop = [], 0
        # In reverse, so that a nested key wins a tie against its value column being Missing.
        for group in reversed(self._dataset.groups):
            for candidate in self._generator.list_candidates(group, histograms):
                start, stop = stop, stop + candidate.proxy_score.shape[1]
                candidates.append(_CandidateColumns(group, candidate, slice(start, stop)))
        return candidates

    def _score_candidates(
        self, candidates: list[_CandidateColumns], ancestor_gain: Floats
    ) -> _CandidateScores:
        constraints, (node_count, feature_count) = self._constraints, ancestor_gain.shape
        # Minus the log of each feature's prior weight relative to the mean weight.
        weights = 1 + ancestor_gain / 2
        feature_penalty = np.log(weights.sum(axis=1, keepdims=True) / feature_count / weights)
        shape = node_count, candidates[-1].columns.stop
        proxy_scores, added_children, search_penalty, prior_penalty = np.empty((4, *shape))
        for group, candidate, columns in candidates:
            is_allowed = self._is_allowed[:, group.features]
            proxy_scores[:, columns] = np.where(is_allowed, candidate.proxy_score, -np.inf)
            added_children[:, columns] = candidate.child_count - 1
            search_penalty[:, columns] = candidate.search_penalty
            prior_penalty[:, columns] = feature_penalty[:, group.features]
        search_penalty += constraints.multiple_testing_weight * math.log(feature_count)
        gain = self._criterion.compute_log_likelihood_gain(self._summary, proxy_scores)
        gain -= added_children * (constraints.child_penalty + self._summary.child_cost[:, None])
        gain[proxy_scores == -np.inf] = -np.inf
        adjusted_penalty = np.maximum(search_penalty + prior_penalty, 0)
        return _CandidateScores(gain, added_children, search_penalty, adjusted_penalty)

    def _fill_best_splits(
        self,
        splits: Splits,
        candidates: list[_CandidateColumns],
        scores: _CandidateScores,
        histograms: Statistics,
    ) -> None:
        """Write each node's candidate with the highest net gain into `splits`."""
        net_gain = scores.gain - scores.adjusted_penalty
        if any(map(self._generator.can_merge_states, self._dataset.groups)):
            # Against subsets or ranges, a multiway split is scored per level of the equivalent binary splits.
            level_count = np.log2(np.maximum(scores.added_children, 1) + 1)
            np.divide(net_gain, level_count, out=net_gain, where=net_gain > 0)
        best_columns = net_gain.argmax(axis=1)
        best = np.arange(len(best_columns)), best_columns
        has_split = net_gain[best] > -np.inf
        penalty = (
            scores.added_children[best] * self._constraints.child_penalty + scores.adjusted_penalty[best]
        )
        splits.penalty[has_split] = penalty[has_split]
        for group, candidate, columns in candidates:
            nodes = (has_split & (best_columns >= columns.start) & (best_columns < columns.stop)).nonzero()[0]
            if len(nodes):
                features = best_columns[nodes] - columns.start
                splits.kind[nodes], splits.feature[nodes] = candidate.kind, features + group.features.start
                splits.bin_to_child[nodes, : group.bin_count] = candidate.assign_bins(nodes, features)
                splits.histogram[:, nodes, : group.bin_count] = group.get_view(histograms)[:, nodes, features]
        splits.bin_to_child[self._criterion.count_cases(splits.histogram) == 0] = EMPTY_BIN
