"""The algorithm interface: the `Algorithm` declaration and the immutable `Model` that training returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Protocol, runtime_checkable

import pyarrow as pa

from dmxlite.algorithms.common.parameters import Parameter, Parameters, ParameterValue
from dmxlite.algorithms.common.predictions import Explanation, Prediction, predict_marginal
from dmxlite.cases.attributes import Attribute, AttributeKind, StorageLayout
from dmxlite.cases.block import Block
from dmxlite.cases.training import AttributeSpace, TrainingCases
from dmxlite.common.arrays import Ints, Mask
from dmxlite.common.columns import Column, ContentType
from dmxlite.content.nodes import ContentNode
from dmxlite.content.rowset import build_content_rowset

STATE_CONTENT = frozenset(
    {ContentType.DISCRETE, ContentType.ORDERED, ContentType.CYCLICAL, ContentType.DISCRETIZED}
)
_STATE_CELL_BUDGET = 2_000_000


@dataclass(frozen=True, eq=False)
class Model(ABC):
    """The result of training. It never holds a training case.

    Subclasses are frozen dataclasses, and their fields are what gets stored: numpy and Arrow arrays, plain
    values, enums, tuples, lists, dicts, and further dataclasses or named tuples. Refer to an attribute by
    its index. Anything derived belongs in a cached property.
    """

    space: AttributeSpace

    @abstractmethod
    def build_content(self) -> Iterable[ContentNode]:
        """Yield the content nodes, depth first."""

    @abstractmethod
    def predict(self, block: Block, target: Attribute) -> Prediction:
        """Predict `target`, one of `space.targets`, without inputs that leak it. `block` may be empty."""

    def get_resolved_parameters(self) -> Mapping[str, ParameterValue]:
        """Return the data-dependent parameter values that training selected."""
        return {}

    def count_input_states(self) -> dict[str, int]:
        """Return, per state-limit parameter, the largest state count of the inputs it limits."""
        state_counts = (
            attribute.state_count - 1
            for attribute in self.space.inputs
            if attribute.kind is AttributeKind.DISCRETE
            and attribute.layout is not StorageLayout.RAGGED
            and not attribute.is_predictable
        )
        return {"MAXIMUM_STATES": max(state_counts, default=0)}

    def predict_distribution(self, block: Block, target: Attribute) -> Prediction:
        """Return `predict`, or the marginal distribution if feature selection dropped `target`."""
        if target.index in self._target_indices or not target.is_predictable:
            return self.predict(block, target)
        return predict_marginal(self.space, target, block.size)

    @cached_property
    def _target_indices(self) -> frozenset[int]:
        return frozenset(self.space.target_indices.tolist())

    @cached_property
    def rowset(self) -> pa.RecordBatch:
        return build_content_rowset(self.build_content())


@runtime_checkable
class SupportsExplanation(Protocol):
    def explain(self, block: Block, target: Attribute, states: Ints | None) -> Explanation:
        """Return feature attributions for each case's estimate, or its state in `states`, (n,)."""


@runtime_checkable
class SupportsNodeMembership(Protocol):
    def is_in_node(self, block: Block, node_id: str) -> Mask:
        """Return which cases belong to the content node `node_id`, for IsInNode."""


def _skip_validation(columns: Sequence[Column], parameters: Parameters) -> None:
    """Do nothing: the default `Algorithm.validate`, for when the content type checks suffice."""


def _list_no_thresholds(basket_count: int) -> Mapping[str, Sequence[ParameterValue]]:
    return {}


def get_default_state_budget(parameters: Parameters, target_state_count: int) -> int:
    """Return the extra state budget for one count or weight per (input state, target state)."""
    return _STATE_CELL_BUDGET // target_state_count


class View(Enum):
    """How the viewer and `.show` present a model. Each value stands for a layout of the content rowset."""

    OUTLINE = auto()  # any content
    TREES = auto()
    REGRESSION = auto()
    CONDITIONAL_PROBABILITIES = auto()
    NETWORK = auto()
    CLUSTERS = auto()
    SEQUENCE_CLUSTERS = auto()
    RULES = auto()
    FORECASTS = auto()
    SCORE_TABLES = auto()


@dataclass(frozen=True)
class Algorithm:
    """`inputs` and `targets` list the content types allowed besides a plain KEY.

    `parameters` come in the order that MINING_PARAMETERS prints. `validate` runs at CREATE, and raises
    ProgrammingError for what the content types alone cannot rule out. `functions` names the prediction
    functions offered beyond those that every algorithm has. `get_state_budget` says how many states all
    inputs together may keep beyond MAXIMUM_STATES when it is not set, given the targets' total state count.

    USING AUTO compares each of `auto_settings`, and prefers the higher `readability` in a near tie.
    `list_basket_thresholds` maps a basket count to the values that PER tries per parameter, strictest first.
    """

    name: str
    description: str
    # SERVICE_TYPE_ID: 1 classification, 2 segmentation, 4 association, 8 density, 16 sequence
    service_type: int
    parameters: tuple[Parameter, ...]
    inputs: frozenset[ContentType]
    targets: frozenset[ContentType]
    train: Callable[[TrainingCases, Parameters], Model]
    functions: frozenset[str] = frozenset()
    validate: Callable[[Sequence[Column], Parameters], None] = _skip_validation
    needs_target: bool = True
    needs_input: bool = True
    predicts_any_column: bool = False  # whether Predict also takes a column that is only an input
    supports_drillthrough: bool = True
    supports_regressors: bool = False  # whether the REGRESSOR flag means something
    supports_known_inputs: bool = False  # whether it instead marks an input, even discrete, known in advance
    inferred_parameters: Mapping[str, ParameterValue] = frozendict()  # the defaults of the one-line CREATE
    aliases: tuple[str, ...] = ()
    view: View = View.OUTLINE
    get_state_budget: Callable[[Parameters, int], int] = get_default_state_budget
    auto_settings: tuple[Mapping[str, ParameterValue], ...] = ()
    readability: int = 0  # from 0, opaque, to 5, one formula
    list_basket_thresholds: Callable[[int], Mapping[str, Sequence[ParameterValue]]] = _list_no_thresholds
