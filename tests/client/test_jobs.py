"""Folders of code, detached scripts and their files."""

import json
import signal
import subprocess
import threading
import time
from contextlib import closing

import pytest

import daskup
from tests.testbeds.commands import DASKUP, eventually, execute
from tests.testbeds.kubernetes.relay import Relay

WAITING = """
import os, sys, time
print("one")
while not os.path.exists(sys.argv[1]):
    time.sleep(0.05)
print("two")
"""


def command(outputs_file, name, *arguments, **options):
    return execute(*DASKUP, name, "--outputs", outputs_file, *arguments, **options)


def test_workers_and_scheduler_import_the_folder_and_get_each_edit(cluster, write):
    source = """
import dask.bag
from distributed import Client
from beside import NAME
from shop.prices import price

client = Client()
print(NAME, dask.bag.range(4, 2).map(price).compute(), open("shop/rate.txt").read())
"""
    write({"code/jobs/job.py": source, "code/jobs/beside.py": "NAME = 'near'", "code/shop/rate.txt": "7"})
    for factor in (2, 3):
        write({"code/shop/prices.py": f"def price(n):\n    return n * {factor}\n"})
        result = daskup.run("code/jobs/job.py", folder="code", outputs=cluster.outputs)
        assert result.stdout == f"near {[n * factor for n in range(4)]} 7\n", result.stderr


def test_mistakes_are_refused_before_anything_runs(write, outputs_file):
    write({"other.py": ""})
    before = command(outputs_file, "jobs").stdout
    for arguments, words in [
        (["run", "other.py", "x" * 110_000], "arguments are over 100 kB"),
        (["run", "--fetch=x", "--detach", "other.py"], "Use `daskup fetch` later"),
        (["attach", "nothing"], "has no job nothing"),
        (["cancel", ""], "Name the job"),
    ]:
        assert words in command(outputs_file, *arguments, expect=2).stderr
    assert command(outputs_file, "jobs").stdout == before


def test_a_detached_script_is_listed_attached_and_left_running(write, outputs_file, tmp_path):
    write({"job.py": WAITING + "sys.exit(3)"})
    job = command(outputs_file, "run", "--detach", "job.py", "go on").stdout.strip()
    (listed,) = json.loads(command(outputs_file, "jobs", "--json", "-n1").stdout)
    assert (listed["id"], listed["state"], listed["arguments"]) == (job, "running", ["go on"])
    with subprocess.Popen([*DASKUP, "attach", "--outputs", outputs_file], stdout=subprocess.PIPE) as attached:
        assert attached.stdout.readline() == b"one\n"
        attached.send_signal(signal.SIGINT)
        assert attached.wait(30) == 130
    (tmp_path / "go on").touch()
    for _ in range(2):
        assert command(outputs_file, "attach", job[-6:], expect=3).stdout == "one\ntwo\n"
    assert "failed (3)" in command(outputs_file, "jobs").stdout
    assert "had ended" in command(outputs_file, "cancel", job).stdout
    assert "wrote straight into" in command(outputs_file, "fetch", job, expect=2).stderr


def test_cancel_kills_a_script_that_ignores_the_interrupt(cluster, write):
    write({"job.py": "import signal\nsignal.signal(2, signal.SIG_IGN)\n" + WAITING})
    job = daskup.submit("job.py", ["never"], outputs=cluster.outputs)
    eventually(lambda: cluster.call("read", job=job.id, offsets={"stdout": 0, "stderr": 0}, wait=1)["stdout"])
    with pytest.raises(TimeoutError):
        job.wait(timeout=1)
    assert daskup.job(outputs=cluster.outputs).state == "running"
    job.cancel()
    assert job.wait() == daskup.RunResult(-signal.SIGKILL, "one\n", "")
    assert (daskup.jobs(outputs=cluster.outputs)[0].id, job.state) == (job.id, "cancelled")


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGKILL])
def test_a_lost_terminal_loses_neither_script_nor_output(write, outputs_file, tmp_path, number):
    write({"job.py": WAITING})
    with subprocess.Popen(
        [*DASKUP, "run", "--outputs", outputs_file, "--shared", "job.py", "go"], stdout=subprocess.PIPE
    ) as run:
        run.stdout.readline()
        run.send_signal(number)
    (tmp_path / "go").touch()
    assert command(outputs_file, "attach").stdout == "one\ntwo\n"


def test_a_run_outlasts_a_dropped_connection(cluster, write, tmp_path, caplog):
    write({"job.py": WAITING})
    with closing(Relay(("127.0.0.1", 0), ("127.0.0.1", cluster.endpoints.scheduler_port))) as relay:

        def outage():
            eventually(lambda: cluster.call("status")["scripts"])
            relay.is_down = True
            relay.cut()
            (tmp_path / "go").touch()
            time.sleep(3)
            relay.is_down = False

        threading.Thread(target=outage).start()
        far = cluster.outputs["connection"] | {"address": f"tls://127.0.0.1:{relay.port}", "locator": {}}
        assert daskup.run("job.py", [tmp_path / "go"], outputs=far) == daskup.RunResult(0, "one\ntwo\n", "")
    assert "goes on there; trying again" in caplog.text


def test_an_interrupt_while_its_workers_start_ends_the_job(cluster, outputs_file, write):
    write({"job.py": WAITING})
    head = cluster.nodes[0]
    with subprocess.Popen(
        [*DASKUP, "run", "--outputs", outputs_file, "--folder=.", "job.py", "never"]
    ) as run:
        eventually(lambda: head.pids("daskup_node.jobs.script"))
        run.send_signal(signal.SIGINT)
        assert run.wait(30) == 130
    assert daskup.job(outputs=cluster.outputs).state == "cancelled"
    eventually(
        lambda: not any(map(head.pids, ("jobs.scheduler", "daskup_node.jobs.script", "-workers/"))), 10
    )


def test_smoke_leaves_no_job_behind(cluster, outputs_file):
    jobs = cluster.nodes[0].folder.jobs
    before = set(jobs.glob("*"))
    command(outputs_file, "smoke")
    assert set(jobs.glob("*")) == before
