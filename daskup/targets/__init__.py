"""How each target's cluster is reached and controlled, without Pulumi."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from daskup.errors import UsageError
from daskup.node.state import Ending, NodeState
from daskup.record import Connection
from daskup.targets.aws.target import AwsTarget
from daskup.targets.billing import Billing
from daskup.targets.kubernetes import gateway_target
from daskup.targets.kubernetes.target import KubernetesTarget
from daskup.targets.local.target import LocalTarget
from daskup.targets.logs import Logs
from daskup.targets.shelf import Shelf
from daskup.targets.slurm.target import SlurmTarget


class Target(Protocol):
    poll_seconds: float
    billing: Billing

    @property
    def shares_files(self) -> bool:
        """Whether the head sees the caller's files under the same paths."""

    def open(self) -> AbstractContextManager[str]:
        """An address that reaches the scheduler from here, for as long as the context lasts."""

    def direct_dashboard(self) -> str | None:
        """As http://HOST:PORT, if it is within reach with no tunnel."""

    def logs(self) -> Logs:
        """Works with a dead scheduler."""

    def kept_jobs(self) -> Shelf:
        """What outlasts the head of its jobs: files named like ID/job.json and ID/stdout."""

    def head_state(self) -> NodeState | None:
        """Works with a dead scheduler. None where nothing is known."""

    def queue_reason(self) -> str | None:
        """Why a batch system has not started the cluster yet. None once it has, or where there is none."""

    def start_phase(self) -> str:
        """What a start is waiting for while no scheduler answers. Raises ClusterError if it cannot go on."""

    def start_obstacles(self) -> str:
        """What kept nodes from starting, when `start_phase` last looked. The first line can stand alone."""

    def stop(self, ending: Ending) -> None:
        """Returns once every process has ended."""

    def describe_remains(self) -> str:
        """What a stopped cluster leaves behind: what still bills, and where its logs are."""


def target_of(connection: Connection) -> Target:
    targets: dict[str, Callable[[Connection], Target]] = {
        "local": LocalTarget,
        "aws": AwsTarget,
        "gke": KubernetesTarget,
        "kubernetes": KubernetesTarget,
        "slurm": SlurmTarget,
        gateway_target.TARGET: gateway_target.GatewayTarget,
    }
    if connection.target not in targets:
        raise UsageError(f"This daskup cannot reach a cluster on target {connection.target}. Upgrade daskup.")
    return targets[connection.target](connection)
