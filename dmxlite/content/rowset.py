"""Builds the 21 columns of `model.CONTENT`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.arrays import Mask, lengths_to_offsets, nest, to_mask
from dmxlite.common.conversions import TEXT, VARIANT
from dmxlite.content.nodes import ContentNode

DISTRIBUTION_SCHEMA = pa.schema(
    [
        ("ATTRIBUTE_NAME", TEXT),
        ("ATTRIBUTE_VALUE", VARIANT),
        ("SUPPORT", pa.float64()),
        ("PROBABILITY", pa.float64()),
        ("VARIANCE", pa.float64()),
        ("VALUETYPE", pa.int32()),
    ]
)
CONTENT_SCHEMA = pa.schema(
    [
        ("MODEL_CATALOG", TEXT),
        ("MODEL_SCHEMA", TEXT),
        ("MODEL_NAME", TEXT),
        ("ATTRIBUTE_NAME", TEXT),
        ("NODE_NAME", TEXT),
        ("NODE_UNIQUE_NAME", TEXT),
        ("NODE_TYPE", pa.int32()),
        ("NODE_GUID", TEXT),
        ("NODE_CAPTION", TEXT),
        ("CHILDREN_CARDINALITY", pa.uint32()),
        ("PARENT_UNIQUE_NAME", TEXT),
        ("NODE_DESCRIPTION", TEXT),
        ("NODE_RULE", TEXT),
        ("MARGINAL_RULE", TEXT),
        ("NODE_PROBABILITY", pa.float64()),
        ("MARGINAL_PROBABILITY", pa.float64()),
        ("NODE_DISTRIBUTION", pa.list_(pa.struct(DISTRIBUTION_SCHEMA))),
        ("NODE_SUPPORT", pa.float64()),
        ("MSOLAP_MODEL_COLUMN", TEXT),
        ("MSOLAP_NODE_SCORE", pa.float64()),
        ("MSOLAP_NODE_SHORT_CAPTION", TEXT),
    ]
)
DIMENSION_COLUMNS = [*CONTENT_SCHEMA.names[3:7], *CONTENT_SCHEMA.names[8:16], "NODE_SUPPORT"]


def build_content_rowset(nodes: Iterable[ContentNode]) -> pa.RecordBatch:
    """Return the rowset of depth-first `nodes`, without the names that `label_content` adds."""
    fields = dict(zip(ContentNode._fields, zip(*nodes, strict=True), strict=True))
    ids, child_counts = pa.array(fields["id"], TEXT), Counter(fields["parent"])
    columns = {
        "ATTRIBUTE_NAME": fields["attribute"],
        "NODE_NAME": ids,
        "NODE_UNIQUE_NAME": ids,
        "NODE_TYPE": np.array(fields["type"], np.int32),
        "NODE_CAPTION": fields["caption"],
        "CHILDREN_CARDINALITY": [child_counts.get(id, 0) for id in fields["id"]],
        "PARENT_UNIQUE_NAME": fields["parent"],
        "NODE_DESCRIPTION": fields["description"],
        "NODE_RULE": fields["rule"],
        "MARGINAL_RULE": fields["marginal_rule"],
        "NODE_PROBABILITY": fields["probability"],
        "MARGINAL_PROBABILITY": pc.coalesce(
            *(pa.array(fields[name], pa.float64()) for name in ("marginal_probability", "probability"))
        ),
        "NODE_DISTRIBUTION": _build_distribution_column(fields["distribution"]),
        "NODE_SUPPORT": fields["support"],
        "MSOLAP_MODEL_COLUMN": fields["column"],
        "MSOLAP_NODE_SCORE": fields["score"],
        "MSOLAP_NODE_SHORT_CAPTION": fields["short_caption"],
    }
    return pa.record_batch(
        [columns.get(field.name, pa.nulls(len(ids), field.type)) for field in CONTENT_SCHEMA],
        schema=CONTENT_SCHEMA,
    )


def _build_distribution_column(tables: Sequence[Sequence[tuple[Any, ...]]]) -> pa.Array:
    rows = list(chain.from_iterable(tables))
    names, values, *numbers = ([row[index] for row in rows] for index in range(len(DISTRIBUTION_SCHEMA)))
    # Unlike a caption, SSAS's tables show 0.0691694140876526 without an exponent.
    texts = [value if isinstance(value, str) else f"{value + 0.0:.15G}" for value in values]
    columns = [pa.array(names, TEXT), pa.array(texts, VARIANT)]
    columns += [pa.array(np.array(column, np.float64)) for column in numbers[:3]]
    columns.append(pa.array(np.array(numbers[3], np.int32)))
    return nest(
        lengths_to_offsets(np.array([len(table) for table in tables])), columns, list(DISTRIBUTION_SCHEMA)
    )


def label_content(
    rows: pa.RecordBatch, catalog: str, model: str, captions: Mapping[str, str]
) -> pa.RecordBatch:
    """Return `rows` with the catalog and model names, and the `captions` by node ID that UPDATE set."""
    columns = dict(zip(CONTENT_SCHEMA.names, rows.columns, strict=True))
    columns["MODEL_CATALOG"] = pa.repeat(pa.scalar(catalog, TEXT), len(rows))
    columns["MODEL_NAME"] = pa.repeat(pa.scalar(model, TEXT), len(rows))
    if captions:
        caption_indices = pc.index_in(columns["NODE_UNIQUE_NAME"], pa.array(list(captions), TEXT))
        renamed = pa.array(list(captions.values()), TEXT).take(caption_indices)
        columns["NODE_CAPTION"] = pc.coalesce(renamed, columns["NODE_CAPTION"])
    return pa.record_batch(list(columns.values()), schema=CONTENT_SCHEMA)


def mark_descendants(rows: pa.RecordBatch, node_id: str) -> Mask:
    """Return a mask of the rows that are descendants of `node_id`."""
    ids, parents = rows["NODE_UNIQUE_NAME"], rows["PARENT_UNIQUE_NAME"]
    is_descendant = np.zeros(len(rows), bool)
    level = pa.array([node_id], TEXT)
    while len(level):
        is_child = to_mask(pc.is_in(parents, level)) & ~is_descendant
        is_descendant |= is_child
        level = ids.filter(is_child)
    return is_descendant
