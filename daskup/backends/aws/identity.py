"""Who calls AWS: the part of Pulumi's provider settings that decides it, under the provider's own names."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

_STRUCTURED = (
    "assumeRoles",
    "assumeRoleWithWebIdentity",
    "endpoints",
    "sharedConfigFiles",
    "sharedCredentialsFiles",
)


class Identity(BaseModel):
    model_config = ConfigDict(
        frozen=True, alias_generator=to_camel, populate_by_name=True, hide_input_in_errors=True
    )

    region: str | None = None
    profile: str | None = None
    assume_roles: list[dict[str, Any]] = []
    endpoints: list[dict[str, str]] = []
    s3_use_path_style: bool = False

    access_key: str | None = None
    secret_key: str | None = None
    token: str | None = None
    assume_role_with_web_identity: dict[str, Any] | None = None
    shared_config_files: list[str] = []
    shared_credentials_files: list[str] = []

    @classmethod
    def of_provider(cls, settings: Mapping[str, Any]) -> Self:
        """Pulumi keeps a provider's lists and maps as JSON text."""
        values = {name: value for name, value in settings.items() if value}
        for name in _STRUCTURED:
            with suppress(KeyError, TypeError, ValueError):
                values[name] = json.loads(values[name])
        return cls.model_validate(values)

    def shareable(self) -> dict[str, Any]:
        """For the connection record: no keys, and no paths of the deployer's machine."""
        fields = {"region", "profile", "assume_roles", "endpoints", "s3_use_path_style"}
        return self.model_dump(by_alias=True, include=fields, exclude_defaults=True)
