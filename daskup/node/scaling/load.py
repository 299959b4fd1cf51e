"""Measures what one scheduler has to do, as plain data."""

import os
from collections import Counter
from typing import Any

import dask.config
from distributed import Scheduler
from distributed.scheduler import TaskPrefix, TaskState, WorkerState

from ..spec import GPU_MEMORY_KEY
from .policy import Tasks


def measure_load(scheduler: Scheduler) -> dict[str, Any]:
    """Unlike Dask's own measure, it leaves out tasks that no worker can run, or that no new one could."""
    workers = list(scheduler.workers.values())
    threads = max((each.nthreads for each in workers), default=1)
    counts = Counter({prefix: prefix.states["queued"] for prefix in scheduler.task_prefixes.values()})
    for worker in workers:
        counts.update(task.prefix for task in worker.processing - worker.long_running if not is_pinned(task))
    return {
        "tasks": [Tasks(count / threads, _seconds_of(scheduler, kind)) for kind, count in (+counts).items()],
        "data": sum(worker.nbytes / memory for worker in workers if (memory := _memory_of(worker))),
    }


def is_pinned(task: TaskState) -> bool:
    """Whether its author has named the workers that may run it. Dask's shuffle does so for its own ends."""
    is_restricted = (task.worker_restrictions or task.host_restrictions) and not task.loose_restrictions
    return bool(is_restricted) and "shuffle_original_restrictions" not in (task.annotations or {})


def _seconds_of(scheduler: Scheduler, kind: TaskPrefix) -> float:
    if kind.duration_average >= 0:
        return kind.duration_average
    return max(2 * kind.max_exec_time, scheduler.UNKNOWN_TASK_DURATION)


def _memory_of(worker: WorkerState) -> float | None:
    # Dask also reports the machine's GPU for workers that do not use it.
    if not ("CUDF_SPILL" in os.environ and (total := worker.metrics.get("gpu-memory-total"))):
        return worker.memory_limit
    cap = dask.config.get(GPU_MEMORY_KEY, None) or 1.0
    return float(min(total, cap * total if cap <= 1 else cap))
