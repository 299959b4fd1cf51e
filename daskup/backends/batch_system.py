"""The interface to a batch system's queue."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from daskup.errors import ClusterError


class ControllerError(ClusterError):
    """The batch system gave no answer, which says nothing about the job."""


@dataclass(frozen=True)
class QueuedJob:
    id: str
    # The batch system's own word, such as PENDING.
    state: str
    # Of a pending job, the batch system's estimate.
    starts_at: float | None
    ends_at: float | None
    reason: str
    nodes: int
    has_ended: bool
    is_waiting: bool


@dataclass(frozen=True)
class Node:
    name: str
    cpus: int
    memory_mib: int
    # By type, which may be empty.
    gpus: dict[str, int]
    features: frozenset[str]
    is_usable: bool

    def gpu_count(self, kind: str | None) -> int:
        return self.gpus.get(kind, 0) if kind else sum(self.gpus.values())


@dataclass(frozen=True)
class Partition:
    name: str
    is_default: bool
    # Whether every job gets whole nodes.
    is_exclusive: bool
    most_seconds: int | None
    nodes: list[Node]


class BatchSystem(Protocol):
    """No method waits for a job. `jobs` and `partitions` raise ControllerError if nothing answers."""

    def submit(self, arguments: Sequence[str]) -> str:
        """Queue a job with these options and script, and return its id. A refusal raises ClusterError."""

    def check(self, options: Sequence[str]) -> str | None:
        """Say why such a job would be refused, without submitting it."""

    def jobs(self, name: str) -> list[QueuedJob]:
        """List the user's jobs of that name. One that has ended may be listed for some minutes more."""

    def cancel(self, ids: Sequence[str]) -> None:
        """Ask for these jobs to end. It may raise ClusterError for one that has gone already."""

    def partitions(self) -> list[Partition]:
        """List the partitions that the user can see, with their nodes."""
