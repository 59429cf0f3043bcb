"""GetLeaderboard: the comparison that USING AUTO made."""

import pyarrow as pa

from dmxlite.catalog.definitions import format_literal
from dmxlite.common.conversions import TEXT
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import quote_name
from dmxlite.executor.procedures import Invocation, procedure


@procedure(
    "GetLeaderboard(model)",
    "The candidates that USING AUTO compared, with their cross-validated measures; the winner comes first.",
    1,
    1,
    is_extension=True,
)
def _get_leaderboard(call: Invocation) -> pa.RecordBatch:
    model = call.resolve_model()
    call.load_predictor()
    if not (entries := model.leaderboard):
        raise ProgrammingError(
            f"model {quote_name(model.name)} has no leaderboard: no algorithm was compared with "
            f"{model.algorithm}",
            hint="USING AUTO compares algorithms for a model that predicts a class or a number",
        )
    settings = [
        ", ".join(f"{name} = {format_literal(value)}" for name, value in entry.parameters.items())
        for entry in entries
    ]
    columns = {
        "Algorithm": pa.array([entry.algorithm for entry in entries], TEXT),
        "Parameters": pa.array(settings, TEXT),
        "Status": pa.array([entry.status for entry in entries], TEXT),
        "Folds": pa.array([entry.fold_count for entry in entries], pa.int64()),
    }
    for name in dict.fromkeys(name for entry in entries for name in entry.measures):
        columns[name] = pa.array([entry.measures.get(name) for entry in entries], pa.float64())
    return pa.record_batch(columns)
