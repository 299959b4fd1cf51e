"""One of Gateway's clusters, or one of the hub's notebooks."""

from dataclasses import dataclass


@dataclass(frozen=True)
class InUse:
    kind: str  # cluster or notebook
    name: str
    user: str
    pods: int
    gpus: int
    started_at: float
