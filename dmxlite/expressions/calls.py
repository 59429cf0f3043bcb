"""The function registry, and a call as functions see it: `CallSite` at bind time, `Call` at run time."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from dmxlite.common.columns import DataType
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import find_closest
from dmxlite.expressions.bound import BoundExpression, ColumnReference
from dmxlite.expressions.evaluate import compute_constant
from dmxlite.expressions.namespaces import BindScope
from dmxlite.expressions.registry import DMX as DMX
from dmxlite.expressions.registry import EXCEL as EXCEL
from dmxlite.expressions.registry import VBA as VBA
from dmxlite.expressions.registry import Registry, Routine
from dmxlite.expressions.scope import Scope
from dmxlite.syntax import nodes as n
lazy from dmxlite.expressions.function_hints import EQUIVALENTS

type FunctionBinder = Callable[[CallSite], BoundExpression]
type Function = Routine[FunctionBinder]
type Implementation = Callable[[Call], pa.Array]

_FUNCTIONS = Registry[FunctionBinder]("dmxlite.expressions.functions")

# Registers a function that binds its own arguments, because they are model columns, flags or tables.
register_binder = _FUNCTIONS.register
list_functions = _FUNCTIONS.list_routines


@dataclass(frozen=True, eq=False, repr=False)
class FunctionCall(BoundExpression):
    """A call whose `kernel` holds all that the binder resolved.

    `reads_model` marks a prediction, and `is_numeric` a result that is known to be a number.
    """

    kernel: Callable[[Scope], pa.Array]
    reads_model: bool = False
    is_numeric: bool = False

    def compute(self, scope: Scope) -> pa.Array:
        return self.kernel(scope)


def reads_model(expression: BoundExpression) -> bool:
    return any(isinstance(node, FunctionCall) and node.reads_model for node, _ in expression.walk())


class Usage(NamedTuple):
    """Creates the errors of one call. Kernels may keep it, whereas a `CallSite` holds parameter values."""

    definition: Function
    node: n.Function

    def create_error(
        self, complaint: str, argument: n.Node | BoundExpression | None = None
    ) -> ProgrammingError:
        span = (argument or self.node).span
        return ProgrammingError(
            f"{self.definition.name} {complaint}", span, f"write {self.definition.signature}"
        )


class CallSite:
    """A call that is being bound. `arguments` are syntax nodes, from which `pop_flag` removes flags."""

    def __init__(self, definition: Function, node: n.Function, scope: BindScope) -> None:
        self.definition = definition
        self.node = node
        self.scope = scope
        self.arguments = list(node.arguments)
        self.usage = Usage(definition, node)

    def __len__(self) -> int:
        return len(self.arguments)

    def bind_argument(self, index: int) -> BoundExpression:
        return self.scope.bind(self.arguments[index])

    def bind_constants(self, start: int) -> tuple[BoundExpression, ...]:
        """Bind the arguments from index `start`, which may reference no column."""
        return tuple(map(self.scope.bind_constant, self.arguments[start:]))

    def pop_flag(self, choices: Collection[str], start: int = 1) -> str | None:
        """Remove and return the one bare word among `choices` in the arguments from index `start`, if any."""
        flags = [
            (index, argument.path[0].key.upper())
            for index, argument in enumerate(self.arguments)
            if index >= start and isinstance(argument, n.Reference) and len(argument.path) == 1
            if argument.path[0].key.upper() in choices
        ]
        if len(flags) > 1:
            raise self.usage.create_error(
                f"takes only one of {', '.join(choices)}", self.arguments[flags[1][0]]
            )
        if not flags:
            return None
        index, flag = flags[0]
        del self.arguments[index]
        return flag

    def check_argument_count(self, max_count: int) -> None:
        if len(self.arguments) > max_count:
            raise self.usage.create_error("does not take this argument", self.arguments[max_count])


class Call:
    """A scalar function's bound `arguments`, not yet evaluated, and the rows to evaluate them on."""

    def __init__(self, usage: Usage, arguments: Sequence[BoundExpression], scope: Scope) -> None:
        self.arguments = arguments
        self.scope = scope
        self.error = usage.create_error

    def __len__(self) -> int:
        return len(self.arguments)

    def evaluate_constant(self, index: int, type: DataType | None = None) -> Any:
        """Return the Python value of argument `index`, which may reference no column."""
        argument = self.arguments[index]
        for node, level in argument.walk():
            if (isinstance(node, ColumnReference) and node.depth >= level) or reads_model(node):
                raise ProgrammingError(
                    f"{node.span.text} is not a constant", node.span, "put text in 'single quotes'"
                )
        return compute_constant(argument, self.scope.variables, type)


def register_function(
    signature: str, summary: str, min_arguments: int, max_arguments: int | None, **details: Any
) -> Callable[[Implementation], Implementation]:
    """Register a scalar function whose arguments are ordinary expressions, in any module of `functions/`."""

    def register(implementation: Implementation) -> Implementation:
        register_binder(signature, summary, min_arguments, max_arguments, **details)(
            partial(_bind_scalar_call, implementation)
        )
        return implementation

    return register


def _bind_scalar_call(implementation: Implementation, site: CallSite) -> BoundExpression:
    arguments, usage = tuple(map(site.scope.bind, site.arguments)), site.usage
    return FunctionCall(
        site.node, lambda scope: implementation(Call(usage, arguments, scope)), operands=arguments
    )


def is_scalar_call(node: n.Function) -> bool:
    """Return whether the result of `node` depends only on the values of its arguments."""
    binder = resolve_function(node).run
    return isinstance(binder, partial) and binder.func is _bind_scalar_call


def resolve_function(node: n.Function) -> Function:
    """Return the function that `node` calls. An unqualified name prefers DMX, then VBA."""
    if function := _FUNCTIONS.find(node.name.key, node.library):
        return function
    if not node.library and node.name.key in n.AGGREGATES:
        raise ProgrammingError(f"{node.name.text} takes one argument", node.span)
    if equivalent := EQUIVALENTS.get(node.name.key):
        raise ProgrammingError(f"there is no function {node.name.text}", node.span, f"write {equivalent}")
    names = [*(function.name for function in list_functions()), *map(str.upper, n.AGGREGATES)]
    match = find_closest(node.name.text, names)
    library = f"{node.library.upper()} " if node.library else ""
    raise ProgrammingError(
        f"there is no {library}function {node.name.text}", node.span, match and f"did you mean {match}?"
    )


def bind_call(node: n.Function, scope: BindScope) -> BoundExpression:
    if n.is_aggregate(node):
        raise ProgrammingError(
            f"{node.name.text} cannot stand here",
            hint="aggregates belong in the select list, HAVING or ORDER BY",
        )
    definition = resolve_function(node)
    site = CallSite(definition, node, scope)
    if node.distinct:
        raise site.usage.create_error("does not take DISTINCT")
    if len(site) < definition.min_arguments:
        raise site.usage.create_error("needs more arguments")
    if definition.max_arguments is not None:
        site.check_argument_count(definition.max_arguments)
    return definition.run(site)
