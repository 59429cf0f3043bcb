"""Binds and evaluates, in one step, a syntax tree that references no column."""

from typing import Any

from dmxlite.common.columns import DataType
from dmxlite.expressions.binder import create_bind_scope
from dmxlite.expressions.evaluate import compute_constant, compute_integer
from dmxlite.expressions.scope import Variables
from dmxlite.syntax import nodes as n


def evaluate_constant(expression: n.Expression, variables: Variables, type: DataType | None = None) -> Any:
    """Return the Python value of `expression`, converted to `type` if given."""
    if type is None and isinstance(expression, n.Literal | n.Variable):
        return expression.value if isinstance(expression, n.Literal) else variables.get_scalar(expression)
    return compute_constant(create_bind_scope(variables).bind(expression), variables, type)


def evaluate_integer(
    expression: n.Expression, variables: Variables, parameter_name: str, min_value: int = 0
) -> int:
    """Return the value of `expression`, which must be an integer >= `min_value`."""
    return compute_integer(
        create_bind_scope(variables).bind(expression), variables, parameter_name, min_value
    )
