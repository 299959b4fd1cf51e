"""The whole product on real hardware. Every other process of the test run has the GPUs hidden."""

import sys
from pathlib import Path

import pytest

import daskup
from daskup.node.processes import node_processes
from daskup.smoke.checks import run_smoke
from tests.testbeds import daily, notebooks
from tests.testbeds.commands import ROOT, execute


def statuses(report):
    return {name: check["status"] for name, check in report["checks"].items()}


def test_up_smoke_run_destroy(project, real_gpu_env):
    project.configure(gpu="required")
    project.pulumi("up", "--yes", env=real_gpu_env)
    folder = project.node.path

    report = project.smoke()
    print(*report["checks"].values(), sep="\n")
    assert (report["ok"], report["engine"]) == (True, "cudf")
    assert {name for name, status in statuses(report).items() if status == "skip"} <= {
        "network",
        "transfer",
        "xgboost",
        "cuml",
        "bucket",
    }
    assert "async" in report["checks"]["allocator"]["detail"]

    printed = project.daskup("run", ROOT / "examples/groupby.py", "--rows", "8400000").stdout
    assert printed.startswith("cudf, 8,400,000 rows")
    assert ["C", str(84_000 * sum(range(4, 100, 5)))] in [line.split() for line in printed.splitlines()]

    project.pulumi("destroy", "--yes")
    assert not node_processes(folder)
    assert not folder.exists()


def test_a_notebook_that_cannot_see_the_gpu_shows_a_dask_cudf_table(project, real_gpu_env, real_gpu):
    project.configure(gpu="required", workers=1)
    project.up(env=real_gpu_env)
    blind = project.env | {"CUDA_VISIBLE_DEVICES": ""}
    shown = notebooks.execute_example("cells_on_the_head.ipynb", project.folder, blind)
    print(*(each["text/plain"] for each in shown), project.daskup("status").stdout, sep="\n")
    assert shown[0]["text/plain"] == "1,000,000 rows in cudf, on 1 workers\n"
    assert "cudf" in shown[1]["text/plain"]
    notebooks.assert_shows_totals(shown, 1_000_000)
    assert "image/png" in shown[-1]
    (worker,) = daily.status(project)["workers"]
    assert 0 < worker["gpuMemoryUsed"] < worker["gpuMemoryTotal"] == real_gpu.model.memory


def test_a_pool_with_spilling_off(project, real_gpu_env):
    options = {"rmmPoolSize": 0.1, "enableCudfSpill": False, "deviceMemoryLimit": "2GB", "nthreads": 2}
    project.configure(
        workers=1, workerOptions={**options, "rmmTrackAllocations": True, "preImport": ["cudf"]}
    )
    project.up(env=real_gpu_env)
    checks = project.smoke()["checks"]
    assert "RMM is pool" in checks["allocator"]["detail"]
    assert "spilling is off" in checks["spilling"]["detail"]


def test_cudf_spills_at_the_allocators_cap(make_cluster, real_gpu):
    cluster = make_cluster(1, real_gpu.model, workerOptions={"rmmMaximumPoolSize": "2GiB"})
    cluster.node("head", 1, worker_devices=real_gpu.device, head_devices=real_gpu.device).start().wait_ready()
    result = daskup.run(Path(__file__).with_name("spill_job.py"), outputs=cluster.outputs)
    assert result.stdout.strip() == str(list(range(12)))


@pytest.mark.parametrize("transport", ["tls", "ucx"])
def test_two_workers_on_one_gpu_compute_but_fail_smoke_by_name(make_cluster, real_gpu, transport):
    cluster = make_cluster(2, real_gpu.model, transport=transport, allowUnauthenticatedUcx=True)
    cluster.node("other", 1, worker_devices=real_gpu.device).start()
    cluster.node("head", 1, worker_devices=real_gpu.device, head_devices=real_gpu.device).start().wait_ready()
    checks = run_smoke(cluster.connection, 120).checks
    print(*checks, sep="\n")
    # Those two libraries refuse a shared card too.
    others = [check for check in checks if check.name not in ("xgboost", "cuml")]
    (failed,) = [check for check in others if check.status not in ("pass", "skip")]
    assert failed.name == "gpus"
    assert "head.gpu and other.gpu share GPU-" in failed.detail


def test_smoke_notices_a_changed_allocator_and_spilling(make_cluster, real_gpu):
    cluster = make_cluster(1, real_gpu.model)
    cluster.node("head", 1, worker_devices=real_gpu.device, head_devices=real_gpu.device).start().wait_ready()
    with daskup.connect(outputs=cluster.outputs) as client:
        client.run(exec, "import cudf, rmm; rmm.reinitialize(); cudf.set_option('spill', False)", {})
    details = {check.name: check.detail for check in run_smoke(cluster.connection, 120).checks}
    assert details["allocator"].startswith("async was asked for, but head.gpu uses unset")
    assert details["spilling"] == "cuDF spilling should be on, but is off for head.gpu"


def test_a_pool_larger_than_the_gpu_is_refused(project, real_gpu_env):
    project.configure(workerOptions={"rmmPoolSize": "10TB"})
    assert "does not fit the" in project.up(env=real_gpu_env, expect="failure").output
    assert not project.node_folders()


def test_a_pool_larger_than_the_free_memory_fails_with_the_workers_error(
    project, real_gpu_env, make_cluster, real_gpu
):
    neighbour = make_cluster(1, real_gpu.model, workerOptions={"rmmPoolSize": 0.5})
    neighbour.node("head", 1, worker_devices=real_gpu.device).start().wait_ready()
    project.configure(workers=1, workerOptions={"rmmPoolSize": 0.9})
    output = project.up(env=real_gpu_env, expect="failure").output
    print(output)
    assert "0 of 1 workers joined" in output
    assert "too little free memory" in output
    assert not node_processes(project.node.path)


def test_importing_daskup_loads_no_cuda(real_gpu_env):
    program = "import daskup.infra, daskup.smoke.checks; print(open('/proc/self/maps').read())"
    assert "libcuda" not in execute(sys.executable, "-c", program, env=real_gpu_env).stdout
