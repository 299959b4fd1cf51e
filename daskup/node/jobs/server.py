"""The head's handlers that start, follow and end jobs."""

import asyncio
import logging
import os
import shutil
import signal
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any
from weakref import WeakValueDictionary

from ..deadlines import JOBS_END_SECONDS, NOTICE_SECONDS
from ..disk import is_full
from ..files.job_folder import (
    CHUNK_BYTES,
    INTERNAL,
    NOTEBOOK,
    QUERIES,
    SCRIPT,
    STREAMS,
    JobFolder,
    JobRecord,
    job_folders,
)
from ..folder import write_private
from ..state import RunningJob
from .cluster import JobSite
from .output import TAKES_OFFSETS, OutputFile
from .query_relay import QueryRelay
from .queue import JobQueue
from .request import JobRequest, shown
from .run import JobRun

log = logging.getLogger(__name__)

_MOST_NAMED = 20
_MOST_UNSTORED = 1000
# A follower that has not asked for this long has gone.
_FOLLOWER_SECONDS = 2
_WORK_OF_KIND = {NOTEBOOK: "a notebook's cell", QUERIES: "a query of daskup.collect"}
Reply = dict[str, Any]


class Jobs:
    """Callers choose the ids, so every request can be repeated after a lost reply."""

    def __init__(self, site: JobSite, queue: JobQueue, require_room_for: Callable[[int], None]) -> None:
        """`require_room_for` raises ValueError if the cluster can never have so many workers."""
        self._require_room_for = require_room_for
        # Counts what began or ended, for the idle clock.
        self.activity = 0
        # The jobs that have not ended, queued ones included.
        self.runs: dict[str, JobRun] = {}
        # On Slurm it is a link, and a script's `os.getcwd()` gives the real path.
        self._root = site.folder.jobs.resolve()
        self._site = site
        self._queue = queue
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._tasks: set[asyncio.Future[None]] = set()
        # The ended jobs that have no record on disk.
        self._unstored: dict[str, JobRecord] = {}
        # The output of ended jobs that was cut, since their followers' offsets are not positions in it.
        self._cut_output: dict[str, dict[str, OutputFile]] = {}
        self._is_closing = False
        # Those that were started with `--stop-after`.
        self._last_jobs: list[str] = []
        # Once the cluster is stopping: why, and when the jobs must have ended.
        self._stop_reason: str | None = None
        self._stop_deadline = 0.0
        # By job, when a follower that has not seen its end last asked for output.
        self._followed_at: dict[str, float] = {}
        self.handlers: list[Callable[..., Any]] = [self.start, self.read, self.signal, self.list_jobs]
        self.handlers += [self.send_cell, self.send_input, self.query, self.stop_after]

    @property
    def busy_runs(self) -> list[JobRun]:
        return [each for each in self.runs.values() if each.is_busy]

    @property
    def ended_last_job(self) -> str | None:
        return next((job for job in reversed(self._last_jobs) if job not in self.runs), None)

    @property
    def has_followers(self) -> bool:
        now = time.monotonic()
        self._followed_at = {job: at for job, at in self._followed_at.items() if now - at < _FOLLOWER_SECONDS}
        return bool(self._followed_at)

    def asked_workers(self) -> int:
        return max((run.limits.workers for run in self.runs.values()), default=0)

    def running_jobs(self) -> list[RunningJob]:
        """Users' own. Those on the standing workers come first, since more kinds of change end them."""
        jobs = [
            RunningJob(
                run.record.id,
                _WORK_OF_KIND.get(run.record.kind, run.record.script[-100:]),
                is_shared=not run.is_isolated,
            )
            for run in self.busy_runs
            if run.record.kind != INTERNAL
        ]
        return sorted(jobs, key=lambda job: not job.is_shared)[:_MOST_NAMED]

    def note_activity(self) -> None:
        self.activity += 1

    async def start(self, job: str, **asked: Any) -> Reply:
        """Returns once the job is queued. The arguments are the fields of `JobRequest`."""
        folder, request = self._folder(job), JobRequest(**asked)
        async with self._lock(job):
            if job in self.runs or job in self._unstored or folder.read_record():
                return {}
            try:
                has_folder = await asyncio.to_thread(folder.unpack)
                record, order = request.for_folder(folder, has_folder)
                self._require_room_for(order.limits.workers)
                if record.kind != INTERNAL:
                    folder.write_record(record)
            except BaseException:
                shutil.rmtree(folder.path, ignore_errors=True)
                raise
            relay = QueryRelay(request.idle_seconds) if record.kind == QUERIES else None
            self.runs[job] = run = JobRun(self._site, self._queue, record, order, relay)
            if order.limits.stop_after:
                self.stop_after(job)
            if self._stop_reason:
                run.interrupt(self._stop_reason)
            self._tasks.add(task := asyncio.ensure_future(self._see_through(run)))
            task.add_done_callback(self._tasks.discard)
            while not (run.is_isolated or order.packages or run.waits_for or run.script or task.done()):
                await asyncio.sleep(0)  # A notebook sends a cell next.
        return {"is_stopping": bool(self._stop_reason)}

    def stop_after(self, job: str) -> Reply:
        """Has the cluster stop once that job is not running, and nothing else is."""
        self._last_jobs.append(job)
        return {}

    def send_cell(self, job: str, number: int, source: str) -> Reply:
        run = self.runs.get(job)
        if self._stop_reason:
            raise ValueError(f"it is stopping, because {self._stop_reason}")
        if run and not run.script:
            return {"alive": True, "is_starting": True}
        if run is None or run.script is None or run.script.stdin.closed:
            return {"alive": False}
        if number > run.cells:
            write_private(run.folder.cell, source)
            with suppress(BrokenPipeError):  # The next `read` says how it ended.
                run.script.stdin.write(b"%d\n" % number)
            run.cells = number
            self.activity += 1
        return {"alive": True}

    async def query(
        self,
        job: str,
        number: int,
        piece: tuple[int, bytes, int],
        received: int,
        offsets: Mapping[str, int],
        wait: float,
    ) -> Reply:
        """Takes a piece of a query, and gives the answer from `received` on, with all that `read` gives.

        A piece is an offset, its bytes and the size of the whole query.
        """
        if self._stop_reason:
            raise ValueError(f"it is stopping, because {self._stop_reason}")
        run = self.runs.get(job)
        if not (run and run.relay and run.is_alive):
            return {"alive": False}
        run.relay.add(number, *piece)
        self.activity += 1
        answer = {"answer": await run.relay.read(received, wait), "answer_size": run.relay.answer_size}
        return {"alive": True, **answer, **await self.read(job, offsets, 0)}

    async def send_input(
        self, job: str, offset: int, data: bytes, is_last: bool, wait: float | None
    ) -> Reply:
        run = self.runs.get(job)
        if run is None or run.input is None:
            return {"is_wanted": False, "is_taken": False}
        return {"is_wanted": True, "is_taken": await run.input.add(offset, data, is_last, wait)}

    async def read(self, job: str, offsets: Mapping[str, int], wait: float) -> Reply:
        """Output from the offsets on, waiting for some. `ended` comes once all of it has been read."""
        folder = self._folder(job)
        deadline = time.monotonic() + wait
        while True:
            record, run = self.record_of(job), self.runs.get(job)
            has_cell = folder.cell.exists()
            if record.kind == SCRIPT:
                self._followed_at[job] = time.monotonic()
            is_held_back = run and not run.has_output
            chunks = dict.fromkeys(STREAMS, b"") if is_held_back else self._read_output(job, offsets)
            if any(chunks[each] for each in STREAMS) or (run and time.monotonic() > deadline):
                going = {"has_cell": has_cell, "waits_for": run and run.waits_for}
                return {**chunks, "ended": False, "returncode": None, **going}
            if not run:
                self._collect(record)
                self._followed_at.pop(job, None)
                ending = {
                    "returncode": record.returncode,
                    "note": record.note,
                    "record": _as_plain_data(record),
                }
                return {**chunks, "ended": True, "has_cell": False, **ending}
            await asyncio.sleep(0.01)

    async def signal(self, job: str, name: str) -> Reply:
        """By name, since the numbers differ between systems."""
        async with self._lock(job):  # Or a job that is still starting would get away.
            self.record_of(job)
        if run := self.runs.get(job):
            if run.record.kind != NOTEBOOK or name == "SIGKILL":
                run.record = replace(run.record, cancelled=True)
            run.signal(signal.Signals[name])
        return {}

    async def list_jobs(self, containing: str, limit: int) -> Reply:
        """The newest, and all that have not ended. Those of an earlier scheduler are included."""
        running = {job: run.record for job, run in self.runs.items()}
        queued = {job: run.waits_for for job, run in self.runs.items() if run.waits_for}

        def read() -> list[Reply]:
            found: list[Reply] = []
            for folder in reversed(job_folders(self._root)):
                is_wanted = containing in (job := folder.path.name) and (len(found) < limit or job in running)
                if is_wanted and (
                    record := running.get(job) or self._unstored.get(job) or folder.read_record()
                ):
                    found += [_as_plain_data(record)] if record.kind != INTERNAL else []
            return found

        return {"jobs": await asyncio.to_thread(read), "running": list(running), "queued": queued}

    async def bound_output(self) -> None:
        for run in list(self.runs.values()):
            await run.bound_output()

    def disk_trouble(self) -> str | None:
        full = next(filter(is_full, (self._root, self._root.parent)), None)
        return f"The head's disk is full, at {full}." if full else None

    def give_notice(self, reason: str) -> None:
        """Interrupts the jobs, and lets no other begin. It does not wait, and only the first call counts."""
        if self._stop_reason:
            return
        self._stop_reason, self._stop_deadline = reason, time.monotonic() + JOBS_END_SECONDS
        for run in self.busy_runs:
            run.interrupt(reason)
        asyncio.get_running_loop().call_later(NOTICE_SECONDS, self._end_notice)

    async def wait_out_notice(self) -> None:
        while self.running_jobs() and time.monotonic() < self._stop_deadline:
            await asyncio.sleep(0.05)

    def _end_notice(self) -> None:
        for run in self.busy_runs:
            run.end_notice()

    def kill_all(self) -> None:
        """They get no status: whoever follows one is to hear why the cluster stopped."""
        self._is_closing = True
        self._queue.kill_all()
        for run in self.runs.values():
            run.signal(signal.SIGKILL)

    def record_of(self, job: str) -> JobRecord:
        run = self.runs.get(job)
        record = run.record if run else self._unstored.get(job) or self._folder(job).read_record()
        if record is None:
            raise ValueError(f"this scheduler has not run job {job}; the cluster may have restarted")
        return record

    async def _see_through(self, run: JobRun) -> None:
        job = run.record.id
        try:
            record = await run.run(self._store)
        except Exception as error:
            log.exception("Job %s broke", job)
            self._queue.leave(job)
            record = replace(run.record, ended_at=time.time(), returncode=1, note=f"daskup broke: {error!r}")
        if self._is_closing:
            return
        if record.returncode and (trouble := self.disk_trouble()):
            record = replace(record, note="\n".join(filter(None, [record.note, trouble])))
        self._store(record)
        del self.runs[job]
        if any(each.is_cut for each in run.output.values()):
            self._cut_output[job] = run.output
        if not run.relay:  # It ends for being idle, which must not put off the idle stop.
            self.activity += 1

    def _read_output(self, job: str, offsets: Mapping[str, int]) -> Reply:
        """Each stream's next part, and under `offsets` where to go on."""
        files = self.runs[job].output if job in self.runs else self._cut_output.get(job)
        files = files or {stream: OutputFile(self._folder(job).path / stream) for stream in STREAMS}
        if TAKES_OFFSETS not in offsets and any(each.is_cut for each in files.values()):
            raise ValueError("this job's output has lost its middle; upgrade daskup here to follow it")
        parts = {stream: file.read(offsets[stream], CHUNK_BYTES) for stream, file in files.items()}
        following = {stream: offset for stream, (_, offset) in parts.items()}
        return {"offsets": following, **{stream: data for stream, (data, _) in parts.items()}}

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

    def _lock(self, job: str) -> asyncio.Lock:
        return self._locks.setdefault(job, asyncio.Lock())

    def _folder(self, job: str) -> JobFolder:
        return JobFolder(self._root, job)


def _as_plain_data(record: JobRecord) -> Reply:
    """A folder's name that is not UTF-8 can only travel as bytes."""
    cwd = record.cwd
    return asdict(record) | {"cwd": cwd if not cwd or shown(cwd) == cwd else os.fsencode(cwd)}
