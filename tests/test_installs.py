"""daskup as users get it: a clone, a wheel, a git URL. Packages come from wheels downloaded beforehand."""

import json
import shutil
import sys

import pytest

from tests.testbeds import downloads
from tests.testbeds.commands import ROOT, execute

GIT = ("git", "-c", "user.name=daskup", "-c", "user.email=daskup@localhost", "-c", "commit.gpgsign=false")


def commit_all(folder):
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Snapshot"]):
        execute(*GIT, *arguments, cwd=folder)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed."""
    downloads.require(downloads.WHEELS)
    folder = tmp_path_factory.mktemp("repository")
    for name in execute("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT).stdout.split("\0")[:-1]:
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    commit_all(folder)
    return folder


@pytest.fixture
def user(empty_project):
    empty_project.env |= downloads.OFFLINE_PIP | {"PYTHONPATH": None}
    yield empty_project
    empty_project.close()
    shutil.rmtree(empty_project.folder.parent)  # Each environment takes half a gigabyte.


def install(user, requirement):
    tools = user.folder.parent / "tools"
    execute(sys.executable, "-m", "venv", tools)
    user.execute(tools / "bin/pip", "install", "--no-compile", requirement)
    return tools / "bin"


def prove_with_plain_pulumi(user, daskup):
    user.with_stack().up()
    assert json.loads(user.execute(daskup, "smoke", "--json").stdout)["ok"]
    assert user.execute(daskup, "run", ROOT / "examples/groupby.py").stdout.startswith("pandas")
    user.pulumi("destroy", "--yes")
    assert not user.node_folders()


def test_the_demo_on_a_fresh_clone(repository, user):
    execute("git", "clone", repository, user.folder)
    # With no nvidia-smi to see, it asks for no RAPIDS, which is not among the wheels.
    (user.state / "nvidia-smi").symlink_to(shutil.which("false"))
    said = user.without_backend().execute("sh", "-c", 'PATH="$0:$PATH" scripts/demo', user.state).stdout
    assert said.endswith(
        "Smoke passed on a CPU cluster, with pandas; no GPU was tested: 11 passed, 7 skipped.\n"
    )
    assert not user.node_folders()
    assert user.execute("git", "status", "--porcelain").stdout == ""


@pytest.mark.long
def test_a_fresh_clone_needs_nothing_but_pulumi_up(repository, user):
    execute("git", "clone", repository, user.folder)
    prove_with_plain_pulumi(user, user.folder / ".venv/bin/daskup")


@pytest.mark.long
def test_from_a_wheel_and_then_from_a_clone_of_the_new_project(repository, user, tmp_path):
    execute(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", tmp_path, cwd=repository)
    user.execute(
        sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, *tmp_path.glob("*.tar.gz")
    )
    (wheel,) = tmp_path.glob("*.whl")
    tools = install(user, wheel)
    user.execute(tools / "python", "-c", "import infra", expect=1)
    original = tmp_path / "original"
    user.execute(tools / "daskup", "init", original)
    commit_all(original)

    wheel.unlink()
    shutil.rmtree(tools.parent)
    execute("git", "clone", original, user.folder)
    prove_with_plain_pulumi(user, user.folder / ".venv/bin/daskup")


@pytest.mark.long
def test_from_a_git_url_into_an_environment_without_pip(repository, user):
    tools = install(user, f"git+file://{repository}")
    user.execute(tools / "pip", "uninstall", "--yes", "pip")  # As pipx and uv leave it.
    user.execute(tools / "daskup", "init", ".")
    prove_with_plain_pulumi(user, tools / "daskup")
