"""The run-time inputs of an expression: a batch of rows, its enclosing batches, and the parameters."""

import re
from collections.abc import Mapping, Sequence
from copy import copy
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.arrays import Ints
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import fold_name
from dmxlite.syntax.nodes import Variable

_SURROGATE = re.compile("[\ud800-\udfff]")


class Variables:
    """The values of @parameters, and the timestamp that Now() returns throughout the statement.

    The binder sets `affects_plan` when it embeds a value in the plan, which then cannot be cached. The
    executor stores the rows of subqueries, by ID, in `subquery_rows`.
    """

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = {fold_name(name).removeprefix("@"): value for name, value in values.items()}
        self.affects_plan = False
        self.subquery_rows: dict[int, RowBatch] = {}
        self.start_time = datetime.now(UTC).replace(microsecond=0)
        self.now = datetime.fromtimestamp(self.start_time.timestamp())

    def get(self, variable: Variable) -> Any:
        try:
            return self.values[variable.name.lower()]
        except KeyError:
            raise ProgrammingError(
                f"@{variable.name} has no value",
                variable.span,
                f"pass --param {variable.name}=VALUE, or in Python {{{variable.name!r}: value}}",
            ) from None

    def get_scalar(self, variable: Variable) -> Any:
        value = self.get(variable)
        if isinstance(value, str) and not value.isascii() and _SURROGATE.search(value):
            raise ProgrammingError(f"@{variable.name} holds text that is not valid Unicode", variable.span)
        if value is None or type(value) in (str, int, bool):
            return value
        if isinstance(value, np.generic):
            value = (value.astype("datetime64[us]") if isinstance(value, np.datetime64) else value).item()
        if value is None or (isinstance(value, float | Decimal | date) and value != value):
            return None
        if isinstance(value, date):
            return value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
        if isinstance(value, str | int | float | Decimal):
            if not isinstance(value, Decimal):
                return value
            is_large_integer = 2**53 <= abs(value) < 2**63 and value == int(value)
            return int(value) if is_large_integer else float(value)
        if str(value) == "<NA>":
            return None
        raise ProgrammingError(
            f"@{variable.name} holds a {type(value).__name__}, where one value is needed",
            variable.span,
            "pass text, a number, a date, a Boolean or None",
        )


class RowBatch:
    """`size` rows whose `columns` are keyed by schema index. Columns that nothing reads may be absent.

    Errors cite a row by `description` and number; `first_row` rows of the source precede this batch.
    """

    def __init__(
        self,
        columns: Sequence[pa.Array] | Mapping[int, pa.Array],
        size: int,
        description: str | None = None,
        first_row: int = 0,
    ) -> None:
        self.columns = columns
        self.size = size
        self.description = description
        self.first_row = first_row

    def get_column(self, index: int) -> pa.Array:
        return self.columns[index]

    def get_row_number(self, index: int) -> int:
        """Return the 1-based number in the source of the row at `index`."""
        return self.first_row + index + 1


class Scope:
    """A selection of the rows of `batch`: `row_indices`, or all rows if that is None.

    In a nested select, `outer` is the enclosing scope, with one row for each selected row.
    """

    __slots__ = ("batch", "outer", "row_indices", "size", "variables")

    def __init__(
        self,
        batch: RowBatch,
        variables: Variables,
        row_indices: Ints | None = None,
        outer: Scope | None = None,
    ) -> None:
        self.batch = batch
        self.variables = variables
        self.row_indices = row_indices
        self.outer = outer
        self.size = batch.size if row_indices is None else len(row_indices)

    def take(self, indices: Ints) -> Scope:
        """Return the rows at `indices`, which may repeat. No column is copied until it is read."""
        outer = None if self.outer is None else self.outer.take(indices)
        row_indices = indices if self.row_indices is None else self.row_indices[indices]
        return Scope(self.batch, self.variables, row_indices, outer)

    def align(self, values: Any) -> Any:
        """Return the selected rows of an Arrow or numpy array that spans the whole batch."""
        if self.row_indices is None:
            return values
        return values[self.row_indices] if isinstance(values, np.ndarray) else values.take(self.row_indices)

    def get_column(self, index: int) -> pa.Array:
        return self.align(self.batch.get_column(index))

    def get_ancestor(self, depth: int) -> Scope:
        """Return the scope `depth` levels outward; 0 is this scope."""
        if not depth:
            return self
        assert self.outer is not None
        return self.outer.get_ancestor(depth - 1)

    def in_time_zone(self, time_zone: str) -> Scope:
        """Return this scope with Now() as the local time of `time_zone`."""
        variables = copy(self.variables)
        now = pa.scalar(variables.start_time, pa.timestamp("us", time_zone))
        variables.now = pc.local_timestamp(now).as_py()
        return Scope(self.batch, variables, self.row_indices, self.outer)

    def get_row_number(self, index: int) -> int:
        return self.batch.get_row_number(index if self.row_indices is None else int(self.row_indices[index]))

    def describe_row(self, index: int) -> str | None:
        """Return a label for the outermost row at `index`; None in a statement without FROM."""
        if self.outer is not None:
            return self.outer.describe_row(index)
        return self.batch.description and f"row {self.get_row_number(index):,} of {self.batch.description}"


_SINGLE_ROW = RowBatch((), 1)


def create_constant_scope(variables: Variables) -> Scope:
    """Return a scope of one row and no column."""
    return Scope(_SINGLE_ROW, variables)
