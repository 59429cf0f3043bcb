"""OPENQUERY over files, in T-SQL or in DuckDB's dialect."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

from dmxlite.common.diagnostics import Diagnostics
from dmxlite.io.duckdb_query import QueryResult, TableName, TableScan, translate_recursion_error
from dmxlite.io.inference.typed_source import TypedSource
from dmxlite.io.options import Options
from dmxlite.io.readers.duckdb_connection import connect, quote_literal
from dmxlite.io.readers.files import TableEntry, resolve_table
from dmxlite.io.source import ColumnRequest, Source
from dmxlite.io.tsql.source import TsqlSource


def query_files(
    tables: Sequence[TableEntry], label: str, sql: str, options: Options, diagnostics: Diagnostics
) -> Source:
    """Return the result of `sql` over `tables`. `label` names the data source in error messages."""

    @cache
    def open_table(schema: str | None, name: str) -> TypedSource:
        return TypedSource(resolve_table(tables, schema, name, label).open(), options, diagnostics)

    if options.dialect == "tsql":
        return TsqlSource(sql, open_table, options, diagnostics)
    scans = {name: _scan_all_columns(open_table(*name)) for name in sorted(_find_table_names(sql), key=str)}
    return TypedSource(QueryResult(sql, scans), options, diagnostics)


def _scan_all_columns(source: TypedSource) -> TableScan:
    column_names = {ColumnRequest(index): column.name for index, column in enumerate(source.columns)}
    return TableScan(source, column_names)


def _find_table_names(sql: str) -> set[TableName]:
    """Return the tables that DuckDB's parser finds in `sql`, without its common table expressions."""
    nodes: list[dict[str, Any]] = []

    def collect_node(node: dict[str, Any]) -> dict[str, Any]:
        nodes.append(node)
        return node

    with connect() as database, translate_recursion_error():
        ((tree_json,),) = database.sql(f"SELECT json_serialize_sql({quote_literal(sql)})").fetchall()
        json.loads(tree_json, object_hook=collect_node)
    cte_names = {entry["key"].lower() for node in nodes for entry in node.get("cte_map", {}).get("map", ())}
    references = {
        (node["schema_name"].lower(), node["table_name"].lower())
        for node in nodes
        if node.get("type") == "BASE_TABLE"
    }
    return {
        (None if schema in ("", "main") else schema, name)
        for schema, name in references
        if schema or name not in cte_names
    }
