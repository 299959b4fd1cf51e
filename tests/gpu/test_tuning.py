from pathlib import Path

import daskup


def test_sized_and_fused_reads_give_the_right_rows(make_cluster, real_gpu, tmp_path):
    cluster = make_cluster(1, real_gpu.model, warmUp=False)
    cluster.node("head", 1, worker_devices=real_gpu.device, head_devices=real_gpu.device).start().wait_ready()
    job = Path(__file__).with_name("tuning_job.py")
    result = daskup.run(job, args=[str(tmp_path)], outputs=cluster.outputs)
    print(result.stdout, result.stderr)
    assert (result.returncode, result.stderr) == (0, "")
    counts = [(name, int(count)) for name, count in map(str.split, result.stdout.splitlines())]
    roomy, tight = dict(counts[:6]), dict(counts[6:])
    # Of whole files dask-cudf leaves at least the square root.
    assert roomy == {"indexed": 1, "groups": 1, "by-key": 1, "many": 23, "ranged": 2, "uneven": 1}
    assert (tight.pop("many"), tight.pop("ranged")) == (23, 4)
    assert all(3 <= each <= 8 for each in tight.values())
