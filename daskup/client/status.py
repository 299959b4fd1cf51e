"""How a cluster is doing. It asks the target first, so it works with a dead scheduler."""

import time
from contextlib import suppress
from dataclasses import dataclass, field, replace

from daskup.backends.kubernetes.hub_tunnels import HubTunnels
from daskup.backends.kubernetes.in_use import InUse
from daskup.client.job_index import Listed, jobs_on_head
from daskup.client.scaling import SizeReport, explain_difference, least_workers, size_in
from daskup.client.session import Session
from daskup.errors import ClusterError
from daskup.node.state import NodeState
from daskup.node.stored import from_stored
from daskup.record import Connection

_ANSWER_SECONDS = 5
_NO_GPU = {"gpu_memory_used": None, "gpu_memory_total": None}


@dataclass(frozen=True)
class WorkerUsage:
    """Memory is in bytes. A GPU's is that of the whole device, pools and other processes included."""

    name: str
    tasks: int
    memory_used: int | None
    memory_limit: int | None
    gpu_memory_used: int | None
    gpu_memory_total: int | None


@dataclass(frozen=True)
class Departure:
    """A worker left the scheduler. It may be back."""

    name: str
    at: float
    reason: str
    # The job whose worker it was, if it was no standing one.
    job: str | None = None


@dataclass
class Status:
    stack: str
    target: str
    expected_workers: int
    still_billing: str
    hourly_price: float | None
    # queued, starting, running, stopped or failed; unknown where neither target nor scheduler answers
    state: str = "unknown"
    # Why it stopped, or what it waits for.
    reason: str | None = None
    cause: str | None = None
    log: str | None = None
    # What is wrong with a cluster that has not stopped, or with the last copy of one that has.
    problem: str | None = None
    started_at: float | None = None
    ended_at: float | None = None
    workers: list[WorkerUsage] = field(default_factory=list)
    departures: list[Departure] = field(default_factory=list)
    scheduler_answers: bool = False
    size: SizeReport | None = None
    scripts: list[Listed] = field(default_factory=list)
    # Those of each running job that has its own.
    job_workers: dict[str, list[WorkerUsage]] = field(default_factory=dict)
    is_busy: bool = False
    idle_seconds_left: float | None = None
    lifetime_seconds_left: float | None = None
    cost: float | None = None
    # Gateway's clusters and the hub's notebooks. None on a stack with neither.
    in_use: list[InUse] | None = None

    @property
    def is_good(self) -> bool:
        return self.state != "failed" and not self.problem


def read_status(connection: Connection) -> Status:
    with Session(connection, _ANSWER_SECONDS) as session:
        billing = session.backend.billing
        status = Status(
            connection.stack, connection.target, connection.expected.workers, billing.standing, billing.hourly
        )
        state = session.backend.head_state()
        if connection.gateway or connection.hub:
            _add_hub(connection, status)
            if not connection.address:
                return status
        if not connection.has_scheduler:
            status.state, status.reason = "stopped", "it runs no scheduler, as daskup:workers is 0"
            return status
        if not (state and state.ending):
            try:
                _ask_scheduler(session, status, state)
            except ClusterError as error:
                state = session.backend.head_state()  # It may have stopped just now.
                if state and not state.ready:
                    _describe_start(session, status)
                else:
                    status.state, status.problem = "running" if state else "unknown", str(error)
        if state:
            _add_times_and_stop_reason(status, state)
        return status


def _add_hub(connection: Connection, status: Status) -> None:
    try:
        tunnels = HubTunnels(connection)
        status.in_use = tunnels.in_use()
        status.problem = tunnels.platform_trouble() or None
        status.state = "running"
    except ClusterError as error:
        status.problem = str(error)


def _ask_scheduler(session: Session, status: Status, state: NodeState | None) -> None:
    usage = session.call("usage")
    # Dask also reports the machine's GPU for workers that do not use it.
    unused = {} if session.connection.expected.engine == "cudf" else _NO_GPU
    status.workers = [from_stored(WorkerUsage, each | unused) for each in usage["workers"]]
    for job, workers in usage.get("job_workers", {}).items():
        status.job_workers[job] = [from_stored(WorkerUsage, each | unused) for each in workers]
    status.departures = [from_stored(Departure, each) for each in usage.get("departures", [])]
    status.scheduler_answers = True
    status.idle_seconds_left = usage["idle_seconds_left"]
    head = session.call("status")
    status.is_busy = head["busy"]
    status.scripts = [each for each in jobs_on_head(session, limit=0) if each.is_active]
    status.state = "running"
    status.problem = status.problem or usage.get("disk_trouble") or head.get("update_failure")
    status.expected_workers = least_workers(session.connection, head)
    if size := size_in(head):
        status.size = replace(size, difference=explain_difference(session, size, len(status.workers)))
    if len(status.workers) >= status.expected_workers:
        return
    if state and not state.ready:
        _describe_start(session, status, "waiting for workers")
    elif state or status.departures:
        status.problem = " ".join(filter(None, [_describe_missing(status), status.problem]))


def _describe_missing(status: Status) -> str:
    missing = status.expected_workers - len(status.workers)
    present = {each.name for each in status.workers}
    standing = (each for each in status.departures if not each.job)
    gone = list({each.name: each for each in standing if each.name not in present}.values())
    named = "".join(f" {each.name} left: {each.reason}." for each in gone[-min(missing, 3) :])
    return f"Workers are missing: {missing} of {status.expected_workers}.{named}"


def _describe_start(session: Session, status: Status, phase: str | None = None) -> None:
    try:
        if waiting := session.backend.queue_reason():
            status.state, status.reason = "queued", waiting
            return
    except ClusterError as error:
        status.problem = str(error)
        return
    with suppress(ClusterError):  # The obstacles say more, and a connector may lack the right to look.
        seen = session.backend.start_phase()
        phase = phase or seen
    status.state, status.reason = "starting", phase
    status.log = session.backend.start_obstacles() or None


def _add_times_and_stop_reason(status: Status, state: NodeState) -> None:
    status.started_at = state.started_at or None
    until: float | None = time.time()
    if ending := state.ending:
        status.state = "failed" if ending.failed else "stopped"
        status.reason, status.cause, status.log = ending.reason, ending.cause, ending.log or None
        status.ended_at = until = state.ended_at
        status.problem = state.copy_failure
    elif state.expires_at:
        status.lifetime_seconds_left = max(0, state.expires_at - time.time())
    if status.hourly_price and status.started_at and until:
        extra = state.size.extra_seconds_at(until) if state.size else 0
        status.cost = status.hourly_price * max(0, until - status.started_at + extra) / 3600
        status.hourly_price *= state.size.price_factor if state.size and not ending else 1
