"""The trained network, for Microsoft_Neural_Network and Microsoft_Logistic_Regression alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from dmxlite.algorithms.base import Model
from dmxlite.algorithms.common.export_ir import FeedForwardForm
from dmxlite.algorithms.common.predictions import Explanation, Prediction
from dmxlite.algorithms.neural_network.content import iter_network_nodes
from dmxlite.algorithms.neural_network.scorer import Scorer
from dmxlite.algorithms.neural_network.subnetwork import Subnetwork
from dmxlite.cases.attributes import Attribute
from dmxlite.cases.block import Block
from dmxlite.common.arrays import Ints
from dmxlite.common.stored_schema import stored
from dmxlite.content.nodes import ContentNode


@stored("neural_network.model", "space", "subnetworks", fitted_case_count="fitted")
@dataclass(frozen=True, eq=False)
class NetworkModel(Model):
    """A subnetwork per target index. `fitted_case_count` is the result of `count_fitted_cases`."""

    subnetworks: dict[int, Subnetwork]
    fitted_case_count: int

    def build_content(self) -> Iterator[ContentNode]:
        return iter_network_nodes(self.space, self.subnetworks)

    def predict(self, block: Block, target: Attribute) -> Prediction:
        return self._get_scorer(target).predict(block)

    def explain(self, block: Block, target: Attribute, states: Ints | None) -> Explanation:
        """Return contributions in a continuous target's unit, or in ln P(state) - mean ln P(other state).

        The baseline is the prediction with every input neuron at 0, which is its training mean.
        """
        return self._get_scorer(target).explain(block, states)

    def export_target(self, target: Attribute, absent: frozenset[str]) -> FeedForwardForm:
        return self._get_scorer(target).export_target(absent)

    def _get_scorer(self, target: Attribute) -> Scorer:
        if target.index not in self._scorers:
            self._scorers[target.index] = Scorer(
                self.space, target, self.subnetworks[target.index], self.fitted_case_count
            )
        return self._scorers[target.index]

    @cached_property
    def _scorers(self) -> dict[int, Scorer]:
        return {}
