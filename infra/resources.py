"""The resources that every target has. Their type tokens and names are a stored format."""

import re
from typing import Any

import pulumi
from pulumi import dynamic

from daskup.infra.awaited import wait_for
from daskup.infra.providers import CertificatesProvider, ReadyProvider, TeamReadyProvider, TokenProvider
from daskup.settings.values import UNKNOWN

FORMAT = 1


def with_secret_outputs(opts: pulumi.ResourceOptions, *names: str) -> pulumi.ResourceOptions:
    """A dynamic provider sees secrets as plain values, and hands them back as such."""
    return opts.merge(pulumi.ResourceOptions(additional_secret_outputs=list(names)))


class Token(dynamic.Resource, module="daskup", name="Token"):
    def __init__(self, name: str, opts: pulumi.ResourceOptions) -> None:
        super().__init__(TokenProvider(), name, {"format": FORMAT}, opts)


def unique_name(component: str, opts: pulumi.ResourceOptions, label_length: int) -> str:
    """It ends in a token, since bucket names are global and two people may call their stacks alike."""
    token = wait_for(Token(f"{component}-token", opts).id)
    label = re.sub(r"[^a-z0-9]+", "-", f"{pulumi.get_project()}-{pulumi.get_stack()}".lower())
    return f"daskup-{label[:label_length].strip('-')}-{'0' * 10 if token == UNKNOWN else token}"


class Certificates(dynamic.Resource, module="daskup", name="Certificates"):
    files: pulumi.Output[dict[str, str]]

    def __init__(self, name: str, opts: pulumi.ResourceOptions) -> None:
        properties = {"format": FORMAT, "files": None}
        super().__init__(CertificatesProvider(), name, properties, with_secret_outputs(opts, "files"))


class Ready(dynamic.Resource, module="daskup", name="Ready"):
    def __init__(
        self,
        name: str,
        connection: pulumi.Output[dict[str, Any]],
        run: pulumi.Output[str],
        timeout: float,
        opts: pulumi.ResourceOptions,
    ) -> None:
        properties = {"format": FORMAT, "connection": connection, "run": run, "timeout": timeout}
        super().__init__(ReadyProvider(), name, properties, with_secret_outputs(opts, "connection"))


class TeamReady(dynamic.Resource, module="daskup", name="TeamReady"):
    def __init__(self, name: str, opts: pulumi.ResourceOptions, **properties: Any) -> None:
        properties |= {"format": FORMAT}
        super().__init__(TeamReadyProvider(), name, properties, with_secret_outputs(opts, "connection"))
