"""The backend of the slurm target."""

import json
import re
import shlex
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from daskup.backends.base import Backend, Launch
from daskup.backends.file_store import FileStore
from daskup.backends.logs import Logs, StoredLogs
from daskup.backends.ports import accepts
from daskup.backends.slurm import layout
from daskup.backends.slurm.login import Login
from daskup.backends.slurm.request import JobRequest
from daskup.backends.slurm.store import SiteLogs, SiteStore
from daskup.backends.slurm.tunnel import tunnel
from daskup.errors import ClusterError
from daskup.lifecycle import ClusterState
from daskup.node.state import NodeState, StopReason

if TYPE_CHECKING:
    from daskup.backends.slurm.batch import Batch

_NEVER_STARTS = re.compile(
    r"PartitionTimeLimit|BadConstraints|DependencyNeverSatisfied|Invalid(Account|QOS)|.*Max.*PerJob.*"
)
# Slurm's estimate for a job behind one with no time limit.
_NO_ESTIMATE_SECONDS = 300 * 86400


class SlurmBackend(Backend):
    poll_seconds = 0.25
    has_own_store = False

    @cached_property
    def batch(self) -> "Batch":
        from daskup.backends.slurm.batch import Batch

        host, folder = self._locator.get("host") or None, self._locator["folder"]
        # A record made on a laptop also works on the cluster itself.
        if host and shutil.which("scontrol") and Path(folder).is_dir():
            with suppress(ClusterError):
                here = Batch(Login(None), folder)
                if here.files(layout.SITE).get(layout.SITE) == here.site_name():
                    return here
        return Batch(Login(host), folder)

    def start(self, launch: Launch) -> Mapping[str, str]:
        request = JobRequest.model_validate_json(launch.details["request"])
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
        return StoredLogs(SiteLogs(self.batch))

    def files(self) -> FileStore:
        return SiteStore(self.batch.login, f"{self.batch.folder}/{layout.JOBS}")

    def release_files(self, is_empty: bool) -> str:
        login, folder = self.batch.login, self.batch.folder
        login.call("remove_folder" if is_empty else "remove_all_but_jobs", folder)
        if is_empty:
            return ""
        place, removal = f"{folder}/{layout.JOBS}", shlex.join(["rm", "-r", folder])
        if login.host:
            place, removal = f"{login.host}:{place}", shlex.join(["ssh", login.host, removal])
        return f"They are in {place}, and count only against your disk quota. To remove them: {removal}"

    def state(self) -> ClusterState:
        seen = self.batch.look_for_certain()
        damage = "its Slurm job has lost a node" if self.batch.has_lost_a_node(seen.job) else None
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
        reason = (
            job.state.lower()
            if job.state != "PENDING"
            else "Slurm's next round"
            if job.reason == "None"
            else job.reason
        )
        if _NEVER_STARTS.fullmatch(reason):
            reason += ", which waiting will not cure"
        elif job.starts_at and 0 < job.starts_at - time.time() < _NO_ESTIMATE_SECONDS:
            start = datetime.fromtimestamp(job.starts_at).astimezone()
            reason += f", and Slurm expects it to start at {start:%F %R %Z}"
        return (
            f"job {job.id} waits for {reason}" if " " not in job.reason else f"job {job.id} waits: {reason}"
        )

    def stop(self, reason: StopReason | None = None) -> None:
        self.batch.stop(reason)

    def describe_remains(self) -> str:
        host = self.batch.login.host
        return f"Its job holds no nodes. Logs: {f'{host}:' if host else ''}{self.batch.current}"
