"""Executes a query plan, and opens the source that a plan node describes. The two are mutually recursive."""

from collections.abc import Iterator

import pyarrow as pa

from dmxlite.common.arrays import Rowset
from dmxlite.common.errors import OperationalError, attach_span
from dmxlite.executor.context import Context
from dmxlite.executor.operators.pipeline import Pipeline, collect_columns
from dmxlite.executor.profiling import MeteredSource, RecordingMeter
from dmxlite.expressions.scope import RowBatch, Scope, create_constant_scope
from dmxlite.io.source import RowsetSource, Source, TableSource
from dmxlite.planner import plan as p
from dmxlite.planner.external import open_external_source
from dmxlite.planner.node import PlanNode, ProcedureCall, SourceNode
from dmxlite.planner.sources import (
    Derive,
    DerivedSource,
    ExternalSource,
    ProcedureResult,
    Shape,
    Subquery,
    TemporaryRows,
)
lazy from dmxlite.executor.derived_source import TransformedSource
lazy from dmxlite.executor.operators import relational
lazy from dmxlite.executor.operators.forecast import execute_forecast
lazy from dmxlite.executor.operators.join import execute_join
lazy from dmxlite.executor.operators.prediction_join import execute_prediction_join
lazy from dmxlite.executor.operators.scan import scan_catalog_rowset, scan_source
lazy from dmxlite.executor.operators.set_operations import execute_recursive_union, execute_set_operation
lazy from dmxlite.io.shape import ShapeChild, ShapeSource
lazy from dmxlite.planner import relational_plan as r


def execute_query(plan: PlanNode, context: Context) -> Rowset:
    """Return the rows of `plan`. Beyond a single batch, they are computed as they are read."""
    if isinstance(plan, ProcedureCall):
        return context.get_meter(plan).time_function(context.entry_points.call_procedure)(plan, context)
    assert isinstance(plan, p.QueryNode)
    first, map_batches, finalizers = _execute_node(plan, context)
    names = [field.name for field in plan.schema]

    def to_record_batch(scope: Scope) -> pa.RecordBatch:
        return pa.RecordBatch.from_arrays(scope.batch.columns, names)

    def iter_batches() -> Iterator[pa.RecordBatch]:
        if map_batches is not None:
            context.diagnostics.begin_task("running the query")
            yield from filter(len, map_batches(to_record_batch))
        for finalize in finalizers:
            finalize()

    first_batch = to_record_batch(first)
    return Rowset(first_batch.schema, iter_batches() if map_batches else [first_batch, *iter_batches()])


def open_source(node: SourceNode, context: Context) -> Source:
    """Return the rows of `node`, ready to be read once."""
    with attach_span(node.span):
        source = _open_node(node, context)
    context.paths_read |= source.paths
    meter = context.get_meter(node)
    if not isinstance(meter, RecordingMeter):
        return source
    metered = MeteredSource(source, meter)
    # Consumers detect a source that can be read only once by its class.
    return RowsetSource(metered.read_all()) if isinstance(source, RowsetSource) else metered


def _execute_node(node: p.QueryNode, context: Context) -> Pipeline:
    meter = context.get_meter(node)
    match node:
        case p.ConstantRows(table=table):
            columns = meter.time_function(table.compute_columns)(create_constant_scope(context.variables))
            pipeline = Pipeline(Scope(RowBatch(columns, len(columns[0])), context.variables))
        case p.Scan(source=SourceNode() as source):
            pipeline = scan_source(node, open_source(source, context), context)
        case p.Scan():
            pipeline = scan_catalog_rowset(node, context)
        case p.PredictionJoin():
            pipeline = execute_prediction_join(node, _open_join_source(node, context), context)
        case p.Forecast():
            pipeline = meter.time_function(execute_forecast)(node, _open_join_source(node, context), context)
        case p.Filter():
            pipeline = relational.apply_filter(node.predicate, _execute_node(node.child, context), meter)
        case p.Project():
            pipeline = relational.apply_project(node, _execute_node(node.child, context), meter)
        case p.Aggregate():
            pipeline = relational.apply_aggregate(node, _execute_node(node.child, context), meter)
        case p.Distinct():
            pipeline = relational.apply_distinct(node, _execute_node(node.child, context), meter)
        case p.Sort():
            pipeline = relational.apply_sort(node, _execute_node(node.child, context), meter)
        case p.Limit():
            pipeline = relational.apply_limit(node, _execute_node(node.child, context), meter)
        case p.Flatten():
            pipeline = relational.apply_flatten(_execute_node(node.child, context), meter)
        case p.Offset():
            pipeline = relational.apply_offset(node, _execute_node(node.child, context), meter)
        case r.Window():
            pipeline = relational.apply_window(node, _execute_node(node.child, context), meter)
        case r.Join():
            left, right = _execute_node(node.left, context), _execute_node(node.right, context)
            pipeline = execute_join(node, left, right, meter)
        case r.With():
            _prepare_definitions(node, context)
            pipeline = _execute_node(node.child, context)
        case _:
            raise AssertionError(f"no operator for {type(node).__name__}")
    return pipeline.count_rows(meter)


def _prepare_definitions(node: r.With, context: Context) -> None:
    """Store the rows of each subquery. In a recursive query, the previous iteration's rows are stale."""
    for definition in node.definitions:
        context.materialized_rows.pop(definition, None)
        if isinstance(definition, r.ExpressionSubquery):
            pipeline = _execute_node(definition.child, context).count_rows(context.get_meter(definition))
            rows = collect_columns(pipeline, definition.column_indices)
            context.variables.subquery_rows[definition.subquery_id] = rows


def _open_join_source(node: p.ModelJoin, context: Context) -> Source | None:
    if node.child is None:
        return None
    assert isinstance(node.child.source, SourceNode)
    source = open_source(node.child.source, context)
    for notice in node.notices:
        context.diagnostics.add_notice(notice)
    return source


def _open_node(node: SourceNode, context: Context) -> Source:
    """A source that was opened for binding is used once, since its rows may not be readable twice."""
    if node in context.materialized_rows:
        return RowsetSource(context.materialized_rows[node])
    match node:
        case ExternalSource():
            source = open_external_source(node.syntax, context)
            del context.opened_sources[node.span]
            if source.columns != node.columns:
                raise OperationalError(
                    "the source's columns changed during the statement", hint="run it again"
                )
            return source
        case ProcedureResult() if node.span in context.opened_sources:
            return context.opened_sources.pop(node.span)
        case Subquery():
            return RowsetSource(execute_query(node.query, context))
        case TemporaryRows():
            return TableSource(node.table.rows)
        case Derive():
            return TransformedSource(open_source(node.source, context), node.derivations, context.variables)
        case Shape():
            parent = open_source(node.parent, context)
            children = [
                ShapeChild(name, open_source(table, context), parent_index, child_index)
                for table, (name, parent_index, child_index) in zip(node.tables, node.relations, strict=True)
            ]
            return ShapeSource(parent, children, context.diagnostics)
        case DerivedSource():
            return _open_derived_source(node, context)
    raise AssertionError(f"no reader for {type(node).__name__}")


def _open_derived_source(node: DerivedSource, context: Context) -> Source:
    match node:
        case r.SetOperation():
            operands = [execute_query(operand, context) for operand in node.operands]
            return RowsetSource(context.get_meter(node).time_function(execute_set_operation)(node, operands))
        case r.CommonTableReference():
            return open_source(node.table, context)
        case r.CommonTable():
            rows = open_source(node.source, context).read_all()
            rows = _rename_columns(rows, [column.name for column in node.columns])
            return RowsetSource(_materialize_rows(node, rows, context) if node.is_shared else rows)
        case r.RecursiveUnion():
            return RowsetSource(_run_recursive_union(node, context))
    raise AssertionError(f"no reader for {type(node).__name__}")


def _run_recursive_union(node: r.RecursiveUnion, context: Context) -> Rowset:
    """The tables that the step reads besides the working table are read once, for all iterations."""
    step_nodes = list(node.step.walk())
    for source in step_nodes:
        if isinstance(source, ExternalSource | ProcedureResult) or (
            isinstance(source, r.CommonTableReference) and source.table not in step_nodes
        ):
            _materialize_rows(source, open_source(source, context).read_all(), context)

    def run_step(added_rows: pa.RecordBatch) -> Rowset:
        context.diagnostics.report_progress(None)
        context.materialized_rows[node.working_table] = Rowset.from_arrow(added_rows)
        return execute_query(node.step, context)

    anchor = _rename_columns(execute_query(node.anchor, context), [column.name for column in node.columns])
    return execute_recursive_union(node, anchor, run_step)


def _materialize_rows(node: SourceNode, rows: Rowset, context: Context) -> Rowset:
    context.materialized_rows[node] = Rowset(rows.schema, list(rows.batches))
    return context.materialized_rows[node]


def _rename_columns(rows: Rowset, names: list[str]) -> Rowset:
    schema = pa.schema(field.with_name(name) for field, name in zip(rows.schema, names, strict=True))
    batches = (batch.rename_columns(names) for batch in rows.batches)
    return Rowset(schema, list(batches) if isinstance(rows.batches, list) else batches)
