"""What a stop does to jobs."""

import json
import time
from dataclasses import replace

import pytest

import daskup
from daskup.backends import waiting
from daskup.errors import ClusterError
from daskup.node.files.job_folder import JobFolder
from daskup.node.state import NodeState, RunningJob, StopReason, describe_stop
from tests.testbeds.commands import eventually

SAVES_ITS_WORK = """
import pathlib, time
from distributed import Client

client = Client()
try:
    print("begun")
    time.sleep(600)
finally:
    time.sleep(1)
    client.submit(lambda: pathlib.Path("saved.txt").write_text("whole"), workers=["a.cpu"]).result()
    print("saved")
"""


def test_at_the_lifetime_a_script_still_has_its_workers_for_its_finally(make_cluster, tmp_path):
    cluster, store = make_cluster(1), tmp_path / "store"
    nodes = [cluster.node("head", 0, results=str(store)).start(), cluster.node("a", 1).start()]
    head, _ = (node.wait_ready() for node in nodes)
    (tmp_path / "code").mkdir()
    (script := tmp_path / "code/job.py").write_text(SAVES_ITS_WORK)
    job = daskup.submit(script, folder=script.parent, outputs=cluster.outputs)
    folder = JobFolder(head.folder.jobs, job.id)
    eventually(lambda: folder.output_bytes() and head.folder.read_state().has_work, 120)

    for node in nodes:
        node.edit_plan(limits=replace(node.folder.read_plan().limits, lifetime_seconds=1))
    eventually(lambda: head.folder.read_state().ending)
    with pytest.raises(ClusterError, match="stopped"):
        job.wait()
    assert [node.wait_exit()[0] for node in nodes] == [0, 0]

    kept = store / job.id
    record = json.loads((kept / "job.json").read_text())
    assert (record["returncode"], record["ended_at"] is None) == (None, False)
    assert "stopped because it had run for 1s (maxLifetime), so the job was interrupted" in record["note"]
    assert (kept / "stdout").read_text() == "begun\nsaved\n"
    assert [path.read_text() for path in (kept / "files").iterdir()] == ["whole"]
    state = head.folder.read_state()
    assert (state.has_work, state.copy_failure) == (False, None)


def test_a_follower_hears_why_no_new_job_begins_and_a_failed_copy_is_told(make_cluster, tmp_path):
    (tmp_path / "store").write_text("a file is in the way")
    cluster = make_cluster(0)
    head = cluster.node("head", 0, results=str(tmp_path / "store/jobs")).start().wait_ready()
    source = f"""
import os, time
try:
    print("begun")
    time.sleep(600)
except KeyboardInterrupt:
    while not os.path.exists({str(tmp_path / "go")!r}):
        time.sleep(0.05)
"""

    def start(job):
        cluster.call("upload", job=job, name="a.py", offset=0, data=source.encode())
        cluster.call("start", job=job, script="a.py", arguments=[], cwd=None, shared=True)

    def read(job, offset):
        return cluster.call("read", job=job, offsets={"stdout": offset, "stderr": 0}, wait=60)

    start("first")
    assert read("first", 0)["stdout"].startswith(b"begun")
    head.folder.stop_reason.write_text(json.dumps({"cause": "requested", "reason": "Ada asked"}))
    eventually(lambda: cluster.call("status")["ending"])
    start("late")
    assert read("late", 0)["note"] == "The cluster stopped because Ada asked, so the job did not begin."
    cluster.call("read", job="first", offsets={"stdout": 0, "stderr": 0}, wait=0)
    (tmp_path / "go").touch()
    last = read("first", len("begun\n"))
    assert (last["ended"], last["returncode"]) == (True, None)
    assert last["note"] == "The cluster stopped because Ada asked, so the job was interrupted."
    head.wait_exit()
    assert "results could not be copied" in describe_stop(head.folder.read_state())


BUSY = NodeState(1, 0, "", jobs=[RunningJob("a", "a.py", False)])
STOPPING = replace(BUSY, ending=StopReason("requested", "someone asked"))


@pytest.mark.parametrize(
    "states",
    [
        [BUSY, STOPPING, replace(STOPPING, jobs=[], is_copying=True), replace(STOPPING, jobs=[])],
        [NodeState(1, 0, "", jobs=None)] * 2,
        [None] * 2,
    ],
    ids=["busy", "of release 0.1.0", "gone"],
)
def test_a_stop_waits_for_the_head_only_while_it_has_work(states):
    left = list(states)
    waiting.wait_for_head(lambda: left.pop(0), pause=0)
    assert left == []


def test_a_stop_gives_up_on_a_head_that_does_not_answer(monkeypatch):
    monkeypatch.setattr(waiting, "ANSWER_SECONDS", 0.1)
    began = time.monotonic()
    waiting.wait_for_head(lambda: BUSY, pause=0.01)
    assert time.monotonic() - began < 60
