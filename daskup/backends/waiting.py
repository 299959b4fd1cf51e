"""Waiting with a deadline."""

import time
from collections.abc import Callable

from daskup.errors import ClusterError


def comes_true(condition: Callable[[], bool], seconds: float, pause: float) -> bool:
    """The longer it takes, the less often it asks, since what answers is often shared."""
    began = time.monotonic()
    while not condition():
        if (waited := time.monotonic() - began) > seconds:
            return False
        time.sleep(pause + min(5, waited / 20))
    return True


def wait_until(
    condition: Callable[[], bool], complaint: str, seconds: float = 180, pause: float = 0.3
) -> None:
    if not comes_true(condition, seconds, pause):
        raise ClusterError(f"{complaint} within {seconds:g} s.")
