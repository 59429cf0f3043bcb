"""Microsoft_Naive_Bayes: a categorical naive Bayes classifier with Laplace smoothing."""

from dmxlite.algorithms.base import STATE_CONTENT, Algorithm, View
from dmxlite.algorithms.common import parameters as common_parameters
from dmxlite.algorithms.common.parameters import Parameter
from dmxlite.algorithms.naive_bayes.training import DEPENDENCY_THRESHOLD, train
from dmxlite.common.columns import ContentType

ALGORITHM = Algorithm(
    name="Microsoft_Naive_Bayes",
    description="Classifies by counting how often each input state occurs with each target state.",
    service_type=1,
    parameters=(
        common_parameters.MAXIMUM_INPUT_ATTRIBUTES,
        common_parameters.MAXIMUM_OUTPUT_ATTRIBUTES,
        common_parameters.MAXIMUM_STATES,
        Parameter(
            DEPENDENCY_THRESHOLD,
            float,
            0.5,
            "0 to 1",
            lambda value: 0 <= value <= 1,
            "The content lists an input when the target depends on it with at least this probability. "
            "Predictions use every input.",
        ),
    ),
    inputs=STATE_CONTENT | {ContentType.TABLE},
    targets=STATE_CONTENT | {ContentType.TABLE},
    train=train,
    functions=frozenset({"PredictAssociation", "PredictExplanation", "PredictHistogram", "PredictNodeId"}),
    supports_drillthrough=False,
    view=View.CONDITIONAL_PROBABILITIES,
    auto_settings=({},),
    readability=2,
)
