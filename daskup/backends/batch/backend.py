"""The backend of a batch system's target."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from daskup.backends.base import Backend, Launch
from daskup.backends.batch import layout
from daskup.backends.batch.logs import RunLogs
from daskup.backends.batch.request import JobRequest
from daskup.backends.batch.system import BatchSystem
from daskup.backends.file_store import FileStore
from daskup.backends.logs import Logs, StoredLogs
from daskup.backends.ports import accepts
from daskup.backends.shell.login import Login
from daskup.backends.shell.store import SiteStore, release_folder
from daskup.backends.shell.tunnel import tunnel
from daskup.errors import ClusterError
from daskup.lifecycle import ClusterState
from daskup.node.state import NodeState, StopReason

if TYPE_CHECKING:
    from daskup.backends.batch.runs import Batch


class BatchBackend(Backend):
    system: ClassVar[type[BatchSystem]]
    request: ClassVar[type[JobRequest]]
    poll_seconds = 0.25
    has_own_store = False

    @cached_property
    def batch(self) -> "Batch":
        from daskup.backends.batch.runs import Batch

        host, folder = self._locator.get("host") or None, self._locator["folder"]
        # A record made on a laptop also works on the cluster itself.
        if host and shutil.which(self.system.submit_command[0]) and Path(folder).is_dir():
            with suppress(ClusterError):
                here = Batch(self.system(Login(None)), folder)
                if here.files(layout.SITE).get(layout.SITE) == here.system.site_name():
                    return here
        return Batch(self.system(Login(host)), folder)

    def start(self, launch: Launch) -> Mapping[str, str]:
        request = self.request.model_validate_json(launch.details["request"])
        return {"job": self.batch.start(request, launch.plans, launch.details["tls"])}

    def update(self, launch: Launch) -> None:
        self.batch.update(launch.plans)

    @property
    def shares_files(self) -> bool:
        return not self.batch.login.host

    @contextmanager
    def connect(self) -> Iterator[str]:
        """It needs no controller."""
        files = self.batch.files(layout.HEAD, layout.SCHEDULER_FILE)
        if layout.SCHEDULER_FILE not in files:
            waiting = self.queue_reason()
            raise ClusterError(
                f"The cluster is queued: {waiting}." if waiting else "Its scheduler has not started."
            )
        head = json.loads(files[layout.HEAD])
        # By its name first, since the login node may not be on the workers' network.
        name, port = head["hostname"], head["scheduler_port"]
        if self.batch.login.host:
            with tunnel(self.batch.login, [name, head["host"]], port) as near:
                yield f"tls://127.0.0.1:{near}"
        else:
            yield f"tls://{name if accepts(name, port, timeout=5) else head['host']}:{port}"

    def logs(self) -> Logs:
        return StoredLogs(RunLogs(self.batch))

    def files(self) -> FileStore:
        return SiteStore(self.batch.login, f"{self.batch.folder}/{layout.JOBS}")

    def release_files(self, is_empty: bool) -> str:
        return release_folder(self.batch.login, self.batch.folder, is_empty)

    def state(self) -> ClusterState:
        seen = self.batch.look_for_certain()
        damage = (
            f"its {self.system.name} job has lost a node" if self.batch.has_lost_a_node(seen.job) else None
        )
        return ClusterState(seen.state, damage=damage)

    def head_state(self) -> NodeState | None:
        """The files on the shared disk tell it even while the controller does not answer."""
        try:
            return self.batch.look().state
        except ClusterError:
            return None

    def queue_reason(self) -> str | None:
        seen = self.batch.look()
        if seen.doubt and not seen.state.pid:
            raise seen.doubt
        if not (job := seen.job) or not job.is_waiting:
            return None
        return self.batch.system.describe_wait(job)

    def stop(self, reason: StopReason | None = None) -> None:
        self.batch.stop(reason)

    def describe_remains(self) -> str:
        host = self.batch.login.host
        return f"Its job holds no nodes. Logs: {f'{host}:' if host else ''}{self.batch.current}"
