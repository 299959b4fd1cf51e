"""Puts one node's plan together."""

from pathlib import Path

from daskup.node.folder import NodeFolder
from daskup.node.spec import PACKAGE_IN_ZIP, WARM_UP_VARIABLE, Command, Limits, NodePlan
from daskup.plan.config import node_config, preload_flags
from daskup.plan.jobs import job_config
from daskup.plan.placement import Placement
from daskup.plan.workers import SCHEDULER_PROGRAM, plan_workers, render_flags
from daskup.settings.hardware import spills_cudf
from daskup.settings.model import Settings
from daskup.settings.passthrough import merge_dask_config
from daskup.settings.values import NEVER
from daskup.settings.worker_options import WorkerOptions

PRELOAD = f"{PACKAGE_IN_ZIP}.preload"
# Or UCX takes the async allocator's memory through the host.
_UCX_STAGING = {"UCX_RNDV_FRAG_MEM_TYPES": "cuda", "UCX_RNDV_PIPELINE_ERROR_HANDLING": "y"}
_READING_THREADS = 12


def plan_node(settings: Settings, placement: Placement) -> NodePlan:
    return NodePlan(
        address=placement.head.scheduler_address,
        scheduler=_plan_scheduler(settings, placement) if placement.is_head else None,
        workers=plan_workers(settings, placement),
        limits=_plan_limits(settings, placement),
        env=_shared_env(settings, placement) | settings.variables,
        dask=merge_dask_config(node_config(settings, placement), job_config(settings, placement)),
        results=placement.results if placement.is_head else None,
    )


def _plan_limits(settings: Settings, placement: Placement) -> Limits:
    return Limits(
        cluster_workers=placement.cluster_workers,
        start_seconds=settings.start_seconds,
        idle_seconds=None if settings.idle_seconds == NEVER else settings.idle_seconds,
        lifetime_seconds=None if settings.lifetime_seconds == NEVER else settings.lifetime_seconds,
        max_workers=settings.most_workers(placement.cluster_workers),
        fixed_workers=placement.fixed_workers or placement.workers,
        node_workers=placement.node_workers or placement.workers or 1,
        price_factors=list(placement.price_factors),
        boot_seconds=settings.traits.boot_seconds,
        shrink_seconds=None if settings.shrink_seconds == NEVER else settings.shrink_seconds,
    )


def _plan_scheduler(settings: Settings, placement: Placement) -> Command:
    head = placement.head
    listeners = {"tls": head.scheduler_port} | ({"ucx": head.ucx_port} if settings.transport == "ucx" else {})
    flags = {
        "host": placement.bind_host,
        "protocol": list(listeners),
        "port": list(map(str, listeners.values())),
        "dashboard_address": f"{placement.dashboard_host}:{head.dashboard_port}",
    }
    devices = placement.head_devices
    return Command(
        arguments=[
            *SCHEDULER_PROGRAM,
            *render_flags(dict(flags)),
            *preload_flags(settings, "scheduler", placement, PRELOAD),
        ],
        env={} if devices is None else {"CUDA_VISIBLE_DEVICES": devices},
    )


def dashboard_port_in(plan: NodePlan) -> int:
    assert plan.scheduler
    (flag,) = (each for each in plan.scheduler.arguments if each.startswith("--dashboard-address="))
    return int(flag.rpartition(":")[2])


def _shared_env(settings: Settings, placement: Placement) -> dict[str, str]:
    return {
        "DASK_CONFIG": str(NodeFolder(Path(placement.folder)).dask_config),
        # setproctitle, where installed, would overwrite the variable by which a node's processes are found.
        "SPT_NOENV": "1",
        **engine_env(settings.worker_options, placement),
        **(_UCX_STAGING if placement.gpu and settings.transport == "ucx" else {}),
        **warm_up_env(settings, placement),
        **_kernel_cache_env(settings, placement),
    }


def _kernel_cache_env(settings: Settings, placement: Placement) -> dict[str, str]:
    """The caches are in the home folder by default, which a container loses when it restarts."""
    if not (placement.gpu and settings.traits.has_containers):
        return {}
    folder = NodeFolder(Path(placement.folder)).kernels
    return {"CUDA_CACHE_PATH": str(folder / "cuda"), "CUPY_CACHE_DIR": str(folder / "cupy")}


def warm_up_env(settings: Settings, placement: Placement) -> dict[str, str]:
    is_wanted = bool(placement.gpu) if settings.warm_up is None else settings.warm_up
    return {WARM_UP_VARIABLE: "cudf" if placement.gpu else "pandas"} if is_wanted else {}


def engine_env(options: WorkerOptions, placement: Placement) -> dict[str, str]:
    env = {}
    if placement.gpu:
        # The workers' flag covers only them. Scheduler and scripts must agree, or cuDF frames fail to load.
        env["CUDF_SPILL"] = "on" if spills_cudf(options, placement.gpu) else "off"
        env["DASK_CUDF_SPILL_WARNING"] = "False"
        # Makes CUDA number the GPUs as nvidia-smi and Dask-CUDA do.
        env["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
        env["KVIKIO_NTHREADS"] = str(_READING_THREADS)
        # UCX would log to a job's standard output, and warn there of a variable that UCXX itself sets.
        env |= {"UCX_LOG_FILE": "stderr", "UCX_WARN_UNUSED_ENV_VARS": "n"}
    if options.net_devices:
        env["UCX_NET_DEVICES"] = ",".join(options.net_devices)
    return env
