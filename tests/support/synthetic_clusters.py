"""Synthetic cases from known mixtures, sorted by cluster."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa


class SyntheticCases(NamedTuple):
    """`clusters` holds the true labels, and `bayes_clusters` the Bayes-optimal assignments."""

    table: pa.Table
    clusters: np.ndarray
    bayes_clusters: np.ndarray


def _sample_clusters(model_rng, rng, size, clusters, weight_concentration):
    weights = model_rng.dirichlet(np.full(clusters, weight_concentration))
    labels = np.sort(rng.choice(clusters, size, p=weights))
    return labels, np.tile(np.log(weights), (size, 1))


def _sample_codes(rng, probabilities):
    return (rng.random((len(probabilities), 1)) > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)


def generate_clusters(
    size,
    clusters,
    continuous_count=4,
    discrete_count=0,
    separation=1.5,
    weight_concentration=5.0,
    model=0,
    seed=0,
):
    """Continuous columns x0... and discrete columns t0... `model` seeds the mixture, `seed` the cases."""
    model_rng, rng = np.random.default_rng([1, model]), np.random.default_rng([2, seed])
    labels, log_likelihoods = _sample_clusters(model_rng, rng, size, clusters, weight_concentration)
    columns = {}
    for index in range(continuous_count):
        means, stdevs = model_rng.normal(0, separation, clusters), model_rng.uniform(0.5, 1.5, clusters)
        values = rng.normal(means[labels], stdevs[labels])
        log_likelihoods -= ((values[:, None] - means) / stdevs) ** 2 / 2 + np.log(stdevs)
        columns[f"x{index}"] = values
    for index in range(discrete_count):
        probabilities = model_rng.dirichlet(np.full(3 + index % 5, 0.7), clusters)
        codes = _sample_codes(rng, probabilities[labels])
        log_likelihoods += np.log(probabilities.T[codes])
        columns[f"t{index}"] = pa.array(list("gfedcba")).take(codes)
    return SyntheticCases(pa.table(columns), labels, log_likelihoods.argmax(axis=1))


def generate_chains(size, clusters, states=8, length=6, sharpness=0.5, model=0, seed=0):
    """Columns Id and Pages (Step, Page). A sequence ends at each step with probability 1 / length."""
    model_rng, rng = np.random.default_rng([3, model]), np.random.default_rng([4, seed])
    labels, log_likelihoods = _sample_clusters(model_rng, rng, size, clusters, 5.0)
    transition_matrices = model_rng.dirichlet(np.full(states, sharpness), (clusters, states + 1)) + 1e-12
    lengths = rng.geometric(1 / length, size)
    offsets, current = np.append(0, lengths.cumsum()), np.full(size, states)
    pages, steps = np.zeros((2, offsets[-1]), np.int64)
    for step in range(lengths.max()):
        active_cases = np.flatnonzero(lengths > step)
        next_states = _sample_codes(rng, transition_matrices[labels[active_cases], current[active_cases]])
        log_likelihoods[active_cases] += np.log(transition_matrices[:, current[active_cases], next_states].T)
        pages[offsets[active_cases] + step] = current[active_cases] = next_states
        steps[offsets[active_cases] + step] = step + 1
    names = pa.array([f"page {code:02}" for code in range(states)])
    rows = pa.StructArray.from_arrays([pa.array(steps), names.take(pages)], ["Step", "Page"])
    table = pa.table(
        {"Id": np.arange(size), "Pages": pa.ListArray.from_arrays(offsets.astype(np.int32), rows)}
    )
    return SyntheticCases(table, labels, log_likelihoods.argmax(axis=1))


def format_columns(table):
    """Return the DMX column list for a synthetic `table`."""
    if "Pages" in table.column_names:
        return "Id LONG KEY, Pages TABLE PREDICT (Step LONG KEY SEQUENCE, Page TEXT DISCRETE)"
    kinds = {"x": "DOUBLE CONTINUOUS", "t": "TEXT DISCRETE"}
    return ", ".join(f"{name} {kinds[name[0]]}" for name in table.column_names)
