"""Dask's configuration, for nodes and for clients."""

from pathlib import Path
from typing import Any

from daskup.node.folder import NodeFolder
from daskup.node.spec import GPU_MEMORY_KEY
from daskup.plan.placement import Placement
from daskup.settings import Settings
from daskup.settings.passthrough import merge_dask_config, parse_dask_config


def client_config(settings: Settings, on_gpu: bool) -> dict[str, Any]:
    """What must be set wherever a graph is built."""
    cap = settings.worker_options.rmm_maximum_pool_size
    # Dask's default shuffle takes every partition through Arrow on the host.
    tuned = {"dataframe.shuffle.method": "tasks", **({GPU_MEMORY_KEY: cap} if cap else {})}
    return merge_dask_config(parse_dask_config(tuned if on_gpu else {}), settings.dask)


def resident_config(settings: Settings, on_gpu: bool) -> dict[str, Any]:
    """For processes that are sure to have the cluster's GPUs, as a client elsewhere is not."""
    backend = {"dataframe": {"backend": "cudf"}} if on_gpu else {}
    return merge_dask_config(backend, client_config(settings, on_gpu))


def preload_flags(settings: Settings, process: str) -> list[str]:
    """Dask drops the preloads in its config when a command brings its own, as ours and Dask-CUDA's do."""
    section = settings.dask.get("distributed", {}).get(process)
    preloads = (section.get("preload") if isinstance(section, dict) else None) or []
    return [f"--preload={each}" for each in (preloads if isinstance(preloads, list) else [preloads])]


def node_config(settings: Settings, placement: Placement) -> dict[str, Any]:
    folder = NodeFolder(Path(placement.folder))

    def identity(role: str) -> dict[str, str]:
        return {"cert": str(folder.certificate(role)), "key": str(folder.key(role))}

    # Scripts, and tasks that open a client, use the node's key. The user's own never reaches a node.
    tls = {
        "ca-file": str(folder.certificate("ca")),
        "worker": identity("worker"),
        "client": identity("worker"),
    }
    if placement.is_head:
        tls["scheduler"] = identity("scheduler")
    owned = {
        "scheduler-address": placement.head.inner_address(settings.transport),
        "distributed": {
            "comm": {"require-encryption": True, "tls": tls},
            "scheduler": {"idle-timeout": None},
        },
    }
    return merge_dask_config(resident_config(settings, placement.gpu is not None), owned)
