"""A stream of batches in which consecutive per-batch operators are fused into one function."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dmxlite.common.arrays import Ints
from dmxlite.executor.profiling import Meter, RecordingMeter
from dmxlite.expressions.rows import Rows, concatenate_rows, limit_rows
from dmxlite.expressions.scope import RowBatch, Scope, Variables

# Applies a function to each batch, on the thread pool or on a cluster, and yields its results in order.
type BatchMapper = Callable[[Callable[[Scope], Any]], Iterator[Any]]


class Pipeline(NamedTuple):
    """`first` is computed eagerly. It holds every row if `map_batches` is None, and otherwise no row.

    Running each operator on that empty batch checks types, and gives the Arrow schema, before any data is
    read. `finalizers` run after the last batch. Mapped functions may be pickled, so they hold no context.
    """

    first: Scope
    map_batches: BatchMapper | None = None
    finalizers: tuple[Callable[[], None], ...] = ()

    def map(self, operator: Callable[[Scope], Scope]) -> Pipeline:
        """Return this pipeline with `operator` fused into the work on each batch."""
        upstream = self.map_batches
        if upstream is None:
            return Pipeline(operator(self.first), None, self.finalizers)
        return Pipeline(
            operator(self.first),
            lambda function: upstream(lambda scope: function(operator(scope))),
            self.finalizers,
        )

    def count_rows(self, meter: Meter) -> Pipeline:
        """Return this pipeline with its output rows counted, if `meter` records."""
        if not isinstance(meter, RecordingMeter):
            return self

        def count_batch(scope: Scope) -> Scope:
            meter.add_rows(scope.size)
            return scope

        return self.map(count_batch)

    def reduce(self, condense: Callable[[Scope], Rows], merge: Callable[[Rows], Scope]) -> Pipeline:
        """Apply a blocking operator: `condense` each batch, then `merge` the concatenated results."""
        upstream, first_rows = self.map_batches, condense(self.first)
        merged = merge(first_rows)
        if upstream is None:
            return Pipeline(merged, None, self.finalizers)

        def map_batches(function: Callable[[Scope], Any]) -> Iterator[Any]:
            yield function(merge(concatenate_rows([first_rows, *upstream(condense)])))

        # An aggregate without keys has a row even for no input.
        empty = to_scope(limit_rows(to_rows(merged), 0), merged.variables)
        return Pipeline(empty, map_batches, self.finalizers)


def collect_columns(pipeline: Pipeline, column_indices: Sequence[int]) -> RowBatch:
    """Run `pipeline` to its end, and return its `column_indices` as one batch, under the same indices."""

    def select_columns(scope: Scope) -> Rows:
        return Rows(list(map(scope.get_column, column_indices)), create_parent_indices(scope))

    remaining_batches = pipeline.map_batches(select_columns) if pipeline.map_batches else ()
    rows = concatenate_rows([select_columns(pipeline.first), *remaining_batches])
    for finalize in pipeline.finalizers:
        finalize()
    return RowBatch(dict(zip(column_indices, rows.columns, strict=True)), rows.size)


def create_parent_indices(scope: Scope) -> Ints:
    """Return the parent index of each row, which is 0 outside a nested select."""
    return np.zeros(scope.size, np.int32)


def to_rows(scope: Scope) -> Rows:
    """Return the rows of a batch that holds all its columns, as the output of a projection does."""
    assert isinstance(scope.batch.columns, Sequence)
    return Rows(list(map(scope.align, scope.batch.columns)), create_parent_indices(scope))


def to_scope(rows: Rows, variables: Variables) -> Scope:
    return Scope(RowBatch(rows.columns, rows.size), variables)
