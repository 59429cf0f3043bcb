"""GetStatistics: the ranges of an association model's itemsets and rules."""

import pyarrow as pa

from dmxlite.algorithms.common.capabilities import SupportsRuleStatistics
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import quote_name
from dmxlite.executor.procedures import Invocation, procedure

_PAGE_SIZE = 2000  # the rows that the SSAS viewer asks for at a time


@procedure(
    "GetStatistics(model)",
    "Association rules: the least and greatest support, itemset size, rule probability and importance.",
    1,
    1,
)
def _get_statistics(call: Invocation) -> pa.RecordBatch:
    predictor = call.load_predictor()
    if not isinstance(predictor.model, SupportsRuleStatistics):
        raise ProgrammingError(
            "GetStatistics needs a Microsoft_Association_Rules model, "
            f"and {quote_name(predictor.name)} uses {predictor.algorithm.name}"
        )
    columns = {"MAX_PAGE_SIZE": pa.array([_PAGE_SIZE])}
    for name, bounds in predictor.model.compute_statistic_ranges().items():
        name, type = (f"RULE_{name}", pa.float64()) if name in ("PROBABILITY", "LIFT") else (name, pa.int64())
        columns |= {f"MIN_{name}": pa.array(bounds[:1], type), f"MAX_{name}": pa.array(bounds[1:], type)}
    return pa.record_batch(columns)
