"""EXPLAIN and EXPLAIN ANALYZE."""

from collections import defaultdict
from collections.abc import Callable

import pyarrow as pa

from dmxlite.common.arrays import Rowset
from dmxlite.common.conversions import TEXT
from dmxlite.executor.context import Context
from dmxlite.executor.profiling import RecordingMeter
from dmxlite.planner.explain import format_plan
from dmxlite.planner.node import PlanNode
from dmxlite.planner.plan import QueryNode


def explain_plan(plan: PlanNode) -> Rowset:
    """Return the column PLAN, with a row per node."""
    return Rowset.from_arrow(pa.record_batch({"PLAN": pa.array(format_plan(plan), TEXT)}))


def analyze_plan(
    plan: PlanNode, context: Context, execute: Callable[[PlanNode, Context], Rowset | None]
) -> Rowset:
    """Execute `plan`, discard its rows, and return the columns PLAN, ROWS and MILLISECONDS."""
    meters = context.meters = defaultdict[PlanNode, RecordingMeter](RecordingMeter)
    context.cluster = None  # meters cannot record on another machine
    is_query, root_meter = isinstance(plan, QueryNode), RecordingMeter()
    rows = root_meter.time_function(execute)(plan, context)
    if rows is not None:
        root_meter.add_rows(sum(map(len, rows.batches)))
    if not is_query:
        meters[plan] = root_meter
    recorded = [meters[node] for node in plan.walk()]
    milliseconds = [None if meter.seconds is None else round(1000 * meter.seconds, 3) for meter in recorded]
    columns = {
        "PLAN": pa.array(format_plan(plan), TEXT),
        "ROWS": pa.array([meter.row_count for meter in recorded], pa.int64()),
        "MILLISECONDS": pa.array(milliseconds, pa.float64()),
    }
    return Rowset.from_arrow(pa.record_batch(columns))
