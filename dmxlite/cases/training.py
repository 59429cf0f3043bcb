"""The training cases of one model, and the attribute space that the trained model stores."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmxlite.cases.attributes import Attribute, AttributeKind, StorageLayout
from dmxlite.cases.block import Block, concatenate_blocks
from dmxlite.cases.codecs import Codec, EncodedColumn, NestedCodes, StateCodec, TableCodec
from dmxlite.cases.encoder import Encoder, Field
from dmxlite.cases.key_groups import find_key_groups
from dmxlite.cases.marginals import Marginals, compute_marginals
from dmxlite.cases.sampling import Sample
from dmxlite.cases.state_selection import StateLimit, select_states
from dmxlite.cases.stored_cases import CaseBatch, EncodedBatch, StoredCases
from dmxlite.common.arrays import Ints, Mask, lengths_to_offsets, take_ragged
from dmxlite.common.columns import Column
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import format_count, quote_name
from dmxlite.common.stored_schema import stored
from dmxlite.runtime.blocks import Blocks


@stored("cases.attribute_space", "encoder", "marginals", "case_count", "input_indices", "target_indices")
@dataclass(frozen=True, eq=False)
class AttributeSpace:
    """A model's attributes, their marginals over its training cases, and those that it uses."""

    encoder: Encoder
    marginals: Marginals
    case_count: int
    input_indices: Ints
    target_indices: Ints

    @property
    def attributes(self) -> tuple[Attribute, ...]:
        return self.encoder.attributes

    @cached_property
    def inputs(self) -> tuple[Attribute, ...]:
        """The inputs that feature selection kept."""
        return tuple(self.attributes[index] for index in self.input_indices)

    @cached_property
    def targets(self) -> tuple[Attribute, ...]:
        """The predictable attributes that feature selection kept."""
        return tuple(self.attributes[index] for index in self.target_indices)

    def get_inputs_for(self, target: Attribute) -> tuple[Attribute, ...]:
        """Return the inputs that do not leak `target`."""
        return tuple(attribute for attribute in self.inputs if not leaks_target(attribute, target))


def leaks_target(attribute: Attribute, target: Attribute) -> bool:
    """Return whether `attribute` is `target`, an alias of it, or a column of the same nested row."""
    if (attribute.source, attribute.key) != (target.source, target.key):
        return False
    return target.nested_column is None or attribute.nested_column == target.nested_column


@dataclass(frozen=True, eq=False)
class TrainingCases:
    """The input of `Algorithm.train`. No block is empty.

    `find_key_groups()` returns each case's key group index, or None if all case keys are unique.
    """

    space: AttributeSpace
    blocks: Blocks[Block]
    report: Diagnostics
    find_key_groups: Callable[[], Ints | None] = lambda: None

    def sample(self, size: int, seed: int = 0) -> Block:
        """Return at most `size` random cases, in their original order, as one local block."""
        sample = Sample.draw(seed, self.space.case_count, size)
        return concatenate_blocks(list(self.blocks.iter_results(partial(_sample_block, sample))))


def _sample_block(sample: Sample, block: Block) -> Block:
    is_sampled = sample.compute_mask(block.first_row, block.size)
    return block if is_sampled.all() else block.take(np.flatnonzero(is_sampled))


class CaseSelection(NamedTuple):
    """A model's filter masks for one batch: over its cases, and over each nested table's rows."""

    cases: Mask
    nested: Mapping[str, Mask]


CaseSelector = Callable[[CaseBatch], CaseSelection]


def select_codes(
    columns: Sequence[Column], cases: EncodedBatch, selection: CaseSelection
) -> dict[str, EncodedColumn]:
    """Return the codes of the selected cases, keyed by model column, ready for `Encoder.build_block`."""
    rows = None if selection.cases.all() else np.flatnonzero(selection.cases)
    codes: dict[str, EncodedColumn] = {}
    for column in columns:
        encoded = cases.codes.get(column.source)
        if isinstance(encoded, NestedCodes):
            codes[column.name] = _select_nested_codes(encoded, rows, selection.nested.get(column.name))
        elif encoded is not None:
            codes[column.name] = encoded if rows is None else encoded.take(rows)
    return codes


def _select_nested_codes(nested: NestedCodes, rows: Ints | None, row_mask: Mask | None) -> NestedCodes:
    offsets, columns = nested
    if row_mask is not None:
        offsets = lengths_to_offsets(row_mask)[offsets]
        columns = {name: values[row_mask] for name, values in columns.items()}
    if rows is not None:
        offsets, positions = take_ragged(offsets, rows)
        columns = {name: values[positions] for name, values in columns.items()}
    return NestedCodes(offsets, columns)


class _SelectedCodes(NamedTuple):
    size: int
    codes: dict[str, EncodedColumn]
    filtered_tables: frozenset[str]


def _select_batch(
    columns: Sequence[Column], select_cases: CaseSelector, cases: EncodedBatch
) -> _SelectedCodes:
    selection = select_cases(cases)
    size = int(np.count_nonzero(selection.cases))
    return _SelectedCodes(size, select_codes(columns, cases, selection), frozenset(selection.nested))


def prepare_cases(
    stored: StoredCases,
    columns: tuple[Column, ...],
    select_cases: CaseSelector,
    state_limit: StateLimit,
    report: Diagnostics,
    has_case_filter: bool = False,
) -> TrainingCases:
    """Encode the selected cases for a model's `columns`. Feature selection comes later."""
    selected = stored.encoded.map(partial(_select_batch, columns, select_cases))
    sizes, filtered = zip(*selected.iter_results(lambda part: (part.size, part.filtered_tables)), strict=True)
    if not sum(sizes):
        raise DataError("the filter leaves no case to train on", hint="check the model's FILTER")
    nonempty = np.flatnonzero(sizes)
    selected = selected.select(nonempty.tolist())
    encoder = Encoder(columns, select_codecs(columns, stored.codecs))
    retained_codes = _select_retained_codes(
        encoder, selected, state_limit, has_case_filter, filtered[0], report
    )
    encoder = replace(encoder, retained_codes=retained_codes)
    first_rows = lengths_to_offsets(np.array(sizes))[nonempty].tolist()
    attributes = encoder.attributes
    blocks = selected.map(
        lambda part, first_row: encoder.build_block(part.codes, part.size, first_row), first_rows
    )
    inputs = np.array([attribute.index for attribute in attributes if attribute.is_input], np.int64)
    targets = np.array([attribute.index for attribute in attributes if attribute.is_predictable], np.int64)
    space = AttributeSpace(
        encoder, compute_marginals(blocks, attributes, sum(sizes)), sum(sizes), inputs, targets
    )
    key_names = [column.source for column in columns if column.is_key]

    def select_keys(cases: CaseBatch) -> pa.RecordBatch:
        return cases.batch.select(key_names).filter(select_cases(cases).cases)

    return TrainingCases(space, blocks, report, cache(partial(find_key_groups, stored.blocks, select_keys)))


def select_codecs(columns: Sequence[Column], codecs: Mapping[str, Codec]) -> dict[str, Codec]:
    """Return only the codecs of `columns`, so that a model never stores other columns' values."""
    used: dict[str, set[str]] = {}
    for column in columns:
        used.setdefault(column.source, set()).update(nested.source for nested in column.columns)
    return {
        name: TableCodec(
            {key: nested_codec for key, nested_codec in codec.columns.items() if key in used[name]}
        )
        if isinstance(codec, TableCodec)
        else codec
        for name, codec in codecs.items()
        if name in used
    }


def _select_retained_codes(
    encoder: Encoder,
    selected: Blocks[_SelectedCodes],
    limit: StateLimit,
    has_case_filter: bool,
    filtered_tables: frozenset[str],
    report: Diagnostics,
) -> dict[str, Ints]:
    """Return the retained codes of each column that loses states, to `limit` or to a filter.

    The codecs cover the whole structure. A filtered model drops the keys and input states that occur only in
    excluded cases or nested rows, so that neither its content nor its export reveals them.
    """
    retained: dict[str, Ints] = {}
    supports: dict[str, Ints] = {}
    costs = []
    fields: list[tuple[str | None, Field]] = [(None, field) for field in encoder.scalars.values()]
    fields += [(table, field) for table, nested in encoder.tables.items() for field in nested]
    for table, field in fields:
        column, codec = field.column, field.codec
        if not isinstance(codec, StateCodec) or field.kind is not AttributeKind.DISCRETE:
            continue
        name = column.name if table is None else f"{table}.{column.name}"
        count_states = partial(_count_states, table, column, codec.unseen_code)
        is_filtered = has_case_filter or table in filtered_tables
        exceeds_limit = 0 < limit.base_count < len(codec.values)
        if is_filtered and (column.is_key or not _is_target(encoder, table, column)):
            retained[name] = np.flatnonzero(selected.sum(count_states)) + 1
        if exceeds_limit and _may_lose_states(encoder, table, column):
            supports[name] = (
                selected.sum(count_states)[retained[name] - 1]
                if name in retained
                else selected.sum(count_states)
            )
            # A nested column's states are repeated for each key of its table.
            costs.append(len(encoder.by_column[table]) // len(encoder.tables[table]) if table else 1)
    if not supports:
        return retained
    target_state_count = sum(target.state_count for target in encoder.attributes if target.is_predictable)
    budget = limit.get_extra_budget(max(target_state_count, 1)) if limit.get_extra_budget else 0
    state_indices = select_states(list(supports.values()), limit.base_count, budget, costs)
    for (name, support), indices in zip(supports.items(), state_indices, strict=True):
        if dropped_count := len(support) - len(indices):
            retained[name] = retained[name][indices] if name in retained else indices + 1
            report.add_notice(
                f"{quote_name(name)} keeps its {len(indices):,} most frequent states; MAXIMUM_STATES "
                "turned the "
                f"other {format_count(dropped_count, 'state')} into Missing"
            )
    return retained


def _list_column_attributes(encoder: Encoder, table: str | None, column: Column) -> list[Attribute]:
    """Return the discrete attributes whose states are the values of `column`."""
    return [
        attribute
        for attribute in encoder.by_column[table or column.name]
        if attribute.kind is AttributeKind.DISCRETE and attribute.nested_column in (None, column.name)
    ]


def _is_target(encoder: Encoder, table: str | None, column: Column) -> bool:
    return any(attribute.is_predictable for attribute in _list_column_attributes(encoder, table, column))


def _may_lose_states(encoder: Encoder, table: str | None, column: Column) -> bool:
    """Return whether MAXIMUM_STATES applies to `column`: not to a key, a target or a sequence."""
    return not column.is_key and not any(
        attribute.is_predictable or attribute.layout is StorageLayout.RAGGED
        for attribute in _list_column_attributes(encoder, table, column)
    )


def _count_states(table: str | None, column: Column, unseen_code: int, selected: _SelectedCodes) -> Ints:
    codes = selected.codes[table or column.name]
    values = codes.columns[column.source] if isinstance(codes, NestedCodes) else codes
    return np.bincount(values, minlength=unseen_code + 1)[1:unseen_code]
