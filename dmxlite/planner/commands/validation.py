"""The rules for a structure's columns, and for a model's columns and parameters under its algorithm."""

from collections.abc import Iterable, Mapping, Sequence

from dmxlite.algorithms.base import STATE_CONTENT, Algorithm
from dmxlite.algorithms.common.parameters import Parameters, ParameterValue
from dmxlite.algorithms.common.regression import parse_forced_regressors
from dmxlite.catalog.objects import Catalog
from dmxlite.common import limits
from dmxlite.common.columns import (
    BucketMethod,
    Column,
    ContentType,
    DataType,
    Usage,
    find_column,
    flatten_columns,
)
from dmxlite.common.errors import ProgrammingError, Span, attach_span
from dmxlite.common.identifiers import find_closest, fold_name, format_names, quote_name
from dmxlite.expressions.constants import evaluate_constant
from dmxlite.planner.context import BindContext, check_new_name
from dmxlite.syntax import nodes as n
from dmxlite.syntax import statements as s
from dmxlite.syntax.statements import ColumnDefinition
lazy from dmxlite.algorithms.registry import list_algorithms

_NUMERIC = {DataType.LONG, DataType.DOUBLE, DataType.DATE}
_NOT_BOOLEAN = _NUMERIC | {DataType.TEXT}
_ALLOWED_TYPES = {
    ContentType.CONTINUOUS: _NUMERIC,
    ContentType.KEY_TIME: _NUMERIC,
    ContentType.DISCRETIZED: _NOT_BOOLEAN,
    ContentType.KEY: _NOT_BOOLEAN,
    ContentType.KEY_SEQUENCE: _NOT_BOOLEAN,
}


def check_definitions(definitions: Sequence[ColumnDefinition], is_nested: bool = False) -> None:
    if len(definitions) > limits.MAX_COLUMNS:
        raise ProgrammingError(f"there are more than the limit of {limits.MAX_COLUMNS:,} columns")
    columns = [definition.column for definition in definitions]
    check_unique(
        [(column.name, definition.span) for column, definition in zip(columns, definitions, strict=True)]
    )
    for definition in definitions:
        with attach_span(definition.span):
            _check_column(definition.column, columns, is_nested)
            if definition.column.is_table:
                check_definitions(definition.nested, is_nested=True)
    keys = [column.content for column in columns if column.is_key]
    if is_nested and len(keys) != 1:
        raise ProgrammingError(
            "a nested table needs exactly one key", hint="mark the column that names its rows KEY"
        )
    if not keys and any(column.is_table for column in columns):
        raise ProgrammingError(
            "cases with a nested table need a key", hint="add a KEY column beside the table"
        )
    if sum(column.content is ContentType.KEY_TIME for column in flatten_columns(columns)) > 1:
        raise ProgrammingError("there can be only one KEY TIME column")


def check_unique(names: Sequence[tuple[str, Span]]) -> None:
    folded_names = set()
    for name, span in names:
        check_new_name(name, span)
        if fold_name(name) in folded_names:
            raise ProgrammingError(
                f"there are two columns named {quote_name(name)}", span, "rename one of them"
            )
        folded_names.add(fold_name(name))


def _check_column(column: Column, siblings: Sequence[Column], is_nested: bool) -> None:
    name = quote_name(column.name)
    if column.is_table and is_nested:
        raise ProgrammingError(f"the table {name} cannot stand inside another table")
    if column.type not in _ALLOWED_TYPES.get(column.content, {column.type}):
        raise ProgrammingError(
            f"{name} is {column.type}, which cannot be {column.content}", hint="make it DISCRETE"
        )
    if column.content is ContentType.KEY_SEQUENCE and not is_nested:
        raise ProgrammingError(f"KEY SEQUENCE belongs in a nested table, and {name} is not in one")
    if column.type is DataType.TEXT and column.bucket_method is BucketMethod.CLUSTERS:
        raise ProgrammingError(f"CLUSTERS cannot discretize the text column {name}", hint="use EQUAL_AREAS")
    if not 2 <= column.bucket_count <= limits.MAX_BUCKETS:
        raise ProgrammingError(f"{name} needs from 2 to {limits.MAX_BUCKETS:,} buckets")
    if column.related_to is not None:
        related_column = find_column(siblings, column.related_to)
        is_relatable = related_column and (
            related_column.related_to
            or (related_column.is_key if is_nested else related_column.content in STATE_CONTENT)
        )
        if not is_relatable or related_column is column:
            raise ProgrammingError(
                f"{name} cannot be RELATED TO {quote_name(column.related_to)}",
                hint="name a nested key, a discrete case column or another related column beside it",
            )


def check_model(
    algorithm: Algorithm,
    columns: Sequence[Column],
    values: Mapping[str, ParameterValue],
    spans: Mapping[str, Span],
) -> None:
    """Validate a model's columns and parameters. `spans` maps column names to source spans."""
    for column in columns:
        with attach_span(spans.get(column.name)):
            _check_content(algorithm, column, None)
            for nested in column.columns:
                _check_content(algorithm, nested, column)
    attribute_columns = [column for column in columns if not column.is_key]
    if algorithm.needs_target and not any(column.is_predictable for column in columns):
        raise ProgrammingError(
            f"{algorithm.name} needs a column to predict", hint="add PREDICT after a column"
        )
    if not any(column.is_input for column in attribute_columns) and (
        algorithm.needs_input or not attribute_columns
    ):
        raise ProgrammingError(
            "the model has no input column", hint="add a column that is not KEY or PREDICT_ONLY"
        )
    parameters = Parameters(algorithm.parameters, values)
    parse_forced_regressors(columns, parameters)
    algorithm.validate(columns, parameters)


def _check_content(algorithm: Algorithm, column: Column, table: Column | None) -> None:
    name = quote_name(column.name)
    if column.is_key and (column.existence_only or (column.usage is not Usage.INPUT and table is None)):
        raise ProgrammingError(f"the key {name} only identifies; it cannot be predicted or flagged")
    if column.regressor and algorithm.supports_known_inputs:
        if column.content not in (ContentType.CONTINUOUS, ContentType.DISCRETE) or column.existence_only:
            raise ProgrammingError(f"{name} cannot be a REGRESSOR, since it is not CONTINUOUS or DISCRETE")
        return
    if column.regressor and (column.content is not ContentType.CONTINUOUS or column.existence_only):
        raise ProgrammingError(f"{name} cannot be a REGRESSOR, since it is not CONTINUOUS")
    if column.regressor and not algorithm.supports_regressors:
        raise ProgrammingError(f"{algorithm.name} has no regressors", hint=f"remove REGRESSOR from {name}")
    content = ContentType.DISCRETE if column.existence_only else column.content
    for applies, allowed, verb in (
        (column.is_input or column.is_key, algorithm.inputs, "use"),
        (column.is_predictable and not column.is_key, algorithm.targets, "predict"),
    ):
        if applies and content is not ContentType.KEY and content not in allowed:
            content_name = "MODEL_EXISTENCE_ONLY" if column.existence_only else content
            raise ProgrammingError(
                f"{algorithm.name} cannot {verb} the {content_name} column {name}",
                hint=_suggest_alternative(content, allowed, verb == "predict"),
            )


def bind_parameters(
    algorithm: Algorithm, settings: Sequence[n.Setting], context: BindContext
) -> dict[str, ParameterValue]:
    declared = {
        name: parameter for parameter in algorithm.parameters for name in (parameter.name, *parameter.aliases)
    }
    values: dict[str, ParameterValue] = {}
    for setting in settings:
        name = setting.name.key.upper()
        if name not in declared:
            match = find_closest(name, declared)
            names = ", ".join(parameter.name for parameter in algorithm.parameters if not parameter.hidden)
            hint = f"did you mean {match}?" if match else f"it has {names}"
            raise ProgrammingError(f"{algorithm.name} has no parameter {name}", setting.name.span, hint)
        parameter = declared[name]
        if parameter.name in values:
            raise ProgrammingError(f"{parameter.name} is given twice", setting.span)
        with attach_span(setting.span):
            values[parameter.name] = parameter.check(
                setting.value and evaluate_constant(setting.value, context.variables)
            )
    return values


def _suggest_alternative(content: ContentType, allowed: frozenset[ContentType], is_target: bool) -> str:
    """Return a hint that names a valid declaration, and an algorithm that accepts `content`."""
    candidates = [
        algorithm
        for algorithm in list_algorithms()
        if content in (algorithm.targets if is_target else algorithm.inputs)
    ]
    # Prefer a supervised algorithm, and among those the one that accepts the most content types.
    best = max(
        candidates, key=lambda item: (item.needs_target, len(item.targets), len(item.inputs)), default=None
    )
    if content is ContentType.CONTINUOUS and ContentType.DISCRETIZED in allowed:
        return "declare it DISCRETIZED" + (f", or use {best.name}" if best else "")
    if best and content is ContentType.KEY_TIME:
        return f"use {best.name}, or declare it KEY"
    if best and content is ContentType.KEY_SEQUENCE:
        return f"use {best.name}, or make the item the table's KEY"
    return f"it takes {', '.join(sorted(allowed))}" + (f"; or use {best.name}" if best else "")


def reject_name_conflicts(models: Iterable[str], structures: Iterable[str], catalog: Catalog) -> None:
    for kind, names, objects in (
        (s.MODEL, models, catalog.models),
        (s.STRUCTURE, structures, catalog.structures),
    ):
        if conflicts := [objects[fold_name(name)].name for name in names if fold_name(name) in objects]:
            noun = kind.lower() + "s" * (len(conflicts) > 1)
            raise ProgrammingError(
                f"the catalog already has the {noun} {format_names(conflicts)}",
                hint=f"nothing was imported; DROP or RENAME MINING {kind} {quote_name(conflicts[0])} first",
            )
