"""Binds DROP, RENAME, DELETE, UPDATE and CREATE DATA SOURCE."""

from collections.abc import Mapping

from dmxlite.catalog.objects import Catalog, CatalogObject, DataSource, MiningModel
from dmxlite.common.errors import ProgrammingError, attach_span
from dmxlite.common.identifiers import quote_name
from dmxlite.content.rowset import CONTENT_SCHEMA
from dmxlite.io.locations import Location
from dmxlite.io.opening import check_location
from dmxlite.planner.commands import plan as p
from dmxlite.planner.context import BindContext, check_new_name
from dmxlite.syntax import statements as s
lazy from dmxlite.expressions.batch_expressions import bind_batch_expression


def _get_objects_of_kind(catalog: Catalog, kind: str) -> Mapping[str, CatalogObject]:
    return (
        catalog.models if kind == s.MODEL else catalog.structures if kind == s.STRUCTURE else catalog.sources
    )


def bind_create_source(statement: s.CreateSource, context: BindContext) -> p.CreateDataSource:
    name = statement.name
    check_new_name(name.text, name.span)
    if name.key in context.catalog.sources and not statement.replace:
        raise ProgrammingError(
            f"a data source named {name} already exists", name.span, "use CREATE OR REPLACE"
        )
    location = Location(
        context.evaluate_string(statement.location),
        context.base_directory,
        context.evaluate_settings(statement.settings),
    )
    context.diagnostics.track_variables(location.text)
    with attach_span(statement.location.span):
        check_location(location)
    return p.CreateDataSource(DataSource(name.text, location))


def bind_drop(statement: s.Drop, context: BindContext) -> p.Drop | p.NoOperation:
    catalog, name = context.catalog, statement.name
    if statement.if_exists and name.key not in _get_objects_of_kind(catalog, statement.object_kind):
        return p.NoOperation()
    if statement.object_kind == s.STRUCTURE:
        structure = context.resolve_structure(name)
        return p.Drop((structure, *catalog.get_models_of(structure)))
    if statement.object_kind == s.MODEL:
        return p.Drop((context.resolve_model(name),))
    return p.Drop((context.resolve_data_source(name),))


def bind_rename(statement: s.Rename, context: BindContext) -> p.Rename:
    target, name = (
        context.resolve_model_or_structure(statement.name, statement.object_kind),
        statement.new_name,
    )
    check_new_name(name.text, name.span)
    if _get_objects_of_kind(context.catalog, statement.object_kind).get(name.key, target) is not target:
        raise ProgrammingError(f"a {statement.object_kind.lower()} named {name} already exists", name.span)
    return p.Rename(target, name.text)


def bind_delete(statement: s.Delete, context: BindContext) -> p.Delete:
    target = context.resolve_model_or_structure(statement.name, statement.object_kind)
    if isinstance(target, MiningModel) and statement.cases_only:
        hint = f"write DELETE FROM {quote_name(target.structure)}.CASES"
        raise ProgrammingError("cases belong to a structure, not to a model", statement.name.span, hint)
    return p.Delete(target, statement.cases_only)


def bind_update(statement: s.Update, context: BindContext) -> p.UpdateCaptions:
    model = context.resolve_model(statement.model)
    context.load_predictor(model, statement.model.span)  # raises if the model is not trained
    description = f"{quote_name(model.name)}.CONTENT"
    predicate = None
    if statement.where:
        predicate = bind_batch_expression(statement.where, CONTENT_SCHEMA, description, is_content=True)
    caption = bind_batch_expression(statement.caption, CONTENT_SCHEMA, description, is_content=True)
    return p.UpdateCaptions(model, caption, predicate, statement.model.span, statement.caption.span)
