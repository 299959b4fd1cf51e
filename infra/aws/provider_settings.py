"""Reads the settings of the AWS provider that the cluster's resources will use."""

import pulumi
from pydantic import ValidationError
from pydantic.alias_generators import to_camel

from daskup.backends.aws.identity import Identity
from daskup.errors import Problem
from daskup.infra.explicit_providers import explicit_provider, provider_setting
from daskup.settings.parse import Findings
from daskup.settings.values import UNKNOWN


def identity_of(opts: pulumi.ResourceOptions | None, findings: Findings) -> Identity | None:
    provider = explicit_provider(opts, "aws")
    given = {to_camel(name): provider_setting(provider, "aws", name) for name in Identity.model_fields}
    # A preview shows what a new provider leaves unset as unknown.
    values = {name: value for name, value in given.items() if value != UNKNOWN}
    if not provider and pulumi.runtime.get_config("aws:assumeRole"):
        findings.add(
            [Problem("aws:assumeRole", "is gone from pulumi-aws 7", "write a list under aws:assumeRoles")]
        )
    try:
        return Identity.of_provider(values)
    except ValidationError as error:
        for each in error.errors():
            findings.add(
                [Problem(f"aws:{to_camel(str(each['loc'][0]))}", each["msg"], "see pulumi-aws's settings")]
            )
        return None
