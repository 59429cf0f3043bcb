"""The Content tab, which shows the nodes of any model."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.arrays import Ints, lengths_to_offsets, offsets_to_local_indices, to_numpy, unnest
from dmxlite.content.reading import NODE_TYPE_NAMES, VALUE_TYPE_NAMES
from dmxlite.content.rowset import CONTENT_SCHEMA
from dmxlite.viewer.tabs import Tab

MAX_NODES, MAX_ROWS = 20_000, 300_000
# Constant, redundant or serialized separately.
_OMITTED_COLUMNS = (
    "MODEL_CATALOG",
    "MODEL_SCHEMA",
    "MODEL_NAME",
    "NODE_NAME",
    "NODE_GUID",
    "NODE_DISTRIBUTION",
)


def build_outline_tab(rows: pa.RecordBatch) -> Tab:
    """Build the tab from the content `rows`, truncating the deepest levels and longest distributions."""
    tab = Tab("outline", "Content")
    if len(rows) > MAX_NODES:
        tab.record_omission(len(rows) - MAX_NODES, "node")
        rows = rows.take(np.sort(_order_breadth_first(rows)[:MAX_NODES]))
    offsets, distributions = unnest(rows["NODE_DISTRIBUTION"])
    lengths, ranks = np.diff(offsets), offsets_to_local_indices(offsets)
    max_length = int(np.partition(ranks, MAX_ROWS)[MAX_ROWS]) if len(ranks) > MAX_ROWS else MAX_ROWS
    selected_rows = distributions.filter(ranks < max_length)
    tab.record_omission(len(distributions) - len(selected_rows), "distribution row")
    tab.data = {
        "columns": {name: rows[name] for name in CONTENT_SCHEMA.names if name not in _OMITTED_COLUMNS},
        "parents": _compute_parent_indices(rows),
        "lengths": lengths,
        "offsets": lengths_to_offsets(np.minimum(lengths, max_length)),
        "distribution": dict(zip(selected_rows.schema.names, selected_rows.columns, strict=True)),
        "nodeTypes": NODE_TYPE_NAMES,
        "valueTypes": VALUE_TYPE_NAMES,
    }
    return tab


def _compute_parent_indices(rows: pa.RecordBatch) -> Ints:
    """Return the row index of each node's parent, or -1 for a root."""
    return to_numpy(pc.index_in(rows["PARENT_UNIQUE_NAME"], rows["NODE_UNIQUE_NAME"]).fill_null(-1))


def _order_breadth_first(rows: pa.RecordBatch) -> Ints:
    """Return row indices by depth, and within a depth round-robin over parents and node types."""
    parents, types = _compute_parent_indices(rows), to_numpy(rows["NODE_TYPE"])
    depths, ancestors = np.zeros(len(rows), np.int64), parents
    while (has_ancestor := ancestors >= 0).any():
        depths += has_ancestor
        ancestors = np.where(has_ancestor, parents[ancestors], -1)
    sibling_groups = parents.astype(np.int64) << 32 | types
    sibling_ranks = np.empty(len(rows), np.int64)
    sibling_ranks[np.argsort(sibling_groups, kind="stable")] = offsets_to_local_indices(
        lengths_to_offsets(np.unique(sibling_groups, return_counts=True)[1])
    )
    return np.lexsort((sibling_ranks, depths))
