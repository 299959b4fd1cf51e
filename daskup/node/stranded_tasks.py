"""Fails the tasks that may run only on workers that have gone, as cuML's do after a loss.

A worker that restarts has a new address, so Dask would keep them waiting for ever.
"""

from collections.abc import Mapping

from distributed import Scheduler
from distributed.protocol.pickle import dumps

from .scaling.load import is_pinned

_STIMULUS = "daskup-stranded"


class StrandedTasks:
    def __init__(self, scheduler: Scheduler, names: Mapping[str, str]) -> None:
        """`names` has every worker that has ever joined, by address."""
        # It completes "Before the script failed, ...".
        self.latest_cause: str | None = None
        self._scheduler = scheduler
        self._names = names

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
