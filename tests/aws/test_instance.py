"""The program that serves an instance's agent, with stand-ins for the AWS CLI and the container."""

import json
import logging
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import pytest

from daskup.backends.aws.instance import host, uploads
from daskup.node.spec import Limits, NodePlan
from daskup.node.state import CLUSTER, NODE, NodeState, StopReason
from tests.testbeds.aws.machines import Metadata
from tests.testbeds.commands import eventually

PLAN = NodePlan("tls://head:1", None, None, Limits(1, 60, None, None), {}, {})
BOTH_GROUPS = ["--policy-name=c-nodes-stop", "--policy-name=c-head-stop"]
SMALLER, REPLACED = ["--should-decrement-desired-capacity"], ["--no-should-decrement-desired-capacity"]


class Instance:
    """Its bucket is a dict. `events` has each key that was written, and the last word of each release."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.bucket, self.events = folder, {"boot/head.json": json.dumps(PLAN.to_dict())}, []
        self.bucket["boot/node.json"] = self.bucket["boot/head.json"]
        self.failures_of_results, self.metadata = 0, Metadata()
        (folder / "logs").mkdir(parents=True)
        monkeypatch.setattr(host, "aws", self._aws)
        monkeypatch.setattr(uploads, "aws", self._aws)
        monkeypatch.setattr(uploads, "aws_while", lambda _, *arguments: self._aws(*arguments))
        for module, name in ((host, "STOP_SECONDS"), (host, "_POLL_SECONDS"), (uploads, "_RETRY_SECONDS")):
            monkeypatch.setattr(module, name, 0.01)

    def host(self, role):
        names = {
            "BUCKET": "c",
            "HEAD_GROUP": "c-head",
            "NODE_GROUP": "c-nodes",
            "ON_DEMAND_GROUP": "",
            "CONTAINER": "c",
        }
        place = {"FOLDER": str(self.folder), "METADATA_URL": self.metadata.url(role)}
        return host.Ec2Host({**names, **place, "ROLE": role, "NODE": role, "RUN": "7"})

    def agent(self, cause, release, status=0):
        """A command that records its end as the agent does."""
        state = NodeState(1, 7, "", ending=cause and StopReason(cause, "why"), release=release)
        record = "import sys; open(sys.argv[1], 'w').write(sys.argv[2]); sys.exit(int(sys.argv[3]))"
        arguments = [self.folder / "state.json", json.dumps(asdict(state)), str(status)]
        return [sys.executable, "-S", "-c", record, *arguments]

    def releases(self):
        return [event for event in self.events if event.startswith("--")]

    def _aws(self, *arguments, stdin=b"", seconds=None):
        if arguments[0] == "autoscaling":
            self.events.append(arguments[-1])
            return b""
        source, target = (each.removeprefix("s3://c/") for each in arguments[-2:])
        if target == "-":
            return self.bucket[source]
        if target == "nodes/jobs/" and self.failures_of_results:
            self.failures_of_results -= 1
            raise OSError("SlowDown")
        files = {"": stdin} if source == "-" else {f.name: f.read_bytes() for f in Path(source).iterdir()}
        for name, content in files.items():
            self.bucket[target + name] = content
            self.events.append(target + name)
        return b""


@pytest.fixture
def instance(tmp_path, monkeypatch):
    made = Instance(tmp_path / "node", monkeypatch)
    yield made
    made.metadata.close()


@pytest.mark.parametrize(
    ("role", "cause", "release", "status", "expected"),
    [
        ("head", "idle", CLUSTER, 0, BOTH_GROUPS),
        ("head", "requested", NODE, 0, BOTH_GROUPS),
        ("head", "idle", None, 137, BOTH_GROUPS),
        ("node", "idle", None, 0, BOTH_GROUPS),
        ("node", "lifetime", CLUSTER, 0, BOTH_GROUPS),
        ("node", "failed", NODE, 1, SMALLER),
        ("node", "failed", None, 1, SMALLER),
        ("node", "preempted", NODE, 0, REPLACED),
    ],
)
def test_what_is_given_back_after_the_last_state(instance, role, cause, release, status, expected):
    assert instance.host(role).run(instance.agent(cause, release, status))
    assert instance.events == [f"nodes/7/{role}/state.json", *expected]


def test_an_agent_that_recorded_no_end_is_left_to_the_boot_script(instance):
    assert not instance.host("head").run(instance.agent(None, None, 137))
    assert instance.releases() == []


@pytest.mark.parametrize(("cause", "release"), [("idle", None), ("lifetime", CLUSTER)])
def test_a_node_that_has_stopped_waits_for_the_head(instance, monkeypatch, caplog, cause, release):
    monkeypatch.setattr(host, "STOP_SECONDS", 600)
    caplog.set_level(logging.INFO)
    node = instance.host("node")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(node.run, instance.agent(cause, release))
        try:
            eventually(lambda: "Leaving the stop to the head" in caplog.text)
            time.sleep(0.2)
            assert not running.done()
        finally:
            node.is_shutting_down = True  # The head has finished, and has set the groups to zero.
    assert (running.result(), instance.releases()) == (True, [])


def test_results_that_outlast_the_agent_go_up_in_order_and_before_the_release(instance):
    for number in (10, 9):
        (batch := instance.folder / f"outbox/{number}").mkdir(parents=True)
        (batch / "stdout").write_text(f"version {number}")
    (instance.folder / "outbox/.new").mkdir()
    instance.failures_of_results = 20
    instance.host("head").run(instance.agent("idle", CLUSTER))
    assert instance.bucket["nodes/jobs/stdout"] == b"version 10"
    assert (instance.events.count("nodes/jobs/stdout"), instance.events[-2:]) == (2, BOTH_GROUPS)


def test_only_logs_that_changed_go_up_and_never_through_a_link(instance, tmp_path):
    logs = instance.folder / "logs"
    for name in ("a.log", "b.log"):
        (logs / name).write_text("first")
    (logs / "empty.log").touch()
    (logs / "link.log").symlink_to(shutil.copy(logs / "a.log", tmp_path / "private"))
    uploader = uploads.LogUploader(logs, "s3://c/logs/")
    uploader.upload()
    (logs / "b.log").write_text("second")
    uploader.upload()
    uploader.upload()
    assert sorted(instance.events) == ["logs/a.log", "logs/b.log", "logs/b.log"]
    assert instance.bucket["logs/b.log"] == b"second"


def test_a_node_sends_its_logs_before_it_first_says_that_it_is_ready(instance):
    head = instance.host("head")
    for step, facts in enumerate(({}, {"ready": True}, {"ready": True, "is_copying": True})):
        (instance.folder / "logs/agent.log").write_text("x" * (step + 1))
        head.publish(NodeState(1, 7, "", **facts))
    sent = [Path(key).name for key in instance.events]
    assert sent == ["state.json", "agent.log", "state.json", "state.json"]


def test_an_idle_node_does_not_ask_the_bucket_for_a_stop(instance):
    instance.bucket["boot/stop/7"] = json.dumps(asdict(asked := StopReason("requested", "someone asked")))
    for is_copying, expected in ((False, None), (True, asked)):
        (instance.folder / "state.json").write_text(
            json.dumps(asdict(NodeState(1, 7, "", is_copying=is_copying)))
        )
        assert instance.host("head").fetch_stop_reason() == expected
