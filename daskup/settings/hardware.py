"""Checks whether the settings fit the GPUs that a target has."""

from collections.abc import Iterator
from dataclasses import dataclass

from daskup.errors import Problem
from daskup.settings.section import option_path
from daskup.settings.values import format_size
from daskup.settings.worker_options import CPU_OPTIONS, WorkerOptions

MIG_ADVICE = "list the MIG instances' UUIDs, as `nvidia-smi -L` shows them, in CUDA_VISIBLE_DEVICES"
MIG_PARENT_ADVICE = (
    "get the right to monitor MIG, which NVIDIA_MIG_MONITOR_DEVICES=all gives a privileged container"
)
_DEVICE_SIZES = ("rmm_pool_size", "rmm_maximum_pool_size", "rmm_release_threshold", "device_memory_limit")


@dataclass(frozen=True)
class GpuModel:
    name: str
    # None where the GPU shares the host's memory, and 0 where its size is not known beforehand.
    memory: int | None

    def bytes_of(self, size: int | float) -> int:
        return int(size * (self.memory or 0)) if isinstance(size, float) else size


ANY_GPU = GpuModel("GPU", 0)


def spills_cudf(options: WorkerOptions, gpu: GpuModel) -> bool:
    """Spilling is on by default, on every GPU that has memory of its own."""
    return gpu.memory is not None and options.enable_cudf_spill is not False


def misfits(options: WorkerOptions, gpu: GpuModel) -> Iterator[Problem]:
    if gpu.memory is None:
        yield from _shared_memory_misfits(options, gpu)
        return
    if not gpu.memory:
        return
    for name in _DEVICE_SIZES:
        size = getattr(options, name)
        # Managed memory exists to be oversubscribed.
        if size and gpu.bytes_of(size) >= gpu.memory and not options.rmm_managed_memory:
            what = f"{format_size(size)} does not fit the {gpu.name}, which has {format_size(gpu.memory)}"
            fix = "write a smaller size, or a share such as 0.8"
            yield Problem(option_path(name), what, fix, (option_path("rmm_managed_memory"),))
    pool, maximum = options.rmm_pool_size, options.rmm_maximum_pool_size
    if pool and maximum and type(pool) is not type(maximum):
        yield from pool_above_maximum(gpu.bytes_of(pool), gpu.bytes_of(maximum))


def pool_above_maximum(pool: int | float, maximum: int | float) -> Iterator[Problem]:
    if pool > maximum:
        what = f"{format_size(pool)} is above rmmMaximumPoolSize, {format_size(maximum)}"
        yield Problem(option_path("rmm_pool_size"), what, "lower it, or raise the maximum")


def _shared_memory_misfits(options: WorkerOptions, gpu: GpuModel) -> Iterator[Problem]:
    reason = f"the {gpu.name} has no memory of its own"
    for name in ("enable_cudf_spill", "device_memory_limit"):
        if getattr(options, name):
            yield Problem(option_path(name), f"cannot work: {reason}", "remove it")
    for name in _DEVICE_SIZES[:-1]:
        if isinstance(getattr(options, name), float):
            yield Problem(option_path(name), f"cannot be a share: {reason}", "write a size such as 32GB")


def unused_on_cpu(options: WorkerOptions) -> Iterator[str]:
    if unused := sorted(map(option_path, options.model_fields_set - CPU_OPTIONS)):
        yield f"CPU workers ignore {', '.join(unused)}."
