"""Reduces a structure's cases to those that the DRILLTHROUGH models of an export read."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from dmxlite.cases.codec_fitting import fit_codecs
from dmxlite.cases.selections import encode_selection, format_selection_name
from dmxlite.cases.stored_cases import CaseBatch, StoredCases
from dmxlite.cases.training import CaseSelection
from dmxlite.catalog.objects import Lazy, MiningModel, Structure
from dmxlite.common.arrays import (
    Ints,
    Mask,
    decode_dictionaries,
    lengths_to_offsets,
    nest,
    offsets_to_parent_indices,
    unnest,
)
from dmxlite.common.columns import Column
from dmxlite.executor.filters import build_case_selector
from dmxlite.runtime.blocks import LocalBlocks
from dmxlite.storage.redaction import redact_for_storage


def reads_all_cases(model: MiningModel, structure: Structure) -> bool:
    """Return whether `model` has no filter and lists every column of `structure`."""
    used = {
        (column.source, nested_column.source)
        for column in model.columns
        for nested_column in column.columns or [column]
    }
    return not (model.filter or model.nested_filters) and all(
        (column.name, nested_column.name) in used
        for column in structure.columns
        for nested_column in column.columns or [column]
    )


def attach_model_cases(structure: Structure, stored: StoredCases, models: Sequence[MiningModel]) -> Structure:
    """Return `structure`, which holds no case, with the cases of `stored` that `models` select.

    A value that none of `models` reads becomes NULL.
    """
    selectors = [build_case_selector(model, stored.codecs, training=True, test=True) for model in models]

    def select_cases(cases: CaseBatch) -> CaseBatch:
        return _select_cases(
            cases,
            structure.columns,
            [(model, selector(cases)) for model, selector in zip(models, selectors, strict=True)],
        )

    batches = [cases for cases in stored.blocks.iter_results(select_cases) if len(cases.batch)]
    if not batches:
        return structure
    *first_rows, case_count = lengths_to_offsets(np.array([len(cases.batch) for cases in batches])).tolist()
    batches = [
        replace(cases, first_row=first_row) for cases, first_row in zip(batches, first_rows, strict=True)
    ]
    test_count = sum(int(cases.is_test.sum()) for cases in batches)
    selected = StoredCases(LocalBlocks(batches), case_count, test_count, {})
    declared_states = structure.declared_states.get() if structure.declared_states else {}
    selected = replace(selected, codecs=fit_codecs(selected, structure.columns, declared_states))
    stored_structure = redact_for_storage(structure)  # drops a binding that lists the cases, as VALUES does
    assert isinstance(stored_structure, Structure)
    return replace(
        stored_structure, cases=Lazy.from_value(selected), case_count=case_count, test_count=test_count
    )


def _select_cases(
    cases: CaseBatch, columns: Sequence[Column], selections: Sequence[tuple[MiningModel, CaseSelection]]
) -> CaseBatch:
    names = [
        format_selection_name(model.columns, model.filter, model.nested_filters) for model, _ in selections
    ]
    case_indices = np.flatnonzero(np.any([selection.cases for _, selection in selections], axis=0))
    nested_masks: dict[str, dict[str, tuple[Ints, Mask]]] = {name: {} for name in names}
    arrays = {}
    for column in columns:
        array = decode_dictionaries(cases.batch[column.name])
        readers = [
            (name, model_column, selection)
            for name, (model, selection) in zip(names, selections, strict=True)
            for model_column in model.columns
            if model_column.source == column.name
        ]
        if not column.is_table:
            arrays[column.name] = _take_visible(
                array, case_indices, [selection.cases for *_, selection in readers]
            )
            continue
        offsets, nested_rows = unnest(array)
        parent_indices = offsets_to_parent_indices(offsets)
        row_masks = [
            selection.cases[parent_indices] & selection.nested.get(table.name, True)
            for _, table, selection in readers
        ]
        is_retained = _union_masks(row_masks, len(nested_rows))
        row_indices = np.flatnonzero(is_retained)
        offsets = lengths_to_offsets(is_retained)[offsets[np.append(case_indices, -1)]]
        nested_arrays = [
            _take_visible(
                nested_rows[field_name],
                row_indices,
                [
                    row_mask
                    for (_, table, _), row_mask in zip(readers, row_masks, strict=True)
                    if any(nested_column.source == field_name for nested_column in table.columns)
                ],
            )
            for field_name in nested_rows.schema.names
        ]
        arrays[column.name] = nest(offsets, nested_arrays, list(nested_rows.schema))
        for (name, table, selection), row_mask in zip(readers, row_masks, strict=True):
            if table.name in selection.nested:
                nested_masks[name][table.name] = (offsets, row_mask[row_indices])
    for name, (_, selection) in zip(names, selections, strict=True):
        arrays |= encode_selection(name, selection.cases[case_indices], nested_masks[name])
    return CaseBatch(0, pa.record_batch(arrays), cases.is_test[case_indices])


def _union_masks(masks: Sequence[Mask], size: int) -> Mask:
    union: Mask = np.logical_or.reduce([np.zeros(size, bool), *masks])
    return union


def _take_visible(array: pa.Array, indices: Ints, masks: Sequence[Mask]) -> pa.Array:
    """Take `indices`, with NULL where no mask is set. A validity bitmap alone would leave the bytes."""
    return array.take(pa.array(indices, mask=~_union_masks(masks, len(array))[indices]))
