"""The declaration and measurement of a speed benchmark. All suites use only dmxlite's public API."""

import gc
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict

import psutil
import pyarrow as pa

# The environment variable that passes --statsforecast to a job's process.
STATSFORECAST_VARIABLE = "DMXLITE_BENCHMARK_STATSFORECAST"
_DEFAULT_GOAL = 2
_REPEAT_SECONDS = 1.0
_MAX_REPEATS = 15


class Implementation(NamedTuple):
    """Only `run` is timed. `setup` precedes it, and `score` computes the metric from its result."""

    run: Callable[[], Any]
    score: Callable[[Any], float] | None = None
    setup: Callable[[], Any] | None = None


@dataclass
class Comparison:
    """One job on one input. `goals` holds the target speedup over each peer for which it is not 2."""

    dmxlite: Implementation
    peers: dict[str, Implementation]
    metric: str = ""
    input_bytes: int = 0
    goals: dict[str, float] = field(default_factory=dict)


class Benchmark(NamedTuple):
    name: str
    sizes: tuple[int, ...]
    build: Callable[[int], Comparison]


class Timing(TypedDict):
    seconds: float
    score: float | None


class Measurement(TypedDict):
    """The result of one job and size, as `--json` saves it."""

    job: str
    size: int
    metric: str
    input_bytes: int
    extra_bytes: int
    dmxlite: Timing
    peers: dict[str, Timing]
    goals: dict[str, float]


BENCHMARKS: dict[str, Benchmark] = {}


def benchmark(name: str, *sizes: int):
    """Register `build(size) -> Comparison` as the job `name`, to be run at each of `sizes`."""

    def register(build):
        BENCHMARKS[name] = Benchmark(name, sizes, build)
        return build

    return register


def measure_peak_memory(run: Callable[[], Any]) -> tuple[Any, int]:
    """Return the result of `run`, and the peak growth in resident bytes of this process and new children."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    process, stop_event = psutil.Process(), threading.Event()
    existing_children = set(process.children(recursive=True))

    def get_resident_bytes() -> int:
        total = process.memory_info().rss
        for child in set(process.children(recursive=True)) - existing_children:
            with suppress(psutil.Error):
                total += child.memory_info().rss
        return total

    samples = [get_resident_bytes()]

    def poll_memory() -> None:
        while not stop_event.wait(0.004):
            samples.append(get_resident_bytes())

    poller = threading.Thread(target=poll_memory)
    poller.start()
    try:
        result = run()
        samples.append(get_resident_bytes())
    finally:
        stop_event.set()
        poller.join()
    return result, max(samples) - samples[0]


def measure_best_time(run: Callable[[], Any]) -> tuple[Any, float]:
    """Return a result and the best time of a second of repeats. A run of 3 s or more is not repeated."""
    times: list[float] = []
    result = None
    while not times or (sum(times[1:]) < _REPEAT_SECONDS and times[0] < 3 and len(times) < _MAX_REPEATS):
        result = None  # so that two results are never held at once
        gc.collect()
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
    return result, min(times)


def _time_implementation(implementation: Implementation) -> Timing:
    if implementation.setup:
        implementation.setup()
    result, seconds = measure_best_time(implementation.run)
    return Timing(
        seconds=seconds, score=float(implementation.score(result)) if implementation.score else None
    )


def measure_job(job: str, size: int, with_peers: bool) -> Measurement:
    comparison = BENCHMARKS[job].build(size)
    peers = comparison.peers if with_peers else {}
    extra_bytes = measure_peak_memory(comparison.dmxlite.run)[1]
    return Measurement(
        job=job,
        size=size,
        metric=comparison.metric,
        input_bytes=comparison.input_bytes,
        extra_bytes=extra_bytes,
        dmxlite=_time_implementation(comparison.dmxlite),
        peers={name: _time_implementation(peer) for name, peer in peers.items()},
        goals={name: comparison.goals.get(name, _DEFAULT_GOAL) for name in peers},
    )
