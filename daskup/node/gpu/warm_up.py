"""Imports the libraries and loads CUDA's kernels ahead of time, so that the first query is quick."""

import asyncio
import logging
import tempfile
from importlib import import_module
from typing import Any

import dask.config
from dask.base import compute
from distributed import Scheduler, Worker, WorkerPlugin
from distributed.diagnostics.plugin import SchedulerPlugin

log = logging.getLogger(__name__)

# Enough for cuDF to pick the kernels that it uses on large data.
_ROWS = 400_000
_DONE_TOPIC = "daskup-warm"


def warm_up(engine: str) -> bool:
    """Return whether it worked. A cluster runs without it too."""
    try:
        with tempfile.TemporaryDirectory() as folder, dask.config.set(scheduler="synchronous"):
            _exercise(engine, folder)
    except Exception as error:
        log.warning("The first query will be slower, as warming up failed: %r", error)
        return False
    return True


def _exercise(engine: str, folder: str) -> None:
    import dask.dataframe as dd
    import numpy as np

    library, numbers = import_module(engine), np.arange(_ROWS)
    columns = {
        "key": numbers * 7919 % _ROWS,
        "group": numbers % 1000,
        "count": (numbers % 50).astype("int32"),
        "value": numbers % 977 / 7,
        "time": (numbers % 5000).astype("datetime64[D]").astype("datetime64[us]"),
        "name": library.Series(["one", "two"] * (_ROWS // 2)),
    }
    for part in range(2):
        library.DataFrame(columns).to_parquet(f"{folder}/{part}.parquet", index=False)
    with dask.config.set({"dataframe.backend": engine, "dataframe.shuffle.method": "tasks"}):
        table: Any = dd.read_parquet(folder, blocksize=None)
        recent = table[(table["time"] >= np.datetime64("1975-01-01", "us")) & (table["count"] < 40)]
        recent = recent.assign(net=recent["value"] * (1 - recent["value"]))
        compute(
            table.groupby("group")["value"].mean(),
            recent.groupby(["name", "count"]).agg({"net": ["sum", "mean", "count", "max"]}),
            recent.merge(table[["key", "group"]], on="key")["net"].sum(),
            recent.groupby("key")["net"].sum().nlargest(3),
        )
        # With many groups cuDF lines up the sums with the counts, in kernels that CuPy compiles.
        table.groupby("key")["value"].mean().compute()
        table.sort_values("key").persist()


class WarmUp(WorkerPlugin):
    """The scheduler adds this plugin after Dask-CUDA's, which choose the allocator."""

    name = "daskup-warm-up"

    def __init__(self, engine: str) -> None:
        self._engine = engine

    async def setup(self, worker: Worker) -> None:
        await asyncio.get_running_loop().run_in_executor(worker.executor, warm_up, self._engine)
        worker.log_event(_DONE_TOPIC, {})  # The scheduler adds the address.


class WarmingWorkers(SchedulerPlugin):
    """Dask lists a worker before its plugins are set up, though it answers nothing until then."""

    name = "daskup-warming-workers"

    def __init__(self) -> None:
        self._names: dict[str, str] = {}

    @property
    def names(self) -> list[str]:
        return sorted(self._names.values())

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self._names[worker] = str(scheduler.workers[worker].name)

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: Any) -> None:
        self._names.pop(worker, None)

    def log_event(self, topic: str, msg: Any) -> None:
        if topic == _DONE_TOPIC:
            self._names.pop(msg["worker"], None)
