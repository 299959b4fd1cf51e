import sys
from contextlib import closing

import pytest

from tests.testbeds.commands import execute
from tests.testbeds.downloads import require
from tests.testbeds.google.cloud import PROJECT, Google
from tests.testbeds.google.provider import READY
from tests.testbeds.google.storage import Storage

PROGRAM = """
import os
import pulumi_gcp as gcp
driver = {"gpu_driver_version": os.environ["DRIVER"]}
gpu = {"type": "nvidia-l4", "count": 1, "gpu_driver_installation_config": driver}
gcp.container.NodePool("gpu", name="gpu", cluster="dask", node_config={"guest_accelerators": [gpu]})
"""
CLIENT = """
import gcsfs
gcsfs.GCSFileSystem(token="google_default").pipe("data/greeting", b"hello")
"""


def test_the_real_provider_fails_a_preview_with_a_planted_mistake(project, tmp_path):
    require(READY)
    (project.folder / "__main__.py").write_text(PROGRAM)
    project.provider = {"gcp:project": PROJECT, "gcp:zone": "us-central1-a"}
    project.configure()
    with closing(Google(tmp_path / "google")) as google:
        project.pulumi("preview", env=google.env | {"DRIVER": "LATEST"})
        failed = project.pulumi("preview", env=google.env | {"DRIVER": "NEWEST"}, expect="failure")
    assert "gpu_driver_version to be one of" in failed.output


@pytest.mark.parametrize(("role", "stored"), [("objectViewer", {}), ("objectUser", {"greeting": b"hello"})])
def test_storage_takes_a_write_only_with_the_right_role(role, stored):
    with closing(Storage()) as storage:
        storage.grant("data", [f"roles/storage.{role}"])
        done = execute(sys.executable, "-c", CLIENT, env=storage.env, expect=0 if stored else "failure")
        assert storage.objects("data") == stored
    assert stored or "does not have storage.objects.create access" in done.output
