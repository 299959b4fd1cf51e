import signal
import sys
import time
from dataclasses import replace

import psutil

import daskup
from daskup.node.archive import build_archive
from tests.testbeds.commands import eventually, execute


def head_of(make_cluster, workers=1, **settings):
    cluster = make_cluster(workers, **settings)
    return cluster, cluster.node("head", workers).start().wait_ready()


def limit(node, **limits):
    node.edit_plan(limits=replace(node.folder.read_plan().limits, **limits))


def test_it_is_small_and_listens_on_loopback_only(make_cluster):
    cluster, head = head_of(make_cluster)
    assert psutil.Process(head.agent.pid).memory_info().rss < 50e6
    sockets = [each for pid in head.pids() for each in psutil.Process(pid).net_connections()]
    listening = {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}
    assert {address.ip for address in listening} == {"127.0.0.1"}
    assert cluster.endpoints.dashboard_port in {address.port for address in listening}


def test_a_signal_is_a_planned_stop_that_releases_nothing(make_cluster):
    cluster, head = head_of(make_cluster)
    head.agent.terminate()
    status, ending = head.wait_exit()
    assert (status, ending.cause, head.pids(), cluster.stopped_by) == (0, "requested", [], [])


def test_tasks_and_scripts_hold_off_the_idle_stop_but_a_stuck_task_does_not(make_cluster, tmp_path):
    cluster, head = head_of(make_cluster)
    (tmp_path / "nap.py").write_text("import time; time.sleep(5)")
    with daskup.connect(outputs=cluster.outputs) as client:
        limit(head, idle_seconds=3)
        assert client.submit(lambda: time.sleep(5) or "woke").result() == "woke"
        assert daskup.run(tmp_path / "nap.py", outputs=cluster.outputs).returncode == 0
        stuck = client.submit(abs, 1, resources={"unicorn": 1})
        status, ending = head.wait_exit()
        assert (status, ending.cause, stuck.status != "finished") == (0, "idle", True)


def test_the_lifetime_ends_a_busy_cluster_and_survives_a_restart(make_cluster):
    cluster, head = head_of(make_cluster)
    started_at = head.folder.read_state().started_at
    cluster.call("upload", job="forever", name="a.py", offset=0, data=b"import time; time.sleep(600)")
    cluster.call("start", job="forever", script="a.py", arguments=[], cwd=None)
    psutil.Process(head.pids("dask_scheduler")[0]).suspend()
    limit(head, lifetime_seconds=1)
    status, ending = head.wait_exit()
    assert (status, ending.cause, head.pids()) == (0, "lifetime", [])

    status, ending = head.start().wait_exit()
    assert (status, ending.cause, head.folder.read_state().started_at) == (0, "lifetime", started_at)
    assert cluster.stopped_by == ["head"]


def test_a_killed_scheduler_is_a_failure(make_cluster):
    cluster, head = head_of(make_cluster)
    psutil.Process(head.pids("dask_scheduler")[0]).kill()
    status, ending = head.wait_exit()
    assert (status, ending.reason) == (1, f"its scheduler was killed by signal {signal.SIGKILL:d}")
    assert (head.pids(), cluster.stopped_by) == ([], ["head"])


def test_a_clients_shutdown_is_a_planned_stop(make_cluster):
    cluster, head = head_of(make_cluster)
    daskup.connect(outputs=cluster.outputs).shutdown()
    status, ending = head.wait_exit()
    assert (status, ending.reason, cluster.stopped_by) == (0, "its scheduler was shut down", ["head"])


def test_killed_workers_come_back(make_cluster):
    cluster, head = head_of(make_cluster)
    (old,) = head.pids("dask_worker")
    psutil.Process(old).kill()
    eventually(lambda: head.pids("dask_worker") not in ([], [old]))
    head.wait_ready()
    assert cluster.call("status")["workers"] == ["head.cpu"]


def test_workers_that_give_up_with_status_0_are_a_failure(make_cluster):
    head = make_cluster(1).node("head", 1)
    head.edit_plan(workers=replace(head.folder.read_plan().workers, arguments=["-c", "print('gave up')"]))
    status, ending = head.start().wait_exit()
    assert (status, ending.log) == (1, "gave up")
    assert "exited with status 0 with 0 of 1 workers joined" in ending.reason


def test_a_head_whose_new_workers_fail_goes_back_to_the_old_ones(make_cluster):
    cluster, head = head_of(make_cluster)
    good = head.folder.read_plan().workers
    head.edit_plan(workers=replace(good, arguments=["-c", "print('gave up')"]))
    assert "| gave up" in eventually(lambda: cluster.call("status")["update_failure"])
    head.wait_ready()
    assert cluster.call("status")["workers"] == ["head.cpu"]

    workers = head.pids("dask_worker")
    limit(head, idle_seconds=600)
    eventually(lambda: head.folder.read_state().revision == head.folder.read_plan().revision)
    assert (head.pids("dask_worker"), bool(cluster.call("status")["update_failure"])) == (workers, True)
    head.edit_plan(workers=good)
    eventually(lambda: not cluster.call("status")["update_failure"])


def test_a_killed_agent_leaves_no_orphan(make_cluster):
    _, head = head_of(make_cluster)
    head.agent.kill()
    head.agent.wait()
    eventually(lambda: not head.pids())


def test_a_second_agent_or_a_bad_plan_is_refused(make_cluster):
    _, head = head_of(make_cluster, workers=0)
    command = (sys.executable, head.folder.agent, head.folder.path)
    assert "another agent" in execute(*command, expect=2).output
    assert head.pids("dask_scheduler")
    head.agent.terminate()
    head.wait_exit()
    head.folder.plan.write_text('{"version": 99}')
    assert "has version 99" in execute(*command, expect=2).output


def test_the_archive_is_reproducible():
    first = build_archive()
    time.sleep(2)  # A zip's clock ticks every two seconds.
    assert build_archive() == first
