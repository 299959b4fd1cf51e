import json
import subprocess
import sys

import pytest

import daskup
from daskup.errors import ClusterError
from tests.testbeds.commands import environment, eventually


def test_a_shared_job_works_without_the_agent(make_cluster, tmp_path):
    cluster = make_cluster(0)
    folder = cluster.node("head", 0).folder
    command = [sys.executable, "-m", "dask", "scheduler", "--preload=daskup_node.preload"]
    command += ["--host=tls://127.0.0.1", f"--port={cluster.endpoints.scheduler_port}"]
    command += ["--dashboard-address=127.0.0.1:0", f"--tls-ca-file={folder.certificate('ca')}"]
    command += [f"--tls-cert={folder.certificate('scheduler')}", f"--tls-key={folder.key('scheduler')}"]
    script = tmp_path / "job.py"
    script.write_text("from distributed import Client; print(Client().scheduler.address)")

    def printed():
        try:
            return daskup.run(script, shared=True, outputs=cluster.outputs).stdout
        except ClusterError:
            return None

    path = ":".join(filter(None, [str(folder.agent), environment().get("PYTHONPATH")]))
    (tmp_path / "dask.json").write_text(json.dumps({"daskup": folder.read_plan().dask["daskup"]}))
    env = environment({"PYTHONPATH": path, "TMPDIR": tmp_path, "DASK_CONFIG": tmp_path / "dask.json"})
    with subprocess.Popen(command, env=env) as scheduler:
        try:
            assert eventually(printed).strip() == cluster.endpoints.scheduler_address
        finally:
            scheduler.terminate()


@pytest.mark.parametrize(
    ("handler", "arguments", "words"),
    [
        ("upload", {"job": "a", "name": "../x", "offset": 0, "data": b""}, "outside the job's folder"),
        ("upload", {"job": "a", "name": "/x", "offset": 0, "data": b""}, "outside the job's folder"),
        ("upload", {"job": "../a", "name": "x", "offset": 0, "data": b""}, "not a job id"),
        ("start", {"job": "a", "script": "x", "arguments": [], "cwd": None}, "was not uploaded"),
        ("signal", {"job": "unknown", "name": "SIGINT"}, "has not run job"),
        ("status", {"extra": 1}, "unexpected keyword"),
        ("teleport", {}, "has no handler daskup.v1.teleport"),
    ],
)
def test_bad_requests_get_plain_errors(cluster, handler, arguments, words):
    with pytest.raises(ClusterError, match=words):
        cluster.call(handler, **arguments)


def test_a_repeated_start_runs_once_and_output_is_read_from_any_offset(cluster):
    source = b"import os; print('pid', os.getpid())"
    cluster.call("upload", job="twice", name="a.py", offset=0, data=source)

    def run_and_read(offset):
        cluster.call("start", job="twice", script="a.py", arguments=[], cwd=None)
        eventually(lambda: not cluster.call("status")["scripts"])
        return cluster.call("read", job="twice", offsets={"stdout": offset, "stderr": 0}, wait=0)["stdout"]

    assert run_and_read(0) == b"pid " + run_and_read(4)
