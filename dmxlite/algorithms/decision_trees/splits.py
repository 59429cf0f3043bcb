"""The constraints on a split, and the representation of the splits chosen for a batch of nodes."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.decision_trees.criteria import Statistics
from dmxlite.common.arrays import Floats, Ints, lengths_to_offsets

EMPTY_BIN = -1  # in `Splits.bin_to_child`, a bin that holds none of the node's cases
LEFT_CHILD, RIGHT_CHILD, MISSING_CHILD = 0, 1, 2  # the children of a threshold split


class SplitMethod(IntEnum):
    """The values of SPLIT_METHOD."""

    BINARY = 1
    COMPLETE = 2
    BOTH = 3


class SplitKind(IntEnum):
    THRESHOLD = 0  # below and above a threshold, and optionally Missing
    STATES = 1  # a child per state or subset of states


class SplitConstraints(NamedTuple):
    min_support: float  # the minimum number of cases in a child
    complexity_penalty: float
    method: SplitMethod
    min_subset_states: int  # a feature with fewer states is not split into two subsets
    multiple_testing_weight: float  # the multiple of ln(features) in each split's penalty
    min_node_size: float = 0.0  # siblings that all have fewer cases are not split

    @property
    def child_penalty(self) -> float:
        """The penalty per added child, in nats."""
        return -math.log1p(-self.complexity_penalty)

    @property
    def min_parent_support(self) -> float:
        """The support that a node needs to be considered for a split."""
        return max(2 * self.min_support, self.min_node_size)


class Splits(NamedTuple):
    """One split per node.

    `penalty` is the value that the gain must exceed, and is infinite for a node without a split. It is the
    child penalty per added child plus a multiple-testing correction for the candidates that were compared.
    """

    kind: Ints  # (nodes,) SplitKind
    feature: Ints  # (nodes,)
    penalty: Floats  # (nodes,)
    bin_to_child: Ints  # (nodes, bins)
    histogram: Statistics  # (statistics, nodes, bins) of the feature

    def replace_split(self, index: int, other: Splits) -> None:
        """Overwrite the split of node `index` with the single split in `other`."""
        for field, other_field in zip(self[:-1], other, strict=False):
            field[index] = other_field[0]
        self.histogram[:, index] = other.histogram[:, 0]

    def sum_child_statistics(self) -> tuple[Ints, Statistics]:
        """Return the (nodes + 1,) child offsets, and the children's (statistics, children) totals."""
        bin_to_child, histogram = self.bin_to_child, self.histogram
        offsets = lengths_to_offsets(bin_to_child.max(axis=1) + 1)
        # The last cell of each statistic collects the empty bins, and is discarded.
        cell_count = int(offsets[-1]) + 1
        cells = np.where(bin_to_child < 0, cell_count - 1, bin_to_child + offsets[:-1, None]).ravel()
        cells = (cells + cell_count * np.arange(len(histogram))[:, None]).ravel()
        sums = np.bincount(cells, histogram.ravel(), cell_count * len(histogram))
        return offsets, sums.reshape(-1, cell_count)[:, :-1].astype(histogram.dtype)
