"""The node plan: all that an agent is told. A stored format."""

import hashlib
import json
import math
from dataclasses import asdict, dataclass, field
from typing import Any

from .stored import from_stored

PLAN_VERSION = 1
PACKAGE_IN_ZIP = "daskup_node"
HTTP_GUARD = f"{PACKAGE_IN_ZIP}.dashboard.guard"
# Its value is the dataframe library to warm up: cudf or pandas.
WARM_UP_VARIABLE = "DASKUP_WARM_UP"
# Set by a host that may send SIGTERM to all of a node's processes at once, as batch systems do.
SIGNALS_ALL_VARIABLE = "DASKUP_HOST_SIGNALS_ALL"
# Names the machine that a node runs on, where several nodes may share one.
MACHINE_VARIABLE = "DASKUP_MACHINE"
# In Dask's config: what a worker may allocate, in bytes or as a share of its GPU.
GPU_MEMORY_KEY = "daskup.worker-gpu-memory"
SIZING_KEY = "daskup.size-partitions"
FUSING_KEY = "daskup.fuse"
FOLLOWING_KEY = "daskup.follow-pandas"
POLARS_KEY = "daskup.polars-on-gpu"
# In Dask's config: whether Polars may spread a query over several GPUs, for which it opens UCX's ports.
POLARS_UCX_KEY = "daskup.polars-ucx"
# In Dask's config: whether a script may start a cluster of its own on the head.
LOCAL_CLUSTERS_KEY = "daskup.local-clusters"
# In Dask's config: the fields of `JobPlan`.
JOBS_KEY = "daskup.jobs"
# In Dask's config: the share of its GPU at which Dask-CUDA's own spilling begins.
SPILL_SHARE_KEY = "daskup.device-memory-share"
# The placeholders in the command of a job's workers: its scheduler, and the folder that they spill to.
JOB_ADDRESS, JOB_SCRATCH = "job_address", "job_scratch"
# The placeholder in the command of a job's scheduler, for its TLS port.
JOB_PORT = "job_port"


class PlanError(ValueError):
    pass


@dataclass(frozen=True)
class Command:
    """Arguments for the node's own Python, and the variables that only this process gets."""

    arguments: list[str]
    env: dict[str, str]


@dataclass(frozen=True)
class WorkersCommand(Command):
    count: int
    # The one text that the agent fills in, as nodes of a group share a plan. It holds `{node}`.
    name_argument: str
    # The same workers for one job, with placeholders that are filled in for each.
    job_arguments: list[str] = field(default_factory=list)
    # Where workers spill to disk, if not in the node's folder.
    local_directory: str | None = None
    # The host memory that the whole node may use, in bytes. It is text where it was a placeholder.
    node_memory: int | str | None = None
    # Where further nodes run on the head's own machine: for each, the variables that its workers get.
    neighbours: list[dict[str, str]] = field(default_factory=list)
    # The `arguments` and `job_arguments` of such a node.
    neighbour_arguments: list[list[str]] = field(default_factory=list)


@dataclass(frozen=True)
class JobPlan:
    """What the head needs to give each job a scheduler."""

    # Arguments for the head's own Python.
    scheduler: list[str]
    # What a job's own processes speak to it.
    protocol: str
    # Where other nodes reach the head's free ports. None leaves that to Dask.
    host: str | None
    # What a job that cannot give memory back keeps of each GPU, in bytes or as a share. None if it can.
    gpu_claim: int | float | None


@dataclass(frozen=True)
class Limits:
    cluster_workers: int
    start_seconds: float
    idle_seconds: float | None
    lifetime_seconds: float | None
    # The rest is for scaling. *Further* nodes are those that may come and go while the cluster runs.
    max_workers: int = 0
    # Those of the head, and of any other node that must stay.
    fixed_workers: int = 0
    # Those of each further node.
    node_workers: int = 1
    # `price_factor` for each count of further nodes, where it does not follow the count of workers.
    price_factors: list[float] = field(default_factory=list)
    # How long a further node usually takes to join.
    boot_seconds: float = 60
    # How long a further node stays once it is not needed. None is for ever.
    shrink_seconds: float | None = None

    @property
    def is_elastic(self) -> bool:
        return self.max_workers > self.cluster_workers

    @property
    def most_nodes(self) -> int:
        """Further ones."""
        return max(0, (max(self.max_workers, self.cluster_workers) - self.fixed_workers) // self.node_workers)

    def nodes_for(self, workers: float) -> int:
        """The further nodes with which the cluster has at least so many workers."""
        return max(0, math.ceil((workers - self.fixed_workers) / self.node_workers))

    def workers_with(self, nodes: int) -> int:
        return self.fixed_workers + nodes * self.node_workers

    def price_factor(self, nodes: int) -> float:
        """What the cluster costs with so many further nodes, if its configured size costs 1."""
        if self.price_factors:
            return self.price_factors[min(nodes, len(self.price_factors) - 1)]
        return self.workers_with(nodes) / self.cluster_workers if self.cluster_workers else 1


@dataclass(frozen=True)
class NodePlan:
    address: str
    scheduler: Command | None
    workers: WorkersCommand | None
    limits: Limits
    env: dict[str, str]
    dask: dict[str, Any]
    # Where the head copies its jobs, as a folder or a URL. None where its own folder outlasts it.
    results: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return {"version": PLAN_VERSION, **asdict(self)}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "NodePlan":
        try:
            if data["version"] != PLAN_VERSION:
                raise PlanError(f"the plan has version {data['version']}; this agent reads {PLAN_VERSION}")
            return cls(
                address=data["address"],
                scheduler=data["scheduler"] and from_stored(Command, data["scheduler"]),
                workers=data["workers"] and from_stored(WorkersCommand, data["workers"]),
                limits=from_stored(Limits, data["limits"]),
                env=data["env"],
                dask=data["dask"],
                results=data.get("results"),
            )
        except (KeyError, TypeError) as error:
            raise PlanError(f"the plan is incomplete: {error}") from None

    @property
    def revision(self) -> str:
        """Identifies the parts that a running agent takes up from a new plan."""
        parts = [self.workers and asdict(self.workers), asdict(self.limits)]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


def node_of(worker_name: str) -> str:
    """Workers are named like `head.gpu-0`."""
    return worker_name.rpartition(".")[0]
