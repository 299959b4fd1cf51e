"""The backend of the local target."""

import json
import os
import shlex
import shutil
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from daskup.backends.base import Backend, Launch
from daskup.backends.file_store import DiskStore, FileStore
from daskup.backends.local.head import change_head, head_state, is_running, start_head, stop_head
from daskup.backends.logs import Logs, StoredLogs
from daskup.errors import ClusterError
from daskup.lifecycle import ClusterState
from daskup.node.files.content_store import CONTENTS_FOLDER
from daskup.node.folder import NodeFolder, write_private
from daskup.node.spec import PlanError
from daskup.node.state import NodeState, StopReason
from daskup.plan.node import dashboard_port_in


class LocalBackend(Backend):
    """The folder may be out of reach: another user's, or on the far side of a forwarded port."""

    poll_seconds = 0.1
    has_own_store = False

    def __init__(self, locator: Mapping[str, Any], address: str | None = None) -> None:
        super().__init__(locator, address)
        self._folder = NodeFolder(Path(locator.get("folder", "/nonexistent")))
        self._had_folder = os.access(self._folder.path, os.F_OK)

    def start(self, launch: Launch) -> Mapping[str, str]:
        start_head(self._folder, launch.details["python"], launch.plans["head"], launch.details["tls"])
        return {}

    def update(self, launch: Launch) -> None:
        change_head(self._folder, launch.plans["head"])

    @property
    def shares_files(self) -> bool:
        return self.head_state() is not None

    def connect(self) -> AbstractContextManager[str]:
        try:  # The port may have moved since the record was saved.
            return nullcontext(self._folder.read_plan().address)
        except (OSError, PlanError):
            return nullcontext(self._address or "")

    def direct_dashboard(self) -> str | None:
        try:
            return f"http://127.0.0.1:{dashboard_port_in(self._folder.read_plan())}"
        except (OSError, PlanError):
            return None

    def logs(self) -> Logs:
        self._require_folder()
        return StoredLogs(_LogFiles(self._folder.logs))

    def files(self) -> FileStore:
        if not self._had_folder:
            self._require_folder()
        return DiskStore(self._folder.jobs)

    def release_files(self, is_empty: bool) -> str:
        path = self._folder.path
        with suppress(FileNotFoundError):
            for each in [path] if is_empty else set(path.iterdir()) - {self._folder.jobs}:
                shutil.rmtree(each) if each.is_dir() and not each.is_symlink() else each.unlink()
        if is_empty:
            return ""
        DiskStore(self._folder.jobs).remove(f"{CONTENTS_FOLDER}/")
        return (
            f"They are in {self._folder.jobs}, where nothing bills. "
            f"To remove them: rm -r {shlex.quote(str(path))}"
        )

    def state(self) -> ClusterState:
        if self._had_folder and not os.access(self._folder.path, os.F_OK):
            return ClusterState(
                NodeState(0, 0, "", ending=StopReason("requested", "its stack was destroyed"))
            )
        try:
            return ClusterState(head_state(self._folder))
        except OSError as error:
            raise ClusterError(f"Cannot read {self._folder.path}: {error.strerror}.") from None

    def stop(self, reason: StopReason | None = None) -> None:
        if reason is None:
            stop_head(self._folder)
            return
        self._require_folder()
        was_running = is_running(self._folder)
        with suppress(OSError):  # A full disk must not keep it running.
            write_private(self._folder.stop_reason, json.dumps(asdict(reason)))
        stop_head(self._folder)
        if was_running and (state := self._folder.read_state()):
            with suppress(OSError):
                self._folder.write_state(replace(state, ready=False, ending=reason, ended_at=time.time()))

    def describe_remains(self) -> str:
        return f"Nothing bills on the local target. Logs: {self._folder.logs}"

    def _require_folder(self) -> None:
        if not os.access(self._folder.plan, os.R_OK):
            raise ClusterError(
                f"Cannot read the cluster's folder {self._folder.path}. It was destroyed, or it belongs to "
                "another user or machine."
            )


class _LogFiles:
    def __init__(self, folder: Path) -> None:
        self._store = DiskStore(folder)

    def sizes(self) -> dict[str, int]:
        """Further nodes have a folder each among the head's logs."""
        logs = {name: size for name, size in self._store.sizes().items() if name.endswith(".log")}
        return {name if "/" in name else f"head/{name}": size for name, size in logs.items()}

    def read(self, name: str, offset: int, length: int) -> bytes:
        return self._store.read(name.removeprefix("head/"), offset, length)
