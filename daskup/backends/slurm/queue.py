"""Slurm as a `BatchSystem`. Nothing here needs its accounting."""

import re
from collections.abc import Sequence

from daskup.backends.batch_system import ControllerError, Node, Partition, QueuedJob
from daskup.backends.slurm.login import CommandError, Login
from daskup.errors import ClusterError

SBATCH = ("sbatch", "--parsable")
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


class Slurm:
    def __init__(self, login: Login) -> None:
        self._login = login

    def submit(self, arguments: Sequence[str]) -> str:
        try:
            said = self._login.call("slurm", *SBATCH, *arguments)
        except CommandError as error:
            raise ClusterError(f"Slurm refused the job: {error}") from None
        return said.decode().split()[-1].partition(";")[0]

    def check(self, options: Sequence[str]) -> str | None:
        try:
            self._login.call("slurm", "sbatch", "--test-only", *options, "--wrap=true")
        except CommandError as error:
            return " ".join(str(error).replace("sbatch: error: ", "").split())
        return None

    def jobs(self, name: str) -> list[QueuedJob]:
        jobs = []
        for line in self._ask("our_jobs", name):
            job, state, start, end, nodes, reason = line.split("|", 5)
            has_ended, is_waiting = state in _ENDED, state not in (*_ENDED, "RUNNING", "COMPLETING")
            times = _moment(start), _moment(end)
            jobs.append(QueuedJob(job, state, *times, reason, int(nodes), has_ended, is_waiting))
        return jobs

    def cancel(self, ids: Sequence[str]) -> None:
        self._login.call("slurm", "scancel", *ids)

    def partitions(self) -> list[Partition]:
        found: dict[str, Partition] = {}
        preferred = self._login.call("variable", "SBATCH_PARTITION").decode()
        exclusive = self._exclusive_partitions()
        for line in self._ask(
            "slurm", "sinfo", "--noheader", "--all", "--Node", "--format=%P|%h|%l|%N|%c|%m|%G|%T|%f"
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

    def _exclusive_partitions(self) -> list[str]:
        """From Slurm 26.05 on, sinfo's %h no longer shows them. Exclusive=USER does not give whole nodes."""
        shown = self._answer("slurm", "scontrol", "--all", "--oneliner", "show", "partition")
        return re.findall(r"(?m)^PartitionName=(\S+) .*\bExclusive=(?:NODE|TOPO)\b", shown)

    def _ask(self, *call: str) -> list[str]:
        return [line for line in self._answer(*call).splitlines() if "|" in line]

    def _answer(self, *call: str) -> str:
        try:
            return self._login.call(*call).decode(errors="replace")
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
