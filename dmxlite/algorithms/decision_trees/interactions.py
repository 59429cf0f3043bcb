"""Detects a pair of features that predict the target jointly, although neither does alone."""

import math

import numpy as np

from dmxlite.algorithms.decision_trees.binning import BinnedDataset
from dmxlite.algorithms.decision_trees.criteria import Criterion, NodeSummary
from dmxlite.algorithms.decision_trees.tuning import TUNING
from dmxlite.common.arrays import Ints, Mask

_MAX_SAMPLE_CELLS = 400_000


def find_interacting_feature(
    dataset: BinnedDataset, criterion: Criterion, summary: NodeSummary, rows: Ints, excluded_features: Mask
) -> int | None:
    """Return one feature of the most significant pair of dense features in one node, or None.

    Each feature is dichotomized at its mean bin, and the product of each pair gets a score test.
    """
    features = np.flatnonzero(~excluded_features[: dataset.dense_count])[: TUNING.max_interaction_features]
    if len(features) < 2:
        return None
    if len(rows) > (max_rows := _MAX_SAMPLE_CELLS // max(len(features), criterion.statistic_count)):
        rows = rows[np.random.default_rng(0).choice(len(rows), max_rows, replace=False)]
    row_statistics = criterion.accumulate_statistics(rows, np.arange(len(rows)), len(rows))
    has_target = criterion.count_support(row_statistics) > 0
    if np.count_nonzero(has_target) < 2:
        return None
    response = criterion.compute_mean_response(row_statistics[:, None], summary)[0, has_target]
    bins = dataset.bins_by_feature[features[:, None], rows[has_target]].T
    indicators = (bins > bins.mean(axis=0)).astype(np.float64)
    indicators -= indicators.mean(axis=0)
    weighted = indicators * (response - response.mean())[:, None]
    variances = np.square(weighted).T @ np.square(indicators)
    pair_gains = np.triu(np.square(weighted.T @ indicators) / np.maximum(variances, 1e-300), 1) / 2
    if pair_gains.max() < 2 * math.log(len(features)) + TUNING.interaction_margin:
        return None
    return int(features[pair_gains.argmax() // len(features)])
