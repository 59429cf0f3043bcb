"""The state of one executing statement."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from dmxlite.common.arrays import Rowset
from dmxlite.executor.profiling import NULL_METER, Meter, RecordingMeter
from dmxlite.planner.cache import PlanCache
from dmxlite.planner.context import BindContext
from dmxlite.planner.node import PlanNode
from dmxlite.syntax.statements import Statement
lazy from dmxlite.runtime.dask_backend import DaskCluster

# An alias defers the import of Dask, which @dataclass would trigger by evaluating the annotation.
type _OptionalCluster = DaskCluster | None


@dataclass
class Context(BindContext):
    """A command assigns its result to `catalog`.

    `paths_read` collects the files of the opened sources, and `script_paths` are the running scripts. No
    output may replace either. `materialized_rows` holds the sources that the statement reads repeatedly.
    """

    catalog_path: Path | None = None
    cluster: _OptionalCluster = None
    paths_read: set[Path] = field(default_factory=set)
    script_paths: Collection[Path] = ()
    plan_cache: PlanCache | None = None
    materialized_rows: dict[PlanNode, Rowset] = field(default_factory=dict)
    meters: defaultdict[PlanNode, RecordingMeter] | None = None

    def get_meter(self, node: PlanNode) -> Meter:
        """Return the meter of `node`, which records only under EXPLAIN ANALYZE."""
        return NULL_METER if self.meters is None else self.meters[node]

    def run_statement(self, statement: Statement) -> Rowset | None:
        """Bind and execute `statement` as a step of the current one."""
        return self.entry_points.run_statement(statement, self)
