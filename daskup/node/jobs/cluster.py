"""A job's own cluster, as the head runs it: a scheduler, workers on every node, and the script's process.

It starts without a job, so one can be kept warm as a spare. It serves one job, and is then killed.
"""

import asyncio
import json
import secrets
import shutil
import signal
import socket
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableSequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from distributed.comm.addressing import unparse_address, unparse_host_port

from ..folder import NodeFolder
from ..packages.sets import PackageSets
from ..placeholders import fill_in
from ..processes import (
    JOB_VARIABLE,
    Child,
    describe_exit,
    kill_job_processes,
    prefer_for_oom_kill,
    signal_group,
)
from ..scaling.retirement import FORCE, GONE
from ..spec import JOB_PORT, JobPlan
from .context import JobContext
from .masking import Mask, MaskedPipes
from .nodes import Attendance, JobNodes, WantedWorkers
from .options import JobEnvironment
from .script_process import ScriptProcess

# Names the descriptor of the scheduler's socket to the head.
CONTROL_VARIABLE = "DASKUP_CONTROL"
_START_SECONDS = 600
_POLL_SECONDS = 0.01


class StartError(Exception):
    """Its message completes "The job could not start, because ..."."""


@dataclass(frozen=True)
class JobSite:
    """What every job's cluster on this head starts from."""

    folder: NodeFolder
    plan: JobPlan
    env: Mapping[str, str]
    # The dataframe library to warm up, if any.
    engine: str | None
    nodes: JobNodes
    departures: MutableSequence[dict[str, Any]]
    packages: PackageSets
    # Where the nodes reach a job's scheduler.
    host: str
    # How long a job waits for the workers that it has asked for.
    start_seconds: Callable[[], float]

    @property
    def has_gpus(self) -> bool:
        return "CUDF_SPILL" in self.env


class JobCluster:
    def __init__(
        self, site: JobSite, own: JobEnvironment | None = None, job: str = "", avoided: Iterable[str] = ()
    ) -> None:
        """With an environment of its own, it can serve only that job. It keeps off the `avoided` nodes."""
        self.id = secrets.token_hex(6)
        self.revisions = site.nodes.revisions
        # The scheduler's latest.
        self.report: dict[str, Any] = {}
        # Those that went silent while it was being closed.
        self.lost_nodes: list[str] = []
        self._site = site
        self._folder = site.folder.job_cluster(self.id)
        self._own = own = own or JobEnvironment()
        self._env = own.applied_to(site.env, site.folder.packages / own.packages if own.packages else None)
        self._log = site.folder.log("job-scheduler") if site.folder.logs.is_dir() else None
        self._pipes: MaskedPipes | None = None
        if own.secrets:
            self._pipes = MaskedPipes(
                Mask(own.secret_values), self._folder / "pipes", site.folder.jobs / job, self._log
            )
        self._address = ""
        self._wanted: WantedWorkers | None = None
        self._attendance = Attendance(avoided=set(avoided))
        self._orders: dict[str, Any] = {"nodes": {}, "measures": False}
        self._scheduler: Child | None = None
        self._script: ScriptProcess | None = None
        self._writer: asyncio.StreamWriter | None = None
        self.starting = asyncio.ensure_future(self._start())

    @property
    def pipes(self) -> str | None:
        return str(self._pipes.folder) if self._pipes else None

    @property
    def nodes(self) -> set[str]:
        return self._site.nodes.nodes_of(self._attendance)

    @property
    def workers(self) -> int:
        """How many its nodes have."""
        return sum(self._site.nodes.reports[node].workers for node in self.nodes)

    @property
    def load(self) -> dict[str, Any] | None:
        """What its scheduler has to do, if it was told to measure that."""
        return self.report.get("load") if self._has_scheduler else None

    @property
    def _has_scheduler(self) -> bool:
        return bool(self._wanted and self._wanted.has_scheduler and not self._wanted.is_ending)

    def give_orders(self, nodes: dict[str, str], measures: bool) -> None:
        """`nodes` is for its scheduler's `Retirement`."""
        orders = {"nodes": nodes, "measures": measures}
        if self._writer and self._has_scheduler and orders != self._orders:
            self._orders = orders
            self._writer.write(f"{json.dumps({'orders': orders})}\n".encode())

    def answer_for(self, node: str, job: str) -> str | None:
        """What its scheduler has said to the order for that node, or what else holds the node."""
        is_forced = self._orders["nodes"].get(node) == FORCE
        if self._attendance.late is None and not (self._wanted and self._wanted.is_ending) and not is_forced:
            return f"is needed for job {job} to start"
        if node not in self.nodes or not self._has_scheduler:
            return GONE
        has_head = any(self._site.nodes.reports[each].is_head for each in self.nodes)
        if not (has_head or is_forced) and node == min(self.nodes):
            return f"has the workers of job {job}"
        answer: str | None = self.report.get("retirement", {}).get(node)
        return answer

    @property
    def gpu_peak(self) -> int:
        """Of the nodes that have left it."""
        return self._attendance.gpu_peak

    @property
    def failure(self) -> str | None:
        """Why its workers cannot go on, on some node."""
        return next(filter(None, self._attendance.left.values()), None)

    @property
    def scheduler_ending(self) -> str | None:
        """How its scheduler ended, unless it runs or was shut down."""
        if not self._scheduler or not (status := self._scheduler.exit_status()):
            return None
        return f"its scheduler {describe_exit(status)}\n{self._scheduler.excerpt()}".strip()

    @property
    def is_broken(self) -> bool:
        has_failed = self.starting.done() and self.starting.exception()
        return bool(
            has_failed or self.failure or (self._scheduler and self._scheduler.exit_status() is not None)
        )

    async def enter(self, context: JobContext) -> ScriptProcess:
        """Waits until every worker is the job's. Returns the process for its script."""
        await asyncio.shield(self.starting)
        await self._wait_for(self._is_ready)
        assert self._writer
        assert self._script
        self._want(job=context.job)
        self._writer.write(f"{json.dumps({'context': asdict(context)})}\n".encode())
        # Other nodes copy the job's folder now, which takes as long as it takes.
        await self._wait_for(lambda: self.report["has_entered"], seconds=float("inf"))
        self._attendance.late = set()
        if self._script.returncode is not None:
            self._script.close()
            self._script = ScriptProcess(self._script_env(), self.id)
        return self._script

    async def close(self) -> None:
        """Kills it all. Returns once every node that is within reach has handed in its files and output."""
        self.starting.cancel()
        present = self.nodes
        self._want(is_ending=True)
        await asyncio.to_thread(kill_job_processes, self.id)
        self.kill()
        nodes, attendance = self._site.nodes, self._attendance
        while self.nodes:
            await asyncio.sleep(_POLL_SECONDS)
        self.lost_nodes = sorted(present - attendance.left.keys())
        nodes.forget(self.id)
        if self._pipes:
            await asyncio.to_thread(self._pipes.close)
        self._clearing = asyncio.ensure_future(self._clear_up())

    def kill(self) -> None:
        if self._script:
            self._script.close()
        if self._scheduler:
            signal_group(self._scheduler.pid, signal.SIGKILL)

    async def _start(self) -> None:
        """Its processes start side by side, which needs the scheduler's port before that listens."""
        site = self._site
        with _reserved_port() as port:
            await self._start_scheduler(port)
            if site.plan.protocol == "ucx":  # Its listener chooses a port of its own.
                await self._wait_for(lambda: self.report)
                port = urlsplit(self.report["addresses"][-1]).port or 0
            self._address = unparse_address(site.plan.protocol, unparse_host_port(site.host, port))
            self._wanted = WantedWorkers(self._address, self._own, has_scheduler=bool(self.report))
            self._want()
            # A warm script may have to take back its output, which a pipe does not allow.
            self._script = ScriptProcess(self._script_env(), self.id, None if self._pipes else site.engine)
            await self._wait_for(lambda: self.report)
        self._want(has_scheduler=True)
        await self._wait_for(self._is_ready)

    async def _start_scheduler(self, port: int) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        ours, theirs = socket.socketpair()
        reader, self._writer = await asyncio.open_connection(sock=ours, limit=2**24)
        with theirs:
            own = {CONTROL_VARIABLE: str(theirs.fileno()), "DASK_TEMPORARY_DIRECTORY": str(self._folder)}
            env = {**self._env, **own, JOB_VARIABLE: self.id}
            pipe = self._pipes.log_descriptor if self._pipes else None
            arguments = fill_in(self._site.plan.scheduler, {JOB_PORT: port})
            self._scheduler = Child(arguments, env, self._log, self._folder, [theirs.fileno()], pipe)
        prefer_for_oom_kill(self._scheduler.pid)
        self._listening = asyncio.ensure_future(self._listen(reader))

    def _script_env(self) -> dict[str, str]:
        return {**self._env, "DASK_SCHEDULER_ADDRESS": self._address}

    def _is_ready(self) -> bool:
        has_workers = self.report["joined"] >= self._expected_workers() and not self.report["is_warming"]
        return bool(has_workers and self._script and self._script.is_ready)

    def _expected_workers(self) -> int:
        return self._site.nodes.workers_beyond(self._attendance.avoided)

    async def _wait_for(self, condition: Callable[[], object], seconds: float = _START_SECONDS) -> None:
        deadline = time.monotonic() + seconds
        while not condition():
            assert self._scheduler
            if self._scheduler.exit_status() is not None:
                raise StartError(self.scheduler_ending or "its scheduler ended")
            if failure := self.failure or self.report.get("failure"):
                raise StartError(failure)
            if time.monotonic() > deadline:
                joined = f"{self.report.get('joined', 0)} of {self._expected_workers()} workers joined"
                raise StartError(f"its processes were not ready in {seconds:g} s, with {joined}")
            await asyncio.sleep(_POLL_SECONDS)

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        with suppress(OSError, ValueError):  # A kill can cut its last line short.
            async for line in reader:
                self.report = json.loads(line)
                if self._wanted and self._wanted.job and not self._wanted.is_ending:
                    job = self._wanted.job
                    self._site.departures.extend(each | {"job": job} for each in self.report["departures"])
        self.report = self.report and self.report | {"workers": []}
        if self._wanted and not self._wanted.is_ending:
            self._want(has_scheduler=False)

    def _want(self, **changes: Any) -> None:
        if self._wanted:
            self._wanted = replace(self._wanted, **changes)
            self._site.nodes.want(self.id, self._wanted, self._attendance)

    async def _clear_up(self) -> None:
        if self._writer:
            self._writer.close()
        while self._scheduler and self._scheduler.exit_status() is None:
            await asyncio.sleep(_POLL_SECONDS)
        await asyncio.to_thread(shutil.rmtree, self._folder, ignore_errors=True)


@contextmanager
def _reserved_port() -> Iterator[int]:
    """The system gives it to nobody else meanwhile, but a server that asks for it by number can listen."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("", 0))
        yield holder.getsockname()[1]
