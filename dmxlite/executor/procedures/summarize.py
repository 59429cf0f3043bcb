"""SUMMARIZE: a profile of a source, with a row per column."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.arrays import concat_rowset, is_table, to_numpy
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import TEXT, get_data_type, normalize_array, to_comparison_keys
from dmxlite.common.errors import attach_span
from dmxlite.executor.procedures import Invocation, procedure
from dmxlite.executor.query import open_source
from dmxlite.expressions.ordering import compute_sort_order
from dmxlite.io.source import ColumnRequest
from dmxlite.io.writers.text import to_lossless_text

_QUANTILES = frozendict(Q25=0.25, Median=0.5, Q75=0.75)
_SCHEMA = pa.schema(
    {
        **dict.fromkeys(("Column", "Type"), TEXT),
        **dict.fromkeys(("Count", "Nulls", "Unique"), pa.int64()),
        **dict.fromkeys(("Min", "Max"), TEXT),
        **dict.fromkeys(("Mean", "Stdev", *_QUANTILES), pa.float64()),
    }
)


@procedure(
    "Summarize() FROM source",
    "A row per column of the source: its type, counts, range, mean and quartiles. Short: SUMMARIZE source.",
    0,
    0,
    is_extension=True,
    takes_source=True,
)
def summarize_source(call: Invocation) -> pa.Table:
    if call.source is None:
        raise call.create_error("needs a source")
    with attach_span(call.source.span):
        source = open_source(call.source, call.context)
        batch = concat_rowset(source.read([ColumnRequest(index) for index in range(len(source.columns))]))
        rows = []
        for column, values in zip(source.columns, batch.columns, strict=True):
            rows.append({"Column": column.name, **_summarize_column(normalize_array(values))})
            call.context.diagnostics.report_progress(len(rows) / batch.num_columns)
    return pa.Table.from_pylist(rows, _SCHEMA)


def _summarize_column(values: pa.Array) -> dict[str, Any]:
    type = get_data_type(values.type)
    summary: dict[str, Any] = {
        "Type": "TABLE" if is_table(values.type) else type and str(type),
        "Count": len(values) - values.null_count,
        "Nulls": values.null_count,
    }
    if type is None or not summary["Count"]:
        return summary | {"Unique": None if summary["Count"] else 0}
    values = values.drop_null()
    distinct = values.unique()
    summary["Unique"] = pc.count_distinct(to_comparison_keys(distinct)).as_py()
    for name, descending in (("Min", False), ("Max", True)):
        extreme = distinct.take(compute_sort_order([(distinct, descending)], len(distinct), top=1))
        summary[name] = to_lossless_text(extreme)[0].as_py()
    if type in (DataType.LONG, DataType.DOUBLE):
        numbers = to_numpy(values).astype(np.float64)
        summary |= {"Mean": numbers.mean(), "Stdev": numbers.std(ddof=1) if len(numbers) > 1 else None}
        summary |= zip(_QUANTILES, np.quantile(numbers, list(_QUANTILES.values())), strict=True)
    return summary
