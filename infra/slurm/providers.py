"""The slurm target's providers."""

from daskup.backends.slurm.backend import SlurmBackend
from daskup.infra.batch import providers


class Reservation(providers.Reservation):
    BACKEND = SlurmBackend


class Cluster(providers.Cluster):
    BACKEND = SlurmBackend
