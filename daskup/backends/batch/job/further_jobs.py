"""The jobs of one node each that the head submits to grow."""

import json
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from daskup.backends.batch import layout
from daskup.backends.batch.system import BatchSystem, QueuedJob, number_of
from daskup.errors import ClusterError
from daskup.node.state import Size

# Controllers are shared, so the longer a wait lasts, the less often the queue is read.
_LOOK_SECONDS = (4, 60)


def further_node(machine: str, job: str) -> str:
    return f"{machine}-{number_of(job)}"


class FurtherJobs:
    def __init__(self, system: BatchSystem, run: Path) -> None:
        self._system, self._run = system, run
        self._name = layout.further_name(run.parents[1].name)
        self._submitted: list[str] = []
        self._cancelled: set[str] = set()
        self._submitted_at = self._looked_at = -math.inf
        self._obstacle = ""

    def resize(self, size: Size) -> bool:
        kept, released = (
            {int(node.rpartition("-")[2]) for node in nodes} for nodes in (size.kept, size.released)
        )
        with _as_os_error():
            live = self._live()
            unproven = [job for job in live if number_of(job.id) not in kept | released]
            unproven.sort(key=lambda job: (job.is_waiting, number_of(job.id)))
            missing = max(0, size.nodes - len(kept))
            self._cancel([job for job in live if number_of(job.id) in released] + unproven[missing:])
            for _ in range(missing - len(unproven)):
                os.environ.pop("TMPDIR", None)  # A site may remove it with this job, or lack it elsewhere.
                command = json.loads((self._run / layout.FURTHER_COMMAND).read_bytes())
                self._submitted.append(self._system.submit(command))
                self._submitted_at, self._obstacle = time.monotonic(), ""
        return True

    def look_after(self, size: Size) -> str:
        least, most = _LOOK_SECONDS
        now = time.monotonic()
        if self._submitted and now - self._looked_at > min(most, least + (now - self._submitted_at) / 10):
            self._looked_at = now
            with _as_os_error():
                self._obstacle = self._find_obstacle(self._live())
        return self._obstacle

    def cancel_all(self) -> None:
        if self._submitted:
            with _as_os_error():
                self._cancel(self._live())

    def _find_obstacle(self, live: list[QueuedJob]) -> str:
        if waiting := next((job for job in live if job.is_waiting), None):
            return f"{self._system.name}'s {self._system.describe_wait(waiting)}."
        last = self._submitted[-1]
        if last in self._cancelled or last in {job.id for job in live}:
            return ""
        for name in (layout.further_failure(last), layout.further_output(str(number_of(last)))):
            with suppress(OSError):
                if said := (self._run / name).read_text(errors="replace").strip():
                    return f"{self._system.name}'s job {last} ended: {said.splitlines()[-1][-400:]}"
        return f"{self._system.name}'s job {last} ended."

    def _live(self) -> list[QueuedJob]:
        return [
            job for job in self._system.jobs(self._name) if not (job.has_ended or job.id in self._cancelled)
        ]

    def _cancel(self, jobs: list[QueuedJob]) -> None:
        if ids := [job.id for job in jobs]:
            try:
                self._system.cancel(ids)
            except ClusterError:  # One that has retired may have ended by itself just now.
                if {job.id for job in self._live()} & set(ids):
                    raise
            self._cancelled.update(ids)


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except ClusterError as error:
        raise OSError(str(error)) from None
