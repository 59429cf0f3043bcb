"""The shared thread pool. numpy and Arrow release the GIL, so threads run in parallel.

One exception matters: `a @ b` holds the GIL when its result is small, however large its operands. Passes that
reduce many cases to a few numbers use `np.dot`, which always releases it.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from itertools import chain, islice
from typing import Any

lazy from threadpoolctl import ThreadpoolController

from dmxlite.common.cancellation import check_cancellation

_THREAD_NAME = "dmxlite-worker"


def get_thread_count() -> int:
    """Return DMXLITE_THREADS, or else the number of cores available to this process."""
    configured = os.environ.get("DMXLITE_THREADS", "")
    if configured.isdecimal() and int(configured):
        return int(configured)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _get_pool(thread_count: int, process_id: int) -> ThreadPoolExecutor:
    """Return the pool, cached by `process_id` because threads do not survive a fork."""
    return ThreadPoolExecutor(thread_count, _THREAD_NAME)


class _BlasLimit:
    """A reference-counted context that limits BLAS to one thread.

    BLAS threads would compete with the pool for cores, and rounding would depend on their number.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reference_count = 0
        self._controller: Any = None
        self._limit: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._reference_count:
                self._controller = self._controller or ThreadpoolController()
                self._limit = self._controller.limit(limits=1, user_api="blas")
            self._reference_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._reference_count -= 1
                if not self._reference_count:
                    self._limit.restore_original_limits()


single_threaded_blas = _BlasLimit()


def map_in_order[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield `function(item)` in order, computed on the pool with bounded read-ahead.

    A single item, or a call from a pool thread, runs in the calling thread. Pool threads inherit the
    caller's context variables: its access permissions and its cancellation token.
    """
    items = iter(items)
    first_items = list(islice(items, 2))
    if (
        len(first_items) < 2
        or get_thread_count() == 1
        or threading.current_thread().name.startswith(_THREAD_NAME)
    ):
        for item in chain(first_items, items):
            check_cancellation()
            yield function(item)
        return
    thread_count = get_thread_count()
    pool = _get_pool(thread_count, os.getpid())
    pending: deque[Future[R]] = deque()
    try:
        with single_threaded_blas():
            for item in chain(first_items, items):
                check_cancellation()
                pending.append(pool.submit(copy_context().run, function, item))
                if len(pending) > 2 * thread_count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
