"""Keeps a node's logs small, and notices a full disk."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

MOST_LOG_BYTES = 2**26
_KEPT_LOG_BYTES = 2**22
_CUT_NOTE = b"[daskup: this log outgrew 64 MiB, and its beginning was dropped]\n"
_TRIM_SECONDS = 0.25
_FULL_BELOW_BYTES = 2**20


def is_full(path: Path) -> bool:
    with suppress(OSError):
        return shutil.disk_usage(path).free < _FULL_BELOW_BYTES
    return False


def keep_logs_small(folder: Path) -> None:
    """For a thread of its own, since the folder may be on a shared disk that hangs."""
    while True:
        with suppress(OSError):
            for log in folder.glob("*.log"):
                _trim(log)
        time.sleep(_TRIM_SECONDS)


def _trim(log: Path) -> None:
    """In place: its writers hold it open, and append."""
    if (size := log.stat().st_size) > MOST_LOG_BYTES:
        with log.open("a+b", buffering=0) as file:
            end = os.pread(file.fileno(), _KEPT_LOG_BYTES, size - _KEPT_LOG_BYTES)
            file.truncate(0)
            file.write(_CUT_NOTE + end)
