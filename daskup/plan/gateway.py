"""The same cluster for Dask Gateway, which adds addresses, names and TLS itself, and starts no agent."""

from dataclasses import dataclass
from typing import Any

from daskup.plan.config import preload_flags, resident_config
from daskup.plan.node import PRELOAD, SCHEDULER_PROGRAM, engine_env, warm_up_env
from daskup.plan.placement import Placement
from daskup.plan.workers import render_flags, worker_flags, worker_program
from daskup.settings import Settings
from daskup.settings.passthrough import merge_dask_config

# Gateway appends these too, and the last one counts.
_CONTESTED = ("dashboard_address", "memory_limit", "nthreads")


@dataclass(frozen=True)
class GatewayPlan:
    """Arguments are for the pod's own Python."""

    scheduler: list[str]
    worker: list[str]
    # They go after Gateway's own.
    last_worker_flags: list[str]
    env: dict[str, str]
    dask: dict[str, Any]


def plan_gateway(settings: Settings, worker: Placement) -> GatewayPlan:
    over_tls = {"transport": "tls", "worker_options": settings.worker_options.without_ucx()}
    settings = settings.model_copy(update=over_tls)
    flags = {"nthreads": 1} | worker_flags(settings, worker)
    last = {name: flags.pop(name) for name in _CONTESTED}
    encrypted = {"distributed": {"comm": {"require-encryption": True}}}
    on_gpu = worker.gpu is not None
    return GatewayPlan(
        scheduler=[*SCHEDULER_PROGRAM, f"--preload={PRELOAD}", *preload_flags(settings, "scheduler", on_gpu)],
        worker=[*worker_program(worker), *render_flags(flags), *preload_flags(settings, "worker", on_gpu)],
        last_worker_flags=render_flags(last),
        env=engine_env(settings.worker_options, worker) | warm_up_env(settings, worker) | settings.variables,
        dask=merge_dask_config(resident_config(settings, on_gpu), encrypted),
    )
