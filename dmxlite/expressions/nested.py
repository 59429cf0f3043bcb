"""Table-valued expressions: nested selects, literal tables and EXISTS."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa

from dmxlite.common.arrays import (
    Ints,
    is_table,
    lengths_to_offsets,
    nest,
    offsets_to_parent_indices,
    parent_indices_to_offsets,
    unnest,
)
from dmxlite.common.conversions import build_array
from dmxlite.common.errors import ProgrammingError
from dmxlite.expressions.bound import BoundExpression, Constant, Parameter
from dmxlite.expressions.evaluate import (
    compute_constant,
    compute_integer,
    evaluate,
    find_matching_rows,
    unify_types,
)
from dmxlite.expressions.namespaces import BindScope, TableNamespace
from dmxlite.expressions.rows import Rows, deduplicate_rows, flatten_rows, limit_rows, skip_rows, sort_rows
from dmxlite.expressions.schema import Field, Schema, drop_hidden_columns, flatten_schema, get_table_schema
from dmxlite.expressions.scope import RowBatch, Scope
from dmxlite.expressions.select import BoundSelect, bind_select
from dmxlite.syntax import nodes as n
lazy from dmxlite.expressions.window_evaluation import compute_windows


@dataclass(frozen=True, eq=False, repr=False)
class NestedSelect(BoundExpression):
    """A SELECT over the table that is its operand. It runs once, on the nested rows of all outer rows."""

    syntax: n.Select
    clauses: BoundSelect

    def compute(self, scope: Scope) -> pa.Array:
        inner, parent_indices, _ = enter_table(evaluate(self.operands[0], scope), scope)
        rows = compute_select_rows(self.syntax, self.clauses, inner, parent_indices, scope.size)
        offsets = parent_indices_to_offsets(rows.parent_indices, scope.size)
        return nest(offsets, rows.columns, _get_column_names(self))


@dataclass(frozen=True, eq=False, repr=False)
class LiteralTable(BoundExpression):
    """SELECT values [UNION SELECT values]... `columns` holds the cells in column-major order."""

    columns: tuple[tuple[BoundExpression, ...], ...]

    def compute(self, scope: Scope) -> pa.Array:
        columns, row_count = self.compute_columns(scope), len(self.columns[0])
        if scope.size > 1:
            by_outer_row = np.arange(row_count * scope.size).reshape(row_count, scope.size).T.ravel()
            columns = [column.take(by_outer_row) for column in columns]
        return nest(np.arange(scope.size + 1) * row_count, columns, _get_column_names(self))

    def compute_columns(self, scope: Scope) -> list[pa.Array]:
        """Return the columns: the first literal row for every row of `scope`, then the second, and so on."""
        return [_concatenate_cells(cells, scope) for cells in self.columns]


class Exists(BoundExpression):
    def compute(self, scope: Scope) -> pa.Array:
        offsets, _ = unnest(evaluate(self.operands[0], scope))
        return pa.array(np.diff(offsets) > 0)


def compute_select_rows(
    query: n.Select, clauses: BoundSelect, scope: Scope, parent_indices: Ints, parent_count: int
) -> Rows:
    """Run `clauses` for all parents at once, on the rows of `scope`, which are ordered by parent."""
    top = compute_integer(clauses.top, scope.variables, "TOP") if clauses.top else None
    offset = compute_integer(clauses.offset, scope.variables, "OFFSET") if clauses.offset else 0
    rows = _project_rows(clauses, scope, parent_indices, parent_count)
    if query.distinct:
        rows = deduplicate_rows(rows, len(clauses.schema), parent_count)
    if clauses.sort_keys:
        rows = sort_rows(rows, clauses.sort_keys, None if offset else top, parent_count)
    rows = Rows(rows.columns[: len(clauses.schema)], rows.parent_indices)
    if offset:
        rows = skip_rows(rows, offset, parent_count)
    if top is not None:
        rows = limit_rows(rows, top, parent_count)
    return flatten_rows(rows) if query.flattened else rows


def _project_rows(clauses: BoundSelect, scope: Scope, parent_indices: Ints, parent_count: int) -> Rows:
    variables = scope.variables
    scope, parent_indices = _filter_rows(clauses.where, scope, parent_indices)
    if clauses.aggregation:
        partial_groups = clauses.aggregation.aggregate_batch(scope, parent_indices, parent_count)
        scope, parent_indices = clauses.aggregation.merge_batches(partial_groups, variables, parent_count)
        scope, parent_indices = _filter_rows(clauses.having, scope, parent_indices)
    if clauses.windowing:
        inputs = Rows(evaluate_outputs(clauses.windowing.inputs, scope), parent_indices)
        columns = compute_windows(clauses.windowing, inputs, variables, parent_count).columns
        scope = Scope(RowBatch(columns, scope.size), variables)
    return Rows(evaluate_outputs(clauses.outputs, scope), parent_indices)


def evaluate_outputs(outputs: Sequence[BoundExpression], scope: Scope) -> list[pa.Array]:
    """Return the columns of a select list. Nested tables lose their hidden columns."""
    return [drop_hidden_columns(evaluate(output, scope)) for output in outputs]


def enter_table(table: pa.Array, outer: Scope) -> tuple[Scope, Ints, Ints]:
    """Return a scope over all nested rows of `table`, their parent indices, and the table's offsets."""
    offsets, rows = unnest(table)
    parent_indices = offsets_to_parent_indices(offsets)
    batch = RowBatch(rows.columns, len(parent_indices))
    return Scope(batch, outer.variables, outer=outer.take(parent_indices)), parent_indices, offsets


def bind_nested_select(query: n.Select, scope: BindScope) -> NestedSelect:
    domain = query.from_clause
    source: n.Expression
    if query.common_tables:
        raise ProgrammingError("a nested select takes no WITH", query.span)
    if isinstance(domain, n.NamedTable) and not domain.kind:
        source, qualifiers = n.Reference(domain.span, domain.path), [domain.path[-1].text]
    elif isinstance(domain, n.TableFunction):
        source, qualifiers = domain.function, []
    elif isinstance(domain, n.SourceTable) and isinstance(domain.source, n.Select | n.Singleton):
        source, qualifiers = domain.source, []
    else:
        raise ProgrammingError("a nested select reads a table column or a table function", domain.span)
    qualifiers += [domain.alias.text] if domain.alias else []
    table = scope.bind(source)
    namespace = TableNamespace(_require_table(table), f"the table {source.span.text[:60]}", qualifiers)
    clauses = bind_select(query, scope.enter_namespace(namespace))
    return NestedSelect(
        query,
        clauses,
        operands=(table,),
        nested_operands=clauses.row_expressions,
        schema=flatten_schema(clauses.schema) if query.flattened else clauses.schema,
    )


def bind_literal_table(singleton: n.Singleton, scope: BindScope) -> LiteralTable:
    columns = tuple(
        tuple(scope.bind(item.expression) for item in items) for items in zip(*singleton.rows, strict=True)
    )
    schema = tuple(
        Field(_get_item_name(item), next((cell.schema for cell in cells if cell.schema), None))
        for item, cells in zip(singleton.rows[0], columns, strict=True)
    )
    return LiteralTable(singleton, columns, operands=tuple(chain.from_iterable(columns)), schema=schema)


def bind_exists(exists: n.Exists, scope: BindScope) -> Exists:
    table = scope.bind(exists.table)
    _require_table(table)
    return Exists(exists, operands=(table,))


def _require_table(expression: BoundExpression) -> Schema:
    if (schema := get_table_schema(expression.schema)) is None:
        raise ProgrammingError(f"{expression.span.text} is not a table", expression.span)
    return schema


def _get_column_names(table: BoundExpression) -> list[str]:
    return [field.name for field in table.schema or ()]


def _get_item_name(item: n.SelectItem) -> str:
    if item.alias:
        return item.alias.text
    return item.expression.path[-1].text if isinstance(item.expression, n.Reference) else "Expression"


def _filter_rows(predicate: BoundExpression | None, scope: Scope, parent_indices: Ints) -> tuple[Scope, Ints]:
    if predicate is None or (indices := find_matching_rows(predicate, scope)) is None:
        return scope, parent_indices
    return scope.take(indices), parent_indices[indices]


def _concatenate_cells(cells: Sequence[BoundExpression], scope: Scope) -> pa.Array:
    if len(cells) == 1:
        return evaluate(cells[0], scope)
    if scope.size == 1 and all(isinstance(cell, Constant | Parameter) for cell in cells):
        return build_array([compute_constant(cell, scope.variables) for cell in cells])
    arrays = [evaluate(cell, scope) for cell in cells]
    tables = [unnest(array) for array in arrays if is_table(array.type)]
    if len(tables) < len(arrays) or len({rows.num_columns for _, rows in tables}) > 1:
        return pa.concat_arrays(unify_types(arrays))
    columns = [
        pa.concat_arrays(unify_types(chunks))
        for chunks in zip(*(rows.columns for _, rows in tables), strict=True)
    ]
    lengths = np.concatenate([np.diff(offsets) for offsets, _ in tables])
    return nest(lengths_to_offsets(lengths), columns, list(tables[0][1].schema))
