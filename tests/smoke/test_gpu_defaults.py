"""What an untuned script and a client get from a GPU cluster, with the real Dask-CUDA on made-up devices."""

import json
import sys

import pandas as pd
import pytest

import daskup
from daskup.settings.hardware import GpuModel
from tests.testbeds.commands import execute
from tests.testbeds.gpus import T4_MEMORY, gpu, pretend

pytestmark = pytest.mark.skipif("sys.platform != 'linux'", reason="Dask-CUDA runs on Linux only")
READ = """
import dask, dask.dataframe as dd
counts = [dd.read_parquet(sys.argv[1], **own).npartitions for own in ({}, {"blocksize": None})]
table = dd.read_parquet(sys.argv[1], blocksize=None)
with distributed.get_task_stream() as stream:
    assert ((table["key"] + 1) * 2).sum().compute() == 6 * 1000 * 1001
print(dask.config.get("dataframe.backend"), *counts, "fused" if len(stream.data) < 12 else "apart")
"""
SCRIPT = "import sys, distributed\nclient = distributed.Client()" + READ
CONNECT = "import sys, daskup, distributed\nclient = daskup.connect(outputs=sys.argv[2])" + READ
USE_CUDF_FIRST = "from cudf.core.buffer.spill_manager import *; get_global_manager()\n"


@pytest.fixture
def files(tmp_path):
    (tmp_path / "table").mkdir()
    for part in range(6):
        pd.DataFrame({"key": range(1000)}).to_parquet(tmp_path / f"table/{part}.parquet", index=False)
    (tmp_path / "job.py").write_text(SCRIPT)
    return tmp_path


def started(make_cluster, **settings):
    cluster = make_cluster(1, GpuModel("Pretend T4", T4_MEMORY), **settings)
    cluster.node("head", 1, env=pretend(gpu(0))).start().wait_ready()
    return cluster


def on_the_head(cluster, files):
    result = daskup.run(files / "job.py", args=[str(files / "table")], outputs=cluster.outputs)
    assert result.stderr == ""
    return result.stdout.split()


def from_a_client(cluster, files, env, first=""):
    (files / "out.json").write_text(json.dumps(cluster.outputs))
    return execute(sys.executable, "-c", first + CONNECT, files / "table", files / "out.json", env=env)


def test_cudf_wherever_there_is_a_gpu(make_cluster, files):
    cluster = started(make_cluster)
    assert on_the_head(cluster, files) == ["cudf", "1", "6", "fused"]
    assert from_a_client(cluster, files, pretend(gpu(0))).stdout.split() == ["cudf", "1", "6", "fused"]
    assert from_a_client(cluster, files, pretend()).stdout.split() == ["pandas", "6", "6", "apart"]
    too_late = from_a_client(cluster, files, pretend(gpu(0)), USE_CUDF_FIRST)
    assert too_late.stdout.split()[0] == "pandas"
    assert "start Python with CUDF_SPILL=on" in too_late.stderr


@pytest.mark.parametrize(
    ("own", "seen"),
    [
        ({"dataframe.backend": "pandas"}, ["pandas", "6", "6", "fused"]),
        (
            {"dataframe.backend": "cudf", "daskup.size-partitions": "no", "daskup.fuse": False},
            ["cudf", "6", "6", "apart"],
        ),
    ],
)
def test_the_stacks_own_settings_win_where_they_can_work(make_cluster, files, own, seen):
    cluster = started(make_cluster, dask=own, warmUp=False)
    assert on_the_head(cluster, files) == seen
    assert from_a_client(cluster, files, pretend(gpu(0))).stdout.split() == seen
    assert from_a_client(cluster, files, {}).stdout.split() == ["pandas", "6", "6", "apart"]
