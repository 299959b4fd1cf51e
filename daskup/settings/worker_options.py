"""Dask-CUDA's worker options, under their own names. None leaves the choice to daskup."""

from typing import Annotated

from pydantic import PlainValidator

from daskup.settings.section import Section
from daskup.settings.values import (
    BadValueError,
    Flag,
    Folder,
    Limit,
    Names,
    Size,
    Text,
    one_of,
    parse_names,
    whole_number,
)

CPU_OPTIONS = frozenset({"nthreads", "memory_limit", "interface", "local_directory", "resources"})
UCX_SWITCHES = ("enable_tcp_over_ucx", "enable_nvlink", "enable_infiniband", "enable_rdmacm")


def _parse_libraries(value: object) -> tuple[str, ...]:
    return tuple(map(one_of("cupy", "torch"), parse_names(value)))


def _parse_resources(value: object) -> dict[str, float]:
    error = BadValueError(f"{value!r} is not a map of names to amounts", "write it like {GPU: 1}")
    if not isinstance(value, dict):
        raise error
    for name, amount in value.items():
        if not str(name).replace("-", "_").isidentifier() or type(amount) not in (int, float):
            raise error
    return dict(value)


class WorkerOptions(Section):
    nthreads: Annotated[int, PlainValidator(whole_number(1, 1024))] | None = None
    memory_limit: Limit = None
    interface: Text | None = None
    local_directory: Folder | None = None
    resources: Annotated[dict[str, float], PlainValidator(_parse_resources)] | None = None

    device_memory_limit: Limit = None
    enable_cudf_spill: Flag | None = None
    cudf_spill_stats: Annotated[int, PlainValidator(whole_number(0, 2))] | None = None
    pre_import: Names | None = None

    rmm_async: Flag | None = None
    rmm_pool_size: Size | None = None
    rmm_maximum_pool_size: Size | None = None
    rmm_release_threshold: Size | None = None
    rmm_managed_memory: Flag | None = None
    rmm_track_allocations: Flag | None = None
    rmm_log_directory: Folder | None = None
    set_rmm_allocator_for_libs: Annotated[tuple[str, ...], PlainValidator(_parse_libraries)] | None = None

    enable_tcp_over_ucx: Flag | None = None
    enable_nvlink: Flag | None = None
    enable_infiniband: Flag | None = None
    enable_rdmacm: Flag | None = None
    net_devices: Names | None = None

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
