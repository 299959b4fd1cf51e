"""Asks the live processes about their GPUs. The caller judges the answers."""

import ctypes
import uuid
from typing import Any

from distributed import get_worker

from .cluster import ByValue, CheckError, Cluster


def _context_device() -> dict[str, Any]:
    """Return the device that cuDF really computes on, whatever the environment says."""
    import cudf

    cudf.Series([1, 2]).sum()
    driver = ctypes.CDLL("libcuda.so.1")

    def call(function: str, *arguments: object) -> None:
        if status := getattr(driver, function)(*arguments):
            raise CheckError(f"{function} failed with CUDA error {status}")

    device, memory = ctypes.c_int(), ctypes.c_size_t()
    identity, name = ctypes.create_string_buffer(16), ctypes.create_string_buffer(256)
    call("cuCtxGetDevice", ctypes.byref(device))
    call("cuDeviceGetUuid_v2", identity, device)  # Unlike the first version, it tells MIG instances apart.
    call("cuDeviceGetName", name, len(name), device)
    call("cuDeviceTotalMem_v2", ctypes.byref(memory), device)
    return {
        "uuid": f"GPU-{uuid.UUID(bytes=identity.raw)}",
        "name": name.value.decode(),
        "memory": memory.value,
    }


def _gpu() -> dict[str, Any]:
    import pynvml

    pynvml.nvmlInit()
    # Dask-CUDA only logs this, and the worker goes on unpinned.
    logged = (entry[1] for entry in get_worker().get_logs())
    return {
        **_context_device(),
        "driver": pynvml.nvmlSystemGetDriverVersion(),
        "pinning_failed": any("Setting CPU affinity for GPU failed" in line for line in logged),
    }


def _allocator() -> dict[str, Any]:
    import rmm.mr

    memory = _context_device()["memory"]
    resources = [rmm.mr.get_current_device_resource()]
    while hasattr(resources[-1], "get_upstream"):
        resources.append(resources[-1].get_upstream())
    pool_bytes = next((each.pool_size() for each in resources if hasattr(each, "pool_size")), None)
    sharing = get_worker().plugins.get("daskup-gpu-sharing")
    if getattr(sharing, "has_small_pool", False):  # It gave its pool to a job, and now grows one as needed.
        pool_bytes = None
    return {
        "resources": [type(each).__name__ for each in resources],
        "pool_bytes": pool_bytes,
        "memory": memory,
    }


def _spills() -> bool:
    import cudf

    return bool(cudf.get_option("spill"))


def gpus(cluster: Cluster) -> dict[str, Any]:
    return cluster.on_each_worker(_gpu)


def allocator(cluster: Cluster) -> dict[str, Any]:
    return cluster.on_each_worker(_allocator)


def spilling(cluster: Cluster) -> dict[str, bool]:
    on_head = {"the scheduler": cluster.client.run_on_scheduler(ByValue(_spills)), "scripts": _spills()}
    return {**cluster.on_each_worker(_spills), **on_head}
