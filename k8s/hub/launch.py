"""What the launcher in Gateway's and the hub's pods is given."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from daskup import release
from daskup.backends.kubernetes.layout import Names
from daskup.backends.kubernetes.pod_values import Resources, amount_of
from daskup.k8s import pod_parts
from daskup.k8s.pod.shared import BOOT_FOLDER, LAUNCH_FILE, NODE_FOLDER, SECRET_FOLDER
from daskup.k8s.site import Site
from daskup.k8s.templates import Manifest, render
from daskup.plan import GatewayPlan, plan_gateway
from daskup.settings.model import Settings

# By module. The versions are those of the `notebook` extra.
_ON_SCHEDULER = ("dask_gateway",)
_IN_NOTEBOOK = ("dask_gateway", "jupyter_server_proxy", "jupyterhub", "jupyterlab")
_DASK_CONFIG = "dask.json"


@dataclass(frozen=True)
class HubSpec:
    settings: Settings
    site: Site
    names: Names

    @property
    def standard_size(self) -> Resources:
        return self.site.resources(self.settings.kubernetes.resources)

    def plan(self, size: Resources | None = None) -> GatewayPlan:
        worker = pod_parts.placement(self.site, self.names, size or self.standard_size, is_head=False)
        return plan_gateway(self.settings, worker)

    def launch_files(self, dask: Mapping[str, Any], late_env: Mapping[str, str]) -> dict[str, str]:
        env = pod_parts.secret_env(self.site, self.plan().env, late_env)
        packages = {
            role: pod_parts.packages(self.settings, {**self.site.packages, **_pinned(modules)})
            for role, modules in (("scheduler", _ON_SCHEDULER), ("worker", ()), ("notebook", _IN_NOTEBOOK))
        }
        launch: dict[str, object] = {
            "env": env | {"DASK_CONFIG": f"{SECRET_FOLDER}/{_DASK_CONFIG}"},
            "packages": packages,
        }
        directory = self.settings.worker_options.local_directory
        launch["jobs"] = {"flags": self.plan().job_worker_flags, "localDirectory": directory}
        return {
            LAUNCH_FILE: json.dumps(launch, sort_keys=True),
            _DASK_CONFIG: json.dumps(dask, sort_keys=True),
        }

    def secret(self, part: str, files: object) -> Manifest:
        return render("node", "secret", self.names, name=self.names.of(part), files=files)

    def volumes(self, secret_part: str) -> list[dict[str, Any]]:
        return [
            {"name": "daskup-node", "emptyDir": {}},
            # It counts against the pod's memory.
            {"name": "daskup-shm", "emptyDir": {"medium": "Memory"}},
            {"name": "daskup-boot", "configMap": {"name": self.names.cluster}},
            {"name": "daskup-secret", "secret": {"secretName": self.names.of(secret_part)}},
        ]


VOLUME_MOUNTS = (
    {"name": "daskup-node", "mountPath": NODE_FOLDER},
    {"name": "daskup-shm", "mountPath": "/dev/shm"},
    {"name": "daskup-boot", "mountPath": BOOT_FOLDER, "readOnly": True},
    {"name": "daskup-secret", "mountPath": SECRET_FOLDER, "readOnly": True},
)


def launched(
    role: str, command: Sequence[str], last: Sequence[str] = (), size: Resources | None = None
) -> list[str]:
    """As a container's arguments, in which Kubernetes would take $(NAME) for a variable."""
    memory = [f"--memory={int(amount_of(size['limits']['memory']))}"] if size else []
    words = [
        *pod_parts.PROGRAM,
        "launch",
        role,
        *memory,
        *(f"--last={flag}" for flag in last),
        "--",
        *command,
    ]
    return [word.replace("$", "$$") for word in words]


def _pinned(modules: Sequence[str]) -> dict[str, str]:
    return {module: release.requirement(module.replace("_", "-")) for module in modules}
