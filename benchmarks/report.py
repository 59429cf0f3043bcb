"""Formats measurements as the rows of a Markdown table."""

from benchmarks.harness import Measurement, Timing

_COLUMNS = [
    "Job",
    "Size",
    "dmxlite",
    "Peer",
    "Its time",
    "Ratio",
    "Goal",
    "Quality: ours / peer",
    "Extra / input MB",
]
_BASELINE_COLUMNS = ["Baseline", "Speedup", "Baseline quality", "Baseline extra MB"]


def format_header(has_baseline: bool) -> list[str]:
    columns = _COLUMNS + _BASELINE_COLUMNS * has_baseline
    return [_join_cells(columns), _join_cells(["---"] * len(columns))]


def format_rows(measurement: Measurement, baselines: list[Measurement] | None = None) -> list[str]:
    """Return a row per peer, or one row if there is none. `baselines` is an earlier run to compare with."""
    timing = measurement["dmxlite"]
    job_cells = [measurement["job"], f"{measurement['size']:,}", _format_duration(timing["seconds"])]
    memory = _format_megabytes(measurement["extra_bytes"])
    if measurement["input_bytes"]:
        memory += f" / {_format_megabytes(measurement['input_bytes'])}"
    baseline_cells = [] if baselines is None else _format_baseline(measurement, baselines)
    rows = []
    for peer_name, peer in measurement["peers"].items() or [("", None)]:
        peer_cells = _format_peer(timing, peer, measurement["goals"][peer_name]) if peer else ["", "", ""]
        scores = " / ".join(filter(None, map(_format_score, [timing, peer] if peer else [timing])))
        quality = f"{measurement['metric']} {scores}" if scores else ""
        rows.append(_join_cells([*job_cells, peer_name, *peer_cells, quality, memory, *baseline_cells]))
    return rows


def _format_peer(timing: Timing, peer: Timing, goal: float) -> list[str]:
    speedup = peer["seconds"] / timing["seconds"]
    goal_text = f"{goal:g}x" if speedup >= goal else f"{goal:g}x **missed**"
    return [_format_duration(peer["seconds"]), _format_speedup(speedup), goal_text]


def _format_baseline(measurement: Measurement, baselines: list[Measurement]) -> list[str]:
    for baseline in baselines:
        if (baseline["job"], baseline["size"]) == (measurement["job"], measurement["size"]):
            timing = baseline["dmxlite"]
            return [
                _format_duration(timing["seconds"]),
                _format_speedup(timing["seconds"] / measurement["dmxlite"]["seconds"]),
                _format_score(timing),
                _format_megabytes(baseline["extra_bytes"]),
            ]
    return [""] * len(_BASELINE_COLUMNS)


def _format_duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def _format_speedup(speedup: float) -> str:
    return f"{speedup:.1f}x" if speedup >= 2 else f"{speedup:.2f}x"


def _format_score(timing: Timing) -> str:
    return "" if timing["score"] is None else f"{timing['score']:.5g}"


def _format_megabytes(byte_count: int) -> str:
    return f"{byte_count / 1e6:,.0f}"


def _join_cells(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"
