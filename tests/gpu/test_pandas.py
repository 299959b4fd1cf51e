"""Holds the lines in lines/ against pandas, on a real cluster."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import daskup

JOB = Path(__file__).with_name("pandas_job.py")
SHARDS = 4


@pytest.mark.parametrize("partitions", [1, 4])
def test_no_line_differs_from_pandas(make_cluster, real_gpu, tmp_path, partitions):
    cluster = make_cluster(1, real_gpu.model, warmUp=False)
    cluster.node("head", 1, worker_devices=real_gpu.device, head_devices=real_gpu.device).start().wait_ready()

    def run(shard):
        (folder := tmp_path / str(shard)).mkdir()
        result = daskup.run(
            JOB, args=[*map(str, (folder, partitions, shard, SHARDS))], outputs=cluster.outputs
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    with ThreadPoolExecutor(SHARDS) as pool:
        printed = [line for lines in pool.map(run, range(SHARDS)) for line in lines]
    (tmp_path / "outcomes.jsonl").write_text("\n".join(printed))
    outcomes = list(map(json.loads, printed))
    assert len(outcomes) > 1000
    assert [each for each in outcomes if each["outcome"] not in allowed(each["line"])] == []


def allowed(line):
    mark = line.partition("  # ")[2]
    if mark == "on the GPU":
        return {"same"}
    return {"same", "same in pandas", "both raise", *(["raises"] if mark == "may raise" else [])}
