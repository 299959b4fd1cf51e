"""Other resources' outputs as plain values, so that settings can be checked before anything is created."""

from collections.abc import Mapping
from typing import Any

import pulumi
from pulumi.runtime.sync_await import _sync_await

from daskup.settings.values import UNKNOWN


def wait_for(output: pulumi.Output[Any]) -> Any:
    """Blocks as Pulumi's own invokes do. What a preview does not know yet is UNKNOWN."""
    return _sync_await(output.future()) if _sync_await(output.is_known()) else UNKNOWN


def unknown() -> pulumi.Output[Any]:
    """What an output is in a preview, before its resource exists."""
    return pulumi.Output.from_input(pulumi.UNKNOWN)


class AwaitedValues:
    """Remembers what the plain values lose: where they came from, and whether one was secret."""

    def __init__(self) -> None:
        self.sources: list[pulumi.Resource] = []
        self.has_secrets = False

    def resolve(self, value: Any) -> Any:
        if isinstance(value, pulumi.Output):
            self.sources += _sync_await(value.resources())
            self.has_secrets |= _sync_await(value.is_secret())
            return wait_for(value)
        if isinstance(value, Mapping):
            return {key: self.resolve(each) for key, each in value.items()}
        return list(map(self.resolve, value)) if isinstance(value, list | tuple) else value
