"""Notices a fit that has lost a worker. The others would wait for it for ever."""

import time
from collections.abc import Hashable, Mapping
from functools import wraps
from typing import Any

from distributed import Scheduler
from distributed.diagnostics.plugin import SchedulerPlugin

# XGBoost often notices by itself, and raises an error that the script may want to catch.
_GRACE_SECONDS = 10
_MEMBERS = "daskup-workers"


class LostFits(SchedulerPlugin):
    name = "daskup-lost-fits"

    def __init__(self, scheduler: Scheduler, names: Mapping[str, str]) -> None:
        self._scheduler = scheduler
        self._names = names
        # By the fit, when it lost a worker, and that worker's name.
        self._losses: dict[tuple[str, Hashable], tuple[float, str]] = {}
        _note_cumls_members(scheduler)

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: Any) -> None:
        name = self._names.get(worker, worker)
        for fit, members in fits_on(self._scheduler).items():
            if members is None or worker in members:
                self._losses.setdefault(fit, (time.monotonic(), name))

    def report(self) -> dict[str, Any]:
        """The latest loss in words, and whether its fit still waits."""
        if not self._losses:
            return {}
        fit, (lost_at, name) = next(reversed(self._losses.items()))
        return {
            "lost_fit": f"worker {name} was lost during {fit[0]}'s fit, which cannot go on without it.",
            "is_fit_stuck": fit in fits_on(self._scheduler) and time.monotonic() - lost_at > _GRACE_SECONDS,
        }


def fits_on(scheduler: Scheduler) -> dict[tuple[str, Hashable], set[str] | None]:
    """With their workers, where known. XGBoost locks those, and cuML keeps NCCL's root here."""
    locks = scheduler.extensions["multi_locks"].requests
    sessions = {("cuML", key): state.get(_MEMBERS) for key, state in _cumls_sessions(scheduler).items()}
    return {("XGBoost", key): held for key, held in locks.items()} | sessions


def _cumls_sessions(scheduler: Scheduler) -> dict[bytes, dict[str, Any]]:
    return getattr(scheduler, "_raft_comm_state", {})


def _note_cumls_members(scheduler: Scheduler) -> None:
    """A session's workers are those that `Client.run` gives its id, which is all that the scheduler sees."""
    broadcast = scheduler.handlers["broadcast"]

    @wraps(broadcast)
    async def note(*, msg: dict[str, Any], workers: list[str] | None = None, **options: Any) -> Any:
        for key, state in _cumls_sessions(scheduler).items():
            if workers and key in bytes(msg.get("args", b"")):
                state.setdefault(_MEMBERS, set(workers))
        return await broadcast(msg=msg, workers=workers, **options)

    scheduler.handlers["broadcast"] = note
