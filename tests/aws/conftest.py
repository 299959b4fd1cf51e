from contextlib import closing

import psutil
import pytest

from tests.testbeds import downloads
from tests.testbeds.aws import terraform
from tests.testbeds.aws.cloud import REGION, Cloud
from tests.testbeds.docker import tools
from tests.testbeds.docker.engine import Engine


@pytest.fixture(scope="package")
def running_cloud(tmp_path_factory):
    if [name for name, link in psutil.net_if_stats().items() if link.isup and name != "lo"]:
        downloads.unavailable("these tests need a network with only loopback")
    with closing(Cloud(tmp_path_factory.mktemp("cloud"))) as cloud:
        yield cloud


@pytest.fixture
def cloud(running_cloud, monkeypatch):
    """An empty account, which this process's own SDKs see too."""
    running_cloud.reset()
    for name, value in running_cloud.env.items():
        monkeypatch.delenv(name) if value is None else monkeypatch.setenv(name, value)
    return running_cloud


@pytest.fixture
def stack(cloud, project):
    """`configure` takes the AWS settings as `aws`, and adds what a run against moto needs."""
    downloads.require(terraform.READY)
    project.provider = {"aws:region": REGION, "aws:s3UsePathStyle": True, "aws:maxRetries": 1}
    project.defaults = {"target": "aws", "preflight": False, "verify": False}
    return project


@pytest.fixture(scope="package")
def engine(running_cloud, tmp_path_factory):
    downloads.require(tools.READY)
    with closing(Engine(tmp_path_factory.mktemp("docker"))) as running:
        yield running
