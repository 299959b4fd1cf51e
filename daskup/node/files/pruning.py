"""Keeps old jobs from filling the head's disk. Nothing that is unfetched is ever removed."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from .entries import WRITTEN
from .job_folder import STREAMS, JobFolder, JobRecord, job_folders
from .kept import MOST_FETCHED_BYTES, is_unfetched, read_receipt, written_names

_PRUNED_NOTE = "This job's output and files were removed after they had been fetched, to make room."


def budget_at(folder: Path) -> int:
    """On a disk that is filling, old jobs may take no more than is still free."""
    return min(MOST_FETCHED_BYTES, shutil.disk_usage(folder).free)


def prune(root: Path, has_ended: Callable[[JobRecord], bool], budget: int) -> None:
    """Fetched jobs go first, from the oldest. Then the others lose their copies of what was sent."""
    candidates = []
    for job in job_folders(root):
        with suppress(OSError):
            if (record := job.read_record()) and has_ended(record) and not record.is_pruned:
                entries, output = job.entries(), job.output_bytes()
                is_kept = is_unfetched(record, written_names(entries), bool(output), read_receipt(job))
                results = output + sum(each.size for each in entries if each.origin == WRITTEN)
                candidates.append((is_kept, record, job, job.sent_bytes() + (0 if is_kept else results)))
    total = sum(size for *_, size in candidates)
    for is_kept, record, job, size in sorted(candidates, key=lambda each: (each[0], each[1].started_at)):
        if total > budget and size:
            total -= size
            with suppress(OSError):
                job.remove_copies() if is_kept else _empty(job, record)


def _empty(job: JobFolder, record: JobRecord) -> None:
    """The record stays, so that the job is still listed. It comes last, since the disk may be full."""
    for stream in STREAMS:
        (job.path / stream).unlink(missing_ok=True)
    shutil.rmtree(job.files, ignore_errors=True)
    job.write_record(replace(record, note=_PRUNED_NOTE, is_pruned=True))
