"""Describes the kubernetes target, on which the gke target builds."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from daskup.backends.kubernetes.gateway_settings import GatewaySettings
from daskup.backends.kubernetes.hub_settings import hub_conflicts
from daskup.backends.kubernetes.jupyterhub_settings import JupyterHubSettings
from daskup.backends.kubernetes.settings import KubernetesSettings, kubernetes_conflicts
from daskup.backends.target import Target
from daskup.errors import Problem
from daskup.settings.common import CommonSettings
from daskup.settings.scaling import path_of_ceiling
from daskup.settings.section import config_path
from daskup.settings.values import Count

if TYPE_CHECKING:
    from daskup.settings.model import Settings


class KubernetesStack(CommonSettings):
    max_gpus: Count | None = None
    """On `gke`, the most GPUs that the pools may have. On both Kubernetes targets it is a quota on the
    namespace, unless that is yours and the stack has neither Gateway nor a hub.
    Default: `maxWorkers`, plus 4 with Gateway or the hub."""
    kubernetes: KubernetesSettings = KubernetesSettings()
    """For [`target: kubernetes`](kubernetes.md), and except for `kubeconfig`, `context`, `serviceAccount`,
    `devicePlugin` and the results' volume also for `gke`."""
    gateway: GatewaySettings = GatewaySettings()
    """[Dask Gateway](hub.md#gateway), on both Kubernetes targets."""
    jupyterhub: JupyterHubSettings = JupyterHubSettings()
    """[JupyterHub](hub.md#the-hub), on both Kubernetes targets."""

    @property
    def has_hub_or_gateway(self) -> bool:
        return self.gateway.enabled or self.jupyterhub.enabled

    @property
    def images(self) -> list[str]:
        """Every container image that the settings name."""
        named = (self.image, *self.gateway.images.values(), self.jupyterhub.image)
        return list(dict.fromkeys(filter(None, named)))


def stack_conflicts(settings: "Settings", on_gke: bool = False) -> Iterator[Problem]:
    on_gpu = settings.gpu_mode != "none"
    yield from kubernetes_conflicts(settings.kubernetes, on_gke, on_gpu)
    yield from hub_conflicts(settings)
    if settings.max_gpus is None:
        return
    path = config_path("max_gpus")
    if not on_gpu:
        yield Problem(path, "has no effect, as daskup:gpu is none", "remove it")
    elif settings.max_gpus < settings.most_workers(1 if settings.workers is None else settings.workers):
        yield Problem(
            path, "is below the number of workers", f"raise it, or lower {path_of_ceiling(settings)}"
        )
    elif settings.kubernetes.namespace and not (on_gke or settings.has_hub_or_gateway):
        what = "is a quota, which would hold for everyone in your namespace"
        yield Problem(path, what, "remove it or daskup:kubernetes.namespace")


def _with_kubeconfig(locator: dict[str, Any], outputs: Mapping[str, Any]) -> dict[str, Any]:
    """A stack that was given a kubeconfig as text exports it, since a client may have none of its own."""
    if isinstance(kubeconfig := outputs.get("kubeconfig"), str):
        return locator | {"access": locator["access"] | {"content": kubeconfig}}
    return locator


TARGET = Target(
    backend="daskup.backends.kubernetes.backend:KubernetesBackend",
    settings=KubernetesStack,
    conflicts=stack_conflicts,
    extra="kubernetes",
    has_containers=True,
    needs_durable_state=True,
    pulumi_package="kubernetes",
    client_locator=_with_kubeconfig,
    key_hints={"load_balancer_source_ranges": "use daskup:kubernetes.allowedCidrs"},
    start_hints={
        "Insufficient nvidia.com/gpu": "Each worker needs a free GPU. Lower daskup:workers, or add GPU "
        "nodes.",
        "untolerated taint": "If those are the nodes to use, set daskup:kubernetes.tolerations.",
        "Insufficient memory": "A pod may be too large for the nodes: see daskup:kubernetes.resources.",
        "results: has no volume yet": "Check daskup:kubernetes.resultsStorageClass, or set resultsSize to "
        "none.",
        "Multi-Attach": "A claim in daskup:kubernetes.volumes must allow several nodes at once.",
        "CreateContainerConfigError": "All that daskup:kubernetes.envFrom names must be in the namespace.",
        "OOMKilled": "Raise the memory under daskup:kubernetes.resources.",
        "ImagePull": "Check daskup:image, and for a private one daskup:kubernetes.imagePullSecrets.",
    },
    destroy_hint="If its whole Kubernetes is gone, also set PULUMI_K8S_DELETE_UNREACHABLE=true.",
)
