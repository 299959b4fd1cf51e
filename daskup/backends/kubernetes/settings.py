"""The keys under `daskup:kubernetes`, which both Kubernetes targets read."""

import json
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import Field, PlainValidator

from daskup.backends.kubernetes import pod_sources, pod_values
from daskup.errors import Problem
from daskup.settings.ranges import Cidrs, cover_much_of_the_internet
from daskup.settings.section import Section, config_path
from daskup.settings.values import BadValueError, Flag, Text, WholeNumber

_ObjectName = Annotated[str, PlainValidator(pod_values.parse_object_name)]
_Annotations = Annotated[dict[str, str], PlainValidator(pod_values.parse_annotations)]
_NOT_ON_GKE = {
    "kubeconfig": "the gke target makes its own cluster",
    "context": "the gke target makes its own cluster",
    "service_account": "the pods' account is the one bound to the bucket",
    "device_plugin": "GKE runs a device plugin of its own",
    "results_size": "results go to the bucket",
    "results_storage_class": "results go to the bucket",
}


def kubernetes_path(field: str) -> str:
    return config_path("kubernetes", field)


def _parse_kubeconfig(value: object) -> str:
    if isinstance(value, Mapping):
        return json.dumps(value)
    # The value is not shown, as it may hold a key.
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise BadValueError("is neither a path nor a kubeconfig", "write the file's path, or its content")
    return value


class KubernetesSettings(Section):
    kubeconfig: Annotated[str, PlainValidator(_parse_kubeconfig)] | None = Field(default=None, repr=False)
    """A path, or the content as a secret.
    Default: `KUBECONFIG`, or `~/.kube/config`."""
    context: Text | None = None
    """If the current context later leads to another Kubernetes, `up` refuses until you name one.
    Default: the current one."""
    namespace: Annotated[str, PlainValidator(pod_values.parse_namespace)] | None = None
    """Yours. It is made if it is missing, and never deleted.
    Default: a new one, which `destroy` deletes unless it holds kept results or homes; `daskup` on `gke`."""

    node_selector: Annotated[dict[str, str], PlainValidator(pod_values.parse_labels)] | None = None
    """As in a pod's spec."""
    tolerations: Annotated[tuple[dict[str, Any], ...], PlainValidator(pod_values.parse_tolerations)] = ()
    """As in a pod's spec.
    Default: GPU pods tolerate the taint `nvidia.com/gpu`."""
    resources: Annotated[pod_values.Resources, PlainValidator(pod_values.parse_resources)] | None = None
    """`requests` and `limits` for each pod. Memory is always limited, and Dask's own limit follows it.
    Each pod has one GPU.
    Default: 1 CPU and 12Gi; with `gpu: none`, 500m and 4Gi; on `gke`, a share of the node."""
    image_pull_secrets: Annotated[tuple[str, ...], PlainValidator(pod_values.parse_object_names)] = ()
    """As in a pod's spec, or only the names."""
    image_pull_policy: (
        Annotated[str, PlainValidator(pod_values.named_choice("Always", "IfNotPresent", "Never"))] | None
    ) = None
    """As in a pod's spec."""
    service_account: _ObjectName | None = None
    """One in your `namespace`, for example with a cloud identity. It gets the [pods'
    role](kubernetes.md#rights).
    Default: a new one."""
    runtime_class: _ObjectName | None = None
    """Needed where NVIDIA's runtime is not the default one, as on k3s: `nvidia`."""
    pod_annotations: _Annotations | None = None
    """Added to every Dask pod."""
    volumes: Annotated[tuple[pod_sources.Volume, ...], PlainValidator(pod_sources.parse_volumes)] = ()
    """[Claims, Secrets and ConfigMaps](company.md#volumes-and-variables-on-kubernetes) to mount in every
    Dask pod and notebook, such as `{claim: datasets, mountPath: /data}`. They are read-only unless
    `writable`."""
    env_from: Annotated[tuple[pod_sources.EnvSource, ...], PlainValidator(pod_sources.parse_env_sources)] = ()
    """Secrets and ConfigMaps whose keys become variables there, such as `{secret: database}`."""
    # The RAPIDS image's user. Kubernetes cannot tell from a name that it is not root.
    run_as_user: Annotated[int, PlainValidator(WholeNumber(1, 2**31 - 1))] = 1001
    """The image's user. It cannot be root.
    Default: 1001, RAPIDS' user."""
    device_plugin: Flag = False
    """Installs NVIDIA's device plugin in `kube-system`, on the selected nodes. They need the driver and
    NVIDIA's runtime already. Refused on GKE."""

    results_size: Annotated[str | None, PlainValidator(pod_values.parse_volume_size)] = "20Gi"
    """The size of the [volume for jobs' results](kubernetes.md#results) when it is first made. With `none`
    there is no volume, and results go with the head's pod.
    Default: `20Gi`."""
    results_storage_class: _ObjectName | None = None
    """That volume's class when it is first made.
    Default: the default class."""

    load_balancer: Flag = False
    """Exposes port 8786 alone."""
    load_balancer_annotations: _Annotations | None = None
    """For your cloud's options, such as an internal address."""
    allowed_cidrs: Cidrs = ()
    """The IPv4 ranges that may reach the load balancer. It needs at least one."""
    allow_whole_internet: Flag = False
    """Needed for ranges that cover a quarter of the internet or more."""


def kubernetes_conflicts(section: KubernetesSettings, on_gke: bool, on_gpu: bool) -> Iterator[Problem]:
    if on_gke:
        for name, reason in _NOT_ON_GKE.items():
            if name in section.model_fields_set and getattr(section, name):
                yield Problem(kubernetes_path(name), f"does not apply: {reason}", "remove it")
        if section.namespace and (section.namespace == "default" or section.namespace.startswith("kube-")):
            yield Problem(kubernetes_path("namespace"), "is one of Kubernetes' own", "name a new one")
    elif section.device_plugin and not on_gpu:
        yield Problem(kubernetes_path("device_plugin"), "has no use, as daskup:gpu is none", "remove it")
    if not (on_gke or section.namespace):
        namespace = kubernetes_path("namespace")
        for name in ("service_account", "volumes", "env_from"):
            if getattr(section, name):
                what = "cannot be in the new namespace that the stack would make"
                yield Problem(kubernetes_path(name), what, f"name its own in {namespace}", (namespace,))
    if section.results_storage_class and not (section.results_size or on_gke):
        size = kubernetes_path("results_size")
        what = f"has no effect, as {size} is none"
        yield Problem(kubernetes_path("results_storage_class"), what, "remove it", (size,))
    yield from _load_balancer_conflicts(section)


def _load_balancer_conflicts(section: KubernetesSettings) -> Iterator[Problem]:
    switch, ranges = kubernetes_path("load_balancer"), kubernetes_path("allowed_cidrs")
    if not section.load_balancer:
        for name in ("allowed_cidrs", "load_balancer_annotations"):
            if getattr(section, name):
                fix = f"set {switch} to true, or remove it"
                yield Problem(kubernetes_path(name), "has no effect without a load balancer", fix, (switch,))
    elif not section.allowed_cidrs:
        fix = "name the source ranges that may reach it, such as [203.0.113.0/24]"
        yield Problem(ranges, f"is needed with {switch}", fix)
    elif cover_much_of_the_internet(section.allowed_cidrs) and not section.allow_whole_internet:
        consent = kubernetes_path("allow_whole_internet")
        what = "opens the scheduler's port to the whole internet or much of it"
        yield Problem(ranges, what, f"name your own ranges, or set {consent} to true", (consent,))
