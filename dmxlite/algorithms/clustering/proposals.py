"""Starting points for EM: k-means++ seeding, and the split, birth, removal and merge moves."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmxlite.algorithms.clustering.convergence import extrapolate_statistics
from dmxlite.algorithms.clustering.design_matrix import DesignMatrix, SubsetDesignMatrix
from dmxlite.algorithms.clustering.objectives import LikelihoodObjective, Objective
from dmxlite.algorithms.clustering.tuning import TUNING
from dmxlite.common.arrays import Floats, Ints


class Proposal(NamedTuple):
    """(n_clusters, n_features) statistics after a move, and its estimated score gain before refitting."""

    statistics: Floats
    gain: float


def _sort_by_gain(proposals: list[Proposal]) -> list[Proposal]:
    return sorted(proposals, key=lambda proposal: -proposal.gain)


@dataclass(frozen=True)
class Proposer:
    """Proposes clusterings of the cases in `design`, in which a cluster needs `min_support` cases."""

    objective: Objective
    design: DesignMatrix
    rng: np.random.Generator
    min_support: float
    report_progress: Callable[[], None]

    def compute_scores(self, statistics: Floats) -> NDArray[Any]:
        """Return the (n_clusters, n_cases) scores under `statistics`."""
        return self.design.compute_scores(self.objective.compute_design_coefficients(statistics))

    def seed_clusters(
        self,
        design: DesignMatrix | SubsetDesignMatrix,
        cluster_count: int,
        weights: NDArray[Any],
        sharpness: float,
    ) -> Floats:
        """Return (n_models, cluster_count, n_features) statistics around greedy k-means++ seeds.

        weights: (n_models, n_cases) case weights.
        """
        models, min_distances, seeds = np.arange(len(weights)), None, []
        for _ in range(cluster_count):
            self.report_progress()
            if min_distances is None:
                case_indices = self._sample_cases(weights, 1)
            else:
                case_indices = self._sample_cases(min_distances * weights, TUNING.seed_trial_count)
            candidates = self.objective.compute_seed_coefficients(design.take_rows(case_indices))
            distances = design.compute_scores(-candidates)
            if min_distances is not None:
                np.minimum(distances, min_distances[:, None], out=distances)
            best_indices = (distances @ weights[:, :, None])[..., 0].argmin(axis=1)
            min_distances = distances[models, best_indices].clip(0, np.inf)
            seeds.append(candidates[models, best_indices])
        assert min_distances is not None
        mean_distances = (min_distances * weights).sum(axis=1) / (weights.sum(axis=1) + 1e-9)
        scales = sharpness / mean_distances.clip(np.finfo(min_distances.dtype).eps * 1e3, 1)[:, None, None]
        return self.objective.run_e_step(design, scales * np.stack(seeds, axis=1), weights)[0]

    def _sample_cases(self, weights: NDArray[Any], count: int) -> Ints:
        """Return (n_models, count) case indices, drawn in proportion to (n_models, n_cases) `weights`."""
        cumulative = weights.cumsum(axis=1)
        draws = self.rng.random((len(weights), count), np.float32) * cumulative[:, -1:]
        return np.array([row.searchsorted(values) for row, values in zip(cumulative, draws, strict=True)])

    def propose_additions(self, statistics: Floats) -> list[Proposal]:
        """Return the two best splits or births. Their gains are net of the gain expected by chance."""
        memberships, case_scores = self.objective.assign_cases(self.compute_scores(statistics))
        statistics = self.design.accumulate_statistics(memberships)
        splits = list(self._propose_splits(statistics, memberships))
        return _sort_by_gain([*splits, *self._propose_birth(statistics, memberships, case_scores)])[:2]

    def estimate_chance_gains(self, statistics: Floats) -> Floats:
        """Return the (n_clusters,) gain that a cluster like each one would achieve by fitting noise (AIC)."""
        if isinstance(self.objective, LikelihoodObjective):
            return self.objective.count_free_parameters(statistics)
        return np.zeros(len(statistics))

    def _select_trials(self, gains: Floats, statistics: Floats, supports: Floats) -> list[tuple[int, float]]:
        """Return the index and net gain of the two best trials whose `supports` reach `min_support`.

        statistics: (n_trials, n_features), a cluster as complex as the one that each trial adds.
        """
        gains = gains - self.estimate_chance_gains(statistics)
        order = np.argsort(-gains, kind="stable")
        return [(index, gains[index]) for index in order[supports[order] >= self.min_support][:2]]

    def _propose_splits(self, statistics: Floats, memberships: NDArray[Any]) -> Iterator[Proposal]:
        """Fit two subclusters to the cases of each cluster."""
        objective = self.objective
        design, weights = self._subsample_members(memberships)
        # Softer seeds than a restart's, because subclusters that EM has not separated overlap.
        halves = previous = self.seed_clusters(design, 2, weights, TUNING.seed_sharpness / 2)
        for iteration in range(TUNING.split_iterations):
            self.report_progress()
            start = (
                halves if iteration < 2 else extrapolate_statistics(objective.features, halves, previous, 0.5)
            )
            previous = halves
            halves, scores = objective.run_e_step(
                design, objective.compute_design_coefficients(start), weights
            )
        gains = scores - objective.compute_complete_data_score(halves.sum(axis=1, keepdims=True))
        for cluster, gain in self._select_trials(gains, statistics, halves[..., -1].min(axis=1)):
            yield Proposal(np.concatenate([np.delete(statistics, cluster, axis=0), halves[cluster]]), gain)

    def _subsample_members(
        self, memberships: NDArray[Any]
    ) -> tuple[DesignMatrix | SubsetDesignMatrix, NDArray[Any]]:
        """Return each cluster's cases and their weights, importance-sampling small memberships."""
        case_count = self.design.case_count
        is_sampled = memberships > TUNING.min_membership * self.rng.random(case_count, np.float32)
        subset_size = np.count_nonzero(is_sampled, axis=1).max()
        if subset_size > case_count / 2:
            return self.design, memberships
        case_indices = np.argsort(~is_sampled, axis=1, kind="stable")[:, : max(subset_size, 1)]
        weights = np.take_along_axis(memberships, case_indices, axis=1).clip(TUNING.min_membership, 1)
        weights = weights * np.take_along_axis(is_sampled, case_indices, axis=1)
        return SubsetDesignMatrix(self.design, case_indices), weights

    def _propose_birth(
        self, statistics: Floats, memberships: NDArray[Any], case_scores: NDArray[Any]
    ) -> Iterator[Proposal]:
        """Fit small clusters around poorly fitted cases, with the existing clusters fixed; yield the best."""
        design, objective, case_count = self.design, self.objective, self.design.case_count
        if case_count < TUNING.min_birth_case_count:
            return
        new_memberships = self._seed_births(statistics, memberships, case_scores)
        # Each trial is a mixture of two components: the existing model and the new cluster.
        scores = np.empty((TUNING.birth_trial_count, 2, case_count), case_scores.dtype)
        for _ in range(TUNING.split_iterations):
            self.report_progress()
            new_statistics = design.accumulate_statistics(new_memberships)
            weights = np.clip(new_statistics[:, -1] / case_count, 1e-9, 0.5)
            coefficients = objective.compute_design_coefficients(new_statistics[:, None])[:, 0]
            coefficients[:, -1] += 0 if objective.is_hard else np.log(weights / (1 - weights))
            scores[:, 0], scores[:, 1] = case_scores, design.compute_scores(coefficients)
            trial_memberships, trial_scores = objective.assign_cases(scores)
            new_memberships = trial_memberships[:, 1]
        normalization = 0 if objective.is_hard else case_count * np.log1p(-weights)
        gains = (trial_scores - case_scores).sum(axis=1) + normalization
        for trial, gain in self._select_trials(gains, new_statistics, new_statistics[:, -1])[:1]:
            combined = np.vstack([memberships * (1 - new_memberships[trial]), new_memberships[trial]])
            yield Proposal(design.accumulate_statistics(combined), gain)

    def _seed_births(
        self, statistics: Floats, memberships: NDArray[Any], case_scores: NDArray[Any]
    ) -> NDArray[Any]:
        """Return (n_trials, n_cases) indicators of the nearest neighbors of poorly fitted cases."""
        design, trial_count = self.design, TUNING.birth_trial_count
        mean_scores = (memberships @ case_scores / np.maximum(statistics[:, -1], 1)).astype(case_scores.dtype)
        deficits = mean_scores @ memberships - case_scores
        ranks = np.geomspace(1, design.case_count // 30, trial_count).round().astype(np.int64)
        seed_rows = design.take_rows(np.argsort(-deficits)[ranks + np.arange(trial_count) - 1])
        similarities = design.compute_scores(self.objective.compute_seed_coefficients(seed_rows))
        neighbor_count = max(10, design.case_count // 600)
        thresholds = np.partition(similarities, -neighbor_count)[:, -neighbor_count, None]
        return np.asarray(similarities >= thresholds, case_scores.dtype)

    def propose_removals(self, statistics: Floats) -> list[Proposal]:
        """Return the removals and the merge that are worth refitting, best first."""
        memberships = self._compute_soft_memberships(statistics)
        losses = self._estimate_removal_losses(statistics, memberships)
        cheapest = np.argsort(losses, kind="stable")[: TUNING.removal_trial_count]
        proposals = [
            Proposal(np.delete(statistics, cluster, axis=0), -losses[cluster]) for cluster in cheapest
        ]
        if not self.objective.is_hard:
            proposals = _sort_by_gain([*proposals, self._propose_merge(memberships)])
        min_gain = -TUNING.max_loss_ratio * abs(proposals[0].gain)
        return [proposal for proposal in proposals[: TUNING.removal_trial_count] if proposal.gain >= min_gain]

    def has_redundant_cluster(self, statistics: Floats) -> bool:
        """Return whether the cases of some cluster fit the other clusters almost as well."""
        if self.objective.is_hard:
            return False
        losses = self._estimate_removal_losses(statistics, self._compute_soft_memberships(statistics))
        return bool((losses < TUNING.redundancy_loss_per_case * statistics[:, -1]).any())

    def _compute_soft_memberships(self, statistics: Floats) -> NDArray[Any]:
        """Return (n_clusters, n_cases) softmax memberships, strictly positive even for k-means."""
        scores = self.compute_scores(statistics)
        scores -= scores.max(axis=0)
        np.exp(scores.clip(-15, 0, out=scores), out=scores)
        scores *= 1 / scores.sum(axis=0)
        return scores

    def _estimate_removal_losses(self, statistics: Floats, memberships: NDArray[Any]) -> Floats:
        """Return the (n_clusters,) score loss of removing each cluster, before refitting the others."""
        losses: Floats = -np.log((1 - memberships).clip(1e-7, 1)).sum(axis=1).astype(np.float64)
        if not self.objective.is_hard:  # the remaining mixture weights are renormalized
            case_count = self.design.case_count
            losses += case_count * np.log(np.maximum(1 - statistics[:, -1] / case_count, 1e-7))
        return losses

    def _propose_merge(self, memberships: NDArray[Any]) -> Proposal:
        """Merge the pair that loses the least, among those whose memberships have the highest cosine."""
        statistics, overlaps = self.design.accumulate_statistics(memberships), memberships @ memberships.T
        norms = np.sqrt(overlaps.diagonal())
        pairs = np.column_stack(np.triu_indices(len(memberships), 1))
        cosines = (overlaps / np.outer(norms, norms))[*pairs.T]
        pairs = pairs[np.argsort(-cosines)[: TUNING.merge_trial_count]]
        merged, pair_memberships = statistics[pairs].sum(axis=1), memberships[pairs]
        # The log likelihood is the complete-data score plus the entropy of the memberships.
        log_fractions = np.log(pair_memberships / pair_memberships.sum(axis=1, keepdims=True))
        entropies = -np.vecdot(pair_memberships, log_fractions).sum(axis=1)
        compute_score = self.objective.compute_complete_data_score
        gains = compute_score(merged[:, None]) - compute_score(statistics[pairs]) - entropies
        best = gains.argmax()
        return Proposal(np.vstack([np.delete(statistics, pairs[best], axis=0), merged[best]]), gains[best])
