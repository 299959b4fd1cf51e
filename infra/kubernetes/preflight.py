"""Holds the settings against the user's Kubernetes, before anything is created."""

import functools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import pulumi

from daskup.backends.kubernetes.access import Access, ContextError, KubeconfigError
from daskup.backends.kubernetes.api import Api, ApiError
from daskup.backends.kubernetes.pod_values import GPU_RESOURCE, amount_of
from daskup.backends.kubernetes.settings import KubernetesSettings, kubernetes_path
from daskup.errors import ClusterError, Problem
from daskup.infra.explicit_providers import explicit_provider, provider_setting
from daskup.infra.kubernetes.hub_preflight import check_hub, preflight_hub
from daskup.infra.kubernetes.rights import check_rights, exists, may
from daskup.infra.kubernetes.source_checks import check_sources
from daskup.infra.kubernetes.storage_classes import missing_class
from daskup.k8s.site import Site
from daskup.settings.hardware import ANY_GPU, unused_on_cpu
from daskup.settings.model import Settings
from daskup.settings.parse import Findings
from daskup.settings.scaling import scaling_problems
from daskup.settings.section import option_path
from daskup.settings.values import UNKNOWN, format_size

_KUBECONFIG, _CONTEXT, _NAMESPACE = map(kubernetes_path, ("kubeconfig", "context", "namespace"))


@dataclass(frozen=True)
class Preflight:
    site: Site
    # None in a preview that does not know the kubeconfig yet.
    access: Access | None
    follows_current_context: bool
    provider: pulumi.ProviderResource | None


def run_preflight(
    settings: Settings, opts: pulumi.ResourceOptions | None, findings: Findings
) -> Preflight | None:
    section = settings.kubernetes
    workers = 1 if settings.workers is None else settings.workers
    # The GPU pod fits the smallest common GPU node, which has 4 cores and 16 GB.
    site = (
        Site(workers, None, "500m", "4Gi")
        if settings.gpu_mode == "none"
        else Site(workers, ANY_GPU, "1", "12Gi")
    )
    check_pod_size(settings, site, findings)
    check_hub(settings, site, findings)

    provider = None if section.kubeconfig or section.context else explicit_provider(opts, "kubernetes")
    kubeconfig = section.kubeconfig or provider_setting(provider, "kubernetes", "kubeconfig")
    context = section.context or provider_setting(provider, "kubernetes", "context")
    if UNKNOWN in (kubeconfig, context):
        return Preflight(site, None, False, provider)
    if not findings.unreadable.isdisjoint((_KUBECONFIG, _CONTEXT)):
        return None
    try:
        access = Access.resolve(kubeconfig, context)
    except ContextError as error:
        findings.add([Problem(_CONTEXT, str(error), "name one of the kubeconfig's contexts")])
        return None
    except KubeconfigError as error:
        fix = "write the path or the content of one that kubectl can use, or set KUBECONFIG"
        findings.add([Problem(_KUBECONFIG, str(error), fix)])
        return None
    if settings.preflight:
        try:
            _preflight(settings, site, Api(access), findings)
        except ClusterError as error:
            fix = "check the context with `kubectl version`, or set daskup:preflight to false"
            findings.add([Problem(_CONTEXT, str(error), fix)])
    return Preflight(site, access, not (context or access.content), provider)


def check_pod_size(settings: Settings, site: Site, findings: Findings) -> None:
    findings.add(scaling_problems(settings, site.workers))
    options = settings.worker_options
    memory = int(amount_of(site.resources(settings.kubernetes.resources)["limits"]["memory"]))
    if isinstance(options.memory_limit, int) and options.memory_limit > memory:
        resources = kubernetes_path("resources")
        what, fix = f"is more than a pod's {format_size(memory)}", f"lower it, or raise {resources}"
        findings.add([Problem(option_path("memory_limit"), what, fix, (resources,))])
    if not site.gpu:
        findings.warnings += unused_on_cpu(options)


def _preflight(settings: Settings, site: Site, api: Api, findings: Findings) -> None:
    section = settings.kubernetes
    version = api.call("GET", "/version").get("gitVersion", "")
    if section.device_plugin and "-gke." in version:
        what = "must stay off on GKE, which runs a device plugin of its own"
        findings.add([Problem(kubernetes_path("device_plugin"), what, "remove it")])
    if section.namespace != UNKNOWN and _NAMESPACE not in findings.unreadable:
        check_rights(api, settings, findings)
        findings.add(_missing_account(api, section))
        if section.namespace:
            check_sources(api, section.namespace, settings, site.workers, findings)
    if site.workers and section.results_size:
        without = f"; or set {kubernetes_path('results_size')} to none, and lose results at every stop"
        path = kubernetes_path("results_storage_class")
        findings.add(missing_class(api, section.results_storage_class, path, "jobs' results", without))
    preflight_hub(settings, api, version, functools.partial(may, api), findings)
    if site.gpu and site.workers and not section.device_plugin:
        findings.warnings += _too_few_gpus(api, section, settings.most_workers(site.workers))


def _missing_account(api: Api, section: KubernetesSettings) -> Iterator[Problem]:
    namespace, account = section.namespace, section.service_account
    if namespace and account and not exists(api, f"namespaces/{namespace}/serviceaccounts/{account}"):
        what = f"{account} does not exist in {namespace}"
        yield Problem(kubernetes_path("service_account"), what, "create it, or remove the setting")


def _too_few_gpus(api: Api, section: KubernetesSettings, workers: int) -> Iterator[str]:
    selector = ",".join(f"{key}={value}" for key, value in (section.node_selector or {}).items())
    with suppress(ApiError):  # Many users may not list nodes.
        nodes = api.items("/api/v1/nodes", labelSelector=selector)
        gpus = sum(int(node["status"].get("allocatable", {}).get(GPU_RESOURCE, 0)) for node in nodes)
        if gpus < workers:
            plugin = f" If nodes have GPUs and no device plugin, set {kubernetes_path('device_plugin')}."
            yield (
                f"The nodes offer {gpus} of the {workers} GPUs needed, so pods will wait for an autoscaler."
                + ("" if gpus else plugin)
            )
