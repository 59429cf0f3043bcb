"""Statement results: materialized (Result) or streamed (Stream)."""

from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import islice
from pathlib import Path
from typing import Any, SupportsIndex

import pyarrow as pa
lazy import pandas
lazy import polars
lazy from pandas.arrays import IntegerArray

from dmxlite.common.arrays import (
    Rowset,
    concat_rowset,
    create_empty_batch,
    deduplicate_nested_names,
    is_table,
)
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import get_data_type
from dmxlite.common.display import HTML_ROWS, TEXT_ROWS, format_html_table, format_text_table, sanitize_line
from dmxlite.common.errors import InterfaceError
from dmxlite.common.identifiers import deduplicate_names, format_count, format_names

_FETCH_ROWS = 4096

type Description = tuple[tuple[str, DataType | None, None, None, None, None, None], ...]


class Result:
    """The rows of a query, or none for other statements, and the notices of the run."""

    arraysize = 1
    _row_iterator: Iterator[tuple[Any, ...]] | None = None

    def __init__(self, table: pa.Table | None = None, notices: Sequence[str] = ()) -> None:
        self._table = table
        self.notices: list[str] = list(notices)

    @property
    def has_rows(self) -> bool:
        """Whether the statement returns a rowset, even an empty one."""
        return self._table is not None

    @property
    def columns(self) -> list[str]:
        """The column names as DMX gives them; they may repeat."""
        return [] if self._table is None else list(self._table.schema.names)

    @property
    def description(self) -> Description | None:
        """PEP 249's seven items per column, of which the name and the DMX type are known."""
        if self._table is None:
            return None
        return tuple(
            (field.name, DataType.TABLE if is_table(field.type) else get_data_type(field.type), *(None,) * 5)
            for field in self._table.schema
        )

    @property
    def rowcount(self) -> int:
        """The number of rows, or -1 for a statement that returns none."""
        return -1 if self._table is None else int(self._table.num_rows)

    def fetchone(self) -> tuple[Any, ...] | None:
        """The next row, or None after the last. A nested table is a list of dicts."""
        return next(self._cursor, None)

    def fetchmany(self, size: int | None = None) -> list[tuple[Any, ...]]:
        """The next `size` rows, or `arraysize` of them."""
        size = self.arraysize if size is None else size
        if not isinstance(size, SupportsIndex):
            raise InterfaceError(f"size must be an integer, got {type(size).__name__}")
        return list(islice(self._cursor, max(0, int(size))))

    def fetchall(self) -> list[tuple[Any, ...]]:
        """The rows not yet fetched."""
        return list(self._cursor)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return self._cursor

    def __next__(self) -> tuple[Any, ...]:
        return next(self._cursor)

    def close(self) -> None:
        """Release the rows."""
        self._table = self._row_iterator = None

    def stream(self) -> Stream:
        """All the rows, under the names that DMX gave them."""
        return Stream(None if self._table is None else Rowset.from_arrow(self._table), self.notices)

    def to_arrow(self) -> pa.Table:
        """All the rows, fetched or not. Repeated names are numbered: `Expression`, `Expression_2`."""
        if self._table is None:
            return pa.table({})
        return pa.table(
            list(map(deduplicate_nested_names, self._table.columns)), deduplicate_names(self.columns)
        )

    def to_pandas(self) -> pandas.DataFrame:
        """Return all rows as a pandas frame. An integer column with a NULL is `Int64`."""
        table = self.to_arrow()
        frame = table.to_pandas()
        for name, column in zip(table.column_names, table.columns, strict=True):
            if pa.types.is_integer(column.type) and column.null_count:  # as floats, long keys would change
                frame[name] = IntegerArray(column.fill_null(0).to_numpy().copy(), column.is_null().to_numpy())
        return frame

    def to_polars(self) -> polars.DataFrame:
        """All the rows as a Polars frame."""
        return polars.DataFrame(self.to_arrow())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        if self._table is None:
            return "<Result: no rowset>"
        return sanitize_line(
            f"<Result: {format_count(self.rowcount, 'row')} of {format_names(self.columns)}>"
        )

    def _repr_html_(self) -> str | None:
        if self._table is None:
            return None
        return format_html_table(
            concat_rowset(Rowset.from_arrow(self._table.slice(0, HTML_ROWS))), self.rowcount
        )

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Print the first rows in a terminal IPython."""
        printer.text(repr(self))
        if self._table is not None:
            printer.text(
                "\n"
                + format_text_table(
                    concat_rowset(Rowset.from_arrow(self._table.slice(0, TEXT_ROWS))), self.rowcount
                )
            )

    @property
    def _cursor(self) -> Iterator[tuple[Any, ...]]:
        if self._row_iterator is None:
            self._row_iterator = _iter_tuples(() if self._table is None else self._table.to_batches())
        return self._row_iterator


class Stream:
    """Rows on their way, to be read once: as tuples, as Arrow batches, or by Polars or DuckDB.

    `rows` is None for a statement that returns none. `notices` is complete after the last row.
    `input_paths` are the files that the statement has opened so far.
    """

    def __init__(self, rows: Rowset | None, notices: list[str], input_paths: Set[Path] = frozenset()) -> None:
        self.rows = rows
        self.notices = notices
        self.input_paths = input_paths
        self._is_consumed = False

    @property
    def columns(self) -> list[str]:
        """The column names as DMX gives them; they may repeat."""
        return [] if self.rows is None else list(self.rows.schema.names)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows as Arrow batches. Repeated names are numbered, as in `Result.to_arrow`."""
        return map(_deduplicate_batch_names, self._consume_batches())

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return _iter_tuples(self._consume_batches())

    def _consume_batches(self) -> Iterator[pa.RecordBatch]:
        """Only the first batch consumes the stream: DuckDB requests it once for the schema alone."""
        self._check_unconsumed()
        self._is_consumed = True
        yield from () if self.rows is None else self.rows.batches

    def _check_unconsumed(self) -> None:
        if self._is_consumed:
            raise InterfaceError(
                "the stream has already been read",
                hint="call stream again, or use execute, whose result can be converted repeatedly",
            )

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        self._check_unconsumed()
        schema = (
            pa.schema([])
            if self.rows is None
            else _deduplicate_batch_names(create_empty_batch(self.rows.schema)).schema
        )
        return pa.RecordBatchReader.from_batches(schema, self.batches()).__arrow_c_stream__(requested_schema)


def _iter_tuples(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Any, ...]]:
    for batch in batches:
        for start in range(0, len(batch), _FETCH_ROWS):
            chunk = batch.slice(start, _FETCH_ROWS) if len(batch) > _FETCH_ROWS else batch
            yield from zip(
                *[deduplicate_nested_names(column).to_pylist() for column in chunk.columns], strict=True
            )


def _deduplicate_batch_names(batch: pa.RecordBatch) -> pa.RecordBatch:
    return pa.record_batch(
        list(map(deduplicate_nested_names, batch.columns)), deduplicate_names(batch.schema.names)
    )
