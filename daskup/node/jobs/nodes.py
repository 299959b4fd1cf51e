"""The head's view of the nodes: what each has reported, and which jobs' workers they are to run."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

from ..stored import from_stored
from .options import JobEnvironment

# Dask sets up only its own loggers.
log = logging.getLogger("distributed.daskup")

_POLL_SECONDS = 1
# Counted in the head's ticks, since a scheduler that was blocked has heard no node.
_MOST_SILENT_TICKS = 60


@dataclass
class NodeReport:
    is_starting: bool
    workers: int
    # Changes when the node would start other workers than before.
    revision: str
    # Both are 0 on a node that runs no job.
    memory: int
    free_memory: int
    # The jobs that have long waited for GPU memory there.
    stuck_jobs: list[str]
    jobs_with_gpu_memory: list[str]
    killed_marks: list[str]
    update_failure: str | None = None
    is_head: bool = False
    is_fixed: bool = False
    machine: str = ""
    silent_ticks: int = 0


@dataclass
class WantedWorkers:
    address: str
    environment: JobEnvironment
    job: str | None = None
    has_scheduler: bool = True
    is_ending: bool = False


@dataclass
class Attendance:
    """The nodes that were told of one job's cluster, and those that have left it."""

    told: set[str] = field(default_factory=set)
    # With why, if the node could not go on.
    left: dict[str, str | None] = field(default_factory=dict)
    gpu_peak: int = 0
    # Those that it keeps off, since their memory is for other jobs.
    avoided: set[str] = field(default_factory=set)
    # Those that are to leave it while it goes on.
    dismissed: set[str] = field(default_factory=set)
    # Those that were told once its script had begun. It can do without them. None until then.
    late: set[str] | None = None


class JobNodes:
    def __init__(self, has_joined: Callable[[str, int], bool]) -> None:
        """`has_joined` tells whether a node has so many standing workers, and so can be trusted with jobs."""
        self.reports: dict[str, NodeReport] = {}
        self.has_queue = False
        # While it is true, running jobs keep off new nodes, which are for the queued ones.
        self.reserves_new_nodes = False
        # The nodes that are retiring, or have just retired. They get no further jobs.
        self.leaving: set[str] = set()
        # What the cluster costs just now, if its configured size costs 1.
        self.price_factor = 1.0
        self._has_joined = has_joined
        self._joined: set[str] = set()
        self._wanted: dict[str, WantedWorkers] = {}
        self._attendance: dict[str, Attendance] = {}
        # By the id of each command of `daskup exec`: its nodes and its arguments.
        self._commands: dict[str, tuple[list[str], list[bytes]]] = {}
        self._version = 0
        self._changed = asyncio.Event()

    @property
    def members(self) -> dict[str, NodeReport]:
        """The nodes that can take a job."""
        for node in self.reports.keys() - self._joined:
            self._admit(node)
        usable = self._joined - self.leaving
        return {node: each for node, each in self.reports.items() if node in usable}

    @property
    def further_nodes(self) -> list[str]:
        """The members that the cluster could do without, the oldest first."""
        return [node for node, each in self.members.items() if not (each.is_head or each.is_fixed)]

    @property
    def has_started(self) -> bool:
        return any(each.is_head and not each.is_starting for each in self.reports.values())

    @property
    def workers(self) -> int:
        return self.workers_beyond(set())

    def workers_beyond(self, avoided: set[str]) -> int:
        return sum(each.workers for node, each in self.members.items() if node not in avoided)

    def nodes_of(self, attendance: Attendance) -> set[str]:
        """Those on which that cluster has workers."""
        return (attendance.told - attendance.left.keys()) & self.reports.keys()

    def is_in_a_job(self, node: str) -> bool:
        """Whether it may have files or output that the head lacks."""
        return any(
            wanted.job and node in self.nodes_of(self._attendance[cluster])
            for cluster, wanted in self._wanted.items()
        )

    @property
    def update_failure(self) -> str | None:
        return next(filter(None, (each.update_failure for each in self.reports.values())), None)

    @property
    def revisions(self) -> set[tuple[str, str]]:
        return {(node, each.revision) for node, each in self.members.items()}

    async def poll_jobs(self, node: str, version: int | None, report: dict[str, Any]) -> dict[str, Any]:
        """Answers when something has changed since that version, or after a second."""
        self.reports[node] = known = from_stored(NodeReport, report)
        if version == self._version:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), 0.1 if known.is_starting else _POLL_SECONDS)
        clusters = {}
        is_usable = known.workers and self._admit(node) and node not in self.leaving
        for cluster, wanted in self._wanted.items():
            attendance = self._attendance[cluster]
            if is_usable and not (wanted.is_ending or node in attendance.told or node in attendance.avoided):
                attendance.told.add(node)
                if attendance.late is not None:
                    attendance.late.add(node)
            if node in attendance.told and node not in attendance.left:
                is_ending = wanted.is_ending or node in attendance.dismissed
                clusters[cluster] = asdict(wanted) | {"is_ending": is_ending}
        commands = {name: arguments for name, (nodes, arguments) in self._commands.items() if node in nodes}
        return {
            "version": self._version,
            "clusters": clusters,
            "commands": commands,
            "has_queue": self.has_queue,
        }

    def leave_job(
        self, node: str, cluster: str, failure: str | None, loss: str | None, gpu_peak: int
    ) -> dict[str, Any]:
        """The node's workers have ended. Unless there is a `loss`, their files and output are here."""
        if attendance := self._attendance.get(cluster):
            has_others = bool(self.nodes_of(attendance) - {node})
            if failure and has_others and node in {*(attendance.late or ()), *self.leaving}:
                log.warning("A job goes on without node %s, as %s", node, failure)
                failure = None
            attendance.left[node], attendance.gpu_peak = failure or loss, max(attendance.gpu_peak, gpu_peak)
        return {}

    def want(self, cluster: str, wanted: WantedWorkers, attendance: Attendance) -> None:
        self._wanted[cluster], self._attendance[cluster] = wanted, attendance
        self._announce()

    def dismiss(self, node: str, cluster: str) -> None:
        if (attendance := self._attendance.get(cluster)) and node not in attendance.dismissed:
            attendance.dismissed.add(node)
            self._announce()

    def forget_node(self, node: str) -> None:
        """After it has retired. Another may then come under its name."""
        self.reports.pop(node, None)
        self._joined.discard(node)
        self.leaving.discard(node)
        for attendance in self._attendance.values():
            attendance.dismissed.discard(node)
            if not attendance.left.get(node):
                attendance.told.discard(node)
                attendance.left.pop(node, None)

    def want_command(self, command: str, nodes: list[str], arguments: list[bytes]) -> None:
        """With no nodes it is forgotten."""
        self._commands.pop(command, None)
        self._commands |= {command: (nodes, arguments)} if nodes else {}
        self._announce()

    def forget(self, cluster: str) -> None:
        self._wanted.pop(cluster, None)
        self._attendance.pop(cluster, None)
        self._announce()

    def tick(self) -> None:
        for node, report in list(self.reports.items()):
            report.silent_ticks += 1
            if report.silent_ticks > _MOST_SILENT_TICKS:
                del self.reports[node]
                self._joined.discard(node)
        occupied = {node for each in self._attendance.values() for node in self.nodes_of(each)}
        for attendance in self._attendance.values():
            if attendance.told and not self.nodes_of(attendance):  # It has lost all of its own.
                attendance.avoided.clear()
            elif not self.reserves_new_nodes:
                attendance.avoided &= occupied

    def _admit(self, node: str) -> bool:
        """Returns whether the node has joined. A node whose workers cannot start must not fail a job."""
        report = self.reports.get(node)
        if node not in self._joined and report and self._has_joined(node, report.workers):
            self._joined.add(node)
            for attendance in self._attendance.values() if self.reserves_new_nodes else ():
                attendance.avoided.add(node)
            self._announce()
        return node in self._joined

    def _announce(self) -> None:
        self._version += 1
        self._changed.set()
        self._changed = asyncio.Event()
