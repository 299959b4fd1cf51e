"""Reaches a cluster on AWS from its connection record. A client in an allowed range needs no AWS access."""

from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING

from daskup.errors import ClusterError
from daskup.node.state import Ending, NodeState
from daskup.record import Connection
from daskup.targets.aws.identity import Identity
from daskup.targets.aws.layout import DASHBOARD_PORT, NODES_PREFIX, Names
from daskup.targets.aws.route import open_route
from daskup.targets.billing import Billing
from daskup.targets.logs import Logs, ShelvedLogs
from daskup.targets.ports import accepts
from daskup.targets.shelf import Shelf

if TYPE_CHECKING:
    from daskup.targets.aws.account import Account
    from daskup.targets.aws.fleet import Fleet


class AwsTarget:
    poll_seconds = 2.0
    shares_files = False

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._locator = connection.locator
        self.billing = Billing(self._locator.get("hourlyPrice"), self._locator["standingCosts"])

    @cached_property
    def fleet(self) -> "Fleet":
        try:
            from daskup.targets.aws.account import account_for_client
            from daskup.targets.aws.fleet import Fleet
        except ModuleNotFoundError:
            raise ClusterError("This needs AWS's SDK: pip install boto3") from None
        identity = Identity.model_validate(self._locator["identity"])
        return Fleet(account_for_client(identity, self._locator["account"]), self._locator["cluster"])

    def open(self) -> AbstractContextManager[str]:
        if self._connection.address is None:
            raise ClusterError(f"Stack {self._connection.stack} runs no scheduler, as daskup:workers is 0.")
        return open_route(self._locator.get("directHost"), self._find_head)

    def direct_dashboard(self) -> str | None:
        host = self._locator.get("directHost")
        return (
            f"http://{host}:{DASHBOARD_PORT}" if host and accepts(host, DASHBOARD_PORT, timeout=3) else None
        )

    def logs(self) -> Logs:
        return ShelvedLogs(self.fleet.store.logs())

    def kept_jobs(self) -> Shelf:
        return self.fleet.store.jobs()

    def head_state(self) -> NodeState | None:
        try:
            return self.fleet.state() if self._connection.address else None
        except ClusterError:
            return None

    def queue_reason(self) -> str | None:
        return None

    def start_phase(self) -> str:
        return self.fleet.start_phase()

    def start_obstacles(self) -> str:
        return ""

    def stop(self, ending: Ending) -> None:
        self.fleet.stop(ending)

    def describe_remains(self) -> str:
        logs = f"s3://{Names(self._locator['cluster']).bucket}/{NODES_PREFIX}"
        return f"No instance runs. Still billing until `destroy`: {self.billing.standing}. Logs: {logs}"

    def _find_head(self) -> "tuple[Account, str]":
        if instance := self.fleet.head_instance():
            return self.fleet.account, instance
        raise ClusterError("The head's instance is not running yet.")
