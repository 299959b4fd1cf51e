"""Starts, resizes and stops a cluster's two Deployments."""

import json
import time
from dataclasses import asdict, replace

from daskup.backends.kubernetes.api import Api, Object
from daskup.backends.kubernetes.layout import (
    ENDING_ANNOTATION,
    KEPT_ANNOTATION,
    RUN_ANNOTATION,
    STATE_ANNOTATION,
    Names,
    pack_files,
    unpack_files,
)
from daskup.backends.kubernetes.pod_group import PodGroup
from daskup.backends.kubernetes.results_volume import FilesPod, create_claim
from daskup.backends.kubernetes.scale_down import rank_workers
from daskup.backends.waiting import REPLACED, wait_for_head, wait_until
from daskup.errors import ClusterError
from daskup.node.deadlines import MACHINE_STOP_SECONDS
from daskup.node.spec import Limits
from daskup.node.state import NodeState, StopReason

_NOT_STARTED = StopReason("requested", "it has no workers, or was never started")
_SET_TO_ZERO = StopReason("requested", "its head's Deployment was scaled to zero")
_DELETED = StopReason("requested", "its head's Deployment was deleted")


class Deployments(PodGroup):
    def __init__(self, api: Api, names: Names) -> None:
        super().__init__(api, names, names.selector("head", "worker"))

    def start(self, limits: Limits, claim: Object | None) -> None:
        """It does not wait for the pods. `claim` is that of the results volume, where the head has one."""
        self.stop()
        if limits.cluster_workers:
            if claim:
                FilesPod(self.api, self.names).stop()
                create_claim(self.api, self.names, claim)
            self._forget_logs()
            self._annotate(
                {RUN_ANNOTATION: _run(time.time(), limits), STATE_ANNOTATION: None, ENDING_ANNOTATION: None}
            )
            self._scale(self.names.head, 1)
            self._scale(self.names.workers, limits.cluster_workers - 1)

    def update(self, limits: Limits) -> None:
        self._annotate({RUN_ANNOTATION: _run(self.state().started_at, limits)})

    def scale(self, pods: int) -> None:
        """Kubernetes removes the pending pods first."""
        if 1 < pods < sum(self.counts().values()):
            rank_workers(self.api, self.names)
        self._scale(self.names.workers, pods - 1)
        wait_until(lambda: len(self.pods()) <= pods, "The surplus pods did not end")

    def stop(self, ending: StopReason | None = None) -> None:
        """Returns once every pod has gone. A head with work in hand gets to end it first."""
        state = self.state()
        if (ending or state.has_work) and not state.ending:
            ended = replace(state, ready=False, ending=ending or REPLACED, ended_at=time.time())
            self._annotate({ENDING_ANNOTATION: asdict(ended)})
        wait_for_head(self._live_head, pause=0.3)

        def has_ended() -> bool:
            """The head may have asked for more workers at the same moment."""
            for name in (running := [name for name, count in self.counts().items() if count]):
                self._scale(name, 0)
            return not running and self.is_empty()

        wait_until(has_ended, "The pods did not end", MACHINE_STOP_SECONDS)

    def counts(self) -> dict[str, int]:
        """The pods wanted, by Deployment."""
        return {each["metadata"]["name"]: each["spec"]["replicas"] for each in self.deployments()}

    def deployments(self) -> list[Object]:
        found = (
            self.api.find(self.names.deployment_path(name)) for name in (self.names.workers, self.names.head)
        )
        return list(filter(None, found))

    def state(self) -> NodeState:
        head = self.api.find(self.names.deployment_path(self.names.head))
        annotations = (head["metadata"].get("annotations") if head else None) or {}
        if not head or RUN_ANNOTATION not in annotations:
            return NodeState(0, 0, "", ending=_NOT_STARTED if head else _DELETED)
        recorded = annotations.get(ENDING_ANNOTATION) or annotations.get(STATE_ANNOTATION)
        state = NodeState.from_dict(json.loads(recorded)) if recorded else NodeState(0, 0, "")
        state = replace(state, started_at=json.loads(annotations[RUN_ANNOTATION])["startedAt"])
        if reported := annotations.get(STATE_ANNOTATION):  # The last copy comes after the reason.
            latest = NodeState.from_dict(json.loads(reported))
            state = replace(
                state, is_copying=latest.is_copying, copy_failure=latest.copy_failure, size=latest.size
            )
        if state.ending or head["spec"]["replicas"]:
            return state
        return replace(state, ready=False, ending=_SET_TO_ZERO)

    def kept_files(self, folder: str) -> dict[str, bytes]:
        """Read the files under that folder of the annotation that earlier heads left."""
        workers = self.api.find(self.names.deployment_path(self.names.workers))
        annotations = (workers["metadata"].get("annotations") if workers else None) or {}
        files = unpack_files(annotations.get(KEPT_ANNOTATION)).items()
        return {
            name.removeprefix(f"{folder}/"): data for name, data in files if name.startswith(f"{folder}/")
        }

    def head_pod_path(self) -> str:
        return PodGroup(self.api, self.names, self.names.selector("head")).running_pod_path("The head's pod")

    def require(self, objects: list[str]) -> None:
        """Plain `up` does not look whether what Pulumi made is still there."""
        if missing := self._missing(objects):
            raise ClusterError(
                f"Someone deleted {', '.join(missing)}. "
                "Repair the cluster with `pulumi up --refresh` or `daskup up --refresh`."
            )

    def _live_head(self) -> NodeState | None:
        """What the head has reported of itself, unless it is scaled to zero."""
        head = self.api.find(self.names.deployment_path(self.names.head))
        annotations = head and head["spec"]["replicas"] and head["metadata"].get("annotations")
        reported = annotations and annotations.get(STATE_ANNOTATION)
        return NodeState.from_dict(json.loads(reported)) if reported else None

    def _forget_logs(self) -> None:
        """Otherwise a start that leaves no logs would show those of the start before it."""
        if self.kept_files("logs"):
            jobs = pack_files({f"jobs/{name}": data for name, data in self.kept_files("jobs").items()})
            changes = {"metadata": {"annotations": {KEPT_ANNOTATION: jobs}}}
            self.api.patch(self.names.deployment_path(self.names.workers), changes)

    def _missing(self, paths: list[str]) -> list[str]:
        return ["/".join(path.split("/")[-2:]) for path in paths if not self.api.find(path)]

    def _scale(self, deployment: str, replicas: int) -> None:
        self.api.patch(self.names.deployment_path(deployment), {"spec": {"replicas": replicas}})

    def _annotate(self, values: dict[str, object]) -> None:
        annotations = {name: value and json.dumps(value) for name, value in values.items()}
        self.api.patch(
            self.names.deployment_path(self.names.head), {"metadata": {"annotations": annotations}}
        )


def _run(started_at: float, limits: Limits) -> Object:
    return {"startedAt": started_at, "limits": asdict(limits)}
