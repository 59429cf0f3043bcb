"""pandas, Polars and Arrow frames, dicts of columns and lists of dicts. Columns are converted on demand."""

from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakSet

import numpy as np
import pyarrow as pa

from dmxlite.common.arrays import Rowset, create_columnless_batch
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import build_array, get_data_type, has_mixed_dates
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import DataError, InterfaceError
from dmxlite.common.identifiers import quote_name
from dmxlite.io.inference.typed_source import TypedSource
from dmxlite.io.options import Options
from dmxlite.io.raw_table import InMemoryTable
from dmxlite.io.source import ColumnRequest, Source, SourceColumn, TableSource, get_nested_columns

_FRAME_HINT = "pass a pandas, Polars or Arrow frame, a dict of columns, or a list of dicts"
# An exhausted reader yields no rows instead of raising, so a second read must be detected here.
_consumed_readers: WeakSet[pa.RecordBatchReader] = WeakSet()


def is_frame(value: object) -> bool:
    return (
        isinstance(value, Mapping)
        or _is_records(value)
        or _is_pandas(value)
        or hasattr(value, "__arrow_c_stream__")
        or _is_lazy_frame(value)
    )


def _is_lazy_frame(value: object) -> bool:
    """Return whether `value` is a Polars LazyFrame, without importing Polars."""
    return hasattr(type(value), "collect_schema") and hasattr(type(value), "collect")


def _is_records(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, Mapping) for item in value)


def _records_to_columns(records: Sequence[Mapping[Any, Any]]) -> dict[Any, list[Any]]:
    names = dict.fromkeys(name for record in records for name in record)
    return {name: [record.get(name) for record in records] for name in names}


def _is_pandas(value: object) -> bool:
    return hasattr(type(value), "iloc") and hasattr(value, "columns")


def materialize_frame(frame: Any) -> Any:
    """Return a frame that can be read repeatedly. A stream can be read only once, so it is consumed here."""
    if not is_frame(frame):
        raise InterfaceError(f"a {type(frame).__name__} is not a frame", hint=_FRAME_HINT)
    frame = _records_to_columns(frame) if _is_records(frame) else frame
    return (
        frame
        if isinstance(frame, Mapping) or len(getattr(frame, "shape", ())) == 2
        else _to_arrow_table(frame)
    )


def _to_arrow_table(frame: Any) -> pa.Table:
    if isinstance(frame, pa.RecordBatchReader):
        if frame in _consumed_readers:
            raise InterfaceError(
                "the RecordBatchReader has already been read",
                hint="pass reader.read_all(), or register the reader, to use its rows more than once",
            )
        _consumed_readers.add(frame)
    elif _is_lazy_frame(frame):
        frame = frame.collect()
    try:
        # Polars hands over string views, which few Arrow functions take, unless asked for its own conversion.
        table = frame.to_arrow() if hasattr(frame, "to_arrow") else frame
        return table if isinstance(table, pa.Table) else pa.table(table)
    except pa.ArrowInvalid, TypeError, ValueError:  # a single column has the same interface
        raise InterfaceError(f"this {type(frame).__name__} is not a frame", hint=_FRAME_HINT) from None


def open_frame(frame: Any, diagnostics: Diagnostics) -> Source:
    frame = _records_to_columns(frame) if _is_records(frame) else frame
    if isinstance(frame, Mapping):
        return _FrameSource(list(frame), list(frame.values()), diagnostics)
    if _is_pandas(frame):
        # A named index holds data, often the key; it follows the columns so that their indices are unchanged.
        names = frame.columns.tolist()
        levels = [name for name in frame.index.names if name is not None and name not in names]
        columns = [*(column for _, column in frame.items()), *map(frame.index.get_level_values, levels)]
        return _FrameSource([*names, *levels], columns, diagnostics)
    table = _to_arrow_table(frame)
    return _FrameSource(table.column_names, table.columns, diagnostics)


class _FrameSource(Source):
    def __init__(self, names: list[Any], columns: list[Any], diagnostics: Diagnostics) -> None:
        self._names = list(map(str, names))
        self._values = columns
        self._diagnostics = diagnostics
        self._converted: dict[int, pa.Array] = {}
        self.columns = tuple(
            SourceColumn(name, self._get_nested_columns(index)) for index, name in enumerate(self._names)
        )

    def _get_nested_columns(self, column_index: int) -> tuple[SourceColumn, ...] | None:
        values = self._values[column_index]
        if isinstance(values, pa.Array | pa.ChunkedArray):
            return get_nested_columns(values.type)
        if isinstance(values, str | bytes) or not hasattr(values, "__len__"):
            raise DataError(
                "each value of a dict of columns must be a list or an array",
                hint="for one case, write [{...}]",
            )
        dtype = getattr(values, "dtype", np.dtype(object))
        if dtype.kind != "O" if isinstance(dtype, np.dtype) else "list" not in str(dtype).lower():
            return None
        first_value = next((item for item in values if not _is_missing(item)), None)
        if isinstance(first_value, str) or not hasattr(first_value, "__len__"):
            return None
        return get_nested_columns(self._get_array(column_index).type)

    def _get_array(self, column_index: int) -> pa.Array:
        if column_index not in self._converted:
            try:
                self._converted[column_index] = _to_arrow_array(self._values[column_index])
            except UnicodeError:
                raise DataError(
                    f"column {quote_name(self._names[column_index])} holds text that is not valid Unicode",
                    hint="read its source again with the right encoding",
                ) from None
        return self._converted[column_index]

    def read(self, requests: Sequence[ColumnRequest]) -> Rowset:
        lengths = {
            len(self._values[request.column_index])
            for request in requests or [ColumnRequest(0)]
            if self.columns
        }
        if len(lengths) > 1:
            raise DataError(f"the frame's columns differ in length: {', '.join(map(str, sorted(lengths)))}")
        if not requests:
            return Rowset.from_arrow(create_columnless_batch(max(lengths, default=0)))
        table = pa.table(
            [self._get_array(request.column_index) for request in requests],
            [self.columns[request.column_index].name for request in requests],
        )
        requests = [request._replace(column_index=index) for index, request in enumerate(requests)]
        return _create_source(table, requests, self._diagnostics).read(requests)


def _create_source(table: pa.Table, requests: Sequence[ColumnRequest], diagnostics: Diagnostics) -> Source:
    """Return a source that parses text declared as another type, by the rules for files."""
    parsed_requests = (request for request in requests if request.parses_text)
    if not any(
        request.nested or get_data_type(table.field(request.column_index).type) is DataType.TEXT
        for request in parsed_requests
    ):
        return TableSource(table)
    return TypedSource(
        InMemoryTable("the frame", table), Options(), diagnostics, "convert the column in Python first"
    )


def _to_arrow_array(values: Any) -> pa.Array:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    dtype = getattr(values, "dtype", None)
    try:
        if isinstance(dtype, np.dtype) and dtype.kind == "f" and not isinstance(values, np.ma.MaskedArray):
            # NaN becomes NULL later, block by block and in parallel.
            return pa.array(getattr(values, "values", values))
        array = pa.array(_convert_pandas_extension_types(values), from_pandas=True)
        holds_objects = dtype is None or str(dtype) == "object"
        if not (holds_objects and get_data_type(array.type) is DataType.DATE and has_mixed_dates(values)):
            return array
    except pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError:
        pass  # no one Arrow type holds the values
    return build_array([None if _is_missing(item) else item for item in values])


def _convert_pandas_extension_types(values: Any) -> Any:
    """Convert periods to their start dates, and intervals to their labels."""
    if not hasattr(values, "array") or not hasattr(values, "dtype"):
        return values
    dtype = getattr(values.dtype, "categories", values).dtype
    if dtype.name.startswith("period"):
        return values.astype(dtype).array.to_timestamp().to_numpy()
    if dtype.name.startswith("interval"):
        return values.astype("category").array.rename_categories(str)
    return values


def _is_missing(value: object) -> bool:
    return value is None or (not isinstance(value, str) and str(value) in ("nan", "<NA>", "NaT"))
