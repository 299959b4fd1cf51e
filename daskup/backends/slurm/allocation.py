"""What Slurm gave this node."""

import os

import psutil

from daskup.backends.batch.job.allocation import Allocation
from daskup.backends.shell.network import UnfitNodeError
from daskup.backends.slurm.queue import Slurm


def read(gpus: int) -> Allocation:
    return Allocation(
        system=Slurm,
        job=os.environ["SLURM_JOB_ID"],
        node=os.environ["SLURMD_NODENAME"],
        is_first=os.environ["SLURM_PROCID"] == "0",
        cpus=int(os.environ.get("SLURM_CPUS_PER_TASK") or os.environ["SLURM_CPUS_ON_NODE"]),
        memory=_memory(gpus),
        temporary_folder=os.environ.get("SLURM_TMPDIR"),
        require_own_gpus=lambda: _require_gpus(gpus),
    )


def _memory(gpus: int) -> int:
    for unit, count in (("NODE", 1), ("CPU", int(os.environ["SLURM_CPUS_ON_NODE"])), ("GPU", gpus)):
        if mebibytes := int(os.environ.get(f"SLURM_MEM_PER_{unit}") or 0) * count:
            return mebibytes * 2**20
    return psutil.virtual_memory().total


def _require_gpus(wanted: int) -> None:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    if wanted and (not visible or len(visible.split(",")) != wanted):
        raise UnfitNodeError(f"was to have {wanted} GPUs, but Slurm set CUDA_VISIBLE_DEVICES to {visible!r}")
