"""Sessions: the isolation of each client's SESSION objects, and their expiry."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from secrets import token_hex
from typing import Any

from dmxlite import Connection, Stream, parse
from dmxlite.common.cancellation import CancellationToken, check_cancellation
from dmxlite.executor.run import changes_catalog
from dmxlite.planner.cache import MAX_CACHED_PLANS, MAX_CACHED_SCRIPT_LENGTH
from dmxlite.server.errors import RequestError
from dmxlite.server.settings import MAX_SESSIONS, Settings

# A repeated text gives the same syntax tree, and so reuses its plan.
_parse_cached = lru_cache(maxsize=MAX_CACHED_PLANS)(parse)


class Session:
    """Reads through the shared connection until its first change, and then through its own.

    So clients that only query share one copy of each model and plan. `run_script` and `connection` are for
    worker threads; the other members are for the event loop.
    """

    def __init__(self, shared_connection: Connection, settings: Settings, *, is_temporary: bool) -> None:
        self.connection = self._shared_connection = shared_connection
        self._settings = settings
        self._connection_lock = threading.Lock()
        self._tokens: set[CancellationToken] = set()
        self._is_ended = is_temporary
        self._last_request_time = time.monotonic()

    def run_script(self, text: str, parameters: Mapping[str, Any], *, schema_only: bool = False) -> Stream:
        """Run `text`, and return the unread rows of its last statement with the notices of all.

        With `schema_only`, statements that change the catalog are skipped.
        """
        statements = _parse_cached(text) if len(text) <= MAX_CACHED_SCRIPT_LENGTH else parse(text)
        stream = Stream(None, [])
        for statement in statements:
            for _ in stream.batches():  # an earlier statement's error must stop the script
                check_cancellation()
            if changes_catalog(statement):
                if schema_only:
                    return Stream(None, [])
                self._open_private_connection()
            check_cancellation()
            earlier_notices, stream = stream.notices, self.connection.stream(statement, parameters)
            stream.notices[:0] = earlier_notices
        return stream

    def _open_private_connection(self) -> None:
        with self._connection_lock:
            if self.connection is self._shared_connection:
                self.connection = self._settings.open_connection()

    @contextmanager
    def track_request(self, token: CancellationToken) -> Iterator[None]:
        self._tokens.add(token)
        try:
            yield
        finally:
            self._tokens.remove(token)
            self._last_request_time = time.monotonic()
            self._close_if_unused()

    def is_expired(self) -> bool:
        idle_seconds = time.monotonic() - self._last_request_time
        return not self._tokens and idle_seconds > self._settings.session_timeout

    def cancel_requests(self) -> None:
        for token in self._tokens:
            token.cancel("the statement was cancelled")

    def end(self) -> None:
        """Drop the SESSION objects once the running requests have finished."""
        self._is_ended = True
        self._close_if_unused()

    def _close_if_unused(self) -> None:
        if self._is_ended and not self._tokens and self.connection is not self._shared_connection:
            self.connection.close()


class SessionRegistry:
    """The open sessions by ID. Only the event loop uses it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._shared_connection = settings.open_connection()
        self._sessions: dict[str, Session] = {}

    def create_temporary_session(self) -> Session:
        """Return a session that ends with its first request."""
        return Session(self._shared_connection, self._settings, is_temporary=True)

    def begin_session(self) -> str:
        self.end_expired_sessions()
        if len(self._sessions) >= MAX_SESSIONS:
            hint = "close connections that are no longer used"
            raise RequestError(f"the server has reached its limit of {MAX_SESSIONS:,} sessions", hint)
        session_id = token_hex(16)
        self._sessions[session_id] = Session(self._shared_connection, self._settings, is_temporary=False)
        return session_id

    def get_session(self, session_id: str) -> Session:
        session = self._sessions.get(session_id)
        if session is None or session.is_expired():
            raise RequestError("the session does not exist or has expired", "open the connection again")
        return session

    def end_session(self, session_id: str) -> None:
        if session := self._sessions.pop(session_id, None):
            session.end()

    def end_expired_sessions(self) -> None:
        for session_id in [key for key, session in self._sessions.items() if session.is_expired()]:
            self.end_session(session_id)

    def close(self) -> None:
        for session_id in list(self._sessions):
            self.end_session(session_id)
        self._shared_connection.close()
