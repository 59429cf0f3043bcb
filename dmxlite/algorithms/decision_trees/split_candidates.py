"""Finds each feature's best split of each type: threshold, one-versus-rest, subset and multiway.

In this module, `bins` is the histogram of one feature group: (statistics, nodes, features, bins).
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmxlite.algorithms.decision_trees.binning import FeatureGroup, FeatureKind
from dmxlite.algorithms.decision_trees.criteria import Criterion, NodeSummary, Statistics
from dmxlite.algorithms.decision_trees.splits import MISSING_CHILD, SplitConstraints, SplitKind, SplitMethod
from dmxlite.algorithms.decision_trees.tuning import TUNING
from dmxlite.common.arrays import Floats, Ints, Mask


class SplitCandidate(NamedTuple):
    """The best split of one type on each feature of a group. Arrays are (nodes, features)."""

    kind: SplitKind
    proxy_score: Floats  # summed over the children; -inf where no split is valid
    child_count: Ints | int
    search_penalty: Floats | float  # half the log of the number of splits compared
    # Maps (k,) node indices and (k,) feature indices within the group to the (k, bins) child of each bin.
    assign_bins: Callable[[Ints, Ints], Ints]


class CandidateGenerator:
    """Generates the split candidates of the nodes in `summary`."""

    def __init__(self, criterion: Criterion, constraints: SplitConstraints, summary: NodeSummary) -> None:
        self._criterion, self._constraints, self._summary = criterion, constraints, summary

    def can_merge_states(self, group: FeatureGroup) -> bool:
        """Return whether `group` has so many states or buckets that subsets or ranges are favoured."""
        is_wide = group.bin_count > self._constraints.min_subset_states
        return (
            is_wide
            and group.kind is not FeatureKind.CONTINUOUS
            and self._constraints.method is SplitMethod.BOTH
        )

    def list_candidates(self, group: FeatureGroup, histograms: Statistics) -> list[SplitCandidate]:
        """Return a candidate per type of split that SPLIT_METHOD allows on `group`."""
        bins, method = group.get_view(histograms), self._constraints.method
        is_categorical, is_complete = group.kind is FeatureKind.CATEGORICAL, method is SplitMethod.COMPLETE
        multiway = None
        if group.kind is not FeatureKind.CONTINUOUS and (
            is_complete or (method is SplitMethod.BOTH and group.bin_count > 2)
        ):
            multiway = self._find_multiway_split(group, bins)
        others: list[SplitCandidate | None] = []
        if not is_categorical and group.bin_count > 2:
            others.append(self._find_threshold_split(group, bins))
        if not (is_complete and is_categorical):
            # Of an ordered feature, only Missing is split from the rest.
            others.append(self._find_one_vs_rest_split(group, bins, group.bin_count if is_categorical else 1))
        if is_categorical and self.can_merge_states(group):
            others.append(self._find_subset_split(group, bins))
        if multiway and is_complete:
            for other in filter(None, others):
                other.proxy_score[multiway.proxy_score > -np.inf] = -np.inf
        return list(filter(None, [multiway, *others]))

    def _score_leaves(self, statistics: Statistics) -> Floats:
        support = self._criterion.count_support(statistics)
        return self._criterion.compute_proxy_score(statistics, support, self._summary.regressor_penalty)

    def _score_binary_splits(self, left: Statistics, totals: Statistics) -> Floats:
        return self._criterion.score_binary_splits(
            left, totals[..., None], self._summary.regressor_penalty, self._constraints.min_support
        )

    def _find_threshold_split(self, group: FeatureGroup, bins: Statistics) -> SplitCandidate:
        missing = bins[..., 0]
        present = self._summary.totals[:, :, None] - missing
        cumulative = bins[..., 1:].cumsum(axis=-1)
        best_bins, score = _find_best_bins(self._score_binary_splits(cumulative, present))
        missing_child: Ints = np.zeros(best_bins.shape, np.intp)
        if self._criterion.count_cases(missing).any():
            left = cumulative.reshape(len(cumulative), -1).take(
                _to_flat_indices(best_bins, group.bin_count - 1), axis=1
            )
            missing_child, score_with_missing = self._assign_missing(left, present - left, missing)
            score = np.where(score > -np.inf, score_with_missing, score)

        def assign_bins(nodes: Ints, features: Ints) -> Ints:
            bin_to_child = (np.arange(group.bin_count) > best_bins[nodes, features, None] + 1).astype(np.intp)
            bin_to_child[:, 0] = missing_child[nodes, features]
            return bin_to_child

        threshold_count = _count_bins(self._criterion.count_cases(bins[..., 1:]) > 0) - 1
        search_penalty = np.log(np.maximum(threshold_count, 1)) / 2
        child_count = 2 + (missing_child == MISSING_CHILD)
        return SplitCandidate(SplitKind.THRESHOLD, score, child_count, search_penalty, assign_bins)

    def _assign_missing(
        self, left: Statistics, right: Statistics, missing: Statistics
    ) -> tuple[Ints, Floats]:
        """Return the child that takes the missing values, and the proxy score; both (nodes, features).

        Missing values that do not qualify for a separate child join the side that scores higher with them.
        """
        criterion, constraints, summary = self._criterion, self._constraints, self._summary
        scores = self._score_leaves(
            np.stack([left, right, left + missing, right + missing, missing], axis=-1)
        )
        missing_left, missing_right = scores[..., 2] + scores[..., 1], scores[..., 0] + scores[..., 3]
        separate = scores[..., 0] + scores[..., 1] + scores[..., 4]
        merged = np.maximum(missing_left, missing_right)
        is_separate = criterion.count_support(missing) >= constraints.min_support
        is_separate &= constraints.method is not SplitMethod.BINARY
        if constraints.method is SplitMethod.BOTH:
            extra_gain = criterion.compute_log_likelihood_gain(summary, separate)
            extra_gain -= criterion.compute_log_likelihood_gain(summary, merged)
            is_separate &= extra_gain > constraints.child_penalty + summary.child_cost[:, None]
        missing_child = np.where(is_separate, MISSING_CHILD, missing_right > missing_left)
        return missing_child, np.where(is_separate, separate, merged)

    def _find_one_vs_rest_split(
        self, group: FeatureGroup, bins: Statistics, tested_count: int
    ) -> SplitCandidate | None:
        """Return the best split of one of the first `tested_count` bins from all other bins."""
        tested = bins[..., :tested_count]
        if tested_count == 1 and not tested.any():
            return None
        scores = self._score_binary_splits(tested, self._summary.totals[:, :, None])
        np.copyto(scores, -np.inf, where=~group.is_nameable[:, :tested_count])
        search_penalty = (
            np.log(np.maximum(_count_bins(scores > -np.inf) / TUNING.uncorrected_state_count, 1)) / 2
        )
        best_bins, score = _find_best_bins(scores)

        def assign_bins(nodes: Ints, features: Ints) -> Ints:
            return np.asarray(np.arange(group.bin_count) != best_bins[nodes, features, None], np.intp)

        return SplitCandidate(SplitKind.STATES, score, 2, search_penalty, assign_bins)

    def _find_subset_split(self, group: FeatureGroup, bins: Statistics) -> SplitCandidate:
        """Return the best threshold on the states sorted by their mean response (Fisher's method)."""
        criterion, summary = self._criterion, self._summary
        order = criterion.compute_mean_response(bins, summary).argsort(axis=-1, kind="stable")
        cells = order + _to_flat_indices(np.zeros(order.shape[:2], np.intp), group.bin_count)[..., None]
        cumulative = bins.reshape(len(bins), -1).take(cells, axis=1).cumsum(axis=-1)
        best_ranks, score = _find_best_bins(self._score_binary_splits(cumulative, summary.totals[:, :, None]))
        is_nonempty = criterion.count_cases(bins) > 0
        state_count = _count_bins(is_nonempty)

        def assign_bins(nodes: Ints, features: Ints) -> Ints:
            is_right = order[nodes, features].argsort(axis=-1) > best_ranks[nodes, features, None]
            # Child 1 is the negated one: the larger subset, unless the other has the bin of pooled states.
            weights = is_nonempty[nodes, features] * np.where(group.is_nameable[features], 1, group.bin_count)
            is_right_negated = 2 * (weights * is_right).sum(axis=-1) >= weights.sum(axis=-1)
            return np.asarray(is_right == is_right_negated[:, None], np.intp)

        score = np.where(state_count > 3, score, -np.inf)
        return SplitCandidate(SplitKind.STATES, score, 2, state_count * math.log(2) / 2, assign_bins)

    def _find_multiway_split(self, group: FeatureGroup, bins: Statistics) -> SplitCandidate | None:
        """Return the split with one child per state, in which the rare states are pooled in a last child."""
        criterion, min_support = self._criterion, self._constraints.min_support
        supports, is_nonempty = criterion.count_support(bins), criterion.count_cases(bins) > 0
        is_separate, is_pooled = is_nonempty & ~group.is_rare, is_nonempty & group.is_rare
        has_pool, is_valid = np.zeros(is_separate.shape[:2], bool), np.ones(is_separate.shape[:2], bool)
        if any_pool := is_pooled.any():
            # If the pool has less than the minimum support, the smallest other state joins it.
            has_pool = _count_bins(is_pooled) > 0
            nodes, features = np.nonzero(has_pool & (_sum_bins(supports * is_pooled) < min_support))
            smallest = np.where(is_separate[nodes, features], supports[nodes, features], np.inf).argmin(
                axis=-1
            )
            is_separate[nodes, features, smallest] = False
            pool = _sum_bins(bins * (is_nonempty & ~is_separate))
            is_valid = ~has_pool | (criterion.count_support(pool) >= min_support)
        child_count = _count_bins(is_separate) + has_pool
        is_valid &= (child_count > 1) & (_count_bins(is_separate & (supports < min_support)) == 0)
        if not is_valid.any():
            return None
        score = _sum_bins(
            criterion.compute_proxy_score(bins, supports, self._summary.regressor_penalty) * is_separate
        )
        if any_pool:
            score += self._score_leaves(pool) * has_pool

        def assign_bins(nodes: Ints, features: Ints) -> Ints:
            ranks = is_separate[nodes, features].cumsum(axis=1)
            return np.where(is_separate[nodes, features], ranks - 1, ranks[:, -1:])

        return SplitCandidate(
            SplitKind.STATES, np.where(is_valid, score, -np.inf), child_count, 0.0, assign_bins
        )


def _sum_bins(values: NDArray[Any]) -> NDArray[Any]:
    """Return the sums along the last axis, which is so short that einsum is faster than `sum`."""
    return np.asarray(np.einsum("...b->...", values))


def _count_bins(mask: Mask) -> Ints:
    """Return the true counts along the last axis. A feature has at most 255 bins, so uint8 suffices."""
    return _sum_bins(mask.view(np.uint8)).astype(np.intp)


def _to_flat_indices(bin_indices: Ints, bin_count: int) -> Ints:
    """Return (nodes, features) `bin_indices` as flat indices into a (nodes, features, bin_count) array."""
    return bin_indices + np.arange(0, bin_indices.size * bin_count, bin_count).reshape(bin_indices.shape)


def _find_best_bins(scores: Floats) -> tuple[Ints, Floats]:
    """Return the argmax and the maximum of (nodes, features, bins) `scores` along the last axis."""
    best_bins = scores.argmax(axis=-1)
    return best_bins, scores.take(_to_flat_indices(best_bins, scores.shape[-1]))
