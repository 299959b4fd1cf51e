"""Some pods of a namespace."""

import time
from datetime import datetime

from daskup.backends.kubernetes.api import Api, Object
from daskup.backends.kubernetes.layout import COMPONENT_LABEL, Names
from daskup.errors import ClusterError

# Past its grace period by this much, a pod is on a node that no longer answers.
_LOST_POD_SECONDS = 30


class PodGroup:
    def __init__(self, api: Api, names: Names, selector: str) -> None:
        self.api = api
        self.names = names
        self._selector = selector

    def pods(self) -> list[Object]:
        found = self.api.items(self.names.path("pods"), labelSelector=self._selector)
        return [pod for pod in found if _holds_a_place(pod)]

    def deployments(self) -> list[Object]:
        """The Deployments that make these pods, if any do."""
        return []

    def is_empty(self) -> bool:
        # Until its controller has caught up, a Deployment may still make pods.
        settled = all(
            each["status"].get("observedGeneration") == each["metadata"]["generation"]
            for each in self.deployments()
        )
        return settled and not self.pods()

    def running_pod_path(self, what: str) -> str:
        for pod in sorted(self.pods(), key=lambda each: each["metadata"]["creationTimestamp"], reverse=True):
            if pod["status"].get("phase") == "Running" and "deletionTimestamp" not in pod["metadata"]:
                return self.names.path(f"pods/{pod['metadata']['name']}")
        raise ClusterError(f"{what} is not running.")


def is_head(pod: Object) -> bool:
    return pod["metadata"]["labels"].get(COMPONENT_LABEL) in ("head", "dask-scheduler")


def _holds_a_place(pod: Object) -> bool:
    deadline = pod["metadata"].get("deletionTimestamp")
    is_lost = deadline and time.time() > datetime.fromisoformat(deadline).timestamp() + _LOST_POD_SECONDS
    return not is_lost and pod["status"].get("phase") not in ("Succeeded", "Failed")
