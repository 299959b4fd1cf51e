"""What the head needs to give each job a scheduler of its own, and to tell how many jobs fit."""

from dataclasses import asdict
from typing import Any

from daskup.node.placeholders import placeholder
from daskup.node.spec import JOB_PORT, JOBS_KEY, PACKAGE_IN_ZIP, SPILL_SHARE_KEY, JobPlan
from daskup.plan.config import preload_flags
from daskup.plan.placement import Placement
from daskup.plan.workers import SCHEDULER_PROGRAM, render_flags
from daskup.settings.hardware import spills_cudf
from daskup.settings.model import Settings
from daskup.settings.passthrough import parse_dask_config

_PRELOAD = f"{PACKAGE_IN_ZIP}.jobs.scheduler"
# Dask-CUDA's default.
_SPILL_SHARE = 0.8


def job_config(settings: Settings, placement: Placement) -> dict[str, Any]:
    """The part of a node's Dask config that daskup's own preloads read."""
    protocols = ["tls", *(["ucx"] if settings.transport == "ucx" else [])]
    flags = {
        "host": placement.bind_host,
        "protocol": protocols,
        "port": [placeholder(JOB_PORT), *("0" for _ in protocols[1:])],
        "dashboard_address": "127.0.0.1:0",
    }
    plan = JobPlan(
        scheduler=[
            *SCHEDULER_PROGRAM,
            *render_flags(dict(flags)),
            *preload_flags(settings, "scheduler", placement, _PRELOAD),
        ],
        protocol=protocols[-1],
        host=None if placement.head.is_service else placement.head.host,
        gpu_claim=_gpu_claim(settings, placement),
    )
    section, _, key = JOBS_KEY.partition(".")
    config = parse_dask_config(_spill_share(settings, placement))
    return {section: config.get(section, {}) | {key: asdict(plan)}}


def _gpu_claim(settings: Settings, placement: Placement) -> int | float | None:
    """A job gives memory back by spilling it, and only if its allocator lets go of what is free."""
    options, gpu = settings.worker_options, placement.gpu
    if not gpu or options.rmm_managed_memory or (options.allocator != "pool" and spills_cudf(options, gpu)):
        return None
    return options.rmm_maximum_pool_size or 1.0


def _spill_share(settings: Settings, placement: Placement) -> dict[str, float]:
    limit = settings.worker_options.device_memory_limit
    share = _SPILL_SHARE if limit is None else limit
    return {SPILL_SHARE_KEY: share} if placement.gpu and isinstance(share, float) else {}
