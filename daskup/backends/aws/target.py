"""Describes the aws target."""

from dataclasses import replace

from daskup.backends.aws.settings import AwsSettings, aws_conflicts
from daskup.backends.target import Target
from daskup.settings.common import CommonSettings


class AwsStack(CommonSettings):
    aws: AwsSettings = AwsSettings()
    """For [`target: aws`](aws.md). In a program of your own, any of these may be another resource's
    output."""

    @property
    def traits(self) -> Target:
        traits = super().traits
        if traits is TARGET and self.aws.security_group_ids:  # Others decide whom those groups let in.
            return replace(traits, fences_nodes=False, shares_machines=True)
        return traits


TARGET = Target(
    backend="daskup.backends.aws.backend:AwsBackend",
    settings=AwsStack,
    conflicts=lambda settings: aws_conflicts(settings.aws, has_packages=bool(settings.packages)),
    extra="aws",
    boot_seconds=180,
    has_containers=True,
    fences_nodes=True,
    needs_durable_state=True,
    pulumi_package="aws",
    key_hints={
        "region": "use aws:region, the provider's own setting",
        "profile": "use aws:profile, the provider's own setting",
    },
)
