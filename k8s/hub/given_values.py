"""Checks the user's Helm values against the charts' keys, and refuses those that daskup must set."""

import functools
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml

from daskup.backends.kubernetes.gateway_settings import gateway_path
from daskup.backends.kubernetes.jupyterhub_settings import hub_path
from daskup.errors import Problem
from daskup.k8s.hub.charts import GATEWAY_CHART, HUB_CHART, Chart
from daskup.settings.model import Settings

_NEEDED = "remove it; daskup's own wiring rests on it"
_LOGIN = f"remove it; list people in {hub_path('users')}, and for OAuth use {hub_path('oauth')}"
_PUBLIC = f"remove it; {hub_path('public_host')} opens the hub, with HTTPS"
_NO_HTTPS = "remove it; Gateway has no HTTPS of its own, so it is reached through a tunnel or from the hub"
_OWNED = {
    GATEWAY_CHART: {
        **dict.fromkeys(("fullnameOverride", "nameOverride", "controller.enabled"), _NEEDED),
        **dict.fromkeys(("gateway.prefix", "gateway.backend.namespace", "traefik.installTraefik"), _NEEDED),
        "traefik.service.ports": _NEEDED,
        **dict.fromkeys(("traefik.service.type", "traefik.service.spec", "traefik.dashboard"), _NO_HTTPS),
        "gateway.auth": f"remove it; list people in {gateway_path('users')}, or turn the hub on",
        "gateway.backend.image": "use daskup:image, or daskup:gateway.images",
    },
    HUB_CHART: {
        **dict.fromkeys(("fullnameOverride", "nameOverride", "hub.baseUrl", "singleuser.cmd"), _NEEDED),
        "hub.config.JupyterHub.authenticator_class": _LOGIN,
        **{f"hub.config.Authenticator.{key}": _LOGIN for key in ("allowed_users", "admin_users")},
        **dict.fromkeys(("proxy.service.type", "proxy.service.externalIPs", "proxy.https"), _PUBLIC),
        **dict.fromkeys(("hub.service.type", "httpRoute"), _PUBLIC),
        "singleuser.storage.homeMountPath": _NEEDED,
    },
}


def problems_in_values(settings: Settings) -> Iterator[Problem]:
    hub = settings.jupyterhub
    if settings.gateway.enabled:
        yield from _problems(GATEWAY_CHART, gateway_path("values"), settings.gateway.values, "")
    if hub.enabled:
        yield from _problems(HUB_CHART, hub_path("values"), hub.values, "")
        if hub.has_ingress and not hub.values["ingress"].get("tls"):
            yield Problem(f"{hub_path('values')}.ingress", "has no HTTPS", "add ingress.tls")


def _problems(chart: Chart, setting: str, values: Mapping[str, Any], above: str) -> Iterator[Problem]:
    known = _keys_of(chart)
    for key, value in values.items():
        path = f"{above}.{key}".lstrip(".")
        if fix := _OWNED[chart].get(path):
            yield Problem(f"{setting}.{path}", "is set by daskup", fix)
        elif key == "allow_all" and above.startswith("hub.config."):
            yield Problem(f"{setting}.{path}", "is set by daskup", _LOGIN)
        elif above in known and key not in known[above]:
            what = f"is not a value of the {chart.name} chart there"
            yield Problem(f"{setting}.{path}", what, _fix_for(key, above, known))
        elif above == "hub.config" and not key[:1].isupper():
            what, fix = "is not a class of JupyterHub's", "write it like hub.config.KubeSpawner.NAME"
            yield Problem(f"{setting}.{path}", what, fix)
        elif isinstance(value, Mapping):
            yield from _problems(chart, setting, value, path)
        elif path in known or any(each.startswith(f"{path}.") for each in _OWNED[chart]):
            yield Problem(f"{setting}.{path}", "is not a map", "put values under it, or remove it")


def _fix_for(key: str, above: str, known: Mapping[str, list[str]]) -> str:
    def closeness(place: str) -> tuple[int, int]:
        return -len(set(place.split(".")) & set(above.split("."))), len(place)

    if "." in key:
        return "write each part of the name on a line of its own, indented under the one before"
    if places := sorted((place for place, keys in known.items() if key in keys), key=closeness):
        return f"move it under {' or '.join(place or 'values' for place in places[:3])}"
    near = get_close_matches(key, known[above], n=1)
    return f"did you mean {near[0]}?" if near else f"remove it; the values here are {', '.join(known[above])}"


@functools.cache
def _keys_of(chart: Chart) -> dict[str, list[str]]:
    from kubernetes.client import V1Container, V1PodSpec

    outline = yaml.safe_load((Path(__file__).parent / "chart_keys.yaml").read_text())[chart.name]
    known = {path.strip("."): keys.split() for path, keys in outline.items()}
    # The chart's schema takes anything in these, and Kubernetes drops what it does not know.
    for role in ("scheduler", "worker") if chart == GATEWAY_CHART else ():
        known[f"gateway.backend.{role}.extraPodConfig"] = list(V1PodSpec.attribute_map.values())
        known[f"gateway.backend.{role}.extraContainerConfig"] = list(V1Container.attribute_map.values())
    return known
