"""Optional model capabilities, which functions and procedures detect with `isinstance`."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol, runtime_checkable

from dmxlite.cases.attributes import Attribute
from dmxlite.cases.block import Block
from dmxlite.cases.training import AttributeSpace
from dmxlite.common.arrays import Floats, Ints
from dmxlite.content.nodes import ValueType


class SequencePrediction(NamedTuple):
    """Each predicted step's state code, probability and training support, all (n_cases, n_steps)."""

    codes: Ints
    probabilities: Floats
    supports: Floats


@runtime_checkable
class SupportsSequencePrediction(Protocol):
    def predict_sequence(self, block: Block, step_count: int) -> SequencePrediction:
        """Predict the next `step_count` states of each case's sequence."""


@runtime_checkable
class SupportsSampleCases(Protocol):
    def generate_sample_cases(self) -> Block:
        """Return synthetic cases drawn from the model, identical on every call."""


class ConditionalCounts(NamedTuple):
    """Contingency tables of `inputs` against one target. counts: (n_input_states, n_target_states).

    The rows are the states of all `inputs`, concatenated in order, each input's Missing state first.
    """

    inputs: tuple[Attribute, ...]
    counts: Ints


@runtime_checkable
class SupportsConditionalCounts(Protocol):
    @property
    def space(self) -> AttributeSpace: ...

    def get_conditional_counts(self, target: Attribute) -> ConditionalCounts:
        """Return the counts of the inputs that the content lists under `target`, in content order."""


class ClusterDistribution(NamedTuple):
    """One attribute's distribution in each cluster.

    counts: (n_clusters, n_states). means, variances: (n_clusters,), 0 for a discrete attribute.
    """

    counts: Floats
    means: Floats
    variances: Floats


class AttributeProfile(NamedTuple):
    """One attribute value's frequency in each cluster: `counts` out of `totals`, both (n_clusters,)."""

    attribute: str
    value: str
    type: ValueType
    counts: Floats
    totals: Floats


@runtime_checkable
class SupportsClusterProfiles(Protocol):
    @property
    def space(self) -> AttributeSpace: ...

    @property
    def cluster_ids(self) -> tuple[str, ...]:
        """The NODE_UNIQUE_NAME of each cluster."""

    @property
    def supports(self) -> Floats:
        """The expected case count of each cluster, shape (n_clusters,)."""

    @property
    def profiled_attributes(self) -> tuple[Attribute, ...]:
        """The attributes that have a distribution in each cluster."""

    def get_cluster_distribution(self, attribute: Attribute) -> ClusterDistribution:
        """Return the distribution of `attribute` in each cluster."""

    def iter_attribute_profiles(self) -> Iterator[AttributeProfile]:
        """Yield a profile per state, value range or sequence transition."""


@runtime_checkable
class SupportsRuleStatistics(Protocol):
    def compute_statistic_ranges(self) -> dict[str, tuple[float, float]]:
        """Return (minimum, maximum) of SUPPORT, ITEMSET_SIZE, PROBABILITY and LIFT; (0, 0) if undefined."""
