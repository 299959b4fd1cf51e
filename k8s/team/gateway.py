"""The values for Gateway's chart."""

import math
from typing import Any

from daskup import release
from daskup.k8s import pod_parts
from daskup.k8s.team.charts import Values, config_program, image_values, merged
from daskup.k8s.team.launch import VOLUME_MOUNTS, Team, launched
from daskup.k8s.templates import Manifest, fill, render
from daskup.node import dashboard_links
from daskup.plan.config import GUARD_FLAG
from daskup.settings.gateway import DEFAULT_CHOICE
from daskup.settings.pod_values import Resources, amount_of
from daskup.settings.team import worker_cap
from daskup.settings.values import NEVER
from daskup.targets.kubernetes.team_layout import (
    GATEWAY_LABEL,
    GATEWAY_SERVICE,
    HUB_API_URL,
    TRAEFIK_PORT,
    gateway_prefix,
    gateway_release,
    traefik_labels,
)

FILES = "gateway"
LOGINS = "gateway-logins"
_LEAST_CORES_LIMIT = 4


def gateway_values(team: Team, logins_digest: object) -> Values:
    settings, gateway = team.settings, team.settings.gateway
    has_hub = settings.jupyterhub.enabled
    hub_login = {"apiUrl": HUB_API_URL, "jupyterhubServiceName": GATEWAY_SERVICE}
    # This class lets nobody in. Our configuration replaces it.
    nobody = {"class": "dask_gateway_server.auth.Authenticator"}
    size = _sizes(team)[DEFAULT_CHOICE]
    ours = fill(
        "gateway-values",
        "values",
        prefix=gateway_prefix(has_hub) or "/",
        auth={"type": "jupyterhub", "jupyterhub": hub_login}
        if has_hub
        else {"type": "custom", "custom": nobody},
        logins_secret=team.names.of(LOGINS),
        logins_digest=logins_digest,
        config=config_program("gateway_config.py", _config(team), dashboard_links),
        image=image_values(_images(team)[DEFAULT_CHOICE])
        | ({"pullPolicy": policy} if (policy := settings.kubernetes.image_pull_policy) else {}),
        pull_secrets=pod_parts.pull_secrets(settings),
        env=pod_parts.open_env(team.site, bool(team.site.gpu)),
        scheduler=_pods(team, team.standard_size, is_scheduler=True),
        worker=_pods(team, size, is_scheduler=False),
    )
    return merged(ours, gateway.values)


def gateway_policies(team: Team) -> dict[str, Manifest]:
    values = {
        "gateway_labels": {GATEWAY_LABEL: gateway_release(team.names)},
        "traefik_labels": traefik_labels(team.names),
        "traefik_port": TRAEFIK_PORT,
    }
    return {
        part: render("team", part, team.names, name=team.names.of(part), **values)
        for part in ("gateway-policy", "traefik-policy")
    }


def _images(team: Team) -> dict[str, str]:
    return {DEFAULT_CHOICE: team.settings.image or release.default_image(), **team.settings.gateway.images}


def _sizes(team: Team) -> dict[str, Resources]:
    standard = team.standard_size
    others = {name: each for name, each in standard["limits"].items() if name not in ("cpu", "memory")}
    sizes = {
        name: team.site.resources({"requests": standard["requests"] | given["requests"], "limits": others})
        for name, given in team.settings.gateway.sizes.items()
    }
    return {DEFAULT_CHOICE: standard, **sizes}


def _config(team: Team) -> dict[str, Any]:
    settings, sizes = team.settings, _sizes(team)
    idle = settings.gateway.idle_timeout or settings.idle_seconds
    annotations = pod_parts.annotations(settings)
    cluster = {
        "scheduler_cmd": launched(
            "scheduler", ["python", *team.plan().scheduler], size=sizes[DEFAULT_CHOICE]
        ),
        "worker_cmd": _worker_command(team, sizes[DEFAULT_CHOICE]),
        "idle_timeout": 0 if idle == NEVER else idle,
        "cluster_max_workers": worker_cap(settings, team.site.workers),
        "scheduler_extra_pod_annotations": annotations,
        "worker_extra_pod_annotations": annotations,
    }
    choices = {
        "image": {name: {"image": image} for name, image in _images(team).items()},
        "size": {name: _size_overrides(team, size) for name, size in sizes.items()},
    }
    # The defaults are in the chart's own values, where the user's can change them.
    choices = {field: {**each, DEFAULT_CHOICE: {}} for field, each in choices.items()}
    return {
        "hasHub": settings.jupyterhub.enabled,
        "cluster": cluster,
        "choices": choices,
        "guardFlag": GUARD_FLAG,
    }


def _worker_command(team: Team, size: Resources) -> list[str]:
    plan = team.plan(size)
    return launched("worker", ["python", *plan.worker], plan.last_worker_flags, size)


def _size_overrides(team: Team, size: Resources) -> dict[str, Any]:
    cores, memory = _cores(size), _memory(size)
    return {
        "worker_cmd": _worker_command(team, size),
        "worker_cores": cores["request"],
        "worker_cores_limit": cores["limit"],
        "worker_memory": memory["request"],
        "worker_memory_limit": memory["limit"],
    }


def _cores(size: Resources) -> dict[str, float]:
    """Gateway cannot leave CPU unlimited."""
    request, limit = float(amount_of(size["requests"]["cpu"])), size["limits"].get("cpu")
    roomy = max(_LEAST_CORES_LIMIT, 2 * request)
    return {"request": request, "limit": float(amount_of(limit)) if limit else roomy}


def _memory(size: Resources) -> dict[str, str]:
    """Gateway's M is a mebibyte."""
    sides = {"request": size["requests"]["memory"], "limit": size["limits"]["memory"]}
    return {side: f"{amount_of(quantity) // 2**20}M" for side, quantity in sides.items()}


def _pods(team: Team, size: Resources, is_scheduler: bool) -> Values:
    settings, site = team.settings, team.site
    lifetime = settings.gateway.max_lifetime or settings.lifetime_seconds
    beyond_cpu_and_memory = {
        side: others
        for side, amounts in size.items()
        if (others := {name: each for name, each in amounts.items() if name not in ("cpu", "memory")})
    }
    values: Values = fill(
        "gateway-values",
        "pods",
        cores=_cores(size),
        memory=_memory(size),
        resources=beyond_cpu_and_memory,
        mounts=list(VOLUME_MOUNTS),
        volumes=team.volumes(FILES),
        # Workers go with their scheduler.
        deadline=math.ceil(lifetime) if is_scheduler and lifetime != NEVER else None,
        account=pod_parts.account(settings, team.names),
        node_selector=pod_parts.node_selector(
            settings, site.head_selector if is_scheduler else site.worker_selector
        ),
        tolerations=pod_parts.tolerations(settings, site),
        runtime_class=settings.kubernetes.runtime_class,
        user=settings.kubernetes.run_as_user,
    )
    return values
