"""What an agent records about its node. A stored format."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from .stored import from_stored

# What a node that has stopped gives back: its own machine, or all of the cluster's.
NODE, CLUSTER = "node", "cluster"


@dataclass(frozen=True)
class StopReason:
    """Why a node stopped."""

    cause: str  # idle, lifetime, requested, preempted or failed; for a further node also retired
    reason: str  # completes "The cluster stopped because ..."
    log: str = ""

    @property
    def failed(self) -> bool:
        return self.cause == "failed"

    @property
    def quoted_log(self) -> str:
        """To follow a sentence, with each line of the log on a line of its own."""
        return "".join(f"\n  | {line}" for line in self.log.splitlines())


@dataclass(frozen=True)
class RunningJob:
    """A script that is queued or running, or a notebook's cell."""

    id: str
    script: str
    # Whether it uses the standing workers.
    is_shared: bool


@dataclass(frozen=True)
class Size:
    """What the head asks of its target. It counts only further nodes, as `Limits` calls them."""

    nodes: int
    # Those that have joined, and must not be ended.
    kept: list[str]
    # Those that have just retired, and are to be ended first.
    released: list[str]
    # It rises when the target is to try again for nodes that have not come.
    attempt: int = 0
    # The count that `daskup scale` has set.
    by_hand: int | None = None
    # The price since that Unix time, if the configured size costs 1.
    price_factor: float = 1
    priced_since: float = 0
    # What the sizes before that time cost beyond the configured one, in seconds of the configured one.
    extra_seconds: float = 0

    def extra_seconds_at(self, moment: float) -> float:
        return self.extra_seconds + (self.price_factor - 1) * max(0, moment - self.priced_since)


@dataclass(frozen=True)
class NodeState:
    pid: int
    # Outlives the agent, so that a restart does not extend the lifetime.
    started_at: float
    revision: str
    ready: bool = False
    # Whether workers that had joined are missing. On the head, those of any node.
    short: bool = False
    ending: StopReason | None = None
    ended_at: float | None = None
    # The end of the lifetime.
    expires_at: float | None = None
    # The head's, or the first of them if there are many. None where the agent does not record them.
    jobs: list[RunningJob] | None = None
    # Whether the head has yet to copy the results of jobs that have ended.
    is_copying: bool = False
    # A sentence, if the last copy of the results was not complete.
    copy_failure: str | None = None
    # NODE or CLUSTER, once the agent has ended its processes.
    release: str | None = None
    # The head's, once the cluster has started.
    size: Size | None = None

    @property
    def has_work(self) -> bool:
        """Whether work would be lost if the machines went now. During a stop, that lasts until its end."""
        return bool(self.jobs) or self.is_copying

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "NodeState":
        ending, jobs = data["ending"], data.get("jobs")
        parts = {
            "ending": ending and from_stored(StopReason, ending),
            "jobs": jobs and [from_stored(RunningJob, each) for each in jobs],
            "size": data.get("size") and from_stored(Size, data["size"]),
        }
        return from_stored(cls, data | parts)


def name_jobs(jobs: Sequence[RunningJob]) -> str:
    return f"job{'s' * (len(jobs) > 1)} {', '.join(f'{job.id} ({job.script})' for job in jobs)}"


def describe_stop(state: NodeState) -> str:
    assert state.ending
    when = f" at {datetime.fromtimestamp(state.ended_at).astimezone():%F %T %Z}" if state.ended_at else ""
    copy = f"\n{state.copy_failure}" if state.copy_failure else ""
    return f"The cluster stopped{when} because {state.ending.reason}.{state.ending.quoted_log}{copy}"
