"""Dask's configuration, for nodes and for clients."""

from pathlib import Path
from typing import Any

from daskup.node.folder import NodeFolder
from daskup.node.spec import FOLLOWING_KEY, FUSING_KEY, GPU_MEMORY_KEY, PACKAGE_IN_ZIP, SIZING_KEY
from daskup.plan.placement import Placement
from daskup.settings import Settings
from daskup.settings.passthrough import merge_dask_config, parse_dask_config

_CLIENT_PRELOAD = f"{PACKAGE_IN_ZIP}.client_preload"
_PANDAS_PRELOAD = f"{PACKAGE_IN_ZIP}.follow_pandas"
# A PYTHONPATH of the person's own hides the zip. Dask runs such text from the folder for temporary files,
# so it suits only a pod that is theirs alone.
_OPTIONAL_CLIENT_PRELOAD = f"""
def dask_setup(client):
    try:
        from {_CLIENT_PRELOAD} import dask_setup
    except ImportError:
        return
    dask_setup(client)
"""
# For PYTHONSTARTUP on the hub, where a notebook may use cuDF before it makes a client.
NOTEBOOK_STARTUP = f"""
try:
    __import__("importlib").import_module("{_PANDAS_PRELOAD}").follow_pandas()
except ModuleNotFoundError:
    pass
"""


def client_config(settings: Settings, on_gpu: bool) -> dict[str, Any]:
    """What must be set wherever a graph is built."""
    cap = settings.worker_options.rmm_maximum_pool_size
    # Dask's default shuffle takes every partition through Arrow on the host.
    tuned: dict[str, Any] = {"dataframe.shuffle.method": "tasks", SIZING_KEY: True, FUSING_KEY: True}
    # Dask would give text a type whose missing values compare unlike those of pandas and cuDF.
    tuned |= {FOLLOWING_KEY: True, "dataframe.convert-string": False}
    tuned |= {GPU_MEMORY_KEY: cap} if cap else {}
    return merge_dask_config(parse_dask_config(tuned if on_gpu else {}), settings.dask)


def notebook_config(settings: Settings, on_gpu: bool) -> dict[str, Any]:
    """For every process in a person's pod on the hub."""
    return _with_preload(settings, on_gpu, _OPTIONAL_CLIENT_PRELOAD)


def _with_preload(settings: Settings, on_gpu: bool, preload: str) -> dict[str, Any]:
    config = client_config(settings, on_gpu)
    if not on_gpu:
        return config
    section = _section(settings, "client")
    added = {"distributed.client.preload": [*_preloads(settings, "client"), preload]}
    arguments = section.get("preload-argv") or section.get("preload_argv")
    if arguments and isinstance(arguments[0], list):  # Then Dask wants one list for each preload.
        added["distributed.client.preload-argv"] = [*arguments, []]
    config = merge_dask_config(config, parse_dask_config(added))
    if any(str(key).startswith("logging") for key in (*config, *config["distributed"])):
        return config
    # Or each Client() would print lines about the preload.
    return config | {"logging": {"distributed.preloading": "warning", "distributed.utils": "warning"}}


def resident_config(settings: Settings, on_gpu: bool) -> dict[str, Any]:
    """For processes that are sure to have the cluster's GPUs, as a client elsewhere is not."""
    backend = {"dataframe": {"backend": "cudf"}} if on_gpu else {}
    return merge_dask_config(backend, _with_preload(settings, on_gpu, _CLIENT_PRELOAD))


def preload_flags(settings: Settings, process: str, on_gpu: bool) -> list[str]:
    """Dask drops the preloads in its config when a command brings its own, as ours and Dask-CUDA's do."""
    ours = [_PANDAS_PRELOAD] if on_gpu else []
    return [f"--preload={each}" for each in (*ours, *_preloads(settings, process))]


def _section(settings: Settings, process: str) -> dict[str, Any]:
    section = settings.dask.get("distributed", {}).get(process)
    return section if isinstance(section, dict) else {}


def _preloads(settings: Settings, process: str) -> list[Any]:
    preloads = _section(settings, process).get("preload") or []
    return preloads if isinstance(preloads, list) else [preloads]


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
