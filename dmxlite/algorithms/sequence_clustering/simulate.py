"""Generates synthetic cases from the distributions of a sequence clustering model."""

import numpy as np
from numpy.typing import NDArray

from dmxlite.algorithms.common.capabilities import SupportsClusterProfiles
from dmxlite.algorithms.sequence_clustering.transitions import TransitionEncoder
from dmxlite.cases.attributes import Attribute, StorageLayout
from dmxlite.cases.block import NO_ENTRIES, Block, RaggedArray, SparseEntries
from dmxlite.common import limits
from dmxlite.common.arrays import Floats, Ints, parent_indices_to_offsets
from dmxlite.common.conversions import from_numbers, to_numbers

_CASE_COUNT = 1_000
_MIN_CASES_PER_CLUSTER = 20


def simulate_cases(
    model: SupportsClusterProfiles, encoder: TransitionEncoder | None, transition_counts: Floats
) -> Block:
    """Return seeded synthetic cases, ordered by cluster and about proportional to the supports.

    transition_counts: (n_clusters, n_transitions).
    """
    sizes = np.maximum(
        np.round(model.supports / model.space.case_count * _CASE_COUNT), _MIN_CASES_PER_CLUSTER
    )
    clusters = np.repeat(np.arange(len(sizes)), sizes.astype(np.int64))
    rng, attributes = np.random.default_rng(0), model.space.attributes
    dense = {
        attribute.index: _sample_values(model, attribute, clusters, rng)
        for attribute in attributes
        if attribute.layout is StorageLayout.DENSE
    }
    ragged = (
        {encoder.attribute.index: _sample_sequences(encoder, transition_counts, clusters, rng)}
        if encoder
        else {}
    )
    return Block(0, len(clusters), dense, _sample_nested_rows(model, clusters, rng), ragged)


def _sample_indices(counts: Floats, starts: Ints, ends: Ints, rng: np.random.Generator) -> Ints:
    """Draw one index into the flat `counts` from each range [start, end), weighted by the counts."""
    cumulative = np.append(0, counts.cumsum())
    draws = cumulative[starts] + rng.random(len(starts)) * (cumulative[ends] - cumulative[starts])
    return np.asarray(np.clip(cumulative.searchsorted(draws, "right") - 1, starts, ends - 1))


def _sample_values(
    model: SupportsClusterProfiles,
    attribute: Attribute,
    clusters: Ints,
    rng: np.random.Generator,
    excluded_missing_counts: Floats | float = 0.0,
) -> NDArray[np.number]:
    """Draw a state code or a number for each case in `clusters`.

    `excluded_missing_counts`, shape (n_clusters,), is subtracted from the Missing counts first.
    """
    counts, means, variances = model.get_cluster_distribution(attribute)
    counts, starts = counts.copy(), clusters * attribute.state_count
    counts[:, 0] = np.maximum(counts[:, 0] - excluded_missing_counts, 0)
    codes = _sample_indices(counts.ravel(), starts, starts + attribute.state_count, rng) - starts
    if not attribute.is_continuous:
        return codes
    numbers = rng.normal(means[clusters], np.sqrt(variances[clusters]))
    numbers = np.where(codes > 0, numbers.clip(*model.space.marginals.get_bounds([attribute])), np.nan)
    return to_numbers(from_numbers(numbers, attribute.type))


def _sample_nested_rows(
    model: SupportsClusterProfiles, clusters: Ints, rng: np.random.Generator
) -> SparseEntries:
    entries = [NO_ENTRIES]
    keys = (
        attribute
        for attribute in model.profiled_attributes
        if attribute.layout is StorageLayout.SPARSE and attribute.nested_column is None
    )
    for key in keys:
        case_indices = np.flatnonzero(_sample_values(model, key, clusters, rng))
        entries.append(
            SparseEntries(case_indices, np.full(len(case_indices), key.index), np.ones(len(case_indices)))
        )
        counts_without_key = model.get_cluster_distribution(key).counts[:, 0]
        for index in range(key.index + 1, key.index + len(model.space.encoder.tables[key.column])):
            attribute = model.space.attributes[index]
            values = _sample_values(model, attribute, clusters[case_indices], rng, counts_without_key).astype(
                np.float64
            )
            is_present = ~np.isnan(values) if attribute.is_continuous else values > 0
            entries.append(
                SparseEntries(case_indices[is_present], np.full(is_present.sum(), index), values[is_present])
            )
    cases, attributes, values = (np.concatenate(arrays) for arrays in zip(*entries, strict=True))
    order = np.argsort(cases, kind="stable")
    return SparseEntries(cases[order], attributes[order], values[order])


def _sample_sequences(
    encoder: TransitionEncoder, counts: Floats, clusters: Ints, rng: np.random.Generator
) -> RaggedArray:
    """Draw a random walk per case from its cluster's Markov chain."""
    cases, states = np.arange(len(clusters)), np.zeros(len(clusters), np.int64)
    cases_by_step: list[Ints] = []
    states_by_step = []
    while len(cases) and len(cases_by_step) < limits.MAX_SEQUENCE_STEPS:
        row_offsets = clusters[cases] * counts.shape[1]
        flat_indices = _sample_indices(
            counts.ravel(),
            row_offsets + encoder.group_offsets[states],
            row_offsets + encoder.group_offsets[states + 1],
            rng,
        )
        targets = encoder.transitions.targets[flat_indices - row_offsets]
        cases, states = cases[targets > 0], targets[targets > 0]
        cases_by_step.append(cases)
        states_by_step.append(states)
    cases = np.concatenate(cases_by_step)
    codes = encoder.transitions.codes[np.concatenate(states_by_step)[np.argsort(cases, kind="stable")]]
    return RaggedArray(parent_indices_to_offsets(cases, len(clusters)), codes)
