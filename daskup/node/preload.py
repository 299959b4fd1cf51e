"""The scheduler's preload: versioned handlers that take and give plain data. It works without the agent."""

import asyncio
import errno
import inspect
import os
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import dask.config
from distributed import Scheduler
from distributed.diagnostics.plugin import SchedulerPlugin
from distributed.protocol.pickle import dumps
from distributed.scheduler import WorkerState
from tornado.ioloop import PeriodicCallback

from .dashboard_relay import relay_dashboard
from .departures import Departures
from .folder import NodeFolder
from .gpu_transfers import GpuTransfers
from .job_files import JobFiles
from .job_modules import JobModules
from .jobs import Jobs
from .processes import NODE_VARIABLE
from .shuffle_pieces import SeparatePieces
from .software import DISTRIBUTIONS, installed_versions, versions_in_report
from .spec import WARM_UP_VARIABLE
from .warm_up import WarmingWorkers, WarmUp, warm_up
from .wire import HANDLER_PREFIX

Reply = dict[str, Any]
_WAKE_SECONDS = 1


class Head(SchedulerPlugin):
    name = "daskup"

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._versions = installed_versions()
        self.departures = Departures()
        self._ending: Reply | None = None
        self._failure: Reply | None = None
        node = os.environ.get(NODE_VARIABLE)
        spool = NodeFolder(Path(node)).jobs if node else Path(tempfile.mkdtemp(prefix="daskup-jobs-"))
        self._engine = os.environ.get(WARM_UP_VARIABLE)
        self._warming: asyncio.Future[bool] | None = None
        self._warming_workers = WarmingWorkers()
        self.jobs = Jobs(spool, _script_env(scheduler), JobModules(scheduler, spool), self._engine)
        self.files = JobFiles(spool, self.jobs._record, self.jobs.note_activity)
        self._idle_seconds_left: float | None = None
        self._woken_at = 0.0

    async def start(self, scheduler: Scheduler) -> None:
        async def add_to_workers(plugin: GpuTransfers | SeparatePieces | WarmUp) -> None:
            await scheduler.register_worker_plugin(None, dumps(plugin), plugin.name, idempotent=True)

        if os.environ.get("CUDF_SPILL") == "on":
            await add_to_workers(SeparatePieces())
            if any(each.listen_address.startswith("ucx") for each in scheduler.listeners):
                await add_to_workers(GpuTransfers())
        if self._engine:
            scheduler.add_plugin(self._warming_workers)
            await add_to_workers(WarmUp(self._engine))
            # The scheduler builds graphs from frames too.
            self._warming = asyncio.ensure_future(asyncio.to_thread(warm_up, self._engine))

    def status(self, clocks: Reply | None = None) -> Reply:
        """The head's agent keeps the idle clock, and leaves its reading here."""
        if clocks:
            self._idle_seconds_left = clocks["idle_seconds_left"]
        workers = self._scheduler.workers.values()
        return {
            "workers": sorted(str(worker.name) for worker in workers),
            "scripts": self.jobs.running,
            # Unlike Dask's own idea of idle, a task that can never run does not count.
            "busy": self.jobs.are_busy or any(worker.processing for worker in workers),
            "activity": self._scheduler.transition_counter + self.jobs.activity,
            "warming": self.jobs.is_warming or bool(self._warming and not self._warming.done()),
            "warming_workers": self._warming_workers.names,
            "ending": self._ending,
            "failure": self._failure,
        }

    def usage(self) -> Reply:
        workers = sorted(map(_usage_of, self._scheduler.workers.values()), key=lambda each: each["name"])
        return {
            "workers": workers,
            "idle_seconds_left": self._idle_seconds_left,
            "departures": list(self.departures.latest),
            "disk_trouble": self.jobs.disk_trouble(),
        }

    async def versions(self, wait: float) -> Reply:
        """A worker that does not answer in time has None. With no time, only the scheduler answers."""
        workers = list(self._scheduler.workers.values()) if wait else []
        answers = await asyncio.gather(*(self._worker_versions(each.address, wait) for each in workers))
        names = [str(worker.name) for worker in workers]
        return {"scheduler": self._versions, "workers": dict(zip(names, answers, strict=True))}

    def stop(self, ending: Reply) -> Reply:
        """Every agent sees this in its next status, and stops."""
        self._ending = self._ending or ending
        return {}

    def report_failure(self, ending: Reply) -> Reply:
        self._failure = self._failure or ending
        return {}

    async def tick(self) -> None:
        self.jobs.reap()
        self.jobs.keep_standby()
        if "gateway" in self._scheduler.services and self.jobs.are_busy:
            self._keep_gateway_awake()
        await self.jobs.bound_output()

    async def before_close(self) -> None:
        self.jobs.kill_all()

    def _keep_gateway_awake(self) -> None:
        """Its idle clock counts from the last change of any task, and knows nothing of scripts."""
        if time.monotonic() - self._woken_at > _WAKE_SECONDS:
            self._woken_at = time.monotonic()
            task = self._scheduler.new_task("daskup-script-runs", None, "released")
            self._scheduler.transitions({task.key: "forgotten"}, stimulus_id=f"daskup-{self._woken_at}")

    async def _worker_versions(self, address: str, wait: float) -> dict[str, str] | None:
        try:
            request = self._scheduler.rpc(address).versions(packages=DISTRIBUTIONS)
            return versions_in_report(await asyncio.wait_for(request, wait))
        except OSError:
            return None


def _usage_of(worker: WorkerState) -> Reply:
    return {
        "name": str(worker.name),
        "tasks": len(worker.processing),
        "memory_used": worker.metrics.get("memory"),
        "memory_limit": worker.memory_limit or None,
        "gpu_memory_used": worker.metrics.get("gpu_memory_used"),
        "gpu_memory_total": worker.metrics.get("gpu-memory-total"),
    }


def _script_env(scheduler: Scheduler) -> dict[str, str]:
    """The scheduler's own environment, in which a plain `Client()` reaches it."""
    address = dask.config.get("scheduler-address", None) or scheduler.address
    env = {**os.environ, "DASK_SCHEDULER_ADDRESS": address}
    security: Any = scheduler.security
    if security.tls_scheduler_cert and not security.tls_client_cert:
        tls = "DASK_DISTRIBUTED__COMM__TLS__"
        env[f"{tls}CA_FILE"] = security.tls_ca_file
        env[f"{tls}CLIENT__CERT"] = security.tls_scheduler_cert
        env[f"{tls}CLIENT__KEY"] = security.tls_scheduler_key or security.tls_scheduler_cert
    return env


def _with_plain_errors(handler: Callable[..., Reply | Awaitable[Reply]]) -> Callable[..., Awaitable[Reply]]:
    """Dask would send an exception as a pickle."""

    async def handle(**arguments: Any) -> Reply:
        try:
            reply = handler(**arguments)
            return await reply if inspect.isawaitable(reply) else reply
        except ValueError as error:
            return {"error": str(error)}
        except Exception as error:
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                return {"error": f"the head's disk is full ({error})"}
            return {"error": f"{type(error).__name__}: {error}"}

    return handle


def dask_setup(scheduler: Scheduler) -> None:
    # Over UCX workers would send results as GPU memory, which cannot be passed on to a client over TLS.
    scheduler.rpc.deserializers = ["dask", "pickle", "error", "msgpack"]
    head = Head(scheduler)
    scheduler.add_plugin(head)
    scheduler.add_plugin(head.departures)
    handlers: list[Callable[..., Any]] = [head.status, head.usage, head.versions, head.stop]
    handlers += [head.report_failure, head.jobs.start, head.jobs.read, head.jobs.signal]
    handlers += [head.jobs.send_cell, head.jobs.list_jobs, *head.files.handlers]
    for handler in handlers:
        scheduler.handlers[HANDLER_PREFIX + handler.__name__] = _with_plain_errors(handler)
    dashboard_port = scheduler.service_ports["dashboard"]
    scheduler.handlers[HANDLER_PREFIX + "dashboard"] = lambda comm: relay_dashboard(comm, dashboard_port)
    scheduler.periodic_callbacks["daskup"] = ticker = PeriodicCallback(head.tick, 250)
    ticker.start()
