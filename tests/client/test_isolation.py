"""A job behaves as it would with a cluster of its own, and leaves nothing for the next."""

import json
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

import daskup
from daskup.client.dashboard import dashboard_secret, dashboard_tunnel
from daskup.client.session import Session
from daskup.node.dashboard.links import with_token
from daskup.node.processes import is_alive
from tests.testbeds.commands import DASKUP, eventually, execute
from tests.testbeds.daily import visit

RATES = """
import json, pathlib
RATE = json.loads(pathlib.Path(__file__).with_name("config.json").read_text())

def rate(_):
    return RATE
"""
USES_RATES = """
import os, sys, time, lib
from distributed import Client

client = Client()
print(client.gather(client.map(lib.rate, range(2))))
while sys.argv[1:] and not os.path.exists(sys.argv[1]):
    time.sleep(0.05)
print(client.submit(lib.rate, 0, key="same-name").result())
"""
LEAVES_A_MESS = """
import os, edited
from distributed import Client, WorkerPlugin

class Mark(WorkerPlugin):
    def setup(self, worker):
        os.environ["FROM_PLUGIN"] = "1"

client = Client()
client.upload_file("elsewhere/helper.py")
client.register_plugin(Mark())
client.publish_dataset(left=client.submit(abs, -1))
client.restart()
client.run(os.environ.update, LEFT="1")
print(client.submit(edited.value).result(), client.submit(lambda: open("data.csv").read()).result())
client.shutdown()
"""
LOOKS_FOR_A_MESS = """
import os, edited, helper, options
from distributed import Client

client = Client()
client.submit(print, "from a task", end="").result()
client.submit(os.system, "echo from its child >&2").result()
print("", client.submit(helper.value).result(), client.submit(edited.value).result())
print(client.submit(lambda: {"LEFT", "FROM_PLUGIN"} & set(os.environ)).result(), client.list_datasets())
print(client.submit(options.rows).result(), client.scheduler.address[:4], len(client.nthreads()))
"""
OPTIONS = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--rows", required=True)
GIVEN = parser.parse_args()

def rows():
    return GIVEN.rows
"""
SLEEPS = """
import os, subprocess, time
from distributed import Client

def detach():
    return subprocess.Popen(["sleep", "600"], start_new_session=True).pid

client = Client()
sleepers = client.map(time.sleep, [600] * 32, pure=False)
print(os.getpid(), detach(), client.run_on_scheduler(os.getpid), *client.run(os.getpid).values(), end=" ")
print(*client.run(detach).values())
client.gather(sleepers)
"""
HOLDS_MEMORY = """
import os, time
held = b"x" * 2**27
time.sleep(3)  # The node reports its memory every second.
print()
while not os.path.exists("go"):
    time.sleep(0.1)
"""
GROWS = """
import os, time
held = [b"x" * 2**26]
for _ in range(12):  # The children share its memory.
    if not os.fork():
        time.sleep(4)
        os._exit(0)
print([os.wait()[1] for _ in range(12)] == [0] * 12)
for _ in range(80):
    held += [b"x" * 2**24]
    time.sleep(0.1)
"""
SHARES = """
import lib
from distributed import Client

client = Client()
print(client.get_dataset("from_notebook").result(), client.gather(client.map(lib.rate, range(2))))
print(client.submit(lambda: lib.rate(0)).result())
client.shutdown()
"""


def tasks_on(dashboard):
    return json.loads(visit(dashboard.replace("/status", "/json/counts.json"))[1])["tasks"]


def output_so_far(cluster, job):
    return cluster.call("read", job=job.id, offsets={"stdout": 0, "stderr": 0}, wait=1)["stdout"].decode()


def test_jobs_side_by_side_each_use_their_own_module(cluster, write, tmp_path):
    for folder, rate in (("a", "1"), ("b", "2")):
        write({f"{folder}/lib.py": RATES, f"{folder}/config.json": rate, f"{folder}/job.py": USES_RATES})
    first = daskup.submit("a/job.py", [tmp_path / "go"], folder="a", outputs=cluster.outputs)
    eventually(lambda: output_so_far(cluster, first))
    # With no folder sent, it finds the module beside the script, as `python b/job.py` would.
    assert daskup.run("b/job.py", outputs=cluster.outputs) == daskup.RunResult(0, "[2, 2]\n2\n", "")
    (tmp_path / "go").touch()
    assert first.wait() == daskup.RunResult(0, "[1, 1]\n1\n", "")


def test_a_job_leaves_nothing_for_the_next(make_cluster, write, tmp_path):
    cluster = make_cluster(1, env={"PYTHONPATH": str(tmp_path / "installed")})
    head = cluster.node("head", 1).start().wait_ready()
    value = "def value():\n    return {!r}".format
    write({"a/job.py": LEAVES_A_MESS, "a/elsewhere/helper.py": value("uploaded"), "a/data.csv": "1,2"})
    write({"installed/edited.py": value("old")})
    assert daskup.run("a/job.py", folder="a", outputs=cluster.outputs) == daskup.RunResult(0, "old 1,2\n", "")

    write({"b/job.py": LOOKS_FOR_A_MESS, "b/helper.py": value("own"), "b/options.py": OPTIONS})
    write({"installed/edited.py": value("edited")})
    result = daskup.run("b/job.py", ["--rows", "7"], folder="b", outputs=cluster.outputs)
    assert result == daskup.RunResult(0, "from a task own edited\nset() ()\n7 tls: 1\n", "from its child\n")
    assert (head.folder.read_state().ending, cluster.call("status")["workers"]) == (None, ["head.cpu"])
    eventually(lambda: not list(head.folder.scratch.glob("job-*")), 10)


def test_its_workers_are_shown_and_a_cancel_ends_every_process(cluster, outputs_file, write):
    def command(name, *arguments):
        return execute(*DASKUP, name, "--outputs", outputs_file, *arguments).stdout

    write({"job.py": SLEEPS})
    job = daskup.submit("job.py", outputs=cluster.outputs)
    said = eventually(lambda: (text := output_so_far(cluster, job)).endswith("\n") and text)
    processes = [psutil.Process(int(pid)) for pid in said.split()]
    assert len(processes) == 7

    def tasks():
        (script,) = json.loads(command("status", "--json"))["scripts"]
        return {each["name"]: bool(each["tasks"]) for each in script["workers"]}

    eventually(lambda: tasks() == {"head.cpu-0": True, "head.cpu-1": True})
    assert f"head.cpu-1 of job {job.id}" in command("status")
    assert "job-workers | " in command("logs")
    for arguments, count in (([], 32), ([job.id[-6:]], 32), (["--shared"], 0)):
        assert tasks_on(command("dashboard", *arguments).strip()) == count
    with Session(cluster.connection) as session, dashboard_tunnel(session, job=job.id) as port:
        assert tasks_on(with_token(f"http://127.0.0.1:{port}/status", dashboard_secret(session))) == 32
        assert visit(f"http://127.0.0.1:{port}/json/counts.json")[0] == 403
    job.cancel()
    eventually(lambda: not any(map(is_alive, processes)), 5)
    assert job.state == "cancelled"


def test_a_shared_job_sees_published_data_and_leaves_no_module(cluster, write):
    write({"job.py": SHARES, "lib.py": RATES})
    with daskup.connect(outputs=cluster.outputs) as client:
        client.publish_dataset(from_notebook=client.submit(abs, -5))
        for rate, folder in (("1", "."), ("2", None)):
            write({"config.json": rate})
            result = daskup.run("job.py", folder=folder, shared=True, outputs=cluster.outputs)
            assert result == daskup.RunResult(0, f"5 [{rate}, {rate}]\n{rate}\n", "")
        assert not any(client.run(eval, "'lib' in __import__('sys').modules", {}).values())
        client.unpublish_dataset("from_notebook")


def test_piped_input_reaches_the_script(outputs_file, write):
    def shell(line, **options):
        return execute("sh", "-c", line, "sh", *DASKUP, "run", "--outputs", outputs_file, **options).stdout

    def attach(job, **options):
        return execute(*DASKUP, "attach", "--outputs", outputs_file, job.strip(), **options)

    write({"count.py": "print(len(open('/dev/stdin').readlines()))", "first.py": "print(input())"})
    assert shell('printf "a\\nb\\n" | "$@" count.py') == "2\n"
    assert shell('(sleep 2; seq 3000000) | "$@" --shared count.py') == "3000000\n"
    assert shell('yes | "$@" --shared first.py') == "y\n"
    Path("list").write_text("a\nb\n")
    assert shell('while read -r _; do "$@" --shared count.py; done <list') == "1\n0\n"
    assert attach(shell('seq 3 | "$@" --shared --detach count.py')).stdout == "3\n"
    detach = [*DASKUP, "run", "--outputs", outputs_file, "--shared", "--detach", "first.py"]
    with subprocess.Popen(detach, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as silent:
        assert "OSError" in attach(silent.stdout.read(), expect=1).stderr


def test_jobs_queue_in_order_for_memory_and_say_so(make_cluster, write, tmp_path, caplog):
    cluster = make_cluster(1)
    # Less than 35% of this is free beside one job.
    head = cluster.node("head", 1, host_memory=700 * 2**20).start().wait_ready()
    write({"hold.py": HOLDS_MEMORY})
    write({"note.py": "import sys; print(sys.argv[1], file=open('order', 'a'))"})
    first = daskup.submit("hold.py", outputs=cluster.outputs)
    eventually(lambda: output_so_far(cluster, first))
    second, dropped, last = (daskup.submit("note.py", [name], outputs=cluster.outputs) for name in "123")
    (tmp_path / "out.json").write_text(json.dumps(cluster.outputs))
    listed = json.loads(execute(*DASKUP, "jobs", "--json", "--outputs=out.json").stdout)
    assert [(each["state"], each["waitsFor"]) for each in reversed(listed)] == [
        ("running", None),
        ("queued", "host memory: it needs 0.2 GiB free on node head"),
        ("queued", "the job ahead of it in the queue"),
        ("queued", "the 2 jobs ahead of it in the queue"),
    ]
    with pytest.raises(TimeoutError):
        second.wait(timeout=0.1)
    assert f"Job {second.id} is queued: it waits for host memory" in caplog.text
    dropped.cancel()
    assert (dropped.state, dropped.wait().returncode) == ("cancelled", -signal.SIGINT)
    (tmp_path / "go").touch()
    assert last.wait().returncode == 0
    assert (tmp_path / "order").read_text() == "1\n3\n"

    write({"grow.py": GROWS})
    result = daskup.run("grow.py", outputs=cluster.outputs)
    assert (result.returncode, result.stdout) == (-signal.SIGKILL, "True\n")
    assert "memory was nearly full" in result.stderr
    assert head.folder.read_state().ending is None


def test_workers_that_cannot_start_fail_the_job_and_not_the_cluster(make_cluster, write, tmp_path):
    write({"preload.py": "def dask_setup(worker):\n    pass", "job.py": "print('ran')"})
    cluster = make_cluster(1, dask={"distributed.worker.preload": [str(tmp_path / "preload.py")]})
    head = cluster.node("head", 1).start().wait_ready()
    write({"preload.py": "raise ImportError('no such thing')"})
    result = daskup.run("job.py", outputs=cluster.outputs)
    assert (result.returncode, result.stdout) == (1, "")
    assert "The job could not start, because its workers' process on node head exited" in result.stderr
    assert "no such thing" in result.stderr
    assert head.folder.read_state().ending is None
