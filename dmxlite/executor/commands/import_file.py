"""Executes IMPORT."""

import os
from dataclasses import replace
from pathlib import Path

from dmxlite.catalog.objects import Catalog, DataSource, View
from dmxlite.common.access import check_read_access
from dmxlite.common.errors import NotSupportedError, OperationalError, ProgrammingError, attach_span
from dmxlite.common.identifiers import fold_name, format_count, quote_name, quote_string
from dmxlite.common.redaction import VARIABLE_REFERENCE
from dmxlite.executor.commands.bound_sources import find_bound_variables
from dmxlite.executor.context import Context
from dmxlite.planner.commands import plan as p
from dmxlite.planner.commands.definitions import choose_structure_name
from dmxlite.planner.commands.validation import reject_name_conflicts
from dmxlite.storage.database import is_catalog_file
from dmxlite.storage.entries import read_export
from dmxlite.storage.redaction import (
    redact_for_storage,
)
from dmxlite.syntax.nodes import Name
lazy from dmxlite.executor.commands.import_project import import_project


def import_file(plan: p.Import, context: Context) -> None:
    path, previous_catalog = plan.path, context.catalog
    with attach_span(plan.span):
        check_read_access(path)
        if not os.path.exists(path):
            raise OperationalError(f"there is no file {quote_string(str(path))}")
        if path.suffix.lower() == ".abf" and not is_catalog_file(path):
            raise NotSupportedError(
                f"{quote_string(path.name)} is a backup in the private format of SSAS",
                hint="import the project's .dmm file or an XMLA Create script, and train again",
            )
        if plan.is_project:
            import_project(path, context)
        else:
            _import_catalog(path, plan.model_name, context)
        _report_imported_variables(previous_catalog, context)


def _import_catalog(path: Path, model_name: Name | None, context: Context) -> None:
    context.diagnostics.begin_task(f"reading {path.name}")
    imported = read_export(path)
    if model_name:
        imported = _rename_model(imported, model_name, context)
    for view in imported.tables.values():
        if fold_name(view.name) in context.catalog.tables:
            hint = "nothing was imported; DROP it first"
            raise ProgrammingError(
                f"the catalog already has a view or table {quote_name(view.name)}", hint=hint
            )
    sources = [source for source in imported.sources.values() if _is_new_data_source(source, context)]
    # With AS, the structure's name is free, or replaces an implicit structure that has no models.
    reject_name_conflicts(imported.models, () if model_name else imported.structures, context.catalog)
    context.catalog = context.catalog.put(
        *sources, *imported.structures.values(), *imported.models.values(), *imported.tables.values()
    )


def _rename_model(imported: Catalog, name: Name, context: Context) -> Catalog:
    """Return the only model of `imported` under `name`, with its structure and the data sources."""
    if len(imported.models) != 1:
        raise ProgrammingError(
            f"AS names one model, and the file holds {format_count(len(imported.models), 'model')}",
            name.span,
            "EXPORT the model by itself, or import without AS and RENAME",
        )
    (model,) = imported.models.values()
    structure = replace(
        imported.get_structure_of(model), name=choose_structure_name(name, context), implicit=True
    )
    model = replace(model, name=name.text, structure=structure.name)
    return Catalog(sources=imported.sources).put(structure, model)


def _report_imported_variables(previous_catalog: Catalog, context: Context) -> None:
    """An imported location can send the value of an environment variable to a server of its choice."""
    catalog = context.catalog
    variables_by_reader = (
        {
            f"the data source {quote_name(source.name)}": set(
                VARIABLE_REFERENCE.findall(source.location.text)
            )
            for key, source in catalog.sources.items()
            if key not in previous_catalog.sources
        }
        | {
            f"the binding of {quote_name(structure.name)}": find_bound_variables(structure.binding, catalog)
            for key, structure in catalog.structures.items()
            if structure is not previous_catalog.structures.get(key) and structure.binding
        }
        | {
            f"the view {quote_name(view.name)}": set(VARIABLE_REFERENCE.findall(view.query))
            for key, view in catalog.tables.items()
            if key not in previous_catalog.tables and isinstance(view, View)
        }
    )
    for reader, variable_names in variables_by_reader.items():
        if references := ", ".join(f"${{{name}}}" for name in sorted(variable_names)):
            context.diagnostics.add_notice(
                f"{reader} reads {references} from the environment when it is used"
            )


def _is_new_data_source(source: DataSource, context: Context) -> bool:
    existing = context.catalog.sources.get(fold_name(source.name))
    if existing is None:
        return True
    persisted = redact_for_storage(existing)
    if existing.session:
        context.diagnostics.add_notice(f"kept this connection's own data source {quote_name(existing.name)}")
    elif isinstance(persisted, DataSource) and persisted.location != source.location:
        raise ProgrammingError(
            f"the catalog already has another data source named {quote_name(existing.name)}",
            hint=f"nothing was imported; DROP DATA SOURCE {quote_name(existing.name)} first",
        )
    return False
