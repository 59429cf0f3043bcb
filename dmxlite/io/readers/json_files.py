"""JSON and JSON Lines. An object's members become columns, and an array a nested table."""

import re
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa

from dmxlite.common.arrays import BATCH_ROWS
from dmxlite.common.columns import DataType
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import deduplicate_names, quote_name
from dmxlite.io.options import Options
from dmxlite.io.raw_table import ALL_CANDIDATE_TYPES, DATE_CANDIDATE_TYPES, RawTable
from dmxlite.io.readers.chunked_reader import iter_utf8_chunks
from dmxlite.io.readers.duckdb_connection import connect, quote_identifier, quote_literal
from dmxlite.io.readers.file_access import quote_file_name, translate_read_errors

_MAX_OBJECT_BYTES = 1 << 28
_DUCKDB_MESSAGE_NOISE = r'^[\w ]+ Error: | in file "[^"]*"| in struct auto-detected.*'
_ROWS_HINT = (
    'write one object a line, or an array of objects, [{"Age": 40}, ...]; names must differ beyond case'
)
_NATIVE_TYPES = ("boolean", "bigint", "double")
# Every row is scanned; no object turns into a map, and no text into a date.
_INFERENCE_SETTINGS = "sample_size=-1, map_inference_threshold=-1, field_appearance_threshold=0"


class _JsonColumn(NamedTuple):
    name: str
    sql: str
    is_mixed: bool


class JsonTable(RawTable):
    def __init__(self, path: Path, options: Options, diagnostics: Diagnostics) -> None:
        self._path = path
        self.paths = frozenset([path])
        # DuckDB reads only plain UTF-8, and would take some characters in a name for wildcards.
        directory = TemporaryDirectory(prefix="dmxlite-")
        weakref.finalize(self, directory.cleanup)
        self._copy_path = Path(directory.name, "rows.json")
        with translate_read_errors(self._copy_path), self._copy_path.open("wb") as copy:
            copy.writelines(iter_utf8_chunks(path, options.encoding, diagnostics))
        with self._connect() as database:
            self._from_clause, item = self._infer_rows(database, diagnostics)
            self._json_columns = list(_iter_columns("item", "", item))
            select_list = ", ".join(column.sql for column in self._json_columns)
            empty = database.sql(f"SELECT {select_list} FROM {self._from_clause} LIMIT 0").to_arrow_table()
        names = deduplicate_names(" ".join(column.name.split()) for column in self._json_columns)
        super().__init__(quote_file_name(path), empty.rename_columns(names).schema)

    @contextmanager
    def _connect(self) -> Iterator[duckdb.DuckDBPyConnection]:
        with (
            translate_read_errors(self._path, duckdb.Error, pa.ArrowException, format_name="JSON"),
            connect(files=True) as database,
        ):
            try:
                yield database
            except duckdb.Error as error:  # the message names the temporary copy
                raise duckdb.Error(re.sub(_DUCKDB_MESSAGE_NOISE, "", str(error))) from None

    def _infer_rows(self, database: duckdb.DuckDBPyConnection, diagnostics: Diagnostics) -> tuple[str, Any]:
        """Return a FROM clause with one struct column, `item`, and that column's DuckDB type."""
        with self._copy_path.open("rb") as copy:
            prefix = copy.read(1 << 20).lstrip()
        is_array = prefix.startswith(b"[")
        arguments = f"{quote_literal(str(self._copy_path))}, records=false"
        if not is_array and not re.search(rb"\}\s*\n\{", prefix):  # perhaps one object as long as the file
            arguments += (
                f", maximum_object_size={min(self._copy_path.stat().st_size + (1 << 20), _MAX_OBJECT_BYTES)}"
            )
        row_type: Any = database.sql(f"FROM read_json({arguments}, {_INFERENCE_SETTINGS})").types[0]
        if row_type.id != "struct":
            raise DataError(f"{quote_file_name(self._path)} holds no rows of named values", hint=_ROWS_HINT)
        if all(
            type.id == "struct" and {"0", "1"} <= dict(type.children).keys() for _, type in row_type.children
        ):
            hint = "save it from pandas with to_json(path, orient='records')"
            raise DataError(
                f"{quote_file_name(self._path)} holds an object for each column, not for each row", hint=hint
            )
        scan_sql = f"read_json({arguments}, columns={{item: {quote_literal(_get_lossless_type(row_type))}}})"
        array_members = [(name, type) for name, type in row_type.children if _is_table(type)]
        may_wrap = (
            len(array_members) == 1 and not is_array and not {".jsonl", ".ndjson"} & set(self._path.suffixes)
        )
        if not may_wrap or database.sql(f"SELECT count(*) FROM (FROM {scan_sql} LIMIT 2)").fetchall() != [
            (1,)
        ]:
            return scan_sql, row_type
        ((name, array_type),) = array_members
        diagnostics.add_notice(
            f"{quote_file_name(self._path)} is one object, so the rows are those of {quote_name(name)}"
        )
        return f"(SELECT unnest(item.{quote_identifier(name)}) AS item FROM {scan_sql})", array_type.child

    def get_candidate_types(self, column_index: int) -> Sequence[DataType]:
        return ALL_CANDIDATE_TYPES if self._json_columns[column_index].is_mixed else DATE_CANDIDATE_TYPES

    def iter_batches(self, column_indices: Sequence[int]) -> Iterator[pa.RecordBatch]:
        select_list = (
            ", ".join(self._json_columns[column_index].sql for column_index in column_indices) or "true"
        )
        names = [self.schema.names[column_index] for column_index in column_indices]
        with self._connect() as database:
            for batch in database.sql(f"SELECT {select_list} FROM {self._from_clause}").to_arrow_reader(
                BATCH_ROWS
            ):
                yield batch.rename_columns(names) if names else batch.select([])


def _is_table(type: Any) -> bool:
    return bool(type.id == "list" and type.child.id == "struct")


def _get_lossless_type(type: Any) -> str:
    """Return the SQL type to read `type` as: VARCHAR for mixed values and wherever DuckDB would guess."""
    if type.id == "struct":
        fields = (f"{quote_identifier(name)} {_get_lossless_type(child)}" for name, child in type.children)
        return f"STRUCT({', '.join(fields)})"
    if type.id == "list" and type.child.id != "list":
        return f"{_get_lossless_type(type.child)}[]"
    return str(type.id) if type.id in _NATIVE_TYPES else "VARCHAR"


def _iter_columns(sql: str, prefix: str, type: Any) -> Iterator[_JsonColumn]:
    """Flatten the struct `type` of the expression `sql` into columns with dotted names."""
    for name, child in type.children:
        if child.id == "struct":
            yield from _iter_columns(f"{sql}.{quote_identifier(name)}", f"{prefix}{name}.", child)
        else:
            yield _JsonColumn(
                prefix + name, f"{sql}.{quote_identifier(name)}", str(child) in ("JSON", "HUGEINT", "UBIGINT")
            )
