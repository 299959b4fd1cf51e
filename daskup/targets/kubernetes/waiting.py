"""Waiting for things in Kubernetes to end."""

import time
from collections.abc import Callable

from daskup.errors import ClusterError

_TERMINATION_SECONDS = 180


def wait_until(condition: Callable[[], bool], complaint: str) -> None:
    deadline = time.monotonic() + _TERMINATION_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise ClusterError(f"{complaint} within {_TERMINATION_SECONDS} s.")
        time.sleep(0.3)
