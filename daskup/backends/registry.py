"""The list of targets."""

from importlib import import_module

from daskup.backends.base import Backend
from daskup.errors import UsageError
from daskup.record import Connection

_BACKENDS = {
    "local": "local.backend.LocalBackend",
    "aws": "aws.backend.AwsBackend",
    "gke": "kubernetes.backend.KubernetesBackend",
    "kubernetes": "kubernetes.backend.KubernetesBackend",
    "slurm": "slurm.backend.SlurmBackend",
    "gateway": "kubernetes.gateway_backend.GatewayBackend",
}


def backend_of(connection: Connection) -> Backend:
    if connection.target not in _BACKENDS:
        raise UsageError(f"This daskup cannot reach a cluster on target {connection.target}. Upgrade daskup.")
    module, _, name = _BACKENDS[connection.target].rpartition(".")
    kind: type[Backend] = getattr(import_module(f"daskup.backends.{module}"), name)
    return kind.from_record(connection)
