"""A mergeable histogram of predicted probabilities, from which AUC, average precision and lift follow."""

from typing import NamedTuple

import numpy as np

from dmxlite.common.arrays import Floats, Ints, Mask, lengths_to_offsets

MAX_THRESHOLD_COUNT = 1_000_000
_HALF_BITS = int(np.float64(0.5).view(np.int64))


class Ranking(NamedTuple):
    """Case and positive counts per distinct probability, in ascending order of its integer key.

    It is exact up to `max_threshold_count` distinct probabilities. Above that, keys are quantized by
    removing their lowest `dropped_bits`.
    """

    keys: Ints
    case_counts: Ints
    positive_counts: Ints
    max_threshold_count: int
    dropped_bits: int = 0

    @classmethod
    def from_probabilities(
        cls, probabilities: Floats, is_positive: Mask, max_threshold_count: int = MAX_THRESHOLD_COUNT
    ) -> Ranking:
        # The bits of a non-negative double sort like its value. Above 0.5, the key is derived from 1 - p,
        # so that quantization is as fine near 1 as near 0.
        tail_values = np.abs(np.minimum(probabilities, 1 - np.minimum(probabilities, 1))).view(np.int64)
        case_keys = np.where(probabilities > 0.5, 2 * _HALF_BITS - tail_values, tail_values)
        keys, case_counts = np.unique(case_keys, return_counts=True)
        positive_counts = np.diff(
            np.searchsorted(np.sort(case_keys[is_positive]), keys, side="right"), prepend=0
        )
        return cls(keys, case_counts, positive_counts, max_threshold_count)._coalesce(0)

    def merge(self, other: Ranking) -> Ranking:
        dropped_bits = max(self.dropped_bits, other.dropped_bits)
        keys = np.concatenate(
            [ranking.keys >> (dropped_bits - ranking.dropped_bits) for ranking in (self, other)]
        )
        order = np.argsort(keys, kind="stable")
        case_counts, positive_counts = (
            np.concatenate(pair)[order] for pair in zip(self[1:3], other[1:3], strict=True)
        )
        return Ranking(
            keys[order], case_counts, positive_counts, self.max_threshold_count, dropped_bits
        )._coalesce(0)

    def _coalesce(self, bits: int) -> Ranking:
        """Drop `bits` more bits and merge equal keys, repeating until within `max_threshold_count`."""
        keys = self.keys >> bits
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        case_counts, positive_counts = (
            np.add.reduceat(counts, starts) for counts in (self.case_counts, self.positive_counts)
        )
        coalesced = Ranking(
            keys[starts], case_counts, positive_counts, self.max_threshold_count, self.dropped_bits + bits
        )
        return coalesced if len(starts) <= self.max_threshold_count else coalesced._coalesce(2)

    @property
    def probabilities(self) -> Floats:
        keys = self.keys << self.dropped_bits
        tail_values = np.minimum(keys, 2 * _HALF_BITS - keys).view(np.float64)
        probabilities: Floats = np.where(keys > _HALF_BITS, 1 - tail_values, tail_values)
        return probabilities

    def compute_auc(self) -> float | None:
        """Return the area under the ROC curve, ties counting half; None unless both classes occur."""
        negative_counts = (self.case_counts - self.positive_counts).astype(np.float64)
        pair_count = float(self.positive_counts.sum()) * negative_counts.sum()
        return (
            float(self.positive_counts @ (np.cumsum(negative_counts) - negative_counts / 2) / pair_count)
            if pair_count
            else None
        )

    def compute_average_precision(self) -> float | None:
        positive_counts, total = self.positive_counts[::-1], self.positive_counts.sum()
        return (
            float(positive_counts @ (np.cumsum(positive_counts) / np.cumsum(self.case_counts[::-1])) / total)
            if total
            else None
        )

    def compute_cumulative_gains(self, fractions: Floats) -> tuple[Floats, Floats]:
        """Return the positive count and the probability cutoff of each top fraction of the cases.

        Tied cases are interpolated linearly, so the result does not depend on row order.
        """
        case_counts = lengths_to_offsets(self.case_counts[::-1])
        positive_counts = lengths_to_offsets(self.positive_counts[::-1])
        selected_counts = fractions * case_counts[-1]
        last_indices = np.searchsorted(case_counts[1:], selected_counts * (1 - 1e-12))
        return np.interp(selected_counts, case_counts, positive_counts), self.probabilities[::-1][
            last_indices
        ]
