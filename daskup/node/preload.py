"""The standing scheduler's preload: versioned handlers that take and give plain data. It needs no agent."""

import asyncio
import errno
import inspect
import logging
import os
import tempfile
import time
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dask.config
from distributed import Scheduler
from distributed.comm.addressing import get_address_host, unparse_host_port
from distributed.diagnostics.plugin import SchedulerPlugin
from tornado.ioloop import PeriodicCallback

from .dashboard.relay import relay_dashboard
from .files.handlers import JobFiles
from .folder import NodeFolder
from .gpu.scheduler_tuning import Tuning, usage_of_workers
from .jobs.admission import Gpu
from .jobs.cluster import JobSite
from .jobs.commands import Commands
from .jobs.departures import Departures
from .jobs.node_requests import NodeRequests
from .jobs.nodes import JobNodes
from .jobs.queue import JobQueue
from .jobs.server import Jobs
from .packages.sets import PackageSets
from .processes import NODE_VARIABLE
from .scaling.scaler import Scaler
from .software import DISTRIBUTIONS, installed_versions, versions_in_report
from .spec import JOBS_KEY, JobPlan, node_of
from .stored import from_stored
from .stranded_tasks import StrandedTasks
from .training.plugins import Training
from .wire import HANDLER_PREFIX

log = logging.getLogger(__name__)

Reply = dict[str, Any]
_WAKE_SECONDS = 1


class Head(SchedulerPlugin):
    name = "daskup"

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._versions = installed_versions()
        self.departures = Departures()
        self.tuning = Tuning(scheduler)
        self._stranded = StrandedTasks(scheduler, self.departures.names)
        self._ending: Reply | None = None
        self._failure: Reply | None = None
        folder = NodeFolder(Path(os.environ.get(NODE_VARIABLE) or tempfile.mkdtemp(prefix="daskup-jobs-")))
        plan, nodes = from_stored(JobPlan, dask.config.get(JOBS_KEY)), JobNodes(self._has_joined)
        host = plan.host or get_address_host(scheduler.listeners[0].contact_address)
        env = _script_env(scheduler, host)
        packages = PackageSets(folder.packages, folder.jobs, env)
        site = JobSite(
            folder,
            plan,
            env,
            self.tuning.engine,
            nodes,
            self.departures.latest,
            packages,
            host,
            self._start_seconds,
        )
        # Gateway's clusters have no agent. Most of them are people's own, and never get a job.
        has_agent = folder.plan.exists()
        self._queue = JobQueue(site, self._standing_workers, keeps_spare=has_agent)
        self._jobs = Jobs(site, self._queue, self._require_room_for)
        self._scaler = (
            Scaler(scheduler, folder, nodes, self._queue, self._jobs.asked_workers) if has_agent else None
        )
        self._nodes = nodes
        self._commands = Commands(nodes, self._jobs.note_activity)
        self._gpus: dict[str, Gpu] = {}
        self._clocks: Reply = {}
        self._woken_at = 0.0
        self._activity_at_tick = 0
        self.handlers: list[Callable[..., Any]] = [
            *(self.status, self.usage, self.versions, self.stop, self.stop_if_idle, self.report_failure),
            *(self.scale, self.retire_node),
            *(nodes.poll_jobs, nodes.leave_job, packages.read_packages),
            *self._commands.handlers,
            *self._jobs.handlers,
            *JobFiles(folder.jobs, self._jobs.record_of, self._jobs.note_activity).handlers,
            *NodeRequests(self._jobs.runs).handlers,
        ]

    def status(self, clocks: Reply | None = None) -> Reply:
        """The head's agent keeps the idle clock, and leaves its reading here."""
        if clocks:
            self._clocks = clocks
        workers = self._scheduler.workers.values()
        return {
            "workers": sorted(str(worker.name) for worker in workers),
            "scripts": list(self._jobs.runs),
            "jobs": [asdict(each) for each in self._jobs.running_jobs()],
            # Unlike Dask's own idea of idle, a task that can never run does not count.
            "busy": bool(self._jobs.busy_runs) or any(worker.processing for worker in workers),
            "activity": self._scheduler.transition_counter + self._jobs.activity,
            "warming": self._queue.is_warming or self.tuning.is_warming,
            "warming_workers": self.tuning.warming_workers.names,
            "isolates_jobs": True,
            "runs_queries": True,
            "lifetime_seconds_left": self._clocks.get("lifetime_seconds_left"),
            "stop_after": self._jobs.ended_last_job,
            "has_followers": self._jobs.has_followers,
            "ending": self._ending,
            "failure": self._failure,
            "update_failure": self._nodes.update_failure,
            "size": self._scaler and self._scaler.report(),
        }

    def usage(self) -> Reply:
        reports = {job: each.report for job, each in self._queue.clusters.items() if each.report}
        return {
            "workers": usage_of_workers(self._scheduler),
            "job_workers": {job: each["workers"] for job, each in reports.items()},
            "job_dashboards": {job: each["dashboard_port"] for job, each in reports.items()},
            "idle_seconds_left": self._clocks.get("idle_seconds_left"),
            "departures": list(self.departures.latest),
            "disk_trouble": self._jobs.disk_trouble(),
        }

    async def dashboard(self, comm: Any, job: str | None = None) -> object:
        if job is None:
            return await relay_dashboard(comm, self._scheduler.service_ports["dashboard"])
        if not (cluster := self._queue.clusters.get(job)) or not cluster.report:
            return {"error": f"job {job} has no scheduler running"}
        return await relay_dashboard(comm, cluster.report["dashboard_port"])

    async def terminate(self, **arguments: Any) -> None:
        """Dask's handler for `Client.shutdown`. From a shared job or a cell, that closes only the client."""
        if any(not each.is_isolated for each in self._jobs.busy_runs):
            log.warning("Not shutting down, as a job is using this scheduler")
        else:
            await self._scheduler.close(**arguments)

    async def versions(self, wait: float) -> Reply:
        """A worker that does not answer in time has None. With no time, only the scheduler answers."""
        workers = list(self._scheduler.workers.values()) if wait else []
        answers = await asyncio.gather(*(self._worker_versions(each.address, wait) for each in workers))
        names = [str(worker.name) for worker in workers]
        return {"scheduler": self._versions, "workers": dict(zip(names, answers, strict=True))}

    def stop(self, ending: Reply) -> Reply:
        """Interrupts the jobs. Every agent sees the reason in its next status, and stops after them."""
        self._ending = self._ending or ending
        self._jobs.give_notice(ending["reason"])
        return self.status()

    def stop_if_idle(self, ending: Reply, activity: int) -> Reply:
        """A job may have come since the status on which the agent decided."""
        status = self.status()
        return status if status["busy"] or status["activity"] != activity else self.stop(ending)

    def report_failure(self, ending: Reply) -> Reply:
        self._failure = self._failure or ending
        return self.status()

    async def scale(self, workers: int) -> Reply:
        if not self._scaler:
            raise ValueError("Gateway decides its size.")
        self._jobs.note_activity()
        return await self._scaler.scale(workers)

    def retire_node(self, ending: Reply, node: str, forced_in: float) -> Reply:
        """The node is about to end for that reason, whatever the head does."""
        if self._scaler and not self._ending:
            log.info("Node %s retires, because %s", node, ending["reason"])
            self._scaler.retire(node, forced_in)
        return self.status()

    async def tick(self) -> None:
        self._queue.tick()
        if self._scaler and not self._ending:
            self._scaler.tick()
        self._commands.tick()
        self._stranded.fail()
        # A short query begins and ends between two ticks.
        was_used, self._activity_at_tick = self._jobs.activity > self._activity_at_tick, self._jobs.activity
        if "gateway" in self._scheduler.services and (was_used or self._jobs.busy_runs):
            self._keep_gateway_awake()
        await self._jobs.bound_output()

    async def before_close(self) -> None:
        """Slurm and Gateway signal the scheduler itself, so the jobs may have had no notice yet."""
        self._jobs.give_notice("its scheduler was told to stop")
        await self._jobs.wait_out_notice()
        self._jobs.kill_all()

    def _has_joined(self, node: str, workers: int) -> bool:
        if not self._scaler:
            return True
        return sum(node_of(str(each.name)) == node for each in self._scheduler.workers.values()) >= workers

    def _start_seconds(self) -> float:
        return self._scaler.limits.start_seconds if self._scaler else 0

    def _require_room_for(self, workers: int) -> None:
        if self._scaler:
            self._scaler.require_room_for(workers)
        elif workers > (present := self._nodes.workers):
            raise ValueError(f"it has {present} workers. For {workers}, raise daskup:gateway.commandWorkers.")

    def _standing_workers(self) -> tuple[list[Gpu], bool]:
        """Their GPUs, and whether they hold data."""
        # Dask also reports the machine's GPU for workers that do not use it.
        usage = usage_of_workers(self._scheduler) if "CUDF_SPILL" in os.environ else []
        for each in usage:
            if (total := each["gpu_memory_total"]) and each["gpu_memory_used"] is not None:
                self._gpus[each["name"]] = Gpu(each["name"], total, total - each["gpu_memory_used"])
        # A worker that restarts is missing for a moment, and its GPU is not.
        nodes = self._nodes.reports
        gpus = [gpu for name, gpu in self._gpus.items() if name in nodes or node_of(name) in nodes]
        return gpus, any(each.has_what or each.processing for each in self._scheduler.workers.values())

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


def _script_env(scheduler: Scheduler, host: str) -> dict[str, str]:
    """The scheduler's own environment, in which a plain `Client()` reaches it with no Service between."""
    known = urlsplit(dask.config.get("scheduler-address", None) or scheduler.address)
    env = {**os.environ, "DASK_SCHEDULER_ADDRESS": f"{known.scheme}://{unparse_host_port(host, known.port)}"}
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
    head = Head(scheduler)
    for plugin in (head, head.tuning, head.departures, Training(scheduler)):
        scheduler.add_plugin(plugin)
    for handler in head.handlers:
        scheduler.handlers[HANDLER_PREFIX + handler.__name__] = _with_plain_errors(handler)
    scheduler.handlers[HANDLER_PREFIX + "dashboard"] = head.dashboard
    scheduler.handlers["terminate"] = head.terminate
    scheduler.periodic_callbacks["daskup"] = ticker = PeriodicCallback(head.tick, 250)
    ticker.start()
