"""The interface to a batch system's queue."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from daskup.backends.shell.login import CommandError, Login, LoginError, script_of
from daskup.errors import ClusterError

_NOT_FOUND = 127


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

    @property
    def is_running(self) -> bool:
        return not (self.has_ended or self.is_waiting)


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


class BatchSystem(ABC):
    """No method waits for a job. `jobs` and `partitions` raise ControllerError if nothing answers.

    Its module also runs on the nodes, with no packages. Two files lie beside it: `commands.sh` for the login
    shell, and `job.sh`, which is its part of the batch script.
    """

    # For messages, and its target's name.
    name: ClassVar[str]
    section: ClassVar[str]
    # The command that `submit` runs, before its arguments.
    submit_command: ClassVar[tuple[str, ...]]
    # The state of a job that was cancelled, and whose nodes are being cleared.
    completing: ClassVar[str]

    def __init__(self, login: Login) -> None:
        self.login = login
        login.load(script_of(type(self).__module__, "commands.sh"))

    @abstractmethod
    def submit(self, arguments: Sequence[str]) -> str:
        """Queue a job with these options and script, and return its id. A refusal raises ClusterError."""

    @abstractmethod
    def jobs(self, name: str) -> list[QueuedJob]:
        """List the user's jobs of that name. One that has ended may be listed for some minutes more."""

    @abstractmethod
    def cancel(self, ids: Sequence[str]) -> None:
        """Ask for these jobs to end. It may raise ClusterError for one that has gone already."""

    @abstractmethod
    def partitions(self) -> list[Partition]:
        """List the partitions or queues that the user can see, with their nodes."""

    @abstractmethod
    def describe_wait(self, job: QueuedJob) -> str:
        """Say why a job that waits has not started, beginning with "job ID"."""

    @classmethod
    @abstractmethod
    def ending_of(cls, job: QueuedJob | None, output: str) -> tuple[str, str] | None:
        """If the batch system itself ended the job: the cause, and words that follow "its job"."""

    @classmethod
    def has_lost_a_node(cls, job: QueuedJob, command: Sequence[str]) -> bool:
        """Whether a job that this command submitted runs on with fewer nodes."""
        return False

    def site_name(self) -> str:
        """Several sites may share one disk."""
        return self._call("site_name").strip()

    def _call(self, function: str, *arguments: str) -> str:
        try:
            return self.login.call(function, *arguments).decode(errors="replace")
        except CommandError as error:
            if error.status != _NOT_FOUND:
                raise
        host = f"daskup:{self.section}.host"
        advice = "in a login shell there" if self.login.host else f"here. From a laptop, set {host}"
        raise LoginError(
            f"{self.name}'s commands were not found on {self.login.place}. They must be on PATH {advice}."
        )


def number_of(job: str) -> int:
    """An id may go on with its server's name."""
    return int(job.partition(".")[0])
