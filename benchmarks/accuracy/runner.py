"""Runs the methods of a task on its splits, and caches the peers' predictions."""

import os
import sys
import traceback
import warnings
from collections.abc import Iterator
from functools import partial
from math import nan
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np

from benchmarks.accuracy.sources import DataUnavailableError
from benchmarks.accuracy.task import Peer, Task


class Record(NamedTuple):
    """One method's metrics on one split. `metrics` is empty if the method failed."""

    task: str
    dataset: str
    split: int
    method: str
    weight: int
    metrics: dict[str, float]

    def get_metric(self, name: str) -> float:
        return self.metrics.get(name, nan)


class PeerCache(NamedTuple):
    """Predictions as files under `directory`. With `refresh`, existing files are overwritten."""

    directory: Path
    refresh: bool = False

    def get_predictions(self, peer: Peer, split: Any, key: tuple[str, str, int]) -> np.ndarray:
        """`key` is the task, the data set and the seed of `split`."""
        parts = (*key, f"{peer.name}-{peer.get_version()}.npy")
        path = self.directory.joinpath(*(quote(str(part), safe=" ,") for part in parts))
        if path.exists() and not self.refresh:
            return np.load(path)
        with warnings.catch_warnings(action="ignore"):  # convergence and merged bins, once per column
            predictions = peer.predict(split)
        path.parent.mkdir(parents=True, exist_ok=True)
        # An interrupted or concurrent run must not leave a partial file.
        temporary_path = path.with_suffix(f".{os.getpid()}.npy")
        np.save(temporary_path, predictions)
        temporary_path.replace(path)
        return predictions


def run_task(task: Task, split_count: int, cache: PeerCache) -> Iterator[Record]:
    for dataset, load_split in task.datasets.items():
        for seed in range(1, (split_count if task.has_random_splits else 1) + 1):
            try:
                split = load_split(seed)
            except DataUnavailableError as error:
                print(f"{task.name}, {dataset}: skipped because {error}", file=sys.stderr)
                break
            if sys.stderr.isatty():
                print(f"{task.name}, {dataset}, split {seed}", file=sys.stderr)
            key = (task.name, dataset, seed)
            methods = {}
            for algorithm, peers in task.algorithms.items():
                methods[algorithm] = partial(task.predict, algorithm, split)
                methods |= {peer.name: partial(cache.get_predictions, peer, split, key) for peer in peers}
            for method, predict in methods.items():
                try:
                    metrics = {name: float(value) for name, value in task.score(split, predict()).items()}
                except Exception:  # recorded as a failure, so that a long run keeps its other results
                    print(f"{task.name}, {dataset}, split {seed}: {method} failed", file=sys.stderr)
                    traceback.print_exc()
                    metrics = {}
                yield Record(*key, method, task.get_weight(split), metrics)
