"""Agents started by hand from the zip, as a target would start them: a head and other nodes on loopback."""

import subprocess
import sys
from dataclasses import replace

from daskup.backends.local.reservation import reserve_ports
from daskup.client.session import Session
from daskup.infra import certificates
from daskup.infra.provisioner import expectations
from daskup.node.archive import build_archive
from daskup.node.folder import NodeFolder
from daskup.node.processes import kill_node_processes
from daskup.node.software import installed_versions
from daskup.node.state import CLUSTER
from daskup.plan import Endpoints, Placement, client_config, plan_node
from daskup.record import Connection, Credentials
from daskup.settings.parse import parse_settings
from tests.testbeds.commands import environment, eventually
from tests.testbeds.projects import pids_of


def valid_settings(**raw):
    settings, findings = parse_settings(raw)
    assert not findings.problems
    return settings


class Node:
    def __init__(self, name, folder, env):
        self.name = name
        self.folder = folder
        self.env = env
        self.agent = None

    def start(self, hiding=None):
        """`hiding` is a folder that this node is to find empty, as it would on another machine."""
        hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', hiding]
        command = [
            *(hide if hiding else []),
            sys.executable,
            self.folder.agent,
            self.folder.path,
            f"--node={self.name}",
        ]
        with (self.folder.path / "agent.log").open("ab") as log:
            self.agent = subprocess.Popen(command, env=environment(self.env), stdout=log, stderr=log)
        return self

    def wait_ready(self):
        def ready():
            state = self.folder.read_state()
            assert self.agent.poll() is None, state
            return state and state.pid == self.agent.pid and state.ready

        eventually(ready, 120)
        return self

    def wait_exit(self):
        return self.agent.wait(90), self.folder.read_state().ending

    def edit_plan(self, **changes):
        self.folder.write_plan(replace(self.folder.read_plan(), **changes))
        return self

    def pids(self, word=""):
        return pids_of(self.folder.path, word)


class Cluster:
    def __init__(self, root, workers, gpu=None, **raw_settings):
        self.root = root
        self.workers = workers
        self.gpu = gpu
        self.settings = valid_settings(**raw_settings)
        self.nodes = []
        self.tls = certificates.issue()
        self.endpoints = Endpoints("127.0.0.1", *reserve_ports(root))

    def node(self, name, workers, env=None, **placement):
        """Writes a node's folder. The node named head is the head."""
        folder = NodeFolder(self.root / name)
        folder.tls.mkdir(parents=True)
        for file, content in certificates.files_for_node(self.tls, name == "head").items():
            (folder.tls / file).write_text(content)
        folder.agent.write_bytes(build_archive())
        usual = Placement(
            folder=str(folder.path),
            is_head=name == "head",
            head=self.endpoints,
            workers=workers,
            cluster_workers=self.workers,
            cores=2,
            host_memory=16 * 2**30,
            gpu=self.gpu,
            bind_host="127.0.0.1",
        )
        folder.write_plan(plan_node(self.settings, replace(usual, **placement)))
        self.nodes.append(Node(name, folder, env))
        return self.nodes[-1]

    @property
    def stopped_by(self):
        """The nodes that have asked their host to release the whole cluster."""
        states = {node.name: node.folder.read_state() for node in self.nodes}
        return [name for name, state in states.items() if state and state.release == CLUSTER]

    @property
    def connection(self):
        return Connection(
            stack="dev",
            target="local",
            address=self.endpoints.scheduler_address,
            locator={"folder": str(self.root / "head")},
            credentials=Credentials(
                authority=self.tls["ca.crt"], certificate=self.tls["client.crt"], key=self.tls["client.key"]
            ),
            expected=expectations(self.settings, self.workers, self.gpu, installed_versions()),
            dask=client_config(self.settings, self.gpu is not None),
        )

    @property
    def outputs(self):
        return {"connection": self.connection.to_output()}

    def call(self, handler, **arguments):
        with Session(self.connection) as session:
            return session.call(handler, **arguments)

    def close(self):
        for node in self.nodes:
            if node.agent:
                node.agent.kill()
                node.agent.wait()
            kill_node_processes(node.folder.path)
