"""Clustering objectives: log likelihood for EM, negative squared distance for k-means.

Statistics and coefficients have shape (..., n_clusters, n_features). Leading axes are independent models,
and the last feature of the statistics is the cluster's support.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmxlite.algorithms.clustering.design_matrix import DesignMatrix, SubsetDesignMatrix
from dmxlite.algorithms.clustering.features import FeatureLayout
from dmxlite.algorithms.clustering.tuning import TUNING
from dmxlite.common.arrays import Floats
from dmxlite.common.columns import DataType

_ROUNDING_VARIANCE = 1 / 12  # of a value rounded to an integer
# Smaller memberships would be subnormal numbers, which the processor multiplies very slowly.
_MIN_LOG_MEMBERSHIP = -40.0


class ScoreTerms(NamedTuple):
    """A score: `linear` @ features, minus weights * (z - centers)^2 for each non-missing z-score.

    linear: (..., n_clusters, n_features). centers, weights: (..., n_clusters, n_continuous).
    """

    linear: Floats
    centers: Floats
    weights: Floats

    def expand_squares(self, features: FeatureLayout) -> Floats:
        """Return the score as coefficients of the features, overwriting `linear`."""
        coefficients, slopes = self.linear, self.weights * self.centers
        coefficients[..., features.presence_features] -= slopes * self.centers
        coefficients[..., features.sum_slice] = 2 * slopes
        coefficients[..., features.square_slice] = -self.weights
        return coefficients


class Objective(ABC):
    """Scores cases against clusters; higher is better. `is_hard` means one cluster per case."""

    is_hard: bool

    def __init__(self, features: FeatureLayout, normalized: bool) -> None:
        self.features = features
        self._marginals = features.normalize_counts(features.population_statistics[features.count_slice])
        # The distance weights of a squared z-score and of a state mismatch, scaled to about 1.
        variances = np.ones(len(features.scales)) if normalized else features.scales**2
        mean_variance = variances.mean() if len(variances) else 1.0
        self._continuous_weights, self._state_weight = variances / mean_variance, min(1 / mean_variance, 1e12)

    @abstractmethod
    def compute_terms(self, statistics: Floats) -> ScoreTerms:
        """Return each cluster's score function (the M-step)."""

    @abstractmethod
    def assign_cases(self, scores: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Overwrite (..., n_clusters, n_cases) `scores` with memberships.

        Returns the memberships, and each case's contribution to the objective, shape (..., n_cases).
        """

    def compute_coefficients(self, statistics: Floats) -> Floats:
        """Return each cluster's score as a linear function of all features."""
        return self.compute_terms(statistics).expand_squares(self.features)

    def compute_design_coefficients(self, statistics: Floats) -> Floats:
        """Return the coefficients in the reference coding that a design matrix takes."""
        return self.features.to_reference_coding(self.compute_coefficients(statistics))

    def run_e_step(
        self, design: DesignMatrix | SubsetDesignMatrix, coefficients: Floats, weights: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Return the statistics and total score under reference-coded `coefficients`.

        weights: (..., n_cases) case weights.
        """
        memberships, case_scores = self.assign_cases(design.compute_scores(coefficients))
        if weights is not None:
            memberships *= weights[..., None, :]
            case_scores *= weights
        return design.accumulate_statistics(memberships), case_scores.sum(axis=-1, dtype=np.float64)

    def compute_complete_data_score(self, statistics: Floats) -> Floats:
        """Return the (...) total score of the cases in the clusters that `statistics` assigns them to."""
        return np.asarray((statistics * self.compute_coefficients(statistics)).sum(axis=(-2, -1)))

    def compute_seed_coefficients(self, seed_rows: Floats) -> Floats:
        """Return reference-coded coefficients of the negative distance to each feature row in `seed_rows`."""
        features, linear = self.features, np.zeros(seed_rows.shape)
        linear[..., features.count_slice] = (
            seed_rows[..., features.count_slice] == 0
        ) * self._mismatch_scores
        terms = ScoreTerms(linear, seed_rows[..., features.sum_slice], self._continuous_weights / 2)
        return terms.expand_squares(features)

    @cached_property
    def _mismatch_scores(self) -> Floats:
        """The score of each state that a seed lacks. Rare states are penalized more."""
        probabilities = np.maximum(self._marginals, TUNING.min_probability)
        penalties: Floats = np.log1p(1 / probabilities) * self._state_weight
        penalties[self.features.missing_features] = penalties[self.features.presence_features] = 0
        return -penalties


class MixtureEstimates(NamedTuple):
    """Smoothed state and event probabilities, and the means and floored variances of the z-scores."""

    probabilities: Floats
    means: Floats
    variances: Floats


class LikelihoodObjective(Objective):
    """The log likelihood of a mixture of independent multinomials and Gaussians."""

    is_hard = False

    def __init__(
        self,
        features: FeatureLayout,
        normalized: bool = True,
        min_variance_ratio: float = TUNING.min_variance_ratio,
    ) -> None:
        super().__init__(features, normalized)
        types = (features.attributes[position].type for position in features.continuous_positions)
        is_integer = np.array([data_type is DataType.LONG for data_type in types])
        self._min_variances = np.maximum(
            min_variance_ratio, is_integer * _ROUNDING_VARIANCE / features.scales**2
        )
        self._log_normalizers = np.log(2 * np.pi) + 2 * np.log(features.scales)

    def estimate_parameters(self, statistics: Floats) -> MixtureEstimates:
        features = self.features
        probabilities = features.normalize_counts(statistics[..., features.count_slice], self._marginals)
        counts, means, variances = features.compute_moments(statistics)
        total_counts = counts.sum(axis=-2, keepdims=True) + 1e-9
        pooled_variances = (counts * variances).sum(axis=-2, keepdims=True) / total_counts
        floors = np.maximum(TUNING.min_pooled_variance_ratio * pooled_variances, self._min_variances)
        # The floor rises as a cluster shrinks; otherwise the likelihood would favor a collapse onto one case.
        floors = np.maximum(np.maximum(counts, 1) ** -4, np.where(features.has_variance, floors, 1))
        probabilities = np.maximum(probabilities, TUNING.min_probability)
        return MixtureEstimates(probabilities, means, np.maximum(variances, floors))

    def compute_terms(self, statistics: Floats) -> ScoreTerms:
        probabilities, means, variances = self.estimate_parameters(statistics)
        linear, supports = np.zeros(statistics.shape), statistics[..., -1] + 1e-30
        np.log(probabilities, out=linear[..., self.features.count_slice])
        linear[..., self.features.presence_features] -= (np.log(variances) + self._log_normalizers) / 2
        linear[..., -1] = np.log(supports / supports.sum(axis=-1, keepdims=True))
        return ScoreTerms(linear, means, 0.5 / variances)

    def assign_cases(self, scores: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        max_scores = scores.max(axis=-2)
        scores -= max_scores[..., None, :]
        # Single precision is enough for a membership, and its exponential is several times faster.
        logs = scores.astype(np.float32, copy=False)
        np.exp(logs.clip(_MIN_LOG_MEMBERSHIP, 0, out=logs), out=scores, dtype=np.float32)
        totals = scores.sum(axis=-2)
        scores *= (1 / totals)[..., None, :]
        return scores, max_scores + np.log(totals)

    def count_free_parameters(self, statistics: Floats) -> Floats:
        """Count each cluster's weight, moments and probabilities of observed states: (..., n_clusters)."""
        features = self.features
        is_observed = statistics[..., features.count_slice] >= 0.5
        state_counts = np.add.reduceat(is_observed, features.group_offsets[:-1], axis=-1, dtype=np.int64)
        gaussian_counts = (is_observed[..., features.presence_features] & features.has_variance).sum(-1)
        return np.asarray(1 + np.maximum(state_counts - 1, 0).sum(axis=-1) + 2 * gaussian_counts)

    def compute_bic(self, statistics: Floats, log_likelihood: float) -> float:
        """Return the BIC on the log likelihood scale, where higher is better."""
        parameter_count = self.count_free_parameters(statistics).sum() - 1
        return float(log_likelihood - parameter_count / 2 * np.log(statistics[:, -1].sum()))


class DistanceObjective(Objective):
    """Negative squared distance to the centroid. A state adds 1 minus its frequency in the cluster."""

    is_hard = True

    def compute_terms(self, statistics: Floats) -> ScoreTerms:
        features, linear = self.features, np.zeros(statistics.shape)
        if len(features.continuous_positions) < len(features.attributes):
            frequencies = features.normalize_counts(statistics[..., features.count_slice])
            linear[..., features.count_slice] = (frequencies - 1) * self._state_weight
            linear[..., features.presence_features] = linear[..., features.presence_features - 1] = 0
        _, centers, _ = features.compute_moments(statistics)
        return ScoreTerms(linear, centers, np.broadcast_to(self._continuous_weights, centers.shape))

    def assign_cases(self, scores: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        max_scores = scores.max(axis=-2)
        is_nearest = scores == max_scores[..., None, :]
        if np.count_nonzero(is_nearest) > max_scores.size:  # a tie goes to the first cluster
            is_assigned = np.zeros(max_scores.shape, bool)
            for is_member in np.moveaxis(is_nearest, -2, 0):
                is_member &= ~is_assigned
                is_assigned |= is_member
        scores[...] = is_nearest
        return scores, max_scores
