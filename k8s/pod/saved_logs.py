"""What the head's pod leaves behind, since its files go with it: the ends of logs and of unread output."""

import os
from collections.abc import Iterator
from pathlib import Path

from daskup.backends.kubernetes.layout import pack_files, unpack_files
from daskup.k8s.pod.shared import PodFolder
from daskup.node.files.job_folder import RECORD_FILE, SCRIPT, STREAMS, job_folders

# Kubernetes allows an object 256 KiB of annotations.
_BUDGET = 160_000
_MOST_JOBS = 10
_LOG_BYTES = 2**15
_OUTPUT_BYTES = 2**19
_CUT_NOTE = b"[daskup: only the end of this output was kept when the cluster stopped]\n"


def pack_saved_logs(folder: PodFolder, earlier: str | None) -> str:
    """Earlier pods' jobs stay until newer ones push them out."""
    files = {name: data for name, data in unpack_files(earlier).items() if name.startswith("jobs/")}
    files |= {f"logs/head/{path.name}": _end_of(path, _LOG_BYTES) for path in folder.logs.glob("*.log")}
    files |= dict(_unread_jobs(folder))
    dropped = sorted({name.split("/")[1] for name in files if name.startswith("jobs/")})[:-_MOST_JOBS]
    files = {name: data for name, data in files.items() if name.split("/")[1] not in dropped}
    limit = _OUTPUT_BYTES
    while (
        len(packed := pack_files({name: _cut(name, data, limit) for name, data in files.items()})) > _BUDGET
    ):
        limit //= 2
        if not limit:
            return pack_files({})
    return packed


def _unread_jobs(folder: PodFolder) -> Iterator[tuple[str, bytes]]:
    records = [(job, job.read_record()) for job in job_folders(folder.jobs)]
    unread = [job for job, record in records if record and record.kind == SCRIPT and not record.collected]
    for job in unread[-_MOST_JOBS:]:
        for name in (RECORD_FILE, *STREAMS):
            yield f"jobs/{job.path.name}/{name}", _end_of(job.path / name, _OUTPUT_BYTES + 1)


def _cut(name: str, data: bytes, limit: int) -> bytes:
    return data if len(data) <= limit or name.endswith(RECORD_FILE) else _CUT_NOTE + data[-limit:]


def _end_of(path: Path, length: int) -> bytes:
    """Tasks can write in that folder, and must not reach the keeper's token through a link."""
    try:
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - length))
            return file.read(length)
    except OSError:
        return b""
