"""Makes a driver's blocking calls interruptible, and converts its exceptions."""

import re
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress

from dmxlite.common.cancellation import check_cancellation
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import Error, NotSupportedError, OperationalError
from dmxlite.io.databases.driver import Driver
from dmxlite.io.databases.url import DatabaseUrl
lazy from dmxlite.io.databases.mysql import MySqlDriver
lazy from dmxlite.io.databases.postgresql import PostgresDriver
lazy from dmxlite.io.databases.sql_server import SqlServerDriver

_POLL_SECONDS = 0.2  # on Windows, a wait without a timeout blocks Ctrl-C
_TLS_ERROR = re.compile(r"(?i)\b(ssl|tls)\b|certificate|encryption")


def create_driver(url: DatabaseUrl, diagnostics: Diagnostics) -> Driver:
    match url.scheme:
        case "postgresql":
            return PostgresDriver(url)
        case "mysql":
            return MySqlDriver(url, diagnostics)
        case _:
            return SqlServerDriver(url)


class Session:
    """An open connection. A call that fails or is interrupted closes it."""

    def __init__(self, url: DatabaseUrl, diagnostics: Diagnostics) -> None:
        self.driver = create_driver(url, diagnostics)
        self._url = url
        self._lock = threading.Lock()
        self._is_interrupted = False
        self.call(self.driver.connect, "connection")

    def call[T](self, function: Callable[[], T], operation: str = "query") -> T:
        """Run `function` on a daemon thread, since native clients block signal handlers."""
        future: Future[T] = Future()

        def run() -> None:
            try:
                with self._lock:
                    future.set_result(function())
            except Exception as error:
                converted = self._convert_error(error, operation)
                self._disconnect()
                future.set_exception(converted)

        try:
            threading.Thread(target=run, daemon=True).start()
            while not future.done():
                check_cancellation()
                wait([future], _POLL_SECONDS)
        except BaseException:
            self._is_interrupted = True
            canceller = threading.Thread(target=self._abort, daemon=True)
            canceller.start()
            canceller.join(1)  # lets the request reach the server before the process exits
            raise
        return future.result()

    def close(self) -> None:
        if not self._is_interrupted:  # `_abort` disconnects then, and may wait on an unresponsive server
            self._disconnect()

    def _disconnect(self) -> None:
        # The server rolls back when a connection breaks, so a failure here loses nothing.
        with self._lock, suppress(Exception):
            self.driver.close()

    def _abort(self) -> None:
        with suppress(Exception):  # the call may have ended, or may still be connecting
            self.driver.cancel()
        self._disconnect()

    def _convert_error(self, error: Exception, operation: str) -> Error:
        """Return an error without secrets. It has no `__cause__`, whose text could hold one."""
        if isinstance(error, Error):
            return error
        if isinstance(error, ImportError):
            return NotSupportedError(
                f"the driver for {self._url.scheme}:// cannot be loaded: {error}",
                hint='install the extra: pip install "dmxlite[databases]"',
            )
        message = self._url.mask_secrets(self.driver.format_error(error))
        is_tls_error = operation == "connection" and _TLS_ERROR.search(message)
        return OperationalError(
            f"the database {operation} failed: {message}", hint=self.driver.tls_hint if is_tls_error else None
        )
