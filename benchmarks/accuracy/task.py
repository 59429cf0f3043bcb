"""The types that a task of the suite is declared with."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

import dmxlite

TEST_FRACTION = 0.3


class Peer(NamedTuple):
    """`predict(split)` returns an array of numbers, which is cached under `get_version()`."""

    name: str
    predict: Callable[[Any], np.ndarray]
    get_version: Callable[[], str]


@dataclass(frozen=True)
class Task:
    """One kind of prediction, with its data sets, methods and metrics.

    datasets: by name, a function from the split's seed to the split.
    algorithms: by USING clause, the peers that the algorithm is compared with.
    predict: `predict(algorithm, split)` returns dmxlite's predictions, shaped like those of a peer.
    score: `score(split, predictions)` returns the metrics by name.
    get_weight: the weight of a split's data set in the mean over data sets.
    """

    name: str
    datasets: Mapping[str, Callable[[int], Any]]
    algorithms: Mapping[str, tuple[Peer, ...]]
    predict: Callable[[str, Any], np.ndarray]
    score: Callable[[Any, np.ndarray], dict[str, float]]
    has_random_splits: bool = True
    get_weight: Callable[[Any], int] = lambda split: 1


def create_peer(name: str, predict: Callable[[Any], np.ndarray], library: str = "scikit-learn") -> Peer:
    return Peer(name, predict, partial(version, library))


def run_script(script: str, **parameters: Any) -> pa.Table:
    """Run `script` on an empty catalog, and return the rows of its last statement."""
    with dmxlite.connect() as connection:
        return connection.execute(script, parameters).to_arrow()


def to_matrix(table: pa.Table) -> np.ndarray:
    """Return the numeric columns of `table` with shape (row_count, column_count); NULL is NaN."""
    return np.column_stack([column.to_numpy() for column in table.columns]).astype(float)
