import os
from contextlib import closing

import pytest

from tests.testbeds import downloads
from tests.testbeds.docker.image import TAG
from tests.testbeds.google import provider
from tests.testbeds.google.cloud import PROJECT, Google
from tests.testbeds.google.storage import Storage
from tests.testbeds.kubernetes import tools
from tests.testbeds.kubernetes.cluster import NODE, Kubernetes
from tests.testbeds.team import images, volumes, wheels
from tests.testbeds.team import tools as team_tools

ZONE = "us-central1-a"


@pytest.fixture(scope="package")
def running_kubernetes(tmp_path_factory):
    downloads.require(tools.READY)
    downloads.require_only_loopback()
    with closing(Kubernetes(tmp_path_factory.mktemp("kubernetes"))) as cluster:
        yield cluster


@pytest.fixture
def kube(running_kubernetes, monkeypatch):
    """It provides volumes, and this process sees it too. What a test leaves running is removed."""
    cluster = running_kubernetes
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    for name, value in cluster.env.items():
        monkeypatch.setenv(name, value)
    with volumes.provision(cluster):
        yield cluster
    ours = "--selector=app.kubernetes.io/name=daskup"
    cluster.kubectl("delete", "deployments,daemonsets", "--all-namespaces", ours)
    cluster.kubectl("delete", "namespaces", ours, "--wait=false")
    for node in cluster.get("nodes"):
        if (name := node["metadata"]["name"]) != NODE:
            cluster.remove_fake_node(name)
    cluster.kubectl("label", "node", NODE, "daskup/pool-")
    cluster.set_gpus(0)


@pytest.fixture
def stack(kube, project):
    project.defaults = {"target": "kubernetes", "gpu": "none", "image": TAG}
    project.configure()
    return project


@pytest.fixture
def storage(kube):
    """Pods can reach it. A bucket exists once it has been given to `grant`."""
    with closing(Storage(kube.host_address)) as served:
        yield served


@pytest.fixture
def google(kube, storage, tmp_path_factory):
    """Its clusters turn out to be the test Kubernetes."""
    downloads.require(provider.READY)
    with closing(Google(tmp_path_factory.mktemp("google"))) as cloud:
        cloud.serve_cluster(kube.server, kube.authority, kube.token)
        cloud.services["https://storage.googleapis.com"] = storage.respond_to_owner
        yield cloud


@pytest.fixture
def gke_stack(google, kube, project):
    # A new GKE cluster is empty, but here an earlier test's namespace may still be ending.
    kube.kubectl("wait", "namespace/daskup", "--for=delete", "--timeout=180s")
    path = os.pathsep.join([str(google.auth_plugin_bin), google.env["PATH"]])
    project.env |= google.env | {"PATH": path, "KUBECONFIG": os.devnull}
    project.provider = {"gcp:project": PROJECT, "gcp:zone": ZONE}
    project.defaults = {"target": "gke", "preflight": False, "verify": False}
    project.configure()
    return project


@pytest.fixture
def team_stack(kube, stack):
    """The charts' images are there, and pods can install the notebook's packages."""
    downloads.require(team_tools.READY)
    images.load(kube)
    with wheels.serve(kube) as pip:
        stack.defaults |= {"workers": 0, "env": pip}
        yield stack
