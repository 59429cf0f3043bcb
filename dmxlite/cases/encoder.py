"""Maps a structure's codes to a model's attributes and blocks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dmxlite.cases.attributes import Attribute, AttributeKind, AttributeRole, StorageLayout
from dmxlite.cases.block import NO_ENTRIES, Block, RaggedArray, SparseEntries, create_missing_column
from dmxlite.cases.codecs import (
    BucketCodec,
    Codec,
    EncodedColumn,
    NestedCodes,
    ScalarCodec,
    StateCodec,
    TableCodec,
    get_code_dtype,
)
from dmxlite.common import limits
from dmxlite.common.arrays import Ints, offsets_to_parent_indices
from dmxlite.common.columns import Column, ContentType, Usage
from dmxlite.common.conversions import format_value
from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import quote_name
from dmxlite.common.stored_schema import stored


@dataclass(frozen=True, eq=False)
class Field:
    """A model's scalar column and its structure's codec. `retained_codes` are its model states."""

    column: Column
    codec: ScalarCodec
    retained_codes: Ints | None = None

    @property
    def kind(self) -> AttributeKind:
        if self.column.existence_only:
            return AttributeKind.EXISTENCE
        if isinstance(self.codec, StateCodec):
            return AttributeKind.DISCRETE
        return AttributeKind.DISCRETIZED if isinstance(self.codec, BucketCodec) else AttributeKind.CONTINUOUS

    @cached_property
    def model_codec(self) -> ScalarCodec:
        if self.retained_codes is None or not isinstance(self.codec, StateCodec):
            return self.codec
        return StateCodec(self.codec.type, self.codec.values.take(self.retained_codes - 1))

    @cached_property
    def _model_codes(self) -> Ints:
        assert isinstance(self.codec, StateCodec)
        retained_codes = (
            np.arange(1, self.codec.unseen_code) if self.retained_codes is None else self.retained_codes
        )
        lookup = np.zeros(self.codec.unseen_code + 1, get_code_dtype(len(retained_codes) + 1))
        lookup[retained_codes] = np.arange(1, len(retained_codes) + 1)
        return lookup

    def recode(self, values: NDArray[Any]) -> NDArray[Any]:
        """Map the structure's codes to the model's. Unseen and dropped states become Missing."""
        if self.column.existence_only:
            present: NDArray[Any] = ~np.isnan(values) if values.dtype.kind == "f" else values > 0
            return present.view(np.uint8)
        if not isinstance(self.codec, StateCodec):
            return values
        if self.retained_codes is None and len(values) > 1 and values.max() < self.codec.unseen_code:
            return values
        return np.asarray(self._model_codes.take(values))


@stored("cases.encoder", "columns", "codecs", "retained_codes")
@dataclass(frozen=True, eq=False)
class Encoder:
    """`codecs` is keyed by structure column, and `retained_codes` by model column or `Table.Column`."""

    columns: tuple[Column, ...]
    codecs: dict[str, Codec]
    retained_codes: dict[str, Ints] = field(default_factory=dict)

    @cached_property
    def scalars(self) -> dict[str, Field]:
        """The modelled case-level columns, by name."""
        codecs = ((column, self.codecs.get(column.source)) for column in self.columns)
        return {
            column.name: Field(column, codec, self.retained_codes.get(column.name))
            for column, codec in codecs
            if codec is not None and not isinstance(codec, TableCodec)
        }

    @cached_property
    def tables(self) -> dict[str, list[Field]]:
        """Each nested table's modelled columns, its key first."""
        tables = {}
        for table in self.columns:
            if isinstance(codec := self.codecs.get(table.source), TableCodec):
                tables[table.name] = [
                    Field(
                        column,
                        codec.columns[column.source],
                        self.retained_codes.get(f"{table.name}.{column.name}"),
                    )
                    for column in sorted(table.columns, key=lambda column: not column.is_key)
                    if column.source in codec.columns
                ]
        return tables

    @cached_property
    def attributes(self) -> tuple[Attribute, ...]:
        """Case-level attributes in declared order, then each nested table's."""
        attributes = [_create_attribute(index, field) for index, field in enumerate(self.scalars.values())]
        for table in self.columns:
            if table.name in self.tables:
                attributes += _create_nested_attributes(len(attributes), table, self.tables[table.name])
        return tuple(attributes)

    @cached_property
    def by_column(self) -> dict[str, list[Attribute]]:
        by_column: dict[str, list[Attribute]] = {name: [] for name in (*self.scalars, *self.tables)}
        for attribute in self.attributes:
            by_column[attribute.column].append(attribute)
        return by_column

    def build_block(self, codes: Mapping[str, EncodedColumn], size: int, first_row: int = 0) -> Block:
        """Return a block from structure `codes`, keyed by model column, and within a table by source."""
        dense: dict[int, NDArray[Any]] = {}
        for attribute, (name, scalar) in zip(self.attributes, self.scalars.items(), strict=False):
            values = codes.get(name)
            if isinstance(values, np.ndarray):
                dense[attribute.index] = scalar.recode(values)
            else:
                dense[attribute.index] = create_missing_column(attribute, size)
        parts: list[SparseEntries] = []
        ragged: dict[int, RaggedArray] = {}
        for name, fields in self.tables.items():
            attributes, nested = self.by_column[name], codes.get(name)
            if not isinstance(nested, NestedCodes):
                nested = NestedCodes(np.zeros(size + 1, np.int64), {})
            if attributes and attributes[0].layout is StorageLayout.RAGGED:
                ragged |= _build_ragged_arrays(nested, fields, attributes)
            elif attributes and nested.columns:
                parts += _iter_sparse_entries(nested, fields, attributes[0].index)
        absent = frozenset(self.by_column.keys() - codes.keys())
        return Block(first_row, size, dense, _merge_entries(parts), ragged, absent)


def _create_attribute(index: int, field: Field, table: Column | None = None) -> Attribute:
    column, outer = field.column, table or field.column
    role = AttributeRole.SERIES if column.is_key else AttributeRole.VALUE
    if column.content is ContentType.KEY_TIME:
        role = AttributeRole.TIME
    layout = StorageLayout.DENSE
    if table:
        layout = StorageLayout.RAGGED if table.is_ordered_table else StorageLayout.SPARSE
    # PREDICT on a table applies to its key, or to the values of a sequence or a series.
    inherits = column.usage is Usage.INPUT and outer.is_ordered_table
    usage = outer.usage if inherits else column.usage
    return Attribute(
        index,
        f"{table.name}.{column.name}" if table else column.name,
        outer.name,
        outer.source,
        field.kind,
        field.model_codec,
        is_input=role is AttributeRole.VALUE and Usage.PREDICT_ONLY not in (usage, outer.usage),
        is_predictable=role is AttributeRole.VALUE and usage is not Usage.INPUT,
        is_regressor=column.regressor,
        layout=layout,
        role=role,
        nested_column=column.name if table else None,
        time_zone=column.time_zone,
    )


def _create_nested_attributes(first_index: int, table: Column, fields: list[Field]) -> list[Attribute]:
    """Return the attributes of the nested `table`, indexed from `first_index`."""
    columns = [_create_attribute(index, field, table) for index, field in enumerate(fields, first_index)]
    if table.is_ordered_table:
        return columns
    keys = fields[0].model_codec
    assert isinstance(keys, StateCodec)
    if len(keys.values) * len(fields) > limits.MAX_ATTRIBUTES:
        raise DataError(
            f"table {quote_name(table.name)} would give more than the limit of {limits.MAX_ATTRIBUTES:,} "
            "attributes",
            hint="its KEY should name the item, not the line",
        )
    usage = table.key.usage if table.usage is Usage.INPUT else table.usage
    columns[0] = replace(
        columns[0],
        kind=AttributeKind.EXISTENCE,
        is_input=usage is not Usage.PREDICT_ONLY,
        is_predictable=usage is not Usage.INPUT,
        role=AttributeRole.VALUE,
        nested_column=None,
    )
    cells = product(map(format_value, keys.values.to_pylist()), columns)
    return [column.copy_for_key(key, index) for index, (key, column) in enumerate(cells, first_index)]


def _build_ragged_arrays(
    nested: NestedCodes, fields: list[Field], attributes: list[Attribute]
) -> dict[int, RaggedArray]:
    arrays = {}
    for nested_field, attribute in zip(fields, attributes, strict=True):
        values = nested.columns.get(nested_field.column.source)
        values = (
            create_missing_column(attribute, int(nested.offsets[-1]))
            if values is None
            else nested_field.recode(values)
        )
        arrays[attribute.index] = RaggedArray(nested.offsets, values)
    return arrays


def _iter_sparse_entries(
    nested: NestedCodes, fields: list[Field], first_attribute: int
) -> Iterator[SparseEntries]:
    keys = fields[0].recode(nested.columns[fields[0].column.source])
    cases = offsets_to_parent_indices(nested.offsets).astype(np.int32)
    attributes = first_attribute + (keys.astype(np.int32) - 1) * len(fields)
    for position, nested_field in enumerate(fields):
        if not position:
            # A key's value is always 1, and writing that out would double the size of the entries.
            values, present = np.broadcast_to(1.0, len(keys)), np.asarray(keys > 0)
        elif nested_field.column.source in nested.columns:
            values = nested_field.recode(nested.columns[nested_field.column.source]).astype(
                np.float64, copy=False
            )
            present = np.logical_and(
                keys > 0, ~np.isnan(values) if nested_field.kind is AttributeKind.CONTINUOUS else values > 0
            )
        else:
            continue
        rows = slice(None) if present.all() else present
        yield SparseEntries(cases[rows], attributes[rows] + position, values[rows])


def _merge_entries(parts: list[SparseEntries]) -> SparseEntries:
    if len(parts) < 2:
        return parts[0] if parts else NO_ENTRIES
    cases, attributes, values = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    order = np.argsort(cases, kind="stable")
    return SparseEntries(cases[order], attributes[order], values[order])
