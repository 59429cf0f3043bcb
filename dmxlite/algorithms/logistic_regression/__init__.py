"""Microsoft_Logistic_Regression: the neural network without its hidden layer."""

from dataclasses import replace

from dmxlite.algorithms import neural_network
from dmxlite.common.columns import ContentType

_SCALARS = frozenset({ContentType.CONTINUOUS, ContentType.DISCRETE, ContentType.DISCRETIZED})

ALGORITHM = replace(
    neural_network.ALGORITHM,
    name="Microsoft_Logistic_Regression",
    description="Classifies or estimates from a weighted sum of the inputs.",
    parameters=neural_network.FITTING_PARAMETERS,
    inputs=_SCALARS | {ContentType.TABLE},
    targets=_SCALARS,
    readability=2,
)
