"""A warm process stands by for the next script, which must not be able to tell."""

import json
import threading
import time
from contextlib import closing

import pytest

import daskup
from daskup.smoke.checks import run_smoke
from tests.testbeds.commands import DASKUP, eventually, execute
from tests.testbeds.nodes import Cluster

WAS_WARM = "import sys; print('dask.dataframe' in sys.modules)\n"
SURROUNDINGS = """
import atexit, os, sys, helper
atexit.register(print, "last")
print(__name__, os.path.basename(__file__), sys.argv[1:], repr(sys.stdin.read()), helper.ANSWER)
print(sys.path[0] == os.path.dirname(__file__), os.path.isfile("helper.py"), os.getsid(0) == os.getpid())
os.system("echo from a child >&2")
def fail():
    raise KeyError("caf\u00e9")
fail()
"""
HOLDS_THE_THREAD = """
import os, time

def hold():
    while not os.path.exists({gate!r}):
        time.sleep(0.1)

def dask_setup(worker):
    worker.executor.submit(hold)
"""


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    with closing(Cluster(tmp_path_factory.mktemp("warm"), 1, warmUp=True)) as cluster:
        cluster.node("head", 1).start().wait_ready()
        yield cluster


def wait_for_standby(cluster):
    eventually(lambda: cluster.nodes[0].pids("standby") and not cluster.call("status")["warming"])


def run(cluster, folder, source, *arguments, **files):
    for name, text in {"job": source, **files}.items():
        (folder / f"{name}.py").write_text(text)
    wait_for_standby(cluster)
    return daskup.run(folder / "job.py", args=arguments, outputs=cluster.outputs, folder=folder)


def test_a_script_sees_what_it_would_in_a_new_process(warm, tmp_path):
    seen = {}
    for kind, line in (("warm", "pass"), ("new", "import multiprocessing")):
        result = run(warm, tmp_path, f"{WAS_WARM}{line}{SURROUNDINGS}", "a b", "-c", helper="ANSWER = 42")
        was_warm, *said = result.stdout.splitlines()
        assert was_warm == str(kind == "warm")
        errors = [line.rpartition("/")[2] for line in result.stderr.splitlines()]
        seen[kind] = (result.returncode, said, errors)
    assert seen["warm"] == seen["new"]
    assert seen["warm"][:2] == (1, ["__main__ job.py ['a b', '-c'] '' 42", "True True True", "last"])


def test_a_script_that_must_come_before_the_imports_gets_a_new_process(warm, tmp_path):
    assert run(warm, tmp_path, WAS_WARM + "import os; os.environ['CUDF_SPILL'] = 'off'").stdout == "False\n"
    assert run(warm, tmp_path, "import toolz; print(toolz.OWN)", toolz="OWN = 1").stdout == "1\n"


def test_workers_are_warm_and_the_standby_is_neither_work_nor_left_behind(make_cluster):
    cluster = make_cluster(1, warmUp=True, idleTimeout="12s")
    head = cluster.node("head", 1).start().wait_ready()
    with daskup.connect(outputs=cluster.outputs) as client:
        assert list(client.run(eval, "'dask.dataframe' in __import__('sys').modules", {}).values()) == [True]
    wait_for_standby(cluster)
    assert not cluster.call("status")["busy"]
    assert head.wait_exit()[1].cause == "idle"
    eventually(lambda: not head.pids())


def test_it_can_be_cancelled(warm, tmp_path):
    saved = tmp_path / "out.json"
    saved.write_text(json.dumps(warm.outputs))
    (tmp_path / "job.py").write_text(WAS_WARM + "import time; time.sleep(300)")
    wait_for_standby(warm)
    execute(*DASKUP, "run", "--detach", f"--outputs={saved}", tmp_path / "job.py")
    (job,) = warm.call("status")["scripts"]
    execute(*DASKUP, "cancel", f"--outputs={saved}", job)
    eventually(lambda: not warm.call("status")["scripts"])
    assert execute(*DASKUP, "attach", f"--outputs={saved}", job, expect="failure").stdout == "True\n"


def test_a_script_in_a_subfolder_imports_from_the_top_of_its_folder(warm, tmp_path):
    (tmp_path / "jobs").mkdir()
    (tmp_path / "top_level.py").write_text("ANSWER = 42")
    (tmp_path / "jobs/inner.py").write_text(WAS_WARM + "import top_level; print(top_level.ANSWER)")
    eventually(lambda: time.sleep(0.5) or not warm.call("status")["warming"])
    assert (
        daskup.run(tmp_path / "jobs/inner.py", folder=tmp_path, outputs=warm.outputs).stdout == "True\n42\n"
    )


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
