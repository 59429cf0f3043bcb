"""Blocks on the workers of a Dask cluster. Imported only when a connection has a cluster.

A partition is a list of consecutive blocks, held by one future. Every future comes from a task, never from a
scatter, so the scheduler can recompute what a lost worker held.
"""

import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import accumulate, islice
from typing import Any

import cloudpickle
import dask
import distributed

from dmxlite.common.errors import Error, InterfaceError, OperationalError
from dmxlite.runtime.blocks import Blocks, TaskRunner
from dmxlite.runtime.thread_pool import single_threaded_blas

_NO_WORKER_TIMEOUT_SECONDS = 30
_CONNECT_TIMEOUT_SECONDS = 5
_POLL_INTERVAL_SECONDS = 0.25


class _TaskResult:
    """A task's value or its dmxlite error, returned so that it reaches the user and not a worker log."""

    def __init__(self, value: Any = None, error: Error | None = None) -> None:
        self.value = value
        self.error = error


def _run_task(pickled: bytes, *inputs: _TaskResult) -> _TaskResult:
    if failed := next((task_result for task_result in inputs if task_result.error), None):
        return failed
    try:
        with single_threaded_blas():
            # These bytes come from this user's own client, as every Dask task does.
            return _TaskResult(pickle.loads(pickled)(*(task_result.value for task_result in inputs)))
    except Error as error:
        return _TaskResult(error=error.with_traceback(None))


class DaskCluster:
    """Wraps a Dask client, given as a client or as a scheduler address."""

    def __init__(self, client: Any) -> None:
        self._owns_client = isinstance(client, str)
        if not self._owns_client and not isinstance(client, distributed.Client):
            raise InterfaceError("cluster takes a distributed.Client, or the address of a scheduler")
        try:
            self._client = (
                distributed.Client(client, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
                if self._owns_client
                else client
            )
        except (OSError, ValueError, AssertionError) as error:
            hint = "give the address that `dask scheduler` prints, such as tcp://127.0.0.1:8786"
            raise OperationalError(f"cannot reach the cluster at {client}: {error}", hint=hint) from None

    def close(self) -> None:
        """Close the client, unless the caller created it."""
        if self._owns_client:
            self._client.close()

    @property
    def thread_count(self) -> int:
        return max(1, sum(self._call_client(self._client.nthreads).values()))

    def submit(self, function: Callable[..., Any], *inputs: Any) -> Any:
        """Return the future of `function`, applied to the values of the futures `inputs`."""
        return self.submit_each(function, [inputs])[0]

    def submit_each(self, function: Callable[..., Any], inputs: Iterable[Sequence[Any]]) -> list[Any]:
        pickled = cloudpickle.dumps(function)
        # Rows that come from the client travel inside their task on purpose.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            return [
                self._call_client(self._client.submit, _run_task, pickled, *futures, pure=False)
                for futures in inputs
            ]

    def get_result(self, future: Any) -> Any:
        """Poll for the result, so that Ctrl-C is handled and a cluster without workers is detected.

        `future.result(timeout=...)` is unsafe here: its timeout can cancel the gather task that the client
        shares between all its callers, after which the client never returns a result again.
        """
        idle_seconds = 0.0
        while not future.done():
            try:
                with self._client.as_current():
                    self._call_client(distributed.wait, [future], timeout=_POLL_INTERVAL_SECONDS)
            except TimeoutError:
                idle_seconds = (
                    0 if self._call_client(self._client.nthreads) else idle_seconds + _POLL_INTERVAL_SECONDS
                )
            if idle_seconds > _NO_WORKER_TIMEOUT_SECONDS:
                raise OperationalError(
                    "the cluster has no workers", hint="start one with `dask worker ADDRESS`"
                )
        task_result = self._call_client(future.result)
        if task_result.error:
            raise task_result.error
        return task_result.value

    def iter_results[R](self, function: Callable[..., R], inputs: Iterable[Sequence[Any]]) -> Iterator[R]:
        """Yield the results in order, with a bounded number of tasks in flight to limit memory."""
        inputs = iter(inputs)
        pending = deque(self.submit_each(function, islice(inputs, 2 * self.thread_count)))
        while pending:
            value = self.get_result(pending.popleft())
            pending += self.submit_each(function, islice(inputs, 1))
            yield value

    def run_tasks[T, R](self, function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        """Yield `function(item)` in order. `function` is sent once, so its closure may be large."""
        shared = self.submit(lambda: function)
        futures = [self.submit(partial(_apply_to_item, item), shared) for item in items]
        return map(self.get_result, futures)

    def _call_client[R](self, request: Callable[..., R], *arguments: Any, **options: Any) -> R:
        try:
            if self._client.status != "running":
                raise OSError("the client is closed")
            return request(*arguments, **options)
        except TimeoutError:
            raise
        except distributed.KilledWorker:
            hint = "they may lack memory: see their logs"
            raise OperationalError("workers of the cluster keep dying on this work", hint=hint) from None
        except (OSError, distributed.CancelledError) as error:
            hint = "connect again; INSERT INTO MINING STRUCTURE loads the cases that the cluster held"
            raise OperationalError(f"the cluster is out of reach: {error}", hint=hint) from None


class DaskBlocks[T](Blocks[T]):
    """`partitions` are futures of lists of blocks; `lengths` are the lengths of those lists."""

    def __init__(
        self, cluster: DaskCluster, partitions: Sequence[Any], lengths: Sequence[int] | None = None
    ) -> None:
        self._cluster = cluster
        lengths = list(cluster.iter_results(len, zip(partitions))) if lengths is None else lengths
        self._partitions = [
            partition for partition, length in zip(partitions, lengths, strict=True) if length
        ]
        self._lengths = [length for length in lengths if length]

    def __len__(self) -> int:
        return sum(self._lengths)

    def get_remote_runner(self) -> TaskRunner:
        return self._cluster.run_tasks

    def _iter_partition_ranges(self) -> Iterator[tuple[Any, int, int]]:
        ends = accumulate(self._lengths)
        return (
            (partition, end - length, end)
            for partition, length, end in zip(self._partitions, self._lengths, ends, strict=True)
        )

    def map[R](self, function: Callable[..., R], *per_block: Sequence[Any]) -> Blocks[R]:
        if per_block:
            mapped = [
                self._cluster.submit(
                    partial(_map_partition, function, [values[start:end] for values in per_block]), partition
                )
                for partition, start, end in self._iter_partition_ranges()
            ]
        else:
            mapped = self._cluster.submit_each(partial(_map_partition, function, []), zip(self._partitions))
        return DaskBlocks(self._cluster, mapped, self._lengths)

    def iter_results[R](self, function: Callable[[T], R]) -> Iterator[R]:
        for results in self._cluster.iter_results(
            partial(_map_partition, function, []), zip(self._partitions)
        ):
            yield from results

    def reduce[R](self, function: Callable[[T], R], merge: Callable[[R, R], R]) -> R:
        """Reduce each partition on its worker first, so that it sends one result over the network."""
        return reduce(
            merge,
            self._cluster.iter_results(partial(_reduce_partition, function, merge), zip(self._partitions)),
        )

    def select(self, indices: Sequence[int]) -> Blocks[T]:
        if len(indices) == len(self):
            return self
        ranges = list(self._iter_partition_ranges())
        local_indices = [
            [index - start for index in indices if start <= index < end] for _, start, end in ranges
        ]
        partitions = [
            self._cluster.submit(partial(_select_blocks, selected), partition_range[0])
            for selected, partition_range in zip(local_indices, ranges, strict=True)
        ]
        return DaskBlocks(self._cluster, partitions, [len(selected) for selected in local_indices])


def _apply_to_item[T, R](item: T, function: Callable[[T], R]) -> R:
    return function(item)


def _map_partition[R](
    function: Callable[..., R], per_block: list[Sequence[Any]], blocks: list[Any]
) -> list[R]:
    return list(map(function, blocks, *per_block, strict=True))


def _reduce_partition[R](function: Callable[[Any], R], merge: Callable[[R, R], R], blocks: list[Any]) -> R:
    return reduce(merge, map(function, blocks))


def _select_blocks(indices: list[int], blocks: list[Any]) -> list[Any]:
    return [blocks[index] for index in indices]
