"""How many further nodes a cluster should have, and which to give up. These are pure functions."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..spec import Limits

# Dask's first guess at a task's duration is soon corrected, so a need must last this long to count.
_STEADY_SECONDS = 3
# A node that has not joined yet is waited for through a lull of this length.
_LULL_SECONDS = 30
# New nodes are to clear what is left when they arrive in this share of a boot.
_CLEARING_SHARE = 0.5
# Data may fill this share of the workers' memory. The rest is for the tasks that use it.
_MEMORY_SHARE = 0.6


class Tasks(NamedTuple):
    """Tasks of one kind that run or could run now, on any worker."""

    # How many workers they could occupy at once.
    workers: float
    seconds_each: float


@dataclass(frozen=True)
class Demand:
    # The further nodes that have joined.
    nodes: int = 0
    tasks: Sequence[Tasks] = ()
    # How many workers' memory the data fills.
    data: float = 0
    # The empty nodes on which queued jobs could start, and the further nodes that are not empty.
    nodes_for_queue: int = 0
    occupied_nodes: int = 0
    # The most that a job has asked for.
    asked_workers: int = 0


class _Need(NamedTuple):
    since: float
    # The further nodes that the work calls for, and those that it would use if they were there.
    to_add: int
    to_keep: int


@dataclass(frozen=True)
class Verdict:
    nodes: int
    # It completes "... workers are wanted, ...". It is empty at the configured size.
    reason: str = ""
    # Each change of the need that still has a bearing.
    history: tuple[_Need, ...] = ()


def next_size(limits: Limits, floor: int, demand: Demand, last: Verdict, now: float) -> Verdict:
    """It grows at once for jobs, soon for tasks and data, and shrinks after `shrink_seconds`."""
    for_tasks = for_data = for_queue = in_use = 0
    if limits.is_elastic:
        parallel = sum(each.workers for each in demand.tasks)
        to_hold_data = limits.nodes_for(demand.data / _MEMORY_SHARE)
        for_tasks = limits.nodes_for(min(parallel, _workers_for_backlog(limits, demand)))
        # Only tasks bring data to a new worker.
        for_data = to_hold_data if parallel else 0
        for_queue = demand.nodes_for_queue and demand.occupied_nodes + demand.nodes_for_queue
        in_use = max(limits.nodes_for(parallel), to_hold_data)
    for_job = limits.nodes_for(demand.asked_workers)
    need = _Need(now, max(for_tasks, for_data), max(in_use, for_queue, for_job))
    history = last.history if last.history and last.history[-1][1:] == need[1:] else (*last.history, need)
    patience = math.inf if limits.shrink_seconds is None else limits.shrink_seconds

    is_known = history[0].since <= now - _STEADY_SECONDS
    steady = min(each.to_add for each in _since(history, now - _STEADY_SECONDS)) if is_known else 0
    lately, just_now = (
        max(each.to_keep for each in _since(history, now - seconds)) for seconds in (patience, _LULL_SECONDS)
    )
    kept = min(last.nodes, lately, max(demand.nodes, just_now))
    reasons = {
        "": floor,
        "for a job's --workers": for_job,
        "for queued jobs": for_queue,
        "for waiting tasks" if for_tasks >= for_data else "for the memory that the data takes": steady,
        "for the work in hand"
        if need.to_keep >= kept
        else "until they have not been needed for a while": kept,
    }
    reason = max(reasons, key=reasons.__getitem__)
    nodes = min(reasons[reason], limits.most_nodes)
    history = _since(history, now - max(patience, _LULL_SECONDS))
    if patience == math.inf:  # Only the largest of the older needs can matter.
        peak = max(history, key=lambda each: each.to_keep)
        history = tuple(sorted({peak, *_since(history, now - _LULL_SECONDS)}))
    return Verdict(nodes, reason if nodes > floor else "", history)


def _workers_for_backlog(limits: Limits, demand: Demand) -> float:
    """No new worker helps with what the present ones finish during its boot."""
    boot, present = limits.boot_seconds, limits.workers_with(demand.nodes)
    clearing = boot * _CLEARING_SHARE
    # However long a task is, it needs only one thread.
    seconds = sum(each.workers * min(each.seconds_each, boot + clearing) for each in demand.tasks)
    left = seconds - present * boot
    return present + left / clearing if left > 0 else 0


def _since(history: tuple[_Need, ...], moment: float) -> tuple[_Need, ...]:
    """The needs that held at any time from then on."""
    first = max((place for place, each in enumerate(history) if each.since <= moment), default=0)
    return history[first:]


@dataclass(frozen=True)
class Candidate:
    """A further node that nothing holds."""

    name: str
    is_busy: bool
    # Several nodes may share a machine, which bills until the last has gone.
    machine: str = ""


def first_to_retire(candidates: Sequence[Candidate], machines: Sequence[str], count: int) -> list[str]:
    """`machines` names the machine of every node, the head's first."""
    sharing = Counter(machines)

    def worth_keeping(each: Candidate) -> tuple[bool, bool, int, str]:
        return each.is_busy, each.machine in machines[:1], sharing[each.machine], each.machine

    return [each.name for each in sorted(candidates, key=worth_keeping)[: max(0, count)]]
