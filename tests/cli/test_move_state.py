"""From private state to a shared backend, and a colleague who then uses the stack."""

import json
import shutil
import sys

import pytest

from tests.testbeds.commands import eventually

KEY = {"PULUMI_CONFIG_PASSPHRASE": "the team's"}


@pytest.fixture
def private(empty_project):
    project = empty_project.scaffold().without_backend()
    project.daskup("up", "--yes")
    return project


@pytest.mark.long
def test_a_running_stack_moves_and_a_colleague_finds_it(private, tmp_path):
    url = f"file://{private.state}"
    ours = {
        "PULUMI_BACKEND_URL": f"file://{private.home}/state",
        "PULUMI_CONFIG_PASSPHRASE_FILE": private.home / "passphrases/analytics/dev",
    }
    state = json.loads(private.pulumi("stack", "export", "-s", "dev", env=ours).stdout)["deployment"]
    salt = state["secrets_providers"]["state"]["salt"]
    private.write_stack_file(f"encryptionsalt: {salt}\n# Our note.\nconfig:\n  daskup:target: local\n")
    private.pulumi("config", "set", "-s", "dev", "--secret", "analytics:token", "hunter2", env=ours)
    scheduler, before = private.pids("dask_scheduler"), private.stack_file.read_text()

    assert "needs a key that others can use" in private.daskup("move-state", url, expect=2).stderr
    assert "is not a Pulumi backend" in private.daskup("move-state", "bucket", env=KEY, expect=2).stderr
    said = private.daskup("move-state", url, "--secrets-provider=nonsense://x", expect=1).stderr
    assert "The stack stays in private state" in said
    assert (private.stack_file.read_text(), list(private.state.glob(".pulumi/stacks/*/dev.json"))) == (
        before,
        [],
    )

    assert "Commit Pulumi.yaml" in private.daskup("move-state", url, env=KEY).stdout
    assert "nothing to move" in private.daskup("move-state", url, env=KEY, expect=2).stderr
    assert "# Our note." in private.stack_file.read_text()
    stored = "".join(each.read_text() for each in private.state.rglob("*.json"))
    assert "PRIVATE KEY" not in stored
    private.daskup("status", "--stack", "dev", cwd=tmp_path, env=KEY)

    colleague = KEY | {"DASKUP_HOME": tmp_path / "theirs", "PULUMI_HOME": tmp_path / "their-pulumi"}
    program = (
        "import daskup; print(daskup.connect('organization/analytics/dev').submit(sum, [1, 2]).result())"
    )
    anywhere = {"cwd": tmp_path, "env": colleague | {"PULUMI_BACKEND_URL": url}}
    assert (
        "`pulumi login URL`"
        in private.execute(sys.executable, "-c", program, env=colleague, cwd=tmp_path, expect=1).stderr
    )
    assert private.execute(sys.executable, "-c", program, **anywhere).stdout == "3\n"
    clone = {"cwd": shutil.copytree(private.folder, tmp_path / "clone", symlinks=True), "env": colleague}
    assert private.pulumi("config", "get", "-s", "dev", "analytics:token", **clone).stdout == "hunter2\n"
    private.pulumi("up", "-s", "dev", "--yes", "--expect-no-changes", **clone)
    assert private.pids("dask_scheduler") == scheduler

    private.daskup("down", "--yes", env=KEY)
    eventually(lambda: not private.node_folders())
