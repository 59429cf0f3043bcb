"""Draws the local training sample and splits it into training and validation (holdout) rows."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmxlite.algorithms.neural_network.tuning import TUNING
from dmxlite.cases.attributes import Attribute
from dmxlite.cases.block import Block, concatenate_blocks
from dmxlite.cases.key_groups import sample_groups
from dmxlite.cases.sampling import Sample, hash_row_indices
from dmxlite.cases.training import TrainingCases
from dmxlite.common.arrays import Floats, Ints, Mask


class CaseFilter(NamedTuple):
    """Selects the cases of `sample` in which the continuous attribute `required_index`, if any, is not NULL.

    Cases whose hash is in the closed range `held_out` are excluded. If case keys repeat, `held_out` is
    instead a mask over all training cases.
    """

    sample: Sample
    required_index: int | None
    held_out: tuple[np.uint64, np.uint64] | Mask | None = None

    def select_rows(self, block: Block) -> Ints:
        mask = self.sample.compute_mask(block.first_row, block.size)
        if self.required_index is not None:
            mask &= ~np.isnan(block.dense[self.required_index])
        if isinstance(self.held_out, np.ndarray):
            mask &= ~self.held_out[block.first_row : block.first_row + block.size]
        elif self.held_out is not None:
            hashes = hash_row_indices(self.sample.seed, block.first_row, block.size)
            mask &= (hashes < self.held_out[0]) | (hashes > self.held_out[1])
        return np.flatnonzero(mask)


class ValidationSplit(NamedTuple):
    """A sample of the cases that does not depend on block boundaries or locations.

    train_rows, holdout_rows: indices into `block` in ascending hash order, which shuffles them.
    refit_rows: the holdout rows that SAMPLE_SIZE admits to training after validation.
    pool: all cases that SAMPLE_SIZE admits, sampled or not, except the holdout.
    pool_size: their approximate count, holdout included.
    """

    block: Block
    train_rows: Ints
    holdout_rows: Ints
    refit_rows: Ints
    pool: CaseFilter
    pool_size: int
    covers_pool: bool  # whether the whole pool is in the sample


def draw_split(
    cases: TrainingCases,
    required: Attribute | None,
    percentage: float,
    sample_size: int,
    seed: int,
    max_cases: int,
) -> ValidationSplit:
    """Sample at most about `max_cases` cases in which `required` is not NULL, and hold out `percentage`."""
    case_count, required_index = cases.space.case_count, required.index if required else None
    present_fraction = cases.space.marginals.get_counts(required)[1] / case_count if required else 1.0
    pool = Sample.draw(seed, case_count, sample_size or case_count)
    # Draw enough cases that the pool remains after the holdout is removed, within `max_cases`.
    draw_count = min(max_cases / present_fraction, pool.size * 100 / (100 - percentage))
    sample = Sample.draw(seed, case_count, int(np.ceil(draw_count)))
    blocks, block_hashes, row_numbers = zip(
        *cases.blocks.iter_results(partial(_sample_block, CaseFilter(sample, required_index))), strict=True
    )
    order = np.argsort(hashes := np.concatenate(block_hashes))
    allowed_count = int(np.count_nonzero(hashes <= np.uint64(pool.highest_hash)))
    train_count = min(count_fitted_cases(len(order), percentage, 0), allowed_count)
    holdout_rows = order[train_count:]
    if len(holdout_rows) < TUNING.min_holdout_size:
        train_count, holdout_rows = allowed_count, order[:0]
    held_out_hashes = (hashes[holdout_rows[0]], hashes[holdout_rows[-1]]) if len(holdout_rows) else None
    split = ValidationSplit(
        block=concatenate_blocks(blocks),
        train_rows=order[:train_count],
        holdout_rows=holdout_rows,
        refit_rows=order[train_count:allowed_count],
        pool=CaseFilter(pool, required_index, held_out_hashes),
        pool_size=int(pool.size * present_fraction),
        covers_pool=pool.size <= sample.size,
    )
    if not len(holdout_rows) or (groups := cases.find_key_groups()) is None:
        return split
    return _regroup_split(split, allowed_count, groups, groups[np.concatenate(row_numbers)])


def _regroup_split(
    split: ValidationSplit, allowed_count: int, groups: Ints, sampled_groups: Ints
) -> ValidationSplit:
    """Redraw the holdout from whole key groups, so that validation never sees a key that was fitted.

    groups: per training case. sampled_groups: per row of `split.block`. SAMPLE_SIZE admits the first
    `allowed_count` rows in hash order.
    """
    order = np.concatenate([split.train_rows, split.holdout_rows])
    is_held_out = sample_groups(sampled_groups[order], len(split.holdout_rows), split.pool.sample.seed + 1)
    if np.count_nonzero(is_held_out) < TUNING.min_holdout_size or is_held_out[:allowed_count].all():
        is_held_out[:] = False
    allowed_rows, holdout_rows = order[:allowed_count], order[is_held_out]
    return split._replace(
        train_rows=allowed_rows[~is_held_out[:allowed_count]],
        holdout_rows=holdout_rows,
        refit_rows=allowed_rows[is_held_out[:allowed_count]],
        pool=split.pool._replace(held_out=np.isin(groups, sampled_groups[holdout_rows])),
    )


def count_fitted_cases(case_count: int, percentage: float, sample_size: int) -> int:
    """Return the number of cases outside the holdout, capped by `sample_size` unless that is 0."""
    return min(case_count - int(case_count * percentage / 100), sample_size or case_count)


def is_significant(improvements: Floats, standard_errors: float) -> bool:
    """Return whether the mean of the per-case loss `improvements` exceeds that many standard errors."""
    return bool(improvements.mean() > standard_errors * improvements.std() / np.sqrt(len(improvements)))


def _sample_block(case_filter: CaseFilter, block: Block) -> tuple[Block, NDArray[np.uint64], Ints]:
    rows = case_filter.select_rows(block)
    hashes = hash_row_indices(case_filter.sample.seed, block.first_row, block.size)[rows]
    return block if len(rows) == block.size else block.take(rows), hashes, block.first_row + rows
