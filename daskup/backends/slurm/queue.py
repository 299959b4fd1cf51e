"""What Slurm's controller says about jobs and nodes. Nothing here needs accounting."""

import re
from dataclasses import dataclass

from daskup.backends.slurm.login import CommandError, Login
from daskup.errors import ClusterError

_ENDED = (
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
)
_USABLE = ("idle", "mixed", "allocated", "completing", "planned")


class ControllerError(ClusterError):
    """Slurm gave no answer, which says nothing about the job."""


@dataclass(frozen=True)
class QueuedJob:
    id: str
    state: str
    # Of a pending job, Slurm's estimate.
    starts_at: float | None
    ends_at: float | None
    reason: str
    nodes: int

    @property
    def holds_a_place(self) -> bool:
        return self.state not in _ENDED

    @property
    def is_waiting(self) -> bool:
        return self.holds_a_place and self.state not in ("RUNNING", "COMPLETING")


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


def jobs_named(login: Login, name: str) -> list[QueuedJob]:
    """The user's own, with those that ended in the last few minutes."""
    jobs = []
    for line in _ask(login, "our_jobs", name):
        job, state, start, end, nodes, reason = line.split("|", 5)
        jobs.append(QueuedJob(job, state, _moment(start), _moment(end), reason, int(nodes)))
    return jobs


def partitions(login: Login) -> list[Partition]:
    found: dict[str, Partition] = {}
    preferred = login.call("variable", "SBATCH_PARTITION").decode()
    exclusive = _exclusive_partitions(login)
    for line in _ask(
        login, "slurm", "sinfo", "--noheader", "--all", "--Node", "--format=%P|%h|%l|%N|%c|%m|%G|%T|%f"
    ):
        name, sharing, limit, node, cpus, memory, gres, state, features = line.split("|", 8)
        is_default = name.rstrip("*") in preferred.split(",") if preferred else name.endswith("*")
        is_exclusive = sharing == "EXCLUSIVE" or name.rstrip("*") in exclusive
        partition = found.setdefault(
            name, Partition(name.rstrip("*"), is_default, is_exclusive, _seconds(limit), [])
        )
        is_usable = state.rstrip("~#+-") in _USABLE
        partition.nodes.append(
            Node(node, int(cpus), int(memory), _gpus(gres), frozenset(features.split(",")), is_usable)
        )
    return list(found.values())


def _exclusive_partitions(login: Login) -> list[str]:
    """From Slurm 26.05 on, sinfo's %h no longer shows them. Exclusive=USER does not give whole nodes."""
    shown = _answer(login, "slurm", "scontrol", "--all", "--oneliner", "show", "partition")
    return re.findall(r"(?m)^PartitionName=(\S+) .*\bExclusive=(?:NODE|TOPO)\b", shown)


def _ask(login: Login, *call: str) -> list[str]:
    return [line for line in _answer(login, *call).splitlines() if "|" in line]


def _answer(login: Login, *call: str) -> str:
    try:
        return login.call(*call).decode(errors="replace")
    except CommandError as error:
        raise ControllerError(f"Slurm's controller does not answer: {error}") from None


def _gpus(gres: str) -> dict[str, int]:
    """From text like `gpu:a100:4(S:0-1),gpu:2,nvme:1`."""
    counts: dict[str, int] = {}
    for each in re.sub(r"\([^)]*\)", "", gres).split(","):
        if match := re.fullmatch(r"gpu(?::([^:]+))?:(\d+)", each):
            counts[match[1] or ""] = counts.get(match[1] or "", 0) + int(match[2])
    return counts


def _seconds(limit: str) -> int | None:
    if not (match := re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", limit)):
        return None
    return sum(int(part or 0) * unit for part, unit in zip(match.groups(), (86400, 3600, 60, 1), strict=True))


def _moment(text: str) -> float | None:
    return float(text) if text.isdigit() else None
