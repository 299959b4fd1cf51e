"""One job's workers on one node, from their start until their files are on the head."""

import errno
import json
import logging
import os
import secrets
import shutil
import signal
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..files.folder_copy import PART_BYTES, FolderCopy
from ..files.job_folder import STREAMS
from ..folder import NodeFolder
from ..gpu.peaks import take_peak
from ..packages.package_folder import copy_from_head
from ..placeholders import fill_in
from ..processes import (
    JOB_VARIABLE,
    Child,
    describe_exit,
    kill_job_processes,
    prefer_for_oom_kill,
    signal_group,
)
from ..spec import JOB_ADDRESS, JOB_SCRATCH
from ..wire import HeadAccess, RefusedError
from .masking import Mask, MaskedPipes
from .options import JobEnvironment
from .output import OutputFile, cut_output, is_too_large

log = logging.getLogger(__name__)

_PLACE_VARIABLE = "DASKUP_WORKER_PLACE"
_POLL_SECONDS = 0.1
# Long enough to hear that the job has shut its scheduler down.
_RESTART_SECONDS = 2
_MOST_RESTARTS = 5


@dataclass(frozen=True)
class WorkerPlace:
    """What a job's workers know about their node."""

    node: str
    is_head: bool
    folder: str
    head: HeadAccess
    cluster: str

    @classmethod
    def of_this_process(cls) -> "WorkerPlace":
        fields = json.loads(os.environ[_PLACE_VARIABLE])
        return cls(**fields | {"head": HeadAccess(**fields["head"])})

    @property
    def pipes(self) -> Path:
        return Path(self.folder, "pipes")

    def folder_copy(self) -> FolderCopy:
        return FolderCopy(Path(self.folder), self.cluster, self.node, self.head)

    def packages(self, node_folder: NodeFolder, name: str) -> Path:
        """This node's folder of that set. It blocks while that is copied."""
        sets = node_folder.packages
        return sets / name if self.is_head else copy_from_head(sets, name, self.head)


@dataclass(frozen=True)
class WorkersLaunch:
    arguments: Sequence[str]
    env: Mapping[str, str]
    scratch: Path
    log: Path | None
    node_folder: NodeFolder
    own: JobEnvironment


class JobWorkers:
    def __init__(self, wanted: Mapping[str, Any], place: WorkerPlace, launch: WorkersLaunch) -> None:
        self._address, self._place, self._launch = wanted["address"], place, launch
        self._mark = f"{place.cluster}-{place.node}"
        self._pipes: MaskedPipes | None = None
        self._job: str | None = None
        self._has_scheduler: bool = wanted["has_scheduler"]
        self._is_ending = threading.Event()
        self._is_forgotten = False
        self._child: Child | None = None
        # A node that comes back under the same name begins its output anew.
        self._source = secrets.token_hex(8)
        self._output = {stream: OutputFile(Path(place.folder, stream)) for stream in STREAMS}
        # By stream, the offset of what comes next, and the bytes that the head has. They differ after a cut.
        self._forwarded = dict.fromkeys(STREAMS, (0, 0))
        threading.Thread(target=self._run, daemon=True).start()

    def obey(self, wanted: Mapping[str, Any] | None) -> None:
        """None means that the head knows this cluster no more."""
        if wanted:
            self._job, self._has_scheduler = wanted["job"], wanted["has_scheduler"]
        self._is_forgotten = wanted is None
        if wanted is None or wanted["is_ending"]:
            self._is_ending.set()

    def _run(self) -> None:
        node = self._place.node
        try:
            failure = self._supervise()
        except Exception as error:
            failure = f"its workers could not run on node {node}: {error}"
        loss = None
        try:
            self._kill()
            self._patiently(self._hand_in)
        except Exception as error:  # Whatever it is, the head waits to hear from this node.
            loss = f"the files of node {node} did not reach the head: {error}"
        peak = take_peak(self._launch.node_folder, self._job) if self._job else 0
        with suppress(RefusedError):
            self._patiently(
                lambda: self._call("leave_job", node=node, failure=failure, loss=loss, gpu_peak=peak)
            )
        if self._child:
            self._child.stop()
        shutil.rmtree(self._launch.scratch, ignore_errors=True)
        shutil.rmtree(self._place.folder, ignore_errors=True)

    def _supervise(self) -> str | None:
        """Returns why the workers cannot go on, or None once the job ends."""
        for folder in (Path(self._place.folder), self._launch.scratch):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for stream in STREAMS:  # An agent that was killed may have left them.
            Path(self._place.folder, stream).unlink(missing_ok=True)
        if secret_values := self._launch.own.secret_values:
            place = self._place
            self._pipes = MaskedPipes(Mask(secret_values), place.pipes, Path(place.folder), self._launch.log)
        # Workers that start ahead of a slow scheduler may give up on it, so they get a second start.
        is_early, child, restarts = not self._has_scheduler, self._start(), 0
        while not self._is_ending.wait(_POLL_SECONDS):
            with suppress(OSError):  # The head may be out of reach for now.
                self._forward_output(whole_lines=True)
            if (status := child.exit_status()) is None or not self._has_scheduler:
                continue
            if is_early and not self._job:
                kill_job_processes(self._mark)
                is_early, child = False, self._start()
                continue
            if not self._job or restarts == _MOST_RESTARTS:
                what = f"its workers' process on node {self._place.node} {describe_exit(status)}"
                return f"{what}\n{child.excerpt()}".strip()
            if not self._is_ending.wait(_RESTART_SECONDS) and self._has_scheduler:
                log.info("Starting the workers of job %s again", self._job)
                kill_job_processes(self._mark)
                child, restarts = self._start(), restarts + 1
        return None

    def _start(self) -> Child:
        launch = self._launch
        values = {JOB_ADDRESS: self._address, JOB_SCRATCH: str(launch.scratch)}
        packages = (
            self._place.packages(launch.node_folder, launch.own.packages) if launch.own.packages else None
        )
        env = {
            **launch.own.applied_to(launch.env, packages),
            JOB_VARIABLE: self._mark,
            _PLACE_VARIABLE: json.dumps(asdict(self._place)),
            "DASK_SCHEDULER_ADDRESS": self._address,
        }
        pipe = self._pipes.log_descriptor if self._pipes else None
        self._child = Child(
            fill_in(list(launch.arguments), values), env, launch.log, launch.scratch, pipe=pipe
        )
        prefer_for_oom_kill(self._child.pid)
        return self._child

    def _kill(self) -> None:
        kill_job_processes(self._mark)
        if self._child:
            signal_group(self._child.pid, signal.SIGKILL)
        if self._pipes:
            self._pipes.close()

    def _hand_in(self) -> None:
        if self._job and not self._place.is_head and Path(self._place.folder, "files").exists():
            self._forward_output(whole_lines=False)
            copy = self._place.folder_copy()
            copy.remove_stand_in()
            copy.push()

    def _forward_output(self, whole_lines: bool) -> None:
        for stream in STREAMS if self._job and not self._place.is_head else ():
            while not (whole_lines and self._is_ending.is_set()) and self._forward_part(stream, whole_lines):
                pass

    def _forward_part(self, stream: str, whole_lines: bool) -> bool:
        """Returns whether there was one."""
        if is_too_large(self._output.values()):
            cut_output(self._output.values(), self._mark)
        file, (offset, sent) = self._output[stream], self._forwarded[stream]
        data, following = file.read(offset, PART_BYTES)
        if whole_lines and len(data) < PART_BYTES and not file.is_gap(following):
            unfinished = len(data) - data.rfind(b"\n") - 1
            data, following = data[: len(data) - unfinished], following - unfinished
        if data:
            self._call("add_output", source=self._source, stream=stream, offset=sent, data=data)
            self._forwarded[stream] = following, sent + len(data)
        return bool(data)

    def _call(self, handler: str, **arguments: Any) -> dict[str, Any]:
        with self._place.head.connect() as head:
            return head.call(handler, cluster=self._place.cluster, **arguments)

    def _patiently(self, request: Callable[[], object]) -> None:
        """Tries for as long as the head still knows the job, unless this node's own disk is at fault."""
        while not self._is_forgotten:
            try:
                request()
                return
            except OSError as error:
                if error.filename or error.errno == errno.ENOSPC:
                    raise RefusedError(str(error)) from None
                log.info("Cannot reach the head: %s", error)
                time.sleep(1)
