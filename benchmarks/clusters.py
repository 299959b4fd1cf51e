"""Throw-away local clusters to measure on, each in a temporary folder."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from daskup.backends.gpus import Gpu, NoGpuError, find_gpus
from daskup.backends.local.reservation import reserve_ports
from daskup.backends.waiting import wait_until
from daskup.client.locate import find_connection
from daskup.client.session import Session
from daskup.errors import ClusterError, SettingsError
from daskup.infra import certificates
from daskup.infra.provisioner import client_credentials, expectations
from daskup.node.archive import build_archive
from daskup.node.folder import NodeFolder
from daskup.node.processes import kill_node_processes
from daskup.node.software import installed_versions
from daskup.plan import Endpoints, Placement, client_config, plan_node
from daskup.record import Connection
from daskup.settings.parse import parse_settings

from .timing import DASKUP, Stopwatch


@dataclass(frozen=True)
class Cluster:
    outputs: Path
    head: Path
    up_seconds: float | None = None
    # The environment for its commands, which may lead to another release of daskup.
    env: dict[str, str] | None = None

    def command(self, *arguments: str) -> list[str]:
        return [*DASKUP, "run", f"--outputs={self.outputs}", *arguments]

    def wait_until_warm(self) -> None:
        with Session(find_connection(None, self.outputs)) as session:
            wait_until(
                lambda: not any(map(session.call("status").get, ("warming", "warming_workers"))),
                "The cluster did not warm up",
                pause=0.05,
            )


def first_gpu() -> Gpu | None:
    try:
        return find_gpus(os.environ.get("CUDA_VISIBLE_DEVICES"))[0]
    except NoGpuError:
        return None


@contextmanager
def by_pulumi(env: dict[str, str] | None = None, **settings: Any) -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        watch = Stopwatch(root, {"up, s": []})
        watch.env |= {"PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true", **(env or {})}
        watch.run(None, *DASKUP, "init", ".")
        config = {f"daskup:{name}": value for name, value in settings.items()}
        (root / "Pulumi.dev.yaml").write_text(json.dumps({"config": config}))
        watch.run(None, "pulumi", "stack", "init", "dev")
        try:
            watch.run("up", "pulumi", "up", "--yes", "--skip-preview", "--stack=dev")
            saved = watch.run(None, "pulumi", "stack", "output", "--json", "--show-secrets", "--stack=dev")
            (root / "outputs.json").write_bytes(saved)
            (plan,) = root.glob("home/clusters/*/plan.json")
            yield Cluster(root / "outputs.json", plan.parent, watch.figures["up, s"][0], watch.env)
        finally:
            for plan in root.glob("home/clusters/*/plan.json"):
                kill_node_processes(plan.parent)


@contextmanager
def by_hand(workers: int, gpu: Gpu | None, /, **raw: Any) -> Iterator[Cluster]:
    """Start an agent for each worker, since no target puts two workers on one GPU."""
    settings, findings = parse_settings(raw)
    if findings.problems:
        raise SettingsError(findings.problems)
    model, device, tls = gpu and gpu.model, gpu and gpu.device, certificates.issue()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as agents:
        root = Path(scratch)
        head = Endpoints("127.0.0.1", *reserve_ports(root))
        for name in [*(f"node-{number}" for number in range(1, workers)), "head"]:
            folder = NodeFolder(root / name)
            folder.tls.mkdir(parents=True)
            for file, content in certificates.files_for_node(tls, name == "head").items():
                (folder.tls / file).write_text(content)
            folder.agent.write_bytes(build_archive())
            placement = Placement(
                folder=str(folder.path),
                is_head=name == "head",
                head=head,
                workers=1,
                cluster_workers=workers,
                cores=2,
                host_memory=psutil.virtual_memory().total // workers,
                gpu=model,
                bind_host="127.0.0.1",
                worker_devices=device,
                head_devices=device if name == "head" else None,
            )
            folder.write_plan(plan_node(settings, placement))
            log = agents.enter_context((folder.path / "agent.log").open("ab"))
            command = [sys.executable, os.fspath(folder.agent), os.fspath(folder.path), f"--node={name}"]
            agent = agents.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            agents.callback(kill_node_processes, folder.path)
            agents.callback(agent.kill)
        _wait_until_ready(folder)
        connection = Connection(
            stack="dev",
            target="local",
            address=head.scheduler_address,
            locator={"folder": str(folder.path)},
            credentials=client_credentials(tls),
            expected=expectations(settings, workers, model, installed_versions()),
            dask=client_config(settings, gpu is not None),
        )
        (root / "outputs.json").write_text(json.dumps({"connection": connection.to_output()}))
        yield Cluster(root / "outputs.json", folder.path)


def _wait_until_ready(head: NodeFolder) -> None:
    def is_ready() -> bool:
        state = head.read_state()
        if state and state.ending:
            raise ClusterError(f"The cluster did not start: {state.ending}")
        return bool(state and state.ready)

    wait_until(is_ready, "The cluster did not start")
