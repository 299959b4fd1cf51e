"""The backend of the aws target. A client in an allowed range needs no AWS access."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from daskup.backends.aws.identity import Identity
from daskup.backends.aws.layout import DASHBOARD_PORT, JOBS_PREFIX, NODES_PREFIX, Names
from daskup.backends.aws.route import open_route
from daskup.backends.base import Backend, Launch
from daskup.backends.file_store import FileStore
from daskup.backends.logs import Logs, StoredLogs
from daskup.backends.ports import accepts
from daskup.errors import ClusterError
from daskup.lifecycle import ClusterState
from daskup.node.files.kept import prune_store
from daskup.node.state import StopReason

if TYPE_CHECKING:
    from daskup.backends.aws.account import Account
    from daskup.backends.aws.scaling_groups import ScalingGroups


class AwsBackend(Backend):
    poll_seconds = 2.0

    @cached_property
    def groups(self) -> "ScalingGroups":
        try:
            from daskup.backends.aws.account import Account, account_for_client
            from daskup.backends.aws.scaling_groups import ScalingGroups
        except ModuleNotFoundError:
            raise ClusterError("This needs AWS's SDK: pip install 'boto3[crt]'") from None
        identity = Identity.model_validate(self._locator["identity"])
        # Pulumi's providers have the deployer's own identity, and so no account to check it against.
        number = self._locator.get("account")
        account = account_for_client(identity, number) if number else Account(identity)
        return ScalingGroups(account, self._locator["cluster"])

    def start(self, launch: Launch) -> Mapping[str, str]:
        from daskup.backends.aws.capacity import CapacitySearch, Choices

        choices, prices = Choices.model_validate_json(launch.details["choices"]), launch.details["prices"]
        place = CapacitySearch(self.groups, choices, prices, launch).start()
        with suppress(ClusterError):  # Nodes may not delete, so the store is pruned here.
            prune_store(self.files())
            self.groups.store.abort_uploads()
        return {"headIp": place.head_ip}

    def update(self, launch: Launch) -> None:
        from daskup.backends.aws.capacity import Choices, plans_in, present_place

        place = present_place(self.groups, Choices.model_validate_json(launch.details["choices"]))
        self.groups.update(*plans_in(place, launch.plans))

    def scale(self, nodes: int) -> None:
        self.groups.scale(nodes)

    def connect(self) -> AbstractContextManager[str]:
        return open_route(self._locator.get("directHost"), self._find_head)

    def direct_dashboard(self) -> str | None:
        host = self._locator.get("directHost")
        return (
            f"http://{host}:{DASHBOARD_PORT}" if host and accepts(host, DASHBOARD_PORT, timeout=3) else None
        )

    def logs(self) -> Logs:
        return StoredLogs(self.groups.store.logs())

    def files(self) -> FileStore:
        return self.groups.store.jobs()

    def release_files(self, is_empty: bool) -> str:
        if is_empty:
            self.groups.store.delete_bucket()
            return ""
        bucket = f"s3://{Names(self._locator['cluster']).bucket}"
        said = f"They are in {bucket}/{JOBS_PREFIX}, which bills as S3 storage."
        try:
            self.groups.store.remove_all_but_results()
        except ClusterError as error:
            said += (
                f" The bucket may also still hold the nodes' plans, with the values of daskup:env ({error})."
            )
        return f"{said} To remove them: aws s3 rb --force {bucket}"

    def state(self) -> ClusterState:
        wanted = self.groups.desired_nodes()
        return ClusterState(
            self.groups.state(), wanted, pending=max(0, wanted - self.groups.instance_count())
        )

    def start_phase(self) -> str:
        return self.groups.start_phase()

    def start_obstacles(self) -> str:
        return self.groups.obstacles

    def stop(self, reason: StopReason | None = None) -> None:
        self.groups.stop(reason)

    def describe_remains(self) -> str:
        logs = f"s3://{Names(self._locator['cluster']).bucket}/{NODES_PREFIX}"
        return f"No instance runs. Still billing until `destroy`: {self.billing.standing}. Logs: {logs}"

    def _find_head(self) -> "tuple[Account, str]":
        if instance := self.groups.head_instance():
            return self.groups.account, instance
        raise ClusterError("The head's instance is not running yet.")
