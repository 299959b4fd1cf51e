"""The node plan: all that an agent is told. A stored format."""

import hashlib
import json
from dataclasses import asdict, dataclass
from typing import Any

from .stored import from_stored

PLAN_VERSION = 1
PACKAGE_IN_ZIP = "daskup_node"
# Its value is the dataframe library to warm up: cudf or pandas.
WARM_UP_VARIABLE = "DASKUP_WARM_UP"
# In Dask's config: what a worker may allocate, in bytes or as a share of its GPU.
GPU_MEMORY_KEY = "daskup.worker-gpu-memory"
SIZING_KEY = "daskup.size-partitions"
FUSING_KEY = "daskup.fuse"
FOLLOWING_KEY = "daskup.follow-pandas"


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


@dataclass(frozen=True)
class Limits:
    cluster_workers: int
    start_seconds: float
    idle_seconds: float | None
    lifetime_seconds: float | None


@dataclass(frozen=True)
class NodePlan:
    address: str
    scheduler: Command | None
    workers: WorkersCommand | None
    limits: Limits
    env: dict[str, str]
    dask: dict[str, Any]
    # Releases the cluster's machines when it stops by itself.
    stop_command: list[str]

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
                stop_command=data["stop_command"],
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
