"""The backend and the preflight against the real API server, with no Pulumi, and pods that never run."""

import json
import threading
from contextlib import closing
from dataclasses import replace
from urllib.parse import urlsplit

import pytest
import yaml

from daskup.backends.base import Launch
from daskup.backends.kubernetes import api as client
from daskup.backends.kubernetes.access import Access
from daskup.backends.kubernetes.backend import KubernetesBackend
from daskup.backends.kubernetes.layout import USED_ANNOTATION, Names
from daskup.backends.kubernetes.results_volume import FilesPod, ResultsVolume
from daskup.errors import ClusterError
from daskup.infra.kubernetes.rights import check_rights
from daskup.infra.kubernetes.source_checks import check_sources
from daskup.k8s import results, surroundings
from daskup.k8s.nodes import Node
from daskup.k8s.site import Site
from daskup.node.state import StopReason
from daskup.settings.hardware import ANY_GPU
from daskup.settings.parse import Findings
from tests.testbeds.commands import eventually
from tests.testbeds.kubernetes.relay import Relay
from tests.testbeds.nodes import valid_settings

GPU_NODES = {"pool": "gpu"}
CRASHED = {
    "name": "install",
    "image": "",
    "imageID": "",
    "ready": False,
    "restartCount": 3,
    "state": {"waiting": {"reason": "CrashLoopBackOff"}},
    "lastState": {"terminated": {"exitCode": 1, "reason": "Error"}},
}


class Bare:
    """A GPU cluster's Deployments, which end their pods at once, since no kubelet would."""

    def __init__(self, kube, name, **section):
        self.names = names = Names(name, f"daskup-{name}")
        settings = valid_settings(target="kubernetes", kubernetes={"nodeSelector": GPU_NODES, **section})
        site = Site(1, ANY_GPU, "1", "1Gi")
        nodes = [Node(settings, site, names, role) for role in ("head", "worker")]
        deployments = [results.files_deployment(settings, site, names), *(e.deployment("") for e in nodes)]
        for each in deployments:
            each["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 0
        account = surroundings.render("rights", "account", names, account_annotations={})
        kube.apply(surroundings.namespace(settings, names), account, *deployments)
        self._limits = nodes[0].plan.limits
        self.claim = results.claim(settings, names) if nodes[0].has_volume else None
        self.backend = self.backend_through(kube.kubeconfig)
        self.api = self.backend.deployments.api

    def backend_through(self, kubeconfig):
        access = Access.resolve(kubeconfig.read_text(), None).model_dump()
        return KubernetesBackend(vars(self.names) | {"access": access, "hasAddons": True})

    def start(self, pods):
        self.backend.start(
            Launch(
                replace(self._limits, cluster_workers=pods), pods, details={"claim": json.dumps(self.claim)}
            )
        )
        return eventually(lambda: len(found := self.backend.deployments.pods()) == pods and found)

    def nodes(self):
        return sorted(pod["spec"].get("nodeName", "") for pod in self.backend.deployments.pods())

    def report(self, pod, status):
        """As a kubelet would."""
        path = "/api/v1/namespaces/{namespace}/pods/{name}/status".format_map(pod["metadata"])
        self.api.patch(path, {"status": status})


def test_fewer_workers_hold_the_fewest_nodes(kube):
    for node in "abc":
        kube.add_fake_node(node, gpus=4, labels=GPU_NODES)
    cluster = Bare(kube, "shrinking", resultsSize="none")
    pods = cluster.start(12)
    eventually(lambda: "" not in cluster.nodes())
    for pod in pods:
        cluster.report(pod, {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]})
    (head,) = kube.pods("shrinking", cluster.names.labels("head"))
    cluster.backend.scale(8)
    assert len(set(cluster.nodes())) == 2
    cluster.backend.scale(4)
    assert cluster.nodes() == [head["spec"]["nodeName"]] * 4


def test_a_drivers_crash_ends_a_start_only_on_a_node_that_would_suit_it(kube):
    kube.add_fake_node("notebooks", labels={"pool": "notebooks"})
    kube.add_fake_node("driverless", labels=GPU_NODES)
    cluster = Bare(kube, "driven", resultsSize="none")
    cluster.start(1)

    def crash_on(node):
        metadata = {"name": node, "namespace": "kube-system", "labels": cluster.names.labels("driver")}
        spec = {"nodeName": node, "containers": [{"name": "install", "image": "none"}]}
        pod = cluster.api.call(
            "POST", "/api/v1/namespaces/kube-system/pods", {"metadata": metadata, "spec": spec}
        )
        cluster.report(pod, {"containerStatuses": [CRASHED]})

    crash_on("notebooks")
    eventually(lambda: cluster.backend.start_phase() and "Insufficient" in cluster.backend.start_obstacles())
    crash_on("driverless")
    with pytest.raises(ClusterError, match="A pod cannot start"):
        cluster.backend.start_phase()
    assert cluster.backend.start_obstacles().startswith(
        "pod driverless: container install ended with status 1"
    )


def test_a_start_and_its_stop_outlast_an_api_server_that_is_away(kube, tmp_path, monkeypatch):
    monkeypatch.setattr(client, "_RETRIES", False)
    cluster, server = Bare(kube, "patient", resultsSize="none"), urlsplit(kube.server)
    cluster.start(1)
    with closing(Relay(("127.0.0.1", 0), (server.hostname, server.port))) as relay:
        config = yaml.safe_load(kube.kubeconfig.read_text())
        config["clusters"][0]["cluster"] |= {"server": f"https://127.0.0.1:{relay.port}"}
        config["clusters"][0]["cluster"] |= {"tls-server-name": "kubernetes"}
        (relayed := tmp_path / "relayed").write_text(yaml.safe_dump(config))
        backend = cluster.backend_through(relayed)
        assert backend.start_phase() == "waiting for a node"
        relay.is_down = True
        relay.cut()
        assert backend.start_phase() == "waiting for Kubernetes to answer"
        assert "does not answer" in backend.start_obstacles()
        # One that has never answered may be gone, and `destroy` must not wait for it.
        with pytest.raises(ClusterError, match="does not answer"):
            cluster.backend_through(relayed).stop()
        threading.Timer(0.3, setattr, (relay, "is_down", False)).start()
        backend.stop(StopReason("failed", "it took too long"))
        assert (backend.state().head.ending.reason, cluster.nodes()) == ("it took too long", [])


def test_the_files_pod_yields_to_a_pending_head(kube, monkeypatch):
    cluster = Bare(kube, "yielding")
    files_pod = FilesPod(cluster.api, cluster.names)
    cluster.claim["metadata"]["annotations"][USED_ANNOTATION] = "true"
    kube.apply(cluster.claim)
    files_pod.start()
    volume = eventually(lambda: cluster.api.find(cluster.names.results_path)["spec"].get("volumeName"))
    assert files_pod.pods()

    # No node has a GPU, so the head stays pending.
    (head,) = cluster.start(1)
    assert (head["status"]["phase"], files_pod.pods()) == ("Pending", [])
    assert cluster.api.find(cluster.names.results_path)["spec"]["volumeName"] == volume
    # A client that had seen no head may start it again.
    files_pod.start()
    eventually(files_pod.pods)
    monkeypatch.setattr("daskup.backends.kubernetes.results_volume._HEAD_SECONDS", 0.3)
    with pytest.raises(ClusterError, match="waits for the head's pod"):
        ResultsVolume(cluster.api, cluster.names).sizes()
    assert ([each["spec"]["replicas"] for each in files_pod.deployments()], files_pod.pods()) == ([0], [])


def test_a_deployer_who_could_not_destroy_is_refused(kube):
    kube.kubectl("create", "serviceaccount", "maker")
    everything = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["create", "get", "list", "delete"]}
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "maker"}}
    binding = {
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "maker"},
        "subjects": [{"kind": "ServiceAccount", "name": "maker", "namespace": "default"}],
    }
    kube.apply(
        rbac | {"kind": "ClusterRole", "rules": [everything]}, rbac | {"kind": "ClusterRoleBinding"} | binding
    )
    api = client.Api(Access.resolve(str(kube.kubeconfig_for("default", "maker")), None))

    def refusal(**section):
        check_rights(api, valid_settings(target="kubernetes", kubernetes=section), findings := Findings())
        (problem,) = findings.problems
        return problem.what

    assert "`destroy` could not empty a new one" in refusal()
    assert refusal().endswith("watch serviceaccounts, watch resourcequotas")
    assert refusal(namespace="default").startswith("in default you may not: watch deployments.apps, watch")


def test_what_the_pods_would_wait_for_is_named(kube):
    api, findings = client.Api(Access.resolve(None, None)), Findings()
    names = Names("sources", "daskup-sources")
    objects = [surroundings.namespace(valid_settings(target="kubernetes"), names)]
    for name, mode in (("many", "ReadWriteMany"), ("node", "ReadWriteOnce"), ("pod", "ReadWriteOncePod")):
        spec = {"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}}
        metadata = {"name": name, "namespace": "sources"}
        objects.append(
            {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}
        )
    kube.apply(*objects)
    section = {
        "namespace": "sources",
        "volumes": [{"claim": name, "mountPath": f"/{name}"} for name in ("many", "node", "pod", "absent")],
        "envFrom": [{"secret": "absent"}, {"configMap": "many"}],
    }
    check_sources(api, "sources", valid_settings(target="kubernetes", kubernetes=section), 2, findings)
    assert [f"{each.path}: {each.what}".removeprefix("daskup:kubernetes.") for each in findings.problems] == [
        "volumes: the PersistentVolumeClaim pod serves one pod, and several would mount it",
        "volumes: the PersistentVolumeClaim absent does not exist in the namespace sources",
        "envFrom: the Secret absent does not exist in the namespace sources",
        "envFrom: the ConfigMap many does not exist in the namespace sources",
    ]
    (warning,) = findings.warnings
    assert "node is ReadWriteOnce" in warning
