"""The providers that a user's own program hands to `DaskCluster`."""

from collections.abc import Mapping
from typing import Any

import pulumi
from pydantic.alias_generators import to_camel

from daskup.infra.awaited import wait_for
from daskup.settings.values import UNKNOWN


def explicit_provider(opts: pulumi.ResourceOptions | None, package: str) -> pulumi.ProviderResource | None:
    opts = opts or pulumi.ResourceOptions()
    given = opts.providers.values() if isinstance(opts.providers, Mapping) else opts.providers or []
    inherited = opts.parent.get_provider(f"{package}:index:Provider") if opts.parent else None
    candidates = (opts.provider, *given, inherited)
    return next((each for each in candidates if each and each.package == package), None)


def provider_setting(provider: pulumi.ProviderResource | None, package: str, name: str) -> Any:
    """The explicit provider's, or else the default one's."""
    if provider is None:
        return pulumi.runtime.get_config(f"{package}:{to_camel(name)}")
    output = vars(provider).get(name)
    value = None if output is None else wait_for(output)
    # A preview also shows as unknown what a provider leaves unset. One that has its id has no unknowns.
    return None if value == UNKNOWN and wait_for(provider.id) != UNKNOWN else value
