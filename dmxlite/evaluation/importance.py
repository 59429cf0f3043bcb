"""Permutation importance: the change in the prediction when one input is taken from another case."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dmxlite.algorithms.base import Model
from dmxlite.algorithms.common.membership import SupportsClustering
from dmxlite.algorithms.common.predictions import NumberPrediction, expand_to_cases
from dmxlite.cases.attributes import Attribute, StorageLayout
from dmxlite.cases.block import Block, RaggedArray, SparseEntries, concatenate_blocks
from dmxlite.cases.codecs import get_code_dtype
from dmxlite.cases.training import AttributeSpace, TrainingCases
from dmxlite.common.arrays import Floats, Ints, lengths_to_offsets
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.runtime.blocks import Blocks
from dmxlite.runtime.thread_pool import map_in_order

_SAMPLE_SIZE = 4_000
_BATCH_ROW_COUNT = 8_000

# Maps a block to (n_cases, n_outputs) predictions, scaled so that the change of a case is the L1 distance.
type Response = Callable[[Block], Floats]


def compute_permutation_importances(
    model: Model, targets: Sequence[Attribute], cases: Block
) -> dict[str, float]:
    """Return each input's mean prediction change, largest first.

    The change is in a continuous target's unit, or the total variation distance for a discrete one. It is
    averaged over `targets`; without targets, it is measured on the cluster memberships.
    """
    groups: dict[str, list[Attribute]] = {}
    # Attributes that are permuted together: a column, a nested key with its values, or a sequence.
    for attribute in model.space.get_inputs_for(targets[0]) if len(targets) == 1 else model.space.inputs:
        groups.setdefault(
            attribute.column if attribute.key is None else f"{attribute.column}({attribute.key})", []
        ).append(attribute)
    changes = _compute_mean_changes(partial(_compute_response, model, targets), cases, list(groups.values()))
    return dict(sorted(zip(groups, changes.tolist(), strict=True), key=lambda pair: -pair[1]))


def _compute_response(model: Model, targets: Sequence[Attribute], block: Block) -> Floats:
    if not targets:
        assert isinstance(model, SupportsClustering)
        return model.predict_memberships(block) / 2
    predictions = (model.predict_distribution(block, target) for target in targets)
    columns = [
        prediction.mean[:, None]
        if isinstance(prediction, NumberPrediction)
        else expand_to_cases(prediction, prediction.probabilities) / 2
        for prediction in predictions
    ]
    return np.hstack(columns) / len(targets)


def _compute_mean_changes(
    compute_response: Response, cases: Block, groups: Sequence[Sequence[Attribute]]
) -> Floats:
    """Return, per group of inputs, the mean L1 change of the response when the group is permuted."""
    rng = np.random.default_rng(0)
    # A small sample is repeated, each time with a different donor case.
    rows = np.resize(np.arange(cases.size), cases.size * max(_SAMPLE_SIZE // cases.size, 1))
    cases, donors = cases.take(rows), cases.take(rng.permutation(rows))
    baseline, changes = compute_response(cases), np.zeros(len(groups))

    def iter_batches() -> Iterator[list[tuple[int, Ints]]]:
        batch, size = [], 0
        for group_index, group in enumerate(groups):
            if len(changed := _find_changed_rows(cases, donors, group)):
                batch.append((group_index, changed))
                size += len(changed)
            if batch and (size >= _BATCH_ROW_COUNT or group_index == len(groups) - 1):
                yield batch
                batch, size = [], 0

    def sum_changes(batch: list[tuple[int, Ints]]) -> Floats:
        permuted = [
            _replace_attributes(cases.take(changed_rows), donors.take(changed_rows), groups[group_index])
            for group_index, changed_rows in batch
        ]
        changed_rows = np.concatenate([changed_rows for _, changed_rows in batch])
        distances = np.abs(compute_response(concatenate_blocks(permuted)) - baseline[changed_rows]).sum(
            axis=1
        )
        group_indices = np.repeat(
            [group_index for group_index, _ in batch], [block.size for block in permuted]
        )
        return np.bincount(group_indices, distances, len(groups)).astype(np.float64)

    for batch_changes in map_in_order(sum_changes, iter_batches()):
        changes += batch_changes
    # A change at the level of rounding error counts as 0.
    changes /= cases.size
    return np.where(changes > 1e-13 * np.abs(baseline).max(), changes, 0.0)


def _find_changed_rows(cases: Block, donors: Block, group: Sequence[Attribute]) -> Ints:
    if group[0].layout is StorageLayout.RAGGED:
        return np.arange(cases.size)
    return np.flatnonzero(
        np.any([cases.get_column(attribute) != donors.get_column(attribute) for attribute in group], axis=0)
    )


def _replace_attributes(cases: Block, donors: Block, group: Sequence[Attribute]) -> Block:
    indices = [attribute.index for attribute in group]
    dense = {index: (donors if index in indices else cases).dense[index] for index in cases.dense}
    ragged = {index: (donors if index in indices else cases).ragged[index] for index in cases.ragged}
    sparse = cases.sparse
    if group[0].layout is StorageLayout.SPARSE:
        is_retained = ~np.isin(sparse.attributes, indices)
        is_donated = np.isin(donors.sparse.attributes, indices)
        pairs = zip(sparse, donors.sparse, strict=True)
        sparse = _sort_entries(
            *(
                np.concatenate([case_values[is_retained], donor_values[is_donated]])
                for case_values, donor_values in pairs
            )
        )
    return Block(0, cases.size, dense, sparse, ragged)


def _sort_entries(cases: NDArray[Any], attributes: NDArray[Any], values: NDArray[Any]) -> SparseEntries:
    order = np.argsort(cases, kind="stable")
    return SparseEntries(cases[order].astype(np.int32), attributes[order].astype(np.int32), values[order])


def sample_cases(space: AttributeSpace, blocks: Blocks[Block]) -> Block:
    """Return a seeded sample of `blocks`, whose `first_row` need not be set."""
    sizes = np.array(list(blocks.iter_results(lambda block: block.size)))
    numbered = blocks.map(
        lambda block, first_row: replace(block, first_row=first_row), lengths_to_offsets(sizes)[:-1].tolist()
    )
    return TrainingCases(replace(space, case_count=int(sizes.sum())), numbered, Diagnostics()).sample(
        _SAMPLE_SIZE
    )


def synthesize_cases(space: AttributeSpace) -> Block:
    """Return synthetic cases whose attributes are drawn independently from the training marginals."""
    rng, size = np.random.default_rng(0), _SAMPLE_SIZE
    dense, ragged = {}, {}
    entries: list[tuple[Any, ...]] = [(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0))]
    for attribute in space.attributes:
        counts = space.marginals.get_counts(attribute)
        if attribute.layout is StorageLayout.DENSE:
            dense[attribute.index] = _sample_marginal(space, attribute, counts, size, rng)
        elif attribute.layout is StorageLayout.RAGGED:
            offsets = lengths_to_offsets(np.full(size, round(counts.sum() / space.case_count)))
            ragged[attribute.index] = RaggedArray(
                offsets, _sample_marginal(space, attribute, counts, int(offsets[-1]), rng)
            )
        elif present_count := rng.binomial(size, 1 - counts[0] / space.case_count):
            values = _sample_marginal(
                space, attribute, counts * (np.arange(len(counts)) > 0), present_count, rng
            )
            entries.append(
                (rng.choice(size, present_count, False), np.full(present_count, attribute.index), values)
            )
    return Block(0, size, dense, _sort_entries(*map(np.concatenate, zip(*entries, strict=True))), ragged)


def _sample_marginal(
    space: AttributeSpace, attribute: Attribute, counts: Ints, size: int, rng: np.random.Generator
) -> NDArray[Any]:
    codes = rng.choice(len(counts), size, p=counts / counts.sum()) if size else np.zeros(0)
    if not attribute.is_continuous:
        return codes.astype(get_code_dtype(attribute.state_count))
    marginals, index = space.marginals, attribute.index
    low, width = marginals.minimum[index], marginals.maximum[index] - marginals.minimum[index]
    fractions = np.zeros(size)
    if width:  # the beta distribution of this range, mean and variance also follows a skewed column
        mean = np.clip((marginals.mean[index] - low) / width, 1e-9, 1 - 1e-9)
        concentration = max(mean * (1 - mean) * width**2 / marginals.variance[index] - 1, 1e-3)
        fractions = rng.beta(mean * concentration, (1 - mean) * concentration, size)
    return np.asarray(np.where(codes > 0, low + width * fractions, np.nan))
