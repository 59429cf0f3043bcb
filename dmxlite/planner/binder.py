"""Binds queries and sources to plans. The recursion between the two is confined to this module."""

from dataclasses import dataclass, field
from functools import partial

from dmxlite.catalog.objects import TemporaryTable
from dmxlite.common.errors import ProgrammingError, attach_span
from dmxlite.expressions.binder import create_bind_scope
from dmxlite.expressions.bound import BoundExpression
from dmxlite.expressions.namespaces import BindScope, Namespace, SubqueryKind, TableNamespace
from dmxlite.expressions.nested import bind_literal_table
from dmxlite.expressions.schema import Field, from_source_columns, to_source_columns
from dmxlite.expressions.select import BoundSelect, bind_select
from dmxlite.io.source import RowsetSource, SourceColumn, get_source_columns
from dmxlite.planner import plan as p
from dmxlite.planner.context import BindContext
from dmxlite.planner.external import open_external_source
from dmxlite.planner.node import PlanNode, ProcedureCall, SourceNode
from dmxlite.planner.relation import Relation, create_scan
from dmxlite.planner.sources import ExternalSource, ProcedureResult, Shape, Subquery, TemporaryRows
from dmxlite.syntax import nodes as n
lazy from dmxlite.planner.binder_compound import bind_set_operation, bind_with_query
lazy from dmxlite.planner.binder_joins import bind_join
lazy from dmxlite.planner.binder_predictions import bind_model_join
lazy from dmxlite.planner.binder_rowsets import ROWSETS, bind_object_rowset, bind_system_rowset
lazy from dmxlite.planner.binder_states import bind_states, selects_states
lazy from dmxlite.planner.binder_subqueries import SubqueryPlanner
lazy from dmxlite.planner.column_mapping import resolve_source_index
lazy from dmxlite.planner.optimizer import optimize_plan
lazy from dmxlite.planner.relational_plan import Window, With
lazy from dmxlite.planner.views import expand_view, resolve_table


def bind_query(query: n.Select | n.Singleton | n.Call, context: BindContext) -> PlanNode:
    """Return the optimized plan of `query`."""
    return _bind_procedure_call(query, context) if isinstance(query, n.Call) else _bind_select(query, context)


def bind_source(source: n.Source, context: BindContext) -> SourceNode:
    """Return the plan of `source`. External sources are opened, to read their column names."""
    with attach_span(source.span):
        match source:
            case n.Frame(name=name) if name.key in context.common_tables:
                return context.common_tables[name.key]
            case n.SetOperation():
                return bind_set_operation(source, context, _bind_select)
            case n.Select() | n.Singleton():
                query = _bind_select(source, context)
                return Subquery(source.span, to_source_columns(query.schema), query)
            case n.Call():
                call = _bind_procedure_call(source, context)
                result = RowsetSource(context.entry_points.call_procedure(call, context))
                context.opened_sources[source.span] = result
                return ProcedureResult(source.span, result.columns, call)
            case n.Frame(name=name) if name.key in context.catalog.tables:
                return _bind_catalog_table(name, context)
            case n.Shape():
                return _bind_shape(source, context)
        return ExternalSource(source.span, open_external_source(source, context).columns, source)


def _bind_select(query: n.Select | n.Singleton, context: BindContext) -> p.QueryNode:
    subqueries = _SubqueryCollector(context)
    plan: p.QueryNode
    if isinstance(query, n.Singleton):
        plan = p.ConstantRows(bind_literal_table(query, subqueries.create_scope(query, None)))
    elif query.common_tables:
        return bind_with_query(query, context, _bind_select)
    else:
        node, namespace = subqueries.bind_from_clause(query)
        clauses = bind_select(query, subqueries.create_scope(query.from_clause, namespace))
        plan = optimize_plan(_add_clause_nodes(node, query, clauses))
    return With(plan, tuple(subqueries.plans)) if subqueries.plans else plan


@dataclass
class _SubqueryCollector:
    """Creates the scopes of one SELECT, and collects the plans of the subqueries in its expressions."""

    context: BindContext
    plans: list[p.QueryNode] = field(default_factory=list)

    def create_scope(self, table: n.Node, namespace: Namespace | None) -> BindScope:
        scope = create_bind_scope(self.context.variables, namespace, _reads_metadata(table))
        return scope._replace(subqueries=self)

    def bind_from_clause(self, query: n.Select) -> Relation:
        if not isinstance(join := query.from_clause, n.Join):
            node, namespace = _bind_from_clause(query, self.context)
            if self.context.is_in_subquery and isinstance(namespace, TableNamespace):
                # In FROM t AS u WHERE u.x = t.x, t is the outer query's table.
                namespace = namespace.with_alias(join.alias)
            return node, namespace
        return bind_join(
            join,
            lambda table: self.bind_from_clause(n.Select(table.span, (), table)),
            partial(self.create_scope, join),
        )

    def reads_rowset(self, query: n.Select, scope: BindScope) -> bool:
        """A table column shadows a rowset of the same name."""
        if query.common_tables:
            return True
        match query.from_clause:
            case n.NamedTable(span=span, path=path, kind=None):
                column = scope.find_column(reference := n.Reference(span, path))
                is_table_column = column is not None and scope.bind(reference).schema is not None
                return not is_table_column and _names_rowset(path, self.context)
            case n.SourceTable(source=n.Select() as derived_table):
                return self.reads_rowset(derived_table, scope)
            case n.SourceTable(source=n.Singleton()) | n.TableFunction():
                return False
        return True

    def bind_subquery(
        self, query: n.Select, kind: SubqueryKind, operands: tuple[BoundExpression, ...], scope: BindScope
    ) -> BoundExpression:
        planner = SubqueryPlanner(self.context, self.plans, _bind_select, self.bind_from_clause)
        return planner.bind(query, kind, operands, scope)


def _names_rowset(path: tuple[n.Name, ...], context: BindContext) -> bool:
    key, catalog = path[0].key, context.catalog
    if len(path) > 1:
        return key == "$system" or path[-1].key.upper() in ROWSETS
    return any(
        key in names for names in (context.common_tables, context.frames, catalog.tables, catalog.models)
    )


def _add_clause_nodes(node: p.QueryNode, query: n.Select, clauses: BoundSelect) -> p.QueryNode:
    """Stack a node per clause on `node`, in SQL's order of evaluation."""
    if clauses.where:
        node = p.Filter(node, clauses.where)
    if clauses.aggregation:
        node = p.Aggregate(node, clauses.aggregation)
    if clauses.having:
        node = p.Filter(node, clauses.having)
    if windowing := clauses.windowing:
        node = p.Project(node, windowing.inputs, windowing.schema[: len(windowing.inputs)])
        node = Window(node, windowing)
    sort_column_count = len(clauses.outputs) - len(clauses.schema)
    sort_fields = (Field(f"sort key {index}", is_hidden=True) for index in range(sort_column_count))
    node = p.Project(node, clauses.outputs, (*clauses.schema, *sort_fields))
    if query.distinct:
        node = p.Distinct(node, query.span)
    if clauses.sort_keys:
        node = p.Sort(node, query.span, clauses.sort_keys)
    if clauses.offset:
        node = p.Offset(node, clauses.offset)
    if clauses.top:
        node = p.Limit(node, clauses.top)
    return p.Flatten(node) if query.flattened else node


def _bind_from_clause(query: n.Select, context: BindContext) -> Relation:
    domain = query.from_clause
    assert not isinstance(domain, n.Join)
    if isinstance(domain, n.PredictionJoin):
        predictor = context.load_predictor(context.resolve_model(domain.model), domain.model.span)
        return bind_model_join(query, predictor, bind_source(domain.source, context))
    if isinstance(domain, n.TableFunction):
        hint = "select it from a model: SELECT FLATTENED f(...) FROM m"
        raise ProgrammingError(
            "a table function can stand after FROM only in a nested select", domain.span, hint
        )
    aliases = [domain.alias.text] if domain.alias else []
    if isinstance(domain, n.SourceTable):
        return _bind_source_scan(domain.source, aliases, context)
    name, *suffixes = domain.path
    if not suffixes and name.key in context.common_tables:
        return _bind_source_scan(n.Frame(name.span, name), [*aliases, name.text], context)
    if name.key == "$system":
        return bind_system_rowset(domain, aliases)
    if suffixes:
        return bind_object_rowset(domain, aliases, context)
    if name.key in context.frames or name.key in context.catalog.tables:
        if name.key in context.catalog.models:
            if table := context.catalog.tables.get(name.key):
                raise ProgrammingError(
                    f"{name} is both a model and a {table.noun}", name.span, "RENAME the model"
                )
            hint = "give the frame another name, or pass it as an @parameter"
            raise ProgrammingError(f"{name} is both a model and a frame", name.span, hint)
        return _bind_source_scan(n.Frame(name.span, name), [*aliases, name.text], context)
    model = context.resolve_model(name)
    if selects_states(query):
        return bind_states(query, model, context)
    return bind_model_join(query, context.load_predictor(model, name.span), None)


def _bind_source_scan(syntax: n.Source, qualifiers: list[str], context: BindContext) -> Relation:
    source = bind_source(syntax, context)
    return create_scan(source, TableNamespace(from_source_columns(source.columns), "the source", qualifiers))


def _bind_catalog_table(name: n.Name, context: BindContext) -> SourceNode:
    table = resolve_table(name, context)
    if isinstance(table, TemporaryTable):
        return TemporaryRows(name.span, get_source_columns(table.rows.schema), table)
    return bind_source(*expand_view(table, name, context))


def _bind_shape(shape: n.Shape, context: BindContext) -> Shape:
    parent = bind_source(shape.parent, context)
    columns, tables, relations = list(parent.columns), [], []
    for append in shape.appends:
        tables.append(table := bind_source(append.source, context))
        columns.append(SourceColumn(append.name.text, table.columns))
        parent_index = resolve_source_index(append.parent_column, parent.columns)
        relations.append(
            (append.name.text, parent_index, resolve_source_index(append.child_column, table.columns))
        )
    return Shape(shape.span, tuple(columns), parent, tuple(tables), tuple(relations))


def _reads_metadata(node: n.Node) -> bool:
    """Return whether the FROM clause `node` reads content, a schema rowset or a procedure's result."""
    match node:
        case n.NamedTable(path=(first, *rest)):
            return first.key == "$system" or any(part.key.endswith("content") for part in rest)
        case n.SourceTable(source=inner) | n.Select(from_clause=inner):
            return _reads_metadata(inner)
        case n.Join(left=left, right=right):
            return _reads_metadata(left) or _reads_metadata(right)
        case n.SetOperation(operands=operands):
            return any(map(_reads_metadata, operands))
    return isinstance(node, n.Call)


def _bind_procedure_call(call: n.Call, context: BindContext) -> ProcedureCall:
    definition = context.entry_points.find_procedure(call.procedure)

    def create_error(complaint: str, node: n.Node) -> ProgrammingError:
        hint = f"write CALL {definition.signature}"
        return ProgrammingError(f"{definition.name} {complaint}", node.span, hint)

    if len(call.arguments) < definition.min_arguments:
        raise create_error("needs more arguments", call.procedure)
    if definition.max_arguments is not None and len(call.arguments) > definition.max_arguments:
        raise create_error("does not take this argument", call.arguments[definition.max_arguments])
    if call.source is not None and not definition.takes_source:
        raise create_error("does not take FROM", call.procedure)
    return ProcedureCall(call, definition, bind_source(call.source, context) if call.source else None)
