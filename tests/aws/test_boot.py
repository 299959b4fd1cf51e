"""`up` with its wait, on nodes that boot from their user data in a real Docker engine."""

from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import daskup
from daskup.backends.registry import backend_of
from daskup.node.state import StopReason
from tests.testbeds import daily
from tests.testbeds.aws.cloud import price_list
from tests.testbeds.aws.policies import not_allowed_by
from tests.testbeds.commands import ROOT, command_line, eventually
from tests.testbeds.docker import image
from tests.testbeds.docker.engine import MOST_OPEN_FILES

LAST_WORDS = """
import pathlib, time
try:
    print("begun", flush=True)
    time.sleep(900)
finally:
    pathlib.Path("last.txt").write_text("saved")
"""


def stored_logs(cloud, outputs):
    listed = cloud.s3.list_objects_v2(Bucket=outputs["bucket"], Prefix="nodes/")["Contents"]
    return [each["Key"].split("/", 2)[2] for each in listed if "/logs/" in each["Key"]]


def logs_of(machines, instance):
    return (machines.folder / instance / "var/lib/daskup/logs/agent.log").read_text()


def other_nodes(cloud):
    return [each["InstanceId"] for each in cloud.groups()["nodes"]["Instances"]]


def a_spot_node_is_replaced_and_a_scale_up_fails(stack, cloud, machines, **settings):
    """Neither stops the cluster."""
    (reclaimed,) = other_nodes(cloud)
    machines.reclaimed.append(reclaimed)
    eventually(lambda: set(other_nodes(cloud)) - {reclaimed}, 120)
    (kept,) = other_nodes(cloud)
    eventually(lambda: kept in machines.booted)

    machines.fail_to_boot = True
    stack.configure(workers=3, **settings)
    said = stack.up(expect="failure").output
    (failed,) = set(machines.booted) - {kept, reclaimed, cloud.groups()["head"]["Instances"][0]["InstanceId"]}
    assert f"node {failed} could not run its agent" in said
    assert "The cluster goes on running" in said
    eventually(lambda: other_nodes(cloud) == [kept])
    assert cloud.capacities() == {"head": 1, "nodes": 1}
    assert daily.status(stack, expect=None)["state"] == "running"


@pytest.mark.timeout(900)
@pytest.mark.long
def test_a_head_and_a_second_node_pass_smoke_and_stop_themselves(stack, cloud, machines, tmp_path):
    awkward = 'it\'s "$HOME"\n`id`'
    stack.configure(workers=2, env={"AWKWARD": awkward})
    said = stack.up().output
    assert "Ready in" in said
    assert "s booting the head" in said
    outputs = stack.outputs()
    assert outputs["schedulerAddress"].startswith("tls://10.86.")

    report = stack.smoke()
    assert report["checks"]["transfer"]["status"] == "pass"
    assert report["checks"]["scheduler"]["detail"].startswith("answers at tls://127.0.0.1:")
    assert stack.daskup("run", ROOT / "examples/groupby.py").stdout.startswith("pandas")
    with daskup.connect(outputs=outputs) as client:
        seen = client.run(eval, "__import__('os').environ['AWKWARD'], __import__('os').getuid()")
        assert list(seen.values()) == [(awkward, image.UID)] * 2
        limits = client.run(eval, "(r := __import__('resource')).getrlimit(r.RLIMIT_NOFILE)[0]")
        assert set(limits.values()) == {MOST_OPEN_FILES}
        assert all(address.startswith("tls://10.86.") for address in seen)
    assert not [
        each for each in psutil.Process().children(recursive=True) if "session_plugin" in command_line(each)
    ]
    assert len(list(machines.folder.glob("*/opt/dlami/nvme/daskup/dask-scratch-space"))) == 2

    a_spot_node_is_replaced_and_a_scale_up_fails(stack, cloud, machines, env={"AWKWARD": awkward})
    booted = set(machines.booted)
    stack.configure(workers=2, env={"AWKWARD": awkward}, idleTimeout="10s", verify=False)
    stack.up()
    eventually(lambda: not machines.running(), 120)
    assert (set(machines.booted), cloud.capacities()) == (booted, {"head": 0, "nodes": 0})
    assert "because it was idle for 10s" in stack.smoke(expect=1)["checks"]["scheduler"]["detail"]
    assert {"head/logs/scheduler.log", "head/logs/workers.log"} < set(stored_logs(cloud, outputs))

    # What the nodes asked of AWS is all that their role allows.
    asked = {
        (call["service"], call["operation"] or call["request"][0])
        for call in cloud.calls()
        if call["key"] == "node-key"
    }
    # Whether the head needs these depends on when it looks.
    optional = {("autoscaling", "SetDesiredCapacity"), ("autoscaling", "DescribeScalingActivities")}
    assert asked - optional == {
        ("s3", "HEAD"),
        ("s3", "GET"),
        ("s3", "PUT"),
        ("ssm", "GetParameter"),
        ("autoscaling", "DescribeAutoScalingGroups"),
        ("autoscaling", "ExecutePolicy"),
        ("autoscaling", "TerminateInstanceInAutoScalingGroup"),
    }


@pytest.mark.long
@pytest.mark.timeout(900)
def test_a_day_with_a_stack(stack, cloud, machines):
    cloud.answer(GetServiceQuota={"Quota": {"Value": 64}}, GetProducts=price_list(36))
    stack.configure(workers=2, preflight=True)
    stack.up()
    cloud.calls()
    running = daily.status(stack)
    hours = (12 * 3600 - running["lifetimeSecondsLeft"]) / 3600
    assert (running["hourlyPrice"], running["costSoFar"]) == (72, pytest.approx(72 * hours, abs=0.05))
    (other,) = {each["name"].partition(".")[0] for each in running["workers"]} - {"head"}
    eventually(lambda: "Registered to" in stack.daskup("logs", other[-8:], expect=None).stdout)
    asked = [call for call in cloud.calls() if call["key"] == "ambient-key"]
    assert not_allowed_by("connector", asked) == set()

    unread = daily.use_and_stop(stack, workers=2)
    assert cloud.capacities() == {"head": 0, "nodes": 0}
    assert daily.status(stack)["costSoFar"] == daily.status(stack)["costSoFar"] > running["costSoFar"]
    stack.configure(workers=1)
    stack.up()
    assert stack.daskup("attach", unread).stdout == "written\n"
    assert stack.daskup("fetch", unread, "out", "--into=later").stdout == "later/out/total.txt\n"


@pytest.mark.long
@pytest.mark.timeout(900)
def test_a_stop_keeps_the_output_of_a_burst_of_scripts(stack, cloud, machines):
    stack.configure(workers=1)
    stack.up()
    outputs = stack.outputs()
    script = stack.folder / "echo.py"
    script.write_text("import sys; print(sys.argv[1]); print('note', file=sys.stderr)")
    with ThreadPoolExecutor(4) as pool:
        jobs = list(
            pool.map(lambda n: daskup.submit(script, [str(n)], shared=True, outputs=outputs), range(40))
        )
    eventually(lambda: jobs[-1].state == jobs[-2].state == jobs[-3].state == jobs[-4].state == "done")
    stack.daskup("stop")
    eventually(lambda: not machines.running(), 120)
    stack.up()
    kept = [job.wait(echo=False) for job in jobs]
    assert [(each.returncode, each.stdout) for each in kept] == [(0, f"{number}\n") for number in range(40)]


@pytest.mark.long
@pytest.mark.timeout(900)
def test_a_node_that_has_stopped_leaves_the_groups_alone_until_the_heads_last_copy(stack, cloud, machines):
    stack.configure(workers=2)
    stack.up()
    backend, (other,) = backend_of(stack.connection()), other_nodes(cloud)
    store, run = backend.groups.store, backend.groups.store.started_at()
    (stack.folder / "slow.py").write_text(LAST_WORDS)
    job = stack.daskup("run", "--detach", "slow.py").stdout.strip()
    eventually(lambda: store.get(f"nodes/jobs/{job}/stdout") == b"begun\n")

    machines.results_held.touch()
    store.request_stop(run, StopReason("requested", "a test asked"))  # Unlike `stop`, it sets no group.
    eventually(lambda: "Leaving the stop to the head" in logs_of(machines, other), 120)
    assert machines.results_held.read_text()
    assert store.node_state(run, "head").is_copying
    assert cloud.capacities() == {"head": 1, "nodes": 1}

    machines.results_held.unlink()
    eventually(lambda: not machines.running(), 120)
    assert cloud.capacities() == {"head": 0, "nodes": 0}
    assert store.get(f"nodes/jobs/{job}/files/last.txt") == b"saved"
    assert backend.state().head.copy_failure is None


@pytest.mark.timeout(900)
@pytest.mark.long
def test_failed_starts_end_at_zero_with_their_cause(stack, cloud, machines, tmp_path):
    # Before the agent runs, with no one waiting.
    stack.configure(workers=2, image="localhost/absent:1", verify=False)
    stack.up()
    eventually(lambda: machines.booted and not machines.running(), 120)
    assert cloud.capacities() == {"head": 0, "nodes": 0}
    detail = stack.smoke(expect=1)["checks"]["scheduler"]["detail"]
    assert "could not run its agent" in detail
    assert "localhost/absent:1 is pulled" in detail
    assert any(name.endswith("logs/agent.log") for name in stored_logs(cloud, stack.outputs()))

    # The scheduler exits.
    stack.configure(workers=1, dask={"distributed.scheduler.preload": ["no_such_module"]})
    said = stack.up(expect="failure").output
    assert "its scheduler exited with status 1" in said
    assert "No module named 'no_such_module'" in said
    assert "Still billing until `destroy`: the head's public IPv4 address" in said
    assert cloud.capacities() == {"head": 0, "nodes": 0}
