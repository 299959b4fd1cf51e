"""The `keeper` container: brings the limits in, reports the state, and resizes or stops the cluster."""

import http.client
import json
import logging
import os
import ssl
import time
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from daskup.backends.kubernetes.layout import (
    ENDING_ANNOTATION,
    KEPT_ANNOTATION,
    RUN_ANNOTATION,
    STATE_ANNOTATION,
    Names,
)
from daskup.k8s.pod.saved_logs import pack_saved_logs
from daskup.k8s.pod.shared import PodFolder, Run
from daskup.k8s.pod.workers_deployment import WorkersDeployment
from daskup.node.agent.host import repeating
from daskup.node.agent.resizing import FOLLOW_SECONDS, SizeFollower
from daskup.node.clocks import format_duration, lifetime_ending
from daskup.node.deadlines import ANSWER_SECONDS, STOP_SECONDS
from daskup.node.folder import write_private
from daskup.node.state import NodeState, StopReason

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2
_HEAD_REFRESH_SECONDS = 2
_WORKER_REFRESH_SECONDS = 15
_FIRST_CONTACT_SECONDS = 60
# The agent keeps the same deadlines, and knows more about why.
_HEAD_START_FOR_AGENT = ANSWER_SECONDS
_LONGEST_LOG = 8000


class OwnApi:
    """The API server, as this pod's service account."""

    def __init__(self, account: Path) -> None:
        self._account = account

    def call(self, path: str, changes: dict[str, Any] | None = None) -> dict[str, Any]:
        """Reads, or with changes patches. Every failure is an OSError."""
        tls = ssl.create_default_context(cafile=self._account / "ca.crt")
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        host, port = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ["KUBERNETES_SERVICE_PORT"])
        headers = {
            # Read each time, as the kubelet renews it.
            "Authorization": f"Bearer {(self._account / 'token').read_text().strip()}",
            "Content-Type": "application/merge-patch+json",
        }
        server = http.client.HTTPSConnection(host, port, context=tls, timeout=10)
        try:
            if changes:
                server.request("PATCH", f"{path}?fieldManager=daskup", json.dumps(changes), headers)
            else:
                server.request("GET", path, headers=headers)
            response = server.getresponse()
            reply: dict[str, Any] = json.load(response)
        except (http.client.HTTPException, ValueError) as error:
            raise OSError(f"the API server's reply is broken: {error!r}") from None
        finally:
            server.close()
        if response.status >= 300:
            raise (FileNotFoundError if response.status == 404 else OSError)(reply.get("message"))
        return reply


class Sidecar:
    def __init__(self, folder: PodFolder, node: str, names: Names, api: OwnApi) -> None:
        self._folder = folder
        self._node = node
        self._is_head = node == "head"
        self._names = names
        self._api = api
        self._began = time.monotonic()
        self._refresh_at = 0.0
        self._run: Run | None = None
        self._unwritten_run = ""
        self._annotations: dict[str, str] = {}
        self._reported: NodeState | None = None
        self._stopping_since: float | None = None
        self._headless_since: float | None = None

    def run(self) -> int:
        follower = SizeFollower(self._folder, WorkersDeployment(self._names, self._api.call))
        try:
            with repeating({follower.step: FOLLOW_SECONDS} if self._is_head else {}):
                return self._keep()
        finally:
            if self._is_head and self._folder.logs.exists():
                self._leave_saved_logs()

    def _leave_saved_logs(self) -> None:
        path = self._names.deployment_path(self._names.workers)
        try:
            earlier = self._api.call(path)["metadata"].get("annotations", {}).get(KEPT_ANNOTATION)
            kept = {KEPT_ANNOTATION: pack_saved_logs(self._folder, earlier)}
            self._api.call(path, {"metadata": {"annotations": kept}})
        except OSError as error:
            log.error("Cannot keep the logs: %s", error)

    def _keep(self) -> int:
        while True:
            self._folder.beat("keeper")
            try:
                self._step()
            except OSError as error:
                log.error("Cannot use the Deployment %s: %s", self._names.head, error)
                if not self._run and time.monotonic() - self._began > _FIRST_CONTACT_SECONDS:
                    log.error("Dask stays down, since this pod could not stop the cluster.")
                    return 1
                time.sleep(2)
            time.sleep(_POLL_SECONDS)

    def _step(self) -> None:
        if time.monotonic() > self._refresh_at:
            self._refresh()
        state = self._state()
        if ENDING_ANNOTATION in self._annotations:
            if not self._waits_for_head(state):
                log.info("The cluster has stopped. `up` starts it again.")
                self._scale_to_zero()
        elif ending := self._ending(state):
            self._stop(ending)
        elif self._is_head and state and not state.ending and state != self._reported:
            self._annotate(STATE_ANNOTATION, state)
            self._reported = state

    def _waits_for_head(self, state: NodeState | None) -> bool:
        """The pods stay while the head ends its jobs and copies their results."""
        self._stopping_since = self._stopping_since or time.monotonic()
        if not self._is_head:
            reported = self._annotations.get(STATE_ANNOTATION)
            state = NodeState.from_dict(json.loads(reported)) if reported else None
        elif state:
            with suppress(OSError):  # Nothing here may keep the pods running.
                if state.has_work and not state.ending:
                    reason = json.loads(self._annotations[ENDING_ANNOTATION])["ending"]
                    write_private(self._folder.stop_reason, json.dumps(reason))
                if state != self._reported:
                    self._annotate(STATE_ANNOTATION, state)
                    self._reported = state
        return bool(state and state.has_work) and time.monotonic() - self._stopping_since < STOP_SECONDS

    def _refresh(self) -> None:
        try:
            head = self._api.call(self._names.deployment_path(self._names.head))
        except FileNotFoundError:
            self._scale_to_zero()  # Or the workers would hold their GPUs for ever.
            raise
        self._annotations = head["metadata"].get("annotations", {})
        has_head = head["status"].get("readyReplicas")
        self._headless_since = None if has_head else self._headless_since or time.monotonic()
        if RUN_ANNOTATION not in self._annotations:
            log.info("The cluster was not started. `up` starts it.")
            self._scale_to_zero()
        elif (run := Run.from_json(text := self._annotations[RUN_ANNOTATION])) != self._run:
            self._run = run
            self._unwritten_run = text
        if self._unwritten_run:
            with suppress(OSError):  # A full disk must not keep this pod from stopping the cluster.
                self._folder.write_run(self._unwritten_run)
                self._unwritten_run = ""
        pause = _HEAD_REFRESH_SECONDS if self._is_head else _WORKER_REFRESH_SECONDS
        self._refresh_at = time.monotonic() + pause

    def _state(self) -> NodeState | None:
        """Tasks can write that file, and must not end the keeper with it."""
        try:
            return self._folder.read_state()
        except (KeyError, OSError, TypeError, ValueError):
            return None

    def _ending(self, state: NodeState | None) -> StopReason | None:
        """Why this pod should stop the whole cluster."""
        ending = state.ending if state else None
        if self._folder.stop_request.exists():
            return ending or StopReason("requested", f"node {self._node} asked for it")
        if self._is_head and ending and ending.cause != "requested":
            return ending  # Ahead of the request, which comes only once the agent has ended.
        if not self._run:
            return None
        limits = self._run.limits
        # A failed worker never stops a cluster that runs, but nothing else would stop one that has no head.
        headless_for = time.monotonic() - (self._headless_since or time.monotonic())
        if ending and ending.failed and headless_for > limits.start_seconds:
            return ending
        is_overdue = time.monotonic() - self._began > limits.start_seconds + _HEAD_START_FOR_AGENT
        if is_overdue and not state and (self._is_head or STATE_ANNOTATION not in self._annotations):
            waited = format_duration(limits.start_seconds)
            return StopReason(
                "failed", f"the agent on node {self._node} had not begun after {waited} (startTimeout)"
            )
        return lifetime_ending(limits, self._run.started_at, time.time() - _HEAD_START_FOR_AGENT)

    def _stop(self, ending: StopReason) -> None:
        self._refresh()  # The first reason stands.
        if ENDING_ANNOTATION not in self._annotations:
            log.info("Stopping the cluster because %s", ending.reason)
            ending = replace(
                ending, reason=str(ending.reason)[:_LONGEST_LOG], log=str(ending.log)[-_LONGEST_LOG:]
            )
            self._annotate(ENDING_ANNOTATION, NodeState(0, 0, "", ending=ending, ended_at=time.time()))
            self._refresh()

    def _annotate(self, name: str, state: NodeState) -> None:
        changes = {"metadata": {"annotations": {name: json.dumps(asdict(state))}}}
        self._api.call(self._names.deployment_path(self._names.head), changes)

    def _scale_to_zero(self) -> None:
        # Its own comes last, since that ends this process.
        order = (self._names.workers, self._names.head)
        for name in order if self._is_head else reversed(order):
            try:
                self._api.call(self._names.deployment_path(name), {"spec": {"replicas": 0}})
            except FileNotFoundError:
                log.info("The Deployment %s is gone", name)
        time.sleep(2)
