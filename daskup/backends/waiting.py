"""Waiting with a deadline."""

import time
from collections.abc import Callable

from daskup.errors import ClusterError
from daskup.node.deadlines import ANSWER_SECONDS, STOP_SECONDS
from daskup.node.state import NodeState, StopReason

# What a head is told where the caller has no reason of its own.
REPLACED = StopReason("requested", "its stack was restarted or destroyed")


def comes_true(condition: Callable[[], bool], seconds: float, pause: float) -> bool:
    """Poll until the condition holds or time is up. The pauses grow, to spare a shared service."""
    began = time.monotonic()
    while not condition():
        if (waited := time.monotonic() - began) > seconds:
            return False
        time.sleep(pause + min(5, waited / 20))
    return True


def wait_until(
    condition: Callable[[], bool], complaint: str, seconds: float = 180, pause: float = 0.3
) -> None:
    if not comes_true(condition, seconds, pause):
        raise ClusterError(f"{complaint} within {seconds:g} s.")


def wait_for_head(read_state: Callable[[], NodeState | None], pause: float) -> None:
    """Wait for a head that was asked to stop to end its jobs and its copy. A dead one is soon given up."""

    def is_done() -> bool:
        return not ((state := read_state()) and state.has_work)

    def has_answered() -> bool:
        return not (state := read_state()) or not state.has_work or state.ending is not None

    if comes_true(has_answered, ANSWER_SECONDS, pause):
        comes_true(is_done, STOP_SECONDS - ANSWER_SECONDS, pause)
