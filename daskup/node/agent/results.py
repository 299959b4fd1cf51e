"""Copies the head's jobs to the target's store, while they run and when they end, and prunes old ones.

It needs no scheduler: all that it knows is in the jobs' folders. `files/kept.py` describes the store.
"""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..files.entries import FILE, WRITTEN
from ..files.job_folder import RECORD_FILE, SCRIPT, STREAMS, JobFolder, JobRecord, is_job_id
from ..files.kept import LISTING_FILE, RECEIPT_FILE, Listing, copy_name
from ..files.pruning import budget_at, prune
from ..folder import NodeFolder, write_private
from .results_destinations import Destination, destination_at

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
# Running jobs are copied, and failures tried again, after a pause of this many times the last round's length.
_PAUSE_FACTOR, _LEAST_PAUSE_SECONDS, _MOST_PAUSE_SECONDS = 4, 5, 600
_BATCH_BYTES, _BATCH_FILES = 2**28, 5000
_PRUNE_AFTER_BYTES = 10**8
# A file's size, time of change and inode. None if it is gone.
_Version = tuple[int, int, int] | None


@dataclass
class _Job:
    """What the store has of one job."""

    folder: JobFolder
    # The versions of its record and its receipt at the start of its last round.
    marks: tuple[_Version, _Version] | None = None
    # Whether it has ended, and all of it is in the store.
    is_settled: bool = False
    # By name below the job's id.
    copied: dict[str, _Version] = field(default_factory=dict)
    # The versions that the last round set out to copy.
    tried: set[tuple[str, _Version]] = field(default_factory=set)
    # The hashes of its listing, record and receipt, as they were last written.
    published: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class _File:
    job: _Job
    # Its name in the listing's `missing`, and that of its copy.
    label: str
    name: str
    version: _Version

    @property
    def key(self) -> str:
        return f"{self.job.folder.path.name}/{self.name}"

    @property
    def path(self) -> Path:
        return self.job.folder.path / self.label

    @property
    def size(self) -> int:
        return self.version[0] if self.version else 0

    @property
    def is_copied(self) -> bool:
        return self.job.copied.get(self.name) == self.version


@dataclass(frozen=True)
class _Snapshot:
    """A job as one round found it."""

    job: _Job
    listing: Listing
    files: list[_File]
    # The record and the receipt.
    texts: dict[str, bytes]


class ResultCopier:
    def __init__(self, folder: NodeFolder, destination: str | None) -> None:
        """With no destination the jobs' folder is the store, and lacks only the listings."""
        self._root = folder.jobs
        self._destination = destination_at(destination) if destination else None
        self._started_at = time.time()
        self._jobs: dict[str, _Job] = {}
        self._thread = threading.Thread(target=self._work, name="results", daemon=True)
        self._is_finishing = threading.Event()
        # Whether a copy is under way. Trying a failed one again does not count, as that may never end.
        self.is_busy = False
        self._failure: str | None = None
        self._bytes_since_pruning = _PRUNE_AFTER_BYTES

    def start(self) -> None:
        self._thread.start()

    def finish(self, seconds: float) -> str | None:
        """Copy what is left, once the jobs have ended. Returns a sentence if the copy is not complete."""
        self._is_finishing.set()
        if self._thread.ident is None:
            self.start()
        self._thread.join(max(0, seconds))
        if self._thread.is_alive():
            return f"The copy of the jobs' results was cut short after {seconds:.0f} s, so some are missing."
        return self._failure and f"Some of the jobs' results could not be copied: {self._failure}."

    def _work(self) -> None:
        next_full_round = 0.0
        while not self._is_finishing.wait(_POLL_SECONDS):
            began = time.monotonic()
            is_full = began >= next_full_round
            self._try_round(is_full, is_last=False)
            if is_full:
                if self._bytes_since_pruning >= _PRUNE_AFTER_BYTES and not self._is_finishing.is_set():
                    self._prune()
                pause = max(_LEAST_PAUSE_SECONDS, _PAUSE_FACTOR * (time.monotonic() - began))
                next_full_round = time.monotonic() + min(pause, _MOST_PAUSE_SECONDS)
        self._try_round(is_full=True, is_last=True)

    def _try_round(self, is_full: bool, is_last: bool) -> None:
        """A round that is not full takes only the jobs whose record or receipt has changed."""
        failure = None
        try:
            if due := list(self._due(is_full)):
                self.is_busy = not self._failure
                failure = self._round(due, is_last)
        except Exception as error:  # No failure of the store may end the copier, or a job.
            failure = _in_words(error)
        self.is_busy = False
        if failure and failure != self._failure:
            log.warning("Could not copy the jobs' results: %s", failure)
        if failure or is_full:
            self._failure = failure

    def _due(self, is_full: bool) -> Iterator[_Job]:
        names = sorted(filter(is_job_id, os.listdir(self._root))) if self._root.exists() else []  # noqa: PTH208
        self._jobs = {name: self._jobs.get(name) or _Job(JobFolder(self._root, name)) for name in names}
        for job in self._jobs.values():
            folder = job.folder
            if job.is_settled and not self._destination:
                continue
            marks = _version(folder.path / RECORD_FILE), _version(folder.path / RECEIPT_FILE)
            if marks[0] and (marks != job.marks or (is_full and not job.is_settled)):
                job.marks, job.is_settled = marks, False
                yield job

    def _round(self, due: list[_Job], is_last: bool) -> str | None:
        snapshots, errors = list[_Snapshot](), list[Exception]()
        for job in due:
            try:
                snapshots += filter(None, [self._look_at(job, is_last)])
            except OSError as error:
                errors.append(error)
        for snapshot in snapshots:
            versions = {(each.name, each.version) for each in snapshot.files}
            self.is_busy |= not versions <= snapshot.job.tried
            snapshot.job.tried = versions
        if self._destination:
            errors += self._copy(self._destination, snapshots, is_last)
        return _in_words(errors[0]) if errors else None

    def _look_at(self, job: _Job, is_last: bool) -> _Snapshot | None:
        """None where there is nothing to copy."""
        folder = job.folder
        texts = {RECORD_FILE: (folder.path / RECORD_FILE).read_bytes()}
        record = folder.read_record()
        if not record or record.kind != SCRIPT or (not self._destination and _has_final_listing(folder)):
            job.is_settled = True
            return None
        # The record that is copied must be no newer than the output.
        record = JobRecord.from_json(texts[RECORD_FILE])
        has_ended = is_last or self._has_ended(record)
        entries = [] if record.cwd else folder.entries()
        listing = Listing(entries, has_ended)
        if has_ended:
            self._bytes_since_pruning += folder.output_bytes() + sum(each.size for each in entries)
        if not self._destination:
            if job.published.get(LISTING_FILE) != hash(text := listing.to_json()):
                write_private(folder.path / LISTING_FILE, text)
            job.is_settled, job.published = has_ended, {LISTING_FILE: hash(text)}
            return None
        with suppress(FileNotFoundError):
            texts[RECEIPT_FILE] = (folder.path / RECEIPT_FILE).read_bytes()
        names = {stream: stream for stream in STREAMS} | {
            f"files/{each.name}": copy_name(each.name)
            for each in entries
            if each.origin == WRITTEN and each.kind == FILE
        }
        files = [_File(job, label, name, _version(folder.path / label)) for label, name in names.items()]
        return _Snapshot(job, listing, [each for each in files if each.version], texts)

    def _copy(self, destination: Destination, snapshots: list[_Snapshot], is_last: bool) -> list[Exception]:
        """Small files go first and listings follow each batch, so even part of a copy is of use."""
        for snapshot in snapshots:
            job = snapshot.job
            for name in job.copied.keys() - {each.name for each in snapshot.files}:
                destination.delete(f"{job.folder.path.name}/{name}")
                del job.copied[name]
        errors: list[Exception] = []
        for batch in _batches([file for each in snapshots for file in each.files if not file.is_copied]):
            failed = destination.put({file.key: file.path for file in batch}) if batch else {}
            for file in batch:
                if file.key not in failed:
                    file.job.copied[file.name] = file.version
                elif file.path.exists():  # A running job may have deleted it again.
                    errors.append(failed[file.key])
            errors += _publish(destination, snapshots)
            if self._is_finishing.is_set() and not is_last:
                return errors
        return errors

    def _prune(self) -> None:
        self._bytes_since_pruning = 0
        try:
            if self._root.exists():
                prune(self._root, self._has_ended, budget_at(self._root))
            if self._destination:
                self._destination.prune()
        except Exception as error:
            log.warning("Could not prune old jobs: %s", _in_words(error))

    def _has_ended(self, record: JobRecord) -> bool:
        """A job of an earlier start has no end in its record if the stop cut it off."""
        return record.ended_at is not None or record.started_at < self._started_at


def _publish(destination: Destination, snapshots: list[_Snapshot]) -> list[Exception]:
    """Write the listings, records and receipts that have changed."""
    texts, whole = {}, []
    for snapshot in snapshots:
        missing = [
            each.label
            for each in snapshot.files
            if not each.is_copied and (snapshot.listing.is_final or each.name not in snapshot.job.copied)
        ]
        listing = replace(snapshot.listing, missing=missing)
        whole += [snapshot.job] if listing.is_final and not listing.missing else []
        for name, text in {LISTING_FILE: listing.to_json(), **snapshot.texts}.items():
            if snapshot.job.published.get(name) != hash(text):
                texts[f"{snapshot.job.folder.path.name}/{name}"] = snapshot.job, name, text
    failed = destination.put({key: text for key, (_, _, text) in texts.items()}) if texts else {}
    for key, (job, name, text) in texts.items():
        if key not in failed:
            job.published[name] = hash(text)
    for job in whole:
        job.is_settled = not failed
    return list(failed.values())


def _batches(files: list[_File]) -> Iterator[list[_File]]:
    """There is always one. A large file never shares the first, so that a listing goes before it."""
    batch: list[_File] = []
    room = _BATCH_BYTES
    for file in sorted(files, key=lambda each: each.size):
        if file.size > room or len(batch) == _BATCH_FILES:
            yield batch
            batch, room = [], _BATCH_BYTES
        batch.append(file)
        room -= file.size
    yield batch


def _has_final_listing(folder: JobFolder) -> bool:
    with suppress(OSError, KeyError, TypeError, ValueError):
        return Listing.from_json((folder.path / LISTING_FILE).read_bytes()).is_final
    return False


def _version(path: Path) -> _Version:
    with suppress(FileNotFoundError, NotADirectoryError):
        facts = path.stat()
        return facts.st_size, facts.st_mtime_ns, facts.st_ino
    return None


def _in_words(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error).rstrip(".") or type(error).__name__
