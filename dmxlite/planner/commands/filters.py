"""Validates a model filter and formats it as the DMX text that the catalog stores."""

from collections.abc import Sequence
from datetime import timezone
from typing import Any

from dmxlite.catalog.definitions import format_literal
from dmxlite.common.columns import Column, ContentType, DataType, find_column
from dmxlite.common.conversions import build_array
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import quote_name, suggest_name
from dmxlite.common.time_zones import parse_utc_offsets
from dmxlite.expressions.constants import evaluate_constant
from dmxlite.expressions.scope import Variables
from dmxlite.syntax import nodes as n

_SWAPPED_OPERATORS = {"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


_ORDERED = (ContentType.CONTINUOUS, ContentType.KEY_TIME, ContentType.KEY_SEQUENCE)


def format_filter(expression: n.Expression, columns: Sequence[Column], variables: Variables) -> str:
    """Return the filter as DMX with parameters substituted. SSAS's forms, IN and BETWEEN are allowed."""

    def format_operand(operand: n.Expression) -> str:
        text = format_filter(operand, columns, variables)
        is_compound = isinstance(operand, n.Operation) and operand.operator in ("AND", "OR", "IN", "BETWEEN")
        return f"({text})" if is_compound else text

    def format_comparison(reference: n.Reference, operator: str, value: n.Expression) -> str:
        column = _resolve_column(reference, columns)
        if not isinstance(value, n.Literal | n.Variable) or column.is_table:
            raise _create_filter_error(value)
        if operator not in ("=", "<>") and column.content not in _ORDERED:
            message = f"{operator} in a filter needs a continuous column, and {reference} is {column.content}"
            raise ProgrammingError(message, expression.span, "use = or <>")
        return (
            f"{quote_name(column.name)} {operator} "
            f"{format_literal(_get_filter_value(value, column, variables))}"
        )

    match expression:
        case n.Operation(_, "AND" | "OR" as operator, operands):
            return f" {operator} ".join(map(format_operand, operands))
        case n.Operation(_, "NOT", (n.Operation(_, "IS NULL", (n.Reference() as reference,)),)):
            return f"{quote_name(_resolve_column(reference, columns).name)} IS NOT NULL"
        case n.Operation(_, "NOT", (operand,)):
            return f"NOT {format_operand(operand)}"
        case n.Operation(_, "IS NULL", (n.Reference() as reference,)):
            return f"{quote_name(_resolve_column(reference, columns).name)} IS NULL"
        case n.Operation(_, "IN", (n.Reference() as reference, *choices)):
            return " OR ".join(format_comparison(reference, "=", choice) for choice in choices)
        case n.Operation(_, "BETWEEN", (n.Reference() as reference, low, high)):
            return f"{format_comparison(reference, '>=', low)} AND {format_comparison(reference, '<=', high)}"
        case n.Operation(_, operator, (n.Reference() as reference, value)) if operator in _SWAPPED_OPERATORS:
            return format_comparison(reference, operator, value)
        case n.Operation(_, operator, (value, n.Reference() as reference)) if operator in _SWAPPED_OPERATORS:
            return format_comparison(reference, _SWAPPED_OPERATORS[operator], value)
        case n.Reference() if _resolve_column(expression, columns).type is DataType.BOOLEAN:
            return quote_name(_resolve_column(expression, columns).name)
        case n.Exists(_, n.Reference() as reference):
            return f"EXISTS ({quote_name(_resolve_table(reference, columns).name)})"
        case n.Exists(
            _,
            n.Select(
                from_clause=n.NamedTable(path=path),
                where=where,
                top=None,
                group_by=(),
                having=None,
                offset=None,
                common_tables=(),
            ),
        ):
            table = _resolve_table(n.Reference(path[-1].span, path), columns)
            condition = f" WHERE {format_filter(where, table.columns, variables)}" if where else ""
            return f"EXISTS (SELECT * FROM {quote_name(table.name)}{condition})"
    raise _create_filter_error(expression)


def _get_filter_value(expression: n.Expression, column: Column, variables: Variables) -> Any:
    """Return the constant in the type of `column`. A zoned date becomes text that keeps its UTC offset."""
    value = evaluate_constant(expression, variables, column.type)
    if column.type is not DataType.DATE or value is None:
        return value
    text = build_array([str(evaluate_constant(expression, variables))])
    offset = parse_utc_offsets(text)[0].as_py()
    return value if offset is None else value.replace(tzinfo=timezone(offset)).isoformat(" ")


def _create_filter_error(node: n.Node) -> ProgrammingError:
    hint = "a filter compares a column with a literal, or uses IS NULL or EXISTS, joined by AND, OR and NOT"
    return ProgrammingError("this cannot stand in a filter", node.span, hint)


def _resolve_column(reference: n.Reference, columns: Sequence[Column]) -> Column:
    name = reference.path[-1]
    if column := find_column(columns, name.text):
        return column
    hint = suggest_name(name.text, [column.name for column in columns])
    raise ProgrammingError(f"a filter names the structure's columns, and there is no {name}", name.span, hint)


def _resolve_table(reference: n.Reference, columns: Sequence[Column]) -> Column:
    if not (table := _resolve_column(reference, columns)).is_table:
        raise ProgrammingError(f"{reference} is not a table", reference.span)
    return table
