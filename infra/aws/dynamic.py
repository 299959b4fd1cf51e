"""The AWS target's dynamic resources. Their type tokens are a stored format."""

from typing import Any

import pulumi
from pulumi import dynamic

from daskup.infra.providers import AwsBakedAmiProvider, AwsFleetProvider, AwsSweeperProvider
from daskup.infra.resources import with_secret_outputs


class AwsSweeper(dynamic.Resource, module="daskup", name="AwsSweeper"):
    def __init__(self, name: str, opts: pulumi.ResourceOptions, **properties: Any) -> None:
        super().__init__(AwsSweeperProvider(), name, properties, with_secret_outputs(opts, "identity"))


class AwsBakedAmi(dynamic.Resource, module="daskup", name="AwsBakedAmi"):
    def __init__(self, name: str, opts: pulumi.ResourceOptions, **properties: Any) -> None:
        super().__init__(AwsBakedAmiProvider(), name, properties, with_secret_outputs(opts, "identity"))


class AwsFleet(dynamic.Resource, module="daskup", name="AwsFleet"):
    run: pulumi.Output[str]

    def __init__(self, name: str, opts: pulumi.ResourceOptions, **properties: Any) -> None:
        opts = with_secret_outputs(opts, "identity", "head-env", "node-env")
        super().__init__(AwsFleetProvider(), name, properties | {"run": None}, opts)
