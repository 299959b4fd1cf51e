"""The loop that connects an agent to its target, where the two share no folder.

The agent knows only its own folder. On `local` the backend uses that folder directly.
This module and its imports also run on a machine's own Python, which may be 3.10 with no packages.
"""

import json
import logging
import math
import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..folder import NodeFolder, write_private
from ..spec import NodePlan
from ..state import NodeState, StopReason
from .resizing import FOLLOW_SECONDS, Resizer, SizeFollower

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05
_REPEAT_SECONDS = 1
_LAST_STEP_SECONDS = 10
# For each step, the seconds before each of its turns.
Pauses = Mapping[Callable[[], None], float]


class NodeHost(ABC):
    """A target, as one of its nodes sees it. A method raises OSError if it is out of reach or gone.

    Different methods may be called at the same time.
    """

    # The pauses between two fetches.
    plan_seconds: float = 1
    stop_reason_seconds: float = 1

    @abstractmethod
    def fetch_plan(self) -> NodePlan:
        """Return the present plan, with its placeholders filled in. It does not wait for a new one."""

    def fetch_stop_reason(self) -> StopReason | None:
        """Return why the cluster is to stop, if someone has asked. It does not wait."""
        return None

    @abstractmethod
    def publish(self, state: NodeState) -> None:
        """Show the state to the target, and wait until it is there. An unchanged one comes every second."""

    @abstractmethod
    def release(self, scope: str) -> None:
        """Give back this NODE or the whole CLUSTER, once the agent has ended. It need not wait for them."""


def run_node(
    folder: NodeFolder, host: NodeHost, run_agent: Callable[[], int], resizer: Resizer | None = None
) -> int:
    """Serve the agent until `run_agent` returns its exit status. Only the first plan's failure is raised."""
    link = _Link(folder, host)
    link.fetch_plan()
    attempt(link.fetch_stop_reason)
    pauses: Pauses = {
        link.fetch_plan: host.plan_seconds,
        link.fetch_stop_reason: host.stop_reason_seconds,
        link.publish_when_due: _POLL_SECONDS,
        **({SizeFollower(folder, resizer).step: FOLLOW_SECONDS} if resizer else {}),
    }
    try:
        with repeating(pauses):
            return run_agent()
    finally:
        attempt(link.publish)
        attempt(link.release)


@contextmanager
def repeating(pauses: Pauses) -> Iterator[None]:
    """Each step has a thread, so that one that hangs holds up neither the others nor the agent."""
    has_ended = threading.Event()

    def repeat(step: Callable[[], None], seconds: float) -> None:
        last_error = ""
        while not has_ended.wait(seconds):
            last_error = attempt(step, last_error)

    threads = [threading.Thread(target=repeat, args=each, daemon=True) for each in pauses.items()]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        has_ended.set()
        deadline = time.monotonic() + _LAST_STEP_SECONDS
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))


def attempt(step: Callable[[], None], last_error: str = "") -> str:
    """Log the step's error unless it is the last one again. Returns the last one."""
    try:
        step()
    except (KeyError, OSError, TypeError, ValueError) as error:
        if str(error) != last_error:
            log.error("An exchange with the target failed: %s", error)
        return str(error)
    return last_error


class _Link:
    def __init__(self, folder: NodeFolder, host: NodeHost) -> None:
        self._folder, self._host = folder, host
        self._plan: NodePlan | None = None
        self._published: NodeState | None = None
        self._published_at = -math.inf

    def fetch_plan(self) -> None:
        """The agent takes any write of the plan as a sign that the cluster is wanted."""
        if (plan := self._host.fetch_plan()) != self._plan:
            self._hand_over(self._folder.plan, plan.to_dict())
            self._plan = plan

    def fetch_stop_reason(self) -> None:
        if not self._folder.stop_reason.exists() and (reason := self._host.fetch_stop_reason()):
            self._hand_over(self._folder.stop_reason, asdict(reason))

    def publish_when_due(self) -> None:
        if time.monotonic() - self._published_at > _REPEAT_SECONDS or (
            self._folder.read_state() != self._published
        ):
            self.publish()

    def publish(self) -> None:
        if state := self._folder.read_state():
            self._published, self._published_at = state, time.monotonic()
            self._host.publish(state)

    def release(self) -> None:
        if (state := self._folder.read_state()) and state.release:
            self._host.release(state.release)

    def _hand_over(self, path: Path, content: dict[str, Any]) -> None:
        """Root may serve an agent that runs as the folder's owner, who must be able to read the file."""
        new = path.with_suffix(".new")
        write_private(new, json.dumps(content, indent=2))
        if os.geteuid() == 0:
            with suppress(PermissionError):  # Root in a container may lack the right, and is then the agent.
                os.lchown(new, path.parent.stat().st_uid, -1)
        new.replace(path)
