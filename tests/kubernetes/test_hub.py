"""The real JupyterHub in a real browser, with Gateway and a standing cluster, and no image build."""

import base64
import json
import subprocess
from contextlib import suppress

import pytest
import urllib3
import yaml

from daskup.backends.kubernetes.hub_layout import NOTEBOOK_LABELS
from tests.contract import rotation
from tests.contract.work_is_kept import job_states, submit
from tests.testbeds import policy
from tests.testbeds.commands import ROOT, environment, eventually
from tests.testbeds.faults.cut_short import unlock_would_find_every_resource
from tests.testbeds.kubernetes.view import View
from tests.testbeds.team import browser, volumes
from tests.testbeds.team.hub_user import Visitor, hub_tunnel

ON = {"enabled": True}
WORK = """
from pathlib import Path
from dask_gateway import Gateway
from distributed import Client
Path("notes.txt").write_text("mine")
with Client() as standing:
    print(standing.submit(sum, [1, 2]).result())
cluster = Gateway().new_cluster()
cluster.scale(1)
print(cluster.get_client().submit(sum, [3, 4]).result())
print(cluster.dashboard_link)
"""
# The second is a real token of the same person's, for something else.
OTHER_TOKENS = """
from dask_gateway import Gateway, JupyterHubAuth
for token in ("made-up", %r):
    try:
        Gateway(auth=JupyterHubAuth(token)).list_clusters()
    except Exception as error:
        print(error)
"""
NARROW_TOKEN = """async () => {
    const body = JSON.stringify({scopes: ["read:users!user=ada"]});
    const headers = {"X-XSRFToken": jhdata.xsrf_token, "Content-Type": "application/json"};
    const reply = await fetch("/hub/api/users/ada/tokens", {method: "POST", headers, body});
    return await reply.json();
}"""


def waiting_notebook(user, namespace):
    """The test node has no room for a second real one."""
    about = {"labels": NOTEBOOK_LABELS, "annotations": {"hub.jupyter.org/username": user}}
    spec = {"containers": [{"name": "notebook", "image": "none"}], "nodeSelector": {"no": "node"}}
    metadata = {"name": f"jupyter-{user}", "namespace": namespace, **about}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


@pytest.mark.long
def test_another_hub_in_the_namespace_is_named_and_left_alone(team_stack, kube):
    kube.kubectl("create", "namespace", "theirs")
    record = {"name": "release", "namespace": "theirs", "labels": {"owner": "helm", "name": "jupyterhub"}}
    kube.apply({"apiVersion": "v1", "kind": "Secret", "metadata": record})
    eventually(lambda: kube.get("serviceaccount", "default", "theirs"))
    kube.apply(waiting_notebook("ada", "theirs"))
    team_stack.configure(jupyterhub=ON | {"users": ["ada"]}, kubernetes={"namespace": "theirs"})
    assert "theirs has a JupyterHub already" in team_stack.up(expect="failure").output
    team_stack.pulumi("destroy", "--yes", "--skip-preview")
    assert kube.get("pod", "jupyter-ada", "theirs")
    kube.kubectl("delete", "namespace", "theirs", "--wait=false")


@pytest.mark.long
@pytest.mark.timeout(1500)
def test_a_day_at_the_hub_and_homes_that_outlast_destroy(team_stack, kube):
    stack = team_stack
    stack.defaults["kubernetes"] = {"podAnnotations": {"note": "{braces}"}}
    stack.configure(workers=1, gateway=ON, jupyterhub=ON | {"users": ["Ada", "grace"]})
    stack.up()
    view = View(kube, stack)
    passwords = view.outputs["passwords"]
    assert json.loads(stack.pulumi("stack", "output", "--json").stdout)["passwords"] == "[secret]"
    assert stack.preview() == {}

    with hub_tunnel(stack) as address, browser.launch() as chromium:
        assert address == view.outputs["hubUrl"]
        ada, grace, mallory = (Visitor(chromium, address, name) for name in ("ada", "grace", "mallory"))
        assert not mallory.logs_in(passwords["ada"])
        assert not ada.logs_in(passwords["grace"])
        assert grace.logs_in(passwords["grace"])
        assert ada.logs_in(passwords["ada"])
        narrow = ada.page.evaluate(NARROW_TOKEN)
        assert "token" in narrow, narrow

        ada.start_server()
        *answers, dashboard = ada.run(WORK).split()
        assert answers == ["3", "7"]
        assert ada.run(OTHER_TOKENS % narrow["token"]).count("401, message") == 2
        # The second is the way on a public hub.
        traefik = view.outputs["gatewayProxyAddress"].removeprefix("gateway://")
        for link in (dashboard, f"/user/ada/proxy/{traefik}{dashboard}"):
            assert ada.fetch(link.replace("/status", "/health")) == (200, "ok")
            assert ada.fetch(link.rsplit("/", 2)[0] + "/health")[0] == 403
        assert mallory.fetch(link)[0] in (302, 403)
        in_use = json.loads(stack.daskup("status", "--json").stdout)["inUse"]
        assert [(each["user"], each["kind"]) for each in in_use] == [("ada", "cluster"), ("ada", "notebook")]

        kube.apply(waiting_notebook("grace", view.namespace))
        stack.configure(workers=0, gateway=ON, jupyterhub=ON | {"users": ["ada"]})
        stack.up()
        assert [bool(kube.get("pod", f"jupyter-{name}", view.namespace)) for name in ("ada", "grace")] == [
            True,
            False,
        ]
        assert (ada.is_logged_in(), grace.is_logged_in()) == (True, False)

    said = stack.pulumi("destroy", "--yes", "--skip-preview").output
    assert f"set daskup:kubernetes.namespace to {view.namespace}" in said
    eventually(lambda: not kube.pods(view.namespace), 90)
    volume = kube.get("persistentvolumeclaim", "claim-ada", view.namespace)["spec"]["volumeName"]

    hub = ON | {"users": ["ada"], "deleteHomes": True, "idleTimeout": "20s"}
    stack.configure(jupyterhub=hub, kubernetes={"namespace": view.namespace})
    stack.up()
    with hub_tunnel(stack) as address, browser.launch() as chromium:
        ada = Visitor(chromium, address, "ada")
        assert ada.logs_in(stack.outputs()["passwords"]["ada"])
        ada.start_server()
        assert ada.run("print(open('notes.txt').read())") == "mine\n"
    eventually(lambda: not kube.get("pod", "jupyter-ada", view.namespace), 120)
    stack.pulumi("destroy", "--yes", "--skip-preview")
    assert not volumes.folder(kube, volume).exists()


READS_SOURCES = """
import os
from dask_gateway import Gateway
def read():
    return os.environ["APP_MODE"], open("/etc/rules/MODE").read()
cluster = Gateway().new_cluster(shutdown_on_close=False)
client = cluster.get_client()
print(*read(), *client.run_on_scheduler(read))
"""
# The kubelet brings a changed Secret within a minute or so.
REACHES_STANDING = """
import time
from distributed import Client
for _ in range(40):
    try:
        print(Client(timeout=3).submit(sum, [1, 2]).result())
        break
    except Exception:
        time.sleep(3)
"""
NEW_TOKEN = NARROW_TOKEN.replace('{scopes: ["read:users!user=ada"]}', "{}").replace("ada", "grace")


def is_taken(address, token=None, login=None):
    """Whether the hub takes the token, or Gateway the name and the password."""
    basic = login and base64.b64encode(":".join(login).encode()).decode()
    path = "/hub/api/user" if token else "/services/dask-gateway/api/v1/clusters/"
    headers = {"Authorization": f"token {token}" if token else f"Basic {basic}"}

    def answer():
        with suppress(urllib3.exceptions.HTTPError):
            status = urllib3.request("GET", address + path, headers=headers, timeout=20).status
            return status in (200, 401, 403) and status

    return eventually(answer, 120) == 200


@pytest.mark.long
@pytest.mark.timeout(2400)
def test_someone_leaves_and_then_the_keys_are_rotated(team_stack, kube):
    stack = team_stack
    kube.kubectl("create", "namespace", "leaving")
    kube.kubectl("create", "configmap", "rules", "--from-literal=MODE=strict", "--namespace=leaving")
    stack.defaults["kubernetes"] = {
        "namespace": "leaving",
        "volumes": [{"configMap": "rules", "mountPath": "/etc/rules"}],
        "envFrom": [{"configMap": "rules", "prefix": "APP_"}],
    }

    def list_people(*people):
        stack.configure(workers=1, gateway=ON, jupyterhub=ON | {"users": list(people)})

    def logins():
        outputs = stack.outputs()
        return outputs["passwords"] | {"daskup-jobs": outputs["connection"]["gateway"]["password"]}

    def on_gateway(passwords):
        return {name for name, each in passwords.items() if is_taken(address, login=(name, each))}

    list_people("ada")
    stack.up()
    old_key = rotation.save_outputs(stack, "old.json")
    list_people("ada", "grace", "joan")
    assert stack.preview().keys().isdisjoint({"cluster-certificates", "cluster-fleet"})
    stack.up()
    first = logins()
    with hub_tunnel(stack) as address, browser.launch() as chromium:
        ada, grace = (Visitor(chromium, address, name) for name in ("ada", "grace"))
        assert ada.logs_in(first["ada"])
        assert grace.logs_in(first["grace"])
        token = grace.page.evaluate(NEW_TOKEN)["token"]
        grace.start_server()
        assert grace.run(READS_SOURCES).split() == ["strict"] * 4
        assert (is_taken(address, token), on_gateway(first)) == (True, first.keys())

        (stack.folder / "hello.py").write_text("print('hello')")
        hello = ("run", "--shared", "hello.py")
        assert stack.daskup("run", old_key, *hello[1:]).stdout == "hello\n"
        job = submit(stack, "hold", rotation.HOLD, "--shared")
        eventually(lambda: job_states(stack).get(job) == "running")
        list_people("ada", "joan")
        said = stack.pulumi("preview").output
        assert "The stack gets new keys, to shut out grace." in said
        assert "everyone's running notebooks" not in said
        for _ in range(2):
            assert f"That would end job {job} (hold.py), so `up`" in stack.up(expect="failure").output
        stack.daskup("cancel", job)
        said = stack.up().output
        assert rotation.REFUSED in stack.daskup("run", old_key, *hello[1:], expect="failure").stderr
        assert stack.daskup(*hello).stdout == "hello\n"
        assert "This ends the logins and the Gateway clusters of grace." in said
        theirs = ("component=singleuser-server", "gateway.dask.org/cluster")
        assert [kube.pods("leaving", selector) for selector in theirs] == [[], []]
        assert kube.get("pvc", "claim-grace", "leaving")
        assert (is_taken(address, token), on_gateway(first)) == (False, {"ada", "joan"})
        assert (ada.is_logged_in(), grace.is_logged_in()) == (True, False)
        assert not grace.logs_in(first["grace"])

        ada.start_server()
        notebooks_token = ada.run("import os; print(os.environ['JUPYTERHUB_API_TOKEN'])").strip()
        list_people("ada")
        assert "to shut out joan" in stack.up().output
        assert (ada.run(REACHES_STANDING), is_taken(address, notebooks_token)) == ("3\n", True)

        second, secrets = logins(), kube.get("secret", "hub", "leaving")["data"]
        assert "ends everyone's running notebooks" in stack.daskup("rotate-keys", "--yes").stdout
        assert kube.pods("leaving", theirs[0]) == []
        assert kube.get("pvc", "claim-ada", "leaving")
        assert not is_taken(address, notebooks_token)
        third = logins()
        assert (on_gateway(second), on_gateway(third)) == (set(), {"ada", "daskup-jobs"})
        now = kube.get("secret", "hub", "leaving")["data"]
        assert [name for name in secrets if now[name] == secrets[name]] == ["hub.config.CryptKeeper.keys"]
        assert not ada.is_logged_in()
        assert ada.logs_in(third["ada"])
        own_token = ada.page.evaluate(NEW_TOKEN.replace("grace", "ada"))["token"]
        url, headers = (
            f"{address}/services/dask-gateway/api/v1/clusters/",
            {"Authorization": f"jupyterhub {own_token}"},
        )
        assert urllib3.request("GET", url, headers=headers).status == 200
        eventually(lambda: ada.page.goto("/hub/spawn") and ada.page.url.endswith("/hub/spawn"), 90)
        ada.start_server()
        assert ada.run(REACHES_STANDING) == "3\n"
    assert stack.preview() == {}
    stack.pulumi("destroy", "--yes", "--skip-preview")
    kube.kubectl("delete", "namespace", "leaving", "--wait=false")


@pytest.mark.long
@pytest.mark.timeout(900)
def test_the_example_on_gke_with_a_home_from_an_earlier_cluster(gke_stack, google, kube):
    example = yaml.safe_load((ROOT / "examples/team/Pulumi.team.yaml").read_text())["config"]
    settings = {key.removeprefix("daskup:"): value for key, value in example.items() if "daskup:" in key}
    settings["gke"]["homeDisks"] = {"claim-ada": "pvc-1234"}
    gke_stack.configure(**settings)
    assert {"cluster-gateway", "cluster-hub", "cluster-quota"} <= set(gke_stack.preview())
    gke_stack.up()
    assert unlock_would_find_every_resource(gke_stack) == {"BucketIAMMember", "IAMMember", "Service"}
    view, made = View(kube, gke_stack), google.existing()
    pools = {name: made[f"cluster-pool-{name}"]["autoscaling"] for name in ("workers", "notebooks")}
    assert [(each["totalMinNodeCount"], each["totalMaxNodeCount"]) for each in pools.values()] == [
        (0, 12),
        (0, 1),
    ]
    assert view.get("resourcequota")["spec"]["hard"] == {"requests.nvidia.com/gpu": "12"}
    assert kube.get("storageclass", "daskup-homes")["reclaimPolicy"] == "Retain"
    eventually(lambda: kube.get("pvc", "claim-ada", view.namespace)["status"]["phase"] == "Bound")
    assert kube.get("pv", "pvc-1234")["spec"]["csi"]["volumeHandle"].endswith("/us-central1-a/disks/pvc-1234")

    settings["jupyterhub"] |= {"publicHost": "hub.example.com", "letsEncryptEmail": "ops@example.com"}
    gke_stack.configure(**settings, maxLifetime="never")
    pack = policy.copy_pack(gke_stack.home.parent)
    assert policy.violations(gke_stack.pulumi("preview", "--policy-pack", pack, expect="failure").output) == {
        "no-world-open-ports": {"cluster-hub"},
        "cluster-lifetime": {"cluster-gateway"},
    }

    of_another_class = json.dumps({"spec": {"persistentVolumeReclaimPolicy": "Delete"}})
    kube.kubectl("patch", "pv", "pvc-1234", "--patch", of_another_class)
    watch = [
        "kubectl",
        "get",
        "pv",
        "pvc-1234",
        "--watch-only",
        "--output=jsonpath={.spec.persistentVolumeReclaimPolicy} ",
    ]
    with subprocess.Popen(watch, env=environment(kube.env), stdout=subprocess.PIPE, text=True) as policies:
        try:
            said = gke_stack.pulumi("destroy", "--yes", "--skip-preview").output
        finally:
            policies.terminate()
        assert policies.stdout.read().split()[-1] == "Retain"
    assert "set daskup:gke.homeDisks to {claim-ada: pvc-1234}" in said
    assert kube.get("namespace", view.namespace) is None
