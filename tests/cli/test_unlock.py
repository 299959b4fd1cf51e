import json

import pytest

from daskup.infra.interrupted import settle
from tests.testbeds.commands import DASKUP, eventually

CHILD = "urn:pulumi:dev::p::daskup:index:DaskCluster$"
TOKEN = {
    "urn": f"{CHILD}pulumi-python:dynamic/daskup:Token::cluster-token",
    "parent": "urn:pulumi:dev::p::daskup:index:DaskCluster::cluster",
    "type": "pulumi-python:dynamic/daskup:Token",
    "id": "0a1b2c",
}


def test_a_running_up_is_left_alone_and_a_torn_file_is_mended(project, tmp_path):
    (tmp_path / "wait.py").write_text(
        f"import os, time\nwhile not os.path.exists('{tmp_path}/go'): time.sleep(0.1)"
    )
    project.env["PULUMI_BACKEND_URL"] = None
    project.pulumi("login", f"file://{project.state}")
    project.configure(workers=1, dask={"distributed.worker.preload": [str(tmp_path / "wait.py")]})
    with project.start(*DASKUP, "up", "--yes") as up:
        eventually(project.node_folders)
        assert "still at work" in project.daskup("unlock", "--yes", expect=1).stderr
        (tmp_path / "go").touch()
        up.communicate(timeout=120)
        assert up.returncode == 0

    (project.state / ".pulumi/stacks/analytics/dev.json.attrs").write_text("")
    assert "`daskup unlock`" in project.daskup("status", expect=2).stderr
    assert "Add --yes" in project.daskup("unlock", expect=2).stderr
    project.daskup("unlock", "--yes")
    assert json.loads(project.daskup("status", "--json").stdout)["state"] == "running"


def service(name, called, **more):
    return {
        "urn": f"{CHILD}kubernetes:core/v1:Service::{name}",
        "parent": TOKEN["parent"],
        "type": "kubernetes:core/v1:Service",
        "inputs": {"metadata": {"namespace": "n-0a1b2c", "name": called}},
        **more,
    }


def cut_off(resources, pending):
    operations = [{"type": "creating", "resource": each} for each in pending]
    return {"resources": [TOKEN, *resources], "pending_operations": operations}


def test_replacements_are_taken_up_where_they_were_cut_off():
    old = [service("beside", "old", id="old"), service("after", "same", id="same", pendingReplacement=True)]
    settled = settle(cut_off(old, [service("beside", "new"), service("after", "same")]))
    assert [
        (each["id"], bool(each.get("delete")), bool(each.get("pendingReplacement")))
        for each in settled.state["resources"][1:]
    ] == [("old", False, False), ("n-0a1b2c/same", False, False), ("n-0a1b2c/new", True, False)]
    assert settled.advice == []


@pytest.mark.parametrize(
    "difference",
    [
        {"parent": "urn:pulumi:dev::p::pulumi:pulumi:Stack::p-dev"},
        {"inputs": {"metadata": {"namespace": "prod", "name": "web"}}},
        {"type": "random:index/randomId:RandomId"},
        {"type": "kubernetes:helm.sh/v3:Release"},
    ],
)
def test_the_users_own_resources_are_named_and_never_adopted(difference):
    theirs = service("theirs", "theirs") | difference
    settled = settle(cut_off([], [theirs]))
    assert settled.state["resources"] == [TOKEN]
    assert theirs["urn"] in settled.advice[0]
