"""What a target decides about a cluster's pods."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from daskup.backends.kubernetes.pod_values import GPU_RESOURCE, Resources, amount_of
from daskup.settings.hardware import GpuModel


@dataclass(frozen=True)
class Site:
    workers: int
    gpu: GpuModel | None
    # For each pod, unless the settings say otherwise.
    cpu: str
    memory: str
    head_selector: Mapping[str, str] = field(default_factory=dict)
    worker_selector: Mapping[str, str] = field(default_factory=dict)
    tolerations: tuple[dict[str, Any], ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    # For the hub's notebooks with no GPU.
    notebook_selector: Mapping[str, str] = field(default_factory=dict)
    notebook_tolerations: tuple[dict[str, Any], ...] = ()
    home_class: str | None = None
    # Whether pods get their cloud identity from the metadata server.
    uses_metadata_server: bool = False
    # Requirements by module, installed only where the image lacks it.
    packages: Mapping[str, str] = field(default_factory=dict)
    # The bucket's folder for jobs' results. Where there is none, they go to a volume.
    results_url: str | None = None
    # For 1, 2 and more pods, their machines' price if that of the configured count is 1.
    price_factors: tuple[float, ...] = ()

    def resources(self, given: Resources | None) -> Resources:
        """Memory is always limited, and by default requested in full. CPU is limited only on request."""
        requests, limits = (given["requests"], given["limits"]) if given else ({}, {})
        memory = limits.get("memory") or requests.get("memory") or self.memory
        cpu = min(self.cpu, limits.get("cpu", self.cpu), key=amount_of)
        return {
            "requests": {"cpu": cpu, "memory": memory, **requests},
            "limits": {"memory": memory, **limits, **({GPU_RESOURCE: "1"} if self.gpu else {})},
        }
