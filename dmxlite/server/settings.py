"""The server's configuration and limits."""

from collections.abc import Callable
from dataclasses import dataclass, field

from dmxlite import Connection

MAX_BODY_BYTES = 16 * 2**20
MAX_XML_DEPTH = 32
MAX_SESSIONS = 1_000
MAX_RUNNING_STATEMENTS = 32
BODY_TIMEOUT_SECONDS = 60
SHUTDOWN_GRACE_SECONDS = 5
DEFAULT_STATEMENT_TIMEOUT_SECONDS = 300
DEFAULT_SESSION_TIMEOUT_SECONDS = 1_800


@dataclass(frozen=True)
class Settings:
    """`open_connection` returns a new connection to the catalog, with its access policy and sources."""

    open_connection: Callable[[], Connection]
    password: str = field(repr=False)
    statement_timeout: float = DEFAULT_STATEMENT_TIMEOUT_SECONDS
    session_timeout: float = DEFAULT_SESSION_TIMEOUT_SECONDS
