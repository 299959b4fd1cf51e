import pytest

from tests.contract import self_check
from tests.testbeds import downloads
from tests.testbeds.docker import image
from tests.testbeds.docker.tools import IMAGE_ARCHIVE
from tests.testbeds.google import inventory
from tests.testbeds.kubernetes.cluster import NODE


@pytest.mark.long
@pytest.mark.timeout(1800)
def test_a_whole_life(stack, kube):
    report, _ = self_check.passes(stack)
    kinds = {"namespaces", "deployments", "pods", "secrets", "persistentvolumeclaims", "persistentvolumes"}
    assert kinds <= report["made"].keys()
    assert not [each for each in kube.get("namespaces") if "self-check" in each["metadata"]["name"]]


@pytest.mark.long
@pytest.mark.timeout(1800)
def test_a_whole_life_on_gke(gke_stack, google, storage, kube, tmp_path):
    # The agent does not get the stack's `env`, and here only variables lead to Google's stand-ins.
    tag = "localhost/dask:google"
    kube.import_images(image.extend(IMAGE_ARCHIVE, tmp_path / "image.tar", tag, storage.env))
    kube.kubectl("label", "node", NODE, "daskup/pool=workers")
    inventory.follow(google, storage)
    with downloads.serve_wheels(kube.host_address) as pip:
        gke_stack.configure(gpu="none", image=tag, env=pip)
        report, _ = self_check.passes(gke_stack)
    kinds = {"GKE clusters", "networks", "subnetworks", "routers", "service accounts", "buckets", "results"}
    assert kinds == report["made"].keys()
    assert google.existing("Cluster") == {}
