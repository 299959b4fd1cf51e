"""Starts and ends jobs' workers on one node, as the head asks.

The agent runs it in a thread. Gateway's pods have no agent, and run it as a program.
"""

import json
import logging
import os
import secrets
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..folder import NodeFolder
from ..gpu.users import GpuUsers
from ..processes import NODE_VARIABLE
from ..spec import MACHINE_VARIABLE
from ..wire import HeadAccess, RefusedError
from .commands import start_on_node
from .host_memory import HostMemory
from .options import JobEnvironment
from .workers import JobWorkers, WorkerPlace, WorkersLaunch

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.1


@dataclass(frozen=True)
class HostPlan:
    is_head: bool
    # Whether the head still waits for the cluster's other nodes.
    is_starting: bool = False
    workers: int = 0
    arguments: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict, repr=False)
    local_directory: str | None = None
    # What the whole node may use, in bytes. 0 means all that the machine has.
    memory: int = 0
    # Why the node's workers run with other settings than the stack's.
    update_failure: str | None = None
    # Whether the node must stay, although it is not the head.
    is_fixed: bool = False


class JobHost:
    def __init__(
        self, folder: NodeFolder, node: str, head: HeadAccess, plan: Callable[[], HostPlan], has_logs: bool
    ) -> None:
        self._folder, self._node, self._head, self._plan = folder, node, head, plan
        self._log = folder.log("job-workers") if has_logs else None
        self._workers: dict[str, JobWorkers] = {}
        self._commands: set[str] = set()
        self._memory = HostMemory(folder.path)
        self._gpu_users = GpuUsers(folder.gpu_users)
        self._last_plan: HostPlan | None = None
        self._revision = ""
        self._is_closed = False

    def start(self) -> None:
        for work in (self._serve, self._guard_memory):
            threading.Thread(target=work, daemon=True).start()

    def close(self) -> None:
        """Ends the jobs' workers, and starts no more. It does not wait."""
        self._is_closed = True
        self._obey({})

    def _serve(self) -> None:
        while not self._is_closed:
            try:
                with self._head.connect(timeout=60) as head:
                    version = None
                    while not self._is_closed:
                        reply = head.call(
                            "poll_jobs", node=self._node, version=version, report=self._report()
                        )
                        version = reply["version"]
                        self._gpu_users.note_queue(reply["has_queue"])
                        self._obey({} if self._is_closed else reply["clusters"])
                        self._start_commands(reply["commands"])
            except (OSError, RefusedError):
                time.sleep(_RETRY_SECONDS)

    def _report(self) -> dict[str, Any]:
        plan = self._plan()
        if not self._last_plan or (plan.arguments, plan.env) != (
            self._last_plan.arguments,
            self._last_plan.env,
        ):
            self._last_plan, self._revision = plan, secrets.token_hex(4)
        is_used = self._workers or plan.is_head
        memory, free = (
            self._memory.measure(plan.memory, exact=self._gpu_users.has_queue) if is_used else (0, 0)
        )
        users = [each for each in self._gpu_users.others() if each.job]
        return {
            "is_starting": plan.is_starting,
            "workers": plan.workers,
            "revision": self._revision,
            "memory": memory,
            "free_memory": free,
            "stuck_jobs": [each.job for each in users if each.is_stuck],
            "jobs_with_gpu_memory": [each.job for each in users if each.held],
            "killed_marks": self._memory.killed_marks,
            "update_failure": plan.update_failure,
            "is_head": plan.is_head,
            "is_fixed": plan.is_fixed,
            "machine": os.environ.get(MACHINE_VARIABLE, ""),
        }

    def _obey(self, clusters: dict[str, dict[str, Any]]) -> None:
        plan = self._plan()
        for cluster, wanted in clusters.items():
            if cluster not in self._workers and plan.workers:
                folder = self._folder.job_cluster(f"{cluster}-workers")
                scratch = Path(plan.local_directory or folder, f"daskup-{cluster}-{self._node}")
                place = WorkerPlace(self._node, plan.is_head, str(folder), self._head, cluster)
                own = JobEnvironment(**wanted["environment"])
                launch = WorkersLaunch(plan.arguments, plan.env, scratch, self._log, self._folder, own)
                self._workers[cluster] = JobWorkers(wanted, place, launch)
        for cluster, workers in list(self._workers.items()):
            workers.obey(clusters.get(cluster))
            if cluster not in clusters:
                self._workers.pop(cluster, None)

    def _start_commands(self, commands: dict[str, list[bytes]]) -> None:
        env = JobEnvironment().applied_to(self._plan().env)
        for command in commands.keys() - self._commands:
            start_on_node(command, commands[command], self._node, self._head, env, self._folder.path)
        self._commands = set(commands)

    def _guard_memory(self) -> None:
        while not self._is_closed:
            time.sleep(0.25)
            plan = self._plan()
            if self._workers or plan.is_head:
                self._memory.keep_within(plan.memory)


def main() -> None:
    """The argument is JSON, with the node's name, the head's address and the fields of its plan."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s - daskup.jobs - %(message)s")
    given, env, parent = json.loads(sys.argv[1]), dict(os.environ), os.getppid()
    plan = HostPlan(**given["plan"], env=env)
    role = "SCHEDULER" if plan.is_head else "WORKER"
    files = (
        env[f"DASK_DISTRIBUTED__COMM__TLS__{each}"] for each in ("CA_FILE", f"{role}__CERT", f"{role}__KEY")
    )
    head = HeadAccess(given["address"], *files)
    host = JobHost(NodeFolder(Path(env[NODE_VARIABLE])), given["node"], head, lambda: plan, has_logs=False)
    host.start()
    while os.getppid() == parent:
        time.sleep(0.2)
    host.close()
    time.sleep(1)  # Its threads kill the workers.


if __name__ == "__main__":
    main()
