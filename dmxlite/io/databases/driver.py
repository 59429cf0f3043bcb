"""The protocol that each database module implements."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import pyarrow as pa

CONNECT_TIMEOUT_SECONDS = 15
# Field metadata of a text column that holds decimal numbers with no fixed precision.
NUMERIC_TEXT = frozendict({b"dmxlite.type": b"numeric"})


class Driver(Protocol):
    """One connection, for one query or one write. The constructor does no I/O.

    Calls may come from different threads, but only `cancel` overlaps another call.
    """

    connection: Any
    """The client library's connection, once `connect` has returned. Table sinks write through it."""

    supports_projection: bool
    """Whether `iter_batches` accepts a subset of the columns."""

    tls_hint: str
    """The URL options that resolve a failed TLS handshake."""

    def connect(self) -> None:
        """Log in, with a single attempt."""

    def open_query(self, sql: str) -> pa.Schema:
        """Start `sql` such that it cannot modify the database, and return the schema of its result."""

    def iter_batches(self, column_indices: Sequence[int]) -> Iterator[pa.RecordBatch]:
        """Stream the result. Called at most once; column names in the batches are arbitrary."""

    def cancel(self) -> None:
        """Abort the call that blocks another thread."""

    def close(self) -> None:
        """Roll back and disconnect without fetching the remaining rows. Valid in any state."""

    def format_error(self, error: Exception) -> str:
        """Return the message of an exception from the client library."""
