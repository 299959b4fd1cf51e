"""Reaches a local cluster from its connection record."""

import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from daskup.node.folder import NodeFolder
from daskup.node.spec import PlanError
from daskup.node.state import Ending, NodeState
from daskup.record import Connection
from daskup.targets.local.head import head_state, is_running, stop_head


class LocalTarget:
    """The folder may be out of reach: another user's, or on the far side of a forwarded port."""

    poll_seconds = 0.1

    def __init__(self, connection: Connection) -> None:
        self._address = connection.address or ""
        self._folder = NodeFolder(Path(connection.locator.get("folder", "/nonexistent")))

    @property
    def shares_files(self) -> bool:
        return self.head_state() is not None

    def open(self) -> AbstractContextManager[str]:
        try:  # The port may have moved since the record was saved.
            return nullcontext(self._folder.read_plan().address)
        except (OSError, PlanError):
            return nullcontext(self._address)

    def head_state(self) -> NodeState | None:
        try:
            return head_state(self._folder)
        except OSError:
            return None

    def start_phase(self) -> str:
        return "waiting for the scheduler"

    def start_obstacles(self) -> str:
        return ""

    def stop(self, ending: Ending) -> None:
        was_running = is_running(self._folder)
        stop_head(self._folder)
        if was_running and (state := self._folder.read_state()):
            self._folder.write_state(replace(state, ready=False, ending=ending, ended_at=time.time()))

    def describe_remains(self) -> str:
        return f"Nothing bills on the local target. Logs: {self._folder.logs}"
