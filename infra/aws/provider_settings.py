"""Reads the settings of the AWS provider that the cluster's resources will use."""

import json
from contextlib import suppress

import pulumi
from pydantic import ValidationError
from pydantic.alias_generators import to_camel

from daskup.errors import Problem
from daskup.infra.explicit_providers import explicit_provider, provider_setting
from daskup.settings import Findings
from daskup.settings.values import UNKNOWN
from daskup.targets.aws.identity import Identity

_STRUCTURED = (
    "assume_roles",
    "assume_role_with_web_identity",
    "endpoints",
    "shared_config_files",
    "shared_credentials_files",
)


def identity_of(opts: pulumi.ResourceOptions | None, findings: Findings) -> Identity | None:
    provider = explicit_provider(opts, "aws")
    values = {}
    for name in Identity.model_fields:
        value = provider_setting(provider, "aws", name)
        if name in _STRUCTURED and isinstance(value, str):
            with suppress(ValueError):
                value = json.loads(value)
        if value and value != UNKNOWN:  # A preview shows what a new provider leaves unset as unknown.
            values[name] = value
    if not provider and pulumi.runtime.get_config("aws:assumeRole"):
        findings.add(
            [Problem("aws:assumeRole", "is gone from pulumi-aws 7", "write a list under aws:assumeRoles")]
        )
    try:
        return Identity.model_validate(values)
    except ValidationError as error:
        for each in error.errors():
            findings.add(
                [Problem(f"aws:{to_camel(str(each['loc'][0]))}", each["msg"], "see pulumi-aws's settings")]
            )
        return None
