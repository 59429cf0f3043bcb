"""What every table sink shares: the table's name, its write mode, and the columns' names and types."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.arrays import decode_dictionaries
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import ARROW_TYPES, TEXT, convert, get_data_type
from dmxlite.common.errors import DataError, ProgrammingError
from dmxlite.common.identifiers import deduplicate_names, fold_name, quote_name, quote_string, suggest_name
from dmxlite.io.writers.text import to_lossless_text

ZONED_TIMESTAMP = pa.timestamp("us", "UTC")
_NAME_PART = r"""\[(?:[^\]]|\]\])++\]|"(?:[^"]|"")++"|`(?:[^`]|``)++`|[^.]+"""
_TABLE_NAME = re.compile(rf"(?:(?P<schema>{_NAME_PART})\.)??(?P<name>{_NAME_PART})", re.DOTALL)
_CLOSING_QUOTES = frozendict({"[": "]", '"': '"', "`": "`"})
_INTEGER_TYPE_NAME = re.compile(r"(?i)u?(tiny|small|medium|big|huge)?int(eger)?\b")


class WriteMode(StrEnum):
    CREATE = "create"
    APPEND = "append"
    REPLACE = "replace"


class TableTarget(NamedTuple):
    """The table to write. `schema` is None for the connection's default."""

    schema: str | None
    name: str
    mode: WriteMode

    def format_name(self) -> str:
        return ".".join(quote_name(part) for part in (self.schema, self.name) if part)


def parse_table_target(text: str, mode: WriteMode) -> TableTarget:
    """Parse `name` or `schema.name`. A part that contains a period is in brackets or quotes."""
    if not text.strip() or not (match := _TABLE_NAME.fullmatch(text)):
        raise ProgrammingError(
            f"TABLE must be name or schema.name, got {quote_string(text)}",
            hint="put a name that contains a period in brackets",
        )
    return TableTarget(match["schema"] and _unquote_part(match["schema"]), _unquote_part(match["name"]), mode)


def _unquote_part(part: str) -> str:
    closing_quote = _CLOSING_QUOTES.get(part[0])
    if closing_quote and len(part) > 2 and part.endswith(closing_quote):
        return part[1:-1].replace(closing_quote * 2, closing_quote)
    return part


@dataclass(frozen=True)
class TableDialect:
    """`type_names` has the SQL type of each Arrow type that the database stores unconverted."""

    type_names: Mapping[pa.DataType, str]
    quotes: str = '""'
    supports_decimals: bool = True
    max_name_bytes: int | None = None  # set where the database would truncate a name without an error

    def quote(self, *parts: str | None) -> str:
        """Return the qualified identifier of `parts`, without those that are None."""
        return ".".join(self._quote_part(part) for part in parts if part is not None)

    def _quote_part(self, name: str) -> str:
        if "\0" in name:
            raise ProgrammingError(f"the name {name!r} contains a NUL character")
        if self.max_name_bytes and len(name.encode()) > self.max_name_bytes:
            raise ProgrammingError(
                f"the name {quote_name(name)} exceeds the database's limit of {self.max_name_bytes} bytes",
                hint="choose a shorter name, with AS for a column",
            )
        opening_quote, closing_quote = self.quotes[0], self.quotes[1]
        return opening_quote + name.replace(closing_quote, closing_quote * 2) + closing_quote

    def select_storage_type(self, type: pa.DataType) -> pa.DataType:
        if pa.types.is_dictionary(type):
            type = type.value_type
        if pa.types.is_timestamp(type) and type.tz and ZONED_TIMESTAMP in self.type_names:
            return ZONED_TIMESTAMP
        if type in self.type_names or (pa.types.is_decimal128(type) and self.supports_decimals):
            return type
        return ARROW_TYPES[get_data_type(type) or DataType.TEXT]

    def format_type(self, type: pa.DataType) -> str:
        is_decimal = pa.types.is_decimal(type)
        return f"DECIMAL({type.precision}, {type.scale})" if is_decimal else self.type_names[type]


@dataclass(frozen=True)
class TableLayout:
    """The columns to write. `existing_types` has the SQL types by column name if the table exists."""

    target: TableTarget
    dialect: TableDialect
    schema: pa.Schema
    existing_types: Mapping[str, str]

    @property
    def is_append(self) -> bool:
        """Whether the rows are added to an existing table."""
        return self.target.mode is WriteMode.APPEND and bool(self.existing_types)

    @property
    def is_replacement(self) -> bool:
        return self.target.mode is WriteMode.REPLACE and bool(self.existing_types)

    @property
    def quoted_table(self) -> str:
        return self.dialect.quote(self.target.schema, self.target.name)

    def format_column_names(self) -> str:
        return ", ".join(map(self.dialect.quote, self.schema.names))

    def format_column_definitions(self) -> str:
        return ", ".join(
            f"{self.dialect.quote(field.name)} {self.dialect.format_type(field.type)}"
            for field in self.schema
        )

    def convert_batch(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return pa.record_batch(
            list(map(_convert_column, batch.columns, self.schema, strict=True)), schema=self.schema
        )


def build_layout(
    target: TableTarget, dialect: TableDialect, schema: pa.Schema, existing_types: Mapping[str, str]
) -> TableLayout:
    """Apply the write mode, and match the columns of `schema` to an existing table's by name."""
    if existing_types and target.mode is WriteMode.CREATE:
        raise ProgrammingError(
            f"table {target.format_name()} already exists", hint="add MODE = 'append' or MODE = 'replace'"
        )
    fields = []
    for name, type in zip(deduplicate_names(schema.names), schema.types, strict=True):
        type = dialect.select_storage_type(type)
        if existing_types and target.mode is WriteMode.APPEND:
            name = _match_column(name, list(existing_types), target)
            if get_data_type(type) is DataType.DOUBLE and _INTEGER_TYPE_NAME.match(existing_types[name]):
                type = pa.int64()  # the database would round a fraction without an error
        fields.append(pa.field(name, type))
    return TableLayout(target, dialect, pa.schema(fields), existing_types)


def _match_column(name: str, existing_names: Sequence[str], target: TableTarget) -> str:
    if name in existing_names:
        return name
    matches = [candidate for candidate in existing_names if fold_name(candidate) == fold_name(name)]
    if len(matches) != 1:
        raise ProgrammingError(
            f"table {target.format_name()} has no column {quote_name(name)}",
            hint=suggest_name(name, existing_names),
        )
    return matches[0]


def _convert_column(column: pa.Array, field: pa.Field) -> pa.Array:
    if field.type == TEXT:
        return to_lossless_text(column)
    column = decode_dictionaries(column)
    if field.type == ZONED_TIMESTAMP:
        return column.cast(ZONED_TIMESTAMP, safe=False)
    data_type = get_data_type(field.type)
    if data_type is None or field.type != ARROW_TYPES[data_type]:
        return column
    if data_type is DataType.DOUBLE and pa.types.is_float64(column.type):
        return pc.if_else(pc.is_nan(column), None, column)
    try:
        return convert(column, data_type)
    except DataError as error:
        raise DataError(
            f"column {quote_name(field.name)}: {error.message}",
            hint="round the value, or change the column's type",
        ) from None


def iter_row_tuples(columns: Sequence[pa.Array]) -> zip[tuple[object, ...]]:
    """Return the rows for a driver that binds Python values only."""
    return zip(*(column.to_pylist() for column in columns), strict=True)
