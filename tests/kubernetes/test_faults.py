"""Bad days on the test Kubernetes. Its one node stays, and a pod stands for the node that is lost."""

import json
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

import daskup
from tests.testbeds.faults import cut_short, floods, keys, losses, means
from tests.testbeds.faults.rig import Rig
from tests.testbeds.kubernetes.cluster import NODE
from tests.testbeds.kubernetes.view import View


class KubernetesRig(Rig):
    restarts_agents = True
    up_phases = (
        ("cluster-namespace creating", "kill"),
        ("cluster-policy creating", "Ctrl-C twice"),
        ("Deployment cluster-head creating", "kill"),
        cut_short.WHILE_WAITING,
    )
    destroy_phases = (
        ("cluster-fleet deleting", "kill"),
        ("Deployment cluster-head deleting", "Ctrl-C"),
        ("cluster-namespace-cleanup deleting", "kill"),
    )

    def __init__(self, stack, kube):
        super().__init__(stack)
        self._kube = kube

    def up(self, **changes):
        super().up(**changes)
        self._view = View(self._kube, self.stack)

    @contextmanager
    def lose_node(self, processes):
        pods = self._view.pods("worker")
        self._kube.kubectl("cordon", NODE)
        try:
            means.kill(processes[0].parent(), *processes)
            self._view.kubectl("delete", "pod", "--force", *pods)
            yield
        finally:
            self._kube.kubectl("uncordon", NODE)

    def delete_by_hand(self):
        self._kube.kubectl("delete", "namespace", self._view.namespace)

    def leftovers(self):
        return self._view.objects() or self._kube.get("namespace", self._view.namespace)


@pytest.fixture
def rig(stack, kube):
    return KubernetesRig(stack, kube)


def cut_one_pod_off_from_the_others_worker(rig):
    with daskup.connect(outputs=rig.saved) as client:
        address = {each["name"]: key for key, each in client.scheduler_info()["workers"].items()}["head.cpu"]
    with means.ports_cut(rig.other_worker, [urlsplit(address).port]):
        checks = json.loads(rig.daskup("smoke", "--json", expect=1).stdout)["checks"]
    failed = next(each for each in checks if each["status"] == "fail")
    assert (failed["name"], f"cannot reach head.cpu at {address}" in failed["detail"]) == ("network", True)


@pytest.mark.long
@pytest.mark.timeout(1500)
def test_losses_and_deaths(rig):
    rig.up()
    assert cut_short.unlock_would_find_every_resource(rig.stack) == set()
    cut_one_pod_off_from_the_others_worker(rig)
    losses.a_worker_is_killed(rig)
    losses.a_workers_network_is_cut(rig)
    losses.a_node_is_lost(rig)
    losses.the_scheduler_is_killed(rig)
    losses.the_agent_is_killed(rig)
    keys.certificates_are_renewed(rig)
    keys.no_secret_shows(rig)
    cut_short.the_cluster_is_deleted_by_hand(rig)


@pytest.mark.long
@pytest.mark.timeout(1500)
def test_too_much_of_everything(rig):
    floods.from_up_to_down(rig, margin=130)


@pytest.mark.long
@pytest.mark.timeout(1500)
def test_interrupted_at_each_phase(rig):
    cut_short.up_and_destroy_are_interrupted(rig)


@pytest.mark.long
def test_an_unlock_that_cannot_look_up_loses_nothing(stack, kube):
    stack.configure(workers=0, verify=False)
    stack.up()
    namespace = stack.outputs()["namespace"]
    file = stack.state / ".pulumi/stacks/analytics/dev.json"  # `stack import` would drop what is pending.
    stored = json.loads(file.read_text())
    state = stored["checkpoint"]["latest"]
    (cut,) = (n for n, each in enumerate(state["resources"]) if each["urn"].endswith("::cluster-namespace"))
    made = {key: value for key, value in state["resources"][cut].items() if key not in ("id", "outputs")}
    state |= {
        "resources": state["resources"][:cut],
        "pending_operations": [{"type": "creating", "resource": made}],
    }
    file.write_text(json.dumps(stored))
    kube.kubectl("delete", "deployments", "--all", f"--namespace={namespace}")  # They would have come later.

    with kube.unreachable():
        assert "`daskup down --refresh`" in stack.daskup("unlock", "--yes", expect=1).stderr
    stack.daskup("down", "--yes", "--refresh")
    assert not kube.get("namespace", namespace)
