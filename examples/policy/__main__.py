"""The policy pack. Every rule is mandatory."""

from typing import Any

import rules
from pulumi_policy import EnforcementLevel, PolicyPack, ResourceValidationPolicy


def policy(name: str, rule: rules.Rule) -> ResourceValidationPolicy:
    def validate(resource: Any, report: Any) -> None:
        for violation in rule(resource.resource_type, resource.props):
            report(violation)

    return ResourceValidationPolicy(name, rule.__doc__, validate)


PolicyPack(
    "daskup",
    enforcement_level=EnforcementLevel.MANDATORY,
    policies=[
        policy("no-world-open-ports", rules.world_open_ports),
        policy("encrypted-disks", rules.unencrypted_disks),
        policy("no-key-files", rules.key_files),
        policy("cluster-lifetime", rules.endless_clusters),
    ],
)
