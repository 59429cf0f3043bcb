"""Feature selection: the inputs and targets that remain within a model's attribute limits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.common.counting import count_state_pairs
from dmxlite.algorithms.common.scores import (
    ScoreMethod,
    compute_dirichlet_score,
    compute_k2_score,
    compute_log_likelihood,
    x_log_x,
)
from dmxlite.cases.attributes import Attribute, AttributeKind, StorageLayout
from dmxlite.cases.block import Block, compute_state_offsets
from dmxlite.cases.codecs import StateCodec
from dmxlite.cases.training import AttributeSpace, TrainingCases
from dmxlite.common.arrays import Floats, Ints
from dmxlite.common.columns import DataType
from dmxlite.common.identifiers import format_count, format_names
from dmxlite.runtime.blocks import LocalBlocks

_SAMPLE_CASES = 50_000
_BIN_COUNT = 8
_BIN_SAMPLE_SIZE = 4_000
_BIN_CODEC = StateCodec(DataType.LONG, pa.array(np.arange(_BIN_COUNT)))
_PRIOR_MASS = 16.0


def select_features(
    cases: TrainingCases,
    input_limit: int,
    target_limit: int,
    method: ScoreMethod | None,
    forced: Sequence[str] = (),
) -> TrainingCases:
    """Return `cases` within the two limits; 0 is no limit. Columns in `forced` always remain.

    Without a `method`, inputs are ranked by their entropy, not against a target.
    """
    space = cases.space
    if 0 < target_limit < len(space.targets):
        # A column that the user named outranks the keys of a nested table.
        scores = _compute_entropies(space, space.targets) + [
            100 * (attribute.layout is StorageLayout.DENSE) for attribute in space.targets
        ]
        indices = _select_best(
            cases, space.targets, scores, target_limit, "MAXIMUM_OUTPUT_ATTRIBUTES", "target"
        )
        space = replace(space, target_indices=indices)
    if 0 < input_limit < len(space.inputs):
        scores = (
            _compute_entropies(space, space.inputs) if method is None else _score_inputs(cases, space, method)
        )
        scores[
            [
                attribute.layout is StorageLayout.RAGGED or attribute.name in forced
                for attribute in space.inputs
            ]
        ] = np.inf
        indices = _select_best(cases, space.inputs, scores, input_limit, "MAXIMUM_INPUT_ATTRIBUTES", "input")
        space = replace(space, input_indices=indices)
    return replace(cases, space=space)


def _select_best(
    cases: TrainingCases,
    attributes: Sequence[Attribute],
    scores: Floats,
    limit: int,
    parameter_name: str,
    noun: str,
) -> Ints:
    order = np.argsort(-scores, kind="stable")
    limit = max(limit, int(np.count_nonzero(scores == np.inf)))
    if dropped := [attributes[position].name for position in np.sort(order[limit:])]:
        cases.report.add_notice(
            f"{parameter_name} = {limit} left out {format_count(len(dropped), noun)}: {format_names(dropped)}"
        )
    return np.array([attributes[position].index for position in np.sort(order[:limit])], np.int64)


def _compute_entropies(space: AttributeSpace, attributes: Sequence[Attribute]) -> Floats:
    """Return each attribute's entropy. A non-constant continuous one counts as uniform over its bins."""
    marginals = space.marginals
    shares = marginals.state_counts / space.case_count
    entropy = -np.add.reduceat(x_log_x(shares), marginals.offsets[:-1])
    entropy += (marginals.variance > 0) * shares[marginals.offsets[1:] - 1] * np.log(_BIN_COUNT)
    entropies: Floats = entropy[[attribute.index for attribute in attributes]]
    return entropies


def _score_inputs(cases: TrainingCases, space: AttributeSpace, method: ScoreMethod) -> Floats:
    """Return each input's best score against any target; without a target, its entropy."""
    usable = [attribute.layout is not StorageLayout.RAGGED for attribute in space.inputs]
    targets = [attribute for attribute in space.targets if attribute.layout is not StorageLayout.RAGGED]
    if not targets:
        return _compute_entropies(space, space.inputs)
    inputs = [attribute for attribute, is_usable in zip(space.inputs, usable, strict=True) if is_usable]
    if any(attribute.is_continuous for attribute in (*inputs, *targets)):
        method = ScoreMethod.K2  # the interestingness score of Naive Bayes content
    block = _discretize_block(
        cases.sample(_SAMPLE_CASES), {attribute.index: attribute for attribute in (*inputs, *targets)}
    )
    inputs, targets = ([_to_discrete(attribute) for attribute in side] for side in (inputs, targets))
    counts = count_state_pairs(LocalBlocks([block]), inputs, targets)
    input_offsets, target_offsets = compute_state_offsets(inputs), compute_state_offsets(targets)
    origins: dict[tuple[str, str | None], list[int]] = {}
    for position, attribute in enumerate(inputs):
        origins.setdefault((attribute.source, attribute.key), []).append(position)
    best = np.full(len(inputs), -np.finfo(float).max)
    for target, left, right in zip(targets, target_offsets, target_offsets[1:], strict=False):
        scores = compute_dependence_scores(counts[:, left:right], input_offsets, method)
        scores[origins.get((target.source, target.key), [])] = -np.inf
        best = np.maximum(best, scores)
    relevance = np.zeros(len(usable))
    relevance[usable] = best
    return relevance


def compute_dependence_scores(counts: Ints, starts: Ints, method: ScoreMethod) -> Floats:
    """Return per input the log Bayes factor (or entropy gain) of dependence against independence.

    counts: (n_input_states, n_target_states), over all inputs. starts: (n_inputs + 1,) row offsets.
    """
    if len(starts) == 1:
        return np.zeros(0)
    overall = counts[: starts[1]].sum(axis=0)
    if method is ScoreMethod.BDE:
        masses = np.repeat(_PRIOR_MASS / np.diff(starts), np.diff(starts))
        conditional, marginal = (
            compute_dirichlet_score(counts, masses),
            compute_dirichlet_score(overall, _PRIOR_MASS),
        )
    else:
        score = compute_k2_score if method is ScoreMethod.K2 else compute_log_likelihood
        conditional, marginal = score(counts), score(overall)
    gain: Floats = np.add.reduceat(conditional, starts[:-1]) - marginal
    return gain


def _to_discrete(attribute: Attribute) -> Attribute:
    return (
        replace(attribute, kind=AttributeKind.DISCRETE, codec=_BIN_CODEC)
        if attribute.is_continuous
        else attribute
    )


def _discretize_block(block: Block, attributes: dict[int, Attribute]) -> Block:
    """Return `block` with continuous attributes quantile-binned; sparse ones share edges per column."""
    dense = {
        index: _compute_quantile_bins(values) if attributes[index].is_continuous else values
        for index, values in block.dense.items()
        if index in attributes
    }
    groups: dict[tuple[str, str | None], list[int]] = {}
    for attribute in attributes.values():
        if attribute.is_continuous and attribute.layout is StorageLayout.SPARSE:
            groups.setdefault((attribute.column, attribute.nested_column), []).append(attribute.index)
    values = block.sparse.values.copy()
    for indices in groups.values():
        in_group = np.isin(block.sparse.attributes, indices)
        values[in_group] = _compute_quantile_bins(values[in_group])
    return replace(block, dense=dense, sparse=block.sparse._replace(values=values))


def _compute_quantile_bins(values: Floats) -> Ints:
    codes = (~np.isnan(values)).astype(np.uint8)
    present = values[codes > 0]
    if len(present):
        sample = np.sort(present[:: len(present) // _BIN_SAMPLE_SIZE + 1])
        for edge in np.unique(sample[np.arange(1, _BIN_COUNT) * len(sample) // _BIN_COUNT]):
            codes += values > edge
    return codes
