"""Formats a task's records as Markdown: a table per metric, with a row per data set."""

from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np
from tabulate import tabulate

from benchmarks.accuracy.runner import Record

# These have the units of their data set, so they take geometric means and relative differences.
RATIO_METRICS = {"RMSE", "Itemset count"}

type Baseline = Mapping[tuple[str, str, int, str], Record]


def index_records(records: Sequence[Record]) -> Baseline:
    return {record[:4]: record for record in records}


def compute_mean(records: Sequence[Record], metric: str) -> float:
    """Average over the splits of each data set, then over the data sets by weight."""
    groups = [list(group) for _, group in groupby(records, lambda record: record.dataset)]
    means = [np.mean([record.get_metric(metric) for record in group]) for group in groups]
    weights = [group[0].weight for group in groups]
    if metric in RATIO_METRICS:
        return np.exp(np.average(np.log(means), weights=weights))
    return np.average(means, weights=weights)


def format_number(value: float, metric: str) -> str:
    if metric not in RATIO_METRICS:
        return f"{value:,.3f}"
    return f"{value:,.0f}" if value >= 999.5 else f"{value:.3g}"


def format_cell(records: Sequence[Record], metric: str, baseline: Baseline) -> str:
    """Return the mean, and its change over the splits that `baseline` also has."""
    mean = compute_mean(records, metric)
    if np.isnan(mean):
        return "failed"
    text = format_number(mean, metric)
    shared = [
        record for record in records if record[:4] in baseline and metric in baseline[record[:4]].metrics
    ]
    if not shared:
        return text
    current = compute_mean(shared, metric)
    previous = compute_mean([baseline[record[:4]] for record in shared], metric)
    change = f"{current / previous - 1:+.1%}" if metric in RATIO_METRICS else f"{current - previous:+,.3f}"
    return f"{text} ({change})" if change.strip("+-0.%") else text


def format_table(
    records: Sequence[Record], metric: str, algorithms: Sequence[str], baseline: Baseline
) -> str:
    methods = list(dict.fromkeys(record.method for record in records))

    def format_row(label: str, row_records: Sequence[Record]) -> list[str]:
        cells = ([record for record in row_records if record.method == method] for method in methods)
        return [label, *(format_cell(cell_records, metric, baseline) for cell_records in cells)]

    rows = [format_row(name, list(group)) for name, group in groupby(records, lambda record: record.dataset)]
    if len(rows) > 1:
        rows.append(format_row("**Geometric mean**" if metric in RATIO_METRICS else "**Mean**", records))
    headers = [metric, *(f"`{method}`" if method in algorithms else method for method in methods)]
    return tabulate(
        rows, headers, "pipe", disable_numparse=True, colalign=["left", *["right"] * len(methods)]
    )


def format_task(records: Sequence[Record], algorithms: Sequence[str], baseline: Baseline) -> str:
    """`records` are those of one task, in the order of `run_task`. `algorithms` are dmxlite's methods."""
    metrics = dict.fromkeys(metric for record in records for metric in record.metrics)
    tables = [format_table(records, metric, algorithms, baseline) for metric in metrics]
    return "\n\n".join([f"## {records[0].task}", *(tables or ["Every method failed."])]) + "\n"
