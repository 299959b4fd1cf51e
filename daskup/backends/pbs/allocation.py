"""What PBS gave this node."""

import os
import socket
import subprocess
from contextlib import suppress

import psutil

from daskup.backends.batch.job.allocation import Allocation
from daskup.backends.pbs.queue import Pbs
from daskup.backends.shell.network import UnfitNodeError


def read(gpus: int) -> Allocation:
    """PBS tells a job nothing of its memory, so job.sh passes on what was asked for."""
    return Allocation(
        system=Pbs,
        job=os.environ["PBS_JOBID"],
        node=socket.gethostname().partition(".")[0],
        is_first=os.environ["PBS_NODENUM"] == "0",
        cpus=int(os.environ.get("DASKUP_NODE_CPUS", "") or os.environ.get("NCPUS", "1")),
        memory=int(os.environ.get("DASKUP_NODE_MEBIBYTES", "") or 0) * 2**20 or psutil.virtual_memory().total,
        temporary_folder=None,
        require_own_gpus=lambda: _require_gpus(gpus) if gpus else None,
    )


def _require_gpus(wanted: int) -> None:
    """Only a site's hook says which GPUs are a job's. Without one, the job must have all that it sees."""
    if visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
        if len(visible.split(",")) != wanted:
            raise UnfitNodeError(
                f"was to have {wanted} GPUs, but PBS set CUDA_VISIBLE_DEVICES to {visible!r}"
            )
    elif (seen := _count_gpus()) != wanted:
        raise UnfitNodeError(
            f"was to have {wanted} GPUs and sees {seen}, and PBS does not say which are the job's; "
            "set daskup:pbs.gpusPerNode to all of a node's"
        )


def _count_gpus() -> int:
    with suppress(OSError, subprocess.SubprocessError):
        listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=60).stdout
        return sum(line.startswith("GPU ") for line in listed.splitlines())
    return 0
