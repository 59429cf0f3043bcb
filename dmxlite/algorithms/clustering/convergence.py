"""The EM and k-means iteration loop, accelerated with Nesterov-style momentum."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dmxlite.algorithms.clustering.features import FeatureLayout
from dmxlite.algorithms.clustering.objectives import Objective
from dmxlite.algorithms.clustering.tuning import TUNING
from dmxlite.common.arrays import Floats


class FitResult(NamedTuple):
    """(n_clusters, n_features) statistics, and the total log likelihood or negative distance."""

    statistics: Floats
    score: float

    @property
    def supports(self) -> Floats:
        return self.statistics[:, -1]

    @property
    def cluster_count(self) -> int:
        return len(self.statistics)


def iterate_until_converged(
    objective: Objective,
    run_e_step: Callable[[Floats], tuple[Floats, Any]],
    statistics: Floats,
    tolerance: float,
    max_iterations: int = TUNING.max_iterations,
) -> FitResult:
    """Iterate until a step moves fewer than `tolerance` cases and gains less than `tolerance` / 100.

    `run_e_step` maps reference-coded coefficients to statistics and a total score.
    """
    features, extrapolated, ascent_count, previous_score = objective.features, statistics, 0, -np.inf
    coefficients = objective.compute_coefficients(statistics)
    for _ in range(max_iterations):
        previous_statistics = statistics
        statistics, score = run_e_step(features.to_reference_coding(coefficients))
        case_count, improvement, previous_score = statistics[:, -1].sum(), score - previous_score, score
        expected_supports = extrapolated[:, -1] * (case_count / extrapolated[:, -1].sum())
        moved_count = np.abs(statistics[:, -1] - expected_supports).sum()
        # Overlapping clusters move in one direction for many steps, so extrapolate while the score rises.
        ascent_count = ascent_count + 1 if improvement >= 0 else 1
        if ascent_count < 3:
            extrapolated = statistics
            updated = objective.compute_coefficients(statistics[None])
        else:
            momentum = (ascent_count - 1) / (ascent_count + 2)
            extrapolated = extrapolate_statistics(features, statistics, previous_statistics, momentum)
            updated = objective.compute_coefficients(np.array([statistics, extrapolated]))
        m_step_gain, coefficients = float(np.vdot(statistics, updated[0] - coefficients)), updated[-1]
        momentum_gain = improvement if ascent_count > 3 and not objective.is_hard else 0
        noise_scale = max(
            1, case_count / TUNING.tolerance_case_count, statistics.size / TUNING.tolerance_statistic_count
        )
        if max(moved_count, 100 * abs(m_step_gain), 100 * momentum_gain) < tolerance * noise_scale:
            break
    return FitResult(statistics, float(score) + m_step_gain)


def extrapolate_statistics(
    features: FeatureLayout, statistics: Floats, previous: Floats, momentum: float
) -> Floats:
    """Return `statistics` + `momentum` * (`statistics` - `previous`), where no count is more than halved."""
    delta = statistics - previous
    max_momentum = 0.5 * statistics[..., -1:] / np.maximum(-delta[..., -1:], 1e-9)
    extrapolated: Floats = statistics + np.minimum(momentum, max_momentum) * delta
    counts = extrapolated[..., features.count_slice]
    np.maximum(counts, statistics[..., features.count_slice] / 2, out=counts)
    return extrapolated
