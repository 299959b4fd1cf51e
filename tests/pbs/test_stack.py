"""The contracts and a day's story, against a real OpenPBS."""

import re
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.contract import one_shot, scaling, work_is_kept
from tests.slurm.conftest import ACTIVATE, over_ssh
from tests.testbeds import daily
from tests.testbeds.commands import eventually
from tests.testbeds.faults import means

pytestmark = [pytest.mark.long, pytest.mark.timeout(1200)]


def test_work_is_kept(on_laptop, pbs):
    def read_kept(outputs, name):
        path = Path(outputs["connection"]["locator"]["folder"], "jobs", name)
        return path.read_bytes() if path.exists() else None

    assert "rm -r" in work_is_kept.check(on_laptop, read_kept, pbs=over_ssh())
    assert pbs.queue() == {}


def test_one_command(on_laptop):
    one_shot.check(on_laptop, pbs=over_ssh())


def test_the_cluster_follows_its_work(on_laptop, pbs):
    @contextmanager
    def refusing(_rig):
        pbs.drain()
        yield
        pbs.resume()

    scaling.check(on_laptop, refusing, "PBS's job", pbs=over_ssh())
    assert pbs.queue() == {}


def test_a_day_on_the_login_node(on_login, pbs):
    stack = on_login
    pbs.drain()
    stack.configure(workers=2, startTimeout="5s", pbs={"queue": "short", "cpus": 1, "memory": "3G"})
    said = stack.up(expect="failure").output
    job = stack.outputs()["jobId"]
    assert re.search(rf"still queued after 5s.*job {job} waits: ", said)
    assert (daily.status(stack)["state"], pbs.queue()) == ("queued", {job: "Q"})

    # The job must not begin with five seconds for its workers.
    stack.configure(workers=2, verify=False, pbs={"queue": "short", "cpus": 1, "memory": "3G"})
    stack.up()
    stack.configure(workers=2, pbs={"queue": "short", "cpus": 1, "memory": "3G"})
    pbs.resume()
    stack.up()
    assert pbs.queue() == {job: "R"}
    assert stack.smoke()["checks"]["workers"]["detail"] == "2 of 2 workers joined"
    found = daily.status(stack)
    assert [each["name"] for each in found["workers"]] == ["n1.cpu", "n2.cpu"]
    assert found["workers"][1]["memoryLimit"] == pytest.approx(0.95 * 3 * 2**30, rel=0.01)
    assert 1500 < found["lifetimeSecondsLeft"] < 1800 - 20
    outputs = stack.outputs()
    file = outputs["schedulerFile"]
    plain = f"import distributed as d; print(len(d.Client(scheduler_file={file!r}).nthreads()))"
    assert stack.execute("python", "-c", plain, env={"DASK_CONFIG": outputs["clientConfig"]}).stdout == "2\n"
    assert "Starting the workers" in stack.daskup("logs", "n2").stdout

    pbs.manage("qdel", job)
    eventually(lambda: not pbs.queue())
    assert daily.status(stack)["reason"] == f"its PBS job {job} was deleted, preempted or cut short"

    stack.configure(workers=2, pbs={"setup": ['[ "$(hostname)" != n2 ]']})
    assert "Entry 1 of daskup:pbs.setup failed with status 1 on n2" in stack.up(expect="failure").output
    assert pbs.queue() == {}

    stack.configure(gpu="required", workers=2, pbs={"setup": ["true"]})
    assert "was to have 2 GPUs and sees 0" in stack.up(expect="failure").output
    stack.daskup("down", "--yes")
    assert not list((pbs.home / ".daskup/pbs").iterdir())


def test_an_interrupted_up_leaves_its_job_to_the_next_and_destroy_leaves_none(on_laptop, pbs):
    stack = on_laptop
    pbs.drain()
    stack.configure(pbs={"host": "cluster-jump", "setup": [ACTIVATE]})
    means.interrupt(stack, "up", " s] ", "kill")
    stack.pulumi("cancel", "--yes")
    (job,) = pbs.queue()
    urn = re.search(r"urn:\S+::cluster-job(?!-)", stack.pulumi("stack", "--show-urns").stdout)[0]
    stack.pulumi("state", "delete", "--yes", "--target-dependents", urn)
    pbs.resume()
    stack.up()
    assert (stack.outputs()["jobId"], pbs.queue()) == (job, {job: "R"})
    stack.daskup("down", "--yes")
    assert pbs.queue() == {}
