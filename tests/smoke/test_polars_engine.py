"""Where a job's Polars queries run, on made-up GPUs. tests/gpu/test_polars.py has a real one."""

import os
import signal

import pytest

import daskup
from daskup.settings.hardware import GpuModel
from tests.testbeds.commands import ROOT
from tests.testbeds.gpus import T4_MEMORY, gpu, pretend

pytestmark = pytest.mark.skipif("sys.platform != 'linux'", reason="Dask-CUDA runs on Linux only")
ON_CPU = "daskup: This Polars query runs on the CPU, because "
ONE, ALL = "SPMDEngine 8000000000", "DaskEngine 8000000000 lo"
QUERIES = """
import sys, cudf_polars, polars as pl
for name in sys.argv[1:]:
    cudf_polars.queries.clear()
    result = pl.LazyFrame({name: ["CPU"]}).collect().item()
    for engine in cudf_polars.queries:
        print(type(engine).__name__, engine.options.spill_device_limit, *getattr(engine, "interfaces", ""))
    print(name, result)
"""
USES = """
import sys, polars as pl
pl.DataFrame({"x": ["CPU"]}).write_parquet("table.parquet")
assert pl.read_parquet("table.parquet").filter(pl.col("x") != "").item() == "CPU"
assert "cudf_polars" not in sys.modules
with pl.Config(tbl_rows=3):
    table = pl.scan_parquet("table.parquet")
refused = table.select(pl.col("x").str.to_lowercase())
print(*(each.item() for each in pl.collect_all([refused, table, refused])))
print(table.collect(engine="streaming").item())
table.sink_csv("out.csv", include_header=False, line_terminator=";")
table.sink_parquet("out.parquet", lazy=True).collect()
print(open("out.csv").read(), pl.read_parquet("out.parquet").item())
try:
    table.select("missing").collect()
except pl.exceptions.ColumnNotFoundError:
    print("raised")
"""
# It fails at the first thing that would work with no cluster.
EDGES = """
import multiprocessing, os, signal, time, cloudpickle
def in_child(_):
    import polars as pl
    return pl.LazyFrame({"x": ["CPU"]}).collect().item()
assert multiprocessing.get_context("fork").Pool(1).map(in_child, [0]) == ["CPU"]

import cudf_polars, polars as pl
table = pl.LazyFrame({"x": ["CPU"]})
assert table.pipe_with_schema(lambda rows, _: rows.collect().lazy()).collect().item() == "GPU"
cloudpickle.loads(cloudpickle.dumps(pl.Config(tbl_rows=3)(lambda: None)))()
groups = table.group_by("x").agg().cache()
assert [each.item() for each in pl.collect_all([groups, groups.filter(pl.col("x") != "")])] == ["CPU"] * 2
lines = table.group_by("x").agg().with_columns(y=pl.lit("a\\n b")).cache()
assert [each["x"].item() for each in pl.collect_all([lines, lines.with_row_index()])] == ["CPU"] * 2
table.sink_parquet("shared.parquet", engine="in-memory")
scan = pl.scan_parquet("shared.parquet")
assert "CACHE" in pl.explain_all(apart := [scan.group_by("x").agg(), scan.select(pl.col("x"))])
assert [each.item() for each in pl.collect_all(apart)] == ["GPU"] * 2
large = pl.select(x=pl.int_range(5_000_000)).lazy()
assert large.join(pl.LazyFrame({"x": [7]}), on="x").collect().item() == 7
pl.LazyFrame({"*": ["CPU"]}).sink_parquet("star.parquet")
assert pl.read_parquet("star.parquet").to_dicts() == [{"*": "GPU"}] * 2

def time_is_up(*_):
    raise TimeoutError
signal.signal(signal.SIGALRM, time_is_up)
cudf_polars.SPMDEngine.compute = lambda *_: signal.raise_signal(signal.SIGALRM)
try:
    table.collect()
except TimeoutError:
    cudf_polars.SPMDEngine.compute = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    table.sink_parquet("never.parquet")
"""
OTHER_FILE = """
import os, polars as pl
os.mkdir("inner")
for folder, value in ((".", "a"), ("inner", "b")):
    pl.DataFrame({"x": [value]}).write_parquet(f"{folder}/table.parquet")
os.chdir("inner")
pl.scan_parquet("table.parquet").collect()
"""


def started(make_cluster, count, **settings):
    cluster = make_cluster(count, GpuModel("Pretend T4", T4_MEMORY), warmUp=False, **settings)
    env = pretend(*map(gpu, range(count)))
    env["PYTHONPATH"] += f"{os.pathsep}{ROOT}/tests/testbeds/pretend_polars"
    cluster.node("head", count, env=env).start().wait_ready()
    return cluster


def run_queries(cluster, folder, *names, **options):
    (folder / "job.py").write_text(QUERIES)
    result = daskup.run(folder / "job.py", names, outputs=cluster.outputs, **options)
    assert result.returncode == 0
    return result.stdout.splitlines(), result.stderr.splitlines()


def test_without_consent_one_gpu_computes_within_the_cap(make_cluster, tmp_path):
    cluster = started(make_cluster, 2, workerOptions={"rmmMaximumPoolSize": "10GB"})
    (tmp_path / "uses.py").write_text(USES)
    result = daskup.run(tmp_path / "uses.py", folder=tmp_path, outputs=cluster.outputs)
    assert result.stdout.split() == ["cpu", "GPU", "cpu", "CPU", "GPU;GPU;", "CPU", "raised"]
    refusal, one_gpu, lazy_sink = result.stderr.splitlines()
    assert refusal == f"{ON_CPU}the GPU changes the case of some letters differently (`str.to_lowercase`)."
    assert "uses one of the cluster's 2 GPUs" in one_gpu
    assert "daskup:allowUnauthenticatedUcx" in one_gpu
    assert lazy_sink.startswith(ON_CPU)

    (tmp_path / "edges.py").write_text(EDGES)
    result = daskup.run(
        tmp_path / "edges.py", folder=tmp_path, outputs=cluster.outputs, shared=True, timeout=60
    )
    assert result.returncode == -signal.SIGKILL
    assert not list(cluster.nodes[0].folder.scratch.glob("script-*"))

    engines, notes = run_queries(cluster, tmp_path, "plain", "unsupported", "broken", "hungry", shared=True)
    assert engines == [
        *(ONE, "plain GPU", "unsupported CPU", ONE, "broken CPU"),
        *(ONE, "SPMDEngine 3200000000", "hungry GPU"),
    ]
    assert notes[1:] == [
        f"{ON_CPU}cudf-polars lacks a step: this one.",
        f"{ON_CPU}it failed on the GPU: RuntimeError: CUDF failure.",
    ]


def test_with_consent_the_workers_compute_and_one_that_fails_hangs_nothing(make_cluster, tmp_path):
    cluster = started(
        make_cluster, 2, allowUnauthenticatedUcx=True, workerOptions={"rmmMaximumPoolSize": "10GB"}
    )
    engines, notes = run_queries(cluster, tmp_path, "plain", "stuck", "later")
    assert engines == [ALL, "plain GPU", ALL, ONE, "stuck GPU", ONE, "later GPU"]
    assert "From here on Polars uses one GPU" in notes[-1]

    (tmp_path / "other.py").write_text(OTHER_FILE)
    result = daskup.run(tmp_path / "other.py", folder=tmp_path, outputs=cluster.outputs)
    assert "not every worker sees its files" in result.stderr
