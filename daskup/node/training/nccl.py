"""Confines NCCL, by which cuML and XGBoost train on several GPUs, to the interface that Dask uses.

Left alone, it takes InfiniBand's or the first interface that is not loopback, which may lead nowhere or to
the internet. It reads its variables at its first use, so they are set as each process joins.
"""

import asyncio
import os
from typing import Any

from distributed import Scheduler, Worker, WorkerPlugin
from distributed.diagnostics.plugin import SchedulerPlugin
from distributed.protocol.pickle import dumps
from distributed.utils import get_ip

from ..interfaces import interface_of

_VARIABLE = "NCCL_SOCKET_IFNAME"
# daskup's own choice, by which a child process tells it from the user's.
_CHOICE_VARIABLE = "DASKUP_NCCL_INTERFACE"
_LOOPBACK = "127.0.0.1"


def confine(address: str) -> None:
    # Its monitor would listen on a fixed port, for which jobs would compete.
    os.environ.setdefault("NCCL_RAS_ENABLE", "0")
    if os.environ.get(_VARIABLE) == os.environ.get(_CHOICE_VARIABLE) and (name := interface_of(address)):
        os.environ[_VARIABLE] = os.environ[_CHOICE_VARIABLE] = f"={name}"  # Without the sign it is a prefix.


class ConfineWorker(WorkerPlugin):
    name = "daskup-nccl"

    def __init__(self, is_one_machine: bool) -> None:
        self._is_one_machine = is_one_machine

    def setup(self, worker: Worker) -> None:
        confine(_LOOPBACK if self._is_one_machine else worker.ip)


class ConfineNccl(SchedulerPlugin):
    """The scheduler is the root of cuML's NCCL, so it needs the same."""

    name = "daskup-nccl"

    def __init__(self, is_standing: bool) -> None:
        """NCCL keeps its first address, and other nodes may join the standing workers later."""
        self._is_standing = is_standing
        self._is_one_machine: bool | None = None
        self._telling: asyncio.Future[Any] | None = None

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        remote = [host for host in scheduler.host_info if self._is_standing or not interface_of(host)]
        if self._is_one_machine == (not remote):
            return
        self._is_one_machine = not remote
        confine(get_ip(remote[0]) if remote else _LOOPBACK)
        # The new worker gets the plugins that stand here. The others may be busy, so nobody waits for them.
        scheduler.worker_plugins[self.name] = plugin = dumps(ConfineWorker(not remote))
        message = {"op": "plugin-add", "plugin": plugin, "name": self.name}
        others = [each for each in scheduler.workers if each != worker]
        self._telling = asyncio.ensure_future(
            scheduler.broadcast(msg=message, workers=others, on_error="ignore")
        )
