import sys

import pytest

from tests.testbeds.ssh.hosts import Hosts


@pytest.fixture(scope="package")
def running_hosts(tmp_path_factory):
    with Hosts(tmp_path_factory.mktemp("hosts")) as running:
        yield running


@pytest.fixture
def hosts(running_hosts, monkeypatch):
    """This process reaches them as the laptop does."""
    monkeypatch.setenv("PATH", running_hosts.laptop_env["PATH"])
    yield running_hosts
    running_hosts.reset()


@pytest.fixture
def stack(hosts, project):
    project.defaults = {"target": "ssh", "gpu": "none", "ssh": section("gpu1", "alice@gpu2")}
    return project


def section(*names):
    return {"hosts": list(names), "setup": [f". {sys.prefix}/bin/activate"]}
