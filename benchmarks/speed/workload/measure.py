"""Times cases on one engine, and prints a line of JSON as each run begins and as it ends.

usage: measure.py ENGINE FOLDER REPEATS SOURCE/QUERY...
"""

import gc
import json
import os
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from queries import QUERIES, Query

# A slow case is repeated less.
_SECONDS_FOR_REPEATS = 1.5
# Beside this much, what only a first run pays is small.
_SECONDS_FOR_ONE_RUN = 10
# For the cluster to forget the last result, which Dask would otherwise hand out again.
_PAUSE_SECONDS = 0.1


class BareCudf:
    is_profiled = False

    def read(self, path: str, columns: list[str] | None) -> Any:
        import cudf

        return cudf.read_parquet(path, columns=columns)

    def finish(self, result: Any, is_large: bool) -> Any:
        import cupy

        cupy.cuda.runtime.deviceSynchronize()
        return result


@dataclass
class Dask:
    is_profiled: bool

    def read(self, path: str, columns: list[str] | None) -> Any:
        import dask.dataframe as dd

        return dd.read_parquet(path)

    def finish(self, result: Any, is_large: bool) -> Any:
        from distributed import wait

        if not is_large:
            return result.compute()
        wait(result := result.persist())
        return result


def start(name: str, running: ExitStack) -> BareCudf | Dask:
    if name == "cudf":
        return BareCudf()
    import dask
    from distributed import Client, LocalCluster

    cluster = None  # Under `daskup run`, a plain Client() finds it.
    if name == "stock":
        from dask_cuda import LocalCUDACluster

        dask.config.set({"dataframe.backend": "cudf"})
        cluster = running.enter_context(LocalCUDACluster(n_workers=1))
    elif name == "cpu":
        cluster = running.enter_context(LocalCluster())
    client = running.enter_context(Client(cluster))
    if name == "daskup":
        client.get_task_stream()  # The scheduler keeps it from here on.
    return Dask(is_profiled=name == "daskup")


def profile(seconds: float) -> dict[str, float]:
    """Of the run that has just ended. Times inside tasks and in transfers are a worker's mean."""
    from distributed import get_client

    began, client = time.time() - seconds, get_client()
    tasks, workers = client.get_task_stream(start=began), len(client.nthreads())
    spans = [span for task in tasks for span in task["startstops"]]
    spent = {
        action: sum(each["stop"] - each["start"] for each in spans if each["action"] == action) / workers
        for action in ("compute", "transfer")
    }
    before = min((each["start"] for each in spans), default=began) - began
    return {"tasks": len(tasks), "before": before, **spent, "rest": seconds - before - sum(spent.values())}


def tell(**event: object) -> None:
    print(f"benchmark:{json.dumps(event)}", flush=True)


def measure(engine: BareCudf | Dask, folder: str, case: str, query: Query, repeats: int) -> None:
    def read(whole: bool) -> dict[str, Any]:
        return {
            name: engine.read(f"{folder}/{name}", None if whole else some)
            for name, some in query.reads.items()
        }

    persisted = {}
    if case.startswith("persisted/"):
        persisted = {name: engine.finish(frame, is_large=True) for name, frame in read(whole=True).items()}
    spent = 0.0
    for run in range(1 + repeats):
        if run > 1 and spent > _SECONDS_FOR_REPEATS:
            return
        tell(case=case, began=True)
        began = time.perf_counter()
        result = engine.finish(query.run(**persisted or read(whole=False)), query.is_large)
        seconds = time.perf_counter() - began
        tell(case=case, seconds=seconds, profile=profile(seconds) if engine.is_profiled else {})
        tell(case=case, answer=list(map(float, query.digest(result))))
        if seconds > _SECONDS_FOR_ONE_RUN:
            return
        spent += seconds if run else 0
        del result
        gc.collect()
        time.sleep(_PAUSE_SECONDS)


def main() -> None:
    name, folder, repeats, *cases = sys.argv[1:]
    with ExitStack() as running:
        engine = start(name, running)
        for case in cases:
            tell(case=case, loading=True)
            try:
                measure(engine, folder, case, QUERIES[case.partition("/")[2]], int(repeats))
            except Exception as error:
                tell(case=case, error=f"{type(error).__name__}: {error}"[:300])
                os._exit(1)  # The cluster may be in any state, and the rest gets a new one.
            tell(case=case, done=True)


if __name__ == "__main__":
    main()
