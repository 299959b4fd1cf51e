"""Waiting in the queue, jobs that end, and starts that fail."""

import re
import time
from datetime import datetime
from pathlib import Path

import pytest

from tests.slurm.conftest import ACTIVATE, over_ssh
from tests.testbeds import daily
from tests.testbeds.commands import eventually
from tests.testbeds.faults import means


def ours(slurm, states="all"):
    listed = slurm.admin("squeue", "--noheader", f"--states={states}", "--format=%i %j").stdout.splitlines()
    return [line.split()[0] for line in listed if " daskup-" in line]


@pytest.mark.timeout(900)
@pytest.mark.long
def test_a_queued_job_keeps_its_place_and_ended_ones_are_explained(on_laptop, slurm):
    stack, earlier = on_laptop, ours(slurm)
    blocker = slurm.submit("sleep 600", "--nodes=3", "--exclusive", "--time=60")
    stack.configure(startTimeout="5s", slurm=over_ssh())
    said = stack.up(expect="failure").output
    job = stack.outputs()["jobId"]
    assert re.search(
        rf"still queued after 5s.*job {job} waits for Resources, and Slurm expects it to start at 2", said
    )
    assert slurm.queue()[job] == "PENDING"
    assert daily.status(stack)["state"] == "queued"
    assert "The cluster is queued" in stack.smoke(expect=1)["checks"]["scheduler"]["detail"]

    stack.configure(slurm=over_ssh())
    means.interrupt(stack, "up", " s] ", "kill")
    stack.pulumi("cancel", "--yes")
    slurm.admin("scancel", blocker)
    stack.up()
    assert set(ours(slurm)) - set(earlier) == {job}

    # With the controller down the job is left alone, and still serves.
    slurm.stop_controller()
    stack.configure(preflight=False, slurm=over_ssh())
    assert "The job may well be running, and was left alone" in stack.up(expect="failure").output
    assert daily.status(stack)["state"] == "running"
    assert "controller does not answer" in stack.pulumi("destroy", "--yes", "-f", expect="failure").output
    slurm.start_controller()

    def after(ending):
        ending(stack.outputs()["jobId"])
        eventually(lambda: not ours(slurm, "pending,running,completing"), 120)
        return daily.status(stack)

    # The cluster means to stop ahead of Slurm's limit.
    running = daily.status(stack)
    started_at = datetime.fromisoformat(running["startedAt"]).timestamp()
    assert time.time() + running["lifetimeSecondsLeft"] < started_at + 12 * 3600 - 20
    assert after(lambda job: slurm.admin("scancel", job))["reason"] == f"its Slurm job {job} was cancelled"
    assert f"its Slurm job {job} was cancelled" in stack.up().output
    preempted = after(lambda _: slurm.submit("true", "--partition=urgent", "--nodes=3", "--exclusive"))
    assert (preempted["cause"], preempted["reason"].endswith("was preempted")) == ("preempted", True)
    stack.up()
    timed_out = after(lambda job: slurm.scontrol("update", f"JobId={job}", "EndTime=now"))
    assert (timed_out["cause"], timed_out["reason"].endswith("reached its time limit")) == ("lifetime", True)


def test_a_job_that_pulumi_never_heard_of_is_adopted_or_destroyed(on_laptop, slurm):
    stack = on_laptop
    slurm.drain()
    stack.configure(verify=False, slurm=over_ssh())

    def up_and_forget():
        """Leaves what an `up` does that is killed just after sbatch."""
        stack.up()
        job = stack.outputs()["jobId"]
        urn = re.search(r"urn:\S+::cluster-job(?!-)", stack.pulumi("stack", "--show-urns").stdout)[0]
        stack.pulumi("state", "delete", "--yes", urn)
        (Path(stack.outputs()["schedulerFile"]).parent / "job-id").unlink()
        return job

    assert [up_and_forget(), up_and_forget()] == [*slurm.queue()] * 2
    stack.pulumi("destroy", "--yes", "--skip-preview")
    assert slurm.queue() == {}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"slurm": {"partition": "nope"}}, "sinfo shows no partition nope.*cpu, gpu, short, urgent"),
        (
            {"gpu": "required", "slurm": {"gpusPerNode": 4}},
            "node configuration is not available.*with 2 a100",
        ),
        ({"gpu": "required", "slurm": {"partition": "cpu"}}, "has no node with such GPUs"),
        ({"workers": 4}, "node configuration is not available.*has 3 nodes"),
        ({"maxLifetime": "1h", "slurm": {"partition": "short"}}, "partition short allows 30m"),
    ],
)
def test_what_the_site_cannot_give_is_refused_beforehand(on_login, slurm, settings, words):
    earlier = ours(slurm)
    on_login.configure(**settings)
    assert re.search(words, on_login.daskup("up", "--yes", expect=2).output, re.DOTALL)
    assert set(ours(slurm)) <= set(earlier)


@pytest.mark.long
def test_the_default_lifetime_yields_to_the_partition(on_login, slurm):
    on_login.env |= {"SBATCH_PARTITION": "short", "SBATCH_CLUSTERS": "elsewhere", "SBATCH_WAIT": "1"}
    on_login.configure(verify=False)
    assert "partition short allows 30m" in on_login.up().output
    job = on_login.outputs()["jobId"]
    assert "TimeLimit=00:30:00" in slurm.scontrol("show", "job", job).stdout
    slurm.scontrol("update", "PartitionName=short", "MaxTime=40")
    try:
        on_login.up()
    finally:
        slurm.scontrol("update", "PartitionName=short", "MaxTime=30")
    assert list(slurm.queue()) == [job]


@pytest.mark.parametrize(
    ("host", "words"),
    [
        ("cluster-password", "needs an answer from you.*Permission denied"),
        ("cluster-unknown-key", "needs an answer from you.*Host key verification failed"),
        ("cluster-refused", "Connection refused"),
    ],
)
def test_a_login_that_cannot_work_fails_at_once(on_laptop, host, words):
    on_laptop.configure(slurm=over_ssh(host))
    began = time.monotonic()
    assert re.search(words, on_laptop.daskup("up", "--yes", expect=2).output)
    assert time.monotonic() - began < 30


@pytest.mark.timeout(900)
def test_failed_starts_end_the_job_in_the_nodes_own_words(on_laptop, slurm):
    def failure(section, **settings):
        on_laptop.configure(slurm=over_ssh(**section), **{"workers": 2, "preflight": False, **settings})
        began = time.monotonic()
        said = on_laptop.up(expect="failure").output
        assert time.monotonic() - began < 90
        assert slurm.queue() == {}
        return said

    assert "invalid partition specified: nope" in failure({"partition": "nope"})
    said = failure({"setup": [ACTIVATE, "true\nmodule load rapids\ntrue", "true"]})
    assert "module: command not found" in said
    assert "Entry 2 of daskup:slurm.setup failed with status 127 on n1: module load rapids" in said
    assert "failed with status 1 on n1: false && true" in failure({"setup": ["false && true", ACTIVATE]})
    assert re.search(r"lacks distributed|needs Python 3.11", failure({"setup": []}))
    assert re.search(r"node n\d has no interface ib7.*one of: eth0, ib0, lo", failure({"interface": "ib7"}))

    # The second node finds a closed port, and a worker of Dask's own would exit with 0.
    wrong_port = 'sitecustomize=$PWD/ours; mkdir "$sitecustomize"; export PYTHONPATH=$sitecustomize'
    redirect = """
import os, socket
if os.environ.get("SLURM_PROCID") == "1":
    connect = socket.create_connection
    socket.create_connection = lambda address, *rest: connect(("127.0.0.1", 1), *rest)
"""
    write = f"cat >\"$sitecustomize/sitecustomize.py\" <<'END'{redirect}END"
    said = failure({"setup": [ACTIVATE, wrong_port, write]}, startTimeout="20s")
    assert re.search(r"node n\d saw [01] of [12] workers joined after 20s", said)


@pytest.mark.long
def test_a_smaller_node_in_the_partition_does_not_replace_the_job(on_login, slurm):
    slurm.drain()
    on_login.configure(gpu="required", workers=2, verify=False, preflight=False)
    on_login.up()
    job = on_login.outputs()["jobId"]
    # With no address, the controller would stall while it looks the name up.
    small = ("NodeName=small", "NodeAddr=127.0.0.1", "CPUs=8", "RealMemory=16000", "Gres=gpu:a100:1")
    slurm.scontrol("create", *small, "State=FUTURE")
    try:
        slurm.scontrol("update", "NodeName=small", "State=RESUME")
        slurm.scontrol("update", "PartitionName=gpu", "Nodes=n[1-3],small")
        slurm.drain("small")
        assert "The present one keeps its size: 2 workers on 1 node with" in on_login.up().output
        assert list(slurm.queue()) == [job]
        slurm.admin("scancel", job)
        on_login.up()
        assert "NumNodes=2" in slurm.scontrol("show", "job", on_login.outputs()["jobId"]).stdout
    finally:
        slurm.scontrol("update", "PartitionName=gpu", "Nodes=n[1-3]")
        slurm.scontrol("delete", "NodeName=small")
