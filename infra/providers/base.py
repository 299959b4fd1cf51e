"""What the providers share."""

import functools
import json
import os
import sys
import time
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any, ParamSpec, TypeVar

from pulumi.dynamic import ResourceProvider

from daskup.errors import DaskupError
from daskup.node.clocks import lifetime_ending
from daskup.node.spec import Limits
from daskup.node.state import NodeState
from daskup.program_variables import KEEP_STOPPED
from daskup.settings.values import UNKNOWN

Properties = dict[str, Any]
P = ParamSpec("P")
R = TypeVar("R")


def plain_errors(method: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(method)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return method(*args, **kwargs)
        except (DaskupError, OSError) as error:
            sys.tracebacklimit = 0  # Pulumi's provider host formats whatever is raised as a traceback.
            raise error from None

    return call


def changed_keys(old: Properties, new: Properties, keys: Iterable[str]) -> list[str]:
    return [key for key in keys if old.get(key) != new.get(key)]


class Provider(ResourceProvider):
    serialize_as_secret_always = False


def is_alive(state: NodeState | None, new_limits: str) -> bool:
    """A lifetime that has passed already gets a fresh start, or `up` would end with a stopped cluster."""
    if state is None or state.ending:
        return False
    return new_limits == UNKNOWN or not lifetime_ending(
        Limits(**json.loads(new_limits)), state.started_at, time.time()
    )


def may_stay_stopped(state: NodeState | None) -> bool:
    """For `daskup drift`, to which a cluster that stopped without failing is as it should be."""
    return bool(os.environ.get(KEEP_STOPPED) and state and state.ending and not state.ending.failed)


def target_module(module: str) -> Any:
    """On use, since the targets' SDKs are extras."""
    return import_module(f"daskup.targets.{module}")
