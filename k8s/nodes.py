"""The head's and the workers' Secret and Deployment."""

import hashlib
import hmac
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from daskup import release
from daskup.backends.kubernetes.layout import DASK_CONTAINER, Names
from daskup.k8s import pod_parts, results
from daskup.k8s.pod.shared import RESULTS_FOLDER
from daskup.k8s.site import Site
from daskup.k8s.templates import Manifest, render
from daskup.k8s.user_sources import UserSources
from daskup.node.deadlines import STOP_SECONDS
from daskup.node.spec import MACHINE_VARIABLE, NodePlan
from daskup.plan import plan_node
from daskup.settings.model import Settings

_POD_NAME = {"name": "DASKUP_POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
_MACHINE = {"name": MACHINE_VARIABLE, "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}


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
    def has_volume(self) -> bool:
        return self.is_head and not self.site.results_url and bool(self.settings.kubernetes.results_size)

    @property
    def plan(self) -> NodePlan:
        resources = self.site.resources(self.settings.kubernetes.resources)
        placement = pod_parts.placement(self.site, self.names, resources, self.is_head)
        if self.is_head:
            placement = replace(
                placement, results=RESULTS_FOLDER if self.has_volume else self.site.results_url
            )
        return plan_node(self.settings, placement)

    def files(self, tls: Mapping[str, str], late_env: Mapping[str, str]) -> dict[str, str]:
        plan = self.plan
        env = pod_parts.secret_env(self.site, plan.env, late_env)
        # The limits come through the keeper, so that a change in them restarts nothing.
        fixed = replace(plan, env=env).to_dict() | {"limits": None}
        packages = pod_parts.packages(self.settings, self.site.packages)
        return {**tls, "plan.json": json.dumps(fixed, sort_keys=True), "packages.json": json.dumps(packages)}

    def secret(self, files: object) -> Manifest:
        return render("node", "secret", self.names, name=self.names.of(self.role), files=files)

    def deployment(self, files_digest: object) -> Manifest:
        site, section, names = self.site, self.settings.kubernetes, self.names
        resources = site.resources(section.resources)
        selector = site.head_selector if self.is_head else site.worker_selector
        annotations = {
            "kubectl.kubernetes.io/default-container": DASK_CONTAINER,
            **pod_parts.annotations(self.settings),
            "daskup/files": files_digest,
        }
        node = "head" if self.is_head else "$(DASKUP_POD)"
        theirs = UserSources(section)
        deployment = render(
            "node",
            "deployment",
            names,
            name=names.of(self.role),
            labels=names.labels(self.role),
            annotations=annotations,
            # The Service's name then leads the head to itself, even where a pod cannot call its Service.
            hostname=names.cluster if self.is_head else None,
            account=pod_parts.account(self.settings, names),
            grace_seconds=STOP_SECONDS,
            node_selector=pod_parts.node_selector(self.settings, selector),
            tolerations=pod_parts.tolerations(self.settings, site),
            runtime_class=section.runtime_class,
            pull_secrets=pod_parts.pull_secrets(self.settings),
            user=section.run_as_user,
            image=self.settings.image or release.default_image(),
            pull_policy=section.image_pull_policy,
            dask_arguments=pod_parts.arguments("dask", node, names),
            dask_env=_env(pod_parts.open_env(site, bool(site.gpu))),
            env_from=theirs.env_from,
            keeper_arguments=pod_parts.arguments("keeper", node, names),
            keeper_env=_env(pod_parts.NO_GPUS),
            resources=resources,
            shared_memory=resources["limits"]["memory"],
        )
        pod = deployment["spec"]["template"]["spec"]
        pod["volumes"] += theirs.volumes
        pod["securityContext"] |= theirs.ownership
        pod["containers"][0]["volumeMounts"] += theirs.mounts
        if self.has_volume:
            results.mount_in_head(pod, self.settings, names)
        return deployment


def digest_of(files: Mapping[str, str]) -> str:
    """Keyed, so that nobody can test guesses at a password in `env` against it."""
    content = json.dumps(files, sort_keys=True).encode()
    return hmac.new(files["worker.key"].encode(), content, hashlib.sha256).hexdigest()[:16]


def _env(variables: Mapping[str, str]) -> list[dict[str, Any]]:
    return [_POD_NAME, _MACHINE, *({"name": name, "value": value} for name, value in variables.items())]
