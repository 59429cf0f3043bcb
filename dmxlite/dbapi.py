"""The PEP 249 module globals, type objects and cursor."""

import datetime
from collections.abc import Iterable, Mapping
from typing import Any, Protocol, Self

from dmxlite.common.columns import DataType
from dmxlite.common.errors import DatabaseError, InterfaceError
from dmxlite.result import Description, Result

apilevel = "2.0"
threadsafety = 2  # threads may share a connection, but not a cursor
paramstyle = "named"  # DMX writes @name


class Warning(Exception):
    """Never raised: a statement's warnings are in its result's `notices`."""


class IntegrityError(DatabaseError):
    """Never raised: a catalog has no constraints between rows."""


class InternalError(DatabaseError):
    """Never raised: a fault in dmxlite itself keeps its own exception."""


class _TypeObject:
    """Compares equal to each of its type codes."""

    def __init__(self, *codes: DataType) -> None:
        self._codes = codes

    def __eq__(self, other: object) -> bool:
        return other is self or other in self._codes

    def __hash__(self) -> int:
        return hash(self._codes)


STRING, DATETIME = _TypeObject(DataType.TEXT), _TypeObject(DataType.DATE)
NUMBER = _TypeObject(DataType.LONG, DataType.DOUBLE, DataType.BOOLEAN)
BINARY, ROWID = _TypeObject(), _TypeObject()

Date, Time, Timestamp, Binary = datetime.date, datetime.time, datetime.datetime, bytes
DateFromTicks, TimestampFromTicks = Date.fromtimestamp, Timestamp.fromtimestamp


def TimeFromTicks(ticks: float) -> datetime.time:
    """The local time of day at `ticks` seconds after the epoch."""
    return TimestampFromTicks(ticks).time()


class _Connection(Protocol):
    """The methods of `dmxlite.Connection` that a cursor calls."""

    def execute(self, text: str, parameters: Mapping[str, Any] | None = None) -> Result: ...

    def executemany(self, text: str, parameter_sets: Iterable[Mapping[str, Any]]) -> Result: ...


class Cursor[C: _Connection = Any]:
    """For tools that expect one. `Connection.execute` returns rows without it."""

    lastrowid = None

    def __init__(self, connection: C) -> None:
        self.connection = connection
        self.arraysize = 1
        self._result: Result | None = Result()

    @property
    def result(self) -> Result:
        """What the last statement returned, with its notices and its conversions to frames."""
        if self._result is None:
            raise InterfaceError("the cursor is closed")
        return self._result

    @property
    def description(self) -> Description | None:
        """Each column's name and DMX type, or None after a statement that returns no rows."""
        return self.result.description

    @property
    def rowcount(self) -> int:
        """The number of rows, or -1 after a statement that returns none."""
        return self.result.rowcount

    def execute(self, text: str, parameters: Mapping[str, Any] | None = None) -> Self:
        """See `Connection.execute`."""
        self._clear_result()
        self._result = self.connection.execute(text, parameters)
        return self

    def executemany(self, text: str, parameter_sets: Iterable[Mapping[str, Any]]) -> Self:
        """See `Connection.executemany`."""
        self._clear_result()
        self._result = self.connection.executemany(text, parameter_sets)
        return self

    def executescript(self, text: str) -> Self:
        """The same as `execute`, which takes scripts too."""
        return self.execute(text)

    def fetchone(self) -> tuple[Any, ...] | None:
        """The next row, or None after the last."""
        return self.result.fetchone()

    def fetchmany(self, size: int | None = None) -> list[tuple[Any, ...]]:
        """The next `size` rows, or `arraysize` of them."""
        return self.result.fetchmany(self.arraysize if size is None else size)

    def fetchall(self) -> list[tuple[Any, ...]]:
        """The rows not yet fetched."""
        return self.result.fetchall()

    def setinputsizes(self, sizes: object) -> None:
        """Does nothing, as PEP 249 allows."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """Does nothing, as PEP 249 allows."""

    def close(self) -> None:
        """Release the rows."""
        self._result = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> tuple[Any, ...]:
        return next(self.result)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _clear_result(self) -> None:
        """Discard the previous rows, so that they cannot be fetched after a failed statement."""
        self.result.close()
        self._result = Result()
