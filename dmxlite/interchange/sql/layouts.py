"""Query layouts, which combine the steps so that no intermediate column appears in the result.

Each takes the table, whose columns are unknown, the aliased values of each step by step name, and the result
expressions.
"""

from collections.abc import Iterable

from sqlglot import exp

from dmxlite.common.errors import NotSupportedError
from dmxlite.interchange.sql.builders import Sql, build_call, build_named_type
from dmxlite.interchange.sql.expansion import build_aggregate_select, select_aggregated_names

SOURCE_ALIAS = "source"
_MAX_POSTGRES_COLUMNS = 1664
_MAX_SQLITE_COLUMNS = 2000
_MAX_MYSQL_TABLES = 61


def build_cte_chain(table: exp.Table, steps: dict[str, list[Sql]], results: list[Sql]) -> exp.Select:
    """Each step is a CTE that adds columns to the previous one. The final EXCLUDE drops them."""
    tables = [table, *map(exp.table_, steps)]
    source_columns = exp.Star(
        except_=[exp.column(column.alias) for columns in steps.values() for column in columns]
    )
    query = _select_from([source_columns, *results], tables.pop())
    for (name, columns), previous_table in zip(steps.items(), tables, strict=True):
        query.with_(exp.to_identifier(name), _select_from([exp.Star(), *columns], previous_table), copy=False)
    return query


def build_lateral_joins(table: exp.Table, steps: dict[str, list[Sql]], results: list[Sql]) -> exp.Select:
    """Each step is a lateral join."""
    query = _select_source_and_results(table, results)
    for name, columns in steps.items():
        _append_lateral_join(
            query, exp.Select(expressions=columns).subquery(name, copy=False), is_cross_apply=False
        )
    return query


def build_cross_applies(table: exp.Table, steps: dict[str, list[Sql]], results: list[Sql]) -> exp.Select:
    """Each step is a CROSS APPLY of the values that SQL Server may inline, and one of the others."""
    aggregated_names = select_aggregated_names([value for step in steps.values() for value in step], results)
    query = _select_source_and_results(table, results)
    for name, values in steps.items():
        if inlined := [value for value in values if value.alias not in aggregated_names]:
            _append_lateral_join(
                query, exp.Select(expressions=inlined).subquery(name, copy=False), is_cross_apply=True
            )
        if aggregated := [value for value in values if value.alias in aggregated_names]:
            _append_lateral_join(
                query,
                build_aggregate_select(aggregated).subquery(f"{name}_max", copy=False),
                is_cross_apply=True,
            )
    return query


def build_nested_lateral_join(
    table: exp.Table, steps: dict[str, list[Sql]], results: list[Sql]
) -> exp.Select:
    """One lateral join of nested subqueries, each of which passes on the columns that are still needed.

    This is for PostgreSQL, which may memoize a lateral join under a key with a column per outer reference,
    and then exceeds its column limit. OFFSET 0 prevents it from inlining a value at every reference.
    """
    query = _select_source_and_results(table, results)
    if (inner := _nest_steps(steps, results, "PostgreSQL", _MAX_POSTGRES_COLUMNS)) is not None:
        _append_lateral_join(query, inner, is_cross_apply=False)
    return query


def build_scalar_subqueries(table: exp.Table, steps: dict[str, list[Sql]], results: list[Sql]) -> exp.Select:
    """Each result is a correlated subquery over the steps that it needs, since SQLite has no lateral join."""
    for result in results:
        inner = _nest_steps(_copy_dependencies(steps, result), [result], "SQLite", _MAX_SQLITE_COLUMNS)
        if inner is not None:
            result.set(
                "this", exp.Select(expressions=[result.this]).from_(inner, copy=False).subquery(copy=False)
            )
    return _select_source_and_results(table, results)


def _copy_dependencies(steps: dict[str, list[Sql]], result: Sql) -> dict[str, list[Sql]]:
    """Return copies of the values that `result` reads, directly or not."""
    live_names, needed_steps = _find_step_columns([result]), {}
    for name, values in reversed(steps.items()):
        if needed_values := [value.copy() for value in values if value.alias in live_names]:
            needed_steps[name] = needed_values
            live_names |= _find_step_columns(needed_values)
    return dict(reversed(needed_steps.items()))


def build_json_table_joins(table: exp.Table, steps: dict[str, list[Sql]], results: list[Sql]) -> exp.Select:
    """Each step is a JSON_TABLE of one row of doubles: the only lateral join in both MySQL and MariaDB."""
    if len(steps) >= _MAX_MYSQL_TABLES:
        raise NotSupportedError(
            f"the query joins {len(steps) + 1} tables, and MySQL allows {_MAX_MYSQL_TABLES}",
            hint="train a shallower tree, or export to PMML",
        )
    query = _select_source_and_results(table, results)
    for name, values in steps.items():
        columns = [
            exp.JSONColumnDef(
                this=exp.to_identifier(value.alias),
                kind=build_named_type("DOUBLE"),
                path=exp.Literal.string(f"$[{index}]"),
            )
            for index, value in enumerate(values)
        ]
        step = exp.JSONTable(
            this=build_call("JSON_ARRAY", *(value.this for value in values)),
            path=exp.Literal.string("$"),
            schema=exp.JSONSchema(expressions=columns),
        )
        query.append(
            "joins", exp.Join(this=exp.Alias(this=step, alias=exp.to_identifier(name)), kind="CROSS")
        )
    return query


def _nest_steps(
    steps: dict[str, list[Sql]], results: list[Sql], database_title: str, max_columns: int
) -> exp.Subquery | None:
    """Return a subquery per step, each inside the next. None if there are no steps."""
    live_names, selects = _find_step_columns(results), list[exp.Select]()
    for columns in reversed(steps.values()):
        for column in columns:
            live_names.pop(column.alias, None)
        if (column_count := len(live_names) + len(columns)) > max_columns:
            raise NotSupportedError(
                f"the query needs {column_count:,} values at once, "
                f"and {database_title} allows {max_columns:,}",
                hint="export one TARGET at a time, or train with a lower MAXIMUM_INPUT_ATTRIBUTES",
            )
        selects.append(exp.Select(expressions=[*map(exp.column, live_names), *columns]).offset(0, copy=False))
        live_names |= _find_step_columns(columns)
    inner = None
    for name, select in zip(steps, reversed(selects), strict=True):
        inner = (select if inner is None else select.from_(inner, copy=False)).subquery(name, copy=False)
    return inner


def _find_step_columns(values: Iterable[Sql]) -> dict[str, None]:
    """Return the names of the intermediate columns that `values` reference, as an ordered set."""
    return {
        column.name: None for value in values for column in value.find_all(exp.Column) if not column.table
    }


def _select_from(columns: list[Sql], table: exp.Table) -> exp.Select:
    table.set("alias", exp.TableAlias(this=exp.to_identifier(SOURCE_ALIAS)))
    return exp.Select(expressions=columns).from_(table, copy=False)


def _select_source_and_results(table: exp.Table, results: list[Sql]) -> exp.Select:
    return _select_from([exp.Column(this=exp.Star(), table=exp.to_identifier(SOURCE_ALIAS)), *results], table)


def _append_lateral_join(query: exp.Select, step: exp.Subquery, is_cross_apply: bool) -> None:
    lateral = exp.Lateral(this=step, cross_apply=is_cross_apply or None)
    query.append("joins", exp.Join(this=lateral, kind=None if is_cross_apply else "CROSS"))
