"""The same cluster for Dask Gateway, which adds addresses, names and TLS itself, and starts no agent."""

from dataclasses import dataclass
from typing import Any

from daskup.node.placeholders import placeholder
from daskup.node.spec import JOB_SCRATCH
from daskup.plan.config import preload_flags, resident_config
from daskup.plan.jobs import job_config
from daskup.plan.node import PRELOAD, engine_env, warm_up_env
from daskup.plan.placement import Placement
from daskup.plan.workers import SCHEDULER_PROGRAM, render_flags, worker_flags, worker_program
from daskup.settings.model import Settings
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
    # For a job's workers, these go after all the others.
    job_worker_flags: list[str]
    env: dict[str, str]
    dask: dict[str, Any]


def plan_gateway(settings: Settings, worker: Placement) -> GatewayPlan:
    over_tls = {"transport": "tls", "worker_options": settings.worker_options.without_ucx()}
    settings = settings.model_copy(update=over_tls)
    flags = {"nthreads": 1} | worker_flags(settings, worker)
    last = {name: flags.pop(name) for name in _CONTESTED}
    owned = {"distributed": {"comm": {"require-encryption": True}}} | job_config(settings, worker)
    return GatewayPlan(
        scheduler=[*SCHEDULER_PROGRAM, *preload_flags(settings, "scheduler", worker, PRELOAD)],
        worker=[*worker_program(worker), *render_flags(flags), *preload_flags(settings, "worker", worker)],
        last_worker_flags=render_flags(last),
        job_worker_flags=render_flags({"local_directory": placeholder(JOB_SCRATCH)}),
        env=engine_env(settings.worker_options, worker) | warm_up_env(settings, worker) | settings.variables,
        dask=merge_dask_config(resident_config(settings, worker.gpu is not None), owned),
    )
