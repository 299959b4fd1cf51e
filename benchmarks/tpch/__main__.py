"""Times TPC-H's 22 queries on daskup and its peers, and compares every answer with DuckDB's."""

import argparse
import json
import os
import signal
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from benchmarks.clusters import first_gpu
from daskup.backends.gpus import Gpu

from .data import parse_scale, write_tables
from .engines import ENGINES, Engine, Launcher
from .memory import Memory
from .report import report
from .results import QUERIES, Result, Results
from .runs import Bench, Series


def engine_at_scale(text: str) -> tuple[Engine, float | None]:
    name, at, scale = text.partition("@")
    if name not in ENGINES:
        raise argparse.ArgumentTypeError(f"{name!r} is none of {', '.join(ENGINES)}")
    return ENGINES[name], parse_scale(scale) if at else None


def setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    return name, json.loads(value)


def parse_options(gpu: Gpu | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tpch", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="for the tables (0.4 GB for each unit of scale) and DuckDB's answers")
    add("--scales", type=parse_scale, nargs="+", default=[10], help="default: 10")
    add("--engines", type=engine_at_scale, nargs="+", metavar="NAME[@SCALE]", help=", ".join(ENGINES))
    add("--queries", type=int, nargs="+", choices=QUERIES, default=QUERIES, metavar="NUMBER")
    add("--repeats", type=int, default=3, help="warm passes after the first; default: 3")
    add("--limit", type=float, default=60, metavar="SECONDS", help="for one run of a query; default: 60")
    add("--set", type=setting, action="append", default=[], metavar="NAME=JSON", help="a stack's setting")
    add("--results", type=Path, metavar="FILE", help="is added to; default: FOLDER/results.json")
    add("--profile", type=Path, metavar="FOLDER", help="for the tasks and the plan of each Dask query")
    add("--report", action="store_true", help="measure nothing, and show the results so far")
    add("--chart", type=Path, metavar="FILE", help="draw the sums as SVG")
    options = parser.parse_args()
    options.engines = options.engines or [
        (each, None) for each in ENGINES.values() if gpu or not each.needs_gpu
    ]
    options.results = options.results or options.folder / "results.json"
    if options.repeats < 0 or options.limit <= 0:
        parser.error("--repeats cannot be negative, and --limit must be positive")
    if options.report and not options.results.exists():
        parser.error(f"{options.results} does not exist")
    if not options.report and not gpu and any(engine.needs_gpu for engine, _ in options.engines):
        parser.error("cudf-polars and stock-dask-cuda need a GPU")
    return options


def plan(options: argparse.Namespace) -> list[tuple[Engine, float]]:
    """DuckDB goes first, for its answers. The rest keep their order, but those of one cluster go together."""
    wanted = [
        (engine.with_settings(dict(options.set)), scale)
        for engine, chosen in options.engines
        for scale in ([chosen] if chosen else options.scales)
    ]
    clusters = [engine.cluster for engine, _ in wanted]
    return sorted(wanted, key=lambda each: (each[0].api != "duckdb", clusters.index(each[0].cluster)))


def measure(options: argparse.Namespace, gpu: Gpu | None, results: Results) -> bool:
    """Returns whether every query gave the right answer in time."""
    memory, is_sound = Memory(gpu), True
    machine = f"{gpu.model.name if gpu else 'no GPU'}, {os.cpu_count()} cores"
    queries, profiles = sorted(set(options.queries)), options.profile and options.profile.resolve()
    with closing(Launcher(gpu, memory)) as launcher:
        bench = Bench(launcher, memory, machine, queries, 1 + options.repeats, options.limit, profiles)
        for engine, scale in plan(options):
            tables = write_tables(options.folder.resolve(), scale)
            with closing(Series(bench, engine, tables).run()) as series:
                for result in series:
                    results.save(result)
                    show_progress(result)
                    is_sound &= not result.fault
    return is_sound


def show_progress(result: Result) -> None:
    seconds = " ".join(f"{each:.2f}" for each in result.seconds)
    fault = f" {result.fault}: {result.reason}" if result.fault else ""
    print(f"{result.engine}@{result.scale:g} Q{result.query}: {seconds}{fault}", file=sys.stderr, flush=True)


def main() -> int:
    gpu = first_gpu()
    options = parse_options(gpu)
    results = Results(options.results)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that `timeout` leaves no cluster behind.
    is_sound = options.report or measure(options, gpu, results)
    print(*report(results.all()), sep="\n")
    if options.chart:
        from .chart import draw  # Matplotlib is slow to import.

        draw(results.all(), options.chart)
    return 0 if is_sound else 1


if __name__ == "__main__":
    sys.exit(main())
