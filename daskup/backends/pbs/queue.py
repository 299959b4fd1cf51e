"""OpenPBS and PBS Professional as a `BatchSystem`. Nothing here needs their job history."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from daskup.backends.batch.system import BatchSystem, ControllerError, Node, Partition, QueuedJob
from daskup.backends.shell.login import CommandError
from daskup.errors import ClusterError

_RUNNING, _ENDED = ("B", "E", "R"), ("F", "M", "X")
_WAITS = {"H": "it is held", "S": "it is suspended", "U": "it is suspended", "W": "its start time is ahead"}
_UNUSABLE = re.compile("down|offline|unknown|[Ss]tale|maintenance")
# job.sh writes it.
_SIGNALLED = "PBS has told the job to end."


class Pbs(BatchSystem):
    name, section = "PBS", "pbs"
    submit_command = ("qsub",)
    completing = "E"

    def submit(self, arguments: Sequence[str]) -> str:
        try:
            said = self._call("program", *self.submit_command, *arguments)
        except CommandError as error:
            raise ClusterError(f"PBS refused the job: {error}") from None
        return said.split()[-1]

    def jobs(self, name: str) -> list[QueuedJob]:
        jobs = []
        for job, text in re.findall(
            r"(?ms)^Job Id: (\S+)$(.*?)(?=^Job Id: |\Z)", self._answer("our_jobs", name)
        ):
            fields = dict(re.findall(r"(?m)^    ([\w.]+) = (.*)$", text))
            state, nodes = fields["job_state"], int(fields.get("Resource_List.nodect", 1))
            reason = _WAITS.get(state) or fields.get("comment", "").removeprefix("Not Running: ")
            if start := fields.get("estimated.start_time"):  # It is in a time zone that we do not know.
                reason += f", and PBS expects it to start at {start}"
            is_waiting = state not in (*_RUNNING, *_ENDED)
            jobs.append(QueuedJob(job, state, None, None, reason, nodes, state in _ENDED, is_waiting))
        return jobs

    def cancel(self, ids: Sequence[str]) -> None:
        self._call("program", "qdel", *ids)

    def partitions(self) -> list[Partition]:
        """A node's `gpus` hold all its counted resources, since only the user knows which means GPUs."""
        (server, *_) = self._listed("Server", "qstat", "-B", "-f").values()
        vnodes = self._listed("nodes", "pbsnodes", "-a", "-v")
        tied = {each.get("queue") for each in vnodes.values()}
        queues = self._listed("Queue", "qstat", "-Q", "-f")

        def partition(name: str) -> Partition:
            ends = _destinations(name, queues)
            homes = {each if each in tied else None for each in ends}
            own = [each for each in vnodes.values() if each.get("queue") in homes]
            limits = (
                server.get("resources_max", {}) | queues[each].get("resources_max", {}) for each in ends
            )
            seconds = [_seconds(each.get("walltime")) for each in limits]
            most = max(seconds, key=lambda each: each or math.inf, default=None)
            return Partition(name, name == server.get("default_queue"), False, most, _hosts(own))

        return list(map(partition, queues))

    def describe_wait(self, job: QueuedJob) -> str:
        if job.reason.startswith("Can Never Run"):
            return f"job {job.id} waits: {job.reason}, which waiting will not cure"
        return (
            f"job {job.id} waits: {job.reason}" if job.reason else f"job {job.id} waits for PBS's next round"
        )

    @classmethod
    def ending_of(cls, job: QueuedJob | None, output: str) -> tuple[str, str] | None:
        """A job cannot tell these causes apart. It stops by itself before its first time limit."""
        return ("requested", "was deleted, preempted or cut short") if _SIGNALLED in output else None

    def _listed(self, kind: str, *command: str) -> dict[str, Any]:
        text = self._answer("program", *command, "-F", "json")
        try:
            return dict(json.loads(text, strict=False).get(kind, {}))
        except ValueError as error:
            raise ControllerError(f"What `{' '.join(command)} -F json` prints is not JSON: {error}") from None

    def _answer(self, *call: str) -> str:
        try:
            return self._call(*call)
        except CommandError as error:
            raise ControllerError(f"PBS's server does not answer: {error}") from None


def _destinations(name: str, queues: Mapping[str, Any]) -> set[str]:
    """The queues in which a job may come to run. A routing queue passes its jobs on."""
    if name not in queues:
        return set()
    if not (routes := queues[name].get("route_destinations")):
        return {name}
    others = {each: queue for each, queue in queues.items() if each != name}
    return {end for each in routes.split(",") for end in _destinations(each.partition("@")[0], others)}


def _hosts(vnodes: Sequence[Mapping[str, Any]]) -> list[Node]:
    """A host may be split into several vnodes, as by its sockets."""
    parts = defaultdict(list)
    for vnode in vnodes:
        parts[vnode["resources_available"].get("host", "")].append(vnode)
    hosts = []
    for name, own in parts.items():
        resources = [each for vnode in own for each in vnode["resources_available"].items()]
        counts = sum(
            (Counter({key: value}) for key, value in resources if type(value) is int), Counter[str]()
        )
        memory = sum(_bytes(value) for key, value in resources if key == "mem") // 2**20
        features = frozenset(f"{key}={each}" for key, value in resources for each in str(value).split(","))
        is_usable = not any(_UNUSABLE.search(vnode["state"]) for vnode in own)
        hosts.append(Node(name, counts.pop("ncpus", 0), memory, dict(counts), features, is_usable))
    return hosts


def _bytes(size: object) -> int:
    match = re.fullmatch(r"(\d+)([kmgtp]?)b?", str(size).lower())
    return int(match[1]) * 1024 ** " kmgtp".index(match[2] or " ") if match else 0


def _seconds(limit: object) -> int | None:
    parts = reversed(str(limit).split(":")) if limit else ()
    return sum(int(part) * 60**place for place, part in enumerate(parts)) or None
