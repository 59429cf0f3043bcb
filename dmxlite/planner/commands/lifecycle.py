"""Binds CLONE and ALTER MINING MODEL."""

from dataclasses import replace

from dmxlite.algorithms.registry import find_algorithm
from dmxlite.catalog.objects import get_current_time
from dmxlite.common.columns import clear_regressor_flags
from dmxlite.common.errors import ProgrammingError, attach_span
from dmxlite.planner.commands import plan as p
from dmxlite.planner.commands.definitions import (
    choose_structure_name,
    create_exists_error,
    find_replaced_objects,
)
from dmxlite.planner.commands.validation import bind_parameters, check_model
from dmxlite.planner.context import BindContext, check_new_name
from dmxlite.syntax import statements as s


def bind_clone_model(statement: s.CloneModel, context: BindContext) -> p.CloneModel:
    """The clone has its own structure. It shares the original's cases and content, which are immutable."""
    name, original = statement.name, context.resolve_model(statement.original)
    check_new_name(name.text, name.span)
    if name.key == statement.original.key:
        raise ProgrammingError(f"model {name} cannot be a clone of itself", name.span)
    if name.key in context.catalog.models and not statement.replace:
        raise create_exists_error("model", name)
    replaced = find_replaced_objects(name, context.catalog)
    structure = replace(
        context.catalog.get_structure_of(original),
        name=choose_structure_name(name, replace(context, catalog=context.catalog.remove(*replaced))),
        session=statement.session,
        implicit=True,
        created=get_current_time(),
    )
    model = replace(
        original,
        name=name.text,
        structure=structure.name,
        session=statement.session,
        created=structure.created,
        is_redefined=False,
    )
    return p.CloneModel(model, structure, replaced, original)


def bind_alter_model(statement: s.AlterModel, context: BindContext) -> p.AlterModel:
    """A trained model is trained again, so that its parameters always describe its content."""
    original, span = context.resolve_model(statement.name), statement.name.span
    if original.is_auto and not original.trained_model:
        hint = "train the model first, or create it with a named algorithm"
        raise ProgrammingError(f"AUTO has not chosen an algorithm for {statement.name}", span, hint)
    with attach_span(span):
        algorithm = find_algorithm(original.algorithm)
        parameters = original.parameters | bind_parameters(algorithm, statement.parameters, context)
        columns = original.columns
        if not algorithm.supports_regressors:  # AUTO keeps the flags for its other candidates
            columns = tuple(map(clear_regressor_flags, columns))
        check_model(algorithm, columns, parameters, {})
    model = replace(original.to_untrained(), columns=columns, parameters=parameters, is_auto=False)
    structure = context.catalog.get_structure_of(model)
    return p.AlterModel(model, p.Train(structure, (model,), span) if original.trained_model else None)
