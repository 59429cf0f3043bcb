"""Infers the kind of model that a one-line CREATE with USING AUTO asks for."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.algorithms.base import Algorithm
from dmxlite.common.arrays import is_table
from dmxlite.common.columns import ContentType, DataType
from dmxlite.common.conversions import get_data_type
from dmxlite.executor.commands.column_profiles import read_typed_table
from dmxlite.io.source import RowsetSource, Source
from dmxlite.planner.commands.auto_candidates import count_content_types, list_task_algorithms

_MIN_SERIES_LENGTH = 8
_MIN_FILLED_RATIO = 0.75  # of the grid of times by series
_STEP_TOLERANCE = 1.15  # a month is 28 to 31 days


def infer_task(source: Source, table: pa.Table, targets: Sequence[int]) -> tuple[Algorithm, pa.Table]:
    """Return the most general algorithm for the task, and `table` with any time column parsed."""
    if (series := _parse_time_series(source, table, targets)) is not None:
        return list_task_algorithms(frozenset({ContentType.KEY_TIME}))[0], series
    has_table_target = any(is_table(table.schema.types[index]) for index in targets)
    algorithms = list_task_algorithms(has_target=bool(targets), has_table_target=has_table_target)
    return max(algorithms, key=count_content_types), table


def _parse_time_series(source: Source, table: pa.Table, targets: Sequence[int]) -> pa.Table | None:
    """Return `table` if it holds only numeric targets, one regular date column and text series keys."""
    types = list(map(get_data_type, table.schema.types))
    others = [index for index in range(table.num_columns) if index not in targets]
    if (
        not targets
        or any(types[index] not in (DataType.LONG, DataType.DOUBLE) for index in targets)
        or any(types[index] not in (DataType.DATE, DataType.TEXT) for index in others)
    ):
        return None
    if DataType.DATE not in types and not isinstance(source, RowsetSource):  # which is read only once
        table = read_typed_table(source, needs_time=True)
    times = [index for index in others if get_data_type(table.schema.types[index]) is DataType.DATE]
    if len(times) != 1:
        return None
    instants = pc.unique(table.column(times[0]).drop_null()).to_numpy(zero_copy_only=False)
    if len(instants) < _MIN_SERIES_LENGTH:
        return None
    steps = np.diff(np.sort(instants)) / np.timedelta64(1, "s")
    row_count, series_count = (
        _count_distinct_rows(table, indices) for indices in (others, sorted({*others} - {*times}))
    )
    is_regular = np.median(steps) <= _STEP_TOLERANCE * steps.min()
    is_filled = row_count >= _MIN_FILLED_RATIO * series_count * len(instants)
    return table if is_regular and is_filled and row_count == table.num_rows else None


def _count_distinct_rows(table: pa.Table, indices: Sequence[int]) -> int:
    if not indices:
        return 1
    names = list(map(str, indices))
    row_count: int = (
        table.select(indices)
        .rename_columns(names)
        .unify_dictionaries()
        .group_by(names)
        .aggregate([])
        .num_rows
    )
    return row_count
