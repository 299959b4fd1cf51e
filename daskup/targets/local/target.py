"""Reaches a local cluster from its connection record."""

import json
import os
import time
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import asdict, replace
from pathlib import Path

from daskup.errors import ClusterError
from daskup.node.folder import NodeFolder, write_private
from daskup.node.job_folder import RECORD_FILE, STREAMS
from daskup.node.spec import PlanError
from daskup.node.state import Ending, NodeState
from daskup.plan.node import dashboard_port_in
from daskup.record import Connection
from daskup.targets.billing import Billing
from daskup.targets.local.head import head_state, is_running, stop_head
from daskup.targets.logs import Logs, ShelvedLogs
from daskup.targets.shelf import DiskShelf, Shelf


class LocalTarget:
    """The folder may be out of reach: another user's, or on the far side of a forwarded port."""

    poll_seconds = 0.1
    billing = Billing()

    def __init__(self, connection: Connection) -> None:
        self._address = connection.address or ""
        self._folder = NodeFolder(Path(connection.locator.get("folder", "/nonexistent")))
        self._had_folder = os.access(self._folder.path, os.F_OK)

    @property
    def shares_files(self) -> bool:
        return self.head_state() is not None

    def open(self) -> AbstractContextManager[str]:
        try:  # The port may have moved since the record was saved.
            return nullcontext(self._folder.read_plan().address)
        except (OSError, PlanError):
            return nullcontext(self._address)

    def direct_dashboard(self) -> str | None:
        try:
            return f"http://127.0.0.1:{dashboard_port_in(self._folder.read_plan())}"
        except (OSError, PlanError):
            return None

    def logs(self) -> Logs:
        self._require_folder()
        return ShelvedLogs(DiskShelf(self._folder.logs, "*.log", group="head"))

    def kept_jobs(self) -> Shelf:
        self._require_folder()
        return DiskShelf(self._folder.jobs, *(f"*/{name}" for name in (RECORD_FILE, *STREAMS)))

    def head_state(self) -> NodeState | None:
        if self._had_folder and not os.access(self._folder.path, os.F_OK):
            return NodeState(0, 0, "", ending=Ending("requested", "its stack was destroyed"))
        try:
            return head_state(self._folder)
        except OSError:
            return None

    def queue_reason(self) -> str | None:
        return None

    def start_phase(self) -> str:
        return "waiting for the scheduler"

    def start_obstacles(self) -> str:
        return ""

    def stop(self, ending: Ending) -> None:
        self._require_folder()
        was_running = is_running(self._folder)
        with suppress(OSError):  # A full disk must not keep it running.
            write_private(self._folder.stop_reason, json.dumps(asdict(ending)))
        stop_head(self._folder)
        if was_running and (state := self._folder.read_state()):
            with suppress(OSError):
                self._folder.write_state(replace(state, ready=False, ending=ending, ended_at=time.time()))

    def describe_remains(self) -> str:
        return f"Nothing bills on the local target. Logs: {self._folder.logs}"

    def _require_folder(self) -> None:
        if not os.access(self._folder.plan, os.R_OK):
            raise ClusterError(
                f"Cannot read the cluster's folder {self._folder.path}. It was destroyed, or it belongs to "
                "another user or machine."
            )
