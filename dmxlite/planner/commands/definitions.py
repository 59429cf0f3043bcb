"""Binds CREATE MINING STRUCTURE and MODEL, ADD MINING MODEL, and SELECT INTO."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count

from dmxlite.algorithms.registry import find_algorithm
from dmxlite.cases.stored_cases import Holdout
from dmxlite.catalog.objects import Catalog, CatalogObject, MiningModel, Structure
from dmxlite.common.columns import (
    Column,
    DataType,
    Usage,
    clear_regressor_flags,
    flatten_columns,
    has_time_key,
)
from dmxlite.common.errors import ProgrammingError, Span, attach_span
from dmxlite.common.identifiers import fold_name, quote_name
from dmxlite.expressions.constants import evaluate_constant, evaluate_integer
from dmxlite.planner.column_mapping import resolve_column
from dmxlite.planner.commands import plan as p
from dmxlite.planner.commands.auto_candidates import is_auto, list_suitable_algorithms
from dmxlite.planner.commands.filters import format_filter
from dmxlite.planner.commands.redefinition import fits_structure
from dmxlite.planner.commands.validation import (
    bind_parameters,
    check_definitions,
    check_model,
    check_unique,
)
from dmxlite.planner.context import BindContext, check_new_name
from dmxlite.syntax import nodes as n
from dmxlite.syntax import statements as s
lazy from dmxlite.planner.commands.transforms import bind_transform


def bind_create_structure(statement: s.CreateStructure, context: BindContext) -> p.CreateStructure:
    with attach_span(statement.name.span):
        check_definitions(statement.columns)
    for definition in statement.columns:
        for column in flatten_columns([definition.column]):
            if column.usage is not Usage.INPUT or column.existence_only or column.regressor:
                raise ProgrammingError(
                    f"{quote_name(column.name)} has a usage or a flag that belongs to a model",
                    definition.span,
                    "give it in ALTER MINING STRUCTURE ... ADD MINING MODEL",
                )
    check_new_name(statement.name.text, statement.name.span)
    replaced: tuple[CatalogObject, ...] = ()
    if existing_object := context.catalog.structures.get(statement.name.key):
        if not statement.replace:
            raise create_exists_error("structure", statement.name)
        dropped_models = context.catalog.get_models_of(existing_object)
        if dropped_models:
            names = ", ".join(quote_name(model.name) for model in dropped_models)
            context.diagnostics.add_notice(
                f"dropped the models of the replaced structure {quote_name(existing_object.name)}: {names}"
            )
        replaced = (existing_object, *dropped_models)
    columns = tuple(definition.column for definition in statement.columns)
    holdout = _bind_holdout(statement.holdout, columns, context)
    transform = bind_transform(statement.transform_columns, columns) if statement.transform_columns else None
    structure = Structure(statement.name.text, columns, holdout, statement.session, transform=transform)
    return p.CreateStructure(structure, replaced)


def bind_create_model(
    statement: s.CreateModel, context: BindContext, is_inferred: bool = False
) -> p.CreateModel:
    with attach_span(statement.name.span):
        check_definitions(statement.columns)
    replaced = find_replaced_objects(statement.name, context.catalog) if statement.replace else ()
    shared = _find_shared_structure(statement.name, context.catalog) if statement.replace else None
    context = replace(context, catalog=context.catalog.remove(*replaced))
    declared = [definition.column for definition in statement.columns]
    columns = tuple(map(_to_structure_column, declared))
    holdout = _bind_holdout(statement.using.holdout, columns, context)
    transform = (
        bind_transform(statement.transform_columns, columns, is_inferred)
        if statement.transform_columns
        else None
    )
    structure = Structure("", columns, holdout, statement.session, implicit=True, transform=transform)
    if shared and fits_structure(structure, shared, has_holdout_clause=bool(statement.using.holdout)):
        structure = shared
    else:
        structure = replace(structure, name=choose_structure_name(statement.name, context))
        if shared:
            context.diagnostics.add_notice(
                f"the columns, HOLDOUT or TRANSFORM of {statement.name} differ from those of its structure "
                f"{quote_name(shared.name)}, so it now has its own"
            )
    spans = {definition.column.name: definition.span for definition in statement.columns}
    using = replace(statement.using, holdout=None)
    model = _build_model(
        statement.name,
        structure,
        tuple(map(_to_model_column, declared)),
        using,
        {},
        statement.session,
        spans,
        context,
    )
    return p.CreateModel(replace(model, is_redefined=structure is shared), structure, replaced)


def find_replaced_objects(name: n.Name, catalog: Catalog) -> tuple[CatalogObject, ...]:
    """Return the model called `name`, if any, and its implicit structure if it has no siblings."""
    if (model := catalog.models.get(name.key)) is None:
        return ()
    structure = catalog.get_structure_of(model)
    return (
        (model, structure) if structure.implicit and catalog.get_models_of(structure) == [model] else (model,)
    )


def _find_shared_structure(name: n.Name, catalog: Catalog) -> Structure | None:
    """Return the structure of the model called `name`, if that model exists and has siblings."""
    if (model := catalog.models.get(name.key)) is None:
        return None
    structure = catalog.get_structure_of(model)
    return structure if len(catalog.get_models_of(structure)) > 1 else None


def bind_add_model(statement: s.AddModel, context: BindContext) -> p.AddModel:
    structure = context.resolve_structure(statement.structure)
    if statement.columns is None:
        columns, filters, spans = tuple(map(_to_model_column, structure.columns)), {}, {}
    else:
        with attach_span(statement.name.span):
            columns = _bind_model_columns(
                statement.columns, structure.columns, f"structure {quote_name(structure.name)}"
            )
        pairs = list(zip(columns, statement.columns, strict=True))
        tables = {column.name: column.columns for column in structure.columns}
        filters = {
            column.name: format_filter(reference.filter, tables[column.source], context.variables)
            for column, reference in pairs
            if reference.filter
        }
        spans = {column.name: reference.span for column, reference in pairs}
    model = _build_model(
        statement.name, structure, columns, statement.using, filters, statement.session, spans, context
    )
    return p.AddModel(model)


def bind_select_into(statement: s.SelectInto, context: BindContext) -> p.AddModel:
    original = context.resolve_model(statement.original)
    structure = context.catalog.get_structure_of(original)
    replaced = find_replaced_objects(statement.name, context.catalog) if statement.replace else ()
    replaced = tuple(item for item in replaced if item is not structure)
    context = replace(context, catalog=context.catalog.remove(*replaced))
    if statement.name.key in context.catalog.models:
        hint = f"write SELECT * OR REPLACE INTO, or DROP MINING MODEL {statement.name} first"
        raise ProgrammingError(f"a model named {statement.name} already exists", statement.name.span, hint)
    columns = original.columns
    with attach_span(statement.using.algorithm.span):
        algorithm = None if is_auto(statement.using) else find_algorithm(statement.using.algorithm.text)
        if algorithm and not (algorithm.supports_regressors or algorithm.supports_known_inputs):
            columns = tuple(map(clear_regressor_flags, columns))
    model = _build_model(
        statement.name,
        structure,
        columns,
        statement.using,
        original.nested_filters,
        original.session,
        {},
        context,
    )
    model = replace(model, filter=model.filter or original.filter)
    training = p.Train(structure, (model,), statement.original.span) if original.trained_model else None
    return p.AddModel(model, training, replaced)


def _build_model(
    name: n.Name,
    structure: Structure,
    columns: tuple[Column, ...],
    using: s.Using,
    nested_filters: dict[str, str],
    session: bool,
    spans: Mapping[str, Span],
    context: BindContext,
) -> MiningModel:
    check_new_name(name.text, name.span)
    if name.key in context.catalog.models:
        raise create_exists_error("model", name)
    if using.holdout:
        raise ProgrammingError(
            "the holdout belongs to the structure", using.holdout.span, "give it in CREATE MINING STRUCTURE"
        )
    with attach_span(using.algorithm.span):
        algorithm, *alternatives = (
            list_suitable_algorithms(columns, using.drillthrough, spans)
            if is_auto(using)
            else [find_algorithm(using.algorithm.text)]
        )
        is_compared = is_auto(using) and (bool(alternatives) or len(algorithm.auto_settings) > 1)
        if is_compared and using.parameters:
            raise ProgrammingError(
                "AUTO chooses the parameters itself",
                using.parameters[0].span,
                "name an algorithm to set them",
            )
        parameters = bind_parameters(algorithm, using.parameters, context)
        if not is_compared:
            check_model(algorithm, columns, parameters, spans)
        if using.drillthrough and not algorithm.supports_drillthrough:
            hint = f"read the cases with SELECT * FROM {quote_name(structure.name)}.CASES"
            raise ProgrammingError(f"{algorithm.name} does not offer DRILLTHROUGH", hint=hint)
    filter = format_filter(using.filter, structure.columns, context.variables) if using.filter else None
    return MiningModel(
        name.text,
        structure.name,
        columns,
        algorithm.name,
        parameters,
        using.drillthrough,
        filter,
        nested_filters,
        session or structure.session,
        is_auto=is_compared,
    )


def create_exists_error(noun: str, name: n.Name) -> ProgrammingError:
    hint = f"use CREATE OR REPLACE, or DROP MINING {noun.upper()} {name} first"
    return ProgrammingError(f"a {noun} named {name} already exists", name.span, hint)


def choose_structure_name(model: n.Name, context: BindContext) -> str:
    """Return `m_Structure`, numbered if that name is in use. An orphaned implicit structure is replaced."""
    for number in count(1):
        name = f"{model.text}_Structure" + (f"_{number}" if number > 1 else "")
        existing = context.catalog.structures.get(fold_name(name))
        if existing is None or (existing.implicit and not context.catalog.get_models_of(existing)):
            break
    if number > 1 and model.key not in context.catalog.models:
        context.diagnostics.add_notice(
            f"the usual name was in use, so the model's structure is {quote_name(name)}"
        )
    return name


def _bind_holdout(clause: s.HoldoutClause | None, columns: Sequence[Column], context: BindContext) -> Holdout:
    if clause is None:
        return Holdout()
    percent = evaluate_constant(clause.percent, context.variables, DataType.DOUBLE) if clause.percent else 0
    if percent is None or not 0 <= percent < 100:
        raise ProgrammingError("the holdout must be at least 0 and less than 100 PERCENT", clause.span)
    cases = evaluate_integer(clause.cases, context.variables, "the holdout's CASES") if clause.cases else 0
    seed = evaluate_integer(clause.seed, context.variables, "the seed") if clause.seed else 0
    if (percent or cases) and has_time_key(columns):
        raise ProgrammingError(
            "a time series cannot have a HOLDOUT", clause.span, "use HISTORIC_MODEL_COUNT to test it"
        )
    return Holdout(percent, cases, seed)


def _to_structure_column(column: Column) -> Column:
    nested = tuple(map(_to_structure_column, column.columns))
    return replace(column, columns=nested, usage=Usage.INPUT, existence_only=False, regressor=False)


def _to_model_column(column: Column) -> Column:
    return replace(column, source=column.name, columns=tuple(map(_to_model_column, column.columns)))


def _bind_model_columns(
    references: Sequence[s.ModelColumn], available: Sequence[Column], owner: str
) -> tuple[Column, ...]:
    columns = []
    for reference in references:
        column = resolve_column(available, reference.name, owner)
        if reference.nested is not None and not column.is_table:
            raise ProgrammingError(f"{reference.name} is not a table", reference.span)
        nested = _to_model_column(column).columns
        if reference.nested is not None:
            with attach_span(reference.span):
                nested = _bind_model_columns(
                    reference.nested, column.columns, f"table {quote_name(column.name)}"
                )
        name = reference.alias.text if reference.alias else column.name
        flags = {
            "usage": reference.usage,
            "existence_only": reference.existence_only,
            "regressor": reference.regressor,
        }
        columns.append(replace(column, name=name, source=column.name, columns=nested, **flags))  # type: ignore[arg-type]
    check_unique(
        [(column.name, reference.span) for column, reference in zip(columns, references, strict=True)]
    )
    for key in (column for column in available if column.is_key):
        if [column.source for column in columns].count(key.name) != 1:
            raise ProgrammingError(f"the model must include the key {quote_name(key.name)} of {owner}, once")
    return tuple(columns)
