"""The AWS target's resources."""

import pulumi

from daskup.infra.aws.assembly import AwsBlueprint
from daskup.infra.aws.provider_settings import identity_of
from daskup.infra.aws.survey import survey
from daskup.settings import Findings, Settings


def blueprint(
    settings: Settings, findings: Findings, opts: pulumi.ResourceOptions | None
) -> AwsBlueprint | None:
    site = survey(settings, identity_of(opts, findings), findings)
    return AwsBlueprint(settings, site) if site else None
