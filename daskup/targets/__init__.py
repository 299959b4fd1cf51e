"""How each target's cluster is reached and controlled, without Pulumi."""

from contextlib import AbstractContextManager
from typing import Protocol

from daskup.errors import UsageError
from daskup.node.state import Ending, NodeState
from daskup.record import Connection
from daskup.targets.local.target import LocalTarget


class Target(Protocol):
    @property
    def shares_files(self) -> bool:
        """Whether the head sees the caller's files under the same paths."""

    def open(self) -> AbstractContextManager[str]:
        """An address that reaches the scheduler from here, for as long as the context lasts."""

    def head_state(self) -> NodeState | None:
        """Works with a dead scheduler. None where nothing is known."""

    def stop(self, ending: Ending) -> None:
        """Returns once every process has ended."""

    def describe_remains(self) -> str:
        """What a stopped cluster leaves behind: what still bills, and where its logs are."""


def target_of(connection: Connection) -> Target:
    if connection.target != "local":
        raise UsageError(f"This daskup cannot reach a cluster on target {connection.target}. Upgrade daskup.")
    return LocalTarget(connection)
