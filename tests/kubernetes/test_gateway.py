"""The real Gateway, its controller and Traefik, with no hub and no standing cluster."""

import json
import signal
import subprocess
import sys

import pytest

from tests.testbeds.commands import DASKUP, environment, eventually
from tests.testbeds.docker.image import OTHER_TAG
from tests.testbeds.kubernetes.view import View

OWN_CLUSTER = """
import sys, daskup
for user, password in (("ada", "wrong"), ("mallory", sys.argv[1]), ("mallory", "")):
    try:
        daskup.gateway(user=user, password=password).list_clusters()
    except Exception as error:
        print("refused", "401" in str(error))
gateway = daskup.gateway(user="ada", password=sys.argv[1])
cluster = gateway.new_cluster(image="other", size="small", shutdown_on_close=False)
cluster.scale(9)
client = cluster.get_client()
client.wait_for_workers(2)
print(client.submit(sum, [1, 2]).result(), len(daskup.gateway().list_clusters()))
"""
CELL = "%load_ext daskup\nget_ipython().run_cell_magic('daskup', '', 'print(6 * 7)')"
CONNECT = "import daskup\nwith daskup.connect() as client: print(client.submit(sum, [3, 4]).result())"
# Longer than the idle timeout, with no task.
QUIET_SCRIPT = (
    "import os, time\ntime.sleep(25)\nprint(os.environ['GREETING'], os.environ['THROUGH_ENTRYPOINT'])"
)


def dask_pods(kube, view):
    """One that has ended holds no GPU, and Kubernetes removes it a moment later."""
    pods = kube.get("pods", None, view.namespace, "gateway.dask.org/cluster")
    return [pod for pod in pods if pod["status"]["phase"] not in ("Succeeded", "Failed")]


@pytest.mark.long
@pytest.mark.timeout(1200)
def test_from_up_to_destroy(team_stack, kube, tmp_path):
    stack = team_stack
    stack.defaults["env"] |= {"GREETING": "it's $(HOME) {x}"}
    choices = {"images": {"other": OTHER_TAG}, "sizes": {"small": {"memory": "1Gi"}}}
    gateway = {"enabled": True, "users": ["ada"], "maxWorkers": 2, **choices}
    stack.configure(gateway=gateway)
    assert "Gateway answers" in stack.up().output
    view = View(kube, stack)
    assert stack.preview() == {}
    assert {each["spec"]["type"] for each in kube.get("services", None, view.namespace)} == {"ClusterIP"}
    password = view.outputs["passwords"]["ada"]
    in_the_open = (
        json.dumps(kube.get("configmaps", None, view.namespace)) + stack.pulumi("stack", "export").stdout
    )
    for secret in (password, view.outputs["connection"]["gateway"]["password"], "$(HOME) {x}"):
        assert secret not in in_the_open

    saved = tmp_path / "out.json"
    saved.write_text(json.dumps(view.outputs))
    report = stack.smoke("--outputs", saved, cwd=tmp_path)
    assert report["checks"]["workers"]["detail"] == "2 of 2 workers joined"
    assert {report["checks"][name]["status"] for name in ("authentication", "join", "transfer")} == {"pass"}
    assert dask_pods(kube, view) == []

    with subprocess.Popen([*DASKUP, "smoke"], cwd=stack.folder, env=environment(stack.env)) as cancelled:
        eventually(lambda: dask_pods(kube, view))
        cancelled.send_signal(signal.SIGTERM)
    assert (cancelled.returncode, dask_pods(kube, view)) == (130, [])

    said = stack.execute(sys.executable, "-c", OWN_CLUSTER, password)
    assert said.stdout.splitlines() == ["refused True"] * 3 + ["3 0"]
    assert "Scaling to 2 instead" in said.stderr
    assert [pod["spec"]["containers"][0]["image"] for pod in dask_pods(kube, view)] == [OTHER_TAG] * 3

    stack.configure(gateway=gateway | {"users": ["ada", "grace"], "idleTimeout": "15s", "commandWorkers": 1})
    stack.up()
    assert stack.outputs()["passwords"]["ada"] == password
    (tmp_path / "quiet.py").write_text(QUIET_SCRIPT)
    stack.daskup("run", "--detach", tmp_path / "quiet.py")
    in_use = json.loads(stack.daskup("status", "--json").stdout)["inUse"]
    assert {each["user"]: each["pods"] for each in in_use} == {"ada": 3, "daskup-jobs": 2}
    assert stack.daskup("attach").stdout == "it's $(HOME) {x} 1\n"
    (tmp_path / "cell.ipy").write_text(CELL)
    assert "42" in stack.execute(sys.executable, "-m", "IPython", tmp_path / "cell.ipy").stdout
    assert "Scheduler at" in stack.daskup("logs").stdout
    eventually(lambda: len(dask_pods(kube, view)) == 3)
    assert stack.execute(sys.executable, "-c", CONNECT).stdout == "7\n"
    assert "0 ended" in stack.daskup("stop").stdout

    said = stack.pulumi("destroy", "--yes", "--skip-preview").output
    assert said.index("Ended Gateway's running clusters: 1.") < said.index("cluster-gateway deleting")
    assert kube.get("namespace", view.namespace) is None


@pytest.mark.long
@pytest.mark.timeout(900)
def test_clusters_that_cannot_start_or_outstay_their_lifetime(team_stack, kube):
    stack = team_stack
    missing = {"controller": {"image": {"name": "localhost/none", "pullPolicy": "Never"}}}
    kube.set_gpus(8)
    stack.defaults |= {"gpu": "required", "maxGpus": 2, "packages": ["no-such-package"]}
    stack.configure(gateway={"enabled": True, "values": missing}, startTimeout="10s")
    said = stack.up(expect="failure").output
    assert "controller-dask-gateway" in said
    assert "ErrImageNeverPull" in said

    stack.configure(gateway={"enabled": True})
    stack.up()
    view = View(kube, stack)
    detail = stack.smoke(expect=1)["checks"]["scheduler"]["detail"]
    assert "No matching distribution found for no-such-package" in detail
    assert dask_pods(kube, view) == []

    stack.configure(gateway={"enabled": True, "maxLifetime": "45s"}, packages=None)
    stack.up()
    create = "import daskup; daskup.gateway().new_cluster(shutdown_on_close=False).scale(1)"
    stack.execute(sys.executable, "-c", create)
    eventually(lambda: view.get("resourcequota")["status"]["used"] == {"requests.nvidia.com/gpu": "2"})
    command = {"cwd": stack.folder, "env": environment(stack.env), "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*DASKUP, "smoke"], **command) as waiting:
        assert any("all 2 GPUs of daskup:maxGpus are in use" in line for line in waiting.stderr)
        waiting.terminate()
    eventually(lambda: not dask_pods(kube, view), 90)
    stack.pulumi("destroy", "--yes", "--skip-preview")


@pytest.mark.long
def test_smoke_waits_until_a_new_clusters_workers_are_warm(team_stack):
    team_stack.configure(gateway={"enabled": True}, warmUp=True)
    team_stack.up()
    said = team_stack.daskup("smoke")
    assert "Starting a cluster with Gateway, warming up the workers" in said.stderr
    assert "Smoke passed" in said.stdout
    team_stack.pulumi("destroy", "--yes", "--skip-preview")
