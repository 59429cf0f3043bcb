"""An embeddable engine and shell for DMX, the data mining language of SQL Server Analysis Services."""

from typing import Any

from dmxlite.common.access import AccessPolicy
from dmxlite.common.diagnostics import Progress
from dmxlite.common.display import Page
from dmxlite.common.errors import (
    AccessDeniedError,
    DatabaseError,
    DataError,
    Error,
    InterfaceError,
    NotSupportedError,
    OperationalError,
    ParseError,
    ProgrammingError,
)
from dmxlite.connection import Connection, connect
from dmxlite.dbapi import (
    BINARY,
    DATETIME,
    NUMBER,
    ROWID,
    STRING,
    Binary,
    Cursor,
    Date,
    DateFromTicks,
    IntegrityError,
    InternalError,
    Time,
    TimeFromTicks,
    Timestamp,
    TimestampFromTicks,
    Warning,
    apilevel,
    paramstyle,
    threadsafety,
)  # fmt: skip
from dmxlite.result import Result, Stream
from dmxlite.syntax import parse
from dmxlite.version import VERSION as __version__
lazy from dmxlite.notebook import DmxMagic

__all__ = [
    "BINARY", "DATETIME", "NUMBER", "ROWID", "STRING", "AccessDeniedError", "AccessPolicy",
    "Binary", "Connection", "Cursor", "DataError",
    "DatabaseError", "Date", "DateFromTicks", "Error", "IntegrityError", "InterfaceError", "InternalError",
    "NotSupportedError", "OperationalError", "Page", "ParseError", "ProgrammingError", "Progress", "Result",
    "Stream", "Time", "TimeFromTicks", "Timestamp", "TimestampFromTicks", "Warning", "__version__",
    "apilevel", "connect", "paramstyle", "parse", "threadsafety",
]  # fmt: skip


def load_ipython_extension(ipython: Any) -> None:
    """`%load_ext dmxlite` adds the magics `%dmx` and `%%dmx`."""
    ipython.register_magic_function(DmxMagic(ipython.user_ns).run, "line_cell", "dmx")
