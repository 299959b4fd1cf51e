"""The GPU path with the real Dask-CUDA on made-up devices."""

import pytest

import daskup
from daskup.node.processes import node_processes
from daskup.settings.hardware import GpuModel
from daskup.smoke.checks import run_smoke
from tests.testbeds.gpus import T4_MEMORY, gpu, pretend

pytestmark = pytest.mark.skipif("sys.platform != 'linux'", reason="Dask-CUDA runs on Linux only")
T4 = GpuModel("Pretend T4", T4_MEMORY)


def started(make_cluster, *devices, **settings):
    cluster = make_cluster(len(devices), T4, **settings)
    cluster.node("head", len(devices), env=pretend(*devices)).start().wait_ready()
    return cluster


def not_passing(cluster):
    checks = [
        check
        for check in run_smoke(cluster.connection, 120).checks
        if check.name not in ("polars", "xgboost", "cuml", "bucket")
    ]
    return {check.name: (check.status, check.detail) for check in checks if check.status != "pass"}


def test_a_stack_gets_one_worker_for_each_visible_gpu_and_smoke_needs_no_cudf(project):
    devices = [gpu(0), gpu(1), gpu(2), gpu(3)]
    project.configure(env={"CUDA_VISIBLE_DEVICES": f"2,{devices[3]['uuid']}"})
    assert "2 workers on GPU: Pretend T4" in project.up(env=pretend(*devices)).output

    report = project.smoke()
    assert report["engine"] == "cudf"
    assert [name for name, check in report["checks"].items() if check["status"] != "pass"] == [
        "bucket",
        "polars",
        "cuml",
        "xgboost",
    ]
    assert report["checks"]["gpus"]["detail"] == "; ".join(
        f"head.gpu-{worker}: Pretend T4, 15.0GiB, driver 580.0.pretend, {devices[index]['uuid']}"
        for worker, index in enumerate((2, 3))
    )
    assert report["checks"]["spilling"]["detail"] == "cuDF spilling is on for workers, scheduler and scripts"


@pytest.mark.long
def test_mig_instances_pass_through_by_uuid(project):
    devices = [gpu(0, split=True), gpu(1, "MIG"), gpu(2, "MIG")]
    visible = f"{devices[1]['uuid']},{devices[2]['uuid']}"
    project.up(env=pretend(*devices) | {"CUDA_VISIBLE_DEVICES": visible})
    assert project.node.read_plan().workers.env == {"CUDA_VISIBLE_DEVICES": visible}
    assert project.smoke()["checks"]["workers"]["detail"] == "2 of 2 workers joined"


@pytest.mark.long
def test_dask_cuda_accepts_every_option(make_cluster, tmp_path):
    options = {
        "nthreads": 2,
        "memoryLimit": "3GB",
        "interface": "lo",
        "localDirectory": str(tmp_path),
        "resources": {"GPU": 1},
        "deviceMemoryLimit": 0.5,
        "enableCudfSpill": True,
        "cudfSpillStats": 1,
        "preImport": ["colorsys", "wave"],
        "rmmPoolSize": "2GiB",
        "rmmMaximumPoolSize": 0.5,
        "rmmManagedMemory": True,
        "rmmTrackAllocations": True,
        "rmmLogDirectory": str(tmp_path),
        "enableNvlink": False,
    }
    cluster = started(
        make_cluster, gpu(0), workerOptions=options, dask={"distributed.worker.preload": ["shelve"]}
    )

    def observe(dask_worker):
        import sys

        return (
            dask_worker.state.nthreads,
            dask_worker.memory_manager.memory_limit,
            dask_worker.data.device_buffer.n,
            dask_worker.state.total_resources,
            dask_worker.local_directory.startswith(str(tmp_path)),
            {"wave", "shelve"} <= set(sys.modules),
        )

    with daskup.connect(outputs=cluster.outputs) as client:
        assert [*client.run(observe).values()] == [(2, 3 * 10**9, T4_MEMORY // 2, {"GPU": 1}, True, True)]
    assert not_passing(cluster) == dict.fromkeys(
        ("network", "transfer"), ("skip", "there is only one worker")
    )


@pytest.mark.long
def test_a_worker_that_cannot_be_pinned_passes_with_a_hint(make_cluster):
    cluster = started(make_cluster, gpu(0, cores=[1000]), gpu(1, cores=[1000]))
    report = run_smoke(cluster.connection, 120)
    warning, *others = [check for check in report.checks if check.status not in ("pass", "skip")]
    assert not others, "\n".join(map(str, [warning, *others]))
    assert (report.ok, warning.name, warning.status) == (True, "gpus", "warn")
    assert ". head.gpu-0, head.gpu-1 could not be pinned" in warning.detail


@pytest.mark.long
def test_workers_whose_contexts_share_a_gpu_fail_by_name(make_cluster):
    cluster = started(make_cluster, gpu(0), gpu(1))
    with daskup.connect(outputs=cluster.outputs) as client:
        # As when an import starts CUDA early: the environment still names a GPU for each worker.
        client.run(exec, f"from cuda.core import Device; Device.context = {gpu(0)}", {})
    ((name, (status, detail)),) = not_passing(cluster).items()
    assert (name, status) == ("gpus", "fail")
    assert detail.startswith(f"head.gpu-0 and head.gpu-1 share {gpu(0)['uuid']}")


@pytest.mark.long
def test_a_wrong_allocator_or_spilling_fails(make_cluster):
    cluster = started(make_cluster, gpu(0), gpu(1), workerOptions={"rmmPoolSize": 0.5})
    with daskup.connect(outputs=cluster.outputs) as client:
        workers = {info["name"]: address for address, info in client.scheduler_info()["workers"].items()}
        client.run(exec, "import rmm; rmm.reinitialize(False, False, 0)", {}, workers=[workers["head.gpu-0"]])
        client.run(
            exec, "import rmm; rmm.reinitialize(True, False, 2**30)", {}, workers=[workers["head.gpu-1"]]
        )
        client.run_on_scheduler(exec, "import cudf; cudf.set_option('spill', False)", {})
    failures = not_passing(cluster)
    assert failures.pop("join") == ("fail", "not run, because the spilling check failed")
    assert {name: failures[name] for name in ("allocator", "spilling")} == {
        "allocator": (
            "fail",
            "pool of 50% was asked for, but head.gpu-0 uses unset (CudaMemoryResource); "
            "head.gpu-1 has a pool of only 1.0GiB",
        ),
        "spilling": ("fail", "cuDF spilling should be on, but is off for the scheduler"),
    }


def test_a_pool_larger_than_the_free_memory_fails_promptly_with_the_workers_error(project):
    project.configure(workerOptions={"rmmPoolSize": 0.9}, startTimeout="1h")
    output = project.up(env=pretend(gpu(0, free=T4_MEMORY // 2)), expect="failure").output
    assert "0 of 1 workers joined" in output
    assert "MemoryError: std::bad_alloc" in output
    assert "too little free memory" in output
    assert not node_processes(project.node.path)
