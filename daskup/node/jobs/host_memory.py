"""How much of a node's host memory its processes take."""

import logging
import time
from contextlib import suppress
from pathlib import Path

import psutil

from ..processes import JOB_VARIABLE, node_processes

log = logging.getLogger(__name__)

_RELIST_SECONDS = 2
_MOST_SHARE = 0.95
_EXACT_SHARE = 0.6
_REMEMBERED_KILLS = 20


class HostMemory:
    def __init__(self, node: Path) -> None:
        self._node = node
        self._processes: list[psutil.Process] = []
        self._listed_at = 0.0
        # Of the processes that `keep_within` killed last.
        self.killed_marks: list[str] = []

    def measure(self, budget: int, exact: bool) -> tuple[int, int]:
        """Returns what the node may use and what is free of that. A budget of 0 is the whole machine."""
        machine = psutil.virtual_memory()
        budget = min(budget or machine.total, machine.total)
        used = sum(self._usage().values())
        if exact and used > budget * _EXACT_SHARE:
            used = sum(self._usage(exact=True).values())
        return budget, min(machine.available, budget - used)

    def keep_within(self, budget: int) -> None:
        """Kills a job's largest process just short of the budget, where Kubernetes would kill them all."""
        if not budget or sum(self._usage().values()) < budget * _MOST_SHARE:
            return
        if sum((usage := self._usage(exact=True)).values()) < budget * _MOST_SHARE:
            time.sleep(1)
            return
        largest = max(usage, key=usage.__getitem__)
        with suppress(psutil.Error, KeyError):
            mark = largest.environ()[JOB_VARIABLE]
            log.error("The node's memory is nearly full, so process %s of a job is killed", largest.pid)
            self.killed_marks = [*self.killed_marks[-_REMEMBERED_KILLS:], mark]
            largest.kill()
            time.sleep(1)  # It takes a moment to give the memory back.

    def _usage(self, exact: bool = False) -> dict[psutil.Process, int]:
        if time.monotonic() - self._listed_at > _RELIST_SECONDS:
            self._processes, self._listed_at = node_processes(self._node), time.monotonic()
        usage = {}
        for process in self._processes:
            with suppress(psutil.Error):
                memory = process.memory_info()
                # The libraries' pages are shared, and can be dropped.
                usage[process] = memory.rss - getattr(memory, "shared", 0)
        # That counts the pages of a process that has forked once for each child. The exact figure is slow.
        for process in list(usage) if exact else ():
            with suppress(psutil.Error):
                whole = process.memory_full_info()
                usage[process] = min(usage[process], getattr(whole, "pss", whole.uss))
        return usage
