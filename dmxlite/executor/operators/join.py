"""Join: reads both tables, matches their keys, and streams the pairs in the order of the left table."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dmxlite.common.arrays import BATCH_ROWS, Ints, iter_slices
from dmxlite.common.errors import attach_span
from dmxlite.executor.operators.pipeline import Pipeline, collect_columns
from dmxlite.executor.profiling import Meter
from dmxlite.expressions.evaluate import evaluate_predicate
from dmxlite.expressions.key_matching import match_rows
from dmxlite.expressions.scope import RowBatch, Scope
from dmxlite.planner.relational_plan import Join
from dmxlite.runtime.thread_pool import map_in_order

_NO_ROWS = np.zeros(0, np.int64)


class _JoinedBatch(RowBatch):
    """Pairs of rows, whose columns are copied when they are read. The index -1 is a row of NULLs."""

    def __init__(self, left: RowBatch, right: RowBatch, left_indices: Ints, right_indices: Ints) -> None:
        super().__init__((), len(left_indices))
        self._sides = (left, left_indices), (right, right_indices)

    def get_column(self, index: int) -> pa.Array:
        table, row_indices = self._sides[index not in self._sides[0][0].columns]
        mask = row_indices < 0 if row_indices.min(initial=0) < 0 else None
        return table.get_column(index).take(pa.array(row_indices, mask=mask))


def execute_join(node: Join, left_rows: Pipeline, right_rows: Pipeline, meter: Meter) -> Pipeline:
    """Unmatched rows of the right table come last."""
    variables, left_width = left_rows.first.variables, len(node.left.schema)
    left = collect_columns(left_rows, [index for index in node.column_indices if index < left_width])
    right_indices = [index - left_width for index in node.column_indices if index >= left_width]
    right = collect_columns(right_rows, right_indices)
    right = RowBatch({index + left_width: right.get_column(index) for index in right_indices}, right.size)
    with attach_span(node.span):
        matches = meter.time_function(match_rows)(node.keys, Scope(left, variables), Scope(right, variables))
        left_slices = matches.split_probe_rows()
    keeps_left, keeps_right = node.kind in ("LEFT", "FULL"), node.kind in ("RIGHT", "FULL")
    is_right_matched = np.zeros(right.size, bool)

    def create_scope(left_indices: Ints, right_indices: Ints) -> Scope:
        return Scope(_JoinedBatch(left, right, left_indices, right_indices), variables)

    @meter.time_function
    def join_slice(rows: slice) -> Scope:
        left_indices, right_indices = matches.expand_pairs(rows)
        if node.residual:
            is_match = evaluate_predicate(
                node.residual, create_scope(left_indices + rows.start, right_indices)
            )
            left_indices, right_indices = left_indices[is_match], right_indices[is_match]
        if keeps_right:
            is_right_matched[right_indices] = True
        if keeps_left:
            unmatched = np.flatnonzero(np.bincount(left_indices, minlength=rows.stop - rows.start) == 0)
            positions = np.searchsorted(left_indices, unmatched)
            left_indices = np.insert(left_indices, positions, unmatched)
            right_indices = np.insert(right_indices, positions, -1)
        return create_scope(left_indices + rows.start, right_indices)

    def apply_to_slice(function: Callable[[Scope], Any], rows: slice) -> Any:
        return function(join_slice(rows))

    def map_batches(function: Callable[[Scope], Any]) -> Iterator[Any]:
        yield from map_in_order(partial(apply_to_slice, function), left_slices)
        if keeps_right:
            unmatched = np.flatnonzero(~is_right_matched)
            for rows in iter_slices(len(unmatched), BATCH_ROWS):
                yield function(create_scope(np.full(len(unmatched[rows]), -1), unmatched[rows]))

    return Pipeline(create_scope(_NO_ROWS, _NO_ROWS), map_batches)
