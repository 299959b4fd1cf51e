"""The kubernetes target's resources. The gke target builds on `workload`."""

import pulumi

from daskup.infra.kubernetes.assembly import KubernetesBlueprint
from daskup.infra.kubernetes.survey import survey
from daskup.settings import Findings, Settings


def blueprint(
    settings: Settings, findings: Findings, opts: pulumi.ResourceOptions | None
) -> KubernetesBlueprint | None:
    found = survey(settings, opts, findings)
    return KubernetesBlueprint(settings, found) if found else None
