"""What makes a head add nodes and keep them, with real agents as its neighbours."""

import json
import time
from contextlib import suppress
from dataclasses import asdict

import pytest
from distributed import wait

import daskup
from daskup.client.scaling import scale_cluster
from daskup.errors import ClusterError, UsageError
from daskup.node.scaling.holds import hold_workers
from daskup.node.state import StopReason
from daskup.settings.hardware import GpuModel
from tests.testbeds import memory_pressure
from tests.testbeds.commands import eventually
from tests.testbeds.gpus import T4_MEMORY, gpu, pretend

NAMES = """
import os, sys, time
from distributed import Client

client = Client()
names = lambda: print(*sorted(client.run(lambda dask_worker: dask_worker.name).values()))
names()
while not os.path.exists(sys.argv[1]):
    time.sleep(0.05)
names()
"""


def size_of(cluster):
    return cluster.call("status")["size"]


def count_workers(cluster):
    return len(cluster.call("status")["workers"])


def test_a_cluster_refuses_to_scale_until_the_moment_it_is_ready(make_cluster):
    cluster = make_cluster(2)
    head = cluster.node("head", 1).start()

    def has_joined():
        with suppress(ClusterError):
            return count_workers(cluster)

    eventually(has_joined)
    with pytest.raises(UsageError, match="still starting"):
        scale_cluster(cluster.connection, 1, print)
    cluster.node("other", 1).start()
    head.wait_ready()
    assert cluster.call("scale", workers=1)["floor_workers"] == 1


def test_only_work_that_could_use_a_node_brings_one_and_state_keeps_it(make_cluster, tmp_path):
    cluster = make_cluster(1, maxWorkers=2, shrinkAfter="1s")
    cluster.node("head", 1, neighbours=(None,)).start().wait_ready()
    with daskup.connect(outputs=cluster.outputs) as client:
        (head,) = client.nthreads()
        never = client.map(time.sleep, [60] * 100, resources={"absent": 1}, pure=False)
        pinned = client.map(time.sleep, [0.2] * 500, workers=[head], pure=False)
        time.sleep(6)
        assert size_of(cluster)["wanted_workers"] == 1
        client.cancel([*never, *pinned])

        (tmp_path / "job.py").write_text(NAMES)
        with pytest.raises(UsageError, match="can have at most 2"):
            daskup.run(tmp_path / "job.py", outputs=cluster.outputs, workers=3)
        job = daskup.submit(tmp_path / "job.py", [tmp_path / "go"], outputs=cluster.outputs, workers=2)
        client.wait_for_workers(2)
        (other,) = set(client.nthreads()) - {head}
        scattered = client.scatter([7], workers=[other])[0]

        def stays_as(words):
            eventually(lambda: size_of(cluster)["difference"] == f"Node node-1 stays, as it {words}.")

        wait(pinned := client.submit(abs, -1, workers=[other]))
        (tmp_path / "go").touch()
        assert job.wait().stdout == "head.cpu node-1.cpu\n" * 2
        stays_as("has tasks or results that name its workers")
        with daskup.connect(outputs=cluster.outputs) as holder:
            hold_workers(holder, "a query", [other])
            pinned.release()
            stays_as("is in a query")
            assert "stays, as it is in a query" in scale_cluster(cluster.connection, 1, print)
            client.run_on_scheduler(
                lambda dask_scheduler: setattr(dask_scheduler, "_raft_comm_state", {b"session": {}})
            )
        stays_as("is in cuML's fit")
        client.run_on_scheduler(lambda dask_scheduler: dask_scheduler._raft_comm_state.clear())
        eventually(lambda: count_workers(cluster) == 1)
        assert scattered.result() == 7


@pytest.mark.long
@pytest.mark.skipif("sys.platform != 'linux'", reason="Dask-CUDA runs on Linux only")
def test_a_queued_job_gets_a_new_gpu_to_itself(make_cluster, tmp_path):
    options = {"rmmPoolSize": 0.5, "rmmMaximumPoolSize": 0.6}
    model = GpuModel("Pretend T4", T4_MEMORY)
    cluster = make_cluster(1, model, maxWorkers=2, shrinkAfter="1s", warmUp=False, workerOptions=options)
    devices = pretend(gpu(0), gpu(1))
    cluster.node("head", 1, env=devices, worker_devices="0", neighbours=("1",)).start().wait_ready()
    (tmp_path / "job.py").write_text(NAMES + "print(*client.run(os.getenv, 'CUDA_VISIBLE_DEVICES').values())")
    first = daskup.submit(tmp_path / "job.py", [tmp_path / "go"], outputs=cluster.outputs)
    second = daskup.submit(tmp_path / "job.py", [tmp_path], outputs=cluster.outputs)
    eventually(lambda: size_of(cluster)["reason"] == "for queued jobs")
    assert second.wait(timeout=120).stdout == "node-1.gpu\nnode-1.gpu\n1\n"
    eventually(lambda: count_workers(cluster) == 1)

    # The one empty node would be too few for this job, so none is sought for the queue.
    third = daskup.submit(tmp_path / "job.py", [tmp_path], outputs=cluster.outputs, workers=2)
    eventually(lambda: count_workers(cluster) == 2)
    time.sleep(3)
    assert (third.state, size_of(cluster)["reason"]) == ("queued", "for a job's --workers")
    third.cancel()
    # A standing worker also leaves when it gives its pool up to a job, so the count of those would not do.
    eventually(lambda: size_of(cluster)["request"]["nodes"] == 0)
    eventually(lambda: len(cluster.call("usage")["job_workers"][first.id]) == 1)
    (tmp_path / "go").touch()
    assert first.wait().stdout == "head.gpu\nhead.gpu\n0\n"


@pytest.mark.long
def test_a_spot_notice_moves_the_data_and_a_failing_node_harms_no_job(make_cluster, tmp_path):
    cluster = make_cluster(2)
    other = cluster.node("other", 1).start()
    cluster.node("head", 1).start().wait_ready()
    (tmp_path / "job.py").write_text(
        "import os, sys, time\nfrom distributed import Client\n"
        "client = Client()\n"
        "kept = client.scatter(list(range(10)))\n"
        "open(sys.argv[1], 'w').close()\n"
        "while not os.path.exists(sys.argv[2]): time.sleep(0.05)\n"
        "print(len(client.nthreads()), sum(client.gather(kept)))\n"
    )
    job = daskup.submit(tmp_path / "job.py", [tmp_path / "began", tmp_path / "go"], outputs=cluster.outputs)
    with daskup.connect(outputs=cluster.outputs) as client:
        kept = client.scatter(list(range(10)))
        eventually((tmp_path / "began").exists)
        other.folder.stop_reason.write_text(json.dumps(asdict(StopReason("preempted", "it was taken back"))))
        assert other.wait_exit()[1].cause == "preempted"
        assert sum(client.gather(kept)) == 45
    # The target replaces such a node, so it is neither ended nor missed from the count.
    assert (size_of(cluster)["request"]["nodes"], size_of(cluster)["request"]["released"]) == (1, [])

    broken = cluster.node("broken", 1)
    workers = broken.folder.read_plan().workers
    broken.edit_plan(
        workers=type(workers)(**asdict(workers) | {"job_arguments": ["-c", "raise SystemExit(3)"]})
    )
    broken.start().wait_ready()
    log = cluster.nodes[1].folder.log("scheduler")
    eventually(lambda: "A job goes on without node broken" in log.read_text())
    (tmp_path / "go").touch()
    assert job.wait() == daskup.RunResult(0, "1 45\n", "")


@pytest.mark.long
@pytest.mark.skipif("sys.platform != 'linux'", reason="Dask-CUDA runs on Linux only")
def test_data_that_crowds_a_gpu_brings_another(make_cluster, tmp_path):
    model, options = GpuModel("Pretend T4", T4_MEMORY), {"rmmMaximumPoolSize": "1GB"}
    cluster = make_cluster(1, model, maxWorkers=2, shrinkAfter="1s", warmUp=False, workerOptions=options)
    devices = pretend(gpu(0), gpu(1))
    cluster.node("head", 1, env=devices, worker_devices="0", neighbours=("1",)).start().wait_ready()
    memory_pressure.check(cluster, tmp_path, "load('numpy').full(10**8, number, 'int8')")


@pytest.mark.long
def test_data_that_crowds_the_host_brings_another_worker(make_cluster, tmp_path):
    cluster = make_cluster(1, maxWorkers=2, shrinkAfter="1s", workerOptions={"memoryLimit": "2GB"})
    cluster.node("head", 1, neighbours=(None,)).start().wait_ready()
    memory_pressure.check(cluster, tmp_path, "load('numpy').full(2 * 10**8, number, 'int8')")
