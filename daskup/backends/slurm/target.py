"""Describes the slurm target."""

from collections.abc import Iterator

from daskup.backends.slurm.settings import SlurmSettings, slurm_conflicts
from daskup.backends.target import Target
from daskup.errors import Problem
from daskup.settings.common import CommonSettings


class SlurmStack(CommonSettings):
    slurm: SlurmSettings = SlurmSettings()
    """For [`target: slurm`](slurm.md)."""


def _conflicts(settings: SlurmStack) -> Iterator[Problem]:
    yield from slurm_conflicts(settings.slurm, settings.workers, settings.gpu_mode != "none")
    if "CUDA_VISIBLE_DEVICES" in settings.env:
        fix = "remove it, and use daskup:slurm.gpusPerNode"
        yield Problem("daskup:env.CUDA_VISIBLE_DEVICES", "is Slurm's to set", fix)


TARGET = Target(
    backend="daskup.backends.slurm.backend:SlurmBackend",
    settings=SlurmStack,
    conflicts=_conflicts,
    shares_machines=True,
)
