"""Finds settings that are valid alone but wrong together. Dask-CUDA would silently ignore several."""

from collections.abc import Iterator

from daskup.backends.registry import all_targets
from daskup.backends.target import Target
from daskup.errors import Problem
from daskup.settings.hardware import pool_above_maximum
from daskup.settings.model import Settings, keys_in_order
from daskup.settings.passthrough import dask_problems, env_problems
from daskup.settings.section import config_path, option_path
from daskup.settings.values import NEVER
from daskup.settings.worker_options import UCX_SWITCHES, WorkerOptions

_TARGET = "daskup:target"
_TRANSPORT = "daskup:transport"
_ALLOCATOR = tuple(map(option_path, ("rmm_async", "rmm_pool_size", "rmm_managed_memory")))


def conflicts(settings: Settings) -> Iterator[Problem]:
    yield from _target_conflicts(settings)
    yield from _allocator_conflicts(settings.worker_options)
    yield from _transport_conflicts(settings)
    yield from settings.traits.conflicts(settings)
    yield from env_problems(settings.env)
    yield from dask_problems(settings.dask)
    if settings.start_seconds == NEVER:
        yield Problem("daskup:startTimeout", "cannot be never", "write a long duration, such as 2h")


def doubts(settings: Settings) -> Iterator[str]:
    options = settings.worker_options
    if options.enable_nvlink and not options.rmm_pool_size:
        yield f"NVLink is slow without a memory pool. Set {option_path('rmm_pool_size')}, to 0.8 for example."
    if options.rmm_log_directory and options.allocator == "unset":
        yield f"{option_path('rmm_log_directory')} has no effect while RMM is left unset."


def _target_conflicts(settings: Settings) -> Iterator[Problem]:
    targets = all_targets()
    for key in keys_in_order(Settings):
        if key in settings.model_fields_set and not _applies(key, settings.traits):
            others = " or ".join(name for name, target in targets.items() if _applies(key, target))
            fix = f"remove it, or set {_TARGET} to {others}"
            yield Problem(config_path(key), f"does not apply to target {settings.target}", fix, (_TARGET,))
    if settings.gpu == "auto" and not settings.traits.is_this_machine:
        others = " or ".join(name for name, target in targets.items() if target.is_this_machine)
        yield Problem("daskup:gpu", f"auto works on the {others} target only", "write required or none")


def _applies(key: str, target: Target) -> bool:
    return target.has_containers if key in ("image", "packages") else key in target.settings.model_fields


def _allocator_conflicts(options: WorkerOptions) -> Iterator[Problem]:
    pool, maximum = options.rmm_pool_size, options.rmm_maximum_pool_size
    for rival in ("rmm_pool_size", "rmm_managed_memory"):
        if options.rmm_async and getattr(options, rival):
            what = f"cannot be combined with {option_path(rival)}"
            yield Problem(option_path("rmm_async"), what, "keep one of the two")
    if options.rmm_release_threshold and not options.uses_async:
        fix = "remove it, or set rmmAsync: true and remove rmmPoolSize and rmmManagedMemory"
        yield Problem(option_path("rmm_release_threshold"), "needs the async allocator", fix, _ALLOCATOR)
    if maximum and not pool and not options.uses_async:
        what = "has no effect without a pool or the async allocator"
        yield Problem(option_path("rmm_maximum_pool_size"), what, "set rmmPoolSize, or remove it", _ALLOCATOR)
    if pool and maximum and type(pool) is type(maximum):
        yield from pool_above_maximum(pool, maximum)


def _transport_conflicts(settings: Settings) -> Iterator[Problem]:
    options = settings.worker_options
    if options.enable_nvlink and options.rmm_managed_memory:
        what = f"cannot be combined with {option_path('rmm_managed_memory')}"
        yield Problem(option_path("enable_nvlink"), what, "keep one of the two")
    if options.enable_rdmacm and not options.enable_infiniband:
        infiniband = option_path("enable_infiniband")
        fix = f"set {infiniband} to true, or remove it"
        yield Problem(option_path("enable_rdmacm"), "needs InfiniBand", fix, (infiniband,))
    if settings.transport != "ucx":
        for name in (*UCX_SWITCHES, "net_devices"):
            if getattr(options, name):
                fix = f"set {_TRANSPORT} to ucx, or remove it"
                yield Problem(option_path(name), "has no effect without UCX", fix, (_TRANSPORT,))
        return
    if settings.gpu_mode == "none":
        yield Problem(_TRANSPORT, "ucx needs GPUs, and daskup:gpu is none", "write tls")
    if settings.traits.shares_machines and not settings.allow_unauthenticated_ucx:
        consent = config_path("allow_unauthenticated_ucx")
        what = "UCX has no authentication: whoever can reach this machine's ports could run code as you"
        yield Problem(_TRANSPORT, what, f"write tls, or set {consent} to true", (consent, _TARGET))
