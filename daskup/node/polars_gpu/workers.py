"""Spreads queries over a job's workers, with cudf-polars' Dask engine."""

import asyncio
import os
import zlib
from collections.abc import Callable, Iterator
from concurrent import futures
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil
from distributed import Client, Worker

from ..gpu.memory import allowed_bytes
from ..interfaces import interface_of
from ..scaling.holds import hold_workers
from .preload import say_once

# When one worker has failed, the others get this long to end before they are taken to wait for it.
_GRACE_SECONDS = 3
_FOOTER_BYTES = 2**16
_PURPOSE = "a job's Polars engine"


class Workers:
    """The workers that the job had at its first query. It stands in for the client that the engine takes.

    The engine itself would block each worker's event loop until Dask takes it for dead, send queries to
    workers that have joined since, and wait for ever once one worker has failed.
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        hold_workers(client, _PURPOSE)
        self._info = client.scheduler_info(n_workers=-1)
        self._addresses = list(self._info["workers"])
        hold_workers(client, _PURPOSE, self._addresses)
        self._is_one_machine = len({each["host"] for each in self._info["workers"].values()}) == 1
        self._engine: Any = None
        self._has_failed = False

    def can_compute(self, traverser: Any, writes_parts: bool) -> bool:
        if self._has_failed:
            return False
        if writes_parts and not self._is_one_machine:
            say_once("Polars computes what a sink writes on one GPU, since the others are on other machines.")
            return False
        paths = [each for each in _scanned_paths(traverser) if "://" not in each]
        here = _describe_files(paths)
        if all(each == here for each in self._client.run(_describe_files, paths).values()):
            return True
        say_once("This Polars query uses one GPU, since not every worker sees its files as the script does.")
        return False

    def engine(self, options: Callable[[int, int], Any]) -> Any:
        """`options` is given the GPU memory and the host memory that each worker may use."""
        if self._engine is None:
            memory = min(self.run(_prepare, self._is_one_machine).values())
            host_memory = min(each["memory_limit"] for each in self._info["workers"].values())
            chosen = options(memory, host_memory or psutil.virtual_memory().total // len(self._addresses))
            engine_class = import_module("cudf_polars.engine.dask").DaskEngine
            self._engine = engine_class.from_options(chosen, dask_client=self)
        return self._engine

    def give_up(self, error: Exception) -> None:
        self._has_failed = True
        say_once(f"From here on Polars uses one GPU, since a query failed on the workers: {error!r}")

    def scheduler_info(self, **_: Any) -> Any:
        return self._info

    def run(
        self, function: Callable[..., Any], *arguments: Any, workers: list[str] | None = None, **keywords: Any
    ) -> dict[str, Any]:
        def call(address: str) -> Any:
            return self._client.run(_in_engines_thread, function, arguments, keywords, workers=[address])

        threads = futures.ThreadPoolExecutor(len(self._addresses))
        calls = {threads.submit(call, address): address for address in workers or self._addresses}
        threads.shutdown(wait=False)
        try:
            return {calls[each]: each.result()[calls[each]] for each in futures.as_completed(calls)}
        except BaseException:
            self._has_failed = True
            if stuck := futures.wait(calls, _GRACE_SECONDS).not_done:
                self._client.restart_workers([calls[each] for each in stuck], raise_for_error=False)
            raise


async def _in_engines_thread(
    function: Callable[..., Any], arguments: Any, keywords: dict[str, Any], dask_worker: Worker
) -> Any:
    return await asyncio.wrap_future(
        _engines_thread().submit(function, *arguments, **keywords, dask_worker=dask_worker)
    )


@cache
def _engines_thread() -> futures.Executor:
    """The engine's context must be used by the thread that made it."""
    return futures.ThreadPoolExecutor(1, "daskup-polars")


def _prepare(is_one_machine: bool, dask_worker: Worker) -> int:
    """Confine UCX to the interface that the workers talk over, and return the GPU memory to plan for."""
    own = "127.0.0.1" if is_one_machine else dask_worker.ip
    if not (interface := interface_of(own)):
        raise OSError(f"No interface has the address {own}, so UCX cannot be confined to it")
    os.environ.setdefault("UCX_NET_DEVICES", interface)
    return allowed_bytes()


def _describe_files(paths: list[str]) -> list[tuple[int, int] | None]:
    return [_describe_file(Path(each)) if Path(each).is_file() else None for each in paths]


def _describe_file(path: Path) -> tuple[int, int]:
    """A Parquet file ends with its layout and statistics, which tell it from another of the same size."""
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - _FOOTER_BYTES))
        return size, zlib.crc32(file.read())


def _scanned_paths(traverser: Any) -> Iterator[str]:
    here = traverser.get_node()
    node = traverser.view_current_node()
    yield from getattr(node, "paths", ())
    for each in traverser.get_inputs():
        traverser.set_node(each)
        yield from _scanned_paths(traverser)
    traverser.set_node(here)
