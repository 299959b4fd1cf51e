"""Makes a worker its job's: it works in the job's folder, and what its tasks print is the job's output."""

import asyncio
import io
import logging
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from pathlib import Path
from typing import Any

from distributed import Worker, WorkerPlugin

from .folder_copy import FolderCopy
from .folder_watch import FolderWatch
from .gpu_worker import GpuSharing
from .job_context import JobContext, redirect_output
from .job_workers import WorkerPlace

FOLDER_CHANGED = "daskup-folder-changed"
_DASKS_LOGGERS = ("bokeh", "dask_cuda", "distributed", "tornado")


class EnterJob(WorkerPlugin):
    """As the scheduler's plugin it also reaches the workers that restart or join later."""

    name = "daskup-enter-job"

    def __init__(self, context: JobContext) -> None:
        self._context = context

    async def setup(self, worker: Worker) -> None:
        place, context = WorkerPlace.of_this_process(), self._context
        worker.stream_handlers[FOLDER_CHANGED] = lambda: None
        _keep_dasks_logs_apart()
        redirect_output(Path(context.folder if place.is_head else place.folder))
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):  # Whole lines, or workers would mix theirs.
                stream.reconfigure(line_buffering=True, write_through=False)
        if place.is_head:
            context.enter()
        else:
            copy = place.copy_of(context.job)
            context = context.moved_to(copy.files)
            context.enter()
            executor = _SyncingThreadPoolExecutor(worker.executor, copy)
            worker.executors["default"] = executor
            worker.stream_handlers[FOLDER_CHANGED] = executor.note_change_on_head
            await asyncio.to_thread(executor.catch_up)
            context.let_own_modules_win()
        if isinstance(sharing := worker.plugins.get(GpuSharing.name), GpuSharing):
            await asyncio.to_thread(sharing.enter_job, context.job)

    def transition(self, key: Any, start: Any, finish: Any, **_: Any) -> None:
        """The worker is killed at the job's end, which would lose a line that has no end yet."""
        if start in ("executing", "long-running"):
            sys.stdout.flush()
            sys.stderr.flush()


class _SyncingThreadPoolExecutor(Executor):
    """Brings a node's copy of the folder up to date before a task, and hands in its files after it.

    Dask tells by an executor's name that it runs tasks in threads.
    """

    def __init__(self, threads: Executor, copy: FolderCopy) -> None:
        self._threads = threads
        self._copy = copy
        self._watch = FolderWatch(copy.files)
        self._lock = threading.Lock()
        self._is_stale = True

    def note_change_on_head(self) -> None:
        self._is_stale = True

    def catch_up(self) -> None:
        with self._lock:
            if self._is_stale:
                self._is_stale = False
                try:
                    self._copy.pull()
                except BaseException:
                    self._is_stale = True
                    raise

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        def run() -> Any:
            self.catch_up()
            result = fn(*args, **kwargs)
            with self._lock:
                if self._watch.has_changed():
                    self._copy.push()
            return result

        return self._threads.submit(run)

    def shutdown(self, wait: bool = True, **_: Any) -> None:
        self._threads.shutdown(wait=False)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._threads, name)


def _keep_dasks_logs_apart() -> None:
    """They stay in the node's log."""
    node_log = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    for name, logger in list(logging.root.manager.loggerDict.items()):
        if isinstance(logger, logging.Logger) and name.startswith(_DASKS_LOGGERS):
            for handler in logger.handlers:
                if isinstance(handler, logging.StreamHandler) and handler.stream is sys.stderr:
                    handler.setStream(node_log)
