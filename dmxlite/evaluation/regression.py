"""Regression metrics."""

from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.base import Model
from dmxlite.algorithms.common.predictions import NumberPrediction, expand_to_cases
from dmxlite.cases.attributes import Attribute
from dmxlite.common.arrays import Floats
from dmxlite.evaluation.evaluation_data import EvaluationBatch
from dmxlite.evaluation.measures import Measure, build_measures
from dmxlite.runtime.blocks import Blocks

# A perfect fit has no variance, and its density would be infinite.
_MIN_VARIANCE_RATIO = 1e-12


class RegressionErrors(NamedTuple):
    """Means over the evaluated cases. `variance` is that of their actual values."""

    case_count: int
    mean_squared_error: float
    mean_absolute_error: float
    mean_error: float
    log_density: float
    variance: float

    def to_ssas_measures(self) -> list[Measure]:
        values = {
            "Root Mean Square Error": self.mean_squared_error**0.5,
            "Mean Absolute Error": self.mean_absolute_error,
            "Log Score": self.log_density,
        }
        return build_measures(values.items(), "Estimation")

    def to_measures(self) -> list[Measure]:
        values = {
            "Cases": self.case_count,
            "RMSE": self.mean_squared_error**0.5,
            "MAE": self.mean_absolute_error,
            "R2": 1 - self.mean_squared_error / self.variance if self.variance else None,
            "Bias": self.mean_error,
        }
        return build_measures(values.items())


def compute_regression_errors(
    model: Model, target: Attribute, batches: Blocks[EvaluationBatch]
) -> RegressionErrors:
    """Return the errors of the estimates, before a LONG is rounded. Dates are measured in days."""
    # Deviations from one of the values keep the variance exact when all are large, or all equal.
    origin = next(
        value for values in batches.iter_results(lambda batch: batch.actual[:1]) for value in values
    )
    min_variance = _MIN_VARIANCE_RATIO * (model.space.marginals.variance[target.index] or 1)

    def sum_terms(batch: EvaluationBatch) -> Floats:
        prediction = model.predict_distribution(batch.block, target)
        assert isinstance(prediction, NumberPrediction)
        error, deviation = prediction.mean - batch.actual, batch.actual - origin
        variance = np.maximum(expand_to_cases(prediction.presence, prediction.variance), min_variance)
        log_density = -(np.log(2 * np.pi * variance) + error**2 / variance) / 2
        terms = (error**2, np.abs(error), error, log_density, deviation, deviation**2)
        return np.array([len(error), *(term.sum() for term in terms)])

    totals = batches.sum(sum_terms)
    mean_squared_error, mean_absolute_error, mean_error, log_density, mean, mean_square = (
        totals[1:] / totals[0]
    ).tolist()
    return RegressionErrors(
        int(totals[0]),
        mean_squared_error,
        mean_absolute_error,
        mean_error,
        log_density,
        max(mean_square - mean**2, 0),
    )
