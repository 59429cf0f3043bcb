"""Formats the DMX statements that recreate a structure or an untrained model."""

from collections.abc import Iterable, Mapping

from dmxlite.cases.stored_cases import Holdout
from dmxlite.catalog.objects import Catalog, MiningModel, Structure
from dmxlite.common.columns import Column, ContentType, Usage
from dmxlite.common.conversions import format_value
from dmxlite.common.identifiers import quote_name, quote_string

_INDENT = "    "


def format_structure_statement(structure: Structure) -> str:
    columns = _format_list(map(format_column_definition, structure.columns))
    head = f"CREATE {'SESSION ' * structure.session}MINING STRUCTURE {quote_name(structure.name)}"
    return f"{head} {columns}{_format_transform_clause(structure)}{_format_holdout_clause(structure.holdout)}"


def format_model_statement(model: MiningModel, catalog: Catalog) -> str:
    """Return CREATE MINING MODEL if the model owns its structure, else ALTER MINING STRUCTURE."""
    structure, kind = (
        catalog.get_structure_of(model),
        f"{'SESSION ' * model.session}MINING MODEL {quote_name(model.name)}",
    )
    if owns_structure(model, catalog):
        columns = _format_list(map(format_column_definition, model.columns))
        return (
            f"CREATE {kind} {columns}{_format_transform_clause(structure)}{_format_using_clause(model)}"
            f"{_format_holdout_clause(structure.holdout)}"
        )
    columns = _format_list(_format_model_column(column, model.nested_filters) for column in model.columns)
    head = f"ALTER MINING STRUCTURE {quote_name(structure.name)} ADD {kind}"
    return f"{head} {columns}{_format_using_clause(model)}"


def owns_structure(model: MiningModel, catalog: Catalog) -> bool:
    """Return whether CREATE MINING MODEL alone recreates both the model and its structure."""
    structure = catalog.get_structure_of(model)
    return (
        structure.implicit
        and structure.name == f"{model.name}_Structure"
        and not model.nested_filters
        and _get_column_layout(model.columns) == _get_column_layout(structure.columns)
        and catalog.get_models_of(structure) == [model]
    )


def _get_column_layout(columns: Iterable[Column]) -> list[object]:
    return [
        (column.name, column.source or column.name, _get_column_layout(column.columns)) for column in columns
    ]


def format_column_definition(column: Column) -> str:
    words = [quote_name(column.name), column.type, column.distribution, "NOT NULL" * column.not_null]
    if column.is_table:
        return _join_words(
            *words,
            *_format_usage(column),
            _format_list(map(format_column_definition, column.columns), _INDENT),
        )
    buckets = f"({column.bucket_method}, {column.bucket_count})" * (column.content is ContentType.DISCRETIZED)
    related = column.related_to and f"RELATED TO {quote_name(column.related_to)}"
    return _join_words(*words, f"{column.content}{buckets}", *_format_usage(column), related)


def _format_model_column(column: Column, filters: Mapping[str, str]) -> str:
    alias = f"AS {quote_name(column.name)}" * (column.name != column.source)
    nested = (
        _format_list([_format_model_column(nested_column, {}) for nested_column in column.columns], _INDENT)
        if column.is_table
        else None
    )
    filter = f"WITH FILTER({filters[column.name]})" if column.name in filters else None
    return _join_words(quote_name(column.source), alias, *_format_usage(column), nested, filter)


def _format_usage(column: Column) -> list[str]:
    usage = "" if column.usage is Usage.INPUT else column.usage
    return ["MODEL_EXISTENCE_ONLY" * column.existence_only, "REGRESSOR" * column.regressor, usage]


def _format_using_clause(model: MiningModel) -> str:
    parameters = ", ".join(f"{name} = {format_literal(value)}" for name, value in model.parameters.items())
    options = ", ".join(
        filter(None, ["DRILLTHROUGH" * model.drillthrough, model.filter and f"FILTER({model.filter})"])
    )
    algorithm = "AUTO" if model.is_auto else model.algorithm + f" ({parameters})" * bool(parameters)
    return f" USING {algorithm}" + f" WITH {options}" * bool(options)


def _format_transform_clause(structure: Structure) -> str:
    if structure.transform is None:
        return ""
    items = (f"{text} AS {quote_name(name)}" for name, text in structure.transform.expressions.items())
    return f" TRANSFORM {_format_list(items)}"


def _format_holdout_clause(holdout: Holdout) -> str:
    amounts = ((holdout.percent, "PERCENT"), (holdout.max_cases, "CASES"))
    limits = " OR ".join(f"{format_literal(amount)} {unit}" for amount, unit in amounts if amount)
    return f" WITH HOLDOUT ({limits})" + f" REPEATABLE({holdout.seed})" * bool(holdout.seed) if limits else ""


def format_literal(value: object) -> str:
    """Return `value` as a DMX literal."""
    if isinstance(value, list | tuple):
        return f"({', '.join(map(format_literal, value))})"
    if value is None or isinstance(value, bool):
        return "NULL" if value is None else str(value).upper()
    return (
        repr(value).removesuffix(".0")
        if isinstance(value, int | float)
        else quote_string(format_value(value))
    )


def _join_words(*words: str | None) -> str:
    return " ".join(filter(None, words))


def _format_list(items: Iterable[str], outer_indent: str = "") -> str:
    return "(" + ",".join(f"\n{outer_indent}{_INDENT}{item}" for item in items) + f"\n{outer_indent})"
