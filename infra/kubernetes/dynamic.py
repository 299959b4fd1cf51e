"""The Kubernetes targets' dynamic resources. Their type tokens are a stored format."""

from typing import Any

import pulumi
from pulumi import dynamic

from daskup.infra.providers import (
    GatewayClustersProvider,
    HomesProvider,
    KubernetesClaimProvider,
    KubernetesFleetProvider,
    PasswordsProvider,
)
from daskup.infra.resources import FORMAT, with_secret_outputs


class KubernetesClaim(dynamic.Resource, module="daskup", name="KubernetesClaim"):
    def __init__(self, name: str, opts: pulumi.ResourceOptions, access: Any, **properties: Any) -> None:
        properties |= {"format": FORMAT, "access": pulumi.Output.secret(access)}
        super().__init__(KubernetesClaimProvider(), name, properties, with_secret_outputs(opts, "access"))


class KubernetesFleet(dynamic.Resource, module="daskup", name="KubernetesFleet"):
    run: pulumi.Output[str]

    def __init__(self, name: str, opts: pulumi.ResourceOptions, access: Any, **properties: Any) -> None:
        properties |= {"format": FORMAT, "access": pulumi.Output.secret(access), "run": None}
        super().__init__(KubernetesFleetProvider(), name, properties, with_secret_outputs(opts, "access"))


class Passwords(dynamic.Resource, module="daskup", name="Passwords"):
    passwords: pulumi.Output[dict[str, str]]

    def __init__(self, name: str, opts: pulumi.ResourceOptions, names: list[str]) -> None:
        properties = {"format": FORMAT, "names": names, "passwords": None}
        super().__init__(PasswordsProvider(), name, properties, with_secret_outputs(opts, "passwords"))


class GatewayClusters(dynamic.Resource, module="daskup", name="GatewayClusters"):
    def __init__(self, name: str, opts: pulumi.ResourceOptions, access: Any, **properties: Any) -> None:
        properties |= {"format": FORMAT, "access": pulumi.Output.secret(access)}
        super().__init__(GatewayClustersProvider(), name, properties, with_secret_outputs(opts, "access"))


class Homes(dynamic.Resource, module="daskup", name="Homes"):
    def __init__(self, name: str, opts: pulumi.ResourceOptions, access: Any, **properties: Any) -> None:
        properties |= {"format": FORMAT, "access": pulumi.Output.secret(access)}
        super().__init__(HomesProvider(), name, properties, with_secret_outputs(opts, "access"))
