"""Holds the lines in lines/ against pandas, on a real cluster."""

import json
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.gpu.clusters import outcomes_of, started
from tests.testbeds.commands import execute

JOB = Path(__file__).with_name("pandas_job.py")
CONNECTED = """
import sys, daskup, dask.dataframe as dd
client = daskup.connect(outputs=sys.argv[1])
f = dd.read_parquet(sys.argv[2])
here = f.compute()
print(len(f[f.x != 0]), len(f[f.s != "a"]), f.s.str.title().count().compute(), len(here[here.s != "a"]))
print(client.run_on_scheduler(eval, "__import__('cudf').get_option('mode.pandas_compatible')", {}))
exec("import cudf; print(isinstance(f.compute(), cudf.DataFrame))")
"""


@pytest.mark.parametrize("partitions", [1, 4])
def test_no_line_differs_from_pandas(make_cluster, real_gpu, tmp_path, partitions):
    def arguments(shard):
        (folder := tmp_path / str(shard)).mkdir()
        return folder, partitions

    outcomes = outcomes_of(started(make_cluster, real_gpu, warmUp=False), JOB, tmp_path, arguments)
    assert len(outcomes) > 1000
    assert [each for each in outcomes if each["outcome"] not in allowed(each["line"])] == []


def allowed(line):
    mark = line.partition("  # ")[2]
    if mark == "on the GPU":
        return {"same"}
    return {"same", "same in pandas", "both raise", *(["raises"] if mark == "may raise" else [])}


def test_a_client_with_a_gpu_of_its_own_follows_pandas(make_cluster, real_gpu, real_gpu_env, tmp_path):
    cluster = make_cluster(1, real_gpu.model)
    cluster.node("head", 1, worker_devices=real_gpu.device, head_devices=real_gpu.device).start().wait_ready()
    (tmp_path / "out.json").write_text(json.dumps(cluster.outputs))
    pd.DataFrame({"x": [0.0, None, 1.5], "s": ["\u00df", "a", None]}).to_parquet(tmp_path / "table")
    done = execute(
        sys.executable, "-c", CONNECTED, tmp_path / "out.json", tmp_path / "table", env=real_gpu_env
    )
    assert done.stdout.split() == ["2", "2", "2", "2", "True", "True"]
