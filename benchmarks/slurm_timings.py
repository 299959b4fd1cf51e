"""From submission to the first task's result, for daskup and for dask-jobqueue, with three one-CPU workers.

Run it on a login node, with dask-jobqueue installed. It submits as `up` does, without Pulumi.
usage: python benchmarks/slurm_timings.py [ROUNDS]
"""

import secrets
import sys
import time
from contextlib import chdir
from pathlib import Path

import dask
import yaml
from dask_jobqueue import SLURMCluster
from distributed import Client
from timing import Stopwatch, report

from daskup.backends.batch import layout
from daskup.backends.batch.runs import Batch
from daskup.backends.shell.login import Login
from daskup.backends.slurm.queue import Slurm
from daskup.infra import certificates
from daskup.infra.slurm.preflight import run_preflight
from daskup.infra.slurm.provisioner import SlurmProvisioner
from daskup.settings.parse import parse_settings

WORKERS = 3


def record(watch: Stopwatch, label: str, client: Client, began: float) -> None:
    assert client.submit(sum, [1, 2], pure=False).result() == 3
    watch.figures[f"{label}, first task, s"].append(time.monotonic() - began)
    client.wait_for_workers(WORKERS)
    watch.figures[f"{label}, all workers, s"].append(time.monotonic() - began)


def with_daskup(watch: Stopwatch) -> None:
    raw = {"target": "slurm", "gpu": "none", "workers": WORKERS, "slurm": {"cpus": 1, "memory": "2G"}}
    settings, findings = parse_settings(raw)
    site = run_preflight(settings, findings)
    assert site, findings.problems
    plans = {role: SlurmProvisioner(settings, site).plan(role == "head") for role in ("head", "node")}
    tls = certificates.files_for_node(certificates.issue(), is_head=True)
    batch = Batch(Slurm(Login(None)), str(Path.home() / f"daskup-benchmark-{secrets.token_hex(4)}"))
    try:
        batch.start(site.request, plans, tls)
        began, run = time.monotonic(), Path(batch.current)
        with (
            dask.config.set(
                dask.config.merge(
                    dask.config.config, yaml.safe_load((run / layout.CLIENT_CONFIG).read_text())
                )
            ),
            Client(scheduler_file=str(run / layout.SCHEDULER_FILE)) as client,
        ):
            record(watch, "daskup", client, began)
    finally:
        batch.stop()
        batch.login.call("remove_folder", batch.folder)


def with_jobqueue(watch: Stopwatch, folder: Path) -> None:
    """Its scheduler runs in this process, and is up before the clock starts. It has no TLS."""
    with chdir(folder), SLURMCluster(cores=1, memory="2GiB") as cluster, Client(cluster) as client:
        began = time.monotonic()
        cluster.scale(WORKERS)
        record(watch, "dask-jobqueue", client, began)
    while watch.run(None, "squeue", "--noheader", "--me", "--name=dask-worker"):
        time.sleep(0.5)


def measure_once(watch: Stopwatch, root: Path) -> None:
    with_daskup(watch)
    with_jobqueue(watch, root)


if __name__ == "__main__":
    report(measure_once, int(sys.argv[1]) if sys.argv[1:] else 5)
