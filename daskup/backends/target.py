"""What the rest of daskup needs to know about a target."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from daskup.errors import Problem
from daskup.settings.common import CommonSettings


@dataclass(frozen=True, kw_only=True)
class Target:
    # Its Backend class, as MODULE:CLASS.
    backend: str
    # CommonSettings, or a subclass that adds the target's own keys.
    settings: type[CommonSettings] = CommonSettings
    # Given the settings, it lists those that are wrong together on this target.
    conflicts: Callable[[Any], Iterable[Problem]] = lambda _: ()
    # The extra of daskup that installs its SDKs.
    extra: str | None = None
    # The default of `startTimeout`.
    start_minutes: int = 15

    # How long a further node usually takes to join. A cluster does not grow for work that ends sooner.
    boot_seconds: int = 60
    # Its nodes run in containers, so `image` and `packages` apply.
    has_containers: bool = False
    # Other people may reach its nodes' ports, so UCX needs the user's consent.
    shares_machines: bool = False
    # daskup itself keeps everyone else from its nodes' ports, so Polars may use UCX by default.
    fences_nodes: bool = False
    # It runs on the caller's machine, so by default it uses whatever GPUs there are and never stops itself.
    is_this_machine: bool = False
    # Its resources would be hard to find and remove without Pulumi's state.
    needs_durable_state: bool = False

    # The Pulumi package of its resources. With one, `infra/NAME/interrupted.py` finds half-made resources.
    pulumi_package: str | None = None
    # Given the record's locator and the stack's other outputs, it returns the locator that clients use.
    client_locator: Callable[[dict[str, Any], Mapping[str, Any]], dict[str, Any]] = lambda locator, _: locator

    # What to do about a key that is not a setting, but that users of this target are likely to write.
    key_hints: Mapping[str, str] = field(default_factory=dict)
    # What to do about a failed start, by a piece of the failure's text.
    start_hints: Mapping[str, str] = field(default_factory=dict)
    # What to try when a `down` fails on a stack that uses its Pulumi package.
    destroy_hint: str = ""
