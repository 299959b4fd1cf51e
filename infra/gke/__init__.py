"""The gke target's resources."""

import pulumi

from daskup.infra.gke.assembly import GkeBlueprint
from daskup.infra.gke.survey import survey
from daskup.settings import Findings, Settings


def blueprint(
    settings: Settings, findings: Findings, opts: pulumi.ResourceOptions | None
) -> GkeBlueprint | None:
    found = survey(settings, opts, findings)
    return GkeBlueprint(settings, found) if found else None
