"""What every process has taken of each device. The folder PRETEND_GPU_LEDGER has a file for each."""

import fcntl
import os
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


def _folder():
    """It is made here, as the Slurm testbed has a /tmp of its own."""
    folder = Path(os.environ["PRETEND_GPU_LEDGER"])
    folder.mkdir(exist_ok=True)
    return folder


def used(device):
    total = device["memory"] - device["free"]
    for path in _folder().glob(f"{device['uuid']}.*"):
        with suppress(psutil.Error, ValueError):
            if psutil.Process(int(path.suffix[1:])).status() != psutil.STATUS_ZOMBIE:
                total += int(path.read_text())
    return total


def take(device, size):
    """A negative size gives memory back."""
    with _locked():
        if size > 0 and used(device) + size > device["memory"]:
            raise MemoryError("std::bad_alloc: out_of_memory")
        own = _folder() / f"{device['uuid']}.{os.getpid()}"
        own.write_text(str(size + (int(own.read_text()) if own.exists() else 0)))


@contextmanager
def _locked():
    with (_folder() / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
