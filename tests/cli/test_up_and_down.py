import os
import pty
import re
import select
import shutil
import sys
from contextlib import suppress

import pytest

from tests.testbeds.commands import DASKUP, environment

COUNT_WORKERS = "import daskup; print(len(daskup.connect('dev').nthreads()))"


@pytest.fixture
def newcomer(empty_project):
    """Has never used Pulumi."""
    empty_project.without_backend().scaffold().configure(workers=1)
    return empty_project


def files_of(project):
    return {path.name: path.read_bytes() for path in project.folder.iterdir() if path.is_file()}


def test_private_state_is_found_unaided_and_reached_by_pulumi(newcomer, tmp_path):
    before = files_of(newcomer)
    said = newcomer.daskup("up", "--yes").stderr
    assert f"private to you, in {newcomer.home / 'state'}" in said
    assert (newcomer.home / "passphrases/analytics/dev").stat().st_mode & 0o077 == 0
    for folder in (newcomer.folder, tmp_path):
        assert newcomer.execute(sys.executable, "-c", COUNT_WORKERS, cwd=folder).stdout == "1\n"

    (advice,) = re.findall(r"(?m)^  daskup (pulumi .*)", said)
    assert "tls://" in newcomer.daskup(*advice.split()).stdout

    # A later login, with another passphrase, must not hide the running stack.
    newcomer.pulumi("login", f"file://{newcomer.state}")
    newcomer.daskup("down", "--yes", env={"PULUMI_CONFIG_PASSPHRASE": "another"})
    assert not newcomer.node_folders()
    assert files_of(newcomer) == before
    # Once it is destroyed, the login counts.
    assert "this Pulumi backend has no stack" in newcomer.daskup("down", "--yes").stderr


def test_a_namesake_project_and_a_strangers_salt_do_no_harm(newcomer, tmp_path):
    newcomer.configure(workers=0)
    with newcomer.stack_file.open("a") as file:
        file.write("encryptionsalt: v1:P/jWRqszGbQ=:v1:h3wDswUGMSpwmjA/:eswMgYTA17dVWWoDumEVCQ+2WqLluw==\n")
    newcomer.daskup("up", "--yes")
    namesake = shutil.copytree(newcomer.folder, tmp_path / "namesake", symlinks=True)
    assert (
        f"is deployed from {newcomer.folder}"
        in newcomer.daskup("down", "--yes", cwd=namesake, expect=2).stderr
    )

    shutil.rmtree(newcomer.folder)  # As when the project is moved.
    newcomer.daskup("down", "--yes", cwd=namesake)
    assert not newcomer.node_folders()
    (namesake / "smoke.xml").write_text("an earlier pass")
    assert "has no cluster" in newcomer.daskup("smoke", "--junit", "smoke.xml", cwd=namesake, expect=1).stderr
    assert (namesake / "smoke.xml").read_text() == ""


@pytest.mark.parametrize("how", ["login", "variable", "project"])
def test_the_users_backend_and_passphrase_are_used(newcomer, how):
    newcomer.configure(workers=0)
    newcomer.env["PULUMI_CONFIG_PASSPHRASE"] = "mine"
    if how == "login":
        newcomer.pulumi("login", f"file://{newcomer.state}")
    elif how == "variable":
        newcomer.env["PULUMI_BACKEND_URL"] = f"file://{newcomer.state}"
    else:
        with (newcomer.folder / "Pulumi.yaml").open("a") as file:
            file.write("backend:\n  url: file://../state\n")
    assert "private" not in newcomer.daskup("up", "--yes").stderr
    assert (newcomer.state / ".pulumi/stacks/analytics/dev.json").exists()
    assert not (newcomer.home / "state").exists()
    assert "passphrase" in newcomer.daskup("smoke", env={"PULUMI_CONFIG_PASSPHRASE": "no"}, expect=2).stderr
    newcomer.pulumi("up", "--yes", "--stack", "dev", "--expect-no-changes")
    newcomer.daskup("down", "--yes")
    assert not newcomer.node_folders()


def test_on_a_terminal_up_asks_first(newcomer):
    pid, terminal = pty.fork()
    if pid == 0:
        os.chdir(newcomer.folder)
        os.execve(sys.executable, [*DASKUP, "up"], environment(newcomer.env | {"CI": None, "TERM": "xterm"}))
    shown = b""
    while b"Do you want to perform this update?" not in shown:
        assert select.select([terminal], [], [], 120)[0], shown
        shown += os.read(terminal, 4096)
    os.write(terminal, b"\r")  # The default is no.
    with suppress(OSError), os.fdopen(terminal, "rb") as rest:  # Linux ends a terminal with an error.
        rest.read()
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 1
    assert not newcomer.node_folders()


def test_usage_mistakes(newcomer, tmp_path):
    assert "Add --yes" in newcomer.daskup("up", expect=2).stderr
    assert "daskup init" in newcomer.daskup("up", "--yes", cwd=tmp_path, expect=2).stderr
    for command in ("up", "down"):
        assert "name one of: dev" in newcomer.daskup(command, "--yes", "--stack", "dve", expect=2).stderr
    assert "daskup up --stack dev" in newcomer.daskup("smoke", expect=2).stderr
    assert "not both" in newcomer.daskup("smoke", "--stack", "dev", "--outputs", "x", expect=2).stderr
    assert "not a stack's name" in newcomer.daskup("smoke", "--stack", "../out.json", expect=2).stderr
    assert "Nothing to destroy" in newcomer.daskup("down", "--yes").stderr
    (newcomer.folder / "Pulumi.prod.yaml").touch()
    assert "several stacks: dev, prod" in newcomer.daskup("down", "--yes", expect=2).stderr
    assert not newcomer.home.exists()
