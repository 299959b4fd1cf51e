"""What an earlier release stored on Kubernetes and GKE."""

import base64

from tests.testbeds.faults.cut_short import unlock_would_find_every_resource
from tests.testbeds.releases import StoredStack, each_release

# The stored cluster does not run here, and its zips were left out. A changed Deployment would restart it.
HARMLESS = dict.fromkeys(["cluster-boot", "cluster-fleet", "cluster-ready"], "update")


def bring_about(stored, kube):
    """The objects that the state names, with no pods."""
    manifests = [each["__inputs"] for each in stored.outputs_of("kubernetes:") if "kind" in each]
    for each in manifests:
        if each["kind"] == "Deployment":
            each["spec"]["replicas"] = 0
    kube.apply(*manifests)


@each_release
def test_on_kubernetes(stack, kube, release):
    stored = StoredStack(stack, release, "kubernetes", kubeconfig=kube.kubeconfig)
    bring_about(stored.open(workers=2, env={"A": "b"}), kube)
    assert stack.preview() == HARMLESS
    stack.pulumi("stack", "rename", "renamed")
    assert stack.preview() == HARMLESS
    stack.pulumi("destroy", "--yes", "--skip-preview")


@each_release
def test_on_gke(gke_stack, kube, release):
    authority = base64.b64encode(kube.authority.encode()).decode()
    bring_about(StoredStack(gke_stack, release, "gke", authority=authority).open(env={"A": "b"}), kube)
    assert gke_stack.preview().items() <= HARMLESS.items()


@each_release
def test_with_gateway_and_the_hub(team_stack, kube, release):
    stored = StoredStack(team_stack, release, "team", kubeconfig=kube.kubeconfig)
    hub = {"enabled": True, "users": ["ada"], "deleteHomes": True}
    stored.open(env={"A": "b"}, verify=False, gateway={"enabled": True}, jupyterhub=hub)
    bring_about(stored, kube)
    assert unlock_would_find_every_resource(team_stack) == set()
    assert set(team_stack.preview().values()) == {"update"}

    # Its Kubernetes has been deleted.
    with kube.unreachable():
        down = ("down", "--yes", "--refresh")
        assert "PULUMI_K8S_DELETE_UNREACHABLE" in team_stack.daskup(*down, expect=1).output
        team_stack.daskup(*down, env={"PULUMI_K8S_DELETE_UNREACHABLE": "true"})
