"""The content nodes and distribution rows that algorithms produce."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple


class NodeType(IntEnum):
    """The values of NODE_TYPE."""

    MODEL = 1
    TREE = 2
    INTERIOR = 3
    DISTRIBUTION = 4
    CLUSTER = 5
    ITEMSET = 7
    ASSOCIATION_RULE = 8
    PREDICTABLE_ATTRIBUTE = 9
    INPUT_ATTRIBUTE = 10
    INPUT_ATTRIBUTE_STATE = 11
    SEQUENCE = 13
    TRANSITION = 14
    TIME_SERIES = 15
    TS_TREE = 16
    SUBNETWORK = 17
    INPUT_LAYER = 18
    HIDDEN_LAYER = 19
    OUTPUT_LAYER = 20
    INPUT_NODE = 21
    HIDDEN_NODE = 22
    OUTPUT_NODE = 23
    NETWORK_MARGINAL = 24
    REGRESSION_TREE = 25
    NAIVE_BAYES_MARGINAL = 26
    ARIMA_ROOT = 27
    ARIMA_PERIOD = 28
    ARIMA_AUTOREGRESSIVE = 29
    ARIMA_MOVING_AVERAGE = 30
    # Not in SSAS, so numbered outside the range of its node types.
    ADDITIVE_TERM = 101
    ADDITIVE_BIN = 102


class ValueType(IntEnum):
    """The values of VALUETYPE in NODE_DISTRIBUTION."""

    MISSING = 1
    EXISTING = 2
    CONTINUOUS = 3
    DISCRETE = 4
    DISCRETIZED = 5
    COEFFICIENT = 7
    SCORE_GAIN = 8
    STATISTICS = 9
    NODE_ID = 10
    INTERCEPT = 11
    PERIODICITY = 12
    AUTOREGRESSIVE_ORDER = 13
    MOVING_AVERAGE_ORDER = 14
    DIFFERENCE_ORDER = 15
    # Not in SSAS, so numbered outside the range of its value types.
    LOWER_BOUND = 101
    UPPER_BOUND = 102


class DistributionRow(NamedTuple):
    """A row of NODE_DISTRIBUTION. A numeric `value` is formatted with 15 significant digits.

    A plain tuple in the same order is accepted too, and is faster to create in bulk.
    """

    name: str
    value: str | float
    support: float
    probability: float
    variance: float
    type: int


class ContentNode(NamedTuple):
    """A row of the content rowset. `marginal_probability` defaults to `probability`."""

    id: str
    type: NodeType
    parent: str | None = None
    attribute: str = ""
    caption: str = ""
    description: str = ""
    rule: str = ""
    marginal_rule: str = ""
    probability: float = 0.0
    marginal_probability: float | None = None
    distribution: Sequence[tuple[str, str | float, float, float, float, int]] = ()
    support: float = 0.0
    column: str = ""
    score: float = 0.0
    short_caption: str = ""
