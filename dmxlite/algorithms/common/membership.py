"""The protocols for cluster memberships, case likelihoods and anomaly scores."""

from typing import Protocol, runtime_checkable

from dmxlite.algorithms.common.predictions import Explanation
from dmxlite.cases.block import Block
from dmxlite.common.arrays import Floats


@runtime_checkable
class SupportsClustering(Protocol):
    @property
    def cluster_ids(self) -> tuple[str, ...]:
        """The NODE_UNIQUE_NAME of each of the K clusters."""

    @property
    def is_hard(self) -> bool:
        """Whether each case is assigned to exactly one cluster, as in k-means."""

    def predict_memberships(self, block: Block) -> Floats:
        """Return the cluster membership probabilities, shape (n_cases, K)."""

    def predict_case_likelihood(self, block: Block, normalized: bool) -> Floats:
        """Return each case's likelihood x, shape (n_cases,).

        If `normalized`, return x / (x + y), where y is a constant of the model.
        """


@runtime_checkable
class SupportsAnomalyScores(Protocol):
    def explain_anomalies(self, block: Block) -> Explanation:
        """Return each supplied input's share of each case's anomaly score, which is in [0, 1)."""


def format_cluster_caption(position: int) -> str:
    """Return the default caption of the cluster at index `position`; UPDATE can override it."""
    return f"Cluster {position + 1}"
