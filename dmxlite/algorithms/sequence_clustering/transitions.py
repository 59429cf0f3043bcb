"""Encodes sequences as state transitions. State 0 represents both the start and the end."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.clustering.content import sort_state_codes
from dmxlite.cases.attributes import Attribute
from dmxlite.cases.block import Block, RaggedArray
from dmxlite.cases.state_selection import select_states
from dmxlite.cases.training import TrainingCases
from dmxlite.common.arrays import Ints, lengths_to_offsets, parent_indices_to_offsets
from dmxlite.common.identifiers import format_count, quote_name
from dmxlite.common.stored_schema import stored

_MAX_LOOKUP_TABLE_SIZE = 1_000_000


@stored(
    "sequence_clustering.transitions", "codes", "sources", "targets", "counts", attribute_index="attribute"
)
class Transitions(NamedTuple):
    """The distinct training transitions, sorted by source state and then target state, with their counts.

    `codes[state]` is the code of a sequence state in the attribute `attribute_index`.
    """

    attribute_index: int
    codes: Ints
    sources: Ints
    targets: Ints
    counts: Ints


def _encode_states(attribute: Attribute, codes: Ints, block: Block) -> RaggedArray:
    """Return each case's sequence states, skipping rows that are Missing or whose code is not in `codes`."""
    offsets, values = block.ragged[attribute.index]
    states_by_code = np.zeros(attribute.state_count, np.int64)
    states_by_code[codes] = np.arange(len(codes))
    states = states_by_code.take(values)
    if states.all():
        return RaggedArray(offsets, states)
    return RaggedArray(lengths_to_offsets(states > 0)[offsets], states[states > 0])


def _encode_pairs(sequences: RaggedArray, state_count: int) -> RaggedArray:
    """Return each case's transitions as source * `state_count` + target, including start and end."""
    offsets = sequences.offsets + np.arange(len(sequences.offsets))
    path, is_state = np.zeros(offsets[-1] + 1, np.int64), np.ones(offsets[-1] + 1, bool)
    is_state[offsets] = False
    path[is_state] = sequences.values
    return RaggedArray(offsets, path[:-1] * state_count + path[1:])


def _count_pairs(attribute: Attribute, codes: Ints, block: Block) -> tuple[Ints, Ints]:
    """Return the distinct encoded transitions of `block` and their counts."""
    pairs = _encode_pairs(_encode_states(attribute, codes, block), len(codes)).values
    if len(codes) ** 2 > _MAX_LOOKUP_TABLE_SIZE:
        return np.unique(pairs, return_counts=True)
    counts = np.bincount(pairs)
    return np.flatnonzero(counts), counts[counts > 0]


def _merge_pairs(limit: int | None, left: tuple[Ints, Ints], right: tuple[Ints, Ints]) -> tuple[Ints, Ints]:
    """Add two results of `_count_pairs`. Stops above `limit` pairs, where the caller discards the result."""
    if limit is not None and len(left[0]) > limit:
        return left
    pairs, indices = np.unique(np.append(left[0], right[0]), return_inverse=True)
    return pairs, np.bincount(indices, np.append(left[1], right[1])).astype(np.int64)


def count_transitions(
    cases: TrainingCases, attribute: Attribute, state_count: int, max_transition_count: int = 0
) -> Transitions:
    """Count the transitions among the `state_count` most frequent states, or among all states for 0.

    Further well-supported states are included while there are at most `max_transition_count` transitions.
    """
    counts = cases.space.marginals.get_counts(attribute)
    observed_count = int(np.count_nonzero(counts[1:]))
    base_count, order = min(observed_count, state_count or observed_count), sort_state_codes(attribute)
    extra_budget = max_transition_count
    while True:
        selected_codes = select_states([counts[1:]], base_count, extra_budget, [1])[0] + 1
        codes = order[np.isin(order, [0, *selected_codes])]
        limit = max_transition_count if len(selected_codes) > base_count else None
        pairs, totals = cases.blocks.reduce(
            partial(_count_pairs, attribute, codes), partial(_merge_pairs, limit)
        )
        if limit is None or len(pairs) <= limit:
            break
        extra_budget = (len(selected_codes) - base_count) // 2
    if len(selected_codes) < observed_count:
        cases.report.add_notice(
            f"{quote_name(attribute.name)} keeps its {len(selected_codes):,} most frequent states; "
            "MAXIMUM_SEQUENCE_STATES excludes the other "
            f"{format_count(observed_count - len(selected_codes), 'state')} from the sequences, "
            f"{format_count(int(counts[1:].sum() - counts[selected_codes].sum()), 'row')} in all"
        )
    if counts[0]:
        cases.report.add_notice(
            f"the sequences skip {format_count(int(counts[0]), 'row')} where {quote_name(attribute.name)} "
            "is NULL"
        )
    return Transitions(attribute.index, codes, pairs // len(codes), pairs % len(codes), totals)


@dataclass(frozen=True, eq=False)
class TransitionEncoder:
    """An `EventEncoder` of transitions, grouped by source state. The last event is any unseen transition."""

    attribute: Attribute
    transitions: Transitions

    @cached_property
    def group_offsets(self) -> Ints:
        sources = self.transitions.sources
        return np.append(parent_indices_to_offsets(sources, len(self.transitions.codes)), len(sources) + 1)

    @property
    def event_counts(self) -> Ints:
        return np.append(self.transitions.counts, 0)

    @cached_property
    def labels(self) -> list[str]:
        return [self.attribute.labels[code] for code in self.transitions.codes]

    def get_outgoing_slice(self, state: int) -> slice:
        """Return the transitions whose source is `state`."""
        return slice(self.group_offsets[state], self.group_offsets[state + 1])

    def encode_states(self, block: Block) -> RaggedArray:
        return _encode_states(self.attribute, self.transitions.codes, block)

    def encode_events(self, block: Block, is_complete: bool) -> RaggedArray:
        sequences = self.encode_states(block)
        offsets, pairs = _encode_pairs(sequences, len(self.transitions.codes))
        if not is_complete:
            offsets, pairs = sequences.offsets, np.delete(pairs, offsets[1:] - 1)
        return RaggedArray(
            offsets,
            self._find_transitions(pairs) if self._lookup_table is None else self._lookup_table.take(pairs),
        )

    @cached_property
    def _known_pairs(self) -> Ints:
        return np.asarray(self.transitions.sources * len(self.transitions.codes) + self.transitions.targets)

    def _find_transitions(self, pairs: Ints) -> Ints:
        """Return the event index of each encoded transition in `pairs`."""
        indices = self._known_pairs.searchsorted(pairs)
        return np.where(
            self._known_pairs.take(indices, mode="clip") == pairs, indices, len(self._known_pairs)
        ).astype(np.int32)

    @cached_property
    def _lookup_table(self) -> Ints | None:
        table_size = len(self.transitions.codes) ** 2
        return self._find_transitions(np.arange(table_size)) if table_size <= _MAX_LOOKUP_TABLE_SIZE else None
