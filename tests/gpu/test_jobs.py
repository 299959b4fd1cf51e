"""Jobs side by side on a real GPU."""

import re
import time

import daskup
from tests.gpu.clusters import started
from tests.testbeds import gpu_jobs
from tests.testbeds.commands import eventually
from tests.testbeds.wheels import write_wheel

LIBRARY = """
import cudf

def total(rows):
    return int((cudf.Series(range(rows)) * {factor}).sum())
"""
USES_LIBRARY = """
import os, sys, time, lib
from distributed import Client

client = Client()
print(client.submit(lib.total, 5).result())
open(sys.argv[1], "w").close()
while not os.path.exists(sys.argv[2]):
    time.sleep(0.05)
print(client.submit(lib.total, 5, key="same-name").result())
"""
# Its columns may be spilled, unlike the plain buffer of the other job.
KEEPS_COLUMNS = """
import os, sys, time
from distributed import Client, wait

def column(number):
    import cudf, cupy
    return cudf.Series(cupy.full(2**27, number)).copy()

client = Client()
columns = client.map(column, range(int(sys.argv[1])))
wait(columns)
print("holds")
while not os.path.exists(sys.argv[2]):
    time.sleep(0.05)
print(client.gather(client.map(lambda each: int(each.max()), columns)) == list(range(len(columns))))
"""
# Its one column takes 2 GiB.
WITH_PACKAGE = """
import time
began = time.monotonic()
import rates
from distributed import Client

def total():
    import cudf, cupy, rates
    return int(cudf.Series(cupy.full(2**28, int(rates.VERSION))).sum())

print(Client().submit(total).result(), time.monotonic() - began)
"""


def test_jobs_at_once_have_their_own_modules_and_share_the_memory(make_cluster, real_gpu, tmp_path):
    cluster, memory = started(make_cluster, real_gpu), real_gpu.model.memory
    jobs = []
    for own, other, factor in (("a", "b", 1), ("b", "a", 2)):
        (folder := tmp_path / own).mkdir()
        (folder / "lib.py").write_text(LIBRARY.format(factor=factor))
        (folder / "job.py").write_text(USES_LIBRARY)
        gates = [tmp_path / f"{name}.began" for name in (own, other)]
        jobs.append(daskup.submit(folder / "job.py", gates, folder=folder, outputs=cluster.outputs))
    assert [each.wait() for each in jobs] == [daskup.RunResult(0, f"{n}\n{n}\n", "") for n in (10, 20)]

    gpu_jobs.idle_standing_workers_keep_nothing(cluster, tmp_path, memory)
    gpu_jobs.a_job_waits_for_anothers_memory(cluster, tmp_path, memory)

    (tmp_path / "keeps.py").write_text(KEEPS_COLUMNS)
    arguments = [str(int(0.25 * memory / 2**30)), tmp_path / "done"]
    keeper = daskup.submit(tmp_path / "keeps.py", arguments, outputs=cluster.outputs)
    eventually(lambda: gpu_jobs.output_of(cluster, keeper), 120)
    assert gpu_jobs.hold(cluster, tmp_path, 0.75 * memory).wait(timeout=90).returncode == 0
    (tmp_path / "done").touch()
    assert keeper.wait().stdout == "holds\nTrue\n"

    cancelled = gpu_jobs.hold(cluster, tmp_path, 0.6 * memory, tmp_path, tmp_path / "never")
    eventually(lambda: gpu_jobs.used_memory(cluster) > 0.6 * memory)
    began = time.monotonic()
    cancelled.cancel()
    eventually(lambda: gpu_jobs.used_memory(cluster) < 0.2 * memory, 10)
    print(f"The GPU was free {time.monotonic() - began:.1f} s after the cancel.")


def test_a_job_with_its_own_package_computes_with_cudf_and_its_receipt_is_true(
    make_cluster, real_gpu, tmp_path, capsys
):
    cluster = started(make_cluster, real_gpu)
    wheel = write_wheel(tmp_path / "dist", "rates", "3", requires=["cudf-cu12", "numpy"])
    (tmp_path / "job.py").write_text(WITH_PACKAGE)
    # The first takes the spare, and the second gets new processes.
    for options in ({}, {"env": {"TOKEN": "hunter2"}, "secrets": ["TOKEN"]}):
        result = daskup.run(tmp_path / "job.py", outputs=cluster.outputs, packages=wheel, **options)
        total, seconds = result.stdout.split()
        assert (result.returncode, int(total)) == (0, 3 * 2**28), result.stderr
        receipt = re.search(r"done: ([\d.]+)s, (\d+) GPU-seconds, ([\d.]+) GiB", capsys.readouterr().err)
        assert float(seconds) <= float(receipt[1]) + 0.1
        assert abs(int(receipt[2]) - float(receipt[1])) < 1
        assert 2 <= float(receipt[3]) < 2.2


def test_a_script_may_choose_its_gpus_in_its_first_lines(make_cluster, real_gpu, tmp_path):
    cluster = started(make_cluster, real_gpu)
    (tmp_path / "job.py").write_text(
        "import ctypes, os\n"
        "os.environ['CUDA_VISIBLE_DEVICES'] = ''\n"
        "print(ctypes.CDLL('libcuda.so.1').cuInit(0))\n"
    )
    # That is CUDA_ERROR_NO_DEVICE.
    assert daskup.run(tmp_path / "job.py", outputs=cluster.outputs) == daskup.RunResult(0, "100\n", "")


def test_a_pool_passes_from_the_standing_workers_to_one_job_at_a_time(make_cluster, real_gpu, tmp_path):
    cluster = started(make_cluster, real_gpu, workerOptions={"rmmPoolSize": 0.8})
    gpu_jobs.jobs_take_turns_with_a_pool(cluster, tmp_path, real_gpu.model.memory)


def test_a_job_gets_a_worker_on_each_node_over_ucx(make_cluster, real_gpu, tmp_path):
    cluster = make_cluster(2, real_gpu.model, transport="ucx", allowUnauthenticatedUcx=True)
    cluster.node("other", 1, worker_devices=real_gpu.device).start()
    cluster.node("head", 1, worker_devices=real_gpu.device, head_devices=real_gpu.device).start().wait_ready()
    (tmp_path / "job.py").write_text(
        "import dask.dataframe as dd, distributed\n"
        "print(*(address[:3] for address in distributed.Client().nthreads()))\n"
        "dd.from_dict({'x': range(1000)}, npartitions=4).sort_values('x').to_parquet('out')\n"
        "print(dd.read_parquet('out').x.sum().compute())\n"
    )
    result = daskup.run(tmp_path / "job.py", folder=tmp_path, outputs=cluster.outputs)
    assert (result.returncode, result.stdout) == (0, "ucx ucx\n499500\n")


def test_a_script_with_a_cluster_of_its_own_gets_the_jobs(make_cluster, real_gpu, tmp_path):
    cluster = started(make_cluster, real_gpu, warmUp=False)
    (tmp_path / "job.py").write_text(
        "import dask_cuda, distributed, os\n"
        "with dask_cuda.LocalCUDACluster(rmm_pool_size='1GB') as own, distributed.Client(own) as client:\n"
        "    print(client.scheduler.address == os.environ['DASK_SCHEDULER_ADDRESS'])\n"
        "    print(client.submit(lambda: int(__import__('cudf').Series([1, 2]).sum())).result())\n"
    )
    result = daskup.run(tmp_path / "job.py", outputs=cluster.outputs)
    assert (result.returncode, result.stdout) == (0, "True\n3\n"), result.stderr
    assert "rmm_pool_size has no effect" in result.stderr
