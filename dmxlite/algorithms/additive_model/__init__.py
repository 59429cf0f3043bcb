"""Additive_Model: per target, a table of scores for each input and for selected pairs of inputs."""

from dmxlite.algorithms.additive_model.training import train
from dmxlite.algorithms.base import STATE_CONTENT, Algorithm, View
from dmxlite.algorithms.common import parameters as shared
from dmxlite.algorithms.common.parameters import Parameter, Parameters
from dmxlite.common.columns import ContentType

# Each (input state, target state) has a score, a gradient and a Hessian per fold and per prior variance.
_STATE_CELL_BUDGET = 50_000


def _get_state_budget(parameters: Parameters, target_state_count: int) -> int:
    return _STATE_CELL_BUDGET // target_state_count


ALGORITHM = Algorithm(
    name="Additive_Model",
    description="Adds up a score per input value and per selected pair of inputs: accurate, and readable.",
    service_type=1,
    parameters=(
        shared.MAXIMUM_INPUT_ATTRIBUTES,
        Parameter(
            "MAXIMUM_INTERACTIONS",
            int,
            30,
            "0 to 200",
            lambda value: 0 <= value <= 200,
            "The most pairs of inputs that get a table of their own. 0 gives main effects only.",
        ),
        shared.MAXIMUM_OUTPUT_ATTRIBUTES,
        shared.MAXIMUM_STATES,
    ),
    inputs=STATE_CONTENT | {ContentType.CONTINUOUS, ContentType.TABLE},
    targets=STATE_CONTENT | {ContentType.CONTINUOUS},
    train=train,
    auto_settings=({},),
    readability=3,
    get_state_budget=_get_state_budget,
    supports_drillthrough=False,
    view=View.SCORE_TABLES,
    functions=frozenset({"PredictExplanation", "PredictHistogram"}),
)
