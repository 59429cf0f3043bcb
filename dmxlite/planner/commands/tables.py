"""Binds CREATE and DROP of views and temporary tables."""

from dataclasses import replace

from dmxlite.catalog.objects import TemporaryTable, View
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import suggest_name
from dmxlite.common.passwords import has_password
from dmxlite.planner.binder import bind_query, bind_source
from dmxlite.planner.commands import plan as p
from dmxlite.planner.context import BindContext, check_new_name
from dmxlite.syntax import nodes as n
from dmxlite.syntax import statements as s

_TYPES_BY_KIND: dict[str, type[View | TemporaryTable]] = {s.VIEW: View, s.TABLE: TemporaryTable}


def bind_create_view(statement: s.CreateView, context: BindContext) -> p.CreateView:
    _check_new_table(statement, s.VIEW, context)
    name, text = statement.name, statement.query_text
    for node in statement.query.walk():
        if isinstance(node, n.Variable):
            hint = "write the value, or keep the rows with CREATE TEMP TABLE"
            raise ProgrammingError("a view takes no @parameter", node.span, hint)
    if not statement.session and has_password(text):
        hint = "write ${VARIABLE} in its place, read a data source with OPENQUERY, or create a SESSION view"
        raise ProgrammingError(f"view {name} would store a password", name.span, hint)
    view = View(name.text, text, context.base_directory, statement.session)
    # Binding against the new catalog checks the names, and finds every cycle that this view would close.
    source = bind_source(
        statement.query, replace(context, catalog=context.catalog.put(view), view_stack=(view.name,))
    )
    return p.CreateView(view, source)


def bind_create_table(statement: s.CreateTable, context: BindContext) -> p.CreateTable:
    _check_new_table(statement, s.TABLE, context)
    return p.CreateTable(statement.name.text, bind_query(statement.query, context))


def bind_drop_table(statement: s.Drop, context: BindContext) -> p.Drop | p.NoOperation:
    name, expected_type = statement.name, _TYPES_BY_KIND[statement.object_kind]
    table = context.catalog.tables.get(name.key)
    if isinstance(table, expected_type):
        return p.Drop((table,))
    if table is not None:
        raise ProgrammingError(f"{name} is a {table.noun}", name.span, _suggest_drop(table, name))
    if statement.if_exists:
        return p.NoOperation()
    names = [other.name for other in context.catalog.tables.values() if isinstance(other, expected_type)]
    raise ProgrammingError(
        f"there is no {expected_type.noun} {name}", name.span, suggest_name(name.text, names)
    )


def _suggest_drop(table: View | TemporaryTable, name: n.Name) -> str:
    return f"remove it with DROP {s.VIEW if isinstance(table, View) else s.TABLE} {name}"


def _check_new_table(statement: s.Create, kind: str, context: BindContext) -> None:
    name = statement.name
    check_new_name(name.text, name.span)
    for noun, names in (("model", context.catalog.models), ("frame", context.frames)):
        if name.key in names:
            raise ProgrammingError(f"a {noun} named {name} already exists", name.span, "choose another name")
    if (existing := context.catalog.tables.get(name.key)) is None:
        return
    # Replacing a stored view by a session object would delete it from the catalog file.
    is_replaceable = isinstance(existing, _TYPES_BY_KIND[kind]) and (
        existing.session or not statement.session
    )
    if not (statement.replace and is_replaceable):
        hint = "use CREATE OR REPLACE" if is_replaceable else _suggest_drop(existing, name)
        raise ProgrammingError(f"a {existing.noun} named {name} already exists", name.span, hint)
