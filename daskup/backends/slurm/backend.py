"""The backend of the slurm target."""

from daskup.backends.batch.backend import BatchBackend
from daskup.backends.slurm.queue import Slurm
from daskup.backends.slurm.request import SlurmRequest


class SlurmBackend(BatchBackend):
    system, request = Slurm, SlurmRequest
