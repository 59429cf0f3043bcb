"""Binds INSERT INTO, and the CREATE MINING MODEL that infers its columns from a source."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike, fspath

from dmxlite.algorithms.registry import find_algorithm
from dmxlite.catalog.objects import Binding, MiningModel, Structure
from dmxlite.common.columns import Column
from dmxlite.common.errors import ProgrammingError, Span, attach_span
from dmxlite.common.identifiers import format_count, format_names, quote_name
from dmxlite.io.readers.frames import is_frame
from dmxlite.io.source import SourceColumn
from dmxlite.planner.binder import bind_source
from dmxlite.planner.column_mapping import (
    ColumnMapping,
    map_by_name,
    map_by_position,
    resolve_listed_columns,
    resolve_source_index,
)
from dmxlite.planner.commands import plan as p
from dmxlite.planner.commands.auto_candidates import is_auto
from dmxlite.planner.commands.definitions import choose_structure_name, create_exists_error
from dmxlite.planner.commands.order_lines import group_order_lines
from dmxlite.planner.context import BindContext
from dmxlite.planner.node import SourceNode
from dmxlite.syntax import nodes as n
from dmxlite.syntax import statements as s
lazy from dmxlite.planner.commands.transforms import bind_source_transform
lazy from dmxlite.planner.derived_columns import find_derived_expression, map_derived_columns


def bind_infer_model(statement: s.InferModel, context: BindContext) -> p.InferModel:
    with attach_span(statement.using.algorithm.span):
        algorithm = None if is_auto(statement.using) else find_algorithm(statement.using.algorithm.text)
    if statement.name.key in context.catalog.models and not statement.replace:
        raise create_exists_error("model", statement.name)
    source, item_name = bind_source(statement.source, context), None
    if statement.basket_key:
        if statement.transform_columns:
            hint = "compute the column in a view or a subquery"
            raise ProgrammingError(
                "TRANSFORM derives case-level columns, and PER has none", statement.basket_key.span, hint
            )
        statement, item_name = group_order_lines(statement, source)
        source = bind_source(statement.source, context)
    derivations = (
        bind_source_transform(statement.transform_columns, source) if statement.transform_columns else []
    )
    columns = (*source.columns, *(SourceColumn(derivation.name) for derivation in derivations))
    target_indices = dict.fromkeys(resolve_source_index(name, columns) for name in statement.targets)
    return p.InferModel(
        statement, algorithm, source, tuple(target_indices), item_name, derivations=tuple(derivations)
    )


def bind_insert(
    statement: s.Insert, context: BindContext, source: SourceNode | None = None
) -> p.Train | p.LoadCases:
    """`source` is the statement's source if the caller has already bound it."""
    target = context.resolve_model_or_structure(statement.name, statement.object_kind)
    structure = context.catalog.get_structure_of(target) if isinstance(target, MiningModel) else target
    siblings = context.catalog.get_models_of(structure)
    models = (target,) if isinstance(target, MiningModel) else tuple(siblings)
    span = statement.name.span
    if statement.source is None:
        if statement.column_values:
            raise ProgrammingError("COLUMN_VALUES needs a source for the states", statement.span)
        reloads_cases = target is structure and (structure.binding is not None or structure.cases is None)
        return p.Train(structure, models, span, reloads_cases=reloads_cases)
    if (
        isinstance(target, MiningModel)
        and target.is_redefined
        and len(siblings) > 1
        and not statement.column_values
    ):
        return _bind_redefined_insert(statement, target, context, source)
    if not statement.column_values:
        if not statement.replace:
            _reject_appending(target, structure, siblings, span)
        elif isinstance(target, MiningModel):
            _reject_replacing_shared_cases(target, span, context)
    source = source or bind_source(statement.source, context)
    binding = None if statement.column_values else _build_binding(statement, target, context)
    loading = bind_load_cases(statement, structure, target.columns, source, binding, context)
    return loading if statement.column_values else p.Train(structure, models, span, loading)


def _bind_redefined_insert(
    statement: s.Insert, model: MiningModel, context: BindContext, source: SourceNode | None
) -> p.Train:
    """The source is loaded into a copy of the structure, since it may differ from the siblings' cases."""
    assert statement.source is not None
    shared = context.catalog.get_structure_of(model)
    name = choose_structure_name(statement.name, context)
    structure = replace(shared, name=name, implicit=True, session=model.session)
    model = replace(model, structure=name)
    source = source or bind_source(statement.source, context)
    binding = _build_binding(statement, model, context)
    loading = bind_load_cases(statement, structure, model.columns, source, binding, context)
    return p.Train(structure, (model,), statement.name.span, loading, shared_structure=shared)


def bind_load_cases(
    statement: s.Insert,
    structure: Structure,
    columns: Sequence[Column],
    source: SourceNode,
    binding: Binding | None,
    context: BindContext,
) -> p.LoadCases:
    """`columns` are those that the statement binds: the structure's, or those of one of its models."""
    with attach_span((statement.source or statement).span):
        source, mappings = _map_columns(structure, statement, columns, source, context)
    return p.LoadCases(statement, structure, source, tuple(mappings), binding)


def _reject_appending(
    target: MiningModel | Structure, structure: Structure, models: list[MiningModel], span: Span
) -> None:
    trained = [model for model in models if model.trained_model]
    name = quote_name(target.name)
    replace_all = f"INSERT OR REPLACE INTO MINING STRUCTURE {quote_name(structure.name)}"
    if target in trained:
        hint = f"training never appends: use INSERT OR REPLACE INTO, or DELETE FROM {name} first"
        raise ProgrammingError(f"model {name} is already trained", span, hint)
    if trained and not structure.cases:
        hint = f"use {replace_all}, which trains them again"
        raise ProgrammingError(f"structure {quote_name(structure.name)} has trained models", span, hint)
    if trained or (target is structure and structure.cases):
        hint = f"train on them with INSERT INTO {name} alone, or load others with {replace_all}"
        raise ProgrammingError(f"structure {quote_name(structure.name)} already has its cases", span, hint)


def list_trained_siblings(model: MiningModel, context: BindContext) -> list[str]:
    siblings = context.catalog.get_models_of(context.catalog.get_structure_of(model))
    return [sibling.name for sibling in siblings if sibling.trained_model and sibling.name != model.name]


def _reject_replacing_shared_cases(model: MiningModel, span: Span, context: BindContext) -> None:
    if sibling_names := list_trained_siblings(model, context):
        structure_name = quote_name(model.structure)
        raise ProgrammingError(
            f"the cases of structure {structure_name} also trained {format_names(sibling_names)}",
            span,
            f"retrain all its models with INSERT OR REPLACE INTO MINING STRUCTURE {structure_name}, "
            "or give this model its own structure with CREATE OR REPLACE MINING MODEL",
        )


def _build_binding(
    statement: s.Insert, target: MiningModel | Structure, context: BindContext
) -> Binding | None:
    """Return what rerunning the statement needs, or None if an @parameter supplied the rows."""
    assert statement.source is not None
    values = {}
    for variable in (node for node in statement.source.walk() if isinstance(node, n.Variable)):
        value = context.variables.get(variable)
        if is_frame(value):
            return None
        is_path = isinstance(value, PathLike)
        values[variable.name] = fspath(value) if is_path else context.variables.get_scalar(variable)
    columns = target.columns if isinstance(target, MiningModel) else None
    return Binding(statement.span.text, context.base_directory, values, columns)


def _map_columns(
    structure: Structure,
    statement: s.Insert,
    columns: Sequence[Column],
    source: SourceNode,
    context: BindContext,
) -> tuple[SourceNode, list[ColumnMapping]]:
    """Return `source` with the structure's derived columns, and the mappings."""
    owner = f"{statement.name}"
    # A model's statement may also bind the structure columns that the model omits.
    used_names = {column.source or column.name for column in columns} | {column.name for column in columns}
    other_columns = [column for column in structure.columns if column.name not in used_names]
    if statement.bindings is None:
        required = [] if statement.column_values else _deduplicate_aliases(columns)
        mappings = _map_named_columns(_deduplicate_aliases(columns), bool(required), structure, source)
        mappings += map_by_name(other_columns, source.columns, required=False)
    elif statement.by_name:
        required = resolve_listed_columns(statement.bindings, [*columns, *other_columns], owner)
        mappings = _map_named_columns(required, True, structure, source)
    else:
        required = []
        mappings = map_by_position(statement.bindings, [*columns, *other_columns], source.columns, owner)
        if isinstance(statement.source, n.Values) and len(source.columns) > len(statement.bindings):
            message = (
                f"a row has {len(source.columns)} values for "
                f"{format_count(len(statement.bindings), 'column')}"
            )
            raise ProgrammingError(message)
    if structure.transform:
        is_positional = statement.bindings is not None and not statement.by_name
        listed = {
            column.source or column.name: column
            for column in (*required, *(item.column for item in mappings))
        }
        source, mappings = map_derived_columns(
            structure.transform,
            [listed.get(column.name, column) for column in structure.columns],
            mappings,
            source,
            context.diagnostics,
            explicit_names=[mapping.column.name for mapping in mappings] if is_positional else (),
            required_names=[column.name for column in required],
        )
    mapped_names = [mapping.column.source or mapping.column.name for mapping in mappings]
    if len(set(mapped_names)) < len(mapped_names):
        raise ProgrammingError("two aliases of one structure column are bound", hint="bind only one of them")
    if not mapped_names:
        raise ProgrammingError("the statement binds no column")
    unbound = [column for column in structure.columns if column.name not in mapped_names]
    if not statement.column_values:
        if keys := [column.name for column in unbound if column.is_key]:
            raise ProgrammingError(
                f"the key {format_names(keys)} is not bound", statement.name.span, "add it to the column list"
            )
        if unbound:
            context.diagnostics.add_notice(
                f"not bound, so NULL in every case: {format_names(column.name for column in unbound)}"
            )
    return source, mappings


def _map_named_columns(
    columns: Sequence[Column], required: bool, structure: Structure, source: SourceNode
) -> list[ColumnMapping]:
    """A derived column is never `required` here, since the source need not have it."""
    mappings = []
    for column in columns:
        is_derived = structure.transform and find_derived_expression(structure.transform, column)
        mappings += map_by_name([column], source.columns, required and not is_derived)
    return mappings


def _deduplicate_aliases(columns: Sequence[Column]) -> list[Column]:
    """Return one model column per structure column, under the structure column's name."""
    by_source = {column.source or column.name: column for column in reversed(columns)}
    return [
        replace(column, name=name, columns=tuple(_deduplicate_aliases(column.columns)))
        for name, column in reversed(by_source.items())
    ]
