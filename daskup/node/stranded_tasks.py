"""Fails the tasks that may run only on workers that have gone, as cuML's do after a loss.

A worker that restarts has a new address, so Dask would keep them waiting for ever.
"""

from distributed import Scheduler
from distributed.diagnostics.plugin import SchedulerPlugin
from distributed.protocol.pickle import dumps

from .scaling.load import is_pinned

_STIMULUS = "daskup-stranded"


class StrandedTasks(SchedulerPlugin):
    name = _STIMULUS

    def __init__(self, scheduler: Scheduler) -> None:
        # It completes "Before the script failed, ...".
        self.latest_cause: str | None = None
        self._scheduler = scheduler
        # By address, of every worker that has ever joined.
        self._names: dict[str, str] = {}

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self._names[worker] = str(scheduler.workers[worker].name)

    def fail(self) -> None:
        scheduler = self._scheduler
        gone = self._names.keys() - scheduler.workers.keys()
        for task in list(scheduler.unrunnable) if gone else ():
            named = task.worker_restrictions or set()
            # An earlier task's failure may have released this one.
            if task.state == "no-worker" and is_pinned(task) and not task.host_restrictions and named <= gone:
                cause = f"worker {self._names[min(named)]} was lost, and task {task.key} may run only there."
                self.latest_cause = cause
                error = dumps(RuntimeError(f"daskup: {cause}"))
                further = scheduler.transition(task.key, "erred", _STIMULUS, exception=error, cause=task.key)
                scheduler.transitions(further, _STIMULUS)
                # Its dependents' other inputs are released, and no finished task would refill their slots.
                scheduler.stimulus_queue_slots_maybe_opened(stimulus_id=_STIMULUS)
