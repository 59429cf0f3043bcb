"""Chooses the bin edges of a continuous input, and builds a fast encoder from its values to bins."""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from dmxlite.common.arrays import Floats, Ints, lengths_to_offsets
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import format_number, format_value, from_numbers, to_numbers

type BinEncoder = Callable[[Floats], Ints]

_SAMPLE_SIZE = 4096
_MIN_GRID_CASES = 4096
_HALF_GRID_SIZE = 1 << 15
_INFINITE_CELL = 0x7F80  # higher cells are NaN
_MILLISECOND = 1 / 86_400_000  # in days
_PRINTED_DIGITS = 15
_UNITS_PER_DAY = (1, 24, 24 * 60, 86_400, 86_400_000)


def get_min_gaps(values: Floats, type: DataType) -> Floats:
    """Return the smallest difference from each of `values` that a printed threshold can resolve."""
    if type is DataType.DOUBLE:
        exponents = np.floor(np.log10(np.maximum(np.abs(values), np.finfo(float).tiny)))
        # The factor allows for the rounding error of a difference in the last printed digit.
        return np.asarray(0.8 * 10 ** (exponents + 1 - _PRINTED_DIGITS))
    return np.full(len(values), 0.999 * _MILLISECOND if type is DataType.DATE else 1.0)


def choose_printable_threshold(left_max: float, right_min: float, type: DataType) -> float:
    """Return a short number near the middle of (left_max, right_min] that prints exactly, or NaN."""
    middle, gap = left_max / 2 + right_min / 2, right_min - left_max
    if type is DataType.DATE:
        for units in _UNITS_PER_DAY:
            for instant in (math.ceil(middle * units) / units, math.floor(middle * units) / units):
                exact = float(to_numbers(from_numbers(np.array([instant]), type))[0])
                if left_max < exact <= right_min:
                    return exact
        return math.nan
    min_digits = -math.floor(math.log10(gap)) - 1
    rounded = (round(middle, digits) for digits in range(min_digits, min_digits + 3))
    number = next((candidate for candidate in rounded if abs(candidate - middle) <= gap / 4), right_min)
    printed = (
        float(math.ceil(value)) if type is DataType.LONG else float(f"{value:.15g}")
        for value in (number, right_min)
    )
    return next((value for value in printed if left_max < value <= right_min), math.nan)


def format_threshold(threshold: float, type: DataType) -> str:
    """Return a result of `choose_printable_threshold` as text that parses back to exactly that value."""
    if type is DataType.DATE:
        return format_value(from_numbers(np.array([threshold]), DataType.DATE)[0].as_py())
    return str(int(threshold)) if type is DataType.LONG else format_number(threshold)


def select_printable_edges(values: Floats, max_bins: int, type: DataType) -> Floats:
    """Return ascending edges that print exactly, for at most `max_bins` bins including Missing."""
    sorted_values = np.sort(values[~np.isnan(values)])
    gap_indices, _ = _find_bin_ends(sorted_values, max_bins, type)
    gaps = zip(sorted_values[gap_indices].tolist(), sorted_values[gap_indices + 1].tolist(), strict=True)
    edges = np.array([choose_printable_threshold(left, right, type) for left, right in gaps], np.float64)
    return edges[~np.isnan(edges)]


def _find_bin_ends(sorted_values: Floats, max_bins: int, type: DataType) -> tuple[Ints, bool]:
    """Return the index of the last value of each bin but the highest, and whether bins merge values."""
    gaps = sorted_values[1:] - sorted_values[:-1]
    gap_indices: Ints = gaps.nonzero()[0]
    gap_indices = gap_indices[gaps[gap_indices] >= get_min_gaps(sorted_values[gap_indices + 1], type)]
    if merges_values := len(gap_indices) > max_bins - 2:
        gap_indices = _select_gaps(gap_indices, gaps[gap_indices], max_bins)
    return gap_indices, merges_values


def fit_continuous_bins(
    parts: list[Floats], bounds: tuple[float, float], max_bins: int, type: DataType
) -> tuple[int, BinEncoder, bool]:
    """Return the bin count (Missing first), the encoder, and whether a bin may hold distinct values."""
    sizes = tuple(map(len, parts))
    sample = np.concatenate(
        parts if sum(sizes) <= _SAMPLE_SIZE else list(map(np.take, parts, _sample_rows(sizes), strict=True))
    )
    if np.count_nonzero(np.isnan(sample)) > 0.9 * len(sample):
        sample = np.concatenate(parts)
    # Adding the bounds gives a binary input both its values, however rare one is.
    sample = np.append(sample, bounds)
    sorted_values = np.sort(sample[~np.isnan(sample)])
    gap_indices, merges_values = _find_bin_ends(sorted_values, max_bins, type)
    left, right = sorted_values[gap_indices], sorted_values[gap_indices + 1]
    # Off centre, so that no edge falls on a round number that the sample happened to lack.
    edges = np.maximum(left + 0.381966 * (right - left), np.nextafter(left, np.inf))
    if sum(sizes) >= _MIN_GRID_CASES and len(edges):
        encode = _build_grid_encoder(edges)
        # The grid may merge a few bins, but not where each value has one of its own.
        if np.count_nonzero(np.bincount(encode(sorted_values))) > len(edges) * (0.9 if merges_values else 1):
            return len(edges) + 2, encode, merges_values
    return len(edges) + 2, partial(_search_bins, edges), merges_values


@lru_cache(maxsize=1)
def _sample_rows(sizes: tuple[int, ...]) -> list[Ints]:
    """Return, for each part of length `sizes[i]`, its row indices in one random sample of all parts."""
    part_offsets = lengths_to_offsets(np.array(sizes))
    rows = np.sort(np.random.default_rng(0).choice(part_offsets[-1], _SAMPLE_SIZE, replace=False))
    return list(
        map(
            np.subtract, np.split(rows, rows.searchsorted(part_offsets[1:-1])), part_offsets[:-1], strict=True
        )
    )


def _select_gaps(gap_indices: Ints, gaps: Floats, max_bins: int) -> Ints:
    """Return the `gap_indices` at which a bin ends. `gaps` holds the widths of those gaps.

    Two thirds of the bins are equal-frequency and one third equal-width, because a long tail may hold most of
    the target's variance. A very frequent value or a very wide gap uses only one bin.
    """
    case_counts, widths = (
        np.minimum(sizes, sizes.sum() / max_bins) for sizes in (np.diff(gap_indices, prepend=-1), gaps)
    )
    cumulative = (case_counts * (2 / case_counts.sum()) + widths / widths.sum()).cumsum()
    return gap_indices.take(
        np.unique(cumulative.searchsorted(np.arange(1, max_bins - 1) * (cumulative[-1] / (max_bins - 1))))
    )


def _build_grid_encoder(edges: Floats) -> BinEncoder:
    """Return an encoder that uses a lookup table instead of a binary search.

    Bins only need to ascend, so the edges move onto a grid. A value's cell is the two leading bytes of its
    float32 distance from the middle edge.
    """
    shift, half = 0.0 - edges[len(edges) // 2], _HALF_GRID_SIZE
    cells = _compute_grid_cells(shift, edges).astype(np.intp)
    ranks = np.where(cells < half, cells + half, 2 * half - 1 - cells)
    lengths = np.diff(np.concatenate([[0], ranks, [2 * half]]))
    ascending = np.arange(1, len(edges) + 2, dtype=np.uint8).repeat(lengths)
    lookup = np.concatenate([ascending[half:], ascending[half - 1 :: -1]])
    lookup.reshape(2, half)[:, _INFINITE_CELL + 1 :] = 0
    return lambda values: lookup.take(_compute_grid_cells(shift, values), mode="wrap")


def _compute_grid_cells(shift: float, values: Floats) -> Ints:
    with np.errstate(over="ignore"):
        bits = np.add(values, shift, out=np.empty(len(values), np.float32)).view(np.uint32)
    bits >>= np.uint32(16)
    return bits


def _search_bins(edges: Floats, values: Floats) -> Ints:
    return np.where(np.isnan(values), 0, np.searchsorted(edges, values, side="right") + 1).astype(np.uint8)
