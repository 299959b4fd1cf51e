"""What Gateway's clusters, the hub's notebooks and the standing cluster share: GPUs and people."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from daskup.backends.gke.settings import gke_path
from daskup.backends.kubernetes.gateway_settings import gateway_path
from daskup.backends.kubernetes.jupyterhub_settings import hub_path, jupyterhub_conflicts
from daskup.errors import Problem
from daskup.settings.section import config_path

if TYPE_CHECKING:
    from daskup.settings.model import Settings

_GPUS_TO_SHARE = 4
# Enough for smoke to see data move.
_COMMAND_WORKERS = 2
_MAX_GPUS = config_path("max_gpus")


def pod_ceiling(settings: Settings, workers: int) -> int:
    """The most GPUs in use at once, or on CPU the most Dask pods. `workers` is the standing cluster's."""
    if settings.max_gpus is not None:
        return settings.max_gpus
    cap = settings.gateway.max_workers if settings.gpu_mode == "none" else None
    return settings.most_workers(workers) + (
        max(_GPUS_TO_SHARE, (cap or 0) + 1) if settings.has_hub_or_gateway else 0
    )


def worker_cap(settings: Settings, workers: int) -> int:
    """Of one Gateway cluster, whose scheduler takes a GPU too."""
    return settings.gateway.max_workers or max(
        1, pod_ceiling(settings, workers) - settings.most_workers(workers) - 1
    )


def command_workers(settings: Settings, workers: int) -> int:
    """Of a Gateway cluster that daskup's commands start."""
    return settings.gateway.command_workers or min(_COMMAND_WORKERS, worker_cap(settings, workers))


def people_with_passwords(settings: Settings) -> list[str]:
    hub, gateway = settings.jupyterhub, settings.gateway
    on_hub = hub.people if hub.enabled and not hub.oauth.provider else ()
    return sorted({*on_hub, *(gateway.users if gateway.enabled else ())})


def hub_people(settings: Settings) -> list[str]:
    return sorted(settings.jupyterhub.people) if settings.jupyterhub.enabled else []


def everyone_listed(settings: Settings) -> list[str]:
    """On the hub or on Gateway. The hub's people may use Gateway too."""
    return sorted({*hub_people(settings), *(settings.gateway.users if settings.gateway.enabled else ())})


def hub_conflicts(settings: Settings) -> Iterator[Problem]:
    for name in ("gateway", "jupyterhub"):
        given, switch = getattr(settings, name).model_fields_set, config_path(name, "enabled")
        if given and "enabled" not in given:
            yield Problem(config_path(name), "has settings, but is off", f"set {switch}", (switch,))
    if settings.jupyterhub.enabled:
        yield from jupyterhub_conflicts(settings.jupyterhub)
    elif settings.gke.home_disks and "enabled" not in settings.jupyterhub.model_fields_set:
        yield Problem(gke_path("home_disks"), "has no use without a hub", "remove it", (hub_path("enabled"),))


def gateway_misfits(settings: Settings, workers: int) -> Iterator[Problem]:
    ceiling, cap = pod_ceiling(settings, workers), worker_cap(settings, workers)
    if settings.gpu_mode != "none" and cap >= ceiling:
        what = f"is {ceiling}, and a Gateway cluster needs {cap + 1}: one for its scheduler and each worker"
        fix = f"write {workers + cap + 1}" + (f", or lower {gateway_path('max_workers')}" if cap > 1 else "")
        yield Problem(_MAX_GPUS, what, fix)
    if (settings.gateway.command_workers or 0) > cap:
        fix = f"lower it, or raise {gateway_path('max_workers')}"
        what = f"is above the {cap} workers that a cluster may have"
        yield Problem(gateway_path("command_workers"), what, fix, (gateway_path("max_workers"), _MAX_GPUS))
