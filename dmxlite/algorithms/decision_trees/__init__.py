"""Microsoft_Decision_Trees: a classification or regression tree per target."""

from collections.abc import Sequence

from dmxlite.algorithms.base import STATE_CONTENT, Algorithm, View
from dmxlite.algorithms.common import parameters as shared
from dmxlite.algorithms.common.parameters import Parameter, Parameters
from dmxlite.algorithms.common.regression import FORCE_REGRESSOR, parse_forced_regressors
from dmxlite.algorithms.decision_trees.training import train
from dmxlite.common.columns import Column, ContentType, flatten_columns
from dmxlite.common.errors import ProgrammingError

_CONTENT_TYPES = STATE_CONTENT | {ContentType.CONTINUOUS, ContentType.TABLE}


def _validate_model(columns: Sequence[Column], parameters: Parameters) -> None:
    continuous_columns = (
        column for column in flatten_columns(columns) if column.content is ContentType.CONTINUOUS
    )
    has_continuous_target = any(
        column.is_predictable and not column.existence_only for column in continuous_columns
    )
    if parse_forced_regressors(columns, parameters) and not has_continuous_target:
        raise ProgrammingError(
            "FORCE_REGRESSOR needs a continuous target",
            hint="drop the parameter, or declare the target CONTINUOUS",
        )


ALGORITHM = Algorithm(
    name="Microsoft_Decision_Trees",
    description="Divides the cases by their inputs until each part has a clear state, or a linear formula.",
    service_type=1,
    parameters=(
        Parameter(
            "COMPLEXITY_PENALTY",
            float,
            None,
            "more than 0 and less than 1",
            lambda value: 0 < value < 1,
            "Higher gives fewer splits. The default is 0.5 below 10 attributes, 0.9 below 100, else 0.99.",
        ),
        shared.MAXIMUM_INPUT_ATTRIBUTES,
        shared.MAXIMUM_OUTPUT_ATTRIBUTES,
        Parameter(
            "MINIMUM_SUPPORT",
            float,
            10,
            "more than 0",
            lambda value: value > 0,
            "The fewest cases in a leaf; below 1, as a share of all cases.",
        ),
        Parameter(
            "SCORE_METHOD",
            int,
            4,
            "1, 3 or 4",
            lambda value: value in (1, 3, 4),
            "How a split is scored: 1 entropy, 3 Bayesian with a K2 prior, 4 Bayesian with a uniform prior.",
        ),
        Parameter(
            "SPLIT_METHOD",
            int,
            3,
            "1, 2 or 3",
            lambda value: value in (1, 2, 3),
            "How a node divides: 1 in two, 2 into a child per state, 3 whichever scores better.",
        ),
        FORCE_REGRESSOR,
    ),
    inputs=_CONTENT_TYPES,
    targets=_CONTENT_TYPES,
    train=train,
    functions=frozenset(
        {"IsInNode", "PredictAssociation", "PredictExplanation", "PredictHistogram", "PredictNodeId"}
    ),
    validate=_validate_model,
    supports_regressors=True,
    view=View.TREES,
    auto_settings=({}, {"COMPLEXITY_PENALTY": 0.1}),
    readability=4,
)
