"""XGBoost and the training examples, on two nodes of CPU workers."""

import json
import re
import shutil
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pandas as pd
import psutil
import pytest

import daskup
from daskup.node.processes import kill_node_processes, node_processes
from daskup.smoke.checks import run_smoke
from tests.testbeds import downloads
from tests.testbeds.commands import ROOT, eventually, execute
from tests.testbeds.nodes import Cluster

pytestmark = pytest.mark.e2e

LIBRARIES = {"PYTHONPATH": str(downloads.TRAINING)}
NCCL = """
import os
from distributed import Client
client, chosen = Client(), lambda: (os.environ["NCCL_SOCKET_IFNAME"], os.environ["NCCL_RAS_ENABLE"])
print({client.run_on_scheduler(chosen), *client.run(chosen).values()})
"""
# In its first attempt the workers stall, as they would in NCCL, and leave a mark each.
STALLS = """
import os, pathlib, sys, time
import dask.array as da, numpy as np
from distributed import Client, get_worker, wait

client, marks = Client(), sys.argv[1]
is_first = not os.listdir(marks)

def stall(*_):
    pathlib.Path(marks, get_worker().name).touch()
    time.sleep(600 * is_first)
"""
# This stands in for cuML, and does to Dask what its fit does.
CUML = """
def fit(function, workers, *arguments):
    client.run_on_scheduler(lambda dask_scheduler: setattr(dask_scheduler, "_raft_comm_state", {b"1d": {}}))
    client.run(len, b"1d", workers=workers)
    wait([client.submit(function, *arguments, workers=[each], pure=False) for each in workers])
"""
FITS = {
    "XGBoost": """
import xgboost.dask

class Stall(xgboost.callback.TrainingCallback):
    after_iteration = stall

pinned = {"pure": False, "allow_other_workers": True}
wait(parts := [client.submit(np.ones, (100, 2), workers=[each], **pinned) for each in client.nthreads()])
x = da.concatenate([da.from_delayed(each, (100, 2), float) for each in parts])
xgboost.dask.train(client, {}, xgboost.dask.DaskDMatrix(client, x, x[:, 0]), 2, callbacks=[Stall()])
print("trained")
""",
    "cuML": f"""{CUML}
fit(stall, list(client.nthreads()))
print("trained")
""",
}
TRACKER = """
import xgboost.collective, xgboost.tracker
from distributed import Client

def host_of(given):
    tracker = xgboost.tracker.RabitTracker(n_workers=1, host_ip=given)
    tracker.start()
    with xgboost.collective.CommunicatorContext(**(arguments := tracker.worker_args())):
        return arguments["dmlc_tracker_uri"]

print(*(Client().run_on_scheduler(host_of, given) for given in (None, "127.0.0.9")))
"""
# Each fit prints whether it ran in a collective, and whether its trees are plain XGBoost's on one part.
# The scheduler counts the trackers that it starts.
SOME_WORKERS = """
import sys, dask.array as da, numpy as np, xgboost, xgboost.dask
from distributed import Client, wait

class Tell(xgboost.callback.TrainingCallback):
    def after_training(self, model):
        model.set_attr(shared=str(bool(xgboost.collective.is_distributed())))
        return model

def rows(seed):
    return np.random.default_rng(seed).random((500, 3))

def count_trackers(dask_scheduler):
    start, dask_scheduler.trackers = xgboost.RabitTracker.start, []
    xgboost.RabitTracker.start = lambda self: dask_scheduler.trackers.append(1) or start(self)

client = Client()
client.run_on_scheduler(count_trackers)
for count in (1, 2, 1):
    workers = sorted(client.nthreads())[:count]
    wait(parts := [client.submit(rows, n, workers=[each]) for n, each in enumerate(workers)])
    x = da.concatenate([da.from_delayed(each, (500, 3), float) for each in parts])
    matrix = xgboost.dask.DaskDMatrix(client, x, x[:, 0])
    trained = xgboost.dask.train(client, {}, matrix, 3, evals=[(matrix, f"on{count}")], callbacks=[Tell()])
    alone = xgboost.train({}, xgboost.DMatrix(rows(0), rows(0)[:, 0]), 3)
    model, rounds = trained["booster"], len(trained["history"][f"on{count}"]["rmse"])
    trackers = client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.trackers))
    print("fit", model.attr("shared"), model.get_dump() == alone.get_dump(), rounds, trackers)
"""
# cuML's forests find their handle in this way, and have as many streams as OpenMP has threads.
FORESTS = """
import sklearn.ensemble, threadpoolctl
from distributed import get_worker

sessions = {count: {"nworkers": count, "handle": "shared"} for count in (1, 2)}

def get_raft_comm_state(session, worker):
    return sessions[session]

def describe(session):
    (pool,) = threadpoolctl.ThreadpoolController().select(user_api="openmp").info()
    return f"{get_raft_comm_state(session, get_worker())['handle']}:{pool['num_threads']}"

def _func_fit(session):
    return describe(session)
"""
FOREST_FITS = """
from cuml.dask.ensemble.base import _func_fit, describe
from distributed import Client

client = Client()
for task, session in ((_func_fit, 1), (describe, 1), (_func_fit, 2)):
    print(client.submit(task, session, workers=[min(client.nthreads())]).result())
"""
# A worker dies while the fit runs on another, and takes a model with it that nobody needs.
BYSTANDER = f"""
import os, time
from distributed import Client, wait
{CUML}
client = Client()
member, bystander = client.nthreads()
unused = client.submit(os.getpid, workers=[bystander])
fit(lambda pid: os.kill(pid, 9) or time.sleep(13), [member], unused.result())
print("trained", unused.status)
"""
# cuML makes its data, and predicts, with such tasks.
STRANDED = """
import os
from distributed import Client, wait

client = Client()
worker = min(client.nthreads())
os.kill((lost := client.submit(os.getpid, workers=[worker])).result(), 9)
client.submit(str, client.submit(str, lost, workers=[worker])).result()
"""


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    downloads.require(downloads.TRAINING)
    with closing(Cluster(tmp_path_factory.mktemp("cluster"), 2, env={"PIP_NO_INDEX": "1"})) as cluster:
        for node in [cluster.node(name, 1, env=LIBRARIES).start() for name in ("head", "other")]:
            node.wait_ready()
        yield cluster


def run_example(nodes, folder, name, *arguments, fetch):
    (folder / "out.json").write_text(json.dumps(nodes.outputs))
    (folder / "job").mkdir()
    shutil.copy(ROOT / "examples" / name, folder / "job")
    command = [
        sys.executable,
        "-m",
        "daskup",
        "run",
        "--outputs=../out.json",
        "--folder=.",
        f"--fetch={fetch}",
    ]
    done = execute(*command, name, *arguments, cwd=folder / "job")
    assert "setting n_jobs=1" not in done.stderr
    return done


def at_home(folder, code):
    return subprocess.check_output([sys.executable, "-c", code], cwd=folder, env=LIBRARIES, text=True)


def test_the_forest_learns_from_parquet_two_ways_and_comes_home(nodes, tmp_path):
    x = np.random.default_rng(0).random((3000, 2))
    table = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "kind": np.where(x[:, 0] > 0.5, "yes", "no")})
    table.loc[:3, "kind"], table.loc[4, "a"], table.loc[5, "b"] = None, None, np.inf
    # Each of these labels sorts first, and some of them are only in the held-out rows.
    table.loc[6:25, "kind"] = [f"a{each}" for each in range(20)]
    table.assign(city="Oslo", day=pd.Timestamp(0)).to_parquet(data := tmp_path / "rows.parquet")
    options = [f"--data={data}", "--target=kind", "--trees=7"]
    said = run_example(nodes, tmp_path, "random_forest.py", *options, fetch="forest")
    assert "not numbers: city, day.\nRows left out for a missing or infinite value: 6." in said.stderr
    accuracy = {line[:12].strip(): float(line.split()[-1]) for line in said.stdout.splitlines()[1:]}
    assert accuracy == pytest.approx({"scikit-learn": 1, "Dask on CPUs": 1}, abs=0.03)
    assert (tmp_path / "job/forest/times.png").read_bytes().startswith(b"\x89PNG")
    code = (
        "import joblib; m = joblib.load('model.joblib'); print(len(m), *m.predict([[0.1, 0.9], [0.9, 0.1]]))"
    )
    assert at_home(tmp_path / "job/forest", code) == "7 no yes\n"


@pytest.mark.long
def test_xgboost_learns_as_much_on_two_nodes_and_comes_home(nodes, tmp_path):
    printed = run_example(
        nodes, tmp_path, "boosted_trees.py", "--rows=20000", "--rounds=30", fetch="trees.ubj"
    ).stdout
    alone, across = (float(line.split()[-2].rstrip("%")) for line in printed.splitlines())
    assert 85 < across == pytest.approx(alone, abs=1.5)
    code = """
import xgboost
from boosted_trees import make_table
unseen = make_table(2, 2000)
chances = xgboost.Booster(model_file="trees.ubj").inplace_predict(unseen.drop(columns="label"))
print(f"{((chances > 0.5) == unseen.label).mean():.1%}")
"""
    assert at_home(tmp_path / "job", code) == f"{across}%\n"


def test_smoke_trains_on_every_worker(nodes):
    checks = {each.name: each for each in run_smoke(nodes.connection, 120).checks}
    assert (checks["xgboost"].status, checks["cuml"].status) == ("pass", "skip"), checks["xgboost"].detail
    assert checks["xgboost"].detail.endswith("trained on 2 workers (cpu)")


@pytest.mark.long
@pytest.mark.parametrize(("own", "interface"), [({}, "=lo"), ({"NCCL_SOCKET_IFNAME": "ib"}, "ib")])
def test_nccl_gets_dasks_interface_unless_the_job_chose(nodes, tmp_path, own, interface):
    (tmp_path / "job.py").write_text(NCCL)
    assert (
        daskup.run(tmp_path / "job.py", outputs=nodes.outputs, env=own).stdout
        == f"{ ({(interface, '0')}) }\n"
    )


@pytest.mark.parametrize("shared", [False, True])
def test_xgboosts_tracker_stays_on_one_machines_loopback_unless_the_job_chose(nodes, tmp_path, shared):
    (tmp_path / "job.py").write_text(TRACKER)
    result = daskup.run(tmp_path / "job.py", outputs=nodes.outputs, shared=shared, timeout=60)
    assert result.stdout == "127.0.0.1 127.0.0.9\n", result.stderr


def test_only_a_fit_on_one_worker_is_xgboosts_own_and_each_shows_its_rounds(nodes, tmp_path):
    (tmp_path / "job.py").write_text(SOME_WORKERS)
    result = daskup.run(tmp_path / "job.py", outputs=nodes.outputs, timeout=90)
    fits = re.findall("^fit (.*)", result.stdout, re.MULTILINE)
    assert fits == ["False True 3 0", "True False 3 1", "False True 3 1"], result.stderr
    assert sorted(re.findall(r"\[2\]\t(on.)-rmse", result.stdout)) == ["on1", "on1", "on2"]


def test_only_a_forest_on_one_worker_gets_no_handle_and_four_threads(nodes, tmp_path):
    (package := tmp_path / "cuml/dask/ensemble").mkdir(parents=True)
    (package / "base.py").write_text(FORESTS)
    (tmp_path / "job.py").write_text(FOREST_FITS)
    result = daskup.run(tmp_path / "job.py", folder=tmp_path, outputs=nodes.outputs, timeout=90)
    assert result.stdout.split() == ["None:4", "shared:1", "shared:1"], result.stderr


def test_a_fit_outlasts_a_worker_that_it_does_not_use(nodes, tmp_path):
    (tmp_path / "job.py").write_text(BYSTANDER)
    result = daskup.run(tmp_path / "job.py", outputs=nodes.outputs, timeout=60)
    assert (result.returncode, result.stdout) == (0, "trained error\n"), result.stderr


@pytest.mark.parametrize("shared", [False, True])
def test_a_task_that_may_run_only_on_a_lost_worker_fails_with_the_cause(nodes, tmp_path, shared):
    (tmp_path / "job.py").write_text(STRANDED)
    result = daskup.run(tmp_path / "job.py", outputs=nodes.outputs, shared=shared, timeout=60)
    assert re.search(r"RuntimeError: daskup: worker \w+.cpu was lost, and task .* only there", result.stderr)
    assert (result.returncode, "Before the script failed, worker" in result.stderr) == (1, not shared)


def listeners(node):
    sockets = [each for process in node_processes(node.folder.path) for each in process.net_connections()]
    return {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}


@pytest.mark.long
@pytest.mark.parametrize("library", FITS)
def test_a_fit_that_loses_a_node_fails_with_the_cause_and_is_tried_again(make_cluster, tmp_path, library):
    downloads.require(downloads.TRAINING)
    cluster = make_cluster(2)
    head, other = (cluster.node(name, 1, env=LIBRARIES).start() for name in ("head", "other"))
    idle = listeners(other.wait_ready() and head.wait_ready())
    (tmp_path / "job.py").write_text(STALLS + FITS[library])
    (marks := tmp_path / "marks").mkdir()
    job = daskup.submit(tmp_path / "job.py", [marks], outputs=cluster.outputs, retries=1)
    eventually(lambda: len(list(marks.iterdir())) == 2, 120)
    other.agent.kill()
    kill_node_processes(other.folder.path)
    began = time.monotonic()
    result = job.wait(timeout=150, echo=False)
    print(f"The job had failed, and trained again, {time.monotonic() - began:.0f} s after the loss.")
    assert (result.returncode, result.stdout) == (0, "trained\n"), result.stderr
    assert f"worker other.cpu was lost during {library}'s fit" in result.stderr
    eventually(lambda: listeners(head) == idle)
