"""The AWS target's dynamic resources. Their type tokens are a stored format."""

import pulumi

from daskup.infra import providers
from daskup.infra.resources import OwnResource


class AwsSweeper(OwnResource, module="daskup", name="AwsSweeper"):
    kept_by = providers.AwsSweeperProvider
    secrets = ("identity",)


class AwsBakedAmi(OwnResource, module="daskup", name="AwsBakedAmi"):
    kept_by = providers.AwsBakedAmiProvider
    secrets = ("identity",)


class AwsAddressLink(OwnResource, module="daskup", name="AwsAddressLink"):
    kept_by = providers.AwsAddressLinkProvider
    secrets = ("identity",)


class AwsFleet(OwnResource, module="daskup", name="AwsFleet"):
    kept_by = providers.AwsFleetProvider
    computed = ("run", "headIp")
    secrets = ("identity", "head-env", "node-env")
    run: pulumi.Output[str]
