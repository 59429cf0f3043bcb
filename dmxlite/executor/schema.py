"""SELECT ... FROM $SYSTEM.rowset."""

import pyarrow as pa

from dmxlite.algorithms.base import Algorithm
from dmxlite.catalog.objects import View
from dmxlite.catalog.rowsets import SCHEMA_ROWSETS, FunctionInfo
from dmxlite.common.arrays import Rowset, concat_rowset
from dmxlite.content.rowset import CONTENT_SCHEMA
from dmxlite.executor.content import load_content
from dmxlite.executor.context import Context
from dmxlite.expressions.calls import DMX, list_functions
from dmxlite.planner.binder_rowsets import SYSTEM_ROWSETS, TABLES_SCHEMA
from dmxlite.planner.sources import SystemRowset
lazy from dmxlite.executor.pmml import build_catalog_pmml_rowset


def build_system_rowset(node: SystemRowset, context: Context) -> pa.RecordBatch:
    match name := node.name.removeprefix("$SYSTEM."):
        case "DMSCHEMA_MINING_MODEL_CONTENT":
            models = (model for model in context.catalog.models.values() if model.trained_model)
            return concat_rowset(
                Rowset(CONTENT_SCHEMA, (load_content(model, node.span, context) for model in models))
            )
        case "DMSCHEMA_MINING_MODEL_CONTENT_PMML" | "DMSCHEMA_MINING_MODEL_XML":
            return build_catalog_pmml_rowset(node.span, context)
        case "DBSCHEMA_TABLES":
            return _list_tables(context)
    return SCHEMA_ROWSETS[name](context.catalog, _list_supported_functions)


def _list_supported_functions(algorithm: Algorithm) -> list[FunctionInfo]:
    return [
        FunctionInfo(function.name, function.signature, function.summary, function.returns_table)
        for function in list_functions()
        if function.library == DMX and (not function.optional or function.name in algorithm.functions)
    ]


def _list_tables(context: Context) -> pa.RecordBatch:
    tables: list[tuple[str | None, str, str]] = [
        (None, model.name, "TABLE") for model in context.catalog.models.values()
    ]
    tables += [
        (None, table.name, "VIEW" if isinstance(table, View) else "LOCAL TEMPORARY")
        for table in context.catalog.tables.values()
    ]
    tables += [("$SYSTEM", name, "SCHEMA") for name in SYSTEM_ROWSETS]
    rows = [dict(zip(TABLES_SCHEMA.names, (context.catalog.name, *table), strict=False)) for table in tables]
    return pa.RecordBatch.from_pylist(rows, TABLES_SCHEMA)
