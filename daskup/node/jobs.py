"""Scripts on the head: their processes and their spooled output."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from .folder import write_private
from .job_folder import (
    INTERNAL,
    NOTEBOOK,
    SCRIPT,
    STREAMS,
    JobFolder,
    JobRecord,
    inside,
    is_job_id,
    matching_files,
)
from .processes import signal_group
from .standby import Standby, suits

CHUNK_BYTES = 2**20
Reply = dict[str, Any]


class Importers(Protocol):
    """The processes that must be able to import a job's modules."""

    async def add(self, job: str, archive: bytes, script: str) -> None: ...

    def remove(self, job: str) -> None: ...


@dataclass
class _Running:
    process: subprocess.Popen[bytes]
    record: JobRecord
    cells: int = 0


class Jobs:
    """Callers choose the ids, so every request can be repeated after a lost reply."""

    def __init__(self, root: Path, env: Mapping[str, str], importers: Importers, engine: str | None) -> None:
        # Counts what began or ended, for the idle clock.
        self.activity = 0
        self._root = root
        self._env = env
        self._importers = importers
        self._starting: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._running: dict[str, _Running] = {}
        self._ended: dict[str, JobRecord] = {}
        self._is_closing = False
        # With an engine, a warm process stands by whenever no script is at work.
        self._engine = engine
        self._standby: Standby | None = None

    @property
    def is_warming(self) -> bool:
        return bool(self._standby and self._standby.is_warming)

    def keep_standby(self) -> None:
        """One that has ended is not replaced before the next script, so a broken one costs nothing."""
        if self._engine and not (self._standby or self.are_busy or self._is_closing):
            self._standby = Standby(self._engine, self._env)

    @property
    def running(self) -> list[str]:
        return list(self._running)

    @property
    def are_busy(self) -> bool:
        """A notebook that waits for its next cell must not keep the cluster up."""
        return any(
            each.record.kind != NOTEBOOK or self._folder(job).cell.exists()
            for job, each in self._running.items()
        )

    def upload(self, job: str, name: str, offset: int, data: bytes) -> Reply:
        path = inside(self._folder(job).files, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("r+b" if offset else "wb") as file:
            file.seek(offset)
            file.write(data)
        self.activity += 1
        return {}

    async def start(
        self, job: str, script: str, arguments: Sequence[bytes], cwd: bytes | None, kind: str = SCRIPT
    ) -> Reply:
        folder = self._folder(job)
        async with self._starting[job]:
            if job in self._running or job in self._ended:
                return {}
            path, env = inside(folder.files, script), dict(self._env)
            if folder.archive.exists():
                archive = await asyncio.to_thread(folder.unpack)
                await self._importers.add(job, archive, script)
                env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder.files), env.get("PYTHONPATH")]))
            try:
                if not path.is_file():
                    raise ValueError(f"{script} was not uploaded")
                await asyncio.to_thread(folder.note_what_was_sent)
                shown = [each.decode(errors="replace") for each in arguments]
                # A login node has folders that the compute nodes lack.
                shared = os.fsdecode(cwd) if cwd and os.access(cwd, os.X_OK) else None
                record = JobRecord(job, kind, script, shown, shared, time.time())
                if kind != INTERNAL:
                    folder.write_record(record)
                # Nobody can tell what a notebook's cells will need.
                may_be_warm = self._standby and kind == SCRIPT
                is_suitable = may_be_warm and await asyncio.to_thread(suits, folder.files, path)
                command: list[Path | bytes] = [path, *arguments]
                warm = self._take_standby(folder, record, command) if is_suitable else None
                self._running[job] = _Running(warm or _launch(folder, record, command, env), record)
            except BaseException:
                self._importers.remove(job)
                raise
        return {}

    def _take_standby(
        self, folder: JobFolder, record: JobRecord, command: Sequence[Path | bytes]
    ) -> subprocess.Popen[bytes] | None:
        standby = self._standby
        if standby is None or standby.is_warming:
            return None
        self._standby = None
        if not standby.is_ready:
            return None
        for stream in STREAMS:
            (folder.path / stream).touch()
        modules = str(folder.files) if folder.archive.exists() else None
        cwd = record.cwd or str(folder.files)
        return standby.become(command, folder.path, cwd, modules)

    def send_cell(self, job: str, number: int, source: str) -> Reply:
        running, folder = self._running.get(job), self._folder(job)
        if running is None or running.process.stdin is None:
            return {"alive": False}
        if number > running.cells:
            write_private(folder.cell, source)
            with suppress(BrokenPipeError):  # The next `read` says how it ended.
                running.process.stdin.write(b"%d\n" % number)
            running.cells = number
            self.activity += 1
        return {"alive": True}

    async def read(self, job: str, offsets: Mapping[str, int], wait: float) -> Reply:
        """Output from the offsets on, waiting for some. `ended` comes once all of it has been read."""
        folder = self._folder(job)
        deadline = time.monotonic() + wait
        while True:
            self.reap()
            record, ended = self._record(job), job not in self._running
            has_cell = folder.cell.exists()
            chunks = dict.fromkeys(STREAMS, b"")
            with suppress(FileNotFoundError):
                chunks = {stream: _chunk(folder.path / stream, offsets[stream]) for stream in STREAMS}
            if any(chunks.values()) or (not ended and time.monotonic() > deadline):
                return {**chunks, "ended": False, "returncode": None, "has_cell": has_cell}
            if ended:
                self._collect(record)
                return {**chunks, "ended": True, "returncode": record.returncode, "has_cell": False}
            await asyncio.sleep(0.02)

    async def signal(self, job: str, name: str) -> Reply:
        """By name, since the numbers differ between systems."""
        async with self._starting[job]:  # Or a job that is still starting would get away.
            self._record(job)
        if running := self._running.get(job):
            if running.record.kind != NOTEBOOK or name == "SIGKILL":
                running.record = replace(running.record, cancelled=True)
            signal_group(running.process.pid, signal.Signals[name])
        return {}

    async def list_jobs(self, containing: str, limit: int) -> Reply:
        """The newest, and all that run. Those of an earlier scheduler are included."""
        self.reap()
        running = self.running

        def read() -> list[Reply]:
            names = [each.name for each in self._root.glob("*") if is_job_id(each.name)]
            found: list[Reply] = []
            for name in sorted((each for each in names if containing in each), reverse=True):
                if (len(found) < limit or name in running) and (record := self._folder(name).read_record()):
                    found.append(asdict(record))
            return found

        return {"jobs": await asyncio.to_thread(read), "running": running}

    async def list_files(self, job: str, patterns: Sequence[str]) -> Reply:
        folder, is_own = self._working_folder(job), not self._record(job).cwd

        def look() -> Reply:
            matches = {pattern: matching_files(folder, pattern) for pattern in patterns}
            return {"matches": matches, "unchanged": self._folder(job).unchanged() if is_own else []}

        return await asyncio.to_thread(look)

    async def read_file(self, job: str, name: str, offset: int) -> Reply:
        self.activity += 1
        return {"data": await asyncio.to_thread(_chunk, inside(self._working_folder(job), name), offset)}

    def reap(self) -> None:
        for job, running in list(self._running.items()):
            if self._is_closing or (returncode := running.process.poll()) is None:
                continue
            signal_group(running.process.pid, signal.SIGKILL)  # Its children would hold the GPU unseen.
            if running.process.stdin:
                running.process.stdin.close()
            del self._running[job]
            self.activity += 1
            self._importers.remove(job)
            self._store(replace(running.record, ended_at=time.time(), returncode=returncode))

    def kill_all(self) -> None:
        """They get no status: whoever follows one is to hear why the cluster stopped."""
        self._is_closing = True
        if self._standby:
            self._standby.process.kill()
        for running in self._running.values():
            signal_group(running.process.pid, signal.SIGKILL)

    def _store(self, record: JobRecord) -> None:
        self._ended[record.id] = record
        if record.kind != INTERNAL:
            with suppress(OSError):  # On a full disk, whoever follows the job still gets its status.
                self._folder(record.id).write_record(record)

    def _collect(self, record: JobRecord) -> None:
        if record.kind == INTERNAL:
            shutil.rmtree(self._folder(record.id).path, ignore_errors=True)
        elif not record.collected:
            self._store(replace(record, collected=True))

    def _record(self, job: str) -> JobRecord:
        running = self._running.get(job)
        record = running.record if running else self._ended.get(job) or self._folder(job).read_record()
        if record is None:
            raise ValueError(f"this scheduler has not run job {job}; the cluster may have restarted")
        return record

    def _working_folder(self, job: str) -> Path:
        return Path(self._record(job).cwd or self._folder(job).files)

    def _folder(self, job: str) -> JobFolder:
        return JobFolder(self._root, job)


def _launch(
    folder: JobFolder, record: JobRecord, command: Sequence[Path | bytes], env: Mapping[str, str]
) -> subprocess.Popen[bytes]:
    with (folder.path / "stdout").open("wb") as stdout, (folder.path / "stderr").open("wb") as stderr:
        return subprocess.Popen(
            [sys.executable, "-u", *command],
            cwd=record.cwd or folder.files,
            env=env,
            bufsize=0,
            stdin=subprocess.PIPE if record.kind == NOTEBOOK else subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )


def _chunk(path: Path, offset: int) -> bytes:
    with path.open("rb") as file:
        return os.pread(file.fileno(), CHUNK_BYTES, offset)
