"""Runs the agent in a folder on the node's own disk, and keeps the shared one informed."""

import hashlib
import json
import logging
import math
import os
import shutil
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from daskup.backends.batch import layout
from daskup.backends.batch.job.allocation import Allocation
from daskup.backends.batch.job.further_jobs import FurtherJobs, further_node
from daskup.backends.shell import network
from daskup.backends.shell.login import Login
from daskup.errors import ClusterError
from daskup.node.agent.host import NodeHost, attempt, run_node
from daskup.node.agent.supervisor import Agent
from daskup.node.clocks import format_duration
from daskup.node.deadlines import JOBS_END_SECONDS
from daskup.node.folder import NodeFolder, write_private
from daskup.node.placeholders import fill_in
from daskup.node.spec import SIGNALS_ALL_VARIABLE, NodePlan
from daskup.node.state import NodeState, StopReason

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05
_RESTART_SECONDS = 10
_QUEUE_SECONDS = 60
_WAS_READY = "was-ready"


class Launcher(NodeHost):
    def __init__(
        self, run: Path, allocation: Allocation, is_further: bool, started_at: float, ends_at: float | None
    ) -> None:
        """`ends_at` is the job's time limit, in Unix time. A further job joins the first with one node."""
        self._run, self._allocation, self._is_further = run, allocation, is_further
        self._started_at, self._ends_at = started_at, None if is_further else ends_at
        # Several further jobs may get the same machine.
        self._node = further_node(allocation.node, allocation.job) if is_further else allocation.node
        self._is_head = allocation.is_first and not is_further
        self._system = allocation.system(Login(None))
        self._shared = run / "nodes" / self._node
        self._asked_at = -math.inf
        self._template = run / layout.plan_file("head" if self._is_head else "node")
        self._values: dict[str, Any] = {}
        # By the agent's revision, the digest of the shared plan that it came from.
        self._digests: dict[str, str] = {}
        self._written: dict[Path, str] = {}

    def run(self, interface: str, peer: str) -> int:
        (self._shared / "logs").mkdir(parents=True, exist_ok=True)
        if self._is_head:
            (self._run / "nodes/head").symlink_to(self._node)
        logging.basicConfig(
            filename=self._shared / "logs/agent.log",
            level=logging.INFO,
            format="%(asctime)s - daskup.agent - %(message)s",
        )
        allocation, setting = self._allocation, f"daskup:{self._system.section}.interface"
        self._folder = NodeFolder(Path(tempfile.mkdtemp(prefix="daskup-", dir=allocation.temporary_folder)))
        self._further_jobs = FurtherJobs(self._system, self._run) if self._is_head else None
        try:
            allocation.require_own_gpus()
            address = network.interface_address(interface, setting) if interface else None
            self._values = {
                "folder": str(self._folder.path),
                "cpus": allocation.cpus,
                "memory": allocation.memory,
            }
            self._values |= self._find_head(lambda: address or network.own_address(peer, setting))
            return self._run_agent()
        except (network.UnfitNodeError, OSError) as error:
            what = error if isinstance(error, network.UnfitNodeError) else f"could not begin: {error}"
            ending = StopReason("failed", f"node {self._node} {what}")
            print(ending.reason, file=sys.stderr)
            self.publish(NodeState(0, self._started_at, "", ending=ending, ended_at=time.time()))
            return 1
        finally:
            if self._further_jobs:
                (self._run / layout.SCHEDULER_FILE).unlink(missing_ok=True)
                attempt(self._further_jobs.cancel_all)
            shutil.rmtree(self._folder.path, ignore_errors=True)

    def may_start_again(self) -> bool:
        """After a failure, which would end the whole job. It waits to see whether the head goes on."""
        if self._is_head or self._is_further or not (self._shared / _WAS_READY).exists():
            return False
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        time.sleep(_RESTART_SECONDS)
        with suppress(OSError, ValueError):
            return not self._head_state().ending
        return False

    def _find_head(self, own_address: Callable[[], str]) -> dict[str, Any]:
        file = self._run / layout.HEAD
        if self._is_head:
            ports = zip(("scheduler_port", "dashboard_port", "ucx_port"), network.free_ports(3), strict=True)
            head = {
                "host": own_address(),
                "hostname": socket.gethostname(),
                **dict(ports),
            }
            write_private(file, json.dumps(head))
            return head
        limit = json.loads(self._template.read_bytes())["limits"]["start_seconds"]
        deadline = time.monotonic() + limit
        # Listing the folder makes NFS look again for a file that it found missing.
        while file not in list(self._run.iterdir()):
            if time.monotonic() > deadline:
                raise network.UnfitNodeError(f"did not see {file} in {format_duration(limit)} (startTimeout)")
            time.sleep(_POLL_SECONDS)
        return dict(json.loads(file.read_bytes()))

    def _run_agent(self) -> int:
        os.environ[SIGNALS_ALL_VARIABLE] = "1"
        folder = self._folder
        folder.logs.symlink_to(self._shared / "logs")
        folder.tls.symlink_to(self._run / "tls")
        folder.jobs.symlink_to(self._run.parents[1] / layout.JOBS)
        folder.agent.symlink_to(self._run / layout.AGENT)
        log.info(
            "Job %s gave this node %s CPUs and %s MiB",
            self._allocation.job,
            self._values["cpus"],
            self._values["memory"] >> 20,
        )
        if self._is_further:
            self._started_at = self._head_state().started_at

        def run_agent() -> int:
            return Agent(folder, self._node, self._started_at, is_fixed=not self._is_further).run()

        return run_node(folder, self, run_agent, self._further_jobs)

    def _head_state(self) -> NodeState:
        return NodeState.from_dict(json.loads((self._run / "nodes/head" / layout.STATE).read_bytes()))

    def _why_the_first_job_ended(self) -> StopReason | None:
        """One that was killed has recorded nothing."""
        if ending := self._head_state().ending:
            return ending
        if time.monotonic() - self._asked_at < _QUEUE_SECONDS:
            return None
        self._asked_at = time.monotonic()
        with suppress(ClusterError):
            first = (self._run / layout.JOB_ID).read_text().strip()
            if all(job.has_ended or job.id != first for job in self._system.jobs(self._run.parents[1].name)):
                return StopReason("requested", "the cluster's first job has ended")
        return None

    def fetch_plan(self) -> NodePlan:
        template = self._template.read_bytes()
        plan = NodePlan.from_dict(fill_in(json.loads(template), self._values))
        if self._ends_at:
            # Slurm signals every process at its limit, so the jobs get their notice before that.
            allowed = self._ends_at - self._started_at
            allowed -= min(JOBS_END_SECONDS, allowed / 4)
            lifetime = min(allowed, plan.limits.lifetime_seconds or allowed)
            plan = replace(plan, limits=replace(plan.limits, lifetime_seconds=lifetime))
        self._digests[plan.revision] = hashlib.sha256(template).hexdigest()
        return plan

    def fetch_stop_reason(self) -> StopReason | None:
        if self._is_further:
            return self._why_the_first_job_ended()
        # Listing the folder makes NFS look again for a file that it found missing.
        if self._is_head and (verdict := self._run / layout.VERDICT) in list(self._run.iterdir()):
            return NodeState.from_dict(json.loads(verdict.read_bytes())).ending
        return None

    def publish(self, state: NodeState) -> None:
        if self._is_further:  # Its end is never the cluster's, and no `up` waits for it.
            if state.ending and state.ending.failed:
                self._write(self._run / layout.further_failure(self._allocation.job), state.ending.reason)
            return
        if self._is_head and not state.ending and self._run / layout.SCHEDULER_FILE not in self._written:
            self._announce()
        self._write(self._shared / layout.STATE, json.dumps(asdict(state)))
        if state.ready:
            self._write(self._shared / _WAS_READY, "")
        if digest := self._digests.get(state.revision):
            self._write(self._shared / layout.PLAN_IN_USE, digest)

    def release(self, scope: str) -> None:
        """The job ends with its launchers."""

    def _announce(self) -> None:
        host, port = self._values["host"], self._values["scheduler_port"]
        with suppress(ConnectionError, TimeoutError), socket.create_connection((host, port), timeout=1):
            content = {"type": "Scheduler", "address": f"tls://{host}:{port}"}
            self._write(self._run / layout.SCHEDULER_FILE, json.dumps(content))

    def _write(self, path: Path, text: str) -> None:
        if self._written.get(path) != text:
            write_private(path, text)
            self._written[path] = text
