"""Scores the attribute values that discriminate between two groups of cases."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.common.scores import x_log_x
from dmxlite.common.arrays import Floats
from dmxlite.common.conversions import TEXT


class GroupCounts(NamedTuple):
    """Per attribute value, the group's case count out of `totals`, a scalar or one total per value."""

    counts: Floats
    totals: Floats | float

    @property
    def shares(self) -> Floats:
        shares: Floats = self.counts / np.where(np.asarray(self.totals) > 0, self.totals, 1)
        return shares


def _compute_log_likelihood(group: GroupCounts) -> Floats:
    rest = np.maximum(group.totals - group.counts, 0)
    return x_log_x(group.counts) + x_log_x(rest) - x_log_x(group.counts + rest)


def compute_discrimination(
    attributes: Sequence[str],
    values: Sequence[str],
    first: GroupCounts,
    second: GroupCounts,
    threshold: float,
    normalize: bool,
) -> pa.RecordBatch:
    """Return Attributes, Values and Score, sorted by descending absolute score.

    Only values whose relative frequency in either group exceeds `threshold` are included. The score is the
    binomial log-likelihood ratio of per-group against pooled frequencies, positive where `first` has the
    higher frequency. `normalize` scales the largest magnitude to 100.
    """
    pooled = GroupCounts(first.counts + second.counts, first.totals + second.totals)
    gain = np.maximum(
        _compute_log_likelihood(first) + _compute_log_likelihood(second) - _compute_log_likelihood(pooled), 0
    )
    selected = np.flatnonzero(np.maximum(first.shares, second.shares) > threshold)
    selected = selected[np.argsort(-gain[selected], kind="stable")]
    scores = (gain * np.sign(first.shares - second.shares))[selected]
    if normalize and scores.any():
        scores = scores / abs(scores[0]) * 100
    names = [pa.array(labels, TEXT).take(selected) for labels in (attributes, values)]
    return pa.record_batch([*names, pa.array(scores + 0.0)], ["Attributes", "Values", "Score"])
