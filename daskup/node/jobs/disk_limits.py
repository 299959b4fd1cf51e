"""How much disk scripts' output may take. The files that scripts write are never removed."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..files.job_folder import JobFolder, job_folders

MOST_OUTPUT_BYTES = 10**9
MOST_KEPT_BYTES = 5 * 10**9
FLOOD_NOTE = (
    f"The script was killed, as its output passed {MOST_OUTPUT_BYTES / 1e9:g} GB. "
    "Write large results to files."
)
_PRUNED_NOTE = "This job's output was removed, to make room for that of newer jobs."


def disposable_bytes(job: JobFolder) -> int:
    return job.output_bytes() + job.sent_bytes()


def prune(root: Path, is_at_work: Callable[[str], bool], budget: int = MOST_KEPT_BYTES) -> None:
    """Removes output and the copies of what was sent: of old jobs first, and of unread ones last."""
    ended = [
        (record, job, disposable_bytes(job))
        for job in job_folders(root)
        if (record := job.read_record()) and not is_at_work(record.id)
    ]
    total = sum(size for _, _, size in ended)
    for record, job, size in sorted(ended, key=lambda each: (not each[0].collected, each[0].started_at)):
        if total > budget and size:
            total -= size
            with suppress(OSError):
                job.remove_output_and_copies()
                job.write_record(replace(record, note=_PRUNED_NOTE))
