"""Dispatches a command to its binder, which validates it and changes nothing."""

from dmxlite.common.errors import NotSupportedError
from dmxlite.planner.commands.plan import NoOperation
from dmxlite.planner.context import BindContext
from dmxlite.planner.node import PlanNode
from dmxlite.syntax import statements as s
lazy from dmxlite.planner.commands.catalog_changes import (
    bind_create_source,
    bind_delete,
    bind_drop,
    bind_rename,
    bind_update,
)
lazy from dmxlite.planner.commands.definitions import (
    bind_add_model,
    bind_create_model,
    bind_create_structure,
    bind_select_into,
)
lazy from dmxlite.planner.commands.files import bind_copy, bind_export, bind_import
lazy from dmxlite.planner.commands.lifecycle import bind_alter_model, bind_clone_model
lazy from dmxlite.planner.commands.tables import bind_create_table, bind_create_view, bind_drop_table
lazy from dmxlite.planner.commands.training import bind_infer_model, bind_insert


def bind_command(statement: s.Statement, context: BindContext) -> PlanNode:
    match statement:
        case s.Create(if_not_exists=True) if statement.name.key in context.catalog.models:
            return NoOperation()
        case s.CreateStructure():
            return bind_create_structure(statement, context)
        case s.CreateModel():
            return bind_create_model(statement, context)
        case s.AddModel():
            return bind_add_model(statement, context)
        case s.SelectInto():
            return bind_select_into(statement, context)
        case s.InferModel():
            return bind_infer_model(statement, context)
        case s.Insert():
            return bind_insert(statement, context)
        case s.CreateSource():
            return bind_create_source(statement, context)
        case s.CloneModel():
            return bind_clone_model(statement, context)
        case s.AlterModel():
            return bind_alter_model(statement, context)
        case s.CreateView():
            return bind_create_view(statement, context)
        case s.CreateTable():
            return bind_create_table(statement, context)
        case s.Drop(object_kind=s.VIEW | s.TABLE):
            return bind_drop_table(statement, context)
        case s.Drop():
            return bind_drop(statement, context)
        case s.Rename():
            return bind_rename(statement, context)
        case s.Delete():
            return bind_delete(statement, context)
        case s.Update():
            return bind_update(statement, context)
        case s.Copy():
            return bind_copy(statement, context)
        case s.Export():
            return bind_export(statement, context)
        case s.Import():
            return bind_import(statement, context)
        case s.Use():  # there is one catalog per connection
            return NoOperation()
        case s.Unsupported():
            raise NotSupportedError(statement.reason, statement.span, statement.hint)
    raise TypeError(f"{type(statement).__name__} is not a command")
