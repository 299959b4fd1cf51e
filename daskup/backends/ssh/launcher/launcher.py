"""Runs the agent on a host. A host that the cluster can do without first waits until the head wants it.

The head has no login to the other hosts, so they ask it.
"""

import hashlib
import json
import os
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from daskup.backends.shell.network import free_ports
from daskup.backends.ssh import layout
from daskup.node.agent.host import NodeHost, run_node
from daskup.node.agent.supervisor import Agent
from daskup.node.folder import NodeFolder, write_private
from daskup.node.machine_memory import host_memory
from daskup.node.placeholders import fill_in
from daskup.node.spec import Limits, NodePlan, node_of
from daskup.node.state import NodeState
from daskup.node.wire import HeadAccess, RefusedError

_POLL_SECONDS = 1
# While nodes are missing, one more host steps in after each such time, since an earlier one may be down.
_STEP_IN_SECONDS = 120
_AFTER_FAILURE_SECONDS = 60


class Launcher(NodeHost):
    def __init__(self, folder: NodeFolder, node: str, further: Sequence[str]) -> None:
        self._folder, self._node, self._further = folder, node, further
        ports = folder.path / layout.PORTS
        if node == layout.HEAD:
            names = ("scheduler_port", "dashboard_port", "ucx_port")
            write_private(ports, json.dumps(dict(zip(names, free_ports(3), strict=True))))
        self._values = {
            "folder": str(folder.path),
            "cpus": len(vars(os)["sched_getaffinity"](0)),
            "memory": host_memory(),
            **json.loads(ports.read_bytes()),
        }
        # By the agent's revision, the digest of the template that it came from.
        self._digests: dict[str, str] = {}
        self._in_use = ""

    def run(self) -> bool:
        """Returns whether to run again."""
        is_head, is_further = self._node == layout.HEAD, self._node in self._further
        if not (is_head or self._wait_for_turn(is_further)):
            return False
        self._folder.state.unlink(missing_ok=True)
        run_node(self._folder, self, lambda: Agent(self._folder, self._node, None, not is_further).run())
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        ending = (state := self._folder.read_state()) and state.ending
        if is_head or not ending or ending.cause not in ("failed", "retired"):
            return False
        time.sleep(_AFTER_FAILURE_SECONDS if ending.failed else 0)
        return True

    def fetch_plan(self) -> NodePlan:
        template = (self._folder.path / layout.TEMPLATE).read_bytes()
        plan = NodePlan.from_dict(fill_in(json.loads(template), self._values))
        self._digests[plan.revision] = hashlib.sha256(template).hexdigest()
        return plan

    def publish(self, state: NodeState) -> None:
        """The backend reads the state where it lies."""
        self._note_in_use(state.revision)

    def release(self, scope: str) -> None:
        """The machine is the user's."""

    def _note_in_use(self, revision: str) -> None:
        if (digest := self._digests.get(revision, self._in_use)) != self._in_use:
            write_private(self._folder.path / layout.TEMPLATE_IN_USE, digest)
            self._in_use = digest

    def _wait_for_turn(self, is_further: bool) -> bool:
        """Returns False once the cluster has gone."""
        folder, heard_at = self._folder, time.monotonic()
        files = [
            str(each)
            for each in (folder.certificate("ca"), folder.certificate("worker"), folder.key("worker"))
        ]
        whole_at = heard_at
        while True:
            plan, now = self.fetch_plan(), time.monotonic()
            self._note_in_use(plan.revision)
            with (
                suppress(OSError, RefusedError),
                HeadAccess(plan.address, *files).connect(timeout=30) as head,
            ):
                status, heard_at = head.call("status"), now
                if status["ending"]:
                    return False
                missing, absent = self._shortage(status, plan.limits)
                whole_at = whole_at if missing > 0 else now
                if (
                    not is_further
                    or self._node in absent[: missing + int((now - whole_at) / _STEP_IN_SECONDS)]
                ):
                    return True
            if now - heard_at > plan.limits.start_seconds:
                return False
            time.sleep(_POLL_SECONDS if heard_at == now else _POLL_SECONDS / 5)

    def _shortage(self, status: dict[str, Any], limits: Limits) -> tuple[int, list[str]]:
        """How many further nodes are missing, and the hosts that could be them."""
        size = status["size"]
        present = {*map(node_of, status["workers"])} & {*self._further}
        request = size["request"] or {"nodes": limits.nodes_for(size["wanted_workers"]), "kept": present}
        absent = [each for each in self._further if each not in (*request["kept"], *size["out"])]
        return max(0, request["nodes"] - len(request["kept"])), absent
