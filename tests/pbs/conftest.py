import os

import pytest

from tests.testbeds.login.projects import LoginProject
from tests.testbeds.pbs.cluster import TREE_VARIABLE, Pbs


@pytest.fixture(scope="package")
def running_pbs(tmp_path_factory):
    if not os.environ.get(TREE_VARIABLE):
        pytest.skip("needs an OpenPBS: run scripts/test-pbs FOLDER")
    with Pbs(tmp_path_factory.mktemp("pbs")) as cluster:
        yield cluster


@pytest.fixture
def pbs(running_pbs):
    yield running_pbs
    running_pbs.reset()


@pytest.fixture
def on_login(pbs):
    project = LoginProject(pbs).scaffold().with_stack()
    project.defaults = {"target": "pbs", "gpu": "none"}
    return project


@pytest.fixture
def on_laptop(pbs, project, monkeypatch):
    """This process reaches the cluster as the laptop does."""
    monkeypatch.setenv("PATH", pbs.laptop_env["PATH"])
    project.defaults = {"target": "pbs", "gpu": "none"}
    return project
