"""Trains clusters in three stages: a search on a subsample, EM on a sample, and passes over all cases."""

from functools import partial
from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.clustering.convergence import FitResult, iterate_until_converged
from dmxlite.algorithms.clustering.design_matrix import DesignMatrix, build_design_matrix, iter_chunks
from dmxlite.algorithms.clustering.features import EventEncoder, FeatureLayout
from dmxlite.algorithms.clustering.model import ClusterModel
from dmxlite.algorithms.clustering.model_selection import ClusterSearch, drop_small_clusters
from dmxlite.algorithms.clustering.objectives import DistanceObjective, LikelihoodObjective, Objective
from dmxlite.algorithms.clustering.proposals import Proposer
from dmxlite.algorithms.clustering.tuning import TUNING
from dmxlite.cases.attributes import StorageLayout
from dmxlite.cases.block import Block
from dmxlite.cases.training import TrainingCases
from dmxlite.common import limits
from dmxlite.common.arrays import Floats
from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import format_count
from dmxlite.runtime.blocks import LocalBlocks

_SAMPLE_CHUNK_CELLS = 2**19


class ClusterSettings(NamedTuple):
    """A `cluster_count` of 0 is chosen by the BIC. A `sample_size` of 0 converges on all cases."""

    cluster_count: int
    min_support: float
    seed: int = 0
    is_hard: bool = False
    normalized: bool = True
    restart_count: int = 10
    sample_size: int = TUNING.sample_size
    tolerance: float = 10.0


def fit_clusters(
    cases: TrainingCases, settings: ClusterSettings, events: EventEncoder | None = None
) -> ClusterModel:
    """Cluster `cases` by their inputs and `events`, and compute the targets' distributions per cluster."""
    space = cases.space
    input_attributes = [
        attribute for attribute in space.inputs if attribute.layout is not StorageLayout.RAGGED
    ]
    inputs = FeatureLayout(space, input_attributes, events)
    output_attributes = [
        target
        for target in space.targets
        if inputs.positions[target.index] < 0 and target.layout is not StorageLayout.RAGGED
    ]
    outputs = FeatureLayout(space, output_attributes)
    if inputs.feature_count == 1:
        raise DataError("the inputs have no values in the training cases", hint="check the model's source")
    # A soft support that should be an integer can fall slightly short of it by rounding.
    min_support = max(settings.min_support, 0.5) * (1 - 1e-4)
    max_cluster_count = max(1, int(space.case_count / max(min_support, 1)))
    cluster_count = min(settings.cluster_count or TUNING.min_auto_cluster_count, max_cluster_count)
    _check_size(cluster_count, inputs.feature_count + outputs.feature_count)
    statistics = _SampleTrainer(cases, inputs, settings, min_support / space.case_count).fit(cluster_count)
    objective = _create_objective(inputs, settings, TUNING.min_variance_ratio)
    fit, output_statistics = _fit_all_cases(cases, objective, outputs, statistics, settings, min_support)
    if fit.cluster_count < settings.cluster_count:
        cases.report.add_notice(
            f"found {format_count(fit.cluster_count, 'cluster')} where CLUSTER_COUNT is "
            f"{settings.cluster_count:,}: no further distinct cluster of the "
            f"{format_count(space.case_count, 'case')} reaches MINIMUM_SUPPORT = {settings.min_support:g}"
        )
    order = np.argsort(-fit.supports, kind="stable")
    likelihood = LikelihoodObjective(inputs)
    log_likelihood = likelihood.compute_complete_data_score(fit.statistics) if settings.is_hard else fit.score
    return ClusterModel(
        space,
        fit.supports[order],
        inputs.to_parameters(fit.statistics[order]),
        outputs.to_parameters(output_statistics[order]),
        likelihood.compute_bic(fit.statistics, float(log_likelihood)),
        settings.is_hard,
        settings.normalized,
    )


def _check_size(cluster_count: int, feature_count: int) -> None:
    if cluster_count > limits.MAX_CLUSTERS:
        raise DataError(
            f"{cluster_count:,} clusters are more than the limit of {limits.MAX_CLUSTERS:,}",
            hint="lower CLUSTER_COUNT",
        )
    max_cells = limits.MAX_COUNT_CELLS // 10  # the search holds about ten copies of the statistics
    if cluster_count * feature_count > max_cells:
        raise DataError(
            f"{cluster_count:,} clusters by {feature_count:,} states is more than the limit of "
            f"{max_cells:,} counts",
            hint="lower CLUSTER_COUNT, MAXIMUM_STATES or MAXIMUM_INPUT_ATTRIBUTES",
        )


def _create_objective(
    features: FeatureLayout, settings: ClusterSettings, min_variance_ratio: float
) -> Objective:
    if settings.is_hard:
        return DistanceObjective(features, settings.normalized)
    return LikelihoodObjective(features, settings.normalized, min_variance_ratio)


def _has_outliers(features: FeatureLayout, sample: Block) -> bool:
    """Return whether outliers inflate a column's variance so much that other z-scores nearly coincide."""
    for position, scale in zip(features.continuous_positions, features.scales, strict=True):
        if (column := sample.dense.get(features.attributes[position].index)) is None:
            continue
        values = column[:: sample.size // 200 + 1]
        values = np.sort(values[~np.isnan(values)])
        if len(values):
            interquartile_range = values[len(values) * 3 // 4] - values[len(values) // 4]
            if 0 < interquartile_range < TUNING.outlier_iqr_ratio * scale:
                return True
    return False


class _SampleTrainer:
    """Fits a random sample, of which each cluster must hold at least `min_fraction`."""

    def __init__(
        self, cases: TrainingCases, features: FeatureLayout, settings: ClusterSettings, min_fraction: float
    ) -> None:
        self._features, self._settings, self._min_fraction = features, settings, min_fraction
        self._report_progress = cases.report.report_progress
        self._sample = cases.sample(settings.sample_size or TUNING.sample_size, settings.seed)
        self._rng = np.random.default_rng(settings.seed)
        needs_float64 = _has_outliers(features, self._sample)
        self._dtype = np.float64 if needs_float64 else np.float32
        self._min_variance_ratio = (
            TUNING.min_variance_ratio if needs_float64 else TUNING.float32_min_variance_ratio
        )
        self._objective = _create_objective(features, settings, self._min_variance_ratio)

    def fit(self, cluster_count: int) -> Floats:
        """Return the converged (n_clusters, n_features) statistics of the sample."""
        required_size = max(500, 60 * cluster_count, 2 * self._features.feature_count)
        restart_size = min(max(min(2000, self._sample.size // 2), required_size), 10_000)
        statistics = self._initialize(cluster_count, restart_size)
        statistics, design = self._refine(statistics, restart_size)
        return self._converge(statistics, design)

    def _initialize(self, cluster_count: int, restart_size: int) -> Floats:
        """Run the restarts on `restart_size` cases, then select the cluster count if it is not set."""
        settings = self._settings
        if settings.cluster_count:
            search = self._create_search(self._objective, restart_size, 0.1)
            return search.run_restarts(cluster_count, settings.restart_count)
        # The BIC needs a likelihood, even for k-means.
        likelihood = LikelihoodObjective(self._features, settings.normalized, self._min_variance_ratio)
        count_search = self._create_search(likelihood, TUNING.count_selection_sample_size, 0.2)
        search = self._create_search(likelihood, restart_size, 0.1)
        statistics = search.run_restarts(cluster_count, settings.restart_count)
        return count_search.select_cluster_count(count_search.refit(statistics)).statistics

    def _refine(self, statistics: Floats, restart_size: int) -> tuple[Floats, DesignMatrix]:
        """Run the local search on a larger subsample. Returns its statistics and its design matrix."""
        cells_per_case = len(statistics) + len(self._features.dense_features)
        max_size = min(self._sample.size, max(restart_size, TUNING.search_cell_budget // cells_per_case))
        size = restart_size + 6_000 if self._settings.cluster_count else TUNING.count_selection_sample_size
        search = self._create_search(self._objective, min(max_size, size), 0.3)
        fit = search.swap_clusters(search.refit(statistics))
        # A redundant cluster suggests that a real one was too small to detect in this subsample.
        if max_size > 2 * search.design.case_count and search.proposer.has_redundant_cluster(fit.statistics):
            search = self._create_search(self._objective, max_size, 0.4)
            fit = search.swap_clusters(search.refit(fit.statistics))
        fit = search.remove_dominated_clusters(search.replace_small_clusters(fit))
        return fit.statistics, search.design

    def _converge(self, statistics: Floats, search_design: DesignMatrix) -> Floats:
        """Iterate on the whole sample, reusing `search_design` if it covers the sample."""
        features, objective = self._features, self._objective
        if search_design.case_count < self._sample.size:
            chunks = LocalBlocks(
                list(iter_chunks(features, self._sample, len(statistics), _SAMPLE_CHUNK_CELLS))
            )
            build_design = partial(build_design_matrix, features, dtype=self._dtype)
            designs = LocalBlocks(list(chunks.iter_results(build_design)))
        else:
            designs = LocalBlocks(search_design.split_for_threads(len(statistics)))

        def run_e_step(coefficients: Floats) -> tuple[Floats, Floats]:
            self._report_progress(0.5)
            return designs.sum(partial(objective.run_e_step, coefficients=coefficients))

        return iterate_until_converged(objective, run_e_step, statistics, self._settings.tolerance).statistics

    def _create_search(self, objective: Objective, case_count: int, progress: float) -> ClusterSearch:
        """Return a search on a random subsample of at most `case_count` cases."""
        block = self._sample
        if case_count < block.size:
            block = block.take(
                np.sort(self._rng.choice(block.size, case_count, replace=False, shuffle=False))
            )
        design = build_design_matrix(self._features, block, self._dtype)
        min_support = max(self._min_fraction * block.size, 0.5)
        proposer = Proposer(
            objective, design, self._rng, min_support, partial(self._report_progress, progress)
        )
        return ClusterSearch(proposer, self._settings.tolerance)


def _fit_all_cases(
    cases: TrainingCases,
    objective: Objective,
    outputs: FeatureLayout,
    statistics: Floats,
    settings: ClusterSettings,
    min_support: float,
) -> tuple[FitResult, Floats]:
    """Return the fit to all cases, and the per-cluster statistics of `outputs`."""
    tolerance, max_iterations = settings.tolerance, TUNING.max_iterations
    if 0 < settings.sample_size < cases.space.case_count:
        max_iterations = TUNING.max_scalable_passes
        tolerance *= (
            TUNING.scalable_k_means_tolerance_factor
            if settings.is_hard
            else TUNING.scalable_em_tolerance_factor
        )
    pass_count, output_statistics = 0, np.zeros(0)

    def run_pass(coefficients: Floats) -> tuple[Floats, float]:
        nonlocal pass_count, output_statistics
        pass_count += 1
        cases.report.report_progress(1 - 0.8 / (pass_count + 1))
        accumulate = partial(_accumulate_block, objective, outputs, coefficients)
        statistics, output_statistics, score = cases.blocks.sum(accumulate)
        return statistics, score

    while True:
        fit = iterate_until_converged(objective, run_pass, statistics, tolerance, max_iterations)
        if fit.cluster_count == 1 or fit.supports.min() >= min_support:
            return fit, output_statistics
        statistics = drop_small_clusters(fit.statistics, min_support)


def _accumulate_block(
    objective: Objective, outputs: FeatureLayout, coefficients: Floats, block: Block
) -> tuple[Floats, Floats, float]:
    """Run an E-step on `block`. Returns the input statistics, the output statistics and the total score."""
    statistics, score = np.zeros(coefficients.shape), 0.0
    output_statistics = np.zeros((len(coefficients), outputs.feature_count))
    for chunk in iter_chunks(objective.features, block, len(coefficients)):
        design = build_design_matrix(objective.features, chunk)
        memberships, case_scores = objective.assign_cases(design.compute_scores(coefficients))
        statistics += design.accumulate_statistics(memberships)
        score += case_scores.sum()
        if outputs.attributes:
            output_statistics += build_design_matrix(outputs, chunk).accumulate_statistics(memberships)
    return statistics, output_statistics, score
