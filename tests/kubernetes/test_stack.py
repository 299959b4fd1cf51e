"""The real Pulumi engine, onto a real Kubernetes whose pods run, on CPU."""

import json

import pytest

from daskup.backends.kubernetes.layout import pack_files
from tests.testbeds import releases
from tests.testbeds.commands import eventually
from tests.testbeds.docker.image import OTHER_TAG, TAG
from tests.testbeds.kubernetes.view import View

SECRET = 'it\'s "$(DASKUP_POD)" ${name}\nhunter2'
INSIDE = """
import json, os, pathlib, socket
import psutil
from distributed import Client

def look():
    mounts = pathlib.Path("/proc/mounts").read_text()
    listening = {each.laddr for each in psutil.net_connections() if each.status == "LISTEN"}
    return {
        "uid": os.getuid(),
        "entrypoint": os.environ.get("THROUGH_ENTRYPOINT"),
        "secret": os.environ["TOKEN"],
        "shm": "tmpfs /dev/shm" in mounts,
        "token": "serviceaccount" in mounts or "/daskup/account" in mounts,
        "dashboard": [ip for ip, port in listening if port == 8787],
    }

with Client() as client:
    print(json.dumps([look(), *client.run(look).values()]))
"""


def worker_count(stack):
    return stack.smoke()["checks"]["workers"]["detail"]


@pytest.mark.timeout(1200)
@pytest.mark.long
def test_from_up_to_destroy(stack, kube):
    settings = {"env": {"TOKEN": SECRET}}
    stack.configure(workers=3, **settings)
    said = stack.pulumi("up", "--yes").output
    assert f"3 workers with pandas, on the Kubernetes at {kube.server} (context testbed)" in said
    view = View(kube, stack)
    assert view.outputs["schedulerAddress"] == f"tls://{view.name}.{view.namespace}.svc:8786"
    report = stack.smoke()
    assert report["ok"]
    assert report["checks"]["transfer"]["status"] == "pass"
    assert "127.0.0.1" in report["checks"]["scheduler"]["detail"]

    (stack.folder / "inside.py").write_text(INSIDE)
    head, *workers = json.loads(stack.daskup("run", "inside.py").stdout)
    assert head["dashboard"] == ["127.0.0.1"]
    assert len(workers) == 3
    for seen in (head, *workers):
        del seen["dashboard"]
        assert seen == {"uid": 1001, "entrypoint": "1", "secret": SECRET, "shm": True, "token": False}
    public = stack.pulumi("stack", "export").stdout + view.kubectl("get", "all,cm", "-o", "json").stdout
    assert not [word for word in ("PRIVATE KEY", "hunter2", kube.token) if word in public]
    assert kube.token not in json.dumps(view.outputs)
    assert set(view.get("secret", "worker")["data"]) & {"scheduler.key", "client.key"} == set()
    assert "Registered to" in view.kubectl("logs", f"deployment/{view.name}-worker").stdout
    view.kubectl("wait", "pods", "--all", "--for=condition=Ready")

    first = view.pods()
    stack.pulumi("up", "--yes", "--skip-preview", "--expect-no-changes")

    # The count and the time limits restart nothing.
    stack.configure(workers=2, maxLifetime="1h", **settings)
    parts = ("job-guard", "results", "fleet", "ready")
    assert stack.preview() == {f"cluster-{part}": "update" for part in parts}
    stack.up()
    assert set(view.pods()) < set(first)
    assert worker_count(stack) == "2 of 2 workers joined"

    settings |= {"workers": 2, "workerOptions": {"nthreads": 2}}
    stack.configure(**settings)
    assert {name: op for name, op in stack.preview().items() if op != "update"} == {
        "cluster-fleet": "replace"
    }
    stack.up()
    second = view.pods()
    assert (len(second), set(second) & set(first)) == (2, set())
    (stack.folder / "threads.py").write_text(
        "import distributed as d\nprint(*d.Client().nthreads().values())"
    )
    assert stack.daskup("run", "threads.py").stdout == "2 2\n"

    # Someone deletes two objects and edits a third.
    view.kubectl("delete", f"service/{view.name}", f"deployment/{view.name}-worker")
    view.kubectl("patch", "networkpolicy", view.name, "--type=merge", '--patch={"spec":{"ingress":[{}]}}')
    said = stack.up(expect="failure").output
    assert f"Someone deleted services/{view.name}, deployments/{view.name}-worker" in said
    assert "--refresh" in said
    stack.daskup("up", "--yes", "--refresh")
    assert len(view.get("networkpolicy")["spec"]["ingress"]) == 2
    assert view.pods("head").keys() <= second.keys()
    assert worker_count(stack) == "2 of 2 workers joined"

    stack.configure(idleTimeout="3s", verify=False, **settings)
    stack.up()
    eventually(lambda: not view.pods(), 90)
    assert view.replicas() == [0, 0]
    assert "because it was idle for 3s" in stack.smoke(expect=1)["checks"]["scheduler"]["detail"]

    # A pod with no GPU reads what earlier heads stored, beside what release 0.1.0 left in an annotation.
    (old,) = (releases.FOLDER / "0.1.0/jobs").iterdir()
    left = {f"jobs/{old.name}/{name}": (old / name).read_bytes() for name in ("job.json", "stdout")}
    kept = f"daskup/kept={pack_files(left)}"
    view.kubectl("annotate", "--overwrite", f"deployment/{view.name}-worker", kept)
    jobs = {each["script"]: each["id"] for each in json.loads(stack.daskup("jobs", "--json").stdout)}
    assert stack.daskup("attach", jobs["threads.py"]).stdout == "2 2\n"
    assert stack.daskup("attach", old.name).stdout == "written for later\n"
    assert (jobs.keys(), len(view.pods("files"))) == ({"inside.py", "threads.py", "job.py"}, 1)

    stack.configure(**settings)
    stack.up()
    assert view.pods("files") == {}
    saved = stack.folder / "saved.json"
    saved.write_text(json.dumps(view.outputs["connection"]))
    assert stack.daskup("run", "--outputs", saved, "threads.py").stdout == "2 2\n"

    stack.pulumi("destroy", "--yes", "--skip-preview")
    assert (view.objects(), kube.get("namespace", view.namespace)) == ([], None)


READS_SOURCES = """
import os, pathlib, socket
from distributed import Client

def look():
    pathlib.Path("/scratch", socket.gethostname()).write_text("mine")
    seen = [os.environ[name] for name in ("DB_PASSWORD", "MODE")] + [open("/etc/database/PASSWORD").read()]
    return " ".join([*seen, str(os.access("/lake", os.W_OK))])

print(look(), *Client().run(look).values(), len(os.listdir("/scratch")), sep="\\n")
"""


@pytest.mark.long
@pytest.mark.timeout(900)
def test_jobs_get_the_users_claims_secrets_and_config_maps(stack, kube):
    kube.kubectl("create", "namespace", "mounted")
    volumes = [
        {"claim": "lake", "mountPath": "/lake"},
        {"claim": "scratch", "mountPath": "/scratch", "writable": True},
        {"secret": "database", "mountPath": "/etc/database"},
    ]
    variables = [{"secret": "database", "prefix": "DB_"}, {"configMap": "flags"}]
    section = {"namespace": "mounted", "volumes": volumes, "envFrom": variables}
    stack.configure(workers=2, env={"MODE": "ours"}, kubernetes=section)
    said = stack.daskup("up", "--yes", expect=2).output
    assert "daskup:kubernetes.envFrom: the ConfigMap flags does not exist in the namespace mounted" in said

    kube.kubectl(
        "create", "secret", "generic", "database", "--from-literal=PASSWORD=hunter2", "-n", "mounted"
    )
    kube.kubectl("create", "configmap", "flags", "--from-literal=MODE=theirs", "-n", "mounted")
    for name in ("lake", "scratch"):
        spec = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
        metadata = {"name": name, "namespace": "mounted"}
        kube.apply({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec})
    stack.up()
    (stack.folder / "sources.py").write_text(READS_SOURCES)
    assert stack.daskup("run", "sources.py").stdout.splitlines() == ["hunter2 ours hunter2 False"] * 3 + ["2"]
    stack.daskup("down", "--yes", "--discard-results")
    assert [each["metadata"]["name"] for each in kube.get("pvc", namespace="mounted")] == ["lake", "scratch"]
    kube.kubectl("delete", "namespace", "mounted", "--wait=false")


@pytest.mark.long
def test_a_new_image_rolls_pods_that_hold_every_gpu_and_the_lifetime_ends_them(stack, kube):
    # A resource of which the node has no more stands for its GPUs, since the pods have to run.
    kube.kubectl(
        "patch", "node", "node1", "--subresource=status", '-p={"status":{"capacity":{"a.b/gpu":"2"}}}'
    )
    settings = {"workers": 2, "kubernetes": {"resources": {"limits": {"a.b/gpu": 1}}}}
    stack.configure(**settings)
    stack.up()
    view = View(kube, stack)

    def images():
        return [pod["spec"]["containers"][0]["image"] for pod in view.pods().values()]

    assert images() == [TAG] * 2
    stack.configure(image=OTHER_TAG, **settings)
    stack.up()
    assert images() == [OTHER_TAG] * 2

    # A head that is evicted comes back with its workers, and with the lifetime that it had.
    started = view.get("deployment", "head")["metadata"]["annotations"]["daskup/run"]
    workers = view.pods("worker").keys()
    view.kubectl("delete", "pod", *view.pods("head"))
    eventually(lambda: stack.smoke(expect=None)["ok"], 120)
    assert view.pods("worker").keys() == workers
    assert view.get("deployment", "head")["metadata"]["annotations"]["daskup/run"] == started

    stack.configure(image=OTHER_TAG, maxLifetime="15s", verify=False, **settings)
    stack.up()
    eventually(lambda: not view.pods(), 90)
    assert "(maxLifetime)" in stack.smoke(expect=1)["checks"]["scheduler"]["detail"]

    stack.configure(workers=0)
    stack.up()
    assert (view.replicas(), stack.outputs()["schedulerAddress"]) == ([0, 0], "")
    assert stack.preview() == {}
