import sys

import pytest

from tests.testbeds.login.projects import LoginProject
from tests.testbeds.slurm.cluster import Slurm

ACTIVATE = f". {sys.prefix}/bin/activate"


@pytest.fixture(scope="package")
def running_slurm(tmp_path_factory):
    with Slurm(tmp_path_factory.mktemp("slurm"), MessageTimeout=3, MaxNodeCount=5) as cluster:
        yield cluster


@pytest.fixture
def slurm(running_slurm):
    yield running_slurm
    running_slurm.reset()


@pytest.fixture
def on_login(slurm):
    """A stack of the ordinary user's, on the login node."""
    project = LoginProject(slurm).scaffold().with_stack()
    project.defaults = {"target": "slurm", "gpu": "none"}
    project.configure()
    return project


@pytest.fixture
def on_laptop(slurm, project):
    """A stack on a machine with no Slurm. `configure` needs `slurm=over_ssh(...)`."""
    project.env |= slurm.laptop_env
    project.defaults = {"target": "slurm", "gpu": "none"}
    return project


def over_ssh(host="cluster", **section):
    return {"host": host, "setup": [ACTIVATE], **section}
