"""Quantiles of a distribution that is given by its moments and bounds."""

import numpy as np
lazy from scipy.special import gammaincinv, ndtri

from dmxlite.common.arrays import Floats

# Below this skewness the distribution is normal. Above the maximum, a gamma distribution has nearly all its
# mass at its minimum, and even its upper quantiles would collapse.
_MIN_SKEWNESS, _MAX_SKEWNESS = 1e-4, 6


def compute_quantiles(
    probability: Floats | float,
    mean: Floats,
    variance: Floats,
    skewness: Floats | float = 0.0,
    low: Floats | float = -np.inf,
    high: Floats | float = np.inf,
) -> Floats:
    """Return the quantiles of the Pearson III (shifted gamma) distribution, clipped to `low` and `high`."""
    magnitude = np.clip(np.abs(skewness), _MIN_SKEWNESS, _MAX_SKEWNESS)
    shape, sign = 4 / magnitude**2, np.sign(skewness)
    is_skewed = magnitude > _MIN_SKEWNESS
    gamma = gammaincinv(np.where(is_skewed, shape, 1), np.where(sign < 0, 1 - probability, probability))
    z_scores = np.where(is_skewed, sign * (gamma - shape) * magnitude / 2, ndtri(probability))
    quantiles: Floats = np.clip(mean + z_scores * np.sqrt(variance), low, high)
    return quantiles
