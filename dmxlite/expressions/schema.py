"""The shape of a rowset as the binder knows it: column names, nested tables and hidden columns.

Scalar types are not part of it. They are inferred when a source is read, and parameters can change them.
"""

from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa

from dmxlite.common.arrays import is_table, nest, unnest
from dmxlite.io.source import SCALAR_LIST_COLUMNS, SourceColumn, get_nested_columns

_HIDDEN_METADATA = {b"dmx": b"hidden"}

type Schema = tuple[Field, ...]


class Field(NamedTuple):
    """A column. Functions and explicit names can read a hidden one, but `*` and results omit it."""

    name: str
    nested: Schema | None = None
    is_hidden: bool = False


def create_schema(*names: str, is_hidden: bool = False) -> Schema:
    """Return a schema of scalar columns."""
    return tuple(Field(name, None, is_hidden) for name in names)


def from_source_columns(columns: Iterable[SourceColumn]) -> Schema:
    return tuple(
        Field(name, from_source_columns(nested) if nested is not None else None) for name, nested in columns
    )


def to_source_columns(schema: Schema) -> tuple[SourceColumn, ...]:
    return tuple(
        SourceColumn(name, to_source_columns(nested) if nested is not None else None)
        for name, nested, _ in schema
    )


def from_arrow_schema(schema: pa.Schema) -> Schema:
    return from_source_columns(SourceColumn(field.name, get_nested_columns(field.type)) for field in schema)


_PLAIN_LIST_SCHEMA = from_source_columns(SCALAR_LIST_COLUMNS)


def get_table_schema(nested: Schema | None) -> Schema | None:
    """Return `nested` if it describes a nested table, and None for a scalar or a list of scalars."""
    return None if nested == _PLAIN_LIST_SCHEMA else nested


def flatten_schema(schema: Schema) -> Schema:
    """Return the columns that FLATTENED makes of `schema`, named `table.column`."""
    fields: list[Field] = []
    for field in schema:
        if (table := get_table_schema(field.nested)) is None:
            fields.append(field)
        else:
            fields += flatten_schema(
                tuple(Field(f"{field.name}.{name}", nested) for name, nested, _ in table)
            )
    return tuple(fields)


def to_arrow_fields(schema: Schema) -> list[str | pa.Field]:
    """Return the fields to pass to `nest`, with hidden columns marked for `drop_hidden_columns`."""
    return [
        pa.field(name, pa.null(), metadata=_HIDDEN_METADATA) if is_hidden else name
        for name, _, is_hidden in schema
    ]


def drop_hidden_columns(array: pa.Array) -> pa.Array:
    """Return a nested table without its hidden columns, and any other array unchanged."""
    if not is_table(array.type):
        return array
    fields = array.type.value_type
    visible_indices = [index for index, field in enumerate(fields) if field.metadata != _HIDDEN_METADATA]
    if len(visible_indices) == len(fields):
        return array
    offsets, rows = unnest(array)
    rows = rows.select(visible_indices)
    return nest(offsets, rows.columns, rows.schema.names)
