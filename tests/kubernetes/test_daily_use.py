"""The commands for a running cluster, and the policy pack, on the test Kubernetes."""

import pytest

from tests.testbeds import daily, policy
from tests.testbeds.commands import eventually
from tests.testbeds.kubernetes.view import View
from tests.testbeds.team import volumes

PROGRAM = """
import pulumi_gcp as gcp
import pulumi_kubernetes as k8s
from daskup.infra import DaskCluster, stack_config

DaskCluster("cluster", stack_config())
for name, ranges in (("good", ["203.0.113.0/24"]), ("bad", None)):
    spec = dict(type="LoadBalancer", ports=[dict(port=80)], load_balancer_source_ranges=ranges)
    k8s.core.v1.Service(f"{name}-service", metadata=dict(name=name), spec=spec)
    rule = dict(allows=[dict(protocol="tcp", ports=["22"])], source_ranges=ranges or ["0.0.0.0/0"])
    gcp.compute.Firewall(f"{name}-firewall", name=name, network="default", **rule)
gcp.serviceaccount.Key("bad-key", service_account_id="data@demo-project.iam.gserviceaccount.com")
"""


@pytest.mark.long
@pytest.mark.timeout(900)
def test_a_day_with_a_stack(stack, kube):
    stack.configure(workers=2)
    stack.up()
    view = View(kube, stack)
    assert 43000 < daily.status(stack)["lifetimeSecondsLeft"] <= 12 * 3600
    (worker,) = view.pods("worker")
    assert f"Other nodes: {worker}" in stack.daskup("logs").stderr
    assert "Registered to" in stack.daskup("logs", worker[-5:]).stdout

    unread = daily.use_and_stop(stack, workers=2)
    assert view.replicas() == [0, 0]
    stack.daskup("drift")
    view.kubectl("delete", f"networkpolicy/{view.name}")
    assert "cluster-policy" in stack.daskup("drift", expect=1).output

    stack.configure(workers=1)
    stack.daskup("up", "--yes", "--refresh")
    assert stack.daskup("attach", unread).stdout == "written\n"
    assert view.get("deployment", "files")["spec"]["replicas"] == 0

    # With no workers and another size, the volume is still the same one.
    (stack.folder / "late.py").write_text('open("late.txt", "w").write("kept")\n')
    late = stack.daskup("run", "--detach", "late.py").stdout.strip()
    stack.daskup("attach", late)
    stack.configure(workers=0, kubernetes={"resultsSize": "1Gi"})
    assert "keeps its size and class" in stack.up().output
    assert late in stack.daskup("jobs").stdout

    said = stack.pulumi("destroy", "--yes", "--skip-preview").output
    assert f"kubectl delete pvc --namespace {view.namespace} {view.name}-results" in said
    assert f"Kept the namespace {view.namespace}, as it holds results" in said
    kept = volumes.folder(kube, view.get("pvc", "results")["spec"]["volumeName"])
    assert (kept / late / "files/late.txt").read_text() == "kept"
    assert not (kept / unread).exists()
    eventually(lambda: view.objects() == [f"persistentvolumeclaim/{view.name}-results"])


@pytest.mark.long
def test_the_policy_pack_on_kubernetes_and_google(gke_stack, kube, tmp_path):
    (gke_stack.folder / "__main__.py").write_text(PROGRAM)
    gke_stack.env["KUBECONFIG"] = kube.kubeconfig
    gke_stack.configure(maxLifetime="never")
    said = gke_stack.pulumi("preview", "--policy-pack", policy.copy_pack(tmp_path), expect="failure").output
    assert policy.violations(said) == {
        "no-world-open-ports": {"bad-service", "bad-firewall"},
        "no-key-files": {"bad-key"},
        "cluster-lifetime": {"cluster-fleet"},
    }, said
