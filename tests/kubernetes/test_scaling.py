import json
import sys
import uuid
from contextlib import contextmanager

import pytest

from daskup.backends.kubernetes.layout import COMPONENT_LABEL
from tests.contract import scaling
from tests.testbeds.commands import eventually
from tests.testbeds.google.autoscaler import failed, triggered
from tests.testbeds.google.project import COMPUTE, answer_as_a_sound_project, quotas
from tests.testbeds.kubernetes.cluster import NODE
from tests.testbeds.kubernetes.view import View

HOLDS_ONE = """
import collections, daskup, sys

client = daskup.connect()
names = client.run(lambda dask_worker: dask_worker.name)
(worker,) = (address for address, name in names.items() if sys.argv[1].rpartition("-")[2] in name)
actor = client.submit(collections.Counter, "a", actor=True, workers=[worker]).result()
print("held", flush=True)
input()
print(actor.total().result())
"""
# Only its name and scope are GKE's.
COMPUTE_CLASS = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "computeclasses.cloud.google.com"},
    "spec": {
        "group": "cloud.google.com",
        "scope": "Cluster",
        "names": {"kind": "ComputeClass", "plural": "computeclasses"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
                },
            }
        ],
    },
}


@pytest.mark.long
@pytest.mark.timeout(1500)
def test_the_cluster_follows_its_work(stack, kube):
    @contextmanager
    def refusing(_rig):
        View(kube, stack).settled_pods(1)
        kube.kubectl("cordon", NODE)
        try:
            yield
        finally:
            kube.kubectl("uncordon", NODE)

    scaling.check(stack, refusing, "unschedulable")


@pytest.mark.long
@pytest.mark.timeout(900)
def test_the_pod_that_ends_is_the_one_that_retired(stack, kube):
    """Left to itself, Kubernetes would end the newest."""
    stack.configure(workers=2, maxWorkers=3)
    stack.up()
    view = View(kube, stack)
    first = view.settled_pods(2)
    stack.daskup("scale", "3")
    (newest,) = view.settled_pods(3).keys() - first.keys()
    with stack.start(sys.executable, "-c", HOLDS_ONE, newest) as notebook:
        assert notebook.stdout.readline() == "held\n", notebook.stderr.read()
        assert stack.daskup("scale", "2").stdout == "The cluster has 2 workers.\n"
        assert newest in view.settled_pods(2)
        assert notebook.communicate("\n", timeout=60)[0] == "1\n"


@pytest.mark.long
@pytest.mark.timeout(900)
def test_gke_gets_its_choices_in_order_and_a_pod_takes_a_later_one(gke_stack, google, kube, tmp_path):
    (tmp_path / "class.json").write_text(json.dumps(COMPUTE_CLASS))
    kube.kubectl("apply", "--filename", tmp_path / "class.json")
    answer_as_a_sound_project(google)
    zones = [f"{COMPUTE}/zones/us-central1-{letter}" for letter in "abc"]
    google.answer(
        f"{COMPUTE}/regions/us-central1", quotas(NVIDIA_T4_GPUS=8, NVIDIA_L4_GPUS=0) | {"zones": zones}
    )
    for path in ("", "/acceleratorTypes/nvidia-l4", "/machineTypes/g2-standard-8"):
        for zone in zones[:2]:
            google.answer(zone + path, {"kind": "compute#thing"})
    gke_stack.configure(
        workers=2, maxWorkers=3, preflight=True, gke={"gpuType": ["l4", "t4"], "spot": "prefer"}
    )
    said = gke_stack.up().output
    assert (
        "Choice 5 for the workers: up to 2 x spot g2-standard-8 with 1 L4 in us-central1-b, at $0.87" in said
    )
    assert "With one of the GPU types, the nodes can have 3 GPUs" in said
    assert "with maxWorkers" in said

    made, view = google.existing(), View(kube, gke_stack)
    (order,) = (each for each in kube.get("computeclasses") if each["metadata"]["name"].endswith("workers"))
    pools = [made[f"cluster-pool-{each['nodepools'][0]}"] for each in order["spec"]["priorities"]]
    assert [(each["nodeConfig"]["machineType"], bool(each["nodeConfig"].get("spot"))) for each in pools] == [
        ("g2-standard-8", True),
        ("n1-highmem-4", True),
        ("g2-standard-8", False),
        ("n1-highmem-4", False),
        ("g2-standard-8", True),
        ("g2-standard-8", False),
    ]
    assert pools[-1]["nodeLocations"] == ["us-central1-b"]
    config = pools[3]["nodeConfig"]
    taints = [each | {"effect": "NoSchedule"} for each in config["taints"]]
    kube.add_fake_node("on-demand-t4", 2, config["labels"], taints, "3920m", "22Gi")
    eventually(
        lambda: "on-demand-t4" in [pod["spec"].get("nodeName") for pod in view.settled_pods(2).values()]
    )
    assert gke_stack.preview() == {}


@pytest.mark.long
@pytest.mark.timeout(900)
def test_a_start_on_gke_says_what_is_tried_and_fails_with_all_of_it(gke_stack, kube, tmp_path):
    (tmp_path / "class.json").write_text(json.dumps(COMPUTE_CLASS))
    kube.kubectl("apply", "--filename", tmp_path / "class.json")
    gke_stack.configure(workers=1, verify=True, startTimeout="40s", gke={"gpuType": ["l4", "t4"]})

    def heads():
        return kube.pods("daskup", f"{COMPONENT_LABEL}=head")

    def autoscaler_says(*events):
        pod = {"kind": "Pod"} | {key: heads()[0]["metadata"][key] for key in ("name", "namespace", "uid")}
        for event in events:
            metadata = {"name": f"{pod['name']}.{uuid.uuid4().hex}", "namespace": "daskup"}
            kube.apply(
                {"apiVersion": "v1", "kind": "Event", "metadata": metadata, "involvedObject": pod} | event
            )

    l4 = "g2-standard-8 with 1 L4 ($0.87 an hour on demand) in us-central1-a"
    with gke_stack.start("pulumi", "up", "--yes", "--skip-preview", "--non-interactive") as up:
        next(line for line in up.stdout if "waiting for a node; " in line)
        autoscaler_says(triggered("workers", 1))
        assert next(line for line in up.stdout if "is trying" in line).strip().endswith(f"is trying {l4}.")
        autoscaler_says(failed("GCE out of resources", 2), triggered("workers-2", 2))
        assert " T4 ($" in next(line for line in up.stdout if "is trying n1-highmem-4" in line)
        autoscaler_says(failed("GCE quota exceeded", 3))
        said = up.stdout.read()
        assert up.wait()
    assert "(startTimeout)" in said
    first, second, *_ = (line for line in said.splitlines() if "| Tried " in line)
    assert (l4 in first, "out of resources" in first) == (True, True), said
    assert (" T4 ($" in second, "quota exceeded" in second) == (True, True), said
