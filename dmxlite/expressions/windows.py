"""Binds the window functions of a select list."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import suggest_name
from dmxlite.expressions.bound import BoundExpression, ColumnReference
from dmxlite.expressions.calls import is_scalar_call
from dmxlite.expressions.namespaces import BindScope, TableNamespace
from dmxlite.expressions.rows import SortKey
from dmxlite.expressions.schema import Field, Schema
from dmxlite.syntax import nodes as n


class WindowFunction(NamedTuple):
    """`category` is ranking, offset (the result is another row's value), frame value, or aggregate."""

    category: str
    parameters: str
    summary: str
    min_arguments: int = 1
    max_arguments: int = 1


WINDOW_FUNCTIONS = frozendict(
    row_number=WindowFunction("ranking", "", "The row's position in its partition, from 1.", 0, 0),
    rank=WindowFunction("ranking", "", "The position of the first tied row.", 0, 0),
    dense_rank=WindowFunction("ranking", "", "The rank, without gaps after ties.", 0, 0),
    percent_rank=WindowFunction("ranking", "", "(rank - 1) / (rows - 1).", 0, 0),
    cume_dist=WindowFunction("ranking", "", "The fraction of rows up to the last tied one.", 0, 0),
    ntile=WindowFunction("ranking", "n", "The row's bucket among n of equal size, from 1."),
    lag=WindowFunction("offset", "x [, n [, default]]", "The value n rows earlier.", 1, 3),
    lead=WindowFunction("offset", "x [, n [, default]]", "The value n rows later.", 1, 3),
    first_value=WindowFunction("frame value", "x", "The value in the frame's first row."),
    last_value=WindowFunction("frame value", "x", "The value in the frame's last row."),
    count=WindowFunction("aggregate", "x | *", "The number of values in the frame.", 0, 1),
    sum=WindowFunction("aggregate", "x", "The sum over the frame."),
    avg=WindowFunction("aggregate", "x", "The mean over the frame."),
    min=WindowFunction("aggregate", "x", "The minimum over the frame."),
    max=WindowFunction("aggregate", "x", "The maximum over the frame."),
    stdev=WindowFunction("aggregate", "x", "The sample standard deviation over the frame."),
    var=WindowFunction("aggregate", "x", "The sample variance over the frame."),
    median=WindowFunction("aggregate", "x", "The median over the frame."),
    quantile=WindowFunction("aggregate", "x, p", "The interpolated quantile p over the frame.", 2, 2),
)


class WindowCall(NamedTuple):
    """The integers are indices of input columns. `constant` is the n or p of the function's parameters."""

    syntax: n.Window
    argument: int | None
    constant: BoundExpression | None
    default: int | None
    partition_by: tuple[int, ...]
    order_by: tuple[SortKey, ...]
    frame_row_counts: tuple[BoundExpression | None, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Windowing:
    """`inputs` are evaluated per batch. The output has a column per input and then one per call."""

    inputs: tuple[BoundExpression, ...]
    calls: tuple[WindowCall, ...]
    schema: Schema


def bind_windows[T](
    outputs: Sequence[T], scope: BindScope, bind_output: Callable[[T], BoundExpression]
) -> tuple[Windowing, tuple[BoundExpression, ...]]:
    """Return the windowing of `outputs`, and their expressions over its columns."""
    rewriter = _WindowRewriter(scope, bind_output)
    rewritten = [
        output.transform(rewriter.substitute_node)
        if isinstance(output, n.Node) and n.has_window(output)
        else rewriter.add_input(output)
        for output in outputs
    ]
    windowing = rewriter.create_windowing()
    inner = scope._replace(namespace=TableNamespace(windowing.schema, "the windowed query"), outer=None)
    return windowing, tuple(
        ColumnReference(windowing.inputs[output].syntax, 0, output, schema=windowing.schema[output].nested)
        if isinstance(output, int)
        else inner.bind(output)
        for output in rewritten
    )


class _WindowRewriter:
    """Replaces window calls, and all that needs the FROM clause, with columns of a `Windowing`.

    Operators and scalar functions around a call stay in place, so that CASE still guards them.
    """

    def __init__(self, scope: BindScope, bind_output: Callable[..., BoundExpression]) -> None:
        self._scope = scope
        self._bind_output = bind_output
        self._input_syntax: list[object] = []
        self._inputs: list[BoundExpression] = []
        self._calls: list[WindowCall] = []

    def add_input(self, expression: object) -> int:
        if expression not in self._input_syntax:
            self._inputs.append(self._bind_output(expression))
            self._input_syntax.append(expression)
        return self._input_syntax.index(expression)

    def substitute_node(self, node: n.Node) -> n.Node | None:
        if isinstance(node, n.Window):
            if node not in (call.syntax for call in self._calls):
                self._calls.append(self._bind_call(node))
            name = f"window {[call.syntax for call in self._calls].index(node)}"
        elif _needs_from_clause(node):
            name = f"input {self.add_input(node)}"
        else:
            return None
        return n.Reference(node.span, (n.Name(node.span, name, name),))

    def create_windowing(self) -> Windowing:
        tables = [
            item.schema and tuple(field for field in item.schema if not field.is_hidden)
            for item in self._inputs
        ]
        inputs = (Field(f"input {index}", table) for index, table in enumerate(tables))
        results = (
            Field(f"window {index}", None if call.argument is None or is_aggregate else tables[call.argument])
            for index, call in enumerate(self._calls)
            for is_aggregate in [WINDOW_FUNCTIONS[call.syntax.name.key].category == "aggregate"]
        )
        return Windowing(tuple(self._inputs), tuple(self._calls), (*inputs, *results))

    def _bind_call(self, window: n.Window) -> WindowCall:
        _check_call(window)
        arguments = [None, *window.arguments] if window.name.key == "ntile" else window.arguments
        argument, constant, default = [*arguments, None, None, None][:3]
        bounds = (window.frame.start, window.frame.end) if window.frame else ()
        return WindowCall(
            window,
            self.add_input(argument) if argument else None,
            self._scope.bind_constant(constant) if constant else None,
            self.add_input(default) if default else None,
            tuple(map(self.add_input, window.partition_by)),
            tuple(SortKey(self.add_input(key.expression), key.descending) for key in window.order_by),
            tuple(
                self._scope.bind_constant(bound.row_count) if bound.row_count else None for bound in bounds
            ),
        )


def _needs_from_clause(node: n.Node) -> bool:
    if n.has_window(node):
        return False
    if isinstance(node, n.Function):
        return not is_scalar_call(node)
    if isinstance(node, n.Operation):
        return node.operator == "IN"  # its operand may be a subquery
    return isinstance(node, n.Reference | n.Select | n.Singleton | n.Exists)


def _check_call(window: n.Window) -> None:
    name = window.name.text
    if (function := WINDOW_FUNCTIONS.get(window.name.key)) is None:
        hint = suggest_name(name, list(map(str.upper, WINDOW_FUNCTIONS)))
        raise ProgrammingError(f"there is no window function {name}", window.span, hint)
    usage = f"write {name.upper()}({function.parameters}) OVER ([PARTITION BY ...] [ORDER BY ...])"
    if not function.min_arguments <= len(window.arguments) <= function.max_arguments:
        raise ProgrammingError(f"{name} does not take {len(window.arguments)} arguments", window.span, usage)
    if window.distinct and (function.category != "aggregate" or not window.arguments):
        raise ProgrammingError(f"{name} does not take DISTINCT", window.span, usage)
    if window.frame and function.category in ("ranking", "offset"):
        raise ProgrammingError(f"{name} does not take a window frame", window.frame.span, usage)
