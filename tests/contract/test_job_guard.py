"""The guard on the fake target. It is called as the engine calls it."""

import sys
from dataclasses import replace

import pytest

from daskup.errors import DaskupError
from daskup.infra.providers import job_guard
from daskup.node.state import NodeState, RunningJob
from daskup.program_variables import RUNNING_JOBS
from tests.contract.fake import FakeBackend, properties, provider_of

JOB = RunningJob("a", "etl.py", is_shared=False)


class Guarded:
    def __init__(self):
        self.targets = {"here": FakeBackend(), "elsewhere": FakeBackend()}
        self.fake, self.outputs = self.targets["here"], None

    def up(self, connection="here", **changes):
        """Only the guard's step."""
        spec = job_guard.spec_as_text(provider_of(self.fake).spec(properties(**changes)))
        new = {"spec": spec, "place": "", "connection": connection, "interruptJobs": False}
        guard = job_guard.JobGuard()
        if not self.outputs:
            self.outputs = guard.create(new).outs
        elif guard.diff("id", self.outputs, new).changes:
            self.outputs = guard.update("id", self.outputs, new).outs

    def start(self, at):
        self.fake.head, self.fake.nodes = NodeState(1, at, "", ready=True, jobs=[]), 2

    def change(self, **state):
        self.fake.head = replace(self.fake.head, **state)


@pytest.fixture
def stack(monkeypatch):
    monkeypatch.setattr(sys, "tracebacklimit", 1000, raising=False)  # A provider's error changes it.
    guarded = Guarded()
    monkeypatch.setattr(job_guard, "_record", lambda props: props["connection"])
    monkeypatch.setattr(job_guard, "backend_of", guarded.targets.get)
    guarded.up()
    guarded.start(at=1.5)
    return guarded


@pytest.mark.parametrize("changes", [{"image": "2"}, {"nodes": 1}])
def test_an_up_that_failed_after_the_guard_is_checked_again(stack, changes):
    stack.up(**changes)
    stack.change(jobs=[JOB])
    with pytest.raises(DaskupError, match="would end job a"):
        stack.up(**changes)


def test_a_restart_that_took_place_or_was_taken_back_blocks_nothing(stack):
    stack.up(image="2")
    stack.up()
    stack.change(jobs=[JOB])
    stack.up(idle=5)

    stack.change(jobs=[])
    stack.up(image="3")
    stack.start(at=2.5)
    stack.change(jobs=[JOB])
    stack.up(image="3", idle=5)
    assert stack.outputs["outdated"] == ""


def test_an_upgrade_that_failed_is_checked_again(stack):
    stack.outputs = None
    stack.up()
    stack.change(jobs=[JOB])
    with pytest.raises(DaskupError, match=r"did not finish\. That would end job a"):
        stack.up()


def test_a_new_way_must_lead_to_the_same_cluster(stack):
    stack.change(jobs=[JOB])
    with pytest.raises(DaskupError, match=r"new place\. That would end job a"):
        stack.up("elsewhere")
    stack.targets["alias"] = stack.fake
    stack.up("alias")


def test_no_answer_does_not_mean_no_jobs(stack, monkeypatch, capsys):
    stack.change(jobs=[JOB])
    stack.fake.is_reachable = False
    stack.up(idle=5)
    with pytest.raises(DaskupError, match=r"cannot see whether jobs run on it\. The fake does not answer"):
        stack.up(image="2")

    stack.fake.is_reachable = True
    monkeypatch.setenv(RUNNING_JOBS, "wait")
    steps = iter(
        [
            lambda: setattr(stack.fake, "is_reachable", False),
            lambda: (setattr(stack.fake, "is_reachable", True), stack.change(jobs=[], is_copying=True)),
            lambda: stack.change(is_copying=False),
        ]
    )
    monkeypatch.setattr("daskup.infra.providers.running_jobs.stop_if_cancelled", lambda _: next(steps)())
    stack.up(image="2")
    assert capsys.readouterr().out.splitlines() == [
        "Waiting for job a (etl.py) to end.",
        "Waiting for an answer from the cluster.",
        "Waiting for the copy of the jobs' results.",
    ]
