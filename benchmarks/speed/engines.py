"""Each engine starts what it needs, and gives the command that measures on it."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks import clusters
from daskup.backends.gpus import find_gpus
from daskup.node.spec import FUSING_KEY, SIZING_KEY

WORKLOAD = Path(__file__).parent / "workload"
_CAP_GB = 16
_CAP_NOTE = "1 GB over the cap"
# Each variant changes one default. The defaults run again beside them, because a machine's speed drifts.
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


def _run_on_head(cluster: clusters.Cluster, script: Path, *arguments: str) -> list[str]:
    return cluster.command(f"--folder={script.parent}", str(script), *arguments)


@contextmanager
def _stack(**settings: Any) -> Iterator[Launch]:
    with clusters.by_pulumi(**settings) as cluster:
        notes = {"up, s": f"{cluster.up_seconds:.0f}"}
        yield Launch(_run_on_head(cluster, WORKLOAD / "measure.py", "daskup"), notes)


@contextmanager
def _agents(workers: int, **settings: Any) -> Iterator[Launch]:
    gpu = find_gpus(os.environ.get("CUDA_VISIBLE_DEVICES"))[0]
    with clusters.by_hand(workers, gpu, **settings) as cluster, tempfile.TemporaryDirectory() as scratch:
        cluster.wait_until_warm()
        notes: dict[str, str] = {}
        if settings.get("workerOptions", {}).get("rmmMaximumPoolSize"):
            script = Path(scratch, "over_the_cap.py")
            script.write_text(_OVER_THE_CAP)
            said = subprocess.check_output(_run_on_head(cluster, script), stdin=subprocess.DEVNULL, text=True)
            notes[_CAP_NOTE] = said.strip()
        yield Launch(_run_on_head(cluster, WORKLOAD / "measure.py", "daskup"), notes)
