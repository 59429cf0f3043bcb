"""Dispatches a command plan to its executor, which is imported on first use."""

from dmxlite.executor.context import Context
from dmxlite.planner.commands import plan as p
from dmxlite.planner.node import PlanNode
lazy from dmxlite.executor.commands.catalog_commands import (
    clone_model,
    create_data_source,
    create_model,
    create_structure,
    create_temporary_table,
    delete_content,
    drop_objects,
    rename_object,
    update_captions,
)
lazy from dmxlite.executor.commands.copy import copy_to_file
lazy from dmxlite.executor.commands.copy_table import copy_to_table
lazy from dmxlite.executor.commands.export import export_catalog, export_model
lazy from dmxlite.executor.commands.import_file import import_file
lazy from dmxlite.executor.commands.infer_model import infer_model
lazy from dmxlite.executor.commands.load_cases import declare_states
lazy from dmxlite.executor.commands.train import add_model, train_models


def execute_command(plan: PlanNode, context: Context) -> None:
    match plan:
        case p.CreateStructure():
            create_structure(plan, context)
        case p.CloneModel():
            clone_model(plan, context)
        case p.CreateModel():
            create_model(plan, context)
        case p.AddModel():
            add_model(plan, context)
        case p.InferModel():
            infer_model(plan, context)
        case p.Train():
            train_models(plan, context)
        case p.LoadCases():
            declare_states(plan, context)
        case p.CreateDataSource():
            create_data_source(plan, context)
        case p.CreateView():
            context.catalog = context.catalog.put(plan.view)
        case p.CreateTable():
            create_temporary_table(plan, context)
        case p.Drop():
            drop_objects(plan, context)
        case p.Rename():
            rename_object(plan, context)
        case p.Delete():
            delete_content(plan, context)
        case p.UpdateCaptions():
            update_captions(plan, context)
        case p.Copy():
            copy_to_file(plan, context)
        case p.CopyToTable():
            copy_to_table(plan, context)
        case p.ExportModel():
            export_model(plan, context)
        case p.ExportCatalog():
            export_catalog(plan, context)
        case p.Import():
            import_file(plan, context)
        case p.NoOperation():
            pass
        case _:
            raise TypeError(f"{type(plan).__name__} is not a command plan")
