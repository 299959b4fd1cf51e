"""The ssh target's part of `daskup self-check`."""

from collections.abc import Mapping
from typing import Any

from daskup.backends.self_check import Searches, SelfCheck
from daskup.backends.ssh.backend import SshBackend


def _searches(locator: Mapping[str, Any], _resources: list[dict[str, Any]]) -> Searches:
    hosts = SshBackend(locator).hosts
    return {
        "folders": lambda: [f"{host.name}:{host.folder}" for host in hosts if host.login.sees(host.folder)],
        "processes": lambda: [f"{each} on {host.name}" for host in hosts for each in host.processes()],
    }


SELF_CHECK = SelfCheck(
    searches=_searches, costs="It uses the hosts' GPUs for a few minutes.", settle_seconds=5
)
