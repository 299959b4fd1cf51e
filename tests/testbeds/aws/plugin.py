"""A stand-in for Pulumi's AWS plugin. The real Terraform provider applies its changes to moto."""

from tests.testbeds.aws import image_builder
from tests.testbeds.aws.terraform import RELEASE
from tests.testbeds.bridge.plugin import Plugin


class AwsPlugin(Plugin):
    def is_made_up(self, kind):
        return image_builder.handles(kind)

    def apply(self, change):
        if not self.is_made_up(change.kind):
            return super().apply(change)
        schema = self.terraform.schema(change.kind)
        return change.planned and image_builder.apply(change.kind, schema, change.planned), change.private


if __name__ == "__main__":
    AwsPlugin("pulumi_aws", RELEASE).serve()
