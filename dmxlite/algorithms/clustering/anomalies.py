"""Cluster-based anomaly scores, after CBLOF: only the large clusters define what is normal."""

from collections.abc import Sequence

import numpy as np

from dmxlite.algorithms.clustering.tuning import TUNING
from dmxlite.algorithms.common.capabilities import ClusterDistribution
from dmxlite.cases.attributes import Attribute
from dmxlite.cases.block import Block
from dmxlite.common.arrays import Floats, Ints, Mask, replace_nan_with_zero

_PSEUDOCOUNT = 0.5
# Relative to the column's variance. It keeps the distance from a constant column finite.
_MIN_VARIANCE_RATIO = 1e-4


def mark_large_clusters(supports: Floats) -> Mask:
    """Return which clusters are large. `supports` are in descending order."""
    preceding_share = (supports.cumsum() - supports) / supports.sum()
    is_typical_size = supports >= TUNING.small_cluster_size_ratio * supports.mean()
    is_large: Mask = (preceding_share < TUNING.large_cluster_coverage) | is_typical_size
    return is_large


class AttributeSurprisal:
    """How unusual a value of one attribute is, in nats, relative to the mode.

    The references are the large clusters, each shrunk towards their pool, and then the pool itself.
    """

    def __init__(
        self, attribute: Attribute, distribution: ClusterDistribution, is_large: Mask, variance: float
    ) -> None:
        self.attribute = attribute
        counts, means, variances = (values[is_large] for values in distribution)
        pooled_counts = counts.sum(axis=0) + _PSEUDOCOUNT
        probabilities = _shrink_to_pool(
            counts / counts.sum(axis=1, keepdims=True), pooled_counts / pooled_counts.sum()
        )
        # (n_references, n_states). A continuous attribute's states are Missing and present.
        self._state_surprisals: Floats = np.log(probabilities.max(axis=1, keepdims=True) / probabilities)
        weights = (counts[:, -1] + 1e-12) / (counts[:, -1] + 1e-12).sum()
        pooled_mean = weights @ means
        pooled_variance = weights @ (variances + (means - pooled_mean) ** 2) + _MIN_VARIANCE_RATIO * variance
        # A column that was constant has no scale, so distances are relative to its value.
        pooled_variance = pooled_variance or _MIN_VARIANCE_RATIO * (pooled_mean**2 or 1.0)
        self._means: Floats = np.append(means, pooled_mean)
        self._scales: Floats = np.sqrt(
            TUNING.anomaly_degrees_of_freedom * _shrink_to_pool(variances, pooled_variance)
        )

    def compute(self, block: Block, references: Ints) -> Floats:
        """Return the surprisals under `references`, which broadcast against (n_cases,)."""
        values = block.get_column(self.attribute)
        if not self.attribute.is_continuous:
            return np.asarray(self._state_surprisals[references, values])
        distances = np.abs(values - self._means[references]) / self._scales[references]
        # Student's t, whose heavy tails keep one attribute from dominating. hypot cannot overflow.
        log_hypotenuse = np.log(np.hypot(1, replace_nan_with_zero(distances)))
        is_present = (~np.isnan(values)).view(np.uint8)
        surprisals: Floats = (TUNING.anomaly_degrees_of_freedom + 1) * log_hypotenuse
        return surprisals + self._state_surprisals[references, is_present]


def compute_anomaly_contributions(
    surprisals: Sequence[AttributeSurprisal], cluster_count: int, block: Block
) -> Floats:
    """Return (n_cases, n_attributes) contributions, whose row sums are the scores, in [0, 1).

    An attribute's surprisal is the mean of that in the nearest of the `cluster_count` large clusters, which
    detects unusual combinations, and that in their pool, which is robust to a cluster that fits outliers.
    """
    clusters, pool = np.arange(cluster_count)[:, None], np.full(1, cluster_count)
    totals = np.zeros((cluster_count, block.size))
    for surprisal in surprisals:
        totals += surprisal.compute(block, clusters)
    nearest = totals.argmin(axis=0)
    contributions = np.zeros((block.size, len(surprisals)), order="F")
    for index, surprisal in enumerate(surprisals):
        contributions[:, index] = (surprisal.compute(block, nearest) + surprisal.compute(block, pool)) / 2
    contributions /= contributions.sum(axis=1, keepdims=True) + len(surprisals)
    return contributions


def _shrink_to_pool(values: Floats, pooled: Floats | float) -> Floats:
    """Return the clusters' `values` shrunk towards `pooled`, followed by `pooled` as one more row."""
    shrunk = values + TUNING.anomaly_pool_weight * (pooled - values)
    return np.concatenate([shrunk, np.array([pooled])])
