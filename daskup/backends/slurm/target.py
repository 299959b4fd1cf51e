"""Describes the slurm target."""

from daskup.backends.batch.settings import batch_conflicts
from daskup.backends.slurm.settings import SlurmSettings
from daskup.backends.target import Target
from daskup.settings.common import CommonSettings


class SlurmStack(CommonSettings):
    slurm: SlurmSettings = SlurmSettings()
    """For [`target: slurm`](slurm.md)."""


TARGET = Target(
    backend="daskup.backends.slurm.backend:SlurmBackend",
    settings=SlurmStack,
    conflicts=lambda settings: batch_conflicts(settings, settings.slurm, "Slurm", ("gpu_type",)),
    shares_machines=True,
)
