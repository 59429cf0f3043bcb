"""Resolves the names of views and temporary tables."""

from dataclasses import replace

from dmxlite.catalog.objects import TemporaryTable, View
from dmxlite.common import limits
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import quote_name
from dmxlite.planner.context import BindContext
from dmxlite.syntax import nodes as n
from dmxlite.syntax import parse


def resolve_table(name: n.Name, context: BindContext) -> View | TemporaryTable:
    table = context.catalog.tables[name.key]
    if name.key in context.frames:
        hint = "give the frame another name, or pass it as an @parameter"
        raise ProgrammingError(f"{name} is both a {table.noun} and a frame", name.span, hint)
    return table


def expand_view(view: View, name: n.Name, context: BindContext) -> tuple[n.Source, BindContext]:
    """Return the query of `view`, and the context to bind it in. `name` is the reference to it."""
    stack = (*context.view_stack, view.name)
    if view.name in context.view_stack:
        cycle = " -> ".join(map(quote_name, stack[stack.index(view.name) :]))
        raise ProgrammingError(f"views cannot form a cycle: {cycle}", name.span)
    if len(stack) > limits.MAX_VIEW_DEPTH:
        raise ProgrammingError(
            f"views are nested deeper than the limit of {limits.MAX_VIEW_DEPTH}", name.span
        )

    def set_base_directory(node: n.Node) -> n.Node | None:
        return (
            replace(node, base_directory=view.base_directory)
            if isinstance(node, n.File | n.OpenRowset)
            else None
        )

    (query,) = parse(view.query, f"view {view.name}")
    if not isinstance(query, n.Select | n.Singleton):
        raise ProgrammingError(f"the definition of view {name} is not a query", name.span)
    return query.transform(set_base_directory), replace(context, view_stack=stack, common_tables=frozendict())
