"""Pods that are placed, wait or fail, and what `up` says about it."""

import pytest

from tests.testbeds.commands import eventually
from tests.testbeds.kubernetes.view import View

GPU_TAINT = {"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}
TEAM_TAINT = {"key": "team", "value": "data", "effect": "NoSchedule"}


def placed(pods):
    return {name for name, pod in pods.items() if pod["spec"].get("nodeName")}


@pytest.mark.long
def test_gpu_pods_land_on_a_tainted_node_and_the_pending_go_first(stack, kube):
    kube.add_fake_node("other", gpus=8)
    kube.add_fake_node("gpus", gpus=2, labels={"pool": "gpu"}, taints=[GPU_TAINT, TEAM_TAINT])
    section = {"nodeSelector": {"pool": "gpu"}, "tolerations": [TEAM_TAINT]}
    settings = {"gpu": "required", "verify": False, "kubernetes": section}
    stack.configure(workers=2, **settings)
    stack.up()
    view = View(kube, stack)
    running = placed(view.settled_pods(2))
    assert [pod["spec"]["nodeName"] for pod in view.pods().values()] == ["gpus"] * 2

    stack.configure(workers=4, **settings)
    assert "The nodes offer 2 of the 4 GPUs needed" in stack.up().output
    assert placed(view.settled_pods(4)) == running
    stack.configure(workers=2, **settings)
    stack.up()
    assert set(view.pods()) == running


@pytest.mark.long
def test_no_free_gpu_and_an_untolerated_taint_are_told_at_the_deadline(stack, kube):
    kube.add_fake_node("theirs", gpus=8, taints=[TEAM_TAINT])
    stack.configure(gpu="required", workers=2, startTimeout="1s")
    said = stack.up(expect="failure").output
    assert "It was not ready in 1s (startTimeout)" in said
    assert "and 1 more: Unschedulable: 0/2 nodes are available" in said
    assert "Insufficient nvidia.com/gpu" in said
    assert "untolerated taint" in said
    assert "daskup:kubernetes.tolerations" in said
    assert "The cluster is stopped. No pod runs." in said
    assert View(kube, stack).pods() == {}
    assert "Insufficient nvidia.com/gpu" in stack.smoke(expect=1)["checks"]["scheduler"]["detail"]


@pytest.mark.long
def test_a_worker_with_no_place_is_told_when_the_head_gives_up(stack, kube):
    kube.kubectl(
        "patch", "node", "node1", "--subresource=status", '-p={"status":{"capacity":{"a.b/one":"1"}}}'
    )
    settings = {"kubernetes": {"resources": {"limits": {"a.b/one": 1}}}}
    stack.configure(workers=1, **settings)
    stack.up()
    view = View(kube, stack)

    # A cluster that was running is left running.
    stack.configure(workers=2, startTimeout="1s", **settings)
    said = stack.up(expect="failure").output
    assert "Insufficient a.b/one" in said
    assert "The cluster goes on running, while waiting for workers: 1 of 2 joined" in said

    stack.configure(workers=2, startTimeout="20s", env={"ROLL": "1"}, **settings)
    said = stack.up(expect="failure").output
    assert "Insufficient a.b/one" in said.rpartition("error:")[2] + said.partition("(startTimeout)")[2]
    assert {pod["status"]["phase"] for pod in view.pods().values()} <= {"Failed", "Succeeded"}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (
            {"image": "localhost/absent:1", "startTimeout": "1s"},
            ["ImagePull", "localhost/absent:1", "imagePullSecrets"],
        ),
        (
            {"packages": ["absent >= 1"], "env": {"PIP_NO_INDEX": "1"}},
            ["container dask ended with status 1", "| ERROR: No matching distribution found for absent>=1"],
        ),
        ({"workers": 2, "workerOptions": {"interface": "eth9"}}, ["eth9", "workers' process"]),
    ],
    ids=["pull", "crash", "dask"],
)
def test_a_pod_that_fails_is_explained_and_nothing_is_left(stack, kube, settings, words):
    stack.configure(**settings)
    said = stack.up(expect="failure").output
    assert [each for each in words if each not in said] == [], said
    assert "Traceback (most recent call last)" not in said.replace("| Traceback", "")
    view = View(kube, stack)
    assert (view.replicas(), view.pods()) == ([0, 0], {})
    if "image" in settings:  # No pod can read the volume, and none is needed.
        assert "Kept" not in stack.pulumi("destroy", "--yes", "--skip-preview").output
        assert kube.get("namespace", view.namespace) is None


@pytest.mark.long
def test_a_failed_start_that_nobody_waits_for_stops_itself(stack, kube):
    stack.configure(
        workers=2, packages=["absent"], env={"PIP_NO_INDEX": "1"}, startTimeout="1s", verify=False
    )
    stack.up()
    view = View(kube, stack)
    eventually(lambda: view.replicas() == [0, 0] and not view.pods(), 120)
    assert "had not begun after 1s (startTimeout)" in stack.smoke(expect=1)["checks"]["scheduler"]["detail"]


@pytest.mark.long
def test_a_pod_that_a_quota_refuses_is_explained(stack, kube):
    kube.kubectl("create", "namespace", "frugal")
    kube.kubectl("create", "quota", "none", "--hard=pods=0", "--namespace=frugal")
    stack.configure(kubernetes={"namespace": "frugal"}, startTimeout="1s")
    said = stack.up(expect="failure").output
    assert "exceeded quota: none" in said.partition("(startTimeout)")[2], said
    kube.kubectl("delete", "namespace", "frugal")


@pytest.mark.long
def test_a_missing_storage_class_is_refused_or_explained_and_can_be_corrected(stack, kube):
    section = {"resultsStorageClass": "absent"}
    stack.configure(kubernetes=section)
    said = stack.daskup("up", "--yes", expect=2).output
    assert "resultsStorageClass: absent does not exist" in said
    assert "daskup:kubernetes.resultsSize to none" in said

    stack.configure(kubernetes=section, preflight=False, startTimeout="1s")
    said = stack.up(expect="failure").output.partition("(startTimeout)")[2]
    assert 'has no volume yet. ProvisioningFailed: storageclass.storage.k8s.io "absent" not found' in said

    stack.configure(verify=False)
    stack.up()
    view = View(kube, stack)
    eventually(lambda: view.get("pvc", "results")["status"]["phase"] == "Bound")
