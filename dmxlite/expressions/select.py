"""Binds the clauses of a SELECT that follow FROM, for both queries and nested selects."""

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any, NamedTuple

from dmxlite.common.errors import ProgrammingError
from dmxlite.expressions.bound import BoundExpression
from dmxlite.expressions.calls import resolve_function
from dmxlite.expressions.grouping import DOUBLE_SUM, GROUPED_QUERY, NUMERIC_COUNT, AggregateCall, Aggregation
from dmxlite.expressions.namespaces import BindScope, ResolvedColumn, TableNamespace
from dmxlite.expressions.rows import SortKey
from dmxlite.expressions.schema import Field, Schema
from dmxlite.syntax import nodes as n
lazy from dmxlite.expressions.windows import Windowing, bind_windows

# An alias defers the import, which NamedTuple would trigger by evaluating the annotation.
type _OptionalWindowing = Windowing | None


class BoundSelect(NamedTuple):
    """The clauses in evaluation order. With an `aggregation`, `having` and `outputs` read its columns.

    With a `windowing`, its inputs take the role of `outputs`, which then read its columns.

    `outputs` are the columns of `schema`, followed by any sort keys that are not among them.
    """

    where: BoundExpression | None
    aggregation: Aggregation | None
    having: BoundExpression | None
    outputs: tuple[BoundExpression, ...]
    schema: Schema
    sort_keys: tuple[SortKey, ...]
    top: BoundExpression | None
    windowing: _OptionalWindowing
    offset: BoundExpression | None

    @property
    def row_expressions(self) -> tuple[BoundExpression, ...]:
        """The expressions that are evaluated on the rows of the FROM clause."""
        first_step = self.aggregation or self.windowing
        expressions = first_step.inputs if first_step else self.outputs
        return (self.where, *expressions) if self.where else expressions


class _StarColumn(NamedTuple):
    star: n.Star
    column: ResolvedColumn


def bind_select(query: n.Select, scope: BindScope) -> BoundSelect:
    return _SelectBinder(query, scope).bind_clauses()


def _bind_output(scope: BindScope, output: n.Expression | _StarColumn) -> BoundExpression:
    if not isinstance(output, _StarColumn):
        return scope.bind(output)
    span, name = output.star.span, output.column.name
    return output.column.bind(n.Reference(span, (n.Name(span, name, name),)), scope, 0)


class _SelectBinder:
    """Expands `*`, ordinals and aliases, and then binds each clause."""

    def __init__(self, query: n.Select, scope: BindScope) -> None:
        self._query = query
        self._scope = scope
        self._aliases = {item.alias.key: item.expression for item in query.items if item.alias}
        self._names: list[str] = []
        self._outputs: list[n.Expression | _StarColumn] = []
        for item in query.items:
            if isinstance(star := item.expression, n.Star):
                columns = self._expand_star(star)
                self._names += (column.name for column in columns)
                self._outputs += (_StarColumn(star, column) for column in columns)
            else:
                self._names.append(self._get_output_name(item))
                self._outputs.append(item.expression)
        if query.is_windowed:
            self._outputs = [
                output.transform(self._expand_window_aliases) if isinstance(output, n.Node) else output
                for output in self._outputs
            ]

    def bind_clauses(self) -> BoundSelect:
        query, scope = self._query, self._scope
        top = scope.bind_constant(query.top) if query.top else None
        sort_keys = tuple(
            SortKey(self._add_sort_column(key.expression), key.descending) for key in query.order_by
        )
        where = scope.bind(self._expand_aliases(query.where)) if query.where else None
        offset = scope.bind_constant(query.offset) if query.offset else None
        aggregation, having, windowing = None, None, None
        output_syntax: Sequence[n.Expression | _StarColumn] = self._outputs
        if query.is_grouped:
            aggregation, having, output_syntax, scope = self._bind_grouped_clauses()
        if query.is_windowed:
            windowing, outputs = bind_windows(output_syntax, scope, partial(_bind_output, scope))
        else:
            outputs = tuple(_bind_output(scope, output) for output in output_syntax)
        schema = tuple(
            Field(name, output.schema and tuple(field for field in output.schema if not field.is_hidden))
            for name, output in zip(self._names, outputs, strict=False)
        )
        return BoundSelect(where, aggregation, having, outputs, schema, sort_keys, top, windowing, offset)

    def _bind_grouped_clauses(
        self,
    ) -> tuple[Aggregation, BoundExpression | None, list[n.Expression], BindScope]:
        """Return the aggregation, HAVING, and the outputs with the scope to bind them in."""
        rewriter = _AggregateRewriter(list(map(self._expand_group_key, self._query.group_by)), self._scope)
        outputs = [rewriter.rewrite(self._get_output_syntax(output)) for output in self._outputs]
        having = self._query.having and rewriter.rewrite(self._expand_aliases(self._query.having))
        aggregation = rewriter.bind_aggregation()
        scope = self._scope._replace(namespace=TableNamespace(aggregation.schema, GROUPED_QUERY), outer=None)
        return aggregation, scope.bind(having) if having else None, outputs, scope

    def _expand_window_aliases(self, node: n.Node) -> n.Node | None:
        if isinstance(node, n.Window):
            return self._expand_aliases(node)
        return node if isinstance(node, n.Select) else None

    def _get_output_syntax(self, output: n.Expression | _StarColumn) -> n.Expression:
        return output.star if isinstance(output, _StarColumn) else output

    def _get_output_name(self, item: n.SelectItem) -> str:
        expression = item.expression
        if item.alias:
            return item.alias.text
        if isinstance(expression, n.Reference):
            return self._scope.resolve_column(expression)[0].name
        if isinstance(expression, n.Function) and not n.is_aggregate(expression):
            return resolve_function(expression).column_name
        return "Expression"

    def _expand_star(self, star: n.Star) -> list[ResolvedColumn]:
        namespace = self._scope.namespace
        columns = namespace.expand_star(star.qualifier)
        if columns is None:
            raise ProgrammingError(f"{star.span.text} names nothing in FROM", star.span)
        for reference in star.excluded:
            path = (*star.qualifier, *reference.path) if len(reference.path) == 1 else reference.path
            excluded, _ = self._scope._replace(outer=None).resolve_column(replace(reference, path=path))
            if all(column.identity != excluded.identity for column in columns):
                raise ProgrammingError(f"{star.span.text} does not select {reference}", reference.span)
            columns = [column for column in columns if column.identity != excluded.identity]
        if not columns:
            raise ProgrammingError(f"{namespace.description} has no column for * to select", star.span)
        return columns

    def _resolve_ordinal(self, expression: n.Expression) -> int | None:
        """Return the index of the output that an integer literal denotes; None for other expressions."""
        self._scope.reject_quoted_name(expression, self._names)
        if not isinstance(expression, n.Literal) or type(expression.value) is not int:
            return None
        if not 1 <= expression.value <= len(self._names):
            raise ProgrammingError(
                f"there is no column {expression.value} in the select list", expression.span
            )
        return expression.value - 1

    def _add_sort_column(self, expression: n.Expression) -> int:
        """Return the index of the output to sort by, appending one if the select list lacks it."""
        if (index := self._resolve_ordinal(expression)) is not None:
            return index
        if isinstance(expression, n.Reference) and len(expression.path) == 1:
            expression = self._aliases.get(expression.path[0].key, expression)
        if expression not in self._outputs:
            expression = self._expand_aliases(expression)
            self._outputs.append(expression)
        return self._outputs.index(expression)

    def _expand_group_key(self, expression: n.Expression) -> n.Expression:
        if (index := self._resolve_ordinal(expression)) is None:
            return self._expand_aliases(expression)
        return self._get_output_syntax(self._outputs[index])

    def _expand_aliases(self, expression: n.Expression) -> n.Expression:
        """Replace each alias with its expression, unless a column has the same name."""
        if not self._aliases:
            return expression

        def substitute(node: n.Node) -> n.Node | None:
            if isinstance(node, n.Literal):
                self._scope.reject_quoted_name(node, self._names)
            if isinstance(node, n.Reference) and len(node.path) == 1 and node.path[0].key in self._aliases:
                return node if self._scope.find_column(node) else self._aliases[node.path[0].key]
            return node if isinstance(node, n.Select) else None

        expanded: n.Expression = expression.transform(substitute)
        return expanded


class _AggregateRewriter:
    """Replaces group keys and aggregate calls with references to the columns of an `Aggregation`."""

    def __init__(self, keys: list[n.Expression], scope: BindScope) -> None:
        self._scope = scope
        self._keys = keys
        self._column_names = {self._canonicalize(key): f"key {index}" for index, key in enumerate(keys)}
        self._calls: list[n.Function] = []

    def rewrite(self, expression: n.Expression) -> n.Expression:
        rewritten: n.Expression = expression.transform(self._substitute_node)
        return rewritten

    def bind_aggregation(self) -> Aggregation:
        """Return the aggregation that computes every column that `rewrite` has referenced."""
        return Aggregation(tuple(map(self._scope.bind, self._keys)), tuple(map(self._bind_call, self._calls)))

    def _bind_call(self, call: n.Function) -> AggregateCall:
        argument, *fraction = call.arguments
        counts_rows = call.name.key == "count" and isinstance(argument, n.Star)
        values = self._scope.bind(n.Literal(call.span, True) if counts_rows else argument)
        return AggregateCall(call, values, self._scope.bind_constant(fraction[0]) if fraction else None)

    def _canonicalize(self, value: Any) -> Any:
        """Return a key that is equal for expressions that differ only in how they spell a column."""
        if isinstance(value, n.Reference) and (resolved := self._scope.find_column(value)):
            return resolved[0].identity
        if isinstance(value, n.Node):
            members = (getattr(value, field.name) for field in fields(value) if field.compare)
            return type(value), *map(self._canonicalize, members)
        return tuple(map(self._canonicalize, value)) if isinstance(value, tuple) else (type(value), value)

    def _substitute_node(self, node: n.Node) -> n.Node | None:
        if isinstance(node, n.Name | n.Literal | n.Variable) or self._scope.is_subquery(node):
            return node
        if isinstance(node, n.Function) and n.is_aggregate(node) and node.name.key == "avg":
            terms = (
                replace(node, name=replace(node.name, text=key, key=key))
                for key in (DOUBLE_SUM, NUMERIC_COUNT)
            )
            return n.Arithmetic(node.span, ("/",), tuple(map(self.rewrite, terms)))
        canonical = self._canonicalize(node)
        if (
            canonical not in self._column_names
            and isinstance(node, n.Function)
            and (n.is_aggregate(node) or node.name.key in (DOUBLE_SUM, NUMERIC_COUNT))
        ):
            self._column_names[canonical] = f"aggregate {len(self._calls)}"
            self._calls.append(node)
        if name := self._column_names.get(canonical):
            return n.Reference(node.span, (n.Name(node.span, name, name),))
        if isinstance(node, n.Reference):
            self._scope.resolve_column(node)
        if isinstance(node, n.Reference | n.Select | n.Star):
            raise ProgrammingError(
                f"{node.span.text[:60]} is neither grouped nor inside an aggregate",
                node.span,
                "add its expression to GROUP BY, or wrap it in MIN, MAX, SUM, AVG or COUNT",
            )
        return None
