"""The pbs target's providers. Pulumi's state records this module's name and each class's."""

from daskup.backends.pbs.backend import PbsBackend
from daskup.infra.batch import providers


class Reservation(providers.Reservation):
    BACKEND = PbsBackend


class Cluster(providers.Cluster):
    BACKEND = PbsBackend
