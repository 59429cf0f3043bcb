"""Data of the Accuracy tab: measures, lift curves, the confusion matrix and calibration bins."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.base import Model
from dmxlite.algorithms.common.predictions import NumberPrediction
from dmxlite.cases.attributes import Attribute
from dmxlite.common.arrays import Floats
from dmxlite.evaluation.evaluation_data import EvaluationBatch
from dmxlite.runtime.blocks import Blocks
from dmxlite.viewer.tabs import Json, Tab

MAX_STATES = 30
MIN_BIN_SIZE = 10
_BIN_COUNT, _HISTOGRAM_SIZE = 20, 4096


def serialize_measures(rows: pa.RecordBatch) -> Json:
    """Return the result `rows` of Evaluate as a mapping from measure to value."""
    return dict(zip(rows["Measure"].to_pylist(), rows["Value"].to_pylist(), strict=True))


def serialize_lift_curves(tables: Mapping[str, pa.RecordBatch]) -> list[Json]:
    """Return a curve per state from its SystemGetLiftTable rows.

    The thresholds are omitted, since each is the score of an individual case.
    """
    return [
        {
            "state": state,
            "reached": rows["Value"],
            "share": rows["TotalAttributeValueCases"][0].as_py() / rows["TotalCases"][0].as_py(),
        }
        for state, rows in tables.items()
    ]


def build_confusion_matrix(rows: pa.RecordBatch, tab: Tab) -> Json:
    """Return the confusion matrix from SystemGetClassificationMatrix `rows`.

    States beyond the MAX_STATES most frequent are merged into a last row and column.
    """
    cells = list(zip(*(column.to_pylist() for column in rows.columns), strict=True))
    actual_counts = Counter[str]()
    for predicted, actual, count in cells:
        actual_counts.update({predicted: 0})
        actual_counts.update({actual: count})
    states = tab.select_largest(
        list(actual_counts), MAX_STATES, "rarer matrix state", actual_counts.__getitem__
    )
    state_indices = {state: index for index, state in enumerate(states)}
    counts = np.zeros((min(len(actual_counts), len(states) + 1),) * 2, np.int64)
    for predicted, actual, count in cells:
        counts[state_indices.get(predicted, -1), state_indices.get(actual, -1)] += count
    return {"states": states, "counts": counts}


def compute_binned_fit(model: Model, target: Attribute, batches: Blocks[EvaluationBatch]) -> Json | None:
    """Return the mean estimate, and the actual mean and deviation, in equal-frequency bins of the estimate.

    A bin has at least MIN_BIN_SIZE cases, so that it discloses no individual case. With fewer, return None.
    """
    mean = model.space.marginals.mean[target.index]
    deviation = model.space.marginals.variance[target.index] ** 0.5 or 1.0

    def compute_histogram(batch: EvaluationBatch) -> Floats:
        """Return (4, _HISTOGRAM_SIZE): counts, and sums of the estimate, the actual value and its square."""
        prediction = model.predict_distribution(batch.block, target)
        assert isinstance(prediction, NumberPrediction)
        estimate, actual = (prediction.mean - mean) / deviation, (batch.actual - mean) / deviation
        # arctan maps any estimate to a bounded range, so that one pass fills a fixed-size histogram.
        cells = np.minimum((np.arctan(estimate) / np.pi + 0.5) * _HISTOGRAM_SIZE, _HISTOGRAM_SIZE - 1).astype(
            np.intp
        )
        return np.array(
            [np.bincount(cells, weights, _HISTOGRAM_SIZE) for weights in (None, estimate, actual, actual**2)],
            float,
        )

    histogram = batches.sum(compute_histogram)
    bin_starts = _find_bin_starts(np.cumsum(histogram[0]))
    if not bin_starts:
        return None
    case_counts, *totals = np.add.reduceat(histogram, bin_starts, axis=1)
    estimate, actual, mean_square = (total / case_counts for total in totals)
    return {
        "cases": case_counts,
        "estimate": mean + deviation * estimate,
        "actual": mean + deviation * actual,
        "deviation": deviation * np.sqrt(np.maximum(mean_square - actual**2, 0)),
    }


def _find_bin_starts(cumulative_counts: Floats) -> list[int]:
    """Return the first histogram cell of each equal-frequency bin; none if one bin cannot be filled."""
    case_count = cumulative_counts[-1]
    bin_size = max(case_count // _BIN_COUNT, MIN_BIN_SIZE)
    if case_count < bin_size:
        return []
    starts, binned_count = [0], 0.0
    while True:
        end = min(int(np.searchsorted(cumulative_counts, binned_count + bin_size)), _HISTOGRAM_SIZE - 1)
        if case_count - cumulative_counts[end] < bin_size:
            return starts
        starts.append(end + 1)
        binned_count = cumulative_counts[end]
