"""AWS as a node sees it: the stack's bucket, the instance's metadata and the Auto Scaling groups."""

import json
import logging
import os
import subprocess
import threading
import time
import urllib.request
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from http.client import HTTPException
from pathlib import Path

from daskup.backends.aws import layout
from daskup.backends.aws.instance.aws_cli import COPY, aws
from daskup.backends.aws.instance.node_groups import NodeGroups
from daskup.backends.aws.instance.uploads import LogUploader, OutboxUploader
from daskup.node.agent.host import NodeHost, attempt, repeating, run_node
from daskup.node.deadlines import RELEASE_SECONDS, STOP_SECONDS
from daskup.node.folder import NodeFolder
from daskup.node.placeholders import fill_in
from daskup.node.spec import NodePlan
from daskup.node.state import CLUSTER, NODE, NodeState, StopReason
from daskup.node.stored import from_stored

log = logging.getLogger(__name__)

_GROUPS = ("HEAD_GROUP", "NODE_GROUP", "ON_DEMAND_GROUP")
_POLL_SECONDS = 0.25
_LOG_SECONDS = 10
_RETRY_SECONDS = 5
# For what is left in the outbox once the agent has ended. A machine that shuts down has less time.
_LAST_UPLOAD_SECONDS, _SHUTDOWN_UPLOAD_SECONDS = 60, 20


class Ec2Host(NodeHost):
    # Each fetch is billed, and starts the AWS CLI.
    plan_seconds = 10
    stop_reason_seconds = 2

    def __init__(self, settings: Mapping[str, str]) -> None:
        """The settings are the variables of ami/node/run-node.sh."""
        self._settings = settings
        self._folder = NodeFolder(Path(settings["FOLDER"]))
        self._node, self._run, self._role = settings["NODE"], int(settings["RUN"]), settings["ROLE"]
        self._bucket = f"s3://{settings['BUCKET']}/"
        self._reports = f"{self._bucket}{layout.run_prefix(self._run)}{self._node}/"
        self._logs = LogUploader(self._folder.logs, f"{self._reports}logs/")
        self._published: NodeState | None = None
        # By the agent's revision, that of the stored plan which it came from.
        self._revisions: dict[str, str] = {}
        self._publishing = threading.Lock()
        # A signal's handler sets it, so it is no lock or event.
        self.is_shutting_down = False

    def run(self, docker_run: Sequence[str]) -> bool:
        """Returns whether the agent recorded why it ended. If not, nothing has been given back."""
        groups = NodeGroups(*(self._settings[name] for name in _GROUPS)) if self._role == "head" else None
        status = run_node(self._folder, self, lambda: self._run_agent(docker_run), groups)
        if not (state := self._folder.read_state()) or not state.ending:
            log.error("The agent's container exited with status %s", status)
            return False
        if not state.release:  # The head told it to stop, or it was killed while it stopped.
            self.release(NODE if status else CLUSTER)
        return True

    def fetch_plan(self) -> NodePlan:
        # With no plan at all the node fails, so the first one is worth some patience.
        attempts = 1 if self._folder.plan.exists() else 6
        plan = self._insist(*COPY, self._bucket + layout.plan_key(self._role), "-", attempts=attempts)
        # With several types, only the instance knows its size.
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        own = NodePlan.from_dict(fill_in(json.loads(plan), {"cpus": os.cpu_count() or 1, "memory": memory}))
        self._revisions[own.revision] = NodePlan.from_dict(json.loads(plan)).revision
        return own

    def fetch_stop_reason(self) -> StopReason | None:
        if self._has_spot_notice():
            return StopReason("preempted", f"EC2 took back the spot instance of node {self._node}")
        # Only a head with work in hand is asked to stop. Any other node is just terminated.
        if (state := self._folder.read_state()) and state.has_work:
            with suppress(OSError):  # Usually there is no such key.
                request = aws(*COPY, self._bucket + layout.stop_key(self._run), "-", seconds=30)
                return from_stored(StopReason, json.loads(request))
        return None

    def publish(self, state: NodeState) -> None:
        state = replace(state, revision=self._revisions.get(state.revision, state.revision))
        with self._publishing:  # A slow upload must not overwrite a later one.
            if state.ready and not (self._published and self._published.ready):
                attempt(self._logs.upload)  # `daskup logs` must work as soon as `up` has ended.
            if state != self._published:
                aws(*COPY, "-", f"{self._reports}state.json", stdin=json.dumps(asdict(state)).encode())
                self._published = state

    def release(self, scope: str) -> None:
        """A head always takes the cluster with it. A machine that shuts down is being released already."""
        if self._role != "head":
            if scope == NODE:
                self._end_own_instance()
                return
            # The head may still be copying results, and stops the cluster itself unless it hangs.
            log.info("Leaving the stop to the head for %s s", STOP_SECONDS)
            self._pause(STOP_SECONDS)
        for group in filter(None, (self._settings[name] for name in reversed(_GROUPS))):
            policy = (f"--auto-scaling-group-name={group}", f"--policy-name={group}-stop")
            self._give_back("execute-policy", *policy, attempts=60)

    def _run_agent(self, docker_run: Sequence[str]) -> int:
        outbox = OutboxUploader(self._folder.path / "outbox", self._bucket + layout.JOBS_PREFIX)
        with repeating({outbox.upload: _POLL_SECONDS, self._logs.upload: _LOG_SECONDS}):
            container = subprocess.Popen(docker_run)
            while container.poll() is None:
                if self.is_shutting_down:  # It is asked again, as the container may not exist yet.
                    self._stop_container()
                time.sleep(_POLL_SECONDS)
            ended_at = time.monotonic()
            while outbox.waiting() and time.monotonic() - ended_at < (
                _SHUTDOWN_UPLOAD_SECONDS if self.is_shutting_down else _LAST_UPLOAD_SECONDS
            ):
                time.sleep(_POLL_SECONDS)
        attempt(self._logs.upload)
        return container.returncode

    def _stop_container(self) -> None:
        command = ["docker", "stop", "-t", str(STOP_SECONDS), self._settings["CONTAINER"]]
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(command, capture_output=True, timeout=STOP_SECONDS + 10)

    def _has_spot_notice(self) -> bool:
        def ask(method: str, path: str, header: str, value: str) -> str:
            url, headers = f"{self._settings['METADATA_URL']}/latest/{path}", {header: value}
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(urllib.request.Request(url, headers=headers, method=method), timeout=2) as reply:
                return str(reply.read().decode())

        with suppress(HTTPException, OSError):  # The answer is 404 until there is a notice.
            token = ask("PUT", "api/token", "X-aws-ec2-metadata-token-ttl-seconds", "60")
            return bool(ask("GET", "meta-data/spot/instance-action", "X-aws-ec2-metadata-token", token))
        return False

    def _end_own_instance(self) -> None:
        """The group replaces a spot instance. The replacement of a node that failed would only fail again."""
        state = self._folder.read_state()
        cause = state and state.ending and state.ending.cause
        if cause == "retired":  # The head ends it, and the group must not shrink twice.
            self._pause(2 * RELEASE_SECONDS)
        size = f"--{'no-' if cause == 'preempted' else ''}should-decrement-desired-capacity"
        self._give_back("terminate-instance-in-auto-scaling-group", f"--instance-id={self._node}", size)

    def _give_back(self, *arguments: str, attempts: int | None = None) -> None:
        if not self.is_shutting_down:
            with suppress(OSError):
                self._insist("autoscaling", *arguments, attempts=attempts)

    def _insist(self, *arguments: str, attempts: int | None) -> bytes:
        """With no number of attempts, it goes on until the machine shuts down."""
        failures = 0
        while True:
            try:
                return aws(*arguments)
            except OSError as error:
                if (failures := failures + 1) == attempts or not self._pause(_RETRY_SECONDS):
                    raise
                log.warning("Trying again after: %s", error)

    def _pause(self, seconds: float) -> bool:
        """Returns False, and early, if the machine shuts down."""
        deadline = time.monotonic() + seconds
        while not self.is_shutting_down and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return not self.is_shutting_down
