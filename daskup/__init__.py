"""GPU Dask clusters from `pulumi up`."""

from importlib import import_module
from typing import TYPE_CHECKING

from daskup.errors import ClusterError, DaskupError, SettingsError, UsageError, VersionMismatchError

if TYPE_CHECKING:
    from daskup.client.cloudprovider import ec2_cluster
    from daskup.client.dask_client import connect
    from daskup.client.scripts import RunResult, run

__all__ = [
    "ClusterError",
    "DaskupError",
    "RunResult",
    "SettingsError",
    "UsageError",
    "VersionMismatchError",
    "connect",
    "ec2_cluster",
    "run",
]

# Dask takes most of a second to import, and neither the command line nor Pulumi needs it.
_LOADED_ON_USE = {
    "connect": "dask_client",
    "run": "scripts",
    "RunResult": "scripts",
    "ec2_cluster": "cloudprovider",
}


def __getattr__(name: str) -> object:
    if name not in _LOADED_ON_USE:
        raise AttributeError(f"module 'daskup' has no attribute {name!r}")
    return getattr(import_module(f"daskup.client.{_LOADED_ON_USE[name]}"), name)


def __dir__() -> list[str]:
    return __all__
