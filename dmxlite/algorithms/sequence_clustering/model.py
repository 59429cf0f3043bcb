"""A trained mixture of Markov chains, which also predicts the next states of a sequence."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dmxlite.algorithms.clustering.model import ClusterModel
from dmxlite.algorithms.clustering.objectives import LikelihoodObjective
from dmxlite.algorithms.common.capabilities import AttributeProfile, SequencePrediction
from dmxlite.algorithms.common.parameters import ParameterValue
from dmxlite.algorithms.sequence_clustering.content import (
    iter_sequence_nodes,
    iter_transition_profiles,
    parse_node_id,
)
from dmxlite.algorithms.sequence_clustering.simulate import simulate_cases
from dmxlite.algorithms.sequence_clustering.transitions import TransitionEncoder, Transitions
from dmxlite.cases.block import Block
from dmxlite.common.arrays import Floats, Mask, offsets_to_parent_indices
from dmxlite.common.stored_schema import stored
from dmxlite.content.nodes import ContentNode


@stored(
    "sequence_clustering.model", "space", "supports", "inputs", "outputs", "is_hard", "normalized",
    "transitions", bic="score",
)  # fmt: skip
@dataclass(frozen=True, eq=False)
class SequenceModel(ClusterModel):
    """`transitions` is None without a sequence. Their counts are the event columns of `inputs.counts`."""

    transitions: Transitions | None

    @cached_property
    def cluster_ids(self) -> tuple[str, ...]:
        return tuple(str(index + 1) for index in range(len(self.supports)))

    @cached_property
    def events(self) -> TransitionEncoder | None:
        return self.transitions and TransitionEncoder(
            self.space.attributes[self.transitions.attribute_index], self.transitions
        )

    @property
    def transition_counts(self) -> Floats:
        """The expected count of each transition, shape (n_clusters, n_transitions)."""
        return self.inputs.counts[:, self.features.state_count : -1]

    @cached_property
    def _transition_probabilities(self) -> Floats:
        estimates = LikelihoodObjective(self.features).estimate_parameters(self.statistics)
        return estimates.probabilities[:, self.features.state_count : -1]

    def get_resolved_parameters(self) -> Mapping[str, ParameterValue]:
        return {"CLUSTER_COUNT": len(self.supports)}

    def count_input_states(self) -> dict[str, int]:
        state_count = len(self.transitions.codes) - 1 if self.transitions else 0
        return {**super().count_input_states(), "MAXIMUM_SEQUENCE_STATES": state_count}

    def build_content(self) -> Iterable[ContentNode]:
        return iter_sequence_nodes(self, self.events, self.transition_counts)

    def iter_attribute_profiles(self) -> Iterator[AttributeProfile]:
        if self.events:
            yield from iter_transition_profiles(self.events, self.transition_counts)
        yield from super().iter_attribute_profiles()

    def is_in_node(self, block: Block, node_id: str) -> Mask:
        """A transition node contains the cases of its cluster whose sequence visits its state."""
        cluster, state = parse_node_id(node_id, self.events, len(self.supports))
        is_in_cluster = super().is_in_node(block, "" if cluster is None else self.cluster_ids[cluster])
        if state is None or self.events is None:
            return is_in_cluster
        offsets, states = self.events.encode_states(block)
        if not state:
            return np.asarray(is_in_cluster & (np.diff(offsets) == 0))
        visit_counts = np.bincount(offsets_to_parent_indices(offsets)[states == state], minlength=block.size)
        return is_in_cluster & (visit_counts > 0)

    def generate_sample_cases(self) -> Block:
        return simulate_cases(self, self.events, self.transition_counts)

    def predict_sequence(self, block: Block, step_count: int) -> SequencePrediction:
        """Decode `step_count` states greedily, updating the memberships after each.

        After a state that has no successor, the case's last input state is repeated with probability 0.
        """
        encoder = self.events
        assert encoder is not None
        targets, transition_probabilities = encoder.transitions.targets, self._transition_probabilities
        memberships = np.ascontiguousarray(self.predict_memberships(block, is_complete=False))
        offsets, states = encoder.encode_states(block)
        current_states = np.append(0, states)[offsets[1:] * (np.diff(offsets) > 0)]
        predicted_states = np.tile(current_states.astype(np.int32), (step_count, 1))
        probabilities, supports = np.zeros((2, step_count, block.size))
        active_cases = np.arange(block.size)
        sort_dtype = np.min_scalar_type(len(encoder.group_offsets))  # small integers use radix sort
        for step in range(step_count):
            if not len(active_cases):
                break
            active_cases = active_cases[
                np.argsort(current_states[active_cases].astype(sort_dtype), kind="stable")
            ]
            for cases in np.split(active_cases, np.flatnonzero(np.diff(current_states[active_cases])) + 1):
                outgoing = encoder.get_outgoing_slice(current_states[cases[0]])
                start = outgoing.start + (targets[outgoing.start] == 0)  # skip the end transition
                if start == outgoing.stop:
                    continue
                weights = memberships[cases]
                best = start + (weights @ transition_probabilities[:, start : outgoing.stop]).argmax(axis=1)
                supports[step, cases] = np.einsum("nk,kn->n", weights, self.transition_counts[:, best])
                weights *= transition_probabilities.T[best]
                probabilities[step, cases] = totals = weights.sum(axis=1)
                memberships[cases] = weights / totals[:, None]
                predicted_states[step, cases] = current_states[cases] = targets[best]
            active_cases = active_cases[probabilities[step, active_cases] > 0]
        return SequencePrediction(encoder.transitions.codes[predicted_states.T], probabilities.T, supports.T)
