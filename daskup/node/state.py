"""What an agent records about its node. A stored format."""

from dataclasses import dataclass
from typing import Any

from .stored import from_stored


@dataclass(frozen=True)
class Ending:
    """Why a node stopped."""

    cause: str  # idle, lifetime, requested, preempted or failed
    reason: str  # completes "The cluster stopped because ..."
    log: str = ""

    @property
    def failed(self) -> bool:
        return self.cause == "failed"


@dataclass(frozen=True)
class NodeState:
    pid: int
    # Outlives the agent, so that a restart does not extend the lifetime.
    started_at: float
    revision: str
    ready: bool = False
    # Whether workers that had joined are missing. On the head, those of any node.
    short: bool = False
    ending: Ending | None = None
    ended_at: float | None = None
    # The end of the lifetime.
    expires_at: float | None = None

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "NodeState":
        return from_stored(cls, data | {"ending": data["ending"] and from_stored(Ending, data["ending"])})
