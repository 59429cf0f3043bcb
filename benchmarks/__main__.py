"""Runs each speed benchmark in its own process, and prints a Markdown table as the results arrive."""

import argparse
import json
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import dmxlite
from benchmarks import suites
from benchmarks.harness import BENCHMARKS, STATSFORECAST_VARIABLE, Measurement, measure_job
from benchmarks.report import format_header, format_rows


def parse_arguments(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the jobs whose name contains one of these")
    parser.add_argument("--size", type=int, action="append", help="use this size instead of each job's own")
    parser.add_argument("--largest", type=int, default=10**9, help="skip sizes above this")
    parser.add_argument("--smallest", type=int, default=0, help="skip sizes below this")
    parser.add_argument("--list", action="store_true", help="list the jobs and their sizes")
    parser.add_argument("--no-peers", action="store_true", help="time only dmxlite")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the measurements")
    parser.add_argument("--compare", type=Path, metavar="FILE", help="compare with a run saved by --json")
    parser.add_argument("--statsforecast", metavar="PYTHON", help="a Python 3.14 that has statsforecast")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)
    try:
        options.baselines = json.loads(options.compare.read_bytes())["speed"] if options.compare else None
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"--compare {options.compare} is not a file saved by --json: {error!r}")
    return options


def run_in_subprocess(job: str, size: int, options: argparse.Namespace) -> Measurement | None:
    """Measure one job and size in a new process. On failure, print its error output and return None."""
    command = [sys.executable, "-m", "benchmarks", "--worker", job, "--size", str(size)]
    command += ["--no-peers"] * options.no_peers
    environment = os.environ | {STATSFORECAST_VARIABLE: options.statsforecast or ""}
    worker = subprocess.run(command, capture_output=True, text=True, env=environment)
    if worker.returncode:
        print(f"{job} at {size:,} failed:\n{worker.stderr[-1500:]}", file=sys.stderr)
        return None
    return json.loads(worker.stdout.splitlines()[-1])


def run_jobs(jobs: list[tuple[str, int]], options: argparse.Namespace) -> int:
    """Measure and print each (job, size). Return the exit status: 1 if any failed."""
    package_directory = str(Path(dmxlite.__file__).parent)
    print(f"Measuring {package_directory}", file=sys.stderr)
    print(*format_header(options.baselines is not None), sep="\n", flush=True)
    measurements = []
    for job, size in jobs:
        if measurement := run_in_subprocess(job, size, options):
            measurements.append(measurement)
            print(*format_rows(measurement, options.baselines), sep="\n", flush=True)
            if options.json:  # after every job, so that an interrupted run keeps its results
                options.json.write_text(
                    json.dumps({"package": package_directory, "speed": measurements}, indent=1)
                )
    return int(len(measurements) < len(jobs))


def main(arguments: list[str] | None = None) -> int:
    options = parse_arguments(arguments)
    for module in iter_modules(suites.__path__):
        import_module(f"{suites.__name__}.{module.name}")
    if options.worker:
        print(json.dumps(measure_job(options.worker, options.size[0], with_peers=not options.no_peers)))
        return 0
    selected = [
        benchmark
        for name, benchmark in BENCHMARKS.items()
        if any(word.lower() in name.lower() for word in options.words or [""])
    ]
    if options.list:
        for name, sizes, _ in selected:
            print(f"{name}: {', '.join(f'{size:,}' for size in sizes)}")
        return 0
    jobs = [
        (name, size)
        for name, sizes, _ in selected
        for size in options.size or sizes
        if options.smallest <= size <= options.largest
    ]
    return run_jobs(jobs, options)


if __name__ == "__main__":
    sys.exit(main())
