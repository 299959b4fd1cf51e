"""Dask-CUDA's worker options, under their own names. None leaves the choice to daskup."""

import json
import re
from typing import Annotated

from pydantic import PlainValidator

from daskup.settings.section import Section
from daskup.settings.values import (
    BadValueError,
    Flag,
    Folder,
    Limit,
    Names,
    OneOf,
    Size,
    Text,
    WholeNumber,
    parse_names,
)

CPU_OPTIONS = frozenset({"nthreads", "memory_limit", "interface", "local_directory", "resources"})
UCX_SWITCHES = ("enable_tcp_over_ucx", "enable_nvlink", "enable_infiniband", "enable_rdmacm")


def _parse_libraries(value: object) -> tuple[str, ...]:
    return tuple(map(OneOf("cupy", "torch"), parse_names(value)))


def _parse_resources(value: object) -> dict[str, float]:
    error = BadValueError(f"{value!r} is not a map of names to amounts", "write it like {GPU: 1}")
    if not isinstance(value, dict):
        raise error
    for name, amount in value.items():
        is_number = re.fullmatch(r"(0|[1-9][0-9]{0,17})(\.[0-9]+)?(e[+-][0-9]{2})?", str(amount))
        if not (str(name).replace("-", "_").isidentifier() and is_number):
            raise error
    return {name: json.loads(str(amount)) for name, amount in value.items()}


class WorkerOptions(Section):
    nthreads: Annotated[int, PlainValidator(WholeNumber(1, 1024))] | None = None
    """Threads.
    Default: 1; on CPU, the cores shared out."""
    memory_limit: Limit = None
    """Host memory limit.
    Default: 80% of the head's memory, or 95% of another node's, shared out."""
    interface: Text | None = None
    """The network interface that workers listen on."""
    local_directory: Folder | None = None
    """Where data spills to disk.
    Default: the node's `scratch` folder."""
    resources: Annotated[dict[str, float], PlainValidator(_parse_resources)] | None = None
    """Dask's abstract resources, such as `{GPU: 1}`."""

    device_memory_limit: Limit = None
    """Where Dask-CUDA's own spilling begins. It is no cap, and cuDF frames bypass it while cuDF spills.
    Default: 0.8."""
    enable_cudf_spill: Flag | None = None
    """cuDF moves columns to host memory when the GPU is full. It covers workers, scheduler and scripts.
    Such columns never go on to disk.
    Default: `true`."""
    cudf_spill_stats: Annotated[int, PlainValidator(WholeNumber(0, 2))] | None = None
    """Detail of cuDF's spill statistics, 0 to 2.
    Default: 0."""
    pre_import: Names | None = None
    """Modules that workers import at their start."""

    rmm_async: Flag | None = None
    """CUDA's async allocator. `false` alone leaves RMM unset, as cudf-polars wants.
    Default: `true`, unless a pool or managed memory is set."""
    rmm_pool_size: Size | None = None
    """A pool, taken at the start."""
    rmm_maximum_pool_size: Size | None = None
    """A cap on the pool or the async allocator. The rest is for the scheduler and scripts.
    Default: on the head, all but 10% of the GPU or 2 GiB, whichever is more; on `kubernetes`, `ssh`,
    `slurm` and `pbs`, or with several GPU types, 85% unless the pool is in bytes."""
    rmm_release_threshold: Size | None = None
    """Above this, the async allocator gives unused memory back."""
    rmm_managed_memory: Flag | None = None
    """Managed memory. Its pool may be larger than the GPU.
    Default: `false`."""
    rmm_track_allocations: Flag | None = None
    """Shows allocations on the dashboard, at some cost.
    Default: `false`."""
    rmm_log_directory: Folder | None = None
    """Where RMM logs every allocation."""
    set_rmm_allocator_for_libs: Annotated[tuple[str, ...], PlainValidator(_parse_libraries)] | None = None
    """`cupy`, `torch` or both allocate through RMM."""

    enable_tcp_over_ucx: Flag | None = None
    """Lets UCX use TCP.
    Default: UCX decides."""
    enable_nvlink: Flag | None = None
    """Lets UCX use NVLink.
    Default: UCX decides."""
    enable_infiniband: Flag | None = None
    """Lets UCX use InfiniBand.
    Default: UCX decides."""
    enable_rdmacm: Flag | None = None
    """Has UCX connect through the RDMA connection manager.
    Default: UCX decides."""
    net_devices: Names | None = None
    """Becomes `UCX_NET_DEVICES`."""

    def without_ucx(self) -> "WorkerOptions":
        return self.model_copy(update=dict.fromkeys((*UCX_SWITCHES, "net_devices")))

    @property
    def uses_async(self) -> bool:
        """The default allocator, which yields to a pool or to managed memory."""
        if self.rmm_async is not None:
            return self.rmm_async
        return not (self.rmm_pool_size or self.rmm_managed_memory)

    @property
    def allocator(self) -> str:
        if self.uses_async:
            return "async"
        if self.rmm_pool_size:
            return "managed-pool" if self.rmm_managed_memory else "pool"
        return "managed" if self.rmm_managed_memory else "unset"
