"""Runs the agent in a folder on the node's own disk, and keeps the shared one informed."""

import hashlib
import json
import logging
import os
import shutil
import socket
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from daskup.backends.slurm import layout
from daskup.backends.slurm.job import allocation
from daskup.node.agent.supervisor import Agent
from daskup.node.clocks import format_duration
from daskup.node.folder import NodeFolder, write_private
from daskup.node.placeholders import fill_in
from daskup.node.state import NodeState, StopReason

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05
_PLAN_POLL_SECONDS = 2


class Launcher:
    def __init__(self, run: Path, started_at: float) -> None:
        self._run = run
        self._started_at = started_at
        self._node = os.environ["SLURMD_NODENAME"]
        self._is_head = os.environ["SLURM_PROCID"] == "0"
        self._shared = run / "nodes" / self._node
        self._template = run / layout.plan_file("head" if self._is_head else "node")
        self._values: dict[str, Any] = {}
        # The digests of the shared plan that the agent was last given, and that it is known to run.
        self._given = self._in_use = ""
        self._reported: NodeState | None = None
        self._has_announced = False
        self._done = threading.Event()

    def run(self, gpus: int, interface: str, peer: str) -> int:
        (self._shared / "logs").mkdir(parents=True, exist_ok=True)
        if self._is_head:
            (self._run / "nodes/head").symlink_to(self._node)
        logging.basicConfig(
            filename=self._shared / "logs/agent.log",
            level=logging.INFO,
            format="%(asctime)s - daskup.agent - %(message)s",
        )
        self._folder = NodeFolder(
            Path(tempfile.mkdtemp(prefix="daskup-", dir=os.environ.get("SLURM_TMPDIR")))
        )
        try:
            allocation.require_gpus(gpus)
            address = allocation.interface_address(interface) if interface else None
            self._values = {"folder": str(self._folder.path), "cpus": allocation.cpus()}
            self._values |= {"memory": allocation.memory(gpus), **self._find_head(address, peer)}
            return self._run_agent()
        except (allocation.UnfitNodeError, OSError) as error:
            what = error if isinstance(error, allocation.UnfitNodeError) else f"could not begin: {error}"
            ending = StopReason("failed", f"node {self._node} {what}")
            print(ending.reason, file=sys.stderr)
            self._report(NodeState(0, self._started_at, "", ending=ending, ended_at=time.time()))
            return 1
        finally:
            if self._is_head:
                (self._run / layout.SCHEDULER_FILE).unlink(missing_ok=True)
            shutil.rmtree(self._folder.path, ignore_errors=True)

    def _find_head(self, address: str | None, peer: str) -> dict[str, Any]:
        file = self._run / layout.HEAD
        if self._is_head:
            ports = zip(
                ("scheduler_port", "dashboard_port", "ucx_port"), allocation.free_ports(3), strict=True
            )
            head = {
                "host": address or allocation.own_address(peer),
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
                raise allocation.UnfitNodeError(
                    f"did not see {file} in {format_duration(limit)} (startTimeout)"
                )
            time.sleep(_POLL_SECONDS)
        return dict(json.loads(file.read_bytes()))

    def _run_agent(self) -> int:
        folder = self._folder
        folder.logs.symlink_to(self._shared / "logs")
        folder.tls.symlink_to(self._run / "tls")
        folder.jobs.symlink_to(self._run.parents[1] / layout.JOBS)
        folder.agent.symlink_to(self._run / layout.AGENT)
        self._take_up_plan()
        log.info(
            "Job %s gave this node %s CPUs and %s MiB",
            os.environ["SLURM_JOB_ID"],
            self._values["cpus"],
            self._values["memory"] >> 20,
        )
        mirror = threading.Thread(target=self._mirror, daemon=True)
        mirror.start()
        try:
            return Agent(folder, self._node, self._started_at).run()
        finally:
            self._done.set()
            mirror.join(10)
            self._report(folder.read_state())

    def _mirror(self) -> None:
        """In a thread, so that a shared disk that hangs does not hold up the time limits."""
        plan_due = 0.0
        while not self._done.wait(_POLL_SECONDS):
            try:
                state = self._folder.read_state()
                self._report(state)
                if self._is_head and not self._has_announced:
                    self._announce()
                if (
                    self._in_use != self._given
                    and state
                    and state.revision == self._folder.read_plan().revision
                ):
                    write_private(self._shared / layout.PLAN_IN_USE, self._given)
                    self._in_use = self._given
                if time.monotonic() > plan_due:
                    plan_due = time.monotonic() + _PLAN_POLL_SECONDS
                    self._take_up_plan()
            except (OSError, ValueError) as error:
                log.error("Cannot use the shared folder: %s", error)
                self._done.wait(5)

    def _take_up_plan(self) -> None:
        template = self._template.read_bytes()
        if (digest := hashlib.sha256(template).hexdigest()) != self._given:
            write_private(self._folder.plan, json.dumps(fill_in(json.loads(template), self._values)))
            self._given = digest

    def _announce(self) -> None:
        host, port = self._values["host"], self._values["scheduler_port"]
        with suppress(ConnectionError, TimeoutError), socket.create_connection((host, port), timeout=1):
            content = {"type": "Scheduler", "address": f"tls://{host}:{port}"}
            write_private(self._run / layout.SCHEDULER_FILE, json.dumps(content))
            self._has_announced = True

    def _report(self, state: NodeState | None) -> None:
        if state and state != self._reported:
            write_private(self._shared / layout.STATE, json.dumps(asdict(state)))
            self._reported = state
