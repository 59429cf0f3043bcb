"""Assigns training cases to seeded, stratified cross-validation folds that keep equal keys together."""

from dataclasses import dataclass, replace

import numpy as np

from dmxlite.cases.codecs import NumberCodec, ScalarCodec, TableCodec
from dmxlite.cases.key_groups import find_key_groups, sample_groups
from dmxlite.cases.sampling import Sample, hash_row_indices
from dmxlite.cases.stored_cases import CaseBatch, StoredCases
from dmxlite.cases.training import CaseSelection, CaseSelector
from dmxlite.common.arrays import Ints, lengths_to_offsets, offsets_to_local_indices
from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import format_count

_SEED = 0x666F6C64


@dataclass(frozen=True)
class _Strata:
    """The sampled cases and their strata: the target state, or whether a continuous target is missing."""

    sample: Sample
    case_offsets: dict[int, int]  # training cases before a block, by its first row
    column: str | None
    codec: ScalarCodec | None

    @property
    def stratum_count(self) -> int:
        return 2 if self.codec is None or isinstance(self.codec, NumberCodec) else len(self.codec.values) + 2

    def assign_strata(self, cases: CaseBatch) -> tuple[Ints, Ints]:
        """Return the row indices of the sampled training cases, and their strata."""
        rows = np.flatnonzero(~cases.is_test)
        rows = rows[self.sample.compute_mask(self.case_offsets[cases.first_row], len(rows))]
        if self.codec is None:
            return rows, np.zeros(len(rows), np.uint8)
        codes = self.codec.encode(cases.batch[self.column])[rows]
        return rows, (np.isnan(codes) if isinstance(self.codec, NumberCodec) else codes).astype(np.int32)


@dataclass(frozen=True)
class StratifiedFolds:
    """Fold sizes differ by at most one case, overall and within each stratum."""

    fold_count: int
    strata: _Strata
    stratum_offsets: dict[int, Ints]  # per stratum, its cases before a block, by the block's first row
    stratum_sizes: Ints

    @property
    def case_count(self) -> int:
        return self.strata.sample.size

    @classmethod
    def build(
        cls, stored: StoredCases, fold_count: int, max_case_count: int, column: str | None
    ) -> StratifiedFolds:
        """Stratify by the structure's `column`. A `max_case_count` of 0 uses all training cases."""
        total = stored.case_count - stored.test_count
        sample = Sample.draw(_SEED, total, max_case_count or total)
        blocks = list(
            stored.blocks.iter_results(lambda cases: (cases.first_row, np.count_nonzero(~cases.is_test)))
        )
        first_rows, sizes = zip(*blocks, strict=True)
        codec = stored.codecs.get(column or "")
        case_offsets = dict(zip(first_rows, lengths_to_offsets(np.array(sizes)).tolist(), strict=False))
        strata = _Strata(sample, case_offsets, column, None if isinstance(codec, TableCodec) else codec)
        counts = list(
            stored.blocks.iter_results(
                lambda cases: np.bincount(strata.assign_strata(cases)[1], minlength=strata.stratum_count)
            )
        )
        cumulative_counts = np.cumsum(counts, axis=0)
        return cls(
            fold_count,
            strata,
            dict(zip(first_rows, cumulative_counts - counts, strict=True)),
            cumulative_counts[-1],
        )

    def assign_cases(self, cases: CaseBatch) -> Ints:
        """Return each case's fold index, or -1 if it is not sampled."""
        rows, strata = self.strata.assign_strata(cases)
        order = np.argsort(strata, kind="stable")
        rows, strata = rows[order], strata[order]
        ranks = (
            offsets_to_local_indices(lengths_to_offsets(np.bincount(strata)))
            + self.stratum_offsets[cases.first_row][strata]
        )
        # Each round-robin cycle starts at a random fold, so that periodic row order cannot bias a fold.
        # A stratum's last, partial cycle starts where that of the previous stratum ended.
        cycles, full_cycle_counts = ranks // self.fold_count, self.stratum_sizes // self.fold_count
        first_folds = lengths_to_offsets(self.stratum_sizes % self.fold_count)[strata]
        for stratum, start, stop in _find_runs(strata):
            run_cycles = cycles[start:stop]
            first_cycle, cycle_count = int(run_cycles[0]), int(run_cycles[-1] - run_cycles[0]) + 1
            rotations = hash_row_indices(_SEED + stratum + 1, first_cycle, cycle_count) % self.fold_count
            is_full_cycle = run_cycles < full_cycle_counts[stratum]
            first_folds[start:stop] += rotations.astype(np.int64)[run_cycles - first_cycle] * is_full_cycle
        folds = np.full(len(cases.is_test), -1)
        folds[rows] = (ranks + first_folds) % self.fold_count
        return folds


@dataclass(frozen=True)
class GroupedFolds:
    """Folds that keep cases with equal keys together. `by_first_row` holds each block's fold indices."""

    by_first_row: dict[int, Ints]

    @property
    def case_count(self) -> int:
        return sum(int(np.count_nonzero(folds >= 0)) for folds in self.by_first_row.values())

    def assign_cases(self, cases: CaseBatch) -> Ints:
        return self.by_first_row[cases.first_row]


def assign_folds(
    stored: StoredCases, fold_count: int, max_case_count: int, column: str | None, key_names: list[str]
) -> StratifiedFolds | GroupedFolds:
    """Assign up to `max_case_count` training cases (0 is all) to folds, stratified by `column`."""
    groups = find_key_groups(
        stored.blocks, lambda cases: cases.batch.select(key_names).filter(~cases.is_test)
    )
    if groups is None:
        return StratifiedFolds.build(stored, fold_count, max_case_count, column)
    strata = StratifiedFolds.build(stored, fold_count, 0, column).strata
    first_rows, block_rows, block_strata = zip(
        *stored.blocks.iter_results(lambda cases: (cases.first_row, *strata.assign_strata(cases))),
        strict=True,
    )
    rows = np.concatenate(
        [first_row + local_rows for first_row, local_rows in zip(first_rows, block_rows, strict=True)]
    )
    is_sampled = sample_groups(groups, max_case_count or len(groups), _SEED)
    folds = np.full(stored.case_count, -1, np.int16)
    folds[rows[is_sampled]] = _assign_groups(
        groups[is_sampled], np.concatenate(block_strata)[is_sampled], fold_count
    )
    return GroupedFolds(dict(zip(first_rows, np.split(folds, first_rows[1:]), strict=True)))


def _assign_groups(groups: Ints, strata: Ints, fold_count: int) -> Ints:
    """Return each case's fold. Groups are assigned round-robin by rarest stratum, size and hash."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < fold_count:
        raise DataError(
            f"{format_count(len(sizes), 'distinct case key')} cannot fill {fold_count} folds",
            hint="cases with equal keys share a fold: ask for fewer folds, or use a unique key",
        )
    frequency_ranks = np.argsort(np.argsort(np.bincount(strata), kind="stable"))
    group_strata = np.full(len(sizes), len(frequency_ranks))
    np.minimum.at(group_strata, groups, frequency_ranks[strata])
    order = np.lexsort((hash_row_indices(_SEED + 1, 0, len(sizes)), -sizes, group_strata))
    return np.asarray(np.argsort(order)[groups] % fold_count)


def _find_runs(sorted_values: Ints) -> list[tuple[int, int, int]]:
    """Return (value, start, stop) for each run of equal values."""
    values, starts = np.unique(sorted_values, return_index=True)
    return list(
        zip(values.tolist(), starts.tolist(), [*starts[1:].tolist(), len(sorted_values)], strict=False)
    )


@dataclass(frozen=True)
class FoldSelector:
    """Restricts `selector` to the training folds, or if `held_out`, to the validation fold `fold`."""

    selector: CaseSelector
    folds: StratifiedFolds | GroupedFolds
    fold: int
    held_out: bool = False

    def __call__(self, cases: CaseBatch) -> CaseSelection:
        selection, folds = self.selector(cases), self.folds.assign_cases(cases)
        return CaseSelection(
            selection.cases & (folds >= 0) & ((folds == self.fold) == self.held_out), selection.nested
        )

    @property
    def validation_selector(self) -> FoldSelector:
        return replace(self, held_out=True)
