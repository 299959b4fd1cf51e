"""The ends of the head's logs, which its pod leaves in an annotation because its files go with it."""

import os
from pathlib import Path

from daskup.backends.kubernetes.layout import pack_files, unpack_files
from daskup.k8s.pod.shared import PodFolder

# Kubernetes allows an object 256 KiB of annotations.
_BUDGET = 240_000
_LOG_BYTES = 2**15


def pack_saved_logs(folder: PodFolder, earlier: str | None) -> str:
    """The scripts' output that release 0.1.0 left in the annotation stays there."""
    jobs = {name: data for name, data in unpack_files(earlier).items() if name.startswith("jobs/")}
    logs = {f"logs/head/{path.name}": _end_of(path, _LOG_BYTES) for path in folder.logs.glob("*.log")}
    limit = _LOG_BYTES
    while limit:
        if len(packed := pack_files(jobs | {name: data[-limit:] for name, data in logs.items()})) <= _BUDGET:
            return packed
        limit //= 2
    return pack_files(jobs)


def _end_of(path: Path, length: int) -> bytes:
    """Tasks can write in that folder, and must not reach the keeper's token through a link."""
    try:
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - length))
            return file.read(length)
    except OSError:
        return b""
