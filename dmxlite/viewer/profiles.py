"""The Profiles and Discrimination tabs, which compare groups of cases: classes or clusters."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import combinations

import numpy as np
import pyarrow as pa

from dmxlite.common.arrays import Floats
from dmxlite.viewer.tabs import Json, Tab

MAX_GROUPS, MAX_ATTRIBUTES, MAX_STATES = 30, 100, 10
_MAX_PAIRED_GROUPS, _MAX_DIFFERENCES = 10, 40

# Maps two group indices to the rows of `compute_discrimination`. None is the complement of the first group.
type GroupComparison = Callable[[int, int | None], pa.RecordBatch]


def normalize_rows(counts: Floats) -> Floats:
    """Divide each row of `counts` by its sum; a row of zeros stays zero."""
    shares: Floats = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    return shares


def build_state_profile(name: str, states: Sequence[str | None], counts: Floats, tab: Tab) -> Json:
    """Return the share of each frequent state in each group; omitted states make up the rest.

    counts: (n_groups, n_states), with the population as the first group.
    """
    shares = normalize_rows(counts)
    max_shares = shares.max(axis=0)
    modes = set(shares.argmax(axis=1).tolist())  # each group's most frequent state is always kept
    selected = tab.select_largest(
        np.flatnonzero(max_shares).tolist(),
        max(MAX_STATES, len(modes)),
        "rarer state",
        lambda index: max_shares[index] + (index in modes),
    )
    with suppress(ValueError):  # sort the states if they are numeric
        selected = sorted(selected, key=lambda index: float(states[index] or "-inf"))
    return {
        "name": name,
        "states": [states[index] for index in selected],
        "shares": shares[:, selected].round(9),
    }


def compare_groups(group_count: int, compare: GroupComparison, tab: Tab) -> Json:
    """Return the top (attribute, value, score) rows by "first,second"; no `second` is the complement."""
    pairs: list[tuple[int, int | None]] = [(index, None) for index in range(group_count)]
    pairs += combinations(range(min(group_count, _MAX_PAIRED_GROUPS)), 2)
    tab.record_omission(group_count * (group_count + 1) // 2 - len(pairs), "pairwise comparison")
    comparisons = {}
    for first, second in pairs:
        rows = compare(first, second)
        strongest = zip(*(column.to_pylist() for column in rows[:_MAX_DIFFERENCES].columns), strict=True)
        comparisons[f"{first},{'' if second is None else second}"] = {
            "rows": list(strongest),
            "total": len(rows),
        }
    return comparisons


def create_group_tabs() -> tuple[Tab, Tab]:
    """Return empty Profiles and Discrimination tabs, which take an entry per target or clustering."""
    return Tab("profiles", "Profiles", {"targets": []}), Tab("differences", "Discrimination", {"targets": []})
