"""Which states of high-cardinality columns a model keeps: MAXIMUM_STATES and MAXIMUM_SEQUENCE_STATES."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dmxlite.common.arrays import Ints

MIN_STATE_SUPPORT = 10
# With the states that are always kept, this stays within the range of the two parameters.
MAX_EXTRA_STATES = 65_000


class StateLimit(NamedTuple):
    """An input keeps its `base_count` most frequent states; 0 keeps all.

    `get_extra_budget` maps the total state count of the targets to the number of further states that all
    inputs may keep together. It is None where the user set `base_count`.
    """

    base_count: int
    get_extra_budget: Callable[[int], int] | None = None


def select_states(
    supports: Sequence[Ints], base_count: int, extra_budget: int, costs: Sequence[int]
) -> list[Ints]:
    """Per column, the sorted indices into its `supports` of the states to keep.

    Each column keeps its `base_count` most frequent states. Further states with at least MIN_STATE_SUPPORT
    cases share `extra_budget`, the most frequent first. One state of column i uses `costs[i]` of it.
    """
    orders = [np.argsort(-support, kind="stable") for support in supports]
    tails = [support[order[base_count:]] for support, order in zip(supports, orders, strict=True)]
    candidates = [tail[tail >= MIN_STATE_SUPPORT] for tail in tails]
    column_indices = np.arange(len(supports)).repeat([len(candidate) for candidate in candidates])
    column_indices = column_indices[np.argsort(-np.concatenate(candidates), kind="stable")]
    is_affordable = np.take(costs, column_indices).cumsum() <= min(extra_budget, MAX_EXTRA_STATES)
    extra_counts = np.bincount(column_indices[is_affordable], minlength=len(supports))
    return [np.sort(order[: base_count + count]) for order, count in zip(orders, extra_counts, strict=True)]
