"""m.CONTENT and m.DIMENSION_CONTENT."""

import pyarrow as pa

from dmxlite.catalog.objects import MiningModel
from dmxlite.common.errors import Span
from dmxlite.content.rowset import DIMENSION_COLUMNS, label_content
from dmxlite.executor.context import Context
from dmxlite.planner.sources import DimensionContent, ModelRowset


def load_content(model: MiningModel, span: Span, context: Context) -> pa.RecordBatch:
    """Return a row per node of `model`, with the captions that UPDATE set."""
    nodes = context.load_predictor(model, span).model.rowset
    return label_content(nodes, context.catalog.name, model.name, model.captions)


def load_content_rowset(node: ModelRowset, context: Context) -> pa.RecordBatch:
    content = load_content(node.model, node.span, context)
    return content.select(DIMENSION_COLUMNS) if isinstance(node, DimensionContent) else content
