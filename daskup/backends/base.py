"""The interface to one cluster's machines, which every target implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Self

from daskup.backends.file_store import FileStore
from daskup.backends.logs import Logs
from daskup.errors import ClusterError
from daskup.lifecycle import ClusterState
from daskup.node.spec import Limits, NodePlan
from daskup.node.state import NodeState, StopReason
from daskup.record import Connection


@dataclass(frozen=True)
class Billing:
    # In US dollars, for the running machines at the list price.
    hourly: float | None = None
    # What bills from `up` to `destroy`, running or not.
    standing: str = ""


@dataclass(frozen=True)
class Launch:
    """All that a backend needs to start or update a cluster."""

    limits: Limits
    # The head included.
    nodes: int
    # By role, "head" or "node". It is empty where Pulumi's own resources carry the plans.
    plans: Mapping[str, NodePlan] = field(default_factory=dict)
    # What only one target needs, under the names that its backend reads.
    details: Mapping[str, Any] = field(default_factory=dict)
    # It shows a line, unless that is empty, and raises if the user has interrupted the start.
    progress: Callable[[str], object] = len


class Backend(ABC):
    """Making one does no I/O and needs no extra. A target that cannot be asked raises ClusterError."""

    # How often a caller that waits may ask.
    poll_seconds = 0.5
    # False where the store is part of the cluster's folder, and so is released with that.
    has_own_store = True

    def __init__(self, locator: Mapping[str, Any], address: str | None = None) -> None:
        """Both are as in the connection record."""
        self._locator = locator
        self._address = address
        self.billing = Billing(locator.get("hourlyPrice"), locator.get("standingCosts", ""))

    @classmethod
    def from_record(cls, connection: Connection) -> Self:
        return cls(connection.locator, connection.address)

    @abstractmethod
    def start(self, launch: Launch) -> Mapping[str, str]:
        """Stop whatever runs, and ask for new machines. It does not wait for Dask, and is safe to repeat.

        Returns what the target calls this start, such as a batch job's id.
        """

    @abstractmethod
    def update(self, launch: Launch) -> None:
        """Hand new limits and worker options to the running nodes.

        It waits until no node runs the old worker options, or until the cluster has stopped.
        """

    def scale(self, nodes: int) -> None:
        """Set the node count of a running cluster. It waits for surplus nodes to go, but not for new ones.

        A failure leaves the cluster running. It is called only where `state` reports a count.
        """
        raise ClusterError("This target cannot change the size of a running cluster.")

    @abstractmethod
    def stop(self, reason: StopReason | None = None) -> None:
        """End every node, and wait until nothing runs. A cluster that has stopped keeps its first reason."""

    @abstractmethod
    def state(self) -> ClusterState:
        """Ask the target, not the scheduler. A cluster whose machines are gone counts as stopped."""

    def head_state(self) -> NodeState | None:
        """Like `state`, for callers that may have no access to the target. None where nothing is known."""
        try:
            return self.state().head
        except ClusterError:
            return None

    @abstractmethod
    def connect(self) -> AbstractContextManager[str]:
        """Give an address that reaches the scheduler from here, for as long as the context lasts.

        It does not wait for a scheduler that is still starting.
        """

    @abstractmethod
    def logs(self) -> Logs:
        """The nodes' logs from the latest start. They can be read after a stop."""

    @abstractmethod
    def files(self) -> FileStore:
        """The jobs' records, output and results, whether the cluster runs or not. It starts no GPU."""

    def release_files(self, is_empty: bool) -> str:
        """Give up the store when the stack is destroyed. It waits, and a store that is gone is no error.

        With `is_empty` nothing in it is to be kept, so delete its bucket or volume with whatever it still
        holds. Otherwise leave the jobs, and say where they are, whether they bill, and what removes them.
        """
        return ""

    @abstractmethod
    def describe_remains(self) -> str:
        """Say what a stopped cluster leaves behind: what still bills, and where its logs are."""

    @property
    def shares_files(self) -> bool:
        """Whether the head sees the caller's files under the same paths."""
        return False

    def direct_dashboard(self) -> str | None:
        """The dashboard as http://HOST:PORT, if it is within reach with no tunnel."""
        return None

    def queue_reason(self) -> str | None:
        """Why a batch system has not started the cluster yet. None once it has, or where there is none."""
        return None

    def start_phase(self) -> str:
        """What a start is waiting for while no scheduler answers. Raises ClusterError if it cannot go on."""
        return "waiting for the scheduler"

    def start_obstacles(self) -> str:
        """What kept nodes from starting when `start_phase` last looked. The first line can stand alone."""
        return ""
