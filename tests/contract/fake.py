"""A target that exists only in memory."""

import json
from contextlib import nullcontext
from dataclasses import asdict, replace
from typing import ClassVar

from daskup.backends.base import Backend
from daskup.backends.file_store import MemoryStore
from daskup.backends.logs import StoredLogs
from daskup.errors import ClusterError
from daskup.infra.providers.cluster import ClusterProvider
from daskup.lifecycle import ClusterState
from daskup.node.spec import Limits
from daskup.node.state import NodeState, StopReason


class FakeBackend(Backend):
    poll_seconds = 0.001

    def __init__(self):
        super().__init__({})
        self.head, self.nodes, self.calls = None, 0, []
        self.is_reachable = True
        # Called when the nodes take up a plan.
        self.on_update = lambda: None

    def start(self, launch):
        self.calls.append("start")
        self.head, self.nodes = NodeState(1, 1e12, "", ready=True, jobs=[]), launch.nodes
        return {}

    def update(self, launch):
        self.calls.append("update")
        self.on_update()

    def scale(self, nodes):
        self.calls.append("scale")
        self.nodes = nodes

    def stop(self, reason=None):
        self.calls.append("stop")
        ending = self.head.ending or reason or StopReason("requested", "it was stopped")
        self.head, self.nodes = replace(self.head, ready=False, ending=ending), 0

    def state(self):
        if not self.is_reachable:
            raise ClusterError("The fake does not answer.")
        return ClusterState(self.head, self.nodes)

    def connect(self):
        return nullcontext("tls://127.0.0.1:1")

    def logs(self):
        return StoredLogs(MemoryStore({"head/agent.log": b""}))

    def files(self):
        return MemoryStore({})

    def release_files(self, is_empty):
        return ""

    def describe_remains(self):
        return "Nothing remains."


def provider_of(fake):
    class Provider(ClusterProvider):
        PLACE = ("region",)
        ACCESS = ("token",)
        FIXED: ClassVar = {"image": "its image"}

        @classmethod
        def backend(cls, props):
            return fake

        @classmethod
        def node_count(cls, props):
            return json.loads(props["limits"])["cluster_workers"]

    return Provider()


def properties(nodes=2, idle=None, **changes):
    limits = json.dumps(asdict(Limits(nodes, 60, idle, None)))
    return {"region": "a", "token": "t", "image": "1", "limits": limits, "interruptJobs": False, **changes}
