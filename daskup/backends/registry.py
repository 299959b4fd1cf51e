"""The list of targets.

A target called NAME is two folders. `backends/NAME` has `target.py`, whose `TARGET` describes it, and
`stack.yaml`, the stack file that `daskup init` writes. `infra/NAME` has `provisioner.py`. A target is
imported only when it is used, which keeps the command line quick.
"""

from importlib import import_module
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from daskup.errors import UsageError

TARGETS = ["local", "aws", "gke", "kubernetes", "slurm", "pbs", "ssh"]
DEFAULT_TARGET = "local"

if TYPE_CHECKING:
    from daskup.backends.aws.target import AwsStack
    from daskup.backends.base import Backend
    from daskup.backends.gke.target import GkeStack
    from daskup.backends.slurm.target import SlurmStack
    from daskup.backends.target import Target
    from daskup.record import Connection

    class Settings(AwsStack, GkeStack, SlurmStack):
        """The type checker's view of `settings.model.Settings`. A target works without an entry here."""


def target_named(name: str) -> "Target":
    if name not in TARGETS:
        raise UsageError(f"This daskup cannot reach a cluster on target {name}. Upgrade daskup.")
    target: Target = import_module(f"daskup.backends.{name}.target").TARGET
    return target


def all_targets() -> dict[str, "Target"]:
    return {name: target_named(name) for name in TARGETS}


def backend_of(connection: "Connection") -> "Backend":
    if connection.target == "gateway":  # A cluster that Dask Gateway made, which has no stack of its own.
        path = "daskup.backends.kubernetes.gateway_backend:GatewayBackend"
    else:
        path = target_named(connection.target).backend
    kind: type[Backend] = resolve_name(path)
    return kind.from_record(connection)
