"""m.PMML and the MODEL_CONTENT_PMML rowset."""

from typing import Any

import pyarrow as pa

from dmxlite.catalog.objects import MiningModel
from dmxlite.common.errors import NotSupportedError, Span, attach_span
from dmxlite.common.identifiers import quote_name
from dmxlite.executor.context import Context
from dmxlite.executor.scoring_export import build_pmml
from dmxlite.planner.binder_rowsets import PMML_SCHEMA
from dmxlite.planner.sources import Pmml


def build_model_pmml_rowset(node: Pmml, context: Context) -> pa.RecordBatch:
    with attach_span(node.span):
        return pa.RecordBatch.from_pylist([_build_row(node.model, node.span, context)], PMML_SCHEMA)


def build_catalog_pmml_rowset(span: Span, context: Context) -> pa.RecordBatch:
    rows = []
    for model in context.catalog.models.values():
        if model.trained_model is not None:
            try:
                rows.append(_build_row(model, span, context))
            except NotSupportedError as error:
                context.diagnostics.add_notice(f"left out {quote_name(model.name)}: {error.message}")
    return pa.RecordBatch.from_pylist(rows, PMML_SCHEMA)


def _build_row(model: MiningModel, span: Span, context: Context) -> dict[str, Any]:
    text = build_pmml(context.load_predictor(model, span), {}, context.diagnostics)
    return {
        "MODEL_CATALOG": context.catalog.name,
        "MODEL_NAME": model.name,
        "MODEL_PMML": text,
        "SIZE": len(text.encode()),
    }
