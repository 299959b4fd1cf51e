"""Runs a plan: starts Dask, watches it, keeps the time limits and records why it stopped."""

import json
import logging
import os
import signal
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import yaml

from ..clocks import IdleClock, format_duration, lifetime_ending
from ..deadlines import COPY_SECONDS
from ..disk import keep_logs_small
from ..folder import NodeFolder, write_private
from ..jobs.worker_host import HostPlan, JobHost
from ..processes import NODE_VARIABLE, Child, describe_exit, kill_node_processes, start_sweeper
from ..spec import PlanError, node_of
from ..state import CLUSTER, NODE, NodeState, RunningJob, Size, StopReason
from ..stored import from_stored
from ..wire import HeadAccess
from .host import attempt
from .neighbours import Neighbours
from .notice import give_notice, wait_out_notice
from .resizing import SizeFollower
from .results import ResultCopier
from .watcher import SchedulerWatcher

log = logging.getLogger(__name__)

_POLL_WHILE_JOINING = 0.1
_POLL_WHILE_RUNNING = 0.5
# Longer than a nanny takes to restart its worker.
_MISSING_WORKER_SECONDS = 15
_RESERVE_BYTES = 2**18
# Longer than the copier takes to notice that a job has ended.
_COPY_DELAY_SECONDS = 2


class Agent:
    def __init__(
        self, folder: NodeFolder, node: str, started_at: float | None, is_fixed: bool = False
    ) -> None:
        """With `is_fixed`, the target cannot give this node back by itself."""
        self._is_fixed = is_fixed
        self._folder = folder
        self._node = node
        self._plan_changed_at = folder.plan.stat().st_mtime_ns
        self._plan = folder.read_plan()
        # What the plan's file asks for, and what last got ready. After a failed update the latter runs.
        self._asked_workers = self._proven_workers = self._plan.workers
        self._update_failure: str | None = None
        self._is_head = self._plan.scheduler is not None
        earlier = folder.read_state()
        started_at = earlier.started_at if earlier else started_at or time.time()
        self._state = NodeState(os.getpid(), started_at, self._plan.revision, jobs=[])
        self._is_recorded = False
        self._watcher = SchedulerWatcher(folder, self._plan.address)
        self._job_host = JobHost(folder, node, self._head_access(), self._host_plan, has_logs=True)
        self._copier = ResultCopier(folder, self._plan.results) if self._is_head else None
        self._copy_expected_until = 0.0
        self._neighbours = Neighbours(folder, lambda: self._plan, started_at)
        self._neighbours_follower: SizeFollower | None = None
        self._scheduler: Child | None = None
        self._workers: Child | None = None
        self._joining_since = time.monotonic()
        self._complete_at = time.monotonic()
        self._idle: IdleClock | None = None  # Runs once the cluster has started.
        self._signal: signal.Signals | None = None

    def run(self) -> int:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._on_signal)
        try:
            ending = self._lifetime_ending() or self._supervise()
        except Exception as error:
            log.exception("The agent broke")
            ending = StopReason("failed", f"the agent on node {self._node} broke: {error}")
        is_clean = self._shut_down(ending)
        return int(ending.failed or not is_clean)

    def _on_signal(self, number: int, _frame: object) -> None:
        self._signal = signal.Signals(number)

    def _supervise(self) -> StopReason:
        self._record()
        kill_node_processes(self._folder.path)
        self._sweeper = start_sweeper(self._folder.agent, self._folder.path)
        self._folder.logs.mkdir(exist_ok=True)
        threading.Thread(target=keep_logs_small, args=[self._folder.logs], daemon=True).start()
        write_private(self._folder.reserve, os.urandom(_RESERVE_BYTES))
        self._folder.scratch.mkdir(exist_ok=True)
        write_private(self._folder.dask_config, yaml.safe_dump(self._plan.dask))
        if command := self._plan.scheduler:
            self._scheduler = self._launch("scheduler", command.arguments, command.env)
        self._job_host.start()
        if self._copier:
            self._copier.start()
        self._begin_joining()
        while True:
            status = self._watcher.status(since=self._joining_since)
            ending = (
                self._requested_ending(status)
                or self._lifetime_ending()
                or self._check_scheduler()
                or (self._check_running(status) if self._state.ready else self._check_joining(status))
            )
            if ending:
                return ending
            self._take_up_new_plan()
            self._record_work(status)
            self._look_after_neighbours()
            if not self._is_recorded:
                self._record()
            time.sleep(_POLL_WHILE_JOINING)

    def _launch(self, name: str, arguments: Sequence[str], own_env: dict[str, str]) -> Child:
        log.info("Starting the %s", name)
        return Child(arguments, self._env(own_env), self._folder.log(name), cwd=self._folder.scratch)

    def _env(self, own_env: dict[str, str]) -> dict[str, str]:
        env = {**os.environ, **self._plan.env, **own_env, NODE_VARIABLE: str(self._folder.path)}
        # The preloads and their plugins are imported from the zip.
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(self._folder.agent), env.get("PYTHONPATH")]))
        return env

    def _head_access(self) -> HeadAccess:
        folder = self._folder
        files = (folder.certificate("ca"), folder.certificate("worker"), folder.key("worker"))
        return HeadAccess(self._plan.address, *map(str, files))

    def _host_plan(self) -> HostPlan:
        """Jobs that start from now on get the workers of the present plan."""
        is_starting = self._is_head and not self._idle
        if not (command := self._plan.workers):
            return HostPlan(self._is_head, is_starting, env=self._env({}))
        return HostPlan(
            self._is_head,
            is_starting,
            workers=command.count,
            arguments=[*command.job_arguments, command.name_argument.format(node=self._node)],
            env=self._env(command.env),
            local_directory=command.local_directory,
            memory=int(command.node_memory or 0),
            update_failure=self._update_failure,
            is_fixed=self._is_fixed,
        )

    def _begin_joining(self) -> None:
        if self._workers:
            self._workers.stop()
            self._workers = None
        self._joining_since = time.monotonic()
        self._watcher.interval = _POLL_WHILE_JOINING
        self._record(ready=False)

    def _requested_ending(self, status: dict[str, Any] | None) -> StopReason | None:
        with suppress(AttributeError, OSError, TypeError, ValueError):
            return from_stored(StopReason, json.loads(self._folder.stop_reason.read_bytes()))
        if self._signal:
            return StopReason("requested", f"node {self._node} was told to stop ({self._signal.name})")
        if status and status["ending"]:
            return from_stored(StopReason, status["ending"])
        is_released = status and self._node in (status["size"]["request"] or {}).get("released", ())
        return StopReason("retired", "it was no longer needed") if is_released else None

    def _lifetime_ending(self) -> StopReason | None:
        return lifetime_ending(self._plan.limits, self._state.started_at, time.time())

    def _check_scheduler(self) -> StopReason | None:
        if not self._scheduler or (exit_status := self._scheduler.exit_status()) is None:
            return None
        if exit_status == 0 and self._idle:
            return StopReason("requested", "its scheduler was shut down")
        return StopReason("failed", f"its scheduler {describe_exit(exit_status)}", self._scheduler.excerpt())

    def _check_joining(self, status: dict[str, Any] | None) -> StopReason | None:
        # Dask gives a missing scheduler only 30 s, so other nodes hold their workers back until it answers.
        if (command := self._plan.workers) and not self._workers and (self._is_head or status):
            arguments = [*command.arguments, command.name_argument.format(node=self._node)]
            self._workers = self._launch("workers", arguments, command.env)
        names = status["workers"] if status else []
        if self._is_head and not self._idle:
            if status and status["failure"]:
                return from_stored(StopReason, status["failure"])
            joined, wanted = len(names), self._plan.limits.cluster_workers
        else:
            joined, wanted = self._own_workers(names)
        progress = f"{joined} of {wanted} workers joined"

        # Workers that never find their scheduler exit with 0, so any exit is a failure here.
        if self._workers and (exit_status := self._workers.exit_status()) is not None:
            what = f"the workers' process on node {self._node} {describe_exit(exit_status)}"
            return self._start_failure(f"{what} with {progress}")
        if status and joined >= wanted:
            log.info("Ready: %s", progress)
            self._idle = self._idle or IdleClock(time.monotonic())
            self._watcher.interval = _POLL_WHILE_RUNNING
            self._complete_at = time.monotonic()
            self._proven_workers = self._plan.workers
            self._record(ready=True)
        elif time.monotonic() - self._joining_since > (limit := self._plan.limits.start_seconds):
            return self._start_failure(
                f"node {self._node} saw {progress} after {format_duration(limit)} (startTimeout)"
            )
        return None

    def _start_failure(self, reason: str) -> StopReason | None:
        """A node that was ready before goes back to the workers that it had, so that the jobs live on."""
        culprit = self._workers
        if error := self._watcher.last_error:
            reason += f"; the scheduler at {self._plan.address} does not answer: {error}"
            if not culprit or culprit.exit_status() is None:
                culprit = self._scheduler or culprit
        failure = StopReason("failed", reason, culprit.excerpt() if culprit else "")
        if not self._idle or self._plan.workers == self._proven_workers:
            return failure
        log.error("Going back to the old workers, because %s", reason)
        self._plan = replace(self._plan, workers=self._proven_workers)
        self._update_failure = (
            f"Node {self._node} keeps its workers' old settings, because with the new ones {reason}."
            f"{failure.quoted_log}\nChange the settings. To try the same again, run `daskup stop` and `up`."
        )
        self._begin_joining()
        return None

    def _check_running(self, status: dict[str, Any] | None) -> StopReason | None:
        assert self._idle
        if self._workers and (exit_status := self._workers.exit_status()) is not None:
            log.info("The workers' process %s", describe_exit(exit_status))
            self._begin_joining()
        elif status:
            self._replace_missing_workers(status)
        self._idle.observe(status, time.monotonic())
        if not self._copier:
            return None
        now = time.monotonic()
        self._watcher.clocks = {
            "idle_seconds_left": self._idle.seconds_left(self._plan.limits, now),
            "lifetime_seconds_left": self._state.expires_at and self._state.expires_at - time.time(),
        }
        ending = None if self._copier.is_busy else self._idle.ending(self._plan.limits, now)
        # A scheduler that answers has the last word, which comes back as its status.
        is_heard = (
            ending and status and self._watcher.tell("stop_if_idle", ending, activity=status["activity"])
        )
        return None if is_heard else ending

    def _own_workers(self, names: list[str]) -> tuple[int, int]:
        """Returns how many have joined, and how many are wanted."""
        wanted = self._plan.workers.count if self._plan.workers else 0
        return sum(node_of(name) == self._node for name in names), wanted

    def _replace_missing_workers(self, status: dict[str, Any]) -> None:
        """One process runs all of a node's workers, so this waits for a pause in their work."""
        joined, wanted = self._own_workers(status["workers"])
        least = min(self._plan.limits.cluster_workers, status["size"]["floor_workers"])
        short = len(status["workers"]) < least if self._is_head else joined < wanted
        if short != self._state.short:
            self._record(short=short)
        if joined >= wanted or (joined and status["busy"]):
            self._complete_at = time.monotonic()
        elif time.monotonic() - self._complete_at > _MISSING_WORKER_SECONDS:
            log.info("Only %s of %s workers are left", joined, wanted)
            self._begin_joining()

    def _take_up_new_plan(self) -> None:
        """New limits restart nothing, and new worker options only the workers. The rest needs a new agent."""
        try:
            changed_at = self._folder.plan.stat().st_mtime_ns
            if changed_at == self._plan_changed_at:
                return
            self._plan_changed_at = changed_at
            new = self._folder.read_plan()
        except PlanError as error:
            log.error("Keeping the old plan: %s", error)
            return
        self._plan = replace(self._plan, limits=new.limits)
        # Whoever changes the plan wants the cluster, so a shorter timeout counts from now.
        self._idle = self._idle and IdleClock(time.monotonic())
        if new.workers != self._asked_workers:
            self._asked_workers, self._update_failure = new.workers, None
            self._plan = replace(self._plan, workers=new.workers)
            self._begin_joining()
        self._record(revision=new.revision)

    def _record_work(self, status: dict[str, Any] | None) -> None:
        """An `up` or a `stop` reads it from the target, so it needs no way to the scheduler."""
        if not (self._copier and status):
            return
        jobs, now = [from_stored(RunningJob, each) for each in status["jobs"]], time.monotonic()
        if self._state.jobs:
            self._copy_expected_until = now + _COPY_DELAY_SECONDS
        is_copying = bool(self._plan.results) and (self._copier.is_busy or now < self._copy_expected_until)
        size = (request := status["size"]["request"]) and from_stored(Size, request)
        if (jobs, is_copying, size) != (self._state.jobs, self._state.is_copying, self._state.size):
            self._record(jobs=jobs, is_copying=is_copying, size=size)

    def _look_after_neighbours(self) -> None:
        """Once the plan has had any, since those that run must still end when it has none."""
        if not self._neighbours_follower and self._plan.workers and self._plan.workers.neighbours:
            self._neighbours_follower = SizeFollower(self._folder, self._neighbours)
        if self._neighbours_follower:
            attempt(self._neighbours.pass_on_plan)
            self._neighbours_follower.step()

    def _record(self, **changes: Any) -> None:
        lifetime = self._plan.limits.lifetime_seconds
        self._state = replace(
            self._state, expires_at=lifetime and self._state.started_at + lifetime, **changes
        )
        self._is_recorded = False
        with suppress(OSError):  # A full disk must neither end the cluster nor keep it running.
            self._folder.write_state(self._state)
            self._is_recorded = True

    def _shut_down(self, ending: StopReason) -> bool:
        """Returns whether every process has ended."""
        log.info("Stopping because %s", ending.reason)
        self._record(ready=False, ending=ending, ended_at=time.time(), is_copying=bool(self._plan.results))
        if self._is_head:
            give_notice(self._watcher, self._node, ending, has_jobs=bool(self._state.jobs))
        elif ending.failed and not self._is_told_by_head():
            # A head that is still starting gives up at that. One that runs goes on without this node.
            self._watcher.tell("report_failure", ending)
        elif ending.cause != "retired":
            wait_out_notice(self._watcher, self._node, ending)
        self._job_host.close()
        for child in (self._workers, self._scheduler):
            if child:
                child.stop()
        if survivors := kill_node_processes(self._folder.path):
            log.error("These processes would not die: %s", survivors)
        with suppress(OSError):  # Only now, with no process left to take the room.
            self._folder.reserve.unlink()
        if copy_failure := self._copier and self._copier.finish(COPY_SECONDS):
            log.error(copy_failure)
        self._record(jobs=[], is_copying=False, copy_failure=copy_failure, release=self._release(ending))
        return not survivors

    def _release(self, ending: StopReason) -> str | None:
        """What the node's host is to give back."""
        if self._signal:  # It comes from whoever owns the machines, who may only be restarting this node.
            return NODE
        if self._is_head:
            return CLUSTER
        if self._is_told_by_head():
            return None
        # The head keeps the same lifetime, so it must be hanging.
        return CLUSTER if ending.cause == "lifetime" else NODE

    def _is_told_by_head(self) -> bool:
        status = self._watcher.status(since=self._joining_since)
        return bool(status and status["ending"])
