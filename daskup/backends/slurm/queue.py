"""Slurm as a `BatchSystem`. Nothing here needs its accounting."""

import re
import time
from collections.abc import Sequence
from datetime import datetime

from daskup.backends.batch.system import BatchSystem, ControllerError, Node, Partition, QueuedJob
from daskup.backends.shell.login import CommandError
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
_BY_STATE = {
    "TIMEOUT": ("lifetime", "reached its time limit"),
    "DEADLINE": ("lifetime", "reached its deadline"),
    "PREEMPTED": ("preempted", "was preempted"),
    "CANCELLED": ("requested", "was cancelled"),
    "NODE_FAIL": ("failed", "lost a node"),
    "BOOT_FAIL": ("failed", "had a node that did not boot"),
    "OUT_OF_MEMORY": ("failed", "ran out of memory; raise daskup:slurm.memory"),
}
_STATE_IN_OUTPUT = {"TIME LIMIT": "TIMEOUT", "PREEMPTION": "PREEMPTED", "NODE FAILURE": "NODE_FAIL"}
_KILLED = re.compile(
    r"\*\*\* JOB \d+ ON \S+ CANCELLED AT \S+(?: DUE TO (TIME LIMIT|PREEMPTION|NODE FAILURE))?"
)
_NEVER_STARTS = re.compile(
    r"PartitionTimeLimit|BadConstraints|DependencyNeverSatisfied|Invalid(Account|QOS)|.*Max.*PerJob.*"
)
# Slurm's estimate for a job behind one with no time limit.
_NO_ESTIMATE_SECONDS = 300 * 86400


class Slurm(BatchSystem):
    name, section = "Slurm", "slurm"
    submit_command = ("sbatch", "--parsable")
    completing = "COMPLETING"

    def submit(self, arguments: Sequence[str]) -> str:
        try:
            said = self._call("slurm", *self.submit_command, *arguments)
        except CommandError as error:
            raise ClusterError(f"Slurm refused the job: {error}") from None
        return said.split()[-1].partition(";")[0]

    def check(self, options: Sequence[str]) -> str | None:
        """Say why such a job would be refused, without submitting it."""
        try:
            self._call("slurm", "sbatch", "--test-only", *options, "--wrap=true")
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
        self._call("slurm", "scancel", *ids)

    def partitions(self) -> list[Partition]:
        found: dict[str, Partition] = {}
        preferred = self._call("variable", "SBATCH_PARTITION")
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

    def describe_wait(self, job: QueuedJob) -> str:
        reason = (
            job.state.lower()
            if job.state != "PENDING"
            else "Slurm's next round"
            if job.reason == "None"
            else job.reason
        )
        if _NEVER_STARTS.fullmatch(reason):
            reason += ", which waiting will not cure"
        elif job.starts_at and 0 < job.starts_at - time.time() < _NO_ESTIMATE_SECONDS:
            start = datetime.fromtimestamp(job.starts_at).astimezone()
            reason += f", and Slurm expects it to start at {start:%F %R %Z}"
        return (
            f"job {job.id} waits for {reason}" if " " not in job.reason else f"job {job.id} waits: {reason}"
        )

    @classmethod
    def ending_of(cls, job: QueuedJob | None, output: str) -> tuple[str, str] | None:
        if job and job.state in _BY_STATE:
            return _BY_STATE[job.state]
        killed = _KILLED.search(output)
        return _BY_STATE[_STATE_IN_OUTPUT.get(killed[1], "CANCELLED")] if killed else None

    @classmethod
    def has_lost_a_node(cls, job: QueuedJob, command: Sequence[str]) -> bool:
        """Slurm never gives a job another."""
        asked = [each for each in command if each.startswith("--nodes=")]
        return bool(job.state == "RUNNING" and asked and f"--nodes={job.nodes}" not in asked)

    def _exclusive_partitions(self) -> list[str]:
        """From Slurm 26.05 on, sinfo's %h no longer shows them. Exclusive=USER does not give whole nodes."""
        shown = self._answer("slurm", "scontrol", "--all", "--oneliner", "show", "partition")
        return re.findall(r"(?m)^PartitionName=(\S+) .*\bExclusive=(?:NODE|TOPO)\b", shown)

    def _ask(self, *call: str) -> list[str]:
        return [line for line in self._answer(*call).splitlines() if "|" in line]

    def _answer(self, *call: str) -> str:
        try:
            return self._call(*call)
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
