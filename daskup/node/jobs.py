"""Scripts on the head: their processes and their spooled output."""

import asyncio
import io
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Protocol
from weakref import WeakValueDictionary

from . import job_limits
from .disk import is_full
from .folder import write_private
from .job_folder import (
    INTERNAL,
    NOTEBOOK,
    SCRIPT,
    STREAMS,
    JobFolder,
    JobRecord,
    inside,
    job_folders,
)
from .processes import signal_group
from .standby import Standby, suits

CHUNK_BYTES = 2**20
_MOST_UNSTORED = 1000
_PRUNE_AFTER_BYTES = 10**8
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
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._running: dict[str, _Running] = {}
        # The ended jobs that have no record on disk.
        self._unstored: dict[str, JobRecord] = {}
        self._bytes_since_pruning = _PRUNE_AFTER_BYTES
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

    def note_activity(self) -> None:
        self.activity += 1

    async def start(
        self, job: str, script: str | bytes, arguments: Sequence[bytes], cwd: bytes | None, kind: str = SCRIPT
    ) -> Reply:
        folder, script = self._folder(job), os.fsdecode(script)
        async with self._lock(job):
            if job in self._running or job in self._unstored or folder.read_record():
                return {}
            path, env = inside(folder.files, script), dict(self._env)
            if has_modules := await asyncio.to_thread(folder.unpack):
                archive = await asyncio.to_thread(_modules_of, folder.files)
                await self._importers.add(job, archive, script)
                env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder.files), env.get("PYTHONPATH")]))
            try:
                if not path.is_file():
                    raise ValueError(f"{script} was not uploaded")
                shown = [each.decode(errors="replace") for each in arguments]
                # A login node has folders that the compute nodes lack.
                shared = os.fsdecode(cwd) if cwd and os.access(cwd, os.X_OK) else None
                name = os.fsencode(script).decode(errors="replace")
                record = JobRecord(job, kind, name, shown, shared, time.time())
                if kind != INTERNAL:
                    folder.write_record(record)
                # Nobody can tell what a notebook's cells will need.
                may_be_warm = self._standby and kind == SCRIPT
                is_suitable = may_be_warm and await asyncio.to_thread(suits, folder.files, path)
                command: list[Path | bytes] = [path, *arguments]
                warm = self._take_standby(folder, record, command, has_modules) if is_suitable else None
                self._running[job] = _Running(warm or _launch(folder, record, command, env), record)
            except BaseException:
                self._importers.remove(job)
                shutil.rmtree(folder.path, ignore_errors=True)
                raise
        return {}

    def _take_standby(
        self, folder: JobFolder, record: JobRecord, command: Sequence[Path | bytes], has_modules: bool
    ) -> subprocess.Popen[bytes] | None:
        standby = self._standby
        if standby is None or standby.is_warming:
            return None
        self._standby = None
        if not standby.is_ready:
            return None
        for stream in STREAMS:
            (folder.path / stream).touch()
        modules = str(folder.files) if has_modules else None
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
                ending = {"returncode": record.returncode, "note": record.note}
                return {**chunks, "ended": True, "has_cell": False, **ending}
            await asyncio.sleep(0.02)

    async def signal(self, job: str, name: str) -> Reply:
        """By name, since the numbers differ between systems."""
        async with self._lock(job):  # Or a job that is still starting would get away.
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
            found: list[Reply] = []
            for folder in reversed(job_folders(self._root)):
                is_wanted = containing in (job := folder.path.name) and (len(found) < limit or job in running)
                if is_wanted and (record := self._unstored.get(job) or folder.read_record()):
                    found += [asdict(record)] if record.kind != INTERNAL else []
            return found

        return {"jobs": await asyncio.to_thread(read), "running": running}

    async def bound_output(self) -> None:
        for job, running in list(self._running.items()):
            # The folder may be on a slow shared disk.
            if await asyncio.to_thread(self._folder(job).output_bytes) > job_limits.MOST_OUTPUT_BYTES:
                running.record = replace(running.record, note=job_limits.FLOOD_NOTE)
                running.process.kill()
        if self._bytes_since_pruning >= _PRUNE_AFTER_BYTES:
            self._bytes_since_pruning = 0
            pruning = asyncio.to_thread(job_limits.prune, self._root, self._is_at_work)
            self._pruning = asyncio.ensure_future(pruning)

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
            self._bytes_since_pruning += job_limits.disposable_bytes(self._folder(job))
            note = running.record.note or (self.disk_trouble() if returncode else None)
            self._store(replace(running.record, ended_at=time.time(), returncode=returncode, note=note))

    def disk_trouble(self) -> str | None:
        full = next(filter(is_full, (self._root, self._root.parent)), None)
        return f"The head's disk is full, at {full}." if full else None

    def kill_all(self) -> None:
        """They get no status: whoever follows one is to hear why the cluster stopped."""
        self._is_closing = True
        if self._standby:
            self._standby.process.kill()
        for running in self._running.values():
            signal_group(running.process.pid, signal.SIGKILL)

    def _store(self, record: JobRecord) -> None:
        self._unstored[record.id] = record
        if record.kind != INTERNAL:
            with suppress(OSError):  # On a full disk, whoever follows the job still gets its status.
                self._folder(record.id).write_record(record)
                del self._unstored[record.id]
        if len(self._unstored) > _MOST_UNSTORED:
            del self._unstored[next(iter(self._unstored))]

    def _collect(self, record: JobRecord) -> None:
        if record.kind == INTERNAL:
            shutil.rmtree(self._folder(record.id).path, ignore_errors=True)
        elif not record.collected:
            self._store(replace(record, collected=True))

    def _record(self, job: str) -> JobRecord:
        running = self._running.get(job)
        record = running.record if running else self._unstored.get(job) or self._folder(job).read_record()
        if record is None:
            raise ValueError(f"this scheduler has not run job {job}; the cluster may have restarted")
        return record

    def _lock(self, job: str) -> asyncio.Lock:
        return self._locks.setdefault(job, asyncio.Lock())

    def _is_at_work(self, job: str) -> bool:
        return job in self._running or job in self._locks

    def _folder(self, job: str) -> JobFolder:
        return JobFolder(self._root, job)


def _modules_of(files: Path) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", strict_timestamps=False) as archive:
        for path in files.rglob("*.py"):
            with suppress(OSError, UnicodeError):
                archive.write(path, path.relative_to(files))
    return buffer.getvalue()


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
