"""Holds the settings for Gateway and the hub against the pods' sizes and the Kubernetes."""

import re
from collections.abc import Callable, Iterator

from daskup.backends.kubernetes.api import Api
from daskup.backends.kubernetes.gateway_settings import gateway_path
from daskup.backends.kubernetes.hub_settings import gateway_misfits, pod_ceiling, worker_cap
from daskup.backends.kubernetes.jupyterhub_settings import hub_path
from daskup.backends.kubernetes.pod_values import amount_of
from daskup.backends.kubernetes.settings import kubernetes_path
from daskup.errors import Problem
from daskup.infra.kubernetes.storage_classes import missing_class
from daskup.k8s.hub.given_values import problems_in_values
from daskup.k8s.site import Site
from daskup.settings.model import Settings
from daskup.settings.parse import Findings
from daskup.settings.section import option_path

_LEAST_MINOR = {"gateway": 30, "jupyterhub": 28}
_GATEWAY_RIGHTS = (
    "create clusterroles.rbac.authorization.k8s.io",
    "create clusterrolebindings.rbac.authorization.k8s.io",
    "create customresourcedefinitions.apiextensions.k8s.io",
)


def describe_hub(settings: Settings, site: Site) -> Iterator[str]:
    if settings.gateway.enabled:
        yield f"Gateway, with up to {worker_cap(settings, site.workers)} workers a cluster."
    if settings.jupyterhub.enabled:
        yield f"JupyterHub for {', '.join(settings.jupyterhub.people)}."
    if settings.has_hub_or_gateway and site.gpu:
        yield f"At most {pod_ceiling(settings, site.workers)} GPUs in all."


def check_hub(settings: Settings, site: Site, findings: Findings) -> None:
    findings.add(problems_in_values(settings))
    if not settings.gateway.enabled:
        return
    findings.add(gateway_misfits(settings, site.workers))
    limit = settings.worker_options.memory_limit
    for name, size in settings.gateway.sizes.items():
        if isinstance(limit, int) and limit > amount_of(size["requests"].get("memory", str(limit))):
            what = f"{name} has less memory than {option_path('memory_limit')}"
            findings.add([Problem(gateway_path("sizes"), what, "raise it, or remove that limit")])
    if settings.transport == "ucx":
        findings.warnings.append("Gateway's clusters use TLS. UCX applies to the standing cluster alone.")


def preflight_hub(
    settings: Settings, api: Api, version: str, may: Callable[[str, str | None], bool], findings: Findings
) -> None:
    minor = re.match(r"v1\.(\d+)", version)
    for name, least in _LEAST_MINOR.items():
        if getattr(settings, name).enabled and minor and int(minor[1]) < least:
            what = f"needs Kubernetes 1.{least} or later, and this is {version}"
            findings.add([Problem(f"daskup:{name}.enabled", what, "upgrade Kubernetes")])
    if settings.gateway.enabled and (lacking := [right for right in _GATEWAY_RIGHTS if not may(right, None)]):
        what = f"Gateway's chart is installed for the whole Kubernetes, and you may not: {', '.join(lacking)}"
        findings.add([Problem(gateway_path("enabled"), what, "ask its owner to run `up`")])
    hub = settings.jupyterhub
    # With a database of their own, they may have arranged their own storage.
    if hub.enabled and (hub.storage_class or "db" not in hub.values.get("hub", {})):
        findings.add(missing_class(api, hub.storage_class, hub_path("storage_class"), "the homes"))
    if settings.has_hub_or_gateway and settings.kubernetes.namespace and settings.gpu_mode != "none":
        findings.warnings.append(
            f"The quota of daskup:maxGpus holds for every pod in {kubernetes_path('namespace')}."
        )
