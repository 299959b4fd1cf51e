"""Reaches a cluster on Kubernetes from its connection record."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from daskup.errors import ClusterError
from daskup.node.state import Ending, NodeState
from daskup.record import Connection
from daskup.targets.billing import Billing
from daskup.targets.kubernetes.access import Access
from daskup.targets.kubernetes.layout import SCHEDULER_PORT, Names
from daskup.targets.logs import Logs, ShelvedLogs
from daskup.targets.ports import accepts
from daskup.targets.shelf import MemoryShelf, Shelf

if TYPE_CHECKING:
    from daskup.targets.kubernetes.diagnosis import Diagnostician
    from daskup.targets.kubernetes.fleet import Fleet


def fleet_of(access: Access, names: Names) -> "Fleet":
    try:
        from daskup.targets.kubernetes.api import Api
        from daskup.targets.kubernetes.fleet import Fleet
    except ModuleNotFoundError:
        raise ClusterError("This needs Kubernetes' client: pip install kubernetes aiohttp") from None
    return Fleet(Api(access.on_this_machine()), names)


class KubernetesTarget:
    poll_seconds = 0.5
    shares_files = False

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._locator = connection.locator
        self.names = Names(self._locator["namespace"], self._locator["cluster"])
        self._obstacles = ""
        self.billing = Billing(standing=self._locator["standingCosts"])

    @cached_property
    def fleet(self) -> "Fleet":
        return fleet_of(Access.model_validate(self._locator["access"]), self.names)

    @contextmanager
    def open(self) -> Iterator[str]:
        """Straight through a load balancer, or from a pod to the Service. Else through a port-forward."""
        address = self._connection.address
        if address is None:
            raise ClusterError(f"Stack {self._connection.stack} runs no scheduler, as daskup:workers is 0.")
        may_be_direct = self._locator["loadBalancer"] or "KUBERNETES_SERVICE_HOST" in os.environ
        if may_be_direct and accepts(str(urlsplit(address).hostname), SCHEDULER_PORT, timeout=2):
            yield address
            return
        fleet = self.fleet
        from daskup.targets.kubernetes.tunnel import tunnel

        with tunnel(fleet.api, fleet.head_pod_path, SCHEDULER_PORT) as port:
            yield f"tls://127.0.0.1:{port}"

    def direct_dashboard(self) -> str | None:
        return None

    def logs(self) -> Logs:
        fleet = self.fleet
        from daskup.targets.kubernetes.pod_logs import PodLogs

        is_gone = fleet.state().ending and not fleet.pods()
        return ShelvedLogs(MemoryShelf(fleet.kept_files("logs"))) if is_gone else PodLogs(fleet)

    def kept_jobs(self) -> Shelf:
        return MemoryShelf(self.fleet.kept_files("jobs"))

    def head_state(self) -> NodeState | None:
        try:
            return self.fleet.state() if self._connection.address else None
        except ClusterError:
            return None

    def queue_reason(self) -> str | None:
        return None

    def start_phase(self) -> str:
        diagnosis = self._diagnostician.examine()
        # Stopping deletes the pods, and with them the reason.
        if diagnosis.obstacles or not self.fleet.state().ending:
            self._obstacles = diagnosis.describe()
        if diagnosis.is_final:
            raise ClusterError("A pod cannot start.")
        return diagnosis.phase

    def start_obstacles(self) -> str:
        return self._obstacles

    def stop(self, ending: Ending) -> None:
        self.fleet.stop(ending)

    def describe_remains(self) -> str:
        costs = self.billing.standing
        return "No pod runs." + (f" Still billing until `destroy`: {costs}." if costs else "")

    @cached_property
    def _diagnostician(self) -> "Diagnostician":
        fleet = self.fleet
        from daskup.targets.kubernetes.diagnosis import Diagnostician

        return Diagnostician(fleet, self._locator["hasAddons"])
