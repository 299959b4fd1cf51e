"""`daskup pulumi`, and a stack in private state with two clusters of a program's own."""

import json
import socket
import sys

import pytest
import yaml

from daskup.cli.stack_file import StackFileCopy
from daskup.errors import DaskupError

STRANGERS_SALT = "encryptionsalt: v1:P/jWRqszGbQ=:v1:h3wDswUGMSpwmjA/:eswMgYTA17dVWWoDumEVCQ+2WqLluw==\n"
PROGRAM = """
import pulumi
from daskup.infra import DaskCluster, stack_config

pulumi.export("etl", DaskCluster("etl", stack_config()).outputs)
pulumi.export("training", DaskCluster("training", workers=0, verify=False, idle_timeout="2h").outputs)
pulumi.export("mine", {"token": pulumi.Output.secret("hunter3"), "region": "north"})
"""
SHOW_OUTPUTS = "import daskup; print(o := daskup.stack_outputs('dev'), o['etl'], o['etl']['connection'])"


@pytest.fixture
def newcomer(empty_project):
    return empty_project.without_backend().scaffold()


@pytest.fixture
def refusing_proxy():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield {"http_proxy": f"http://127.0.0.1:{unused.getsockname()[1]}", "no_proxy": None}


@pytest.mark.long
def test_a_secret_that_is_set_before_the_first_up_reaches_its_cluster(newcomer, refusing_proxy):
    newcomer.env |= refusing_proxy | {"PULUMI_DIY_BACKEND_GZIP": "true"}
    (newcomer.folder / "__main__.py").write_text(PROGRAM)
    settings = "  daskup:workers: 0\n  daskup:verify: false\n  daskup:idleTimeout: 30m\n"
    settings += "  daskup:env:\n    RELEASE: 1.10 # Not 1.1.\n"
    newcomer.write_stack_file(f"# Is it secure?\nconfig:\n{settings}{STRANGERS_SALT}")
    newcomer.daskup("pulumi", "--", "config", "set", "daskup:maxLifetime", "1h")
    assert newcomer.stack_file.read_text().endswith(STRANGERS_SALT)
    newcomer.daskup(
        "pulumi", "--", "config", "set", "--secret", "--path", "daskup:env.TOKEN", "--", "-hunter2"
    )
    written = newcomer.stack_file.read_text()
    assert ("# Is it secure?" in written, "hunter2" in written) == (True, False)

    newcomer.daskup("up", "--yes")
    assert newcomer.stack_file.read_text() == written
    plans = [folder.read_plan() for folder in newcomer.node_folders()]
    assert {
        (plan.env.get("TOKEN"), plan.limits.idle_seconds, plan.limits.lifetime_seconds) for plan in plans
    } == {
        ("-hunter2", 1800, 3600),
        (None, 7200, 3600),
    }
    assert {plan.env.get("RELEASE") for plan in plans} == {"1.10", None}

    assert "give one of: dev:etl, dev:training" in newcomer.daskup("stop", expect=2).stderr
    status = json.loads(newcomer.daskup("status", "--json", "--stack", "dev:training", expect=None).stdout)
    assert status["stack"] == "dev"
    shown = newcomer.execute(sys.executable, "-c", SHOW_OUTPUTS).stdout
    assert ("north" in shown, "PRIVATE KEY" in shown, "hunter" in shown) == (True, False, False)
    assert newcomer.daskup("pulumi", "--", "stack", "output", "absent", expect="failure").returncode == 255
    assert "no longer open" in newcomer.daskup("pulumi", "--", "stack", "rename", "new", expect=2).stderr
    assert "before the `--`" in newcomer.daskup("pulumi", "--", "destroy", "-ys", "prod", expect=2).stderr
    assert not list(newcomer.env["PULUMI_HOME"].glob("workspaces/*")), "a stack was selected"

    newcomer.daskup("pulumi", "--", "destroy", "--yes", "--skip-preview")
    assert not newcomer.node_folders()


def test_a_change_is_saved_without_the_salt_and_never_over_an_edit(tmp_path):
    (file := tmp_path / "Pulumi.dev.yaml").write_text("config:\r\n  a: 1", encoding="utf-16")
    (scratch := tmp_path / "scratch").mkdir()
    state, before = {"secrets_providers": {"state": {"salt": "ours"}}}, file.read_bytes()
    copy = StackFileCopy(file, state, scratch)
    assert yaml.safe_load(copy.path.read_text()) == {"config": {"a": 1}, "encryptionsalt": "ours"}
    copy.save_changes()
    assert file.read_bytes() == before

    copy.path.write_text("encryptionsalt: ours\nconfig:\n  a: 2\n")
    copy.save_changes()
    assert file.read_text() == "config:\n  a: 2\n"

    copy = StackFileCopy(file, state, scratch)
    copy.path.write_text("config:\n  a: 3\n")
    file.write_text("config:\n  a: mine\n")
    with pytest.raises(DaskupError, match="was edited while Pulumi ran"):
        copy.save_changes()
    assert file.read_text() == "config:\n  a: mine\n"
