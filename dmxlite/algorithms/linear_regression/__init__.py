"""Microsoft_Linear_Regression: one least-squares formula per target."""

from collections.abc import Sequence

from dmxlite.algorithms.base import Algorithm, View
from dmxlite.algorithms.common import parameters as common_parameters
from dmxlite.algorithms.common.parameters import Parameters
from dmxlite.algorithms.common.regression import (
    FORCE_REGRESSOR,
)
from dmxlite.algorithms.linear_regression.training import train
from dmxlite.common.columns import Column, ContentType, DataType, flatten_columns
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import quote_name


def _validate_columns(columns: Sequence[Column], parameters: Parameters) -> None:
    for column in flatten_columns(columns):
        if column.is_predictable and column.type is DataType.DATE:
            raise ProgrammingError(
                f"Microsoft_Linear_Regression cannot predict the DATE column {quote_name(column.name)}",
                hint="predict a number of days instead",
            )
        if column.is_predictable and column.existence_only:
            raise ProgrammingError(
                f"Microsoft_Linear_Regression cannot predict whether {quote_name(column.name)} exists",
                hint="drop MODEL_EXISTENCE_ONLY, or use Microsoft_Logistic_Regression",
            )


ALGORITHM = Algorithm(
    name="Microsoft_Linear_Regression",
    description="Estimates a number as a least-squares formula of continuous inputs.",
    service_type=8,
    parameters=(
        common_parameters.MAXIMUM_INPUT_ATTRIBUTES,
        common_parameters.MAXIMUM_OUTPUT_ATTRIBUTES,
        FORCE_REGRESSOR,
    ),
    inputs=frozenset({ContentType.CONTINUOUS, ContentType.TABLE}),
    targets=frozenset({ContentType.CONTINUOUS}),
    train=train,
    functions=frozenset({"IsInNode", "PredictExplanation", "PredictHistogram", "PredictNodeId"}),
    validate=_validate_columns,
    supports_regressors=True,
    view=View.REGRESSION,
    auto_settings=({},),
    readability=5,
)
