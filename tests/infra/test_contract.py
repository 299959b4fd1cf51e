"""The contracts on the local target, and the choices around them that no target changes."""

import os
import pty
import subprocess
from pathlib import Path

import pytest

from tests.contract import work_is_kept
from tests.contract.work_is_kept import GO, NIGHTLY, job_states, submit
from tests.testbeds import daily
from tests.testbeds.commands import DASKUP, environment, eventually


@pytest.mark.quick
def test_work_is_kept(project):
    def read_kept(outputs, name):
        path = Path(outputs["connection"]["locator"]["folder"], "jobs", name)
        return path.read_bytes() if path.exists() else None

    said = work_is_kept.check(project, read_kept)
    assert "rm -r" in said
    assert [path.name for path in project.node.path.iterdir()] == ["jobs"]


def stop_on_a_terminal(project, answer):
    near, far = pty.openpty()
    os.write(near, answer)
    try:
        options = {"cwd": project.folder, "env": environment(project.env), "timeout": 120}
        status = subprocess.run(
            [*DASKUP, "stop"], stdin=far, stdout=far, stderr=far, check=False, **options
        ).returncode
        return status, os.read(near, 10**4).decode()
    finally:
        os.close(near)
        os.close(far)


def test_only_a_persons_word_ends_a_job(project):
    def start(name, source):
        job = submit(project, name, source)
        eventually(lambda: [each.id for each in project.node.read_state().jobs] == [job])
        return job

    project.configure(workers=1)
    project.up()
    nightly = start("nightly", NIGHTLY)
    status, said = stop_on_a_terminal(project, b"n\n")
    assert (status, f"That interrupts job {nightly} (nightly.py)" in said) == (1, True)

    # A scale-up whose workers cannot start.
    (project.folder / "dask-scratch-space").touch()
    project.configure(workers=2, workerOptions={"localDirectory": str(project.folder)})
    said = project.up(expect="failure").output
    assert ("workers' old settings" in said, "The cluster goes on running" in said) == (True, True), said
    status = eventually(lambda: (found := daily.status(project, expect=None))["workers"] and found)
    assert ("workers' old settings" in status["problem"], len(status["workers"])) == (True, 1)
    assert job_states(project) == {nightly: "running"}

    project.configure(workers=1, env={"NEW": "1"}, maxLifetime="25m")
    assert "may bill" not in project.daskup("up", "--yes", expect=1).output
    assert "not both" in project.daskup("up", "--yes", "--wait", "--force", expect=2).stderr
    with project.start(*DASKUP, "up", "--yes", "--wait") as up:
        assert any(f"Waiting for job {nightly}" in line for line in up.stdout)
        submit(project, "go", GO, "--shared")
        up.communicate(timeout=300)
        assert up.returncode == 0
    assert job_states(project)[nightly] == "done"

    (project.folder / "empty.py").touch()
    assert "The cluster stops in 2" in project.daskup("run", "--shared", "empty.py").stderr
    endless = start("endless", "import time\ntime.sleep(600)")
    project.configure(workers=0, env={"NEW": "2"})
    project.daskup("up", "--yes", "--force")
    assert job_states(project)[endless] == "interrupted"

    project.daskup("down", "--yes", "--discard-results")
    assert project.node_folders() == []
