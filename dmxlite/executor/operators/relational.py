"""Filter, project, aggregate, window, distinct, sort, offset, limit and flatten."""

from collections.abc import Callable, Iterator
from typing import Any

from dmxlite.common.errors import attach_span
from dmxlite.executor.operators.pipeline import Pipeline, create_parent_indices, to_rows, to_scope
from dmxlite.executor.profiling import Meter
from dmxlite.expressions.bound import BoundExpression
from dmxlite.expressions.evaluate import compute_integer, find_matching_rows
from dmxlite.expressions.nested import evaluate_outputs
from dmxlite.expressions.rows import Rows, deduplicate_rows, flatten_rows, limit_rows, skip_rows, sort_rows
from dmxlite.expressions.scope import RowBatch, Scope
from dmxlite.planner import plan as p
lazy from dmxlite.expressions.window_evaluation import compute_windows
lazy from dmxlite.planner.relational_plan import Window


def apply_filter(predicate: BoundExpression, pipeline: Pipeline, meter: Meter) -> Pipeline:
    """Select rows by index. No column is copied until a later operator reads it."""

    def filter_batch(scope: Scope) -> Scope:
        indices = find_matching_rows(predicate, scope)
        return scope if indices is None else scope.take(indices)

    return pipeline.map(meter.time_function(filter_batch))


def apply_project(node: p.Project, pipeline: Pipeline, meter: Meter) -> Pipeline:
    expressions = node.expressions

    def project_batch(scope: Scope) -> Scope:
        return Scope(RowBatch(evaluate_outputs(expressions, scope), scope.size), scope.variables)

    return pipeline.map(meter.time_function(project_batch))


def apply_aggregate(node: p.Aggregate, pipeline: Pipeline, meter: Meter) -> Pipeline:
    aggregation, variables = node.aggregation, pipeline.first.variables
    return pipeline.reduce(
        meter.time_function(lambda scope: aggregation.aggregate_batch(scope, create_parent_indices(scope))),
        meter.time_function(lambda rows: aggregation.merge_batches(rows, variables)[0]),
    )


def apply_window(node: Window, pipeline: Pipeline, meter: Meter) -> Pipeline:
    windowing, variables = node.windowing, pipeline.first.variables
    return _apply_blocking(
        pipeline, lambda rows: compute_windows(windowing, rows, variables), meter, shrinks_batches=False
    )


def apply_distinct(node: p.Distinct, pipeline: Pipeline, meter: Meter) -> Pipeline:
    key_count, span, sort_keys = sum(not field.is_hidden for field in node.schema), node.span, node.sort_keys
    limit = compute_integer(node.limit, pipeline.first.variables, "TOP") if node.limit else None

    def deduplicate(rows: Rows) -> Rows:
        with attach_span(span):
            rows = deduplicate_rows(rows, key_count)
            return rows if limit is None else sort_rows(rows, sort_keys, limit)

    return _apply_blocking(pipeline, deduplicate, meter, shrinks_batches=True)


def apply_sort(node: p.Sort, pipeline: Pipeline, meter: Meter) -> Pipeline:
    column_count, span, keys = len(node.schema), node.span, node.keys
    limit = compute_integer(node.limit, pipeline.first.variables, "TOP") if node.limit else None

    def sort(rows: Rows) -> Rows:
        with attach_span(span):
            return sort_rows(rows, keys, limit)

    pipeline = _apply_blocking(pipeline, sort, meter, shrinks_batches=limit is not None)
    return pipeline.map(
        lambda scope: Scope(RowBatch(to_rows(scope).columns[:column_count], scope.size), scope.variables)
    )


def apply_offset(node: p.Offset, pipeline: Pipeline, meter: Meter) -> Pipeline:
    variables, upstream = pipeline.first.variables, pipeline.map_batches
    offset, skip = compute_integer(node.row_count, variables, "OFFSET"), meter.time_function(skip_rows)
    if upstream is None:
        return pipeline.map(lambda scope: to_scope(skip(to_rows(scope), offset), variables))

    def map_batches(function: Callable[[Scope], Any]) -> Iterator[Any]:
        remaining = offset
        for rows in upstream(to_rows):
            yield function(to_scope(skip(rows, remaining), variables))
            remaining = max(remaining - rows.size, 0)

    return pipeline._replace(map_batches=map_batches)


def apply_limit(node: p.Limit, pipeline: Pipeline, meter: Meter) -> Pipeline:
    """Stop reading once enough rows have passed."""
    variables, upstream = pipeline.first.variables, pipeline.map_batches
    limit, truncate = compute_integer(node.row_count, variables, "TOP"), meter.time_function(limit_rows)
    if upstream is None or limit == 0:
        return Pipeline(
            to_scope(truncate(to_rows(pipeline.first), limit), variables), None, pipeline.finalizers
        )

    def map_batches(function: Callable[[Scope], Any]) -> Iterator[Any]:
        remaining = limit
        for rows in upstream(to_rows):
            yield function(to_scope(truncate(rows, remaining), variables))
            remaining -= rows.size
            if remaining <= 0:
                return

    return pipeline._replace(map_batches=map_batches)


def apply_flatten(pipeline: Pipeline, meter: Meter) -> Pipeline:
    return pipeline.map(
        meter.time_function(lambda scope: to_scope(flatten_rows(to_rows(scope)), scope.variables))
    )


def _apply_blocking(
    pipeline: Pipeline, step: Callable[[Rows], Rows], meter: Meter, shrinks_batches: bool
) -> Pipeline:
    """Apply `step` to all rows. With `shrinks_batches` it also runs on each batch, to bound memory."""
    variables, timed_step = pipeline.first.variables, meter.time_function(step)
    runs_per_batch = shrinks_batches and pipeline.map_batches is not None
    return pipeline.reduce(
        (lambda scope: timed_step(to_rows(scope))) if runs_per_batch else to_rows,
        lambda rows: to_scope(timed_step(rows), variables),
    )
