"""The same cluster for launchers that take a worker class and keywords, such as dask-cloudprovider."""

from dataclasses import dataclass

from daskup.plan.node import engine_env
from daskup.plan.placement import Placement
from daskup.plan.workers import gpu_flags
from daskup.settings.model import Settings
from daskup.settings.values import NEVER
from daskup.settings.worker_options import CPU_OPTIONS


@dataclass(frozen=True)
class LauncherOptions:
    worker_class: str
    worker_options: dict[str, object]
    scheduler_options: dict[str, object]
    env: dict[str, str]


def launcher_options(settings: Settings, placement: Placement) -> LauncherOptions:
    """Over TLS, and without the options that are text: such launchers do not quote them."""
    options = settings.worker_options.without_ucx()
    chosen = options.model_dump(include=set(CPU_OPTIONS))
    if placement.gpu:
        chosen |= gpu_flags(options, placement, placement.gpu)
    idle = {} if settings.idle_seconds == NEVER else {"idle_timeout": f"{settings.idle_seconds:.0f}s"}
    return LauncherOptions(
        worker_class="dask_cuda.CUDAWorker" if placement.gpu else "distributed.Nanny",
        worker_options={
            **{name: value for name, value in chosen.items() if isinstance(value, int | float)},
            "death_timeout": round(settings.start_seconds),
            "dashboard_address": "127.0.0.1:0",
        },
        scheduler_options={
            # Such a launcher does not bring the guard.
            "dashboard_address": f"127.0.0.1:{placement.head.dashboard_port}",
            **idle,
        },
        env=engine_env(options, placement),
    )
