"""Model selection on a small sample: random restarts, split-and-merge local search, and the BIC."""

from functools import partial

import numpy as np

from dmxlite.algorithms.clustering.convergence import FitResult, iterate_until_converged
from dmxlite.algorithms.clustering.objectives import LikelihoodObjective
from dmxlite.algorithms.clustering.proposals import Proposer
from dmxlite.algorithms.clustering.tuning import TUNING
from dmxlite.common.arrays import Floats
from dmxlite.runtime.blocks import LocalBlocks

_RESTART_BATCH_CELLS = 2**21


class ClusterSearch:
    """Refits the proposals of `proposer` on its cases, and accepts those that improve the score."""

    def __init__(self, proposer: Proposer, tolerance: float) -> None:
        self.proposer, self.design, self._objective = proposer, proposer.design, proposer.objective
        self._tolerance = (4 if self._objective.is_hard else 2) * tolerance  # trial fits need less precision

    def run_restarts(self, cluster_count: int, restart_count: int) -> Floats:
        """Return the statistics of the best of `restart_count` independently seeded models."""
        design = self.design
        cells_per_restart = cluster_count * max(design.case_count, design.features.feature_count)
        batch_size = max(1, _RESTART_BATCH_CELLS // cells_per_restart)
        finalists: list[tuple[float, Floats]] = []
        for start in range(0, restart_count, batch_size):
            weights = np.ones((min(batch_size, restart_count - start), design.case_count), design.dense.dtype)
            seeded = self.proposer.seed_clusters(design, cluster_count, weights, TUNING.seed_sharpness)
            statistics, scores = self._iterate(seeded, TUNING.restart_iterations)
            finalists += zip(scores, statistics, strict=True)
            finalists = sorted(finalists, key=lambda finalist: -finalist[0])[: TUNING.finalist_count]
        statistics = np.stack([statistics for _, statistics in finalists])
        statistics, scores = self._iterate(statistics, TUNING.restart_iterations)
        return np.asarray(statistics[scores.argmax()])

    def refit(self, statistics: Floats) -> FitResult:
        """Iterate from `statistics` to convergence."""
        return iterate_until_converged(
            self._objective, self._run_e_step, statistics, self._tolerance, TUNING.max_search_iterations
        )

    def swap_clusters(self, fit: FitResult) -> FitResult:
        """Escape a local optimum by repeatedly adding one cluster and removing the least useful one."""
        for _ in range(min(fit.cluster_count // 2 + 2, TUNING.max_swaps) if fit.cluster_count > 1 else 0):
            if (improved := self._try_swap(fit)) is None:
                break
            fit = improved
        return fit

    def _try_swap(self, fit: FitResult) -> FitResult | None:
        """Return the first swap that improves `fit` by more than noise, or None."""
        proposer = self.proposer
        min_improvement = max(2e-4 * self.design.case_count, self.design.features.feature_count / 5)
        # An addition must gain only a fraction of the removal's loss, because refitting recovers the rest.
        loss = -proposer.propose_removals(fit.statistics)[0].gain
        allowed_deficit = min(proposer.estimate_chance_gains(fit.statistics).mean(), TUNING.max_split_deficit)
        min_gain = loss / 2 if self._objective.is_hard else loss / 5 - allowed_deficit
        for proposal in proposer.propose_additions(fit.statistics):
            if proposal.gain > min_gain:
                trial = self._remove_cluster(self._iterate(proposal.statistics, 2)[0])
                if trial.score > fit.score + min_improvement:
                    return trial
        return None

    def replace_small_clusters(self, fit: FitResult) -> FitResult:
        """Replace clusters below the minimum support where that improves the score, else remove them."""
        target_count, min_support = fit.cluster_count, self.proposer.min_support
        while fit.cluster_count > 1 and fit.supports.min() < min_support:
            fit = self.refit(drop_small_clusters(fit.statistics, min_support))
        while fit.cluster_count < target_count and (
            proposals := self.proposer.propose_additions(fit.statistics)
        ):
            trial = self.refit(proposals[0].statistics)
            if trial.supports.min() < min_support or trial.score < fit.score + 1e-3:
                break
            fit = trial
        return fit

    def remove_dominated_clusters(self, fit: FitResult) -> FitResult:
        """Remove the clusters that are the best cluster of no case, unless the score suffers."""
        while fit.cluster_count > 1:
            best_clusters = self.proposer.compute_scores(fit.statistics).argmax(axis=0)
            is_used = np.bincount(best_clusters, minlength=fit.cluster_count) > 0
            if is_used.all() or (trial := self.refit(fit.statistics[is_used])).score < fit.score - 1:
                break
            fit = trial
        return fit

    def select_cluster_count(self, fit: FitResult) -> FitResult:
        """Add clusters until the BIC fails to improve twice in a row, then remove them while it improves."""
        best_fit, failure_count = fit, 0
        while failure_count < 2 and fit.cluster_count < TUNING.max_auto_cluster_count:
            if not (proposals := self.proposer.propose_additions(fit.statistics)):
                break
            fit = self.refit(proposals[0].statistics)
            if self._compute_bic(fit) <= self._compute_bic(best_fit):
                fit = self.swap_clusters(fit)
            if self._compute_bic(fit) > self._compute_bic(best_fit):
                best_fit, failure_count = fit, 0
            else:
                failure_count += 1
        while best_fit.cluster_count > TUNING.min_auto_cluster_count:
            fit = self._remove_cluster(best_fit.statistics)
            if self._compute_bic(fit) <= self._compute_bic(best_fit):
                break
            best_fit = fit
        return best_fit

    def _compute_bic(self, fit: FitResult) -> float:
        assert isinstance(self._objective, LikelihoodObjective)
        return self._objective.compute_bic(fit.statistics, fit.score)

    def _remove_cluster(self, statistics: Floats) -> FitResult:
        """Return the best fit with one cluster fewer."""
        candidates = np.stack(
            [proposal.statistics for proposal in self.proposer.propose_removals(statistics)]
        )
        if len(candidates) == 1:
            return self.refit(candidates[0])
        candidates, scores = self._iterate(candidates, 2)
        return self.refit(candidates[scores.argmax()])

    def _iterate(self, statistics: Floats, iteration_count: int) -> tuple[Floats, Floats]:
        """Iterate without momentum on one or more models; return their statistics and scores."""
        for _ in range(iteration_count):
            statistics, scores = self._run_e_step(self._objective.compute_design_coefficients(statistics))
        return statistics, scores

    def _run_e_step(self, coefficients: Floats) -> tuple[Floats, Floats]:
        self.proposer.report_progress()
        designs = self.design.split_for_threads(coefficients[..., 0].size)
        run_e_step = partial(self._objective.run_e_step, coefficients=coefficients)
        return LocalBlocks(designs).sum(run_e_step) if len(designs) > 1 else run_e_step(self.design)


def drop_small_clusters(statistics: Floats, min_support: float) -> Floats:
    """Drop the smaller half of the clusters below `min_support`; their cases may lift the rest above it."""
    small_count = np.count_nonzero(statistics[:, -1] < min_support)
    order = np.argsort(statistics[:, -1], kind="stable")
    return statistics[np.sort(order[max(1, small_count // 2) :])]
