"""The local target through the real Pulumi engine."""

import json
import os
import shutil
import socket
import time
from urllib.parse import urlsplit

import psutil
import pytest

import daskup
from daskup.node.processes import node_processes
from tests.testbeds.commands import command_line, eventually
from tests.testbeds.daily import visit
from tests.testbeds.faults import means

HEAD, READY = "cluster-head", "cluster-ready"


def workers_seen(outputs):
    with daskup.connect(outputs=outputs) as client:
        return len(client.run(os.getpid))


@pytest.mark.quick
def test_from_preview_to_destroy(project):
    project.configure(env={"API_TOKEN": "hunter2-hunter2"})
    assert set(project.preview().values()) == {"create"}
    assert not project.home.exists()

    said = project.pulumi("up", "--yes", env={"DASK_SCHEDULER_ADDRESS": "tcp://127.0.0.1:1"}).output
    assert "2 workers on CPU" in said
    assert "every worker computed the right answer" in said
    outputs = project.outputs()
    assert set(outputs) == {"schedulerAddress", "dashboardUrl", "connection"}
    assert outputs["schedulerAddress"].startswith("tls://127.0.0.1:")
    assert "Run <code>daskup dashboard</code>" in visit(outputs["dashboardUrl"])[1]
    assert project.smoke()["ok"]

    node = project.node
    processes = node_processes(node.path)
    stored = "".join(path.read_text() for path in project.state.rglob("*.json"))
    logged = "".join(path.read_text() for path in node.logs.iterdir())
    arguments = " ".join(map(command_line, processes))
    for secret in ("PRIVATE KEY", "hunter2"):
        assert secret not in said + logged + arguments
    assert "PRIVATE KEY" not in stored
    # Pulumi's history keeps the stack file as it was written, where this value was plain.
    assert "hunter2" not in project.pulumi("stack", "export").stdout
    assert not [name for each in processes for name in each.environ() if name.startswith("PULUMI_")]
    assert not list(node.tls.glob("client*"))
    assert all(path.stat().st_mode & 0o077 == 0 for path in (node.path, node.plan, *node.tls.iterdir()))

    project.pulumi("refresh", "--yes")
    project.pulumi("up", "--yes", "--expect-no-changes")
    assert set(node_processes(node.path)) == set(processes)

    project.pulumi("destroy", "--yes")
    assert not node_processes(node.path)
    # Only the note by which `list` found the stack is left, until that command next looks.
    assert project.daskup("list", "--json").stdout == "[]\n"
    assert not [path for path in project.home.rglob("*") if path.is_file() and path.stat().st_size]


@pytest.mark.long
def test_a_change_restarts_only_what_it_must(project):
    settings = {"workers": 1}

    def change(**more):
        """What the preview showed, and whether the scheduler and the workers were restarted."""
        before = project.pids("dask_scheduler"), project.pids("dask_worker")
        settings.update(more)
        project.configure(**settings)
        shown = project.preview().get(HEAD)
        project.up()
        return shown, project.pids("dask_scheduler") != before[0], project.pids("dask_worker") != before[1]

    project.configure(**settings)
    project.up()
    saved = project.outputs()
    assert change(preflight=False) == (None, False, False)
    assert change(idleTimeout="2h", maxLifetime="1d") == ("update", False, False)
    assert project.node.read_plan().limits.idle_seconds == 7200
    with daskup.connect(outputs=saved) as client:
        assert change(workers=2, workerOptions={"nthreads": 3}) == ("update", False, True)
        assert list(client.nthreads().values()) == [3, 3]
    assert change(env={"TZ": "UTC"}) == ("replace", True, True)
    assert workers_seen(saved) == 2


@pytest.mark.long
def test_a_dead_cluster_is_started_again_and_saved_outputs_still_work(project):
    project.configure(workers=1)
    project.up()
    saved = project.outputs()

    means.kill(*node_processes(project.node.path))
    with pytest.raises(daskup.ClusterError, match=r"stopped because its agent was killed(.|\n)*daskup up"):
        workers_seen(saved)
    assert project.preview() == {HEAD: "replace", READY: "update"}
    assert "computed the right answer" in project.up().output
    assert (project.outputs(), workers_seen(saved)) == (saved, 1)

    # This time it stops in order, and another program takes its port.
    psutil.Process(project.node.read_state().pid).terminate()
    eventually(lambda: not project.node.has_agent())
    with socket.create_server(("127.0.0.1", urlsplit(saved["schedulerAddress"]).port)):
        project.pulumi("refresh", "--yes")
        project.up()
    assert project.outputs()["schedulerAddress"] != saved["schedulerAddress"]
    assert workers_seen(saved) == 1


@pytest.mark.long
def test_up_ends_with_a_whole_cluster_after_a_lost_worker_or_a_passed_lifetime(project):
    project.up()
    outputs, scheduler = project.outputs(), project.pids("dask_scheduler")
    with daskup.connect(outputs=outputs) as client:
        client.retire_workers([next(iter(client.nthreads()))], close_workers=True)
    eventually(lambda: project.node.read_state().short)
    project.up()
    assert (workers_seen(outputs), project.pids("dask_scheduler")) == (2, scheduler)

    age = time.time() - project.node.read_state().started_at
    project.configure(maxLifetime=f"{age:.0f}s")
    assert project.preview()[HEAD] == "replace"


@pytest.mark.long
def test_a_deleted_folder_blocks_nothing(project):
    project.configure(workers=0)
    project.up()
    first = project.node.path
    shutil.rmtree(first)
    project.up()
    assert not node_processes(first)
    assert project.smoke()["ok"]
    second = project.node.path
    shutil.rmtree(second)
    project.pulumi("destroy", "--yes", "--refresh")
    assert not node_processes(second)


def test_a_worker_that_joins_but_miscalculates_fails_the_up_and_stops_the_cluster(project, tmp_path):
    (tmp_path / "faulty.py").write_text("import pandas; pandas.Series.sum = lambda self: 41")
    project.configure(workers=1, dask={"distributed.worker.preload": [str(tmp_path / "faulty.py")]})
    said = project.up(expect="failure").output
    assert "while computing a known answer" in said
    assert "the sum of squares on head.cpu is 41" in said
    assert "Nothing bills" in said
    assert "Traceback" not in said
    assert not node_processes(project.node.path)
    assert project.node.read_state().ending.failed
    assert "connection" in project.outputs()

    project.configure(workers=1)
    project.up()
    assert workers_seen(project.outputs()) == 1


@pytest.mark.long
def test_a_start_that_hangs_ends_at_its_deadline_with_count_and_log(project, tmp_path):
    (tmp_path / "stuck.py").write_text("import time; print('mounting the data', flush=True); time.sleep(600)")
    project.configure(startTimeout="8s", dask={"distributed.worker.preload": [str(tmp_path / "stuck.py")]})
    said = project.up(expect="failure").output
    assert "saw 0 of 2 workers joined after 8s (startTimeout)" in said
    assert "| mounting the data" in said
    assert not node_processes(project.node.path)


@pytest.mark.long
def test_without_verify_up_does_not_wait(project):
    project.configure(verify=False, workers=1)
    assert READY not in project.preview()
    assert "known answer" not in project.up().output
    eventually(lambda: project.node.read_state().ready)


def test_plain_pulumi_destroys_what_a_killed_up_left(project):
    means.interrupt(project, "up", " s] ", "kill")
    folder = project.node.path
    assert node_processes(folder)
    project.pulumi("cancel", "--yes")
    project.pulumi("destroy", "--yes")
    assert not node_processes(folder)


def test_secret_settings_stay_secret(project):
    project.configure(workers=0)
    project.pulumi("config", "set", "--secret", "--path", "daskup:dask.mine.token", "hunter2")
    project.pulumi("config", "set", "--secret", "--path", "daskup:env.TOKEN", "hunter3")
    said = project.pulumi("up", "--yes", "--diff").output
    assert "hunter" not in said + "".join(path.read_text() for path in project.state.rglob("*.json"))
    plan = project.node.read_plan()
    assert (plan.dask["mine"]["token"], plan.env["TOKEN"]) == ("hunter2", "hunter3")


def test_the_component_in_a_program_of_ones_own(project):
    (project.folder / "__main__.py").write_text("""
import pulumi
from daskup.infra import DaskCluster

first = DaskCluster("first", workers=0)
second = DaskCluster("second", {"workers": 1}, env={"PEER": first.scheduler_address})
pulumi.export("first", first.scheduler_address)
pulumi.export("connection", second.connection)
""")
    project.pulumi("up", "--yes")
    outputs = project.outputs()
    with daskup.connect(outputs=outputs) as client:
        assert client.submit(os.getenv, "PEER").result() == outputs["first"] != client.scheduler.address
    resources = json.loads(project.pulumi("stack", "export").stdout)["deployment"]["resources"]
    # These are a stored format: a change would replace or orphan what users have deployed.
    assert {each["urn"].split("::", 2)[2] for each in resources if "::first" in each["urn"]} == {
        "daskup:index:DaskCluster::first",
        "daskup:index:DaskCluster$pulumi-python:dynamic/daskup:Certificates::first-certificates",
        "daskup:index:DaskCluster$pulumi-python:dynamic/daskup:LocalClaim::first-claim",
        "daskup:index:DaskCluster$pulumi-python:dynamic/daskup:LocalHead::first-head",
        "daskup:index:DaskCluster$pulumi-python:dynamic/daskup:JobGuard::first-job-guard",
        "daskup:index:DaskCluster$pulumi-python:dynamic/daskup:Results::first-results",
        "daskup:index:DaskCluster$pulumi-python:dynamic/daskup:Ready::first-ready",
    }
