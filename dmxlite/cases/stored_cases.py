"""A structure's cases: typed once, split into training and test, and encoded once for all its models."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmxlite.cases.codecs import Codec, EncodedColumn
from dmxlite.cases.coercion import coerce_batch
from dmxlite.cases.key_groups import find_key_groups, sample_groups
from dmxlite.cases.sampling import Sample
from dmxlite.common.arrays import Mask, is_table, nest, unnest
from dmxlite.common.columns import Column
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import format_count, format_names
from dmxlite.common.stored_schema import stored
from dmxlite.runtime.blocks import Blocks


@stored("cases.holdout", "percent", "max_cases", "seed")
@dataclass(frozen=True)
class Holdout:
    """The size of the test set. With both limits the smaller applies; 0 is no limit."""

    percent: float = 0
    max_cases: int = 0
    seed: int = 0

    def compute_test_count(self, total: int) -> int:
        limits = [int(total * self.percent / 100 + 1e-9)] if self.percent else []
        return min([*limits, self.max_cases] if self.max_cases else limits, default=0)


@stored("cases.batch", "first_row", "batch", "is_test")
@dataclass(frozen=True, eq=False)
class CaseBatch:
    """A block of a structure's cases. `batch` has the structure's columns; text may be a dictionary."""

    first_row: int
    batch: pa.RecordBatch
    is_test: Mask


@dataclass(frozen=True, eq=False)
class EncodedBatch(CaseBatch):
    codes: dict[str, EncodedColumn]


@stored("cases.stored_cases", "blocks", "case_count", "test_count", "codecs")
@dataclass(frozen=True, eq=False)
class StoredCases:
    blocks: Blocks[CaseBatch]
    case_count: int
    test_count: int
    codecs: dict[str, Codec]

    @cached_property
    def encoded(self) -> Blocks[EncodedBatch]:
        return self.blocks.map(partial(_encode_batch, self.codecs))


def _encode_batch(codecs: dict[str, Codec], cases: CaseBatch) -> EncodedBatch:
    codes = {name: codec.encode(cases.batch[name]) for name, codec in codecs.items()}
    return EncodedBatch(cases.first_row, cases.batch, cases.is_test, codes)


class TypedBatch(NamedTuple):
    first_row: int
    batch: pa.RecordBatch
    dropped_counts: Counter[str]


def create_typed_batch(columns: Sequence[Column], batch: pa.RecordBatch, first_row: int) -> TypedBatch:
    """Return a copy of `batch` coerced to `columns`, matched by position, with NOT NULL enforced."""
    typed, dropped_counts = coerce_batch(batch, columns, first_row, strict=True)
    owned = pa.RecordBatch.from_arrays([_copy_array(array) for array in typed.columns], schema=typed.schema)
    return TypedBatch(first_row, owned, dropped_counts)


def split_holdout(
    typed: Blocks[TypedBatch], holdout: Holdout, key_names: list[str], report: Diagnostics
) -> StoredCases:
    """Return the cases, without codecs. No batch is empty. Cases with equal keys stay in one set."""
    total, dropped_counts = (
        typed.sum(lambda typed_batch: (len(typed_batch.batch), typed_batch.dropped_counts))
        if len(typed)
        else (0, Counter())
    )
    if not total:
        raise DataError("the source has no rows", hint="check its path and its WHERE clause")
    test = Sample.draw(holdout.seed, total, holdout.compute_test_count(total))
    if test.size == total:
        raise DataError(
            f"the holdout takes all {format_count(total, 'case')}, leaving none to train on",
            hint="hold out fewer cases, or supply more",
        )
    report_dropped_rows(dropped_counts, report)
    groups = (
        find_key_groups(typed, lambda typed_batch: typed_batch.batch.select(key_names)) if test.size else None
    )
    if groups is None:
        return StoredCases(typed.map(partial(_mark_test_cases, test)), total, test.size, {})
    is_test = sample_groups(groups, test.size, holdout.seed)
    test_size = int(np.count_nonzero(is_test))
    if not test_size:
        raise DataError(
            f"each value of the key {format_names(key_names)} has more cases than the holdout's "
            f"{test.size:,}",
            hint="cases with equal keys are held out together: enlarge the holdout, or use a unique key",
        )
    report.add_notice(
        f"the key {format_names(key_names)} has {format_count(int(groups.max()) + 1, 'distinct value')} "
        f"in {total:,} cases; cases with equal keys are held out together, {test_size:,} in all"
    )
    masks = np.split(is_test, list(typed.iter_results(lambda typed_batch: typed_batch.first_row))[1:])
    blocks = typed.map(
        lambda typed_batch, mask: CaseBatch(typed_batch.first_row, typed_batch.batch, mask), masks
    )
    return StoredCases(blocks, total, test_size, {})


def _mark_test_cases(test: Sample, typed: TypedBatch) -> CaseBatch:
    return CaseBatch(typed.first_row, typed.batch, test.compute_mask(typed.first_row, len(typed.batch)))


def report_dropped_rows(dropped_counts: Counter[str], report: Diagnostics) -> None:
    for reason, count in (+dropped_counts).items():
        report.add_notice(f"left out {format_count(count, 'nested row')} {reason}")


def _copy_array(array: pa.Array) -> pa.Array:
    """Return a copy of `array`, which may be a view of a frame that the caller modifies later."""
    if is_table(array.type):
        offsets, rows = unnest(array)
        return nest(offsets, [_copy_array(column) for column in rows.columns], list(rows.schema))
    return pa.concat_arrays([array])
