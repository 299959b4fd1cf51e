"""The loop that connects an agent to its target, where the two share no folder.

The agent knows only its own folder. On `local` the backend uses that folder directly. On AWS
ami/node/run-node.sh takes the same steps in bash, since only the machine itself has AWS's CLI.
"""

import json
import logging
import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict

from ..folder import NodeFolder, write_private
from ..spec import NodePlan
from ..state import NodeState, StopReason

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05
_FETCH_SECONDS = 1
_LAST_STEP_SECONDS = 10


class NodeHost(ABC):
    """A target, as one of its nodes sees it. A method raises OSError if it is out of reach or gone."""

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
        """Give back this NODE or the whole CLUSTER, once the agent has ended. It does not wait."""


def run_node(folder: NodeFolder, host: NodeHost, run_agent: Callable[[], int]) -> int:
    """Serve the agent until `run_agent` returns its exit status. Only the first plan's failure is raised."""
    link = _Link(folder, host)
    link.fetch()
    has_ended = threading.Event()
    # In a thread, so that a target that hangs does not hold up the agent's time limits.
    thread = threading.Thread(target=link.keep_up, args=[has_ended], daemon=True)
    thread.start()
    try:
        return run_agent()
    finally:
        has_ended.set()
        thread.join(_LAST_STEP_SECONDS)
        link.attempt(link.publish)
        link.attempt(link.release)


class _Link:
    def __init__(self, folder: NodeFolder, host: NodeHost) -> None:
        self._folder, self._host = folder, host
        self._plan: NodePlan | None = None
        self._published: NodeState | None = None
        self._last_error = ""

    def keep_up(self, has_ended: threading.Event) -> None:
        fetched_at = -math.inf
        while not has_ended.wait(_POLL_SECONDS):
            if time.monotonic() - fetched_at > _FETCH_SECONDS:
                self.attempt(self.fetch)
                fetched_at, self._published = time.monotonic(), None
            self.attempt(self.publish)

    def fetch(self) -> None:
        """The agent takes any write of the plan as a sign that the cluster is wanted."""
        if (plan := self._host.fetch_plan()) != self._plan:
            self._folder.write_plan(plan)
            self._plan = plan
        if reason := self._host.fetch_stop_reason():
            write_private(self._folder.stop_reason, json.dumps(asdict(reason)))

    def publish(self) -> None:
        if (state := self._folder.read_state()) and state != self._published:
            self._published = state
            self._host.publish(state)

    def release(self) -> None:
        if (state := self._folder.read_state()) and state.release:
            self._host.release(state.release)

    def attempt(self, step: Callable[[], None]) -> None:
        try:
            step()
        except (KeyError, OSError, TypeError, ValueError) as error:
            if str(error) != self._last_error:
                log.error("Cannot exchange the plan and the state with the target: %s", error)
            self._last_error = str(error)
