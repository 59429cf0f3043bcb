"""Microsoft_Neural_Network: per target, a layer of tanh neurons between the inputs and the outputs."""

from dmxlite.algorithms.base import STATE_CONTENT, Algorithm, View, get_default_state_budget
from dmxlite.algorithms.common import parameters as shared
from dmxlite.algorithms.common.parameters import Parameter, Parameters
from dmxlite.algorithms.neural_network.training import train
from dmxlite.algorithms.neural_network.tuning import TUNING
from dmxlite.common.columns import ContentType

FITTING_PARAMETERS = (
    Parameter(
        "HOLDOUT_PERCENTAGE",
        float,
        30,
        "above 0 and below 100",
        lambda value: 0 < value < 100,
        "The share of cases that is set aside at first, to judge how closely the others should be fitted.",
    ),
    Parameter(
        "HOLDOUT_SEED", int, 0, "of either sign", lambda value: True, "Picks the holdout and the sample."
    ),
    shared.MAXIMUM_INPUT_ATTRIBUTES,
    shared.MAXIMUM_OUTPUT_ATTRIBUTES,
    shared.MAXIMUM_STATES,
    Parameter(
        "SAMPLE_SIZE", int, 0, "0 or more", lambda value: value >= 0, "The most cases to fit. 0 fits all."
    ),
)


def _get_state_budget(parameters: Parameters, target_state_count: int) -> int:
    if not parameters.get("HIDDEN_NODE_RATIO"):
        return get_default_state_budget(parameters, target_state_count)
    return TUNING.mlp_state_cell_budget // target_state_count


ALGORITHM = Algorithm(
    name="Microsoft_Neural_Network",
    description="Classifies or estimates through a hidden layer, which can learn curves and interactions.",
    service_type=1,
    parameters=(
        *FITTING_PARAMETERS,
        Parameter(
            "HIDDEN_NODE_RATIO",
            float,
            4,
            "0 or more",
            lambda value: value >= 0,
            "Hidden neurons, as a multiple of the root of input neurons times output neurons. 0 gives none.",
        ),
    ),
    inputs=STATE_CONTENT | {ContentType.CONTINUOUS, ContentType.TABLE},
    targets=STATE_CONTENT | {ContentType.CONTINUOUS},
    train=train,
    get_state_budget=_get_state_budget,
    functions=frozenset({"PredictExplanation", "PredictHistogram"}),
    supports_drillthrough=False,
    view=View.NETWORK,
    auto_settings=({},),
)
