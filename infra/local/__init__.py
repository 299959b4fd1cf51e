"""The local target's resources."""

import pulumi

from daskup.infra.local.head import LocalBlueprint
from daskup.settings import Findings, Settings


def blueprint(settings: Settings, findings: Findings, _opts: pulumi.ResourceOptions | None) -> LocalBlueprint:
    return LocalBlueprint(settings, findings)
