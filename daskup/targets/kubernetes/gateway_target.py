"""One cluster that Gateway made for daskup's own commands. It has no agent, and no Deployments."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from daskup.errors import ClusterError
from daskup.node.state import Ending, NodeState
from daskup.record import Connection, Credentials
from daskup.targets.kubernetes.doors import Doors
from daskup.targets.kubernetes.gateway_api import GatewayApi, Reply
from daskup.targets.kubernetes.team_layout import GATEWAY_CLUSTER_LABEL, traefik_host
from daskup.targets.logs import Logs
from daskup.targets.shelf import MemoryShelf, Shelf
from daskup.targets.waiting import wait_until

if TYPE_CHECKING:
    from daskup.targets.kubernetes.pod_group import PodGroup

TARGET = "gateway"
_ENDINGS = {
    "STOPPED": Ending("requested", "it was idle, or was shut down"),
    "FAILED": Ending("failed", "its scheduler ended, or its lifetime was over"),
}


def connection_to(stack: Connection, account: str, cluster: Reply) -> Connection:
    """From Gateway's description, which has the keys once the scheduler runs. It is never stored."""
    assert stack.gateway
    certificate, key = cluster.get("tls_cert") or "", cluster.get("tls_key") or ""
    return stack.model_copy(
        update={
            "target": TARGET,
            "address": f"gateway://{traefik_host(Doors(stack).names)}:80/{cluster['name']}",
            "locator": stack.locator | {"gatewayCluster": cluster["name"], "gatewayAccount": account},
            "credentials": Credentials(authority=certificate, certificate=certificate, key=key),
            "expected": stack.gateway.expected,
        }
    )


class GatewayTarget(Doors):
    @cached_property
    def name(self) -> str:
        return str(self._locator["gatewayCluster"])

    @cached_property
    def group(self) -> "PodGroup":
        return self.pod_group({GATEWAY_CLUSTER_LABEL: self.name.rpartition(".")[2]})

    @contextmanager
    def open(self) -> Iterator[str]:
        with self.to_gateway() as door:
            yield f"gateway://{door}/{self.name}"

    def logs(self) -> Logs:
        group = self.group
        from daskup.targets.kubernetes.pod_logs import PodLogs

        return PodLogs(group)

    def kept_jobs(self) -> Shelf:
        return MemoryShelf({})

    def head_state(self) -> NodeState | None:
        with suppress(ClusterError), self._api() as api:
            cluster = api.describe(self.name)
            return NodeState(
                0,
                cluster.get("start_time", 0) / 1000,
                "",
                ready=cluster["status"] == "RUNNING",
                ending=_ENDINGS.get(cluster["status"]),
            )
        return None

    def stop(self, ending: Ending) -> None:
        def has_ended() -> bool:
            """Gateway ignores the request while it does not know the cluster yet."""
            api.shut_down(self.name)
            return api.describe(self.name)["status"] in _ENDINGS

        with self._api() as api:
            wait_until(has_ended, f"Gateway did not shut down {self.name}")
        with suppress(ClusterError):  # A caller inside the namespace may have no right to look.
            wait_until(lambda: not self.group.pods(), "The pods did not end")

    @contextmanager
    def _api(self) -> Iterator[GatewayApi]:
        assert self._connection.gateway
        with self.to_gateway() as door:
            yield GatewayApi(door, self._connection.gateway, self._locator["gatewayAccount"])
