"""A spare cluster is kept warm for the next job, whose script must not be able to tell."""

import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import replace

import pytest

import daskup
from daskup.smoke.checks import run_smoke
from tests.testbeds.commands import eventually
from tests.testbeds.nodes import Cluster
from tests.testbeds.wheels import write_wheel

pytestmark = pytest.mark.e2e

WAS_WARM = "import sys; print('dask.dataframe' in sys.modules)\n"
SURROUNDINGS = """
import atexit, os, sys, helper, statistics
from distributed import Client
atexit.register(print, "last")
print(__name__, os.path.basename(__file__), sys.argv[1:], repr(sys.stdin.read()), helper.ANSWER)
print(sys.path[0] == os.path.dirname(__file__), os.path.isfile("helper.py"), os.getsid(0) == os.getpid())
print(Client().submit(statistics.mean, [1, 3]).result())
os.system("echo from a child >&2")
def fail():
    raise KeyError("caf\u00e9")
fail()
"""
WATCHED = """
import os
from daskup.node.jobs.warm_start import WarmStart
unseen = os.open("file", os.O_WRONLY | os.O_CREAT)
WarmStart(lambda: os._exit(7), lambda: None).watch()
{first}
{then}
print("went on")
"""
HOLDS_THE_THREAD = """
import os, time

def hold():
    while not os.path.exists({gate!r}):
        time.sleep(0.1)

def dask_setup(worker):
    worker.executor.submit(hold)
"""
OUTWAITS_THE_WORKERS = """
import os, pathlib, time
log = pathlib.Path(os.environ["DASKUP_NODE_FOLDER"], "logs/job-workers.log")
while "DASKUP_CONTROL" in os.environ and not (log.exists() and "Nanny failed to start" in log.read_text()):
    time.sleep(0.1)
"""


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    with closing(Cluster(tmp_path_factory.mktemp("warm"), 1, warmUp=True)) as cluster:
        cluster.node("head", 1).start().wait_ready()
        yield cluster


def wait_for_spare(cluster):
    eventually(lambda: cluster.nodes[0].pids("warm=pandas") and not cluster.call("status")["warming"])


def run(cluster, folder, source, *arguments, **files):
    for name, text in {"job": source, **files}.items():
        (folder / f"{name}.py").write_text(text)
    return daskup.run(folder / "job.py", args=arguments, outputs=cluster.outputs, folder=folder)


def test_a_script_sees_what_it_would_in_a_new_process(warm, tmp_path):
    modules = {"helper": "ANSWER = 42", "statistics": "def mean(_):\n    return 'its own'"}
    seen = {}
    for kind, line in (("warm", "pass"), ("new", "import os; os.environ['CUDF_SPILL'] = 'off'")):
        result = run(warm, tmp_path, f"{WAS_WARM}{line}{SURROUNDINGS}", "a b", "-c", **modules)
        was_warm, *said = result.stdout.splitlines()
        assert was_warm == str(kind == "warm")
        errors = [line.rpartition("/")[2] for line in result.stderr.splitlines()]
        seen[kind] = (result.returncode, said, errors)
    assert seen["warm"] == seen["new"]
    assert seen["warm"][:2] == (
        1,
        ["__main__ job.py ['a b', '-c'] '' 42", "True True True", "its own", "last"],
    )


@pytest.mark.long
def test_a_job_takes_the_spare_unless_it_has_variables(warm, tmp_path):
    (script := tmp_path / "job.py").write_text("import os; print(os.getpid())")
    wheel = write_wheel(tmp_path / "dist", "rates", "1")
    for options, takes_it in (({}, True), ({"packages": wheel}, True), ({"env": {"A": "1"}}, False)):
        wait_for_spare(warm)
        spare = warm.nodes[0].pids("warm=pandas")
        assert (int(daskup.run(script, outputs=warm.outputs, **options).stdout) in spare) == takes_it, options


@pytest.mark.long
def test_workers_that_gave_up_on_a_slow_scheduler_start_again(make_cluster, tmp_path):
    (preload := tmp_path / "slow.py").write_text(OUTWAITS_THE_WORKERS)
    slow = {"distributed.comm.timeouts.connect": "5s", "distributed.scheduler.preload": [str(preload)]}
    cluster = make_cluster(1, dask=slow)
    head = cluster.node("head", 1).start().wait_ready()
    result = run(
        cluster, tmp_path, "import distributed; print(distributed.Client().submit(abs, -1).result())"
    )
    assert result.stdout == "1\n", result.stderr
    assert "Nanny failed to start" in head.folder.log("job-workers").read_text()


@pytest.mark.long
def test_workers_are_warm_and_the_spare_is_neither_work_nor_left_behind(make_cluster):
    cluster = make_cluster(1, warmUp=True)
    head = cluster.node("head", 1).start().wait_ready()
    with daskup.connect(outputs=cluster.outputs) as client:
        assert list(client.run(eval, "'dask.dataframe' in __import__('sys').modules", {}).values()) == [True]
    wait_for_spare(cluster)
    assert not cluster.call("status")["busy"]
    head.edit_plan(limits=replace(head.folder.read_plan().limits, idle_seconds=1))
    assert head.wait_exit()[1].cause == "idle"
    eventually(lambda: not head.pids())


@pytest.mark.parametrize(
    ("first", "then", "starts_again"),
    [
        ("print('x')", "os.environ |= {'A': '1'}", True),
        ("open(os.devnull).close()", "del os.environ['PATH']", True),
        ("pass", "os.fork()", True),
        ("pass", "__import__('cudf.pandas')", True),
        ("pass", "os.environ['PATH'] += ''", False),
        ("os.mkdir('made')", "os.environ['A'] = '1'", False),
        ("os.write(unseen, b'as a library in C would')", "os.environ['A'] = '1'", False),
    ],
)
def test_a_script_starts_again_only_while_it_has_changed_nothing(tmp_path, first, then, starts_again):
    with (tmp_path / "output").open("ab") as output, (tmp_path / "errors").open("ab") as errors:
        command = [sys.executable, "-u", "-c", WATCHED.format(first=first, then=then)]
        status = subprocess.call(command, cwd=tmp_path, stdout=output, stderr=errors)
    assert (status, (tmp_path / "output").read_text()) == ((7, "") if starts_again else (0, "went on\n"))


@pytest.mark.long
def test_smoke_waits_for_a_worker_that_is_still_warming_up(make_cluster, tmp_path):
    gate, preload = tmp_path / "gate", tmp_path / "slow.py"
    preload.write_text(HOLDS_THE_THREAD.format(gate=str(gate)))
    cluster = make_cluster(
        1, warmUp=True, workerOptions={"nthreads": 1}, dask={"distributed.worker.preload": [str(preload)]}
    )
    cluster.node("head", 1).start().wait_ready()
    (name,) = cluster.call("status")["workers"]
    hasty = {check.name: check.detail for check in run_smoke(cluster.connection, 4).checks}
    assert hasty["workers"] == f"still warming up after 4 s (--timeout): {name}"

    # Longer than the versions check waits for an answer.
    threading.Timer(16, gate.touch).start()
    report = run_smoke(cluster.connection, 120)
    assert report.ok, report.checks
