"""The head's and the workers' Secret and Deployment."""

import hashlib
import hmac
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from daskup import release
from daskup.k8s.pod.shared import NODE_FOLDER, PodFolder
from daskup.k8s.site import Site
from daskup.k8s.templates import Manifest, render
from daskup.node.spec import NodePlan
from daskup.plan import Endpoints, Placement, plan_node
from daskup.settings import Settings
from daskup.settings.pod_values import GPU_RESOURCE, amount_of
from daskup.targets.kubernetes.layout import DASHBOARD_PORT, DASK_CONTAINER, SCHEDULER_PORT, UCX_PORT, Names

# Where GKE mounts the driver, which CUDA images no longer search, and then their own folder.
LIBRARY_PATH = "/usr/local/nvidia/lib64:/usr/local/cuda/lib64"
GPU_TOLERATION = {"key": GPU_RESOURCE, "operator": "Exists", "effect": "NoSchedule"}
# CUDA images ask for every GPU of the node, which NVIDIA's runtime would grant.
_NO_GPUS = {"NVIDIA_VISIBLE_DEVICES": "void"}
_POD_NAME = {"name": "DASKUP_POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}


@dataclass(frozen=True)
class Node:
    settings: Settings
    site: Site
    names: Names
    role: str  # head or worker

    @property
    def is_head(self) -> bool:
        return self.role == "head"

    @property
    def plan(self) -> NodePlan:
        resources = self.site.resources(self.settings.kubernetes.resources)
        placement = Placement(
            folder=NODE_FOLDER,
            is_head=self.is_head,
            head=Endpoints(self.names.cluster, SCHEDULER_PORT, DASHBOARD_PORT, UCX_PORT),
            workers=1,
            cluster_workers=self.site.workers,
            cores=int(amount_of(resources["limits"].get("cpu") or resources["requests"]["cpu"])),
            host_memory=int(amount_of(resources["limits"]["memory"])),
            gpu=self.site.gpu,
            stop_command=("touch", str(PodFolder(Path(NODE_FOLDER)).stop_request)),
        )
        return plan_node(self.settings, placement)

    def files(self, tls: Mapping[str, str], late_env: Mapping[str, object]) -> dict[str, str]:
        plan = self.plan
        env = plan.env | {name: str(value) for name, value in late_env.items()}
        if self.site.gpu and "LD_LIBRARY_PATH" in env:
            env["LD_LIBRARY_PATH"] += f":{LIBRARY_PATH}"
        # The limits come through the keeper, so that a change in them restarts nothing.
        fixed = replace(plan, env=env).to_dict() | {"limits": None}
        always = self.settings.packages or ()
        named = {re.split(r"[^\w.-]", each.lower())[0] for each in always}
        if_missing = {module: each for module, each in self.site.packages.items() if module not in named}
        packages = {"always": always, "ifMissing": if_missing}
        return {**tls, "plan.json": json.dumps(fixed, sort_keys=True), "packages.json": json.dumps(packages)}

    def secret(self, files: object) -> Manifest:
        return render("node", "secret", self.names, name=self.names.of(self.role), files=files)

    def deployment(self, files_digest: object) -> Manifest:
        site, section, names = self.site, self.settings.kubernetes, self.names
        resources = site.resources(section.resources)
        selector = site.head_selector if self.is_head else site.worker_selector
        annotations = {
            # The autoscaler would otherwise move a worker, and lose what it holds.
            "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
            "kubectl.kubernetes.io/default-container": DASK_CONTAINER,
            **(section.pod_annotations or {}),
            "daskup/files": files_digest,
        }
        return render(
            "node",
            "deployment",
            names,
            name=names.of(self.role),
            labels=names.labels(self.role),
            annotations=annotations,
            # The Service's name then leads the head to itself, even where a pod cannot call its Service.
            hostname=names.cluster if self.is_head else None,
            account=section.service_account or names.cluster,
            node_selector={**(section.node_selector or {}), **selector},
            tolerations=[*([GPU_TOLERATION] if site.gpu else []), *site.tolerations, *section.tolerations],
            runtime_class=section.runtime_class,
            pull_secrets=[{"name": name} for name in section.image_pull_secrets],
            user=section.run_as_user,
            image=self.settings.image or release.default_image(),
            pull_policy=section.image_pull_policy,
            dask_arguments=self._arguments("dask"),
            dask_env=_env({**site.env, **({"LD_LIBRARY_PATH": LIBRARY_PATH} if site.gpu else _NO_GPUS)}),
            keeper_arguments=self._arguments("keeper"),
            keeper_env=_env(_NO_GPUS),
            resources=resources,
            shared_memory=resources["limits"]["memory"],
        )

    def _arguments(self, container: str) -> list[str]:
        return [
            *("python", "/daskup/boot/pod.zip", container),
            f"--node={'head' if self.is_head else '$(DASKUP_POD)'}",
            f"--namespace={self.names.namespace}",
            f"--cluster={self.names.cluster}",
        ]


def digest_of(files: Mapping[str, str]) -> str:
    """Keyed, so that nobody can test guesses at a password in `env` against it."""
    content = json.dumps(files, sort_keys=True).encode()
    return hmac.new(files["worker.key"].encode(), content, hashlib.sha256).hexdigest()[:16]


def _env(variables: Mapping[str, str]) -> list[dict[str, Any]]:
    return [_POD_NAME, *({"name": name, "value": value} for name, value in variables.items())]
