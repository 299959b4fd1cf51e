"""Times the same queries on daskup, stock Dask-CUDA, CPU Dask and cuDF alone: python -m benchmarks.speed"""

import argparse
import json
import os
import shutil
import sys
import traceback
from dataclasses import asdict
from pathlib import Path

from daskup.backends.gpus import NoGpuError, find_gpus

from .chart import draw
from .engines import VARIANTS, caps_held
from .report import NAMES, tables
from .runs import Memory, Result, Series, run_series
from .tables import write_tables
from .workload.queries import QUERIES

# The join leads, since the first case is also the first query after `up`.
_ORDER = sorted(QUERIES, key=lambda name: name != "join")
_CASES = [f"{source}/{name}" for source in ("parquet", "persisted") for name in _ORDER]
# One run's limit at 100 million rows. The join's must leave room to show a factor of 100.
_LIMITS = dict.fromkeys(_CASES, 15.0) | {"parquet/join": 60.0, "persisted/join": 25.0}
_JOINS = {case: 30.0 for case in _CASES if case.endswith("join")}
_SOME = {case: 30.0 for case in _CASES if case.endswith(("join", "q6"))}
_LARGER_THAN_THE_CAP = ["parquet/join", "parquet/sort", "persisted/groupby-many"]


def plan(rows: int, on_gpu: bool) -> list[Series]:
    """daskup goes first, so that no other engine has filled a kernel cache for it."""
    if not on_gpu:
        return [Series(engine, rows, _LIMITS) for engine in ("daskup", "cpu")]
    return [
        *(Series(engine, rows, _LIMITS) for engine in ("daskup", "cudf", "stock", "cpu")),
        *(Series(engine, rows, _JOINS) for engine in ("tls", "ucx")),
        *(Series(engine, 10 * rows, dict.fromkeys(_CASES, 60)) for engine in ("daskup", "cudf")),
        *(Series(engine, rows, _SOME) for engine in ("capped", *VARIANTS)),
        Series("capped", 10 * rows, dict.fromkeys(_LARGER_THAN_THE_CAP, 180)),
    ]


def find_card() -> str | None:
    try:
        return find_gpus(os.environ.get("CUDA_VISIBLE_DEVICES"))[0].model.name
    except NoGpuError:
        return None


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("folder", type=Path, help="for the tables (40 GB), results.json and speed.svg")
    parser.add_argument("--rows", type=int, default=100_000_000, help="a multiple of 640")
    parser.add_argument("--repeats", type=int, default=5, help="warm runs; a slow case gets fewer")
    parser.add_argument("--engines", nargs="+", choices=NAMES, default=list(NAMES))
    options = parser.parse_args()
    if options.rows < 1 or options.rows % 640:
        parser.error("--rows must be a positive multiple of 640, so that 16 files hold whole customers")
    card, folder = find_card(), options.folder.resolve()
    notes = {"machine": f"{card or 'no GPU'}, {os.cpu_count()} cores"}
    results: list[Result] = []
    memory = Memory(bool(card))
    for variable in ("CUDA_CACHE_PATH", "CUPY_CACHE_DIR"):  # As on a new machine.
        shutil.rmtree(folder / variable, ignore_errors=True)
        os.environ[variable] = str(folder / variable)
    for series in plan(options.rows, bool(card)):
        if series.engine not in options.engines:
            continue
        data = folder / str(series.rows)
        answers = write_tables(data, series.rows)
        try:
            for result in run_series(series, data, answers, options.repeats, memory, notes):
                print(result, file=sys.stderr, flush=True)
                results.append(result)
        except Exception as error:  # The other engines' figures are still worth having.
            traceback.print_exc()
            results.append(Result(series.engine, series.rows, next(iter(series.limits)), error=repr(error)))
        kept = {"notes": notes, "results": list(map(asdict, results))}
        (folder / "results.json").write_text(json.dumps(kept))
    if not results:
        parser.error("those engines need a GPU")
    print(*(f"{name}: {note}" for name, note in notes.items()), *tables(results), sep="\n")
    draw(results, folder / "speed.svg")
    if not caps_held(notes):
        print("The allocation over the cap did not end in a MemoryError.", file=sys.stderr)
        return 1
    return 1 if any(each.error for each in results) else 0


if __name__ == "__main__":
    sys.exit(main())
