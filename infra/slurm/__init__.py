"""The slurm target's resources."""

import pulumi

from daskup.infra.slurm.assembly import SlurmBlueprint
from daskup.infra.slurm.survey import survey
from daskup.settings import Findings, Settings


def blueprint(
    settings: Settings, findings: Findings, _opts: pulumi.ResourceOptions | None
) -> SlurmBlueprint | None:
    found = survey(settings, findings)
    return SlurmBlueprint(settings, found) if found else None
