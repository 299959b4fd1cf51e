from pathlib import Path

import daskup


def test_sized_and_fused_reads_give_the_right_rows(make_cluster, real_gpu, tmp_path):
    cluster = make_cluster(1, real_gpu.model, warmUp=False)
    cluster.node("head", 1, worker_devices=real_gpu.device, head_devices=real_gpu.device).start().wait_ready()
    job = Path(__file__).with_name("tuning_job.py")
    result = daskup.run(job, args=[str(tmp_path)], outputs=cluster.outputs)
    print(result.stdout, result.stderr)
    assert (result.returncode, result.stderr) == (0, "")
    partitions = [int(line.split()[1]) for line in result.stdout.splitlines()]
    assert partitions[:4] == [1] * 4
    assert all(3 <= each <= 8 for each in partitions[4:])
