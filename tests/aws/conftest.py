import shutil
from contextlib import closing

import pytest

from tests.testbeds import downloads
from tests.testbeds.aws import terraform
from tests.testbeds.aws.cloud import REGION, Cloud
from tests.testbeds.aws.machines import Machines
from tests.testbeds.docker import image, tools
from tests.testbeds.docker.engine import Engine
from tests.testbeds.faults.means import small_disk


@pytest.fixture(scope="package")
def running_cloud(tmp_path_factory):
    downloads.require_only_loopback()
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
    # It counts the first attempt too, and a connection to moto drops now and then.
    project.provider = {"aws:region": REGION, "aws:s3UsePathStyle": True, "aws:maxRetries": 3}
    project.defaults = {"target": "aws", "preflight": False, "verify": False}
    return project


@pytest.fixture(scope="package")
def machines_disk(running_cloud, tmp_path_factory):
    with small_disk(tmp_path_factory.mktemp("machines")) as folder:
        yield folder


@pytest.fixture(scope="package")
def engine(running_cloud, machines_disk, tmp_path_factory):
    """It sees only the mounts that were there when it started."""
    downloads.require(tools.READY)
    with closing(Engine(tmp_path_factory.mktemp("docker"))) as running:
        yield running


@pytest.fixture
def machines(stack, cloud, engine, machines_disk):
    cloud.allow_sessions()
    stack.defaults |= {"verify": True, "gpu": "none", "image": image.TAG, "aws": {"ami": cloud.stock_ami()}}
    with closing(Machines(cloud, engine, machines_disk / "instances")) as running:
        yield running
    shutil.rmtree(running.folder, ignore_errors=True)
