import json

from daskup.infra.interrupted import settle
from tests.testbeds.commands import DASKUP, eventually

OURS = "urn:pulumi:dev::p::daskup:index:DaskCluster$kubernetes:core/v1:Service::"


def test_a_running_up_is_left_alone_and_a_torn_file_is_mended(project, tmp_path):
    (tmp_path / "wait.py").write_text(
        f"import os, time\nwhile not os.path.exists('{tmp_path}/go'): time.sleep(0.1)"
    )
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


def service(urn, name, **more):
    inputs = {"metadata": {"namespace": "n", "name": name}}
    return {"urn": urn, "type": "kubernetes:core/v1:Service", "inputs": inputs, **more}


def test_replacements_and_the_users_own_resources():
    theirs = service("urn:pulumi:dev::p::kubernetes:core/v1:Service::theirs", "theirs")
    pending = [service(OURS + "beside", "new"), service(OURS + "after", "same"), theirs]
    old = [service(OURS + "beside", "old", id="n/old"), service(OURS + "after", "same", id="n/same")]
    old[1]["pendingReplacement"] = True
    operations = [{"type": "creating", "resource": each} for each in pending]
    settled = settle(
        {"resources": old, "pending_operations": [*operations, {"type": "deleting", "resource": old[0]}]}
    )
    assert [
        (each["id"], bool(each.get("delete")), bool(each.get("pendingReplacement")))
        for each in settled.state["resources"]
    ] == [("n/old", False, False), ("n/same", False, False), ("n/new", True, False)]
    assert (settled.left, settled.state["pending_operations"]) == ([theirs["urn"]], operations[2:])
