"""The command that starts a node's workers."""

from dataclasses import replace
from pathlib import Path

from daskup.node.folder import NodeFolder
from daskup.node.placeholders import placeholder
from daskup.node.spec import JOB_ADDRESS, JOB_SCRATCH, PACKAGE_IN_ZIP, WorkersCommand
from daskup.plan.config import preload_flags
from daskup.plan.placement import Placement
from daskup.settings.hardware import GpuModel, spills_cudf
from daskup.settings.model import Settings
from daskup.settings.worker_options import CPU_OPTIONS, UCX_SWITCHES, WorkerOptions

SCHEDULER_PROGRAM = ("-m", "distributed.cli.dask_scheduler")
_GPU_WORKER = f"{PACKAGE_IN_ZIP}.gpu.worker.make_worker"
# The scheduler and each script hold a CUDA context of about 500 MB, and their results.
_HEAD_GPU_RESERVE = 2 * 2**30
_HEAD_GPU_SHARE = 0.1
_HEAD_CAP_ON_ANY_GPU = 0.85
_HEAD_HOST_SHARE = 0.2
_SYSTEM_HOST_SHARE = 0.05
# The agent keeps the real deadline. Without this flag a worker would outwait a dead agent for ever.
_DEATH_TIMEOUT = "24h"


def plan_workers(settings: Settings, placement: Placement) -> WorkersCommand | None:
    if not placement.workers:
        return None
    standing, of_jobs = _arguments(settings, placement)
    # A neighbour's worker gets the same share of the machine as each of the head's.
    others = placement.workers + len(placement.neighbours) - 1
    neighbour = replace(placement, workers=1, neighbours=(None,) * others)
    return WorkersCommand(
        arguments=standing,
        job_arguments=of_jobs,
        local_directory=settings.worker_options.local_directory,
        node_memory=placeholder("memory") if placement.host_memory is None else placement.host_memory,
        env=_devices_env(placement, placement.worker_devices),
        count=placement.workers,
        name_argument=f"--name={{node}}.{'gpu' if placement.gpu else 'cpu'}",
        neighbours=[_devices_env(placement, each) for each in placement.neighbours],
        neighbour_arguments=list(_arguments(settings, neighbour)) if placement.neighbours else [],
    )


def _arguments(settings: Settings, placement: Placement) -> tuple[list[str], list[str]]:
    """For the standing workers, and for a job's."""

    def arguments(address: str, **changes: object) -> list[str]:
        flags = render_flags(worker_flags(settings, placement) | changes)
        return [*worker_program(placement), address, *flags, *preload_flags(settings, "worker", placement)]

    return (
        arguments(placement.head.inner_address(settings.transport)),
        arguments(placeholder(JOB_ADDRESS), local_directory=placeholder(JOB_SCRATCH)),
    )


def _devices_env(placement: Placement, devices: str | None) -> dict[str, str]:
    return {"CUDA_VISIBLE_DEVICES": devices} if placement.gpu and devices is not None else {}


def worker_program(placement: Placement) -> list[str]:
    return ["-m", "dask_cuda.cli" if placement.gpu else "distributed.cli.dask_worker"]


def worker_flags(settings: Settings, placement: Placement) -> dict[str, object]:
    options = settings.worker_options
    kept = _HEAD_HOST_SHARE if placement.is_head else _SYSTEM_HOST_SHARE
    memory, cores, count = (
        placement.host_memory,
        placement.cores,
        placement.workers + len(placement.neighbours),
    )
    memory_limit = (
        _whole_mebibytes(memory * (1 - kept) / count)
        if memory is not None
        else placeholder("memory", (1 - kept) / count)
    )
    flags: dict[str, object] = {
        "protocol": settings.transport,
        "host": None if options.interface else placement.bind_host,
        "death_timeout": _DEATH_TIMEOUT,
        # Workers serve HTTP even with no dashboard, by default on every interface.
        "no_dashboard": True,
        "dashboard_address": "127.0.0.1:0",
        "local_directory": NodeFolder(Path(placement.folder)).scratch,
        "memory_limit": memory_limit,
    }
    if placement.gpu:
        flags |= gpu_flags(options, placement, placement.gpu) | {"worker_class": _GPU_WORKER}
    else:
        flags |= {
            "nworkers": placement.workers,
            "nthreads": max(1, cores // count) if cores is not None else placeholder("cpus", 1 / count),
        }
    return flags | options.model_dump(include=set(CPU_OPTIONS), exclude_none=True)


def gpu_flags(options: WorkerOptions, placement: Placement, gpu: GpuModel) -> dict[str, object]:
    flags: dict[str, object] = options.model_dump(exclude={*CPU_OPTIONS, *UCX_SWITCHES, "net_devices"})
    flags |= {"rmm_async": options.uses_async, "enable_cudf_spill": spills_cudf(options, gpu)}
    for switch in UCX_SWITCHES:
        if (wanted := getattr(options, switch)) is not None:
            flags[switch if wanted else switch.replace("enable", "disable")] = True
    if gpu.memory is None:
        flags["device_memory_limit"] = None  # Dask-CUDA refuses even "no limit" there.
    elif placement.is_head and options.allocator in ("async", "pool") and not options.rmm_maximum_pool_size:
        # Neither allocator gives memory back, so uncapped they would starve the scheduler.
        flags["rmm_maximum_pool_size"] = _cap_on_head(options.rmm_pool_size, gpu)
    return flags


def _cap_on_head(pool: int | float | None, gpu: GpuModel) -> int | float | None:
    if not gpu.memory:
        # A pool in bytes cannot be held against a share.
        return None if isinstance(pool, int) else max(pool or 0, _HEAD_CAP_ON_ANY_GPU)
    reserve = min(max(_HEAD_GPU_RESERVE, gpu.memory * _HEAD_GPU_SHARE), gpu.memory / 2)
    cap = _whole_mebibytes(gpu.memory - reserve)
    return pool if pool and gpu.bytes_of(pool) > cap else cap


def _whole_mebibytes(size: float) -> int:
    return max(1, int(size) // 2**20) * 2**20


def render_flags(flags: dict[str, object]) -> list[str]:
    """As `--name=value`, so that no value is taken for a flag. None and False are left out."""
    rendered = []
    for name, value in flags.items():
        flag = "--" + name.replace("_", "-")
        if isinstance(value, dict):
            value = [f"{key}={amount}" for key, amount in value.items()]
        if isinstance(value, list | tuple):
            value = ",".join(value) or None
        if value is not None and value is not False:
            rendered.append(flag if value is True else f"{flag}={value}")
    return rendered
