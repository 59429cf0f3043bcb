"""PIVOT and UNPIVOT."""

from collections.abc import Callable, Sequence

from sqlglot import exp

from dmxlite.io.readers.duckdb_connection import quote_literal
from dmxlite.io.tsql.aggregates import AGGREGATES, build_aggregate
from dmxlite.io.tsql.errors import raise_unsupported
from dmxlite.io.tsql.expressions import Query, build_select_list
from dmxlite.io.tsql.operators import build_comparison, build_equality_key, build_group_output, unify_types
from dmxlite.io.tsql.scope import Relation, Scope
from dmxlite.io.tsql.types import TEXT, Value


def translate_pivot(
    node: exp.Expr, table_sql: str, relation: Relation, erase_type: Callable[[Value], Value]
) -> Query:
    """Apply the PIVOT or UNPIVOT `node` to `relation`. `erase_type` drops types in the untyped pass."""
    fields = node.args["fields"]
    has_other_clause = node.args.get("group") or node.args.get("include_nulls")
    if len(fields) != 1 or len(node.expressions) != 1 or has_other_clause:
        raise_unsupported(node)
    if not all(isinstance(item, exp.Column) for item in fields[0].expressions):
        raise_unsupported(node, "after IN, list names, as in ([2023], [2024])")
    build_query = _build_unpivot if node.args["unpivot"] else _build_pivot
    pivot_input = _PivotInput(table_sql, relation, erase_type)
    return build_query(pivot_input, node.expressions[0], fields[0].this, fields[0].expressions)


class _PivotInput:
    """The input table. It tracks the columns that the clause consumes; the others pass through."""

    def __init__(self, sql: str, relation: Relation, erase_type: Callable[[Value], Value]) -> None:
        self.sql, self._relation, self._erase_type = sql, relation, erase_type
        self._consumed_indices: set[int] = set()

    def consume_column(self, node: exp.Expr) -> tuple[str, Value]:
        """Return the name, as the table spells it, and the value of the column `node`."""
        if not isinstance(node, exp.Column):
            raise_unsupported(node, "name a column there")
        _, _, index = Scope([self._relation]).resolve_column(node)
        self._consumed_indices.add(index)
        return self._relation.names[index], self._get_value(index)

    def get_remaining_columns(self) -> tuple[list[str], list[Value]]:
        names = self._relation.names
        indices = [index for index in range(len(names)) if index not in self._consumed_indices]
        return [names[index] for index in indices], list(map(self._get_value, indices))

    def _get_value(self, index: int) -> Value:
        return self._erase_type(self._relation.get_column(index, None))


def _build_pivot(table: _PivotInput, call: exp.Expr, key: exp.Expr, headings: Sequence[exp.Expr]) -> Query:
    """Translate PIVOT (call FOR key IN (headings)) to one conditional aggregate per heading."""
    if call.name.upper() not in AGGREGATES or len(call.expressions) != 1:
        raise_unsupported(call, "write an aggregate of one column")
    _, value = table.consume_column(call.expressions[0])
    _, key_value = table.consume_column(key)
    aggregates = []
    for heading in headings:
        condition = build_comparison("=", key_value, Value(quote_literal(heading.name), TEXT))
        filtered_value = Value(f"CASE WHEN {condition} THEN {value.sql} END", value.type)
        aggregates.append(build_aggregate(call.name.upper(), filtered_value, False, ""))
    names, group_keys = table.get_remaining_columns()
    outputs = [*map(build_group_output, group_keys), *aggregates]
    group_by = ", ".join(map(build_equality_key, group_keys)) or "()"
    return Query(
        f"SELECT {build_select_list(outputs)} FROM {table.sql} GROUP BY {group_by}",
        [*names, *(heading.name for heading in headings)],
        [output.type for output in outputs],
    )


def _build_unpivot(table: _PivotInput, value: exp.Expr, key: exp.Expr, columns: Sequence[exp.Expr]) -> Query:
    """Translate UNPIVOT (value FOR key IN (columns)), which omits NULL values."""
    consumed = list(map(table.consume_column, columns))
    cells = unify_types([cell for _, cell in consumed])
    names, remaining_values = table.get_remaining_columns()
    outputs = [
        *remaining_values,
        Value(f"unnest([{', '.join(cell.sql for cell in cells)}])", cells[0].type),
        Value(f"unnest([{', '.join(quote_literal(name) for name, _ in consumed)}])", TEXT),
    ]
    sql = f"SELECT {build_select_list(outputs)} FROM {table.sql}"
    return Query(
        f"SELECT * FROM ({sql}) WHERE c{len(names)} IS NOT NULL",
        [*names, value.name, key.name],
        [output.type for output in outputs],
    )
