"""Other people's namespaces and kubeconfigs, the example roles, and the ways to the scheduler."""

import json
import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

import pytest
import yaml

import daskup
from daskup.backends.kubernetes.access import Access
from daskup.backends.kubernetes.backend import deployments_of
from daskup.backends.kubernetes.layout import Names
from daskup.backends.kubernetes.tunnel import tunnel
from tests.testbeds.commands import DASKUP, ROOT, environment, eventually
from tests.testbeds.kubernetes.relay import Relay
from tests.testbeds.kubernetes.view import View

COUNTING = "import time\nfor i in range(12):\n    print(i)\n    time.sleep(0.5)\n"


def person(kube, namespace, role):
    """The kubeconfig of someone who has just that role, of the example's."""
    kube.kubectl("apply", "--namespace", namespace, "--filename", ROOT / "examples/kubernetes/roles.yaml")
    kube.kubectl("create", "serviceaccount", role, "--namespace", namespace)
    subject = f"--serviceaccount={namespace}:{role}"
    kube.kubectl("create", "rolebinding", role, f"--role=daskup-{role}", subject, "--namespace", namespace)
    return kube.kubeconfig_for(namespace, role)


def changed_kubeconfig(source, path, context="testbed", **cluster):
    config = yaml.safe_load(source.read_text())
    config["clusters"][0]["cluster"] |= cluster
    config["current-context"] = config["contexts"][0]["name"] = context
    path.write_text(yaml.safe_dump(config))
    return path


@pytest.mark.long
def test_a_deployer_and_a_connector_with_the_example_roles_in_a_shared_namespace(stack, kube, tmp_path):
    kube.kubectl("create", "namespace", "shared")
    kube.kubectl("create", "serviceaccount", "theirs", "--namespace=shared")
    kube.kubectl("create", "deployment", "neighbour", "--image=x", "--replicas=0", "--namespace=shared")
    stack.env["KUBECONFIG"] = person(kube, "shared", "deployer")
    connector = changed_kubeconfig(person(kube, "shared", "connector"), tmp_path / "mine", context="work")

    assert "is not set, and you may not create a namespace" in stack.daskup("up", "--yes", expect=2).output
    section = {"namespace": "shared", "serviceAccount": "absent"}
    stack.configure(kubernetes=section)
    said = stack.daskup("up", "--yes", env={"KUBECONFIG": connector}, expect=2).output
    assert "in shared you may not: create deployments.apps" in said
    assert "absent does not exist in shared" in stack.daskup("up", "--yes", expect=2).output

    stack.configure(kubernetes=section | {"serviceAccount": "theirs", "imagePullSecrets": ["registry"]})
    stack.up()
    view = View(kube, stack)
    (pod,) = view.pods().values()
    assert pod["spec"]["imagePullSecrets"] == [{"name": "registry"}]

    def pods_may(*what):
        asked = view.kubectl("auth", "can-i", *what, "--as=system:serviceaccount:shared:theirs", expect=None)
        return asked.stdout.strip() == "yes"

    assert pods_may("patch", f"deployment/{view.name}-head")
    assert not pods_may("patch", "deployment/neighbour")
    assert not any(
        pods_may(verb, kind) for verb in ("list", "create") for kind in ("secrets", "pods", "deployments")
    )

    outputs = tmp_path / "out.json"
    view.outputs["connection"]["locator"]["access"]["files"] = ["/on/the/deployers/laptop"]
    outputs.write_text(json.dumps(view.outputs))
    assert stack.smoke("--outputs", outputs, env={"KUBECONFIG": connector})["ok"]
    nobody = stack.smoke("--outputs", outputs, env={"KUBECONFIG": tmp_path / "absent"}, expect=1)
    assert f"No kubeconfig here has a context for {kube.server}" in nobody["checks"]["scheduler"]["detail"]
    view.kubectl("patch", "role", "daskup-connector", "--type=json", '-p=[{"op":"remove","path":"/rules/0"}]')
    refused = stack.smoke("--outputs", outputs, env={"KUBECONFIG": connector}, expect=1)
    assert "pods/portforward" in refused["checks"]["scheduler"]["detail"]

    # A colleague's copy of the kubeconfig changes nothing. Another current context would move the stack.
    copy = changed_kubeconfig(stack.env["KUBECONFIG"], tmp_path / "copy")
    stack.pulumi("preview", "--expect-no-changes", env={"KUBECONFIG": f"{copy}{os.pathsep}{connector}"})
    elsewhere = changed_kubeconfig(kube.kubeconfig, tmp_path / "other", "prod", server=f"{kube.server}/.")
    stack.configure(preflight=False, kubernetes=section | {"serviceAccount": "theirs"})
    said = stack.up(env={"KUBECONFIG": elsewhere}, expect="failure").output
    assert "Fix: write testbed to stay, or prod to move" in said

    stack.pulumi("destroy", "--yes", "--skip-preview")
    eventually(lambda: not view.objects())
    assert kube.get("deployment", "neighbour", "shared")
    assert kube.get("serviceaccount", "theirs", "shared")


def test_clients_recover_from_a_dropped_port_forward(stack, kube, tmp_path):
    server = urlsplit(kube.server)
    with closing(Relay(("127.0.0.1", 0), (server.hostname, server.port))) as relay:
        cluster = {"server": f"https://127.0.0.1:{relay.port}", "tls-server-name": "kubernetes"}
        content = changed_kubeconfig(kube.kubeconfig, tmp_path / "relayed", **cluster).read_text()
        stack.env["KUBECONFIG"] = tmp_path / "absent"
        stack.configure(kubernetes={"kubeconfig": content, "namespace": "made-on-request"})
        stack.up()
        outputs = stack.outputs()
        assert outputs["kubeconfig"] == content
        assert kube.token not in json.dumps(outputs["connection"]) + stack.pulumi("stack", "export").stdout

        def outage():
            relay.is_down = True
            relay.cut()
            time.sleep(3)
            relay.is_down = False

        (stack.folder / "count.py").write_text(COUNTING)
        with subprocess.Popen(
            [*DASKUP, "run", "count.py"], cwd=stack.folder, env=environment(stack.env), stdout=subprocess.PIPE
        ) as run:
            first = run.stdout.readline()
            outage()
            assert (first + run.stdout.read()).split() == [b"%d" % i for i in range(12)]
        assert run.returncode == 0

        with daskup.connect(outputs=outputs) as client:
            assert client.submit(len, client.scatter(bytes(30_000_000))).result() == 30_000_000
            assert len(client.submit(bytes, 30_000_000).result()) == 30_000_000
            outage()
            eventually(lambda: client.status == "running")
            assert client.submit(sum, [1, 2]).result(timeout=60) == 3
            port = urlsplit(client.scheduler.address).port
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port))

        stack.pulumi("destroy", "--yes", "--skip-preview")
    assert kube.get("namespace", "made-on-request")


@pytest.mark.long
def test_a_load_balancer_has_one_port_and_needs_no_kubeconfig(stack, kube, tmp_path):
    def grant_an_address():
        listing = ["get", "services", "-A", "--field-selector=spec.type=LoadBalancer", "-ojson"]
        (service,) = eventually(lambda: json.loads(kube.kubectl(*listing).stdout)["items"], 120)
        status = json.dumps({"status": {"loadBalancer": {"ingress": [{"hostname": "localhost"}]}}})
        where = [service["metadata"]["name"], "--namespace", service["metadata"]["namespace"]]
        kube.kubectl("patch", "service", *where, "--subresource=status", "--patch", status)

    stack.configure(kubernetes={"loadBalancer": True, "allowedCidrs": ["203.0.113.0/24"]})
    with ThreadPoolExecutor() as cloud:
        granted = cloud.submit(grant_an_address)
        stack.up()  # Nothing answers at that address yet, so it is proven through a port-forward.
        granted.result()
    view = View(kube, stack)
    assert view.outputs["schedulerAddress"] == "tls://localhost:8786"
    spec = view.get("service", "public")["spec"]
    assert ([port["port"] for port in spec["ports"]], spec["loadBalancerSourceRanges"]) == (
        [8786],
        ["203.0.113.0/24"],
    )

    fleet = deployments_of(Access.resolve(None, None), Names(view.namespace, view.name))
    view.outputs["connection"]["locator"]["access"]["files"] = []
    (tmp_path / "out.json").write_text(json.dumps(view.outputs))
    with (
        tunnel(fleet.api, fleet.head_pod_path, 8786) as port,
        closing(Relay(("127.0.0.1", 8786), ("127.0.0.1", port))),
    ):
        report = stack.smoke("--outputs", tmp_path / "out.json", env={"KUBECONFIG": tmp_path / "absent"})
    assert report["checks"]["scheduler"]["detail"] == "answers at tls://localhost:8786"


PROGRAM = """
import os
import pulumi, pulumi_kubernetes as k8s
from daskup.infra import DaskCluster
from daskup.infra.resources import Token

token = Token("stands-for-a-cluster", pulumi.ResourceOptions())
kubeconfig = token.id.apply(lambda _: open(os.environ["THEIRS"]).read())
provider = k8s.Provider("theirs", kubeconfig=pulumi.Output.secret(kubeconfig))
common = {"target": "kubernetes", "workers": 0}
DaskCluster("given", common, pulumi.ResourceOptions(providers=[provider]))
DaskCluster("made", common, kubernetes={"kubeconfig": kubeconfig, "devicePlugin": True}, maxGpus=2)
"""


@pytest.mark.long
def test_the_component_takes_a_provider_or_a_kubeconfig_that_is_not_known_yet(stack, kube, tmp_path):
    (stack.folder / "__main__.py").write_text(PROGRAM)
    stack.env |= {"KUBECONFIG": tmp_path / "absent", "THEIRS": kube.kubeconfig}
    changes = stack.preview()
    assert {"given-head", "made-head", "made-kubernetes"} <= set(changes)
    assert "given-kubernetes" not in changes
    stack.up()
    assert len(kube.kubectl("get", "deployments", "-A", "-o", "name").stdout.split()) >= 4
    (plugin,) = kube.get("daemonsets", namespace="kube-system")
    assert "k8s-device-plugin" in plugin["spec"]["template"]["spec"]["containers"][0]["image"]
    assert '"requests.nvidia.com/gpu": "2"' in kube.kubectl("get", "quota", "-A", "-o", "json").stdout
    assert stack.preview() == {}


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ({"kubeconfig": "/absent"}, "daskup:kubernetes.kubeconfig: there is no file /absent"),
        ({"kubeconfig": "a: [\ntoken: hunter2"}, "its content is not a kubeconfig"),
        ({"context": "prod"}, "daskup:kubernetes.context: prod is not a context; the kubeconfig has testbed"),
    ],
)
@pytest.mark.long
def test_a_bad_kubeconfig_is_refused_by_name(stack, section, words):
    stack.configure(kubernetes=section)
    said = stack.daskup("up", "--yes", expect=2).output
    assert words in said
    assert "hunter2" not in said


@pytest.mark.long
def test_a_server_that_is_down_and_a_login_that_fails_are_told_apart(stack, kube, tmp_path):
    down = changed_kubeconfig(kube.kubeconfig, tmp_path / "down", server="https://127.0.0.1:1")
    said = stack.daskup("up", "--yes", env={"KUBECONFIG": down}, expect=2).output
    assert "Kubernetes at https://127.0.0.1:1 does not answer" in said
    config = yaml.safe_load(kube.kubeconfig.read_text())
    plugin = {"command": "sh", "args": ["-c", "echo log in first >&2; exit 1"]}
    config["users"][0]["user"] = {"exec": {"apiVersion": "client.authentication.k8s.io/v1", **plugin}}
    down.write_text(yaml.safe_dump(config))
    assert "log in first" in stack.daskup("up", "--yes", env={"KUBECONFIG": down}, expect=2).output
