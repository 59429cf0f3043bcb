"""Prepares one target's cases for boosting: the sample, the folds, the bins and the encoded target."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.additive_model.fold_state import BinnedCases
from dmxlite.algorithms.additive_model.priors import InputProfile
from dmxlite.algorithms.additive_model.terms import encode_bins, get_output_states
from dmxlite.algorithms.additive_model.tuning import TUNING
from dmxlite.algorithms.common.bin_edges import select_printable_edges
from dmxlite.cases.attributes import Attribute, AttributeKind
from dmxlite.cases.block import Block, concatenate_blocks
from dmxlite.cases.sampling import hash_row_indices
from dmxlite.cases.training import AttributeSpace, TrainingCases
from dmxlite.common.arrays import Floats, Ints, Mask
from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import quote_name
from dmxlite.common.limits import MAX_ADDITIVE_INPUTS, MAX_ADDITIVE_TARGET_STATES
from dmxlite.runtime.blocks import Blocks

_MAX_ORDERED_BINS = 256
_SEED = 15_485_863  # differs from the holdout's, whose sample would otherwise select the same rows


@dataclass(frozen=True, eq=False)
class CaseEncoder:
    """Encodes blocks for one target. A continuous one becomes (value - mean) / scale."""

    target: Attribute
    inputs: tuple[Attribute, ...]
    edges: dict[int, Floats]
    states: Ints
    mean: float
    variance: float

    @property
    def scale(self) -> float:
        return float(np.sqrt(self.variance)) or 1.0

    def encode(self, block: Block, folds: Ints, fold_count: int) -> BinnedCases:
        values = block.get_column(self.target)
        if self.target.is_continuous:
            targets = (values[None] - self.mean) / self.scale
        else:
            targets = values == get_output_states(self.states)[:, None]
        bins = encode_bins(block, self.inputs, self.edges)
        return BinnedCases(bins, targets[:, None].astype(np.float32), folds, fold_count, not len(self.states))


class PreparedCases(NamedTuple):
    """`sample` trains the folds. `blocks` holds all cases, or is None if the sample does."""

    encoder: CaseEncoder
    profiles: list[InputProfile]
    intercepts: Floats
    sample: BinnedCases
    blocks: Blocks[BinnedCases] | None
    max_pair_bins: int


def prepare_target(cases: TrainingCases, target: Attribute) -> PreparedCases:
    space, marginals = cases.space, cases.space.marginals
    counts = marginals.get_counts(target)
    states = _select_states(target, counts)
    case_count = int(counts[states].sum() if len(states) else counts[1])
    max_cases = min(TUNING.max_fold_cases, TUNING.max_fold_cells // max(len(states), 1))
    fraction = 1.0 if case_count <= max_cases else max_cases / 2 / case_count
    groups = cases.find_key_groups()
    # With a few large key groups, folds and samples of whole groups would be empty or unbalanced.
    if groups is not None and np.bincount(groups).max() * TUNING.fold_count**2 > fraction * case_count:
        groups = None
    draw = partial(_draw_uniforms, groups)
    parts, draws = zip(
        *cases.blocks.iter_results(partial(_sample_block, target, draw, fraction)), strict=True
    )
    block = concatenate_blocks(parts)
    folds = np.unique(np.concatenate(draws), return_inverse=True)[1] % TUNING.fold_count

    is_large = case_count >= TUNING.large_model_cases
    inputs = _get_inputs(space, target) if target.is_continuous or len(states) > 1 else ()
    edges = {
        attribute.index: select_printable_edges(
            block.get_column(attribute), TUNING.max_bins[is_large], attribute.type
        )
        for attribute in inputs
        if attribute.is_continuous
    }
    mean, variance = float(marginals.mean[target.index]), float(marginals.variance[target.index])
    encoder = CaseEncoder(target, inputs, edges, states, mean, variance)
    sample = encoder.encode(block, folds, TUNING.fold_count)
    blocks = None if fraction == 1 else cases.blocks.map(partial(_encode_block, encoder, draw))
    profiles = [_build_profile(encoder, attribute, block, sample) for attribute in inputs]
    logits = np.log(counts[states])
    intercepts = (
        np.diff(logits) if len(states) == 2 else logits - logits.mean() if len(states) else np.zeros(1)
    )
    return PreparedCases(
        encoder,
        [profile for profile in profiles if np.count_nonzero(profile.fractions) > 1],
        intercepts,
        sample,
        blocks,
        TUNING.max_pair_bins[is_large],
    )


def _select_states(target: Attribute, counts: Ints) -> Ints:
    """Return the codes of the states that occur. Of two, the rarer is last: scores are its log odds."""
    if target.is_continuous:
        return np.zeros(0, np.int64)
    states = np.flatnonzero(counts)
    if target.kind is not AttributeKind.EXISTENCE:
        states = states[states > 0]
    if len(states) > MAX_ADDITIVE_TARGET_STATES:
        raise DataError(
            f"the target {quote_name(target.name)} has {len(states):,} states; "
            f"the limit of Additive_Model is {MAX_ADDITIVE_TARGET_STATES}",
            hint="declare a number CONTINUOUS or DISCRETIZED, group the rare states, or use Naive_Bayes",
        )
    return states[np.argsort(-counts[states], kind="stable")] if len(states) == 2 else states


def _get_inputs(space: AttributeSpace, target: Attribute) -> tuple[Attribute, ...]:
    inputs = space.get_inputs_for(target)
    if len(inputs) > MAX_ADDITIVE_INPUTS:
        raise DataError(
            f"the model has {len(inputs):,} input attributes; "
            f"the limit of Additive_Model is {MAX_ADDITIVE_INPUTS:,}",
            hint=f"set MAXIMUM_INPUT_ATTRIBUTES to between 1 and {MAX_ADDITIVE_INPUTS}",
        )
    return inputs


def _draw_uniforms(groups: Ints | None, block: Block) -> Floats:
    """Return a number in [0, 1) per case. Cases with the same key share one, and so a fold."""
    if groups is None:
        hashes = hash_row_indices(_SEED, block.first_row, block.size)
    else:
        indices = groups[block.first_row : block.first_row + block.size]
        hashes = hash_row_indices(_SEED, 0, int(indices.max()) + 1)[indices]
    uniforms: Floats = (hashes >> np.uint64(11)) / 2.0**53
    return uniforms


def _is_labelled(target: Attribute, block: Block) -> Mask:
    values = block.get_column(target)
    if target.kind is AttributeKind.EXISTENCE:
        return np.ones(block.size, bool)
    return np.asarray(values == values if target.is_continuous else values != 0)


def _select_cases(block: Block, uniforms: Floats, mask: Mask) -> tuple[Block, Floats]:
    return (block, uniforms) if mask.all() else (block.take(np.flatnonzero(mask)), uniforms[mask])


def _sample_block(
    target: Attribute, draw: partial[Floats], fraction: float, block: Block
) -> tuple[Block, Floats]:
    uniforms = draw(block)
    return _select_cases(block, uniforms, _is_labelled(target, block) & (uniforms < fraction))


def _encode_block(encoder: CaseEncoder, draw: partial[Floats], block: Block) -> BinnedCases:
    """Encode `block` as a single fold, which validates on cases outside the sample."""
    block, uniforms = _select_cases(block, draw(block), _is_labelled(encoder.target, block))
    is_validation = uniforms >= 1 - TUNING.refinement_validation_fraction
    return encoder.encode(block, is_validation.astype(np.int8) - 1, 1)


def _build_profile(
    encoder: CaseEncoder, attribute: Attribute, block: Block, sample: BinnedCases
) -> InputProfile:
    bins = sample.bins[attribute.index]
    bin_count = len(encoder.edges[attribute.index]) + 2 if attribute.is_continuous else attribute.state_count
    counts, means = np.bincount(bins, minlength=bin_count), None
    if attribute.is_continuous:
        means = np.nan_to_num(
            np.bincount(bins, block.get_column(attribute), bin_count) / np.maximum(counts, 1)
        )
    elif attribute.kind is AttributeKind.DISCRETIZED and bin_count <= _MAX_ORDERED_BINS:
        means = np.arange(bin_count, dtype=np.float64)
    return InputProfile(attribute.index, counts / block.size, means)
