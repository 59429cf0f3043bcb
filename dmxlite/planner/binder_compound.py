"""Binds set operations and common table expressions."""

from collections.abc import Callable
from dataclasses import replace

from dmxlite.common.errors import ProgrammingError
from dmxlite.expressions.schema import to_source_columns
from dmxlite.io.source import SourceColumn
from dmxlite.planner.context import BindContext
from dmxlite.planner.plan import QueryNode
from dmxlite.planner.relational_plan import (
    CommonTable,
    CommonTableReference,
    RecursiveUnion,
    SetOperation,
    With,
    WorkingTable,
)
from dmxlite.planner.sources import DerivedSource, Subquery
from dmxlite.syntax import nodes as n
from dmxlite.syntax.relational_builder import create_star_select

type QueryBinder = Callable[[n.Select | n.Singleton, BindContext], QueryNode]


def bind_set_operation(operation: n.SetOperation, context: BindContext, bind: QueryBinder) -> SetOperation:
    """Columns match by position, and take their names from the first operand."""
    operands = tuple(bind(operand, context) for operand in operation.operands)
    for syntax, operand in zip(operation.operands, operands, strict=True):
        _check_column_count(operation.operator, operands[0], operand, syntax)
    columns = to_source_columns(operands[0].schema)
    return SetOperation(operation.span, columns, operation.operator, operation.keeps_duplicates, operands)


def bind_with_query(query: n.Select, context: BindContext, bind: QueryBinder) -> With:
    """Each common table is visible to the later ones and to `query`, and shadows any other table."""
    definitions: dict[str, CommonTable] = {}
    for table in query.common_tables:
        name = table.name
        if name.key in definitions:
            raise ProgrammingError(f"WITH defines {name} twice", name.span)
        source: DerivedSource
        if table.allows_recursion and _count_references(table.query, name):
            source = _bind_recursive_union(table, context, bind)
        else:
            plan = bind(table.query, context)
            source = Subquery(table.query.span, _rename_columns(table, plan), plan)
        is_shared = _count_references(query, name) > 1
        definitions[name.key] = CommonTable(name.span, source.columns, name.text, source, is_shared)
        context = _add_table(
            context, name, CommonTableReference(name.span, source.columns, definitions[name.key])
        )
    return With(bind(replace(query, common_tables=()), context), tuple(definitions.values()))


def _bind_recursive_union(table: n.CommonTable, context: BindContext, bind: QueryBinder) -> RecursiveUnion:
    query, name = table.query, table.name
    union = getattr(getattr(query, "from_clause", None), "source", None)
    if (
        not isinstance(union, n.SetOperation)
        or union.operator != "UNION"
        or query != create_star_select(union)
        or any(_count_references(operand, name) for operand in union.operands[:-1])
    ):
        raise ProgrammingError(
            f"the recursive query {name} must be a UNION in which only the last SELECT reads {name}",
            name.span,
            "write anchor UNION [ALL] step, and put ORDER BY and LIMIT in the outer query",
        )
    *anchors, step_syntax = union.operands
    anchor_syntax = create_star_select(replace(union, operands=tuple(anchors))) if anchors[1:] else anchors[0]
    anchor = bind(anchor_syntax, context)
    working_table = WorkingTable(name.span, _rename_columns(table, anchor), name.text)
    step = bind(step_syntax, _add_table(context, name, working_table))
    _check_column_count("UNION", anchor, step, step_syntax)
    return RecursiveUnion(
        name.span, working_table.columns, union.keeps_duplicates, anchor, step, working_table
    )


def _add_table(context: BindContext, name: n.Name, source: DerivedSource) -> BindContext:
    return replace(context, common_tables={**context.common_tables, name.key: source})


def _count_references(query: n.Node, name: n.Name) -> int:
    return sum(
        (isinstance(node, n.NamedTable) and node.path == (name,))
        or (isinstance(node, n.Frame) and node.name == name)
        for node in query.walk()
    )


def _rename_columns(table: n.CommonTable, plan: QueryNode) -> tuple[SourceColumn, ...]:
    columns, names = to_source_columns(plan.schema), table.column_names
    if not names:
        return columns
    if len(names) != len(columns):
        raise ProgrammingError(
            f"the column count of {table.name} is {len(names)}, and that of its query is {len(columns)}",
            table.span,
        )
    return tuple(column._replace(name=name.text) for column, name in zip(columns, names, strict=True))


def _check_column_count(operator: str, first: QueryNode, operand: QueryNode, syntax: n.Node) -> None:
    if len(operand.schema) != len(first.schema):
        raise ProgrammingError(
            f"each SELECT of {operator} needs the same number of columns: "
            f"expected {len(first.schema)}, got {len(operand.schema)}",
            syntax.span,
        )
