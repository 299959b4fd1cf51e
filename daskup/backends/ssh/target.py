"""Describes the ssh target."""

from collections.abc import Iterator

from daskup.backends.ssh.settings import SshSettings
from daskup.backends.target import Target
from daskup.errors import Problem
from daskup.settings.common import CommonSettings


class SshStack(CommonSettings):
    ssh: SshSettings = SshSettings()
    """For [`target: ssh`](ssh.md)."""


def _conflicts(settings: SshStack) -> Iterator[Problem]:
    if not settings.ssh.hosts:
        yield Problem("daskup:ssh.hosts", "is not set", "list your machines, such as [gpu1, me@gpu2]")


TARGET = Target(
    backend="daskup.backends.ssh.backend:SshBackend",
    settings=SshStack,
    conflicts=_conflicts,
    start_minutes=5,
    boot_seconds=20,
    shares_machines=True,
    key_hints=dict.fromkeys(("user", "port", "key", "identity_file"), "put it in ~/.ssh/config"),
)
