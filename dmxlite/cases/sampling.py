"""Bottom-k sampling on hashed row indices: exact-size samples that each block evaluates independently."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dmxlite.common.arrays import BATCH_ROWS, Mask

_MAX_HASH = 2**64 - 1


def hash_row_indices(seed: int, first_row: int, size: int) -> NDArray[np.uint64]:
    """Return the SplitMix64 hashes of `size` row indices from `first_row`.

    The hash is a bijection, so no two rows tie.
    """
    hashes = np.arange(first_row + 1, first_row + size + 1, dtype=np.uint64)
    hashes *= np.uint64(0x9E3779B97F4A7C15)
    hashes += np.uint64((seed * 0xD1342543DE82EF95 + 0x2545F4914F6CDD1D) & _MAX_HASH)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        hashes ^= hashes >> np.uint64(shift)
        hashes *= np.uint64(factor)
    hashes ^= hashes >> np.uint64(31)
    return hashes


@dataclass(frozen=True)
class Sample:
    """A random sample of `size` row indices. For one `seed`, a smaller sample is a subset of a larger."""

    seed: int
    size: int
    highest_hash: int

    @classmethod
    def draw(cls, seed: int, total: int, size: int) -> Sample:
        if size <= 0 or size >= total:
            return cls(seed, max(0, min(size, total)), _MAX_HASH)
        # The k-th smallest of uniform hashes lies near k / total, so only that window is sorted.
        margin = 10 * np.sqrt(size) + 100
        low, high = (
            np.uint64(min(max(int(k / total * _MAX_HASH), 0), _MAX_HASH))
            for k in (size - margin, size + margin)
        )
        below, window = 0, []
        for first in range(0, total, BATCH_ROWS):
            hashes = hash_row_indices(seed, first, min(BATCH_ROWS, total - first))
            below += int(np.count_nonzero(hashes < low))
            window.append(hashes[(hashes >= low) & (hashes <= high)])
        return cls(seed, size, int(np.sort(np.concatenate(window))[size - below - 1]))

    @property
    def is_complete(self) -> bool:
        return self.highest_hash == _MAX_HASH and self.size > 0

    def compute_mask(self, first_row: int, size: int) -> Mask:
        """Return which of the `size` rows from `first_row` are in the sample."""
        if self.highest_hash == _MAX_HASH:
            return np.full(size, self.is_complete)
        return hash_row_indices(self.seed, first_row, size) <= np.uint64(self.highest_hash)
