"""The volume for jobs' results: its claim, its place in the head's pod, and the pod that serves it alone."""

from daskup import release
from daskup.backends.kubernetes.layout import RESULTS_VOLUME, Names
from daskup.k8s import pod_parts
from daskup.k8s.pod.shared import RESULTS_FOLDER
from daskup.k8s.site import Site
from daskup.k8s.templates import Manifest, render
from daskup.settings.model import Settings

_POD_UID = {"name": "DASKUP_POD_UID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}}


def claim(settings: Settings, names: Names) -> Manifest:
    section = settings.kubernetes
    return render(
        "results",
        "claim",
        names,
        name=names.results,
        labels=names.labels("results"),
        storage_class=section.results_storage_class,
        size=section.results_size,
    )


def mount_in_head(pod: Manifest, settings: Settings, names: Names) -> None:
    """Only `dask` mounts it and serves it, since that container has no token for a link to lead to."""
    dask, keeper = pod["containers"]
    pod["securityContext"] |= {
        "fsGroup": settings.kubernetes.run_as_user,
        "fsGroupChangePolicy": "OnRootMismatch",
    }
    pod["volumes"].append({"name": RESULTS_VOLUME, "persistentVolumeClaim": {"claimName": names.results}})
    dask["volumeMounts"].append({"name": RESULTS_VOLUME, "mountPath": RESULTS_FOLDER})
    dask["env"].append(_POD_UID)
    for container in (dask, keeper):
        container["args"].append("--results")


def files_deployment(settings: Settings, site: Site, names: Names) -> Manifest:
    section = settings.kubernetes
    return render(
        "results",
        "files",
        names,
        name=names.files,
        labels=names.labels("files"),
        annotations=section.pod_annotations,
        account=pod_parts.account(settings, names),
        # A GPU cluster's selector would have an autoscaler start a GPU node.
        node_selector=None if site.gpu else section.node_selector,
        # A volume may be bound to the node that the head had.
        tolerations=pod_parts.tolerations(settings, site),
        pull_secrets=pod_parts.pull_secrets(settings),
        user=section.run_as_user,
        image=settings.image or release.default_image(),
        pull_policy=section.image_pull_policy,
        arguments=pod_parts.arguments("files", "files", names),
        env=[_POD_UID, *({"name": name, "value": value} for name, value in pod_parts.NO_GPUS.items())],
        claim=names.results,
    )
