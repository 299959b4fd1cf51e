"""Each engine starts what it needs, and gives the command that measures on it."""

import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from daskup.backends.gpus import find_gpus
from daskup.cli.install_pulumi import ensure_pulumi
from daskup.node.spec import FUSING_KEY, SIZING_KEY
from tests.testbeds.commands import DASKUP, eventually, execute
from tests.testbeds.nodes import Cluster
from tests.testbeds.projects import Project

WORKLOAD = Path(__file__).parent / "workload"
_CAP_GB = 16
_CAP_NOTE = "1 GB over the cap"
# Each changes one default but the first, which runs next to them because a machine's speed drifts.
VARIANTS: dict[str, dict[str, Any]] = {
    "defaults": {},
    "no-async": {"workerOptions": {"rmmAsync": False}},
    "no-spill": {"workerOptions": {"enableCudfSpill": False}},
    "no-sizing": {"dask": {SIZING_KEY: False}},
    "no-fusing": {"dask": {FUSING_KEY: False}},
    "four-readers": {"env": {"KVIKIO_NTHREADS": "4"}},
}
_OVER_THE_CAP = f"""
import rmm
from distributed import Client
with Client() as client:
    print(repr(client.submit(lambda: rmm.DeviceBuffer(size={(_CAP_GB + 1) * 10**9}).size).exception()))
"""


@dataclass(frozen=True)
class Launch:
    command: list[str]
    notes: dict[str, str] = field(default_factory=dict)


def start(engine: str, on_gpu: bool) -> AbstractContextManager[Launch]:
    if engine == "daskup":
        return _stack(gpu="required" if on_gpu else "none", workers=1 if on_gpu else 2)
    if engine == "capped":
        return _agents(1, workerOptions={"rmmMaximumPoolSize": f"{_CAP_GB}GB"})
    if engine in ("tls", "ucx"):
        return _agents(2, transport=engine, allowUnauthenticatedUcx=True)
    if engine in VARIANTS:
        return _agents(1, **VARIANTS[engine])
    return nullcontext(Launch([sys.executable, str(WORKLOAD / "measure.py"), engine]))


def caps_held(notes: dict[str, str]) -> bool:
    return all("MemoryError" in note for name, note in notes.items() if name.endswith(_CAP_NOTE))


def _run_on_head(root: str, outputs: dict[str, Any], script: Path) -> list[str]:
    saved = Path(root, "outputs.json")
    saved.write_text(json.dumps(outputs))
    return [*DASKUP, "run", f"--outputs={saved}", f"--folder={script.parent}", str(script)]


@contextmanager
def _stack(**settings: Any) -> Iterator[Launch]:
    with tempfile.TemporaryDirectory() as root, closing(Project(Path(root))) as project:
        project.env |= {
            "PATH": f"{Path(ensure_pulumi()).parent}{os.pathsep}{os.environ['PATH']}",
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
        }
        project.scaffold().with_stack().configure(**settings)
        began = time.monotonic()
        project.up()
        notes = {"up, s": f"{time.monotonic() - began:.0f}"}
        yield Launch([*_run_on_head(root, project.outputs(), WORKLOAD / "measure.py"), "daskup"], notes)


@contextmanager
def _agents(workers: int, **settings: Any) -> Iterator[Launch]:
    """Started by hand, since no target puts two workers on one GPU."""
    gpu = find_gpus(os.environ.get("CUDA_VISIBLE_DEVICES"))[0]
    place = {"worker_devices": gpu.device, "host_memory": psutil.virtual_memory().total // workers}
    with (
        tempfile.TemporaryDirectory() as root,
        closing(Cluster(Path(root), workers, gpu.model, **settings)) as cluster,
    ):
        if workers > 1:
            cluster.node("other", 1, **place).start()
        cluster.node("head", 1, head_devices=gpu.device, **place).start().wait_ready()
        eventually(lambda: not any(map(cluster.call("status").get, ("warming", "warming_workers"))), 180)
        notes: dict[str, str] = {}
        if settings.get("workerOptions", {}).get("rmmMaximumPoolSize"):
            script = Path(tempfile.mkdtemp(dir=root), "over_the_cap.py")
            script.write_text(_OVER_THE_CAP)
            notes[_CAP_NOTE] = execute(*_run_on_head(root, cluster.outputs, script)).stdout.strip()
        yield Launch([*_run_on_head(root, cluster.outputs, WORKLOAD / "measure.py"), "daskup"], notes)
