"""Chooses a DISCRETIZED column's buckets from a sample of its training values."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.cases.codecs import BucketCodec
from dmxlite.common.arrays import Floats, Ints, lengths_to_offsets, to_numpy
from dmxlite.common.columns import BucketMethod, Column, DataType
from dmxlite.common.conversions import from_numbers, to_comparison_keys, to_numbers

_CLUSTER_SAMPLE_SIZE = 1_000
_CLUSTER_ITERATIONS = 40
_MIN_LIKELIHOOD_GAIN = 0.02
_EDGE_DIGITS = range(12, 16)  # no more than a caption prints
# AUTOMATIC prefers clusters to equal areas only below this scatter ratio, and with no tiny bucket.
_MAX_SCATTER_RATIO = 0.1
_MIN_BUCKET_SHARE = 0.02


def fit_buckets(column: Column, sample: pa.Array) -> BucketCodec:
    """Return the buckets of `sample`, which has no NULL and includes the column's minimum and maximum."""
    if not len(sample):
        return BucketCodec(column.type, sample, sample, sample, sample)
    is_text = column.type is DataType.TEXT
    keys = (
        to_numpy(pc.rank(to_comparison_keys(sample), tiebreaker="dense")) if is_text else to_numbers(sample)
    )
    _, first, counts = np.unique(keys, return_index=True, return_counts=True)
    distinct = sample.take(first)
    starts = _compute_equal_area_starts(counts, column.bucket_count)
    if is_text:
        bounds = np.array([0, *starts, len(distinct)])
        low, high = bounds[:-1], bounds[1:] - 1
        return BucketCodec(
            column.type, *(distinct.take(indices) for indices in (starts, low, (low + high) // 2, high))
        )
    numbers = to_numbers(distinct)
    if column.bucket_method is not BucketMethod.EQUAL_AREAS and len(numbers) > column.bucket_count:
        clusters = _compute_cluster_starts(numbers, counts, column.bucket_count)
        if column.bucket_method is BucketMethod.CLUSTERS or _should_use_clusters(
            clusters, starts, numbers, counts
        ):
            starts = clusters
    if column.type is DataType.DOUBLE:
        edges = pa.array(_round_edges(numbers, starts))
    else:
        edges = distinct.take(starts)
    low_bounds = pa.concat_arrays([distinct[:1], edges])
    high_bounds = pa.concat_arrays([edges, distinct[-1:]])
    midpoints = to_numbers(low_bounds) / 2 + to_numbers(high_bounds) / 2
    if column.type is DataType.LONG:  # rounding up could land in the next bucket
        midpoints[:-1] = np.minimum(midpoints[:-1], to_numbers(edges) - 1)
    return BucketCodec(column.type, edges, low_bounds, from_numbers(midpoints, column.type), high_bounds)


def _compute_equal_area_starts(counts: Ints, bucket_count: int) -> Ints:
    """Return the first value index of each bucket but the first, given ascending values' `counts`.

    Each bucket targets an equal share of the remaining cases. A value's count is capped at one share.
    """
    bucket_count = min(bucket_count, len(counts))
    cumulative = lengths_to_offsets(np.minimum(counts, _compute_bucket_size(counts, bucket_count)))
    starts = [0]
    for remaining in range(bucket_count, 1, -1):
        target = cumulative[starts[-1]] + (cumulative[-1] - cumulative[starts[-1]]) / remaining
        index = int(np.searchsorted(cumulative, target))
        if target - cumulative[index - 1] <= cumulative[index] - target:
            index -= 1
        starts.append(min(max(index, starts[-1] + 1), len(counts) - remaining + 1))
    return np.array(starts[1:], np.int64)


def _compute_bucket_size(counts: Ints, bucket_count: int) -> int:
    """Return the target bucket size, after each value with a larger count gets a separate bucket."""
    largest = -np.sort(np.partition(-counts, bucket_count - 1)[:bucket_count])
    shares = (counts.sum() - lengths_to_offsets(largest)[:-1]) / np.arange(bucket_count, 0, -1)
    return int(np.ceil(shares.min()))


def _round_edges(numbers: Floats, starts: Ints) -> Floats:
    """Return bucket edges that round-trip through their labels and leave no bucket empty.

    If no such edge separates two values, such as 0.3 and 0.1 + 0.2, the upper one is rounded to 15
    significant digits.
    """
    edges = []
    for below, above in zip(numbers[starts - 1], numbers[starts], strict=True):
        rounded = [float(f"{below / 2 + above / 2:.{digits}g}") for digits in _EDGE_DIGITS]
        edges.append(next((edge for edge in rounded if below < edge <= above), float(f"{above:.15g}")))
    positions, first = np.unique(numbers.searchsorted(edges), return_index=True)
    return np.array(edges, np.float64)[first[(positions > 0) & (positions < len(numbers))]]


def _compute_cluster_starts(numbers: Floats, counts: Ints, bucket_count: int) -> Ints:
    """Return the value indices at which the most probable component of a Gaussian mixture changes."""
    total = int(counts.sum())
    size = min(total, _CLUSTER_SAMPLE_SIZE)
    scaled = (numbers / 2 - numbers[0] / 2) / (numbers[-1] / 2 - numbers[0] / 2)
    points = scaled[np.searchsorted(np.cumsum(counts), (np.arange(size) + 0.5) * total / size)]
    # A unimodal sample's widest gaps are in its tails, so that initialization must win by a margin.
    gaps = np.sort(np.argsort(np.diff(points), kind="stable")[-(bucket_count - 1) :]) + 1
    shares = np.arange(1, bucket_count) * size // bucket_count
    (gap_likelihood, by_gaps), (likelihood, by_shares) = (
        _fit_mixture(points, cuts) for cuts in (gaps, shares)
    )
    mixture = by_gaps if gap_likelihood > likelihood + _MIN_LIKELIHOOD_GAIN else by_shares
    means = mixture[1]
    starts = []
    for lower, upper in pairwise(np.argsort(means)):
        first, last = np.searchsorted(scaled, [means[lower], means[upper]], side="right")
        density = _compute_log_density(scaled[first:last], mixture[:, [lower, upper]])
        starts.append(first + int(np.count_nonzero(density[0] >= density[1])))
    return np.unique(np.clip(starts, 1, len(numbers) - 1))


def _fit_mixture(points: Floats, cuts: Ints) -> tuple[float, Floats]:
    """Fit a 1-D Gaussian mixture by EM, initialized by splitting `points` at the indices `cuts`.

    Return the mean log likelihood and the (3, n_components) weights, means and variances.
    """
    groups = np.searchsorted(cuts, np.arange(len(points)), side="right")
    responsibilities = (groups == np.arange(len(cuts) + 1)[:, None]).astype(np.float64)
    # One pseudo-observation of typical variance keeps a component from collapsing onto one value.
    prior_variance, likelihood = max(float(points.var()), 1e-200) / len(responsibilities) ** 2, -np.inf
    for _ in range(_CLUSTER_ITERATIONS):
        mass = responsibilities.sum(axis=1) + 1e-12
        means = responsibilities @ points / mass
        variances = ((responsibilities * (points - means[:, None]) ** 2).sum(axis=1) + prior_variance) / (
            mass + 1
        )
        mixture = np.array([mass / len(points), means, variances])
        density = _compute_log_density(points, mixture)
        peak = density.max(axis=0)
        responsibilities = np.exp(density - peak)
        total = responsibilities.sum(axis=0)
        responsibilities /= total
        previous, likelihood = likelihood, float((peak + np.log(total)).mean())
        if likelihood - previous < 1e-4:
            break
    return likelihood, mixture


def _compute_log_density(points: Floats, mixture: Floats) -> Floats:
    weights, means, variances = mixture[:, :, None]
    density: Floats = np.log(weights) - np.log(variances) / 2 - (points - means) ** 2 / (2 * variances)
    return density


def _should_use_clusters(clusters: Ints, areas: Ints, numbers: Floats, counts: Ints) -> bool:
    def compute_scatter(starts: Ints) -> float:
        parts = zip(np.split(numbers / np.abs(numbers).max(), starts), np.split(counts, starts), strict=True)
        return sum(float(n @ (x - np.average(x, weights=n)) ** 2) for x, n in parts)

    smallest = np.add.reduceat(counts, [0, *clusters]).min() / counts.sum()
    return bool(
        smallest >= _MIN_BUCKET_SHARE
        and compute_scatter(clusters) < _MAX_SCATTER_RATIO * compute_scatter(areas)
    )
