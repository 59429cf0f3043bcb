"""Aligns mapped source columns with the columns of a structure."""

from collections.abc import Sequence

import pyarrow as pa

from dmxlite.cases.coercion import get_arrow_type
from dmxlite.common.arrays import nest, unnest
from dmxlite.common.columns import Column
from dmxlite.planner.column_mapping import ColumnMapping


def align_to_structure(
    batch: pa.RecordBatch, mappings: Sequence[ColumnMapping], columns: Sequence[Column]
) -> pa.RecordBatch:
    """Return `batch`, read for `mappings`, with all the structure's `columns`. Unmapped columns are NULL."""
    mapped_arrays = {
        mapping.column.source or mapping.column.name: (mapping, array)
        for mapping, array in zip(mappings, batch.columns, strict=True)
    }
    arrays = []
    for column in columns:
        mapping, array = mapped_arrays.get(column.name, (None, None))
        if mapping is None:
            array = pa.nulls(len(batch), get_arrow_type(column))
        elif column.is_table:
            offsets, rows = unnest(array)
            rows = align_to_structure(rows, mapping.nested, column.columns)
            array = nest(offsets, rows.columns, rows.schema.names)
        arrays.append(array)
    return pa.record_batch(arrays, [column.name for column in columns])
