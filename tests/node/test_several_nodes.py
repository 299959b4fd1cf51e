"""A head and two more nodes on loopback."""

import time
from dataclasses import replace

import psutil

import daskup
from daskup.node.processes import node_processes
from daskup.node.state import NODE
from daskup.smoke.checks import run_smoke
from tests.testbeds.faults import means


def three_nodes(make_cluster, **settings):
    cluster = make_cluster(4, **settings)
    # The others boot first, as they may in a cloud.
    nodes = [cluster.node("a", 2).start(), cluster.node("b", 1).start(), cluster.node("head", 1).start()]
    return cluster, [node.wait_ready() for node in nodes]


def test_they_form_one_cluster_and_an_idle_stop_ends_them_all(make_cluster):
    cluster, nodes = three_nodes(make_cluster)
    assert cluster.call("status")["workers"] == ["a.cpu-0", "a.cpu-1", "b.cpu", "head.cpu"]
    assert run_smoke(cluster.connection, 120).ok
    assert not list(nodes[0].folder.tls.glob("scheduler*"))

    head = nodes[-1]
    head.edit_plan(limits=replace(head.folder.read_plan().limits, idle_seconds=1))
    for node in nodes:
        status, ending = node.wait_exit()
        assert (status, ending.cause, ending.reason) == (0, "idle", "it was idle for 1s (idleTimeout)")
        assert not node.pids()
    assert cluster.stopped_by == ["head"]


def test_a_node_that_cannot_start_stops_the_whole_cluster_with_its_log(make_cluster):
    cluster = make_cluster(3)
    broken = cluster.node("b", 1, bind_host=None)
    workers = broken.folder.read_plan().workers
    broken.edit_plan(workers=replace(workers, arguments=[*workers.arguments, "--interface=ib9"]))
    nodes = [cluster.node("head", 1).start(), cluster.node("a", 1).start(), broken.start()]

    endings = [node.wait_exit() for node in nodes]
    assert [status for status, _ in endings] == [1, 1, 1]
    assert "on node b exited" in endings[0][1].reason
    assert "'ib9' is not a valid network interface" in endings[0][1].log
    assert "head" in cluster.stopped_by


def test_a_missing_node_fails_the_start_with_the_count(make_cluster):
    cluster = make_cluster(3, startTimeout="15s")
    head, other = cluster.node("head", 1).start(), cluster.node("a", 1).start()
    status, ending = head.wait_exit()
    assert (status, ending.reason) == (1, "node head saw 2 of 3 workers joined after 15s (startTimeout)")
    assert other.wait_exit()[0] == 1


def test_a_node_that_finds_no_scheduler_fails_and_releases_only_itself(make_cluster):
    cluster = make_cluster(2, startTimeout="2s")
    status, ending = cluster.node("a", 1).start().wait_exit()
    assert status == 1
    assert f"the scheduler at {cluster.endpoints.scheduler_address} does not answer" in ending.reason
    assert cluster.nodes[0].folder.read_state().release == NODE


def test_a_job_survives_the_loss_of_a_node(make_cluster):
    cluster, (lost, *_) = three_nodes(make_cluster)
    with daskup.connect(outputs=cluster.outputs) as client:
        futures = client.map(lambda number: time.sleep(0.2) or number, range(40))
        futures[0].result()
        means.kill(psutil.Process(lost.agent.pid), *node_processes(lost.folder.path))
        assert client.gather(futures) == list(range(40))
    assert cluster.call("status")["workers"] == ["b.cpu", "head.cpu"]
    assert cluster.stopped_by == []
