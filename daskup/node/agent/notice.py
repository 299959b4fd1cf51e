"""How an agent that is about to stop lets the jobs end first."""

import time
from collections.abc import Callable
from typing import Any

from ..deadlines import JOBS_END_SECONDS, SIGNAL_RETREAT_SECONDS, SPOT_RETREAT_SECONDS
from ..spec import node_of
from ..state import StopReason
from .watcher import SchedulerWatcher

_POLL_SECONDS = 0.1
# A scheduler may be busy for a while. Only jobs are worth that wait.
_TELL_SECONDS, _BUSY_SCHEDULER_SECONDS = 3, 15
_LEAVING_SECONDS = 5


def give_notice(watcher: SchedulerWatcher, node: str, ending: StopReason, has_jobs: bool) -> None:
    """On the head: have the jobs interrupted, and wait for them and then for the other nodes' workers."""
    watcher.interval = _POLL_SECONDS
    if watcher.tell("stop", ending, _BUSY_SCHEDULER_SECONDS if has_jobs else _TELL_SECONDS):
        _wait_while(watcher, lambda status: status["jobs"] or status["has_followers"], JOBS_END_SECONDS)
        # They hear the reason through the scheduler, so it stays up until they have left.
        _wait_while(
            watcher, lambda status: any(node_of(name) != node for name in status["workers"]), _LEAVING_SECONDS
        )


def wait_out_notice(watcher: SchedulerWatcher, node: str, ending: StopReason) -> None:
    """On another node: retire its workers. If the head stops too, keep them until the jobs have ended."""
    watcher.interval = _POLL_SECONDS
    forced_in, seconds = SPOT_RETREAT_SECONDS if ending.cause == "preempted" else SIGNAL_RETREAT_SECONDS
    if watcher.tell("retire_node", ending, node=node, forced_in=forced_in):
        _wait_while(watcher, lambda status: not (status["ending"] or node in status["size"]["out"]), seconds)
    _wait_while(watcher, lambda status: status["jobs"] and status["ending"], JOBS_END_SECONDS)


def _wait_while(
    watcher: SchedulerWatcher, condition: Callable[[dict[str, Any]], object], seconds: float
) -> None:
    """It also ends once the scheduler has gone."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and not watcher.last_error:
        if not (status := watcher.status(since=0)) or not condition(status):
            return
        time.sleep(_POLL_SECONDS)
