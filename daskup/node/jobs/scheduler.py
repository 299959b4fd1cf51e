"""The preload of a job's own scheduler. It reports to the head, in lines of JSON, and is told its job."""

import asyncio
import json
import os
import socket
import time
from typing import Any

import dask.config
from distributed import Scheduler
from distributed.diagnostics.plugin import SchedulerPlugin
from distributed.protocol.pickle import dumps

from ..files.watch import FolderWatch
from ..gpu.scheduler_tuning import Tuning, usage_of_workers
from ..scaling.load import measure_load
from ..scaling.retirement import Retirement
from ..stranded_tasks import StrandedTasks
from ..training.fits import LostFits
from ..training.plugins import Training
from .cluster import CONTROL_VARIABLE
from .context import JobContext
from .departures import Departures
from .worker import FOLDER_CHANGED, EnterJob

_POLL_SECONDS = 0.05
_USAGE_SECONDS = 0.5


class _JobScheduler(SchedulerPlugin):
    name = "daskup-job"

    def __init__(self, scheduler: Scheduler, tuning: Tuning, departures: Departures) -> None:
        self._scheduler = scheduler
        self._tuning = tuning
        self._departures = departures
        self.fits = LostFits(scheduler, departures.names)
        self.stranded = StrandedTasks(scheduler, departures.names)
        self._retirement = Retirement(scheduler)
        self._orders: dict[str, Any] = {"nodes": {}, "measures": False}
        self._watch: FolderWatch | None = None
        self._has_entered = False
        self._failure: str | None = None

    async def start(self, scheduler: Scheduler) -> None:
        control = socket.socket(fileno=int(os.environ.pop(CONTROL_VARIABLE)))
        control.set_inheritable(False)
        reader, self._writer = await asyncio.open_connection(sock=control, limit=2**24)
        # Or a client that is opened here would reach the standing scheduler.
        os.environ["DASK_SCHEDULER_ADDRESS"] = address = scheduler.listeners[0].contact_address
        dask.config.set({"scheduler-address": address})
        self._tasks = [asyncio.ensure_future(each) for each in (self._keep_reporting(), self._obey(reader))]

    def update_graph(self, scheduler: Scheduler, **_: Any) -> None:
        """The message goes ahead of the graph's tasks, so they see what the script has written."""
        if self._watch and self._watch.changes() is not None:
            for worker in scheduler.workers:
                scheduler.worker_send(worker, {"op": FOLDER_CHANGED})

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: Any) -> None:
        """The script may fail of it at once, and the head must know why by then."""
        self._report()

    async def _obey(self, reader: asyncio.StreamReader) -> None:
        async for line in reader:
            message = json.loads(line)
            self._orders = message.get("orders", self._orders)
            try:
                if "context" in message:
                    await self._enter(JobContext(**message["context"]))
            except Exception as error:
                self._failure = str(error)
            self._report()
        await self._scheduler.close(reason="daskup-head-gone")

    async def _enter(self, context: JobContext) -> None:
        context.enter()
        if not context.works_in_callers_folder:
            self._watch = FolderWatch(context.files)
        plugin = EnterJob(context)
        replies = await self._scheduler.register_worker_plugin(
            None, dumps(plugin), plugin.name, idempotent=True
        )
        for address, reply in replies.items():
            if reply["status"] != "OK":
                raise OSError(f"the worker at {address} said {dict(reply).get('exception_text')}")
        self._has_entered = True

    async def _keep_reporting(self) -> None:
        last, due = None, 0.0
        while True:
            if (progress := self._progress()) != last or time.monotonic() > due:
                last, due = progress, time.monotonic() + _USAGE_SECONDS
                self.stranded.fail()
                self._report()
            await asyncio.sleep(_USAGE_SECONDS if self._has_entered else _POLL_SECONDS)

    def _progress(self) -> dict[str, Any]:
        return {
            "joined": len(self._scheduler.workers),
            "is_warming": self._tuning.is_warming or bool(self._tuning.warming_workers.names),
        }

    def _report(self) -> None:
        departures = list(self._departures.latest)
        self._departures.latest.clear()
        report = self._progress() | {
            "addresses": [each.contact_address for each in self._scheduler.listeners],
            "dashboard_port": self._scheduler.service_ports["dashboard"],
            "workers": usage_of_workers(self._scheduler),
            "departures": departures,
            "has_entered": self._has_entered,
            "failure": self._failure,
            "retirement": self._retirement.follow(self._orders["nodes"]),
            "load": measure_load(self._scheduler) if self._orders["measures"] else None,
            "stranded": self.stranded.latest_cause,
            **self.fits.report(),
        }
        self._writer.write(f"{json.dumps(report)}\n".encode())


def dask_setup(scheduler: Scheduler) -> None:
    tuning, departures = Tuning(scheduler), Departures()
    job = _JobScheduler(scheduler, tuning, departures)
    for plugin in (tuning, departures, job.fits, job, Training(scheduler)):
        scheduler.add_plugin(plugin)
