"""The real engine and terraform-provider-google, which plans. The "GKE cluster" is the test Kubernetes."""

import json
import os
from dataclasses import asdict

import pytest

from daskup.backends.gke.bucket import BucketStore
from daskup.backends.registry import backend_of
from daskup.infra.providers import KeptBucketProvider as KeptBucket
from daskup.node.state import NodeState, RunningJob
from daskup.record import Connection
from tests.testbeds import downloads, policy
from tests.testbeds.commands import eventually
from tests.testbeds.docker.image import TAG
from tests.testbeds.faults import cut_short
from tests.testbeds.google.cloud import PROJECT
from tests.testbeds.google.project import answer_as_a_sound_project
from tests.testbeds.google.storage import ROLES
from tests.testbeds.kubernetes.cluster import NODE
from tests.testbeds.kubernetes.view import View

WRITES = 'open("out.txt", "w").write("kept")\n'


def add_nodes_of(pool, kube, name, allocatable):
    """As the autoscaler would."""
    config = pool["nodeConfig"]
    taints = [{"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}]
    kube.add_fake_node(
        name, int(config["guestAccelerators"][0]["count"]), config["labels"], taints, *allocatable
    )


def accelerator_of(pool):
    (gpu,) = pool["nodeConfig"]["guestAccelerators"]
    driver = gpu["gpuDriverInstallationConfig"]["gpuDriverVersion"]
    return pool["nodeConfig"]["machineType"], gpu["type"], gpu["count"], driver


def nodes_of(view, count):
    return sorted(pod["spec"].get("nodeName", "") for pod in view.settled_pods(count).values())


@pytest.mark.timeout(900)
def test_the_default_stack_from_preview_to_destroy(gke_stack, google, kube):
    stack = gke_stack
    changes = stack.preview()
    assert {"cluster-gke", "cluster-pool-workers", "cluster-driver", "cluster-head", "cluster-policy"} <= set(
        changes
    )
    assert google.journal() == []

    google.delay_activation(2)
    said = stack.up().output
    assert "ends its support for the T4 on 2027-08-01" in said
    assert "The workers' nodes cost about $0.95 an hour, or $11.40 by maxLifetime." in said
    view, made = View(kube, stack), google.existing()
    cluster, pool = made["cluster-gke"], made["cluster-pool-workers"]
    assert cluster["deletionProtection"] is False
    assert (cluster["location"], cluster["datapathProvider"]) == ("us-central1-a", "ADVANCED_DATAPATH")
    assert cluster["privateClusterConfig"] == {"enablePrivateNodes": True}
    assert cluster["masterAuthorizedNetworksConfig"] == {"cidrBlocks": [{"cidrBlock": "0.0.0.0/0"}]}
    assert cluster["maintenancePolicy"]["recurringWindow"]["recurrence"] == "FREQ=WEEKLY;BYDAY=SA"
    assert accelerator_of(pool) == ("n1-highmem-4", "nvidia-tesla-t4", 2, "INSTALLATION_DISABLED")
    assert (pool["autoscaling"]["totalMinNodeCount"], pool["autoscaling"]["totalMaxNodeCount"]) == (0, 1)
    assert pool["nodeConfig"]["gcfsConfig"] == {"enabled": True}

    email, bucket = view.outputs["serviceAccountEmail"], view.outputs["bucket"]
    kinds = {each["type"].rpartition(":")[2] for each in google.journal()}
    assert not [kind for kind in kinds if kind == "Key" or kind.endswith(("Binding", "Policy"))]
    of_the_pods = {
        name: each for name, each in made.items() if each.get("member") == f"serviceAccount:{email}"
    }
    assert [each.get("bucket") for each in of_the_pods.values()] == [bucket] * 2
    assert made["cluster-data-pods"]["member"] == f"serviceAccount:{PROJECT}.svc.id.goog[daskup/{view.name}]"
    assert view.get("serviceaccount")["metadata"]["annotations"]["iam.gke.io/gcp-service-account"] == email
    assert pool["nodeConfig"]["serviceAccount"] not in (email, None)
    assert kube.token not in json.dumps(view.outputs)
    assert json.loads(stack.pulumi("stack", "output", "--json").stdout)["kubeconfig"] == "[secret]"
    (stack.folder / "kubeconfig").write_text(view.outputs["kubeconfig"])
    assert view.name in stack.execute("kubectl", "--kubeconfig=kubeconfig", "get", "deployments").stdout

    # What GKE leaves of an n1-highmem-4, less about what its own pods request.
    kube.add_fake_node("notebooks", labels={"daskup/pool": "notebooks"})
    add_nodes_of(pool, kube, "t4", allocatable=("3000m", "21400Mi"))
    kube.kubectl("wait", "pods", "--all", "-n", view.namespace, "--for=condition=PodScheduled")
    assert nodes_of(view, 2) == ["t4", "t4"]
    (installer,) = kube.get("pods", namespace="kube-system", labels=view.selector)
    assert installer["spec"]["nodeName"] == "t4"
    assert installer["spec"]["initContainers"][0]["command"][-1] == "latest"
    assert round(backend_of(Connection.from_output(view.outputs["connection"], "")).billing.hourly, 2) == 0.95

    harmless_again = {"BucketIAMMember", "IAMMember", "Service"}
    assert cut_short.unlock_would_find_every_resource(stack) == harmless_again
    assert stack.preview() == {}
    stack.pulumi("preview", "--policy-pack", policy.copy_pack(stack.home.parent))
    stack.configure(workers=7)
    assert stack.preview() == {
        "cluster-pool-workers": "update",
        "cluster-quota": "update",
        "cluster-job-guard": "update",
        "cluster-results": "update",
        "cluster-fleet": "update",
    }

    # No pod runs here, so this stands for the head's report.
    state = json.dumps(asdict(NodeState(1, 1, "", True, jobs=[RunningJob("j1", "etl.py", False)])))
    view.kubectl("annotate", f"deployment/{view.name}-head", f"daskup/state={state}")
    journal = google.journal()
    for zone, gke, cause in (("a", {"diskSize": "200GiB"}, "its node pools"), ("b", {}, "its new place")):
        stack.provider["gcp:zone"] = f"us-central1-{zone}"
        stack.configure(gke=gke)
        said = stack.up(expect="failure").output
        assert f"in {cause}. That would end job j1 (etl.py)" in said
        assert google.journal() == journal

    kube.remove_fake_node("t4")
    kube.remove_fake_node("notebooks")
    before = len(google.journal())
    said = stack.pulumi("destroy", "--yes", "--skip-preview").output
    assert f"Kept gs://{bucket}" in said
    assert list(google.existing()) == ["cluster-bucket"]
    assert kube.get("namespace", view.namespace) is None
    order = [each["name"].removeprefix("cluster-") for each in google.journal()[before:]]
    steps = ("pool-workers", "pool-system", "gke", "nat", "subnet", "vpc")
    assert [name for name in order if name in steps] == list(steps)
    assert said.index("cluster-namespace deleted") < said.index("cluster-pool-workers deleting")


@pytest.mark.long
@pytest.mark.timeout(900)
def test_l4_on_spot_with_the_managed_driver_and_a_bucket_of_the_users(gke_stack, google, kube):
    stack = gke_stack
    image = "europe-docker.pkg.dev/images/team/rapids:26.10-cuda13-py3.13"
    gke = {"gpuType": "L4", "spot": True, "driver": "managed", "bucket": "gs://lake"}
    stack.configure(workers=3, image=image, gke=gke | {"authorizedNetworks": ["203.0.113.0/24"]})
    assert "2027-08-01" not in stack.up().output
    view, made = View(kube, stack), google.existing()
    workers, head = made["cluster-pool-workers"], made["cluster-pool-head"]
    assert accelerator_of(workers) == accelerator_of(head) == ("g2-standard-8", "nvidia-l4", 1, "LATEST")
    assert (workers["nodeConfig"]["spot"], head["nodeConfig"]["spot"]) == (True, False)
    assert [each["autoscaling"]["totalMaxNodeCount"] for each in (workers, head)] == [2, 1]
    assert (google.existing("Bucket"), view.outputs["bucket"]) == ({}, "lake")
    assert made["cluster-nodes-registry-europe-images-team"]["repository"] == "team"
    assert kube.get("daemonsets", namespace="kube-system") == []

    for name, pool in (("spot-1", workers), ("spot-2", workers), ("steady", head)):
        add_nodes_of(pool, kube, name, allocatable=("7000m", "27000Mi"))
    kube.kubectl("wait", "pods", "--all", "-n", view.namespace, "--for=condition=PodScheduled")
    assert nodes_of(view, 3) == ["spot-1", "spot-2", "steady"]
    assert [pod["spec"]["nodeName"] for pod in view.pods("head").values()] == ["steady"]
    assert stack.preview() == {}


@pytest.mark.long
@pytest.mark.timeout(900)
def test_a_shared_vpc_with_more_buckets_and_a_secret_of_the_users(gke_stack, google, kube):
    stack = gke_stack
    subnet = "projects/host-project/regions/us-central1/subnetworks/data"
    gke = {"network": "shared", "subnetwork": subnet, "podRange": "pods-b"}
    gke["buckets"] = ["gs://raw", {"name": "marts", "writable": True}]
    stack.configure(gke=gke | {"authorizedNetworks": ["203.0.113.0/24"]})
    stack.up()
    assert "for this start, at $0.95 an hour" in stack.daskup("status").stdout
    view, made = View(kube, stack), google.existing()
    assert not [each for each in google.journal() if each["type"].startswith("gcp:compute/")]
    assert [made["cluster-gke"][key] for key in ("network", "subnetwork", "ipAllocationPolicy")] == [
        "projects/host-project/global/networks/shared",
        subnet,
        {"clusterSecondaryRangeName": "pods-b"},
    ]
    assert "NAT" not in view.outputs["connection"]["locator"]["standingCosts"]
    assert cut_short.unlock_would_find_every_resource(stack) == {"BucketIAMMember", "IAMMember", "Service"}

    def may(bucket):
        grants = [each for each in google.existing("BucketIAMMember").values() if each["bucket"] == bucket]
        assert {each["member"] for each in grants} == {
            f"serviceAccount:{view.outputs['serviceAccountEmail']}"
        }
        return set().union(*(ROLES[each["role"].removeprefix("roles/storage.")] for each in grants))

    assert may("raw") == {"buckets.get", "objects.get", "objects.list"}
    assert may("marts") > may("raw") | {"objects.create", "objects.delete"}
    # Deleting a grant under one name would take away the same grant under another.
    stack.configure(gke=gke | {"bucket": "marts", "buckets": []})
    changes = stack.preview()
    assert not [name for name in changes if "-marts-" in name]
    # The real provider would plan nothing for authorized networks that were only left out.
    assert changes["cluster-gke"] == "update"

    stack.configure(gke=gke | {"subnetwork": f"{subnet}-2"})
    assert f"daskup:gke.subnetwork: cannot change, as the stack was made with {subnet}" in (
        stack.up(expect="failure").output
    )
    assert google.existing() == made

    answer_as_a_sound_project(google)
    stack.defaults["preflight"] = True
    stack.configure(kubernetes={"envFrom": [{"secret": "database"}]})
    said = stack.daskup("up", "--yes", expect=2).output
    assert "daskup:gke.network: cannot change, as the stack was made with projects/host-project/" in said
    assert "daskup:kubernetes.envFrom: the Secret database does not exist in the namespace daskup" in said
    stack.pulumi("destroy", "--yes", "--skip-preview")


@pytest.mark.parametrize(
    ("gke", "has_installer"),
    [
        ({"driver": "managed", "driverVersion": "default", "gpusPerNode": 4}, False),
        ({"machineType": "g2-standard-24", "imageStreaming": False, "buckets": ["raw"]}, True),
        ({"gpuType": "A100-80GB", "gpusPerNode": 2, "network": "ours", "subnetwork": "data"}, True),
        ({"gpuType": "H100", "deleteBucket": True}, True),
    ],
)
@pytest.mark.long
def test_the_provider_plans_other_machines(gke_stack, gke, has_installer):
    gke_stack.configure(gke=gke)
    changes = gke_stack.preview()
    assert (changes["cluster-pool-workers"], "cluster-driver" in changes) == ("create", has_installer)


@pytest.mark.long
@pytest.mark.timeout(900)
def test_workers_and_the_head_write_to_the_new_bucket_with_no_key(gke_stack, google, storage, kube):
    stack = gke_stack
    kube.kubectl("label", "node", NODE, "daskup/pool=workers")
    with downloads.serve_wheels(kube.host_address) as pip:
        settings = {"gpu": "none", "image": TAG, "workers": 2, "verify": True, "env": storage.env | pip}
        stack.configure(**settings, gke={"deleteBucket": True})
        stack.up()
        bucket = stack.outputs()["bucket"]
        roles = [each["role"] for each in google.existing("BucketIAMMember").values()]

        storage.grant(bucket, roles)
        report = stack.smoke()
        assert report["checks"]["bucket"]["status"] == "pass"
        written = [name for op, _, name in storage.log if op == "write"]
        assert all(name.startswith("daskup-smoke/") for name in written)
        assert {"/shop=" in name for name in written} == {True, False}
        assert storage.objects(bucket) == {}

        # The agent does not get the stack's `env`, and here only variables lead to Google's stand-ins.
        view = View(kube, stack)
        old, variables = view.pods("head"), (f"{name}={value}" for name, value in storage.env.items())
        view.kubectl("set", "env", f"deployment/{view.name}-head", "--containers=dask", *variables)
        view.kubectl("wait", "pod", *old, "--for=delete", "--timeout=120s")
        eventually(lambda: stack.smoke(expect=None)["ok"], 240)
        (stack.folder / "job.py").write_text(WRITES)
        fetched, unfetched = (stack.daskup("run", "--detach", "job.py").stdout.strip() for _ in range(2))
        results = f"daskup-results/{view.name}"
        expected = {f"{results}/{job}/files/out.txt" for job in (fetched, unfetched)}
        eventually(lambda: expected <= storage.objects(bucket).keys(), 120)

        # The roles of the well-known tutorial.
        storage.grant(bucket, ["roles/storage.objectCreator", "roles/storage.objectViewer"])
        checks = stack.smoke(expect=1)["checks"]
        assert [name for name, check in checks.items() if check["status"] == "fail"] == ["bucket"]

    storage.grant(bucket, roles)
    stack.daskup("stop")
    stack.daskup("fetch", fetched)
    assert (stack.folder / fetched / "out.txt").read_text() == "kept"
    said = stack.pulumi("destroy", "--yes", "--skip-preview").output
    assert f"gcloud storage rm --recursive gs://{bucket}/{results}/" in said
    assert f"Kept gs://{bucket}, since it holds results" in said
    assert {name.split("/")[2] for name in storage.objects(bucket) if name.startswith(results)} == {unfetched}


def test_delete_bucket_takes_effect_only_once_no_results_are_left(google, storage, monkeypatch, capsys):
    for name, value in google.env.items():
        monkeypatch.delenv(name) if value is None else monkeypatch.setenv(name, value)
    monkeypatch.setenv("PATH", str(google.auth_plugin_bin), prepend=os.pathsep)
    storage.grant("lake", [])
    url = "gs://lake/daskup-results/ours"
    store, bucket = BucketStore(url), BucketStore("gs://lake")
    bucket.write("daskup-results/ours-too/a/stdout", b"another cluster's")
    for name in ("a/stdout", "a/files/x y/é.txt"):
        store.write(name, b"12345")
    assert (store.sizes(), store.sizes("a/files/")) == ({"a/stdout": 5}, {"a/files/x y/é.txt": 5})
    assert store.read_many([("a/stdout", 3, 9), ("a/stdout", 5, 9)]) == [b"45", b""]

    KeptBucket().delete("lake", {"kept": False, "results": url})
    assert "Kept gs://lake, since it holds results" in capsys.readouterr().out
    store.remove("")
    assert list(storage.objects("lake")) == ["daskup-results/ours-too/a/stdout"]
    KeptBucket().delete("lake", {"kept": False, "results": url})
    assert (storage.objects("lake"), store.sizes(), capsys.readouterr().out) == (None, {}, "")
