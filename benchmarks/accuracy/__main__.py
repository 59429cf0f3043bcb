"""Measures dmxlite's defaults beside its peers on real data, and prints Markdown tables."""

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from platformdirs import user_cache_path

from benchmarks.accuracy import baskets, clusters, forecasts, tables
from benchmarks.accuracy.report import format_task, index_records
from benchmarks.accuracy.runner import PeerCache, Record, run_task
from benchmarks.accuracy.task import Task


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    for option, noun in (("task", "tasks"), ("algorithm", "algorithms"), ("dataset", "data sets")):
        parser.add_argument(
            f"--{option}",
            nargs="+",
            action="extend",
            metavar="WORD",
            help=f"run only the {noun} whose name contains a WORD, ignoring case",
        )
    parser.add_argument("--list", action="store_true", help="list the tasks, algorithms and data sets")
    parser.add_argument("--splits", type=int, default=1, metavar="N", help="average the splits 1 to N")
    parser.add_argument("--no-peers", action="store_true", help="run only dmxlite")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the metrics of every split")
    parser.add_argument(
        "--compare", type=Path, metavar="FILE", help="show changes from a run saved by --json"
    )
    parser.add_argument("--statsforecast", metavar="PYTHON", help="an interpreter that has statsforecast")
    parser.add_argument("--refresh", action="store_true", help="recompute the peers' cached predictions")
    parser.add_argument(
        "--cache-directory",
        type=Path,
        default=user_cache_path("dmxlite") / "accuracy",
        metavar="DIRECTORY",
        help="where the peers' predictions are cached (default: %(default)s)",
    )
    return parser


def matches_filter(name: str, words: Sequence[str] | None) -> bool:
    return not words or any(word.lower() in name.lower() for word in words)


def select_tasks(options: argparse.Namespace) -> list[Task]:
    selected = []
    for task in (
        *tables.TASKS,
        *clusters.TASKS,
        *baskets.TASKS,
        *forecasts.create_tasks(options.statsforecast),
    ):
        datasets = {
            name: load for name, load in task.datasets.items() if matches_filter(name, options.dataset)
        }
        algorithms = {
            name: () if options.no_peers else peers
            for name, peers in task.algorithms.items()
            if matches_filter(name, options.algorithm)
        }
        if datasets and algorithms and matches_filter(task.name, options.task):
            selected.append(replace(task, datasets=datasets, algorithms=algorithms))
    return selected


def main(arguments: Sequence[str] | None = None) -> int:
    parser = create_parser()
    options = parser.parse_args(arguments)
    if options.splits < 1:
        parser.error(f"--splits must be >= 1, got {options.splits}")
    if not (tasks := select_tasks(options)):
        parser.error("no task matches --task, --algorithm and --dataset; see --list")
    if options.list:
        for task in tasks:
            print(f"{task.name}: {', '.join(task.algorithms)} on {', '.join(task.datasets)}")
        return 0
    try:
        saved = json.loads(options.compare.read_text("utf-8")) if options.compare else []
        baseline = index_records([Record(**fields) for fields in saved])
    except (OSError, ValueError, TypeError) as error:
        parser.error(f"--compare must name a file written by --json, got {options.compare}: {error}")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"the directory of --json does not exist: {options.json.parent}")
    cache = PeerCache(options.cache_directory, options.refresh)
    records: list[Record] = []
    for task in tasks:
        if task_records := list(run_task(task, options.splits, cache)):
            print(format_task(task_records, list(task.algorithms), baseline), flush=True)
            records += task_records
            if options.json:
                options.json.write_text(
                    json.dumps([record._asdict() for record in records], indent=1), "utf-8"
                )
    return int(any(not record.metrics for record in records))


if __name__ == "__main__":
    sys.exit(main())
