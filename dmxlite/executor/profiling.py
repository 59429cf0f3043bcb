"""Row counts and timings of plan nodes, for EXPLAIN ANALYZE."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from time import perf_counter

import pyarrow as pa

from dmxlite.common.arrays import Rowset
from dmxlite.io.source import ColumnRequest, Source


class Meter:
    """The meter of an ordinary statement. It measures nothing and adds no work per batch."""

    def time_function[**P, R](self, function: Callable[P, R]) -> Callable[P, R]:
        return function

    def time_iterator[T](self, items: Iterable[T]) -> Iterable[T]:
        return items


NULL_METER = Meter()


class RecordingMeter(Meter):
    """One node's totals over all batches and threads. None is a quantity that was never measured."""

    def __init__(self) -> None:
        self.row_count: int | None = None
        self.seconds: float | None = None
        self._lock = threading.Lock()

    def add_rows(self, row_count: int) -> None:
        with self._lock:
            self.row_count = (self.row_count or 0) + row_count

    def time_function[**P, R](self, function: Callable[P, R]) -> Callable[P, R]:
        def call_timed(*arguments: P.args, **keywords: P.kwargs) -> R:
            start = perf_counter()
            result = function(*arguments, **keywords)
            elapsed = perf_counter() - start
            with self._lock:
                self.seconds = (self.seconds or 0.0) + elapsed
            return result

        return call_timed

    def time_iterator[T](self, items: Iterable[T]) -> Iterator[T]:
        iterator = iter(items)
        return iter(self.time_function(lambda: next(iterator, None)), None)


class MeteredSource(Source):
    """Records the rows that are read from `source`, and the time that reading takes."""

    def __init__(self, source: Source, meter: RecordingMeter) -> None:
        self._source = source
        self._meter = meter
        self.columns, self.paths = source.columns, source.paths

    def read(self, requests: Sequence[ColumnRequest], /) -> Rowset:
        rows = self._meter.time_function(self._source.read)(requests)
        self._meter.add_rows(0)
        batches = map(self._count_batch, self._meter.time_iterator(rows.batches))
        return Rowset(rows.schema, list(batches) if isinstance(rows.batches, list) else batches)

    def _count_batch(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        self._meter.add_rows(len(batch))
        return batch
