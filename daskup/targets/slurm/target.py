"""Reaches a cluster on Slurm from its connection record."""

import json
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from daskup.errors import ClusterError
from daskup.node.job_folder import RECORD_FILE, STREAMS
from daskup.node.state import Ending, NodeState
from daskup.record import Connection
from daskup.targets.billing import Billing
from daskup.targets.logs import Logs, ShelvedLogs
from daskup.targets.ports import accepts
from daskup.targets.shelf import Shelf
from daskup.targets.slurm import layout
from daskup.targets.slurm.login import Login
from daskup.targets.slurm.tunnel import tunnel

if TYPE_CHECKING:
    from daskup.targets.slurm.batch import Batch

_NEVER_STARTS = re.compile(
    r"PartitionTimeLimit|BadConstraints|DependencyNeverSatisfied|Invalid(Account|QOS)|.*Max.*PerJob.*"
)
# Slurm's estimate for a job behind one with no time limit.
_NO_ESTIMATE_SECONDS = 300 * 86400


class SlurmTarget:
    poll_seconds = 0.25
    billing = Billing()

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._folder: str = connection.locator["folder"]

    @cached_property
    def batch(self) -> "Batch":
        from daskup.targets.slurm.batch import Batch

        host = self._connection.locator.get("host")
        here = Batch(Login(None), self._folder)
        # A record made on a laptop also works on the cluster itself.
        if host and shutil.which("scontrol") and Path(self._folder).is_dir():
            with suppress(ClusterError):
                if here.files(layout.SITE).get(layout.SITE) == here.site_name():
                    return here
        return Batch(Login(host), self._folder) if host else here

    @property
    def shares_files(self) -> bool:
        return not self.batch.login.host

    @contextmanager
    def open(self) -> Iterator[str]:
        """It needs no controller."""
        if not self._connection.expected.workers:
            raise ClusterError(f"Stack {self._connection.stack} runs no scheduler, as daskup:workers is 0.")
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

    def direct_dashboard(self) -> str | None:
        return None

    def logs(self) -> Logs:
        names = {rf"{layout.OUTPUT}": "head/slurm.log", r"nodes/([^/]+)/logs/(.+)": r"\1/\2"}
        return ShelvedLogs(
            _SiteShelf(self.batch, self.batch.current, [layout.OUTPUT, "nodes/*/logs/*.log"], names)
        )

    def kept_jobs(self) -> Shelf:
        patterns = [f"*/{name}" for name in (RECORD_FILE, *STREAMS)]
        return _SiteShelf(self.batch, f"{self._folder}/{layout.JOBS}", patterns, {})

    def head_state(self) -> NodeState | None:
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

    def start_phase(self) -> str:
        return "waiting for the scheduler"

    def start_obstacles(self) -> str:
        return ""

    def stop(self, ending: Ending) -> None:
        self.batch.stop(ending)

    def describe_remains(self) -> str:
        host = self.batch.login.host
        return f"Its job holds no nodes. Logs: {f'{host}:' if host else ''}{self.batch.current}"


class _SiteShelf:
    """`renames` turns a file's path into its name, by a regular expression and its replacement."""

    def __init__(self, batch: "Batch", folder: str, patterns: list[str], renames: dict[str, str]) -> None:
        self._batch, self._folder, self._patterns, self._renames = batch, folder, patterns, renames
        self._paths: dict[str, str] = {}

    def sizes(self) -> dict[str, int]:
        sizes = {}
        for path, size in self._batch.files(*self._patterns, folder=self._folder, what="sizes").items():
            matches = ((re.fullmatch(pattern, path), new) for pattern, new in self._renames.items())
            name = next((match.expand(new) for match, new in matches if match), path)
            sizes[name], self._paths[name] = int(size or 0), path
        return sizes

    def read(self, name: str, offset: int, length: int) -> bytes:
        return self._batch.login.call("read", f"{self._folder}/{self._paths[name]}", str(offset), str(length))
