"""Describes the gke target."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from daskup.backends.gke.settings import GkeSettings, gke_conflicts
from daskup.backends.kubernetes import target as kubernetes
from daskup.backends.target import Target
from daskup.errors import Problem

if TYPE_CHECKING:
    from daskup.settings.model import Settings


class GkeStack(kubernetes.KubernetesStack):
    gke: GkeSettings = GkeSettings()
    """For [`target: gke`](gke.md)."""


def _conflicts(settings: "Settings") -> Iterator[Problem]:
    yield from gke_conflicts(settings.gke, settings.gpu_mode != "none", settings.images)
    yield from kubernetes.stack_conflicts(settings, on_gke=True)


TARGET = Target(
    backend="daskup.backends.gke.backend:GkeBackend",
    settings=GkeStack,
    conflicts=_conflicts,
    extra="gke",
    start_minutes=25,  # A start includes new nodes, their driver and the image's pull.
    boot_seconds=300,
    has_containers=True,
    fences_nodes=True,
    needs_durable_state=True,
    pulumi_package="gcp",
    key_hints={
        "project": "use gcp:project, the provider's own setting",
        "zone": "use gcp:zone, the provider's own setting, or on AWS daskup:aws.availabilityZone",
    },
    start_hints=kubernetes.TARGET.start_hints,
)
