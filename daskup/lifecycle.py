"""What an `up` must do to a cluster, on any target.

A *spec* is what the settings ask for. A *state* is what the target reports just now. `decide` compares the
spec that was deployed with the new one, in the light of the state.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

from daskup.node.clocks import lifetime_ending
from daskup.node.spec import Limits
from daskup.node.state import NodeState, RunningJob


class Action(Enum):
    KEEP = "keep"
    # Add or remove nodes. Those that stay take up new limits.
    SCALE = "scale"
    # The nodes take up new limits or worker options, and the scheduler keeps running.
    UPDATE = "update"
    # Stop whatever runs, and start afresh.
    RESTART = "restart"


@dataclass(frozen=True)
class ClusterSpec:
    # What running nodes cannot take up. Each key is the part's name in a message, such as "its certificates".
    fixed: Mapping[str, object]
    # The standing workers' options. A change restarts only those workers.
    workers: object
    # None in a preview that does not know them yet.
    limits: Limits | None
    # The node counts that need no change, the head included. A start asks for the smallest.
    nodes: range


@dataclass(frozen=True)
class ClusterState:
    # None where the head has recorded nothing.
    head: NodeState | None
    # How many nodes the target has been asked for. None where the target cannot change that count.
    nodes: int | None = None
    # What only a restart can repair, such as "its Slurm job has lost a node".
    damage: str | None = None
    # How many of those nodes the target has yet to provide. A smaller count takes these first.
    pending: int = 0
    # A sentence, if an update would bring back a node that has gone.
    repair: str | None = None

    @property
    def is_running(self) -> bool:
        return self.head is not None and self.head.ending is None


@dataclass(frozen=True)
class Decision:
    action: Action
    # A sentence for the preview. It is empty where nothing that runs is touched.
    summary: str = ""
    # The node count to ask for, if it is to change.
    nodes: int | None = None
    restarts_workers: bool = False
    ends_all_jobs: bool = False

    def ends(self, job: RunningJob) -> bool:
        return self.ends_all_jobs or (self.restarts_workers and job.is_shared)


def decide(
    old: ClusterSpec, new: ClusterSpec, state: ClusterState, now: float, may_stay_stopped: bool = False
) -> Decision:
    """With `may_stay_stopped`, a cluster that stopped without failing is as it should be."""
    if state.head is None or state.head.ending:
        has_failed = state.head is None or bool(state.head.ending and state.head.ending.failed)
        is_at_rest = not new.nodes.start or (may_stay_stopped and not has_failed and old == new)
        return Decision(Action.KEEP if is_at_rest and not state.nodes else Action.RESTART)
    if not new.nodes.start:
        return Decision(Action.RESTART, "The cluster stops, as it is to have no workers.", ends_all_jobs=True)
    if cause := _cause_of_restart(old, new, state.damage, state.head, now):
        return Decision(Action.RESTART, f"All nodes restart, because {cause}.", ends_all_jobs=True)

    restarts_workers = old.workers != new.workers
    sentences = ["The standing workers restart with new options."] * restarts_workers
    sentences += filter(None, [state.repair])
    by_hand = state.head.size.by_hand if state.head.size and old.nodes == new.nodes else None
    allowed = range(new.nodes.start if by_hand is None else min(new.nodes.start, 1 + by_hand), new.nodes.stop)
    if state.nodes is None or state.nodes in allowed:
        action = (
            Action.UPDATE if restarts_workers or state.repair or old.limits != new.limits else Action.KEEP
        )
        return Decision(action, " ".join(sentences), restarts_workers=restarts_workers)
    nodes = min(max(state.nodes, allowed[0]), allowed[-1])
    sentences.append(f"The cluster goes from {state.nodes} to {nodes} nodes, and the head keeps running.")
    # A lower ceiling waits only briefly for workers to retire, and any job may have some on any node.
    ends_all_jobs = nodes < state.nodes - state.pending
    return Decision(Action.SCALE, " ".join(sentences), nodes, restarts_workers, ends_all_jobs)


def _cause_of_restart(
    old: ClusterSpec, new: ClusterSpec, damage: str | None, head: NodeState, now: float
) -> str | None:
    if changed := [name for name in {**old.fixed, **new.fixed} if old.fixed.get(name) != new.fixed.get(name)]:
        return f"of a change in {', '.join(changed)}"
    # Otherwise `up` would end with a stopped cluster. A queued cluster has no start time yet.
    if new.limits and head.started_at and lifetime_ending(new.limits, head.started_at, now):
        return "the cluster has run for longer than maxLifetime"
    return damage
