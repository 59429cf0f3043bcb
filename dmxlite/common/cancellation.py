"""Cooperative cancellation of a statement from another thread."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any


class CancelledError(BaseException):
    """Like KeyboardInterrupt, it passes every handler that recovers from an Error."""


class CancellationToken:
    """Stops the statements that run inside `activate`, at their next batch, block or progress report."""

    def __init__(self) -> None:
        self.reason: str | None = None
        self._lock = threading.Lock()
        self._callbacks: list[Callable[[], object]] = []

    def activate(self) -> AbstractContextManager[Any]:
        return _current_token.set(self)

    def cancel(self, reason: str) -> None:
        """Call this again until the statement ends: a library ignores an interrupt between its queries."""
        with self._lock:
            self.reason = self.reason or reason
            for callback in self._callbacks:
                callback()

    @contextmanager
    def register_callback(self, callback: Callable[[], object]) -> Iterator[None]:
        with self._lock:
            self._callbacks.append(callback)
        try:
            yield
        finally:
            with self._lock:
                self._callbacks.remove(callback)


_current_token: ContextVar[CancellationToken | None] = ContextVar("cancellation_token", default=None)


def check_cancellation() -> None:
    if (token := _current_token.get()) is not None and token.reason is not None:
        raise CancelledError


@contextmanager
def interrupt_on_cancel(interrupt: Callable[[], object]) -> Iterator[None]:
    """Have a cancellation call `interrupt`, from its own thread, to end a blocking call into a library."""
    if (token := _current_token.get()) is None:
        yield
    else:
        with token.register_callback(interrupt):
            yield
