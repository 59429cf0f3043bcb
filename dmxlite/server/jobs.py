"""Computes a response on worker threads, streams it, and cancels it on timeout, disconnection or shutdown."""

import asyncio
import time
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from dmxlite import Error
from dmxlite.common.cancellation import CancellationToken, CancelledError, check_cancellation
from dmxlite.server.errors import RequestError, log_internal_error
from dmxlite.server.sessions import Session, SessionRegistry
from dmxlite.server.settings import (
    BODY_TIMEOUT_SECONDS,
    MAX_BODY_BYTES,
    MAX_RUNNING_STATEMENTS,
    SHUTDOWN_GRACE_SECONDS,
    Settings,
)

_BUFFER_BYTES = 2**20  # an error within this much output still gets an error status
_POLL_SECONDS = 0.1

type Chunks = Generator[bytes]


class Service:
    """The state that all requests share."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.sessions = SessionRegistry(settings)
        self.workers = ThreadPoolExecutor(MAX_RUNNING_STATEMENTS, "dmxlite-request")
        self.shutdown_deadline = float("inf")

    def begin_shutdown(self) -> None:
        self.shutdown_deadline = time.monotonic() + SHUTDOWN_GRACE_SECONDS

    def close(self) -> None:
        self.workers.shutdown()
        self.sessions.close()


class ResponseFormat(NamedTuple):
    """`format_trailer` reports an error that follows output which was already sent.

    Unless `has_error_trailer`, clients would not notice it, so the connection is then aborted too.
    """

    headers: Mapping[str, str]
    create_error_response: Callable[[Error], Response]
    format_trailer: Callable[[Error], bytes]
    has_error_trailer: bool = False


class _Buffer(NamedTuple):
    body: bytes
    is_last: bool
    error: Error | None = None


class Job(Response):
    """A response whose body is `chunks`. No thread is held while the client receives a part of it."""

    def __init__(
        self, service: Service, session: Session, chunks: Chunks, format: ResponseFormat, timeout: float = 0
    ) -> None:
        """A positive `timeout`, in seconds, lowers the server's limit."""
        limit = service.settings.statement_timeout
        self._service, self._session, self._chunks, self._format = service, session, chunks, format
        self._timeout = min(timeout, limit) if timeout > 0 else limit
        self._deadline = time.monotonic() + self._timeout
        self._token = CancellationToken()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        with self._session.track_request(self._token):
            buffer = await self._compute_buffer(request)
            if buffer.error is not None:
                await self._format.create_error_response(buffer.error)(scope, receive, send)
            elif buffer.is_last:
                await Response(buffer.body, headers=self._format.headers)(scope, receive, send)
            else:
                try:
                    with suppress(TimeoutError):  # the client has stopped reading
                        await self._stream_buffers(buffer, request, send)
                finally:
                    await asyncio.to_thread(self._chunks.close)

    async def _stream_buffers(self, buffer: _Buffer, request: Request, send: Send) -> None:
        async def send_body(body: bytes, more_body: bool) -> None:
            async with asyncio.timeout(max(self._deadline - time.monotonic(), 1)):
                await send({"type": "http.response.body", "body": body, "more_body": more_body})

        headers = [(name.lower().encode(), value.encode()) for name, value in self._format.headers.items()]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        while not buffer.is_last:
            await send_body(buffer.body, True)
            await self._cancel_if_due(request)
            buffer = await self._compute_buffer(request)
        if buffer.error is None:
            await send_body(buffer.body, False)
        else:
            trailer = self._format.format_trailer(buffer.error)
            await send_body(buffer.body + trailer, not self._format.has_error_trailer)

    async def _compute_buffer(self, request: Request) -> _Buffer:
        future = asyncio.get_running_loop().run_in_executor(self._service.workers, self._read_buffer)
        try:
            while not (await asyncio.wait([future], timeout=_POLL_SECONDS))[0]:
                await self._cancel_if_due(request)
        except asyncio.CancelledError:
            self._token.cancel("the server is shutting down")
            raise
        return future.result()

    async def _cancel_if_due(self, request: Request) -> None:
        if self._token.reason is not None:
            self._token.cancel(self._token.reason)
        elif time.monotonic() > self._deadline:
            self._token.cancel(f"the statement exceeded its timeout of {self._timeout:g} s")
        elif time.monotonic() > self._service.shutdown_deadline:
            self._token.cancel("the server is shutting down")
        elif await request.is_disconnected():
            self._token.cancel("the client disconnected")

    def _read_buffer(self) -> _Buffer:
        """Run on a worker thread. A statement that commits despite a cancellation is reported as done."""
        body = bytearray()
        try:
            with self._token.activate():
                check_cancellation()
                for chunk in self._chunks:
                    body += chunk
                    if len(body) >= _BUFFER_BYTES:
                        return _Buffer(bytes(body), False)
        except (Exception, CancelledError) as error:
            return _Buffer(bytes(body), True, self._translate_error(error))
        return _Buffer(bytes(body), True)

    def _translate_error(self, error: BaseException) -> Error:
        if self._token.reason is not None:  # an interrupted library raises errors of its own
            return RequestError(self._token.reason, status_code=408)
        return error if isinstance(error, Error) else log_internal_error(error)


async def read_body(request: Request) -> bytes:
    too_large = f"the request body exceeds the limit of {MAX_BODY_BYTES:,} bytes"
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise RequestError(too_large, status_code=413)
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_TIMEOUT_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise RequestError(too_large, status_code=413)
    except TimeoutError:
        message = f"the request body did not arrive within {BODY_TIMEOUT_SECONDS} s"
        raise RequestError(message, status_code=408) from None
    return bytes(body)
