"""What the standing cluster's, Gateway's and the hub's pods have in common."""

import re
from collections.abc import Mapping
from typing import Any

from daskup.backends.kubernetes.layout import DASHBOARD_PORT, SCHEDULER_PORT, UCX_PORT, Names
from daskup.backends.kubernetes.pod_values import GPU_RESOURCE, Resources, amount_of
from daskup.k8s.pod.shared import BOOT_FOLDER, NODE_FOLDER
from daskup.k8s.site import Site
from daskup.plan import Endpoints, Placement
from daskup.settings.model import Settings

PROGRAM = ("python", f"{BOOT_FOLDER}/pod.zip")
GPU_TOLERATION = {"key": GPU_RESOURCE, "operator": "Exists", "effect": "NoSchedule"}
# Where GKE mounts the driver, which CUDA images no longer search, and then their own folder.
LIBRARY_PATH = "/usr/local/nvidia/lib64:/usr/local/cuda/lib64"
# CUDA images ask for every GPU of the node, which NVIDIA's runtime would grant.
NO_GPUS = {"NVIDIA_VISIBLE_DEVICES": "void"}
# An autoscaler would otherwise move a pod, and lose what it holds. Each reads only its own annotation.
PINNED = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"}


def placement(site: Site, names: Names, resources: Resources, is_head: bool) -> Placement:
    return Placement(
        folder=NODE_FOLDER,
        is_head=is_head,
        head=Endpoints(names.cluster, SCHEDULER_PORT, DASHBOARD_PORT, UCX_PORT, is_service=True),
        workers=1,
        cluster_workers=site.workers,
        cores=int(amount_of(resources["limits"].get("cpu") or resources["requests"]["cpu"])),
        host_memory=int(amount_of(resources["limits"]["memory"])),
        gpu=site.gpu,
        price_factors=site.price_factors,
    )


def arguments(job: str, node: str, names: Names) -> list[str]:
    return [*PROGRAM, job, f"--node={node}", f"--namespace={names.namespace}", f"--cluster={names.cluster}"]


def open_env(site: Site, on_gpu: bool) -> dict[str, str]:
    """The variables that stand in a pod's spec."""
    return {**site.env, **({"LD_LIBRARY_PATH": LIBRARY_PATH} if on_gpu else NO_GPUS)}


def secret_env(site: Site, planned: Mapping[str, str], late: Mapping[str, str]) -> dict[str, str]:
    env = {**planned, **late}
    if site.gpu and "LD_LIBRARY_PATH" in env:
        env["LD_LIBRARY_PATH"] += f":{LIBRARY_PATH}"
    return env


def packages(settings: Settings, by_module: Mapping[str, str]) -> dict[str, Any]:
    """The user's are always installed, and win. Ours are installed where the image lacks their module."""
    always = settings.packages or ()
    named = {re.split(r"[^\w.-]", each.lower())[0].replace("-", "_") for each in always}
    return {
        "always": always,
        "ifMissing": {name: pin for name, pin in by_module.items() if name not in named},
    }


def annotations(settings: Settings) -> dict[str, str]:
    return PINNED | (settings.kubernetes.pod_annotations or {})


def tolerations(settings: Settings, site: Site) -> list[dict[str, Any]]:
    return [*([GPU_TOLERATION] if site.gpu else []), *site.tolerations, *settings.kubernetes.tolerations]


def node_selector(settings: Settings, of_site: Mapping[str, str]) -> dict[str, str]:
    return {**(settings.kubernetes.node_selector or {}), **of_site}


def account(settings: Settings, names: Names) -> str:
    return settings.kubernetes.service_account or names.cluster


def pull_secrets(settings: Settings) -> list[dict[str, str]]:
    return [{"name": name} for name in settings.kubernetes.image_pull_secrets]
