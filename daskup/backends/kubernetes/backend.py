"""The backend of the Kubernetes targets."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from daskup.backends.base import Backend, Launch
from daskup.backends.file_store import FileStore, MemoryStore
from daskup.backends.kubernetes.access import Access
from daskup.backends.kubernetes.layout import SCHEDULER_PORT, Names
from daskup.backends.logs import Logs, StoredLogs
from daskup.backends.ports import accepts
from daskup.errors import ClusterError
from daskup.lifecycle import ClusterState
from daskup.node.state import StopReason

if TYPE_CHECKING:
    from daskup.backends.kubernetes.deployments import Deployments
    from daskup.backends.kubernetes.diagnosis import Diagnostician


def deployments_of(access: Access, names: Names) -> "Deployments":
    try:
        from daskup.backends.kubernetes.api import Api
        from daskup.backends.kubernetes.deployments import Deployments
    except ModuleNotFoundError:
        raise ClusterError("This needs Kubernetes' client: pip install kubernetes aiohttp") from None
    return Deployments(Api(access.on_this_machine()), names)


class KubernetesBackend(Backend):
    def __init__(self, locator: Mapping[str, Any], address: str | None = None) -> None:
        super().__init__(locator, address)
        self.names = Names(locator["namespace"], locator["cluster"])
        self._obstacles = ""

    @cached_property
    def deployments(self) -> "Deployments":
        return deployments_of(Access.model_validate(self._locator["access"]), self.names)

    def start(self, launch: Launch) -> Mapping[str, str]:
        self.deployments.start(launch.limits)
        return {}

    def update(self, launch: Launch) -> None:
        self.deployments.update(launch.limits)

    def scale(self, nodes: int) -> None:
        self.deployments.scale(nodes)

    @contextmanager
    def connect(self) -> Iterator[str]:
        """Straight through a load balancer, or from a pod to the Service. Else through a port-forward."""
        address = self._address or ""
        may_be_direct = self._locator.get("loadBalancer") or "KUBERNETES_SERVICE_HOST" in os.environ
        if address and may_be_direct and accepts(str(urlsplit(address).hostname), SCHEDULER_PORT, timeout=2):
            yield address
            return
        deployments = self.deployments
        from daskup.backends.kubernetes.tunnel import tunnel

        with tunnel(deployments.api, deployments.head_pod_path, SCHEDULER_PORT) as port:
            yield f"tls://127.0.0.1:{port}"

    def logs(self) -> Logs:
        deployments = self.deployments
        from daskup.backends.kubernetes.pod_logs import PodLogs

        is_gone = deployments.state().ending and not deployments.pods()
        return StoredLogs(MemoryStore(deployments.kept_files("logs"))) if is_gone else PodLogs(deployments)

    def files(self) -> FileStore:
        return MemoryStore(self.deployments.kept_files("jobs"))

    def state(self) -> ClusterState:
        return ClusterState(self.deployments.state(), sum(self.deployments.counts().values()))

    def start_phase(self) -> str:
        diagnosis = self._diagnostician.examine()
        # Stopping deletes the pods, and with them the reason.
        if diagnosis.obstacles or not self.deployments.state().ending:
            self._obstacles = diagnosis.describe()
        if diagnosis.is_final:
            raise ClusterError("A pod cannot start.")
        return diagnosis.phase

    def start_obstacles(self) -> str:
        return self._obstacles

    def stop(self, reason: StopReason | None = None) -> None:
        self.deployments.stop(reason)

    def describe_remains(self) -> str:
        costs = self.billing.standing
        return "No pod runs." + (f" Still billing until `destroy`: {costs}." if costs else "")

    @cached_property
    def _diagnostician(self) -> "Diagnostician":
        deployments = self.deployments
        from daskup.backends.kubernetes.diagnosis import Diagnostician

        return Diagnostician(deployments, self._locator["hasAddons"])
