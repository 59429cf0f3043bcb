"""The frequency of each attribute value in each cluster."""

from collections.abc import Iterator
from itertools import pairwise
from math import erf, floor, log10, sqrt

import numpy as np

from dmxlite.algorithms.clustering.content import format_numbers, sort_state_codes
from dmxlite.algorithms.common.capabilities import AttributeProfile, SupportsClusterProfiles
from dmxlite.algorithms.common.distribution_rows import VALUE_TYPES
from dmxlite.cases.attributes import MISSING, Attribute
from dmxlite.common.arrays import Floats
from dmxlite.content.nodes import ValueType

_NORMAL_QUARTILES = np.array([-0.6744897501960817, 0, 0.6744897501960817])


def iter_value_profiles(model: SupportsClusterProfiles, attribute: Attribute) -> Iterator[AttributeProfile]:
    """Yield a profile per state of `attribute`, or for Missing and up to four ranges if it is continuous."""
    counts, means, variances = model.get_cluster_distribution(attribute)
    yield AttributeProfile(attribute.name, MISSING, ValueType.MISSING, counts[:, 0], model.supports)
    if attribute.is_continuous:
        ranges = _compute_range_probabilities(model, attribute, means, variances)
        values = [(label, counts[:, 1] * probabilities) for label, probabilities in ranges]
    else:
        values = [(attribute.labels[code], counts[:, code]) for code in sort_state_codes(attribute)[1:]]
    for label, value_counts in values:
        yield AttributeProfile(
            attribute.name, label, VALUE_TYPES[attribute.kind], value_counts, model.supports
        )


def _compute_range_probabilities(
    model: SupportsClusterProfiles, attribute: Attribute, means: Floats, variances: Floats
) -> Iterator[tuple[str, Floats]]:
    """Return the label and (n_clusters,) probabilities of each quartile of the population's Gaussian."""
    marginals, index = model.space.marginals, attribute.index
    low, high = marginals.minimum[index], marginals.maximum[index]
    stdev = sqrt(marginals.variance[index])
    digits = 2 - floor(log10(stdev or 1))  # enough to distinguish the cut points
    cuts = np.array(
        [round(cut, digits) for cut in (marginals.mean[index] + _NORMAL_QUARTILES * stdev).tolist()]
    )
    cuts = cuts[(low < cuts) & (cuts < high)]
    erf_arguments = (cuts[:, None] - means) / np.maximum(np.sqrt(2 * variances), 1e-150)
    cdf = (1 + np.vectorize(erf, [float])(erf_arguments)) / 2
    probabilities = np.diff(cdf, axis=0, prepend=0, append=1) if len(cuts) else np.ones((1, len(means)))
    labels = pairwise(format_numbers(attribute, [low, *cuts, high]))
    return zip((f"{start} - {end}" for start, end in labels), probabilities, strict=True)
