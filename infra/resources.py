"""The resources that every target has. Their type tokens and names are a stored format."""

from typing import Any

import pulumi
from pulumi import dynamic

from daskup.infra.providers import CertificatesProvider, ReadyProvider, TokenProvider

FORMAT = 1


def with_secret_outputs(opts: pulumi.ResourceOptions, *names: str) -> pulumi.ResourceOptions:
    """A dynamic provider sees secrets as plain values, and hands them back as such."""
    return opts.merge(pulumi.ResourceOptions(additional_secret_outputs=list(names)))


class Token(dynamic.Resource, module="daskup", name="Token"):
    def __init__(self, name: str, opts: pulumi.ResourceOptions) -> None:
        super().__init__(TokenProvider(), name, {"format": FORMAT}, opts)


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
