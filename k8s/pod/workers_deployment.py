"""The workers' Deployment, as the head's sidecar resizes it."""

import time
from collections.abc import Callable
from typing import Any

from daskup.backends.kubernetes.layout import ENDING_ANNOTATION, RUN_ANNOTATION, Names
from daskup.k8s.pod.shared import Run
from daskup.node.state import Size

# The readiness probe fails three times, five seconds apart, before a pod counts as not ready.
_UNREADY_SECONDS = 18


class WorkersDeployment:
    """A ReplicaSet ends pods that are not ready first, so a retired one goes with no right to name it."""

    def __init__(self, names: Names, call: Callable[..., dict[str, Any]]) -> None:
        """`call` reads a path, or patches it."""
        self._call = call
        self._head, self._workers = map(names.deployment_path, (names.head, names.workers))
        self._released_at: dict[str, float] = {}

    def resize(self, size: Size) -> bool:
        now = time.monotonic()
        self._released_at = {node: self._released_at.get(node, now) for node in size.released}
        head, workers = self._call(self._head), self._call(self._workers)
        annotations = head["metadata"]["annotations"]
        if ENDING_ANNOTATION in annotations or not head["spec"]["replicas"]:
            return True
        # Tasks can write the request, but not the limits.
        wanted = min(int(size.nodes), Run.from_json(annotations[RUN_ANNOTATION]).limits.most_nodes)
        # Until a retired pod counts as not ready, Kubernetes would end another in its place.
        fresh = sum(now - since < _UNREADY_SECONDS for since in self._released_at.values())
        least = max(wanted + fresh, workers["status"].get("readyReplicas", 0))
        replicas = max(wanted, min(workers["spec"]["replicas"], least))
        if replicas != workers["spec"]["replicas"]:
            self._call(self._workers, {"spec": {"replicas": replicas}})
        return bool(replicas == wanted)

    def look_after(self, size: Size) -> str:
        """A quota shows here. Why a pod waits is for those who may read pods."""
        conditions = self._call(self._workers)["status"].get("conditions", [])
        refusals = (
            each for each in conditions if (each["type"], each["status"]) == ("ReplicaFailure", "True")
        )
        return next((f"Kubernetes says: {each['message']}" for each in refusals), "")
