"""The stored record of the comparison that USING AUTO made."""

from dataclasses import dataclass

from dmxlite.algorithms.common.parameters import ParameterValue
from dmxlite.common.stored_schema import stored


@stored("catalog.leaderboard_entry", "algorithm", "parameters", "status", "fold_count", "measures")
@dataclass(frozen=True)
class LeaderboardEntry:
    """One candidate. `measures` are means over the `fold_count` folds on which it was validated."""

    algorithm: str
    parameters: dict[str, ParameterValue]
    status: str
    fold_count: int
    measures: dict[str, float]
