"""A query's result as a source: streamed from the server, and spooled for further passes."""

import threading
import weakref
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count
from tempfile import SpooledTemporaryFile

import pyarrow as pa

from dmxlite.common.arrays import BATCH_ROWS
from dmxlite.common.columns import DataType
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import OperationalError
from dmxlite.io.databases.driver import NUMERIC_TEXT
from dmxlite.io.databases.session import Session
from dmxlite.io.databases.url import DatabaseUrl
from dmxlite.io.raw_table import RawTable

_SPOOL_MEMORY_BYTES = 64 << 20


class _Execution:
    """One execution of a query. Fetched batches are spooled, so every pass sees the same rows."""

    def __init__(self, url: DatabaseUrl, sql: str, diagnostics: Diagnostics) -> None:
        session = self._session = Session(url, diagnostics)
        self._spool = SpooledTemporaryFile(_SPOOL_MEMORY_BYTES)  # noqa: SIM115
        # Sources have no close method, and a consumer such as TOP abandons its iterator.
        weakref.finalize(self, self._spool.close)
        self._disconnect = weakref.finalize(self, session.close)
        diagnostics.failure_callbacks.append(self._disconnect)
        self.schema = session.call(lambda: session.driver.open_query(sql))
        self.column_indices: list[int] = []
        self._offsets = [0]
        self._lock = threading.Lock()
        self._is_complete = self._has_failed = False

    def include_columns(self, column_indices: Sequence[int]) -> bool:
        """Return whether this execution supplies `column_indices`. The first call fixes its projection."""
        if not self.column_indices:
            driver = self._session.driver
            fetched_indices = column_indices if driver.supports_projection else range(len(self.schema))
            self.column_indices = sorted(set(fetched_indices)) or [0]
            self._batch_schema = pa.schema([self.schema.field(index) for index in self.column_indices])
            self._batches = driver.iter_batches(self.column_indices)
        return set(column_indices) <= set(self.column_indices)

    def iter_batches(self) -> Iterator[pa.RecordBatch]:
        for batch_index in count():
            try:
                with self._lock:
                    is_spooled = batch_index + 1 < len(self._offsets)
                    batch = self._read_spooled(batch_index) if is_spooled else self._fetch_batch()
            except OSError as error:
                raise OperationalError(
                    f"cannot spool the query's result: {error.strerror}",
                    hint="free disk space, or set TMPDIR to another directory",
                ) from None
            if batch is None:
                return
            yield batch

    def _read_spooled(self, batch_index: int) -> pa.RecordBatch:
        start, end = self._offsets[batch_index : batch_index + 2]
        self._spool.seek(start)
        return pa.ipc.read_record_batch(pa.py_buffer(self._spool.read(end - start)), self._batch_schema)

    def _fetch_batch(self) -> pa.RecordBatch | None:
        if self._is_complete:
            return None
        if self._has_failed:  # a failed generator looks exhausted, which would truncate the result
            raise OperationalError("the database query failed in an earlier pass")
        self._has_failed = True
        batches = self._batches
        batch = self._session.call(lambda: next(batches, None))
        if batch is None:
            self._is_complete = True
            self._disconnect()
        else:
            batch = pa.record_batch(batch.columns, schema=self._batch_schema)
            self._spool.seek(self._offsets[-1])
            self._spool.write(batch.serialize())
            self._offsets.append(self._spool.tell())
        self._has_failed = False
        return batch


class QueryResult(RawTable):
    def __init__(self, url: DatabaseUrl, sql: str, diagnostics: Diagnostics) -> None:
        self._start_execution = partial(_Execution, url, sql, diagnostics)
        self._executions = [self._start_execution()]
        self._source_schema = self._executions[0].schema
        super().__init__(
            "the query's result", pa.schema([field.remove_metadata() for field in self._source_schema])
        )

    def get_candidate_types(self, column_index: int) -> Sequence[DataType]:
        return (DataType.DOUBLE,) if self._source_schema.field(column_index).metadata == NUMERIC_TEXT else ()

    def prepare(self, column_indices: Sequence[int]) -> None:
        self._find_execution(column_indices)

    def iter_batches(self, column_indices: Sequence[int]) -> Iterator[pa.RecordBatch]:
        execution = self._find_execution(column_indices)
        selected_indices = [execution.column_indices.index(column_index) for column_index in column_indices]
        schema = self.select_schema(column_indices)
        for batch in execution.iter_batches():
            batch = batch.select(selected_indices)
            if column_indices:
                batch = pa.record_batch(batch.columns, schema=schema)
            yield from (batch.slice(start, BATCH_ROWS) for start in range(0, len(batch), BATCH_ROWS))

    def _find_execution(self, column_indices: Sequence[int]) -> _Execution:
        """Return an execution with `column_indices`; a new one only if a projection omitted any."""
        for execution in self._executions:
            if execution.include_columns(column_indices):
                return execution
        execution = self._start_execution()
        execution.include_columns(column_indices)
        self._executions.append(execution)
        return execution
