"""Polars in jobs, on a real GPU."""

import shutil
import time

import psutil
import pytest

import daskup
from daskup.node.processes import node_processes
from tests.gpu.clusters import started
from tests.testbeds import gpu_jobs
from tests.testbeds.commands import ROOT, eventually

JOB = ROOT / "tests/gpu/polars_script.py"
# It joins 3.2 GB with itself, and prints the most GPU memory that it held.
SPILLS = """
import polars as pl, rmm
for part in range(20):
    keys = pl.int_range(part, 200_000_000, 20)
    pl.select(key=keys, value=keys * 2).write_parquet(f"{part}.parquet", compression="lz4")
table = pl.scan_parquet("*.parquet")
pairs = table.join(table, on="key")
print(pairs.select((pl.col("value") - pl.col("value_right") + 1).sum()).collect().item())
print(rmm.mr.get_current_device_resource().get_upstream().allocation_counts.peak_bytes)
"""
MIXES_ENGINES = """
import polars as pl
query = pl.LazyFrame({"x": [1, 2]}).select(pl.col("x").sum())
print(*(query.collect(engine=engine).item() for engine in ("auto", "gpu", "auto", "gpu")))
"""
GOES_ON = """
import os, sys, time, polars as pl
from distributed import Client

for part in range(4):
    pl.select(key=pl.int_range(2_000_000)).write_parquet(f"{part}.parquet")
Client().submit(abs, 1).result()
print("before")
while not os.path.exists(sys.argv[1]):
    time.sleep(0.05)
table = pl.scan_parquet("*.parquet")
while True:
    print(table.join(table, on="key").select(pl.len()).collect().item())
"""
# Its first read takes longer than Dask waits for a worker's heartbeat.
SLOW = """
import time, polars as pl
from distributed import Client

def slow_down():
    from cudf_polars.dsl.ir import Scan
    read, pauses = Scan.do_evaluate, [310]

    def read_slowly(*arguments, **options):
        time.sleep(pauses.pop() if pauses else 0)
        return read(*arguments, **options)

    Scan.do_evaluate = staticmethod(read_slowly)

for part in range(4):
    pl.select(key=pl.int_range(1000)).write_parquet(f"{part}.parquet")
client = Client()
slow_down()
workers, began = client.run(slow_down), time.monotonic()
table = pl.scan_parquet("*.parquet")
print(table.join(table, on="key").select(pl.len()).collect().item(), time.monotonic() - began > 310)
print(client.run(int).keys() == workers.keys())
"""


def run(cluster, folder, source):
    (folder / "job.py").write_text(source)
    result = daskup.run(folder / "job.py", folder=folder, outputs=cluster.outputs)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.split()


def listeners(cluster):
    processes = [each for node in cluster.nodes for each in node_processes(node.folder.path)]
    sockets = [each for process in processes for each in process.net_connections()]
    return {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}


def test_queries_and_sinks_give_the_cpus_results_within_the_cap(make_cluster, real_gpu, tmp_path):
    cluster = started(make_cluster, real_gpu, warmUp=False, workerOptions={"rmmMaximumPoolSize": "3GB"})
    result = daskup.run(shutil.copy(JOB, tmp_path), folder=tmp_path, outputs=cluster.outputs)
    assert result.returncode == 0
    (note,) = result.stderr.splitlines()
    assert "runs on the CPU, because" in note
    assert run(cluster, tmp_path, MIXES_ENGINES) == ["3"] * 4
    rows, peak = map(int, run(cluster, tmp_path, SPILLS))
    assert rows == 200_000_000
    assert 10**9 < peak <= 3 * 10**9


@pytest.mark.parametrize(("workers", "has_consent"), [(1, True), (2, False), (2, True)])
def test_ports_open_only_for_several_gpus_with_consent(
    make_cluster, real_gpu, tmp_path, workers, has_consent
):
    cluster = started(make_cluster, real_gpu, workers, warmUp=False, allowUnauthenticatedUcx=has_consent)
    (tmp_path / "job.py").write_text(GOES_ON)
    idle = listeners(cluster)
    job = daskup.submit(tmp_path / "job.py", [tmp_path / "go"], folder=tmp_path, outputs=cluster.outputs)
    eventually(lambda: gpu_jobs.output_of(cluster, job), 120)
    before = listeners(cluster)
    (tmp_path / "go").touch()
    eventually(lambda: gpu_jobs.output_of(cluster, job).count("32000000\n") > 1, 90)
    opened = set().union(*(listeners(cluster) for _ in range(5))) - before
    notes = gpu_jobs.output_of(cluster, job, "stderr")
    print("Listening:", sorted(before), "and for Polars:", sorted(opened), notes)
    assert set(gpu_jobs.output_of(cluster, job).split()) == {"before", "32000000"}
    assert {each.ip for each in before} == {"127.0.0.1"}
    if workers > 1 and has_consent:
        # UCXX binds one listener of each worker to every address, and refuses what arrives on others.
        assert len([each for each in opened if each.ip != "127.0.0.1"]) <= workers < len(opened)
        assert "daskup:" not in notes
    else:
        assert not opened
        assert ("allowUnauthenticatedUcx" in notes) == (workers > 1)
    began = time.monotonic()
    job.cancel()
    eventually(lambda: listeners(cluster) == idle, 10)
    print(f"The job was gone {time.monotonic() - began:.1f} s after the cancel.")


@pytest.mark.long
@pytest.mark.parametrize("workers", [1, 2])
def test_a_query_may_take_over_five_minutes(make_cluster, real_gpu, tmp_path, workers):
    cluster = started(make_cluster, real_gpu, workers, warmUp=False, allowUnauthenticatedUcx=True)
    assert run(cluster, tmp_path, SLOW) == ["16000", "True", "True"]
