"""Scripts on the head: their files, their processes and their spooled output."""

import asyncio
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from .processes import signal_group

_CHUNK_BYTES = 2**20
_STREAMS = ("stdout", "stderr")


class Jobs:
    """Callers choose the ids, so every request can be repeated after a lost reply."""

    def __init__(self, root: Path, env: Mapping[str, str]) -> None:
        self._root = root
        self._env = env
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self._returncodes: dict[str, int] = {}

    @property
    def running(self) -> list[str]:
        return list(self._running)

    @property
    def ended_count(self) -> int:
        return len(self._returncodes)

    def upload(self, job: str, name: str, offset: int, data: bytes) -> dict[str, Any]:
        path = self._file(job, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("r+b" if offset else "wb") as file:
            file.seek(offset)
            file.write(data)
        return {}

    def start(self, job: str, script: str, arguments: Sequence[bytes], cwd: bytes | None) -> dict[str, Any]:
        if job in self._running or job in self._returncodes:
            return {}
        path = self._file(job, script)
        if not path.is_file():
            raise ValueError(f"{script} was not uploaded")
        folder = self._folder(job)
        with (folder / "stdout").open("wb") as stdout, (folder / "stderr").open("wb") as stderr:
            self._running[job] = subprocess.Popen(
                [sys.executable, "-u", path, *arguments],
                cwd=cwd or folder / "files",
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        return {}

    async def read(self, job: str, offsets: Mapping[str, int], wait: float) -> dict[str, Any]:
        """Output from the offsets on, waiting for some. `returncode` comes once all of it has been read."""
        self._require_started(job)
        deadline = time.monotonic() + wait
        while True:
            self.reap()
            returncode = self._returncodes.get(job)
            chunks = {stream: self._chunk(job, stream, offsets[stream]) for stream in _STREAMS}
            if any(chunks.values()):
                return {**chunks, "returncode": None}
            if returncode is not None or time.monotonic() > deadline:
                return {**chunks, "returncode": returncode}
            await asyncio.sleep(0.02)

    def signal(self, job: str, name: str) -> dict[str, Any]:
        """By name, since the numbers differ between systems."""
        self._require_started(job)
        if process := self._running.get(job):
            signal_group(process.pid, signal.Signals[name])
        return {}

    def reap(self) -> None:
        for job, process in list(self._running.items()):
            if (returncode := process.poll()) is not None:
                signal_group(process.pid, signal.SIGKILL)  # Its children would hold the GPU unseen.
                self._returncodes[job] = returncode
                del self._running[job]

    def kill_all(self) -> None:
        for process in self._running.values():
            signal_group(process.pid, signal.SIGKILL)

    def _require_started(self, job: str) -> None:
        if job not in self._running and job not in self._returncodes:
            raise ValueError(f"this scheduler has not run job {job}; the cluster may have restarted")

    def _chunk(self, job: str, stream: str, offset: int) -> bytes:
        with (self._folder(job) / stream).open("rb") as file:
            return os.pread(file.fileno(), _CHUNK_BYTES, offset)

    def _folder(self, job: str) -> Path:
        if not re.fullmatch(r"[a-z0-9-]{1,64}", job):
            raise ValueError(f"{job!r} is not a job id")
        return self._root / job

    def _file(self, job: str, name: str) -> Path:
        relative = PurePosixPath(name)
        if relative.is_absolute() or ".." in relative.parts:
            raise ValueError(f"{name!r} lies outside the job's folder")
        return self._folder(job) / "files" / relative
