"""Computes window functions in DuckDB, which sees only comparison keys, numbers and row indices."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
lazy import duckdb

from dmxlite.common.arrays import Ints, to_mask, to_numpy
from dmxlite.common.errors import DataError, attach_span
from dmxlite.expressions.evaluate import compute_integer, unify_types
from dmxlite.expressions.grouping import evaluate_fraction, to_summable
from dmxlite.expressions.ordering import compute_group_ids, compute_sort_order, to_sort_columns
from dmxlite.expressions.rows import Rows
from dmxlite.expressions.scope import Variables
from dmxlite.expressions.windows import WINDOW_FUNCTIONS, WindowCall, Windowing
from dmxlite.runtime.thread_pool import get_thread_count
from dmxlite.syntax import nodes as n
lazy from dmxlite.io.readers.duckdb_connection import connect, translate_duckdb_error

_DUCKDB_STATISTICS = frozendict(
    avg="avg", stdev="stddev_samp", var="var_samp", median="quantile_cont", quantile="quantile_cont"
)
# Their results depend on the order of tied rows, which is the input's.
_POSITIONAL_FUNCTIONS = ("row_number", "ntile", "lag", "lead")
_MAX_ROW_COUNT = 2**40  # beyond any rowset, and too small to overflow when added to a row index


class _Translation(NamedTuple):
    """A DuckDB call without OVER, the type of its result, and the conversion of that to the final column."""

    sql: str
    type: pa.DataType = pa.int64()
    finish: Callable[[pa.Array], pa.Array] = lambda values: values


def compute_windows(windowing: Windowing, rows: Rows, variables: Variables, parent_count: int = 1) -> Rows:
    """Return `rows`, the values of `windowing.inputs`, with a column appended per call."""
    query = _WindowQuery(rows, variables, parent_count)
    translations, select_list = [], []
    for call in windowing.calls:
        with attach_span(call.syntax.span):
            translations.append(query.translate_function(call))
            select_list.append(f"{translations[-1].sql} OVER ({query.translate_window(call)})")
    with attach_span(windowing.calls[0].syntax.span):
        results = query.execute(select_list, [translation.type for translation in translations])
        columns = [item.finish(values) for item, values in zip(translations, results, strict=True)]
    return Rows([*rows.columns, *columns], rows.parent_indices)


class _WindowQuery:
    """Collects the columns that DuckDB reads. No text of the statement reaches the generated SQL."""

    def __init__(self, rows: Rows, variables: Variables, parent_count: int) -> None:
        self._rows = rows
        self._variables = variables
        self._columns = {"row_index": pa.array(np.arange(rows.size))}
        self._parent_keys = list(map(self._add_column, rows.get_parent_key(parent_count)))
        self._partition_keys: dict[int, str] = {}
        self._sort_keys: dict[int, list[str]] = {}
        self._adds_doubles = False

    def translate_window(self, call: WindowCall) -> str:
        partition_keys = [*self._parent_keys, *map(self._get_partition_key, call.partition_by)]
        sort_keys = [
            f"{name} {'DESC' if descending else 'ASC'}"
            for index, descending in call.order_by
            for name in self._get_sort_keys(index)
        ]
        name, frame = call.syntax.name.key, call.syntax.frame
        if name in _POSITIONAL_FUNCTIONS or (frame and frame.unit == "ROWS"):
            sort_keys.append("row_index")
        clauses = [f"PARTITION BY {', '.join(partition_keys)}"] if partition_keys else []
        clauses += [f"ORDER BY {', '.join(sort_keys)}"] if sort_keys else []
        if frame:
            start, end = (self._translate_bound(call, *item) for item in enumerate((frame.start, frame.end)))
            clauses.append(f"{frame.unit} BETWEEN {start} AND {end}")
        return " ".join(clauses)

    def translate_function(self, call: WindowCall) -> _Translation:
        name = call.syntax.name.key
        if call.argument is None:
            bucket_count = self._compute_row_count(call, "the bucket count of NTILE", 1)
            is_fraction = name in ("percent_rank", "cume_dist")
            return _Translation(
                f"{name}({bucket_count if name == 'ntile' else ''})",
                pa.float64() if is_fraction else pa.int64(),
            )
        values, category = self._rows.columns[call.argument], WINDOW_FUNCTIONS[name].category
        if category == "offset":
            sql = f"{name}(row_index, {self._compute_row_count(call, f'the offset of {name.upper()}', 0)})"
            defaults = None if call.default is None else self._rows.columns[call.default]
            return _Translation(sql, finish=lambda indices: _take_or_default(values, indices, defaults))
        if category == "frame value":
            # A frame can end in a group of tied rows, whose order in DuckDB is arbitrary.
            order = compute_sort_order(
                [(self._rows.columns[index], descending) for index, descending in call.order_by], len(values)
            )
            return self._translate_extreme("min" if name == "first_value" else "max", values, order, None)
        if name in ("min", "max"):
            order = compute_sort_order([(values, False)], len(values))
            return self._translate_extreme(name, values, order, values.is_null())
        return self._translate_aggregate(call, values)

    def execute(self, select_list: list[str], types: list[pa.DataType]) -> list[pa.Array]:
        """Return the results of `select_list` in the order of the input rows."""
        if not self._rows.size:
            return [pa.nulls(0, type) for type in types]
        results = ", ".join(
            f"CAST({sql} AS {'BIGINT' if type == pa.int64() else 'DOUBLE'}) AS result_{index}"
            for index, (sql, type) in enumerate(zip(select_list, types, strict=True))
        )
        with connect() as database:
            if not self._adds_doubles:  # threads would change the order of additions, and so the rounding
                database.execute(f"SET threads = {get_thread_count()}")
            database.register("input", pa.table(self._columns))
            try:
                table = database.sql(f"SELECT row_index, {results} FROM input").to_arrow_table()
            except duckdb.ConversionException:
                raise DataError("a sum is too large for a LONG", hint="multiply the values by 1.0") from None
            except duckdb.Error as error:
                raise translate_duckdb_error(error) from None
        positions = _invert_permutation(table.column(0).to_numpy())
        return [column.combine_chunks().take(positions) for column in table.columns[1:]]

    def _translate_extreme(
        self, name: str, values: pa.Array, order: Ints, is_skipped: pa.Array | None
    ) -> _Translation:
        """Select the value of the frame's first (min) or last (max) row in `order`."""
        ranks = pa.array(_invert_permutation(order), mask=None if is_skipped is None else to_mask(is_skipped))
        return _Translation(
            f"{name}({self._add_column(ranks)})",
            finish=lambda result: values.take(pa.array(order).take(result)),
        )

    def _translate_aggregate(self, call: WindowCall, values: pa.Array) -> _Translation:
        name, quantifier = call.syntax.name.key, "DISTINCT " * call.syntax.distinct
        if name == "count":
            codes = compute_group_ids([values], len(values)) if quantifier else np.zeros(len(values), np.int8)
            column = self._add_column(pa.array(codes, mask=to_mask(values.is_null())))
            return _Translation(f"count({quantifier}{column})")
        values = to_summable(values, keep_integers=name == "sum", subject=f"{name.upper()} needs")
        self._adds_doubles |= values.type == pa.float64()
        arguments = quantifier + self._add_column(values)
        if name in ("median", "quantile"):
            arguments += f", {evaluate_fraction(call.constant, self._variables)!r}::DOUBLE"
        return _Translation(f"{_DUCKDB_STATISTICS.get(name, name)}({arguments})", values.type)

    def _translate_bound(self, call: WindowCall, index: int, bound: n.FrameBound) -> str:
        if bound.direction == "CURRENT":
            return "CURRENT ROW"
        if (expression := call.frame_row_counts[index]) is None:
            return f"UNBOUNDED {bound.direction}"
        row_count = compute_integer(expression, self._variables, bound.direction)
        return f"{min(row_count, _MAX_ROW_COUNT)} {bound.direction}"

    def _compute_row_count(self, call: WindowCall, parameter_name: str, min_value: int) -> int:
        if call.constant is None:
            return 1
        return min(compute_integer(call.constant, self._variables, parameter_name, min_value), _MAX_ROW_COUNT)

    def _get_partition_key(self, index: int) -> str:
        if index not in self._partition_keys:
            group_ids = compute_group_ids([self._rows.columns[index]], self._rows.size)
            self._partition_keys[index] = self._add_column(pa.array(group_ids.astype(np.int32)))
        return self._partition_keys[index]

    def _get_sort_keys(self, index: int) -> list[str]:
        if index not in self._sort_keys:
            self._sort_keys[index] = list(map(self._add_column, to_sort_columns(self._rows.columns[index])))
        return self._sort_keys[index]

    def _add_column(self, values: pa.Array) -> str:
        name = f"column_{len(self._columns)}"
        self._columns[name] = values.view(pa.int64()) if pa.types.is_timestamp(values.type) else values
        return name


def _invert_permutation(permutation: Ints) -> Ints:
    inverse = np.empty(len(permutation), np.int64)
    inverse[permutation] = np.arange(len(permutation))
    return inverse


def _take_or_default(values: pa.Array, indices: pa.Array, defaults: pa.Array | None) -> pa.Array:
    """Return `values` at `indices`, or the same row of `defaults` where an index is NULL."""
    if defaults is None:
        return values.take(indices)
    default_indices = np.arange(len(values), 2 * len(values))
    merged_indices = np.where(to_mask(indices.is_null()), default_indices, to_numpy(indices.fill_null(0)))
    return pa.concat_arrays(unify_types([values, defaults])).take(merged_indices)
