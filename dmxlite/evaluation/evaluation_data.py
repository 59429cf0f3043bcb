"""Encodes labeled cases into batches on which a model is evaluated."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmxlite.cases.attributes import Attribute, AttributeKind, StorageLayout
from dmxlite.cases.block import Block
from dmxlite.cases.codecs import EncodedColumn
from dmxlite.cases.encoder import Encoder
from dmxlite.cases.stored_cases import CaseBatch, EncodedBatch, StoredCases
from dmxlite.cases.training import AttributeSpace, CaseSelector, select_codes
from dmxlite.common.arrays import Mask
from dmxlite.runtime.blocks import Blocks


class EvaluationBatch(NamedTuple):
    """Labeled cases. `actual` holds the target value or state code; an unseen state is `state_count`.

    `skipped_count` is the number of cases omitted because their target is NULL.
    """

    block: Block
    actual: NDArray[Any]
    skipped_count: int


def build_evaluation_batch(
    encoder: Encoder, target: Attribute, block: Block, codes: EncodedColumn | None
) -> EvaluationBatch:
    """Pair `block` with its labels. `codes` is the target column before unseen states become Missing."""
    if target.layout is not StorageLayout.DENSE:
        return EvaluationBatch(block, block.get_column(target).astype(np.intp), 0)
    assert isinstance(codes, np.ndarray)
    actual = encoder.scalars[target.column].recode(codes)
    if target.kind is AttributeKind.EXISTENCE:
        return EvaluationBatch(block, actual.astype(np.intp), 0)
    is_labeled = ~np.isnan(codes) if target.is_continuous else codes > 0
    if not target.is_continuous:
        actual = np.where(actual > 0, actual.astype(np.intp), target.state_count)
    if is_labeled.all():
        return EvaluationBatch(block, actual, 0)
    rows = np.flatnonzero(is_labeled)
    return EvaluationBatch(block.take(rows), actual[rows], block.size - len(rows))


def select_evaluation_batches(
    stored: StoredCases, space: AttributeSpace, target: Attribute, selector: CaseSelector
) -> Blocks[EvaluationBatch]:
    """Return the structure's cases that `selector` selects, labeled with `target`."""
    return stored.blocks.map(partial(_encode_evaluation_batch, space.encoder, target, selector))


def select_blocks(stored: StoredCases, space: AttributeSpace, selector: CaseSelector) -> Blocks[Block]:
    """Return the structure's cases that `selector` selects, unlabeled. A block may be empty."""
    encoder = space.encoder
    return stored.blocks.map(lambda cases: _encode_cases(encoder, selector, cases)[0])


def _encode_evaluation_batch(
    encoder: Encoder, target: Attribute, selector: CaseSelector, cases: CaseBatch
) -> EvaluationBatch:
    block, codes = _encode_cases(encoder, selector, cases)
    return build_evaluation_batch(encoder, target, block, codes[target.column])


def _encode_cases(
    encoder: Encoder, selector: CaseSelector, cases: CaseBatch
) -> tuple[Block, dict[str, EncodedColumn]]:
    # Use the model's codecs, because the structure's may have gained states since it was trained.
    model_codes = {name: codec.encode(cases.batch[name]) for name, codec in encoder.codecs.items()}
    encoded = EncodedBatch(cases.first_row, cases.batch, cases.is_test, model_codes)
    selection = selector(encoded)
    codes = select_codes(encoder.columns, encoded, selection)
    return encoder.build_block(codes, int(np.count_nonzero(selection.cases))), codes


def mark_trained_states(space: AttributeSpace, target: Attribute) -> Mask:
    """Return, per code that `EvaluationBatch.actual` can hold, whether it occurred in training."""
    if target.kind is AttributeKind.EXISTENCE:
        return np.array([True, True, False])
    return np.array([False, *(space.marginals.get_counts(target)[1:] > 0), False])
