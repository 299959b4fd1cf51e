"""A real one-node Kubernetes cluster that runs pods, in a network namespace linked to the tests' own.

To hold one open: `unshare --net python -m tests.testbeds.kubernetes.cluster FOLDER [IMAGES.tar ...]`.
"""

import base64
import json
import os
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

from tests.testbeds.commands import environment, eventually, execute
from tests.testbeds.docker.engine import require_private_network
from tests.testbeds.docker.tools import IMAGE_ARCHIVE
from tests.testbeds.kubernetes import tools

NODE = "node1"
GPU = "nvidia.com/gpu"
_HERE = Path(__file__).parent
_ENDED = ("Succeeded", "Failed")
_LINK = "kubernetes"
_API_ADDRESS = "198.51.100.2"


class Kubernetes:
    """`env` lets a subprocess use it. Resource limits and network policies are not enforced."""

    host_address = "198.51.100.1"
    server = f"https://{_API_ADDRESS}:6443"

    def __init__(self, scratch_folder):
        require_private_network()
        self._scratch = Path(scratch_folder).resolve()
        self.logs = self._scratch / "node"
        shutil.rmtree(self.logs, ignore_errors=True)
        self.logs.mkdir(parents=True)
        self.token = secrets.token_hex(16)
        self.kubeconfig = self._scratch / "kubeconfig"
        self.env = {
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self._scratch / "kubectl-cache"),
            "PATH": os.pathsep.join([str(_HERE / "bin"), str(tools.KUBECTL_BIN), os.environ["PATH"]]),
            "TESTBED_PYTHON": sys.executable,
        }
        self._imported = set()
        self._daemons = self._start()
        try:
            eventually(self._started, seconds=180)
            # The file holds the server's certificate, then its issuer's.
            chain = (self.logs / "apiserver.crt").read_text()
            self.authority = chain[chain.rindex("-----BEGIN") :]
            self._write_kubeconfig(self.kubeconfig, self.token)
            eventually(lambda: self._schedulable(NODE))
        except BaseException:
            self.close()
            raise

    def close(self):
        """Ends the PID namespace's first process, which takes every daemon and pod with it."""
        # The kernel would remove the link too, but only some time after the namespace's end.
        execute("ip", "link", "delete", _LINK, expect=None)
        self._daemons.stdin.close()
        self._daemons.wait(timeout=60)

    def kubectl(self, *arguments, input=None, expect=0):  # noqa: A002
        """`expect` and the result are as for `execute`."""
        done = subprocess.run(
            [tools.KUBECTL_BIN / "kubectl", *map(str, arguments)],
            env=environment(self.env),
            input=input or "",
            capture_output=True,
            text=True,
            errors="replace",
            timeout=300,
        )
        done.output = done.stdout + done.stderr
        as_expected = done.returncode != 0 if expect == "failure" else expect in (None, done.returncode)
        assert as_expected, f"kubectl {arguments} exited with {done.returncode}:\n{done.output}"
        return done

    def get(self, kind, name=None, namespace=None, labels=None):
        """The named object, None if there is none; or a list. `labels` is a dict or a selector."""
        options = ["--output=json", f"--namespace={namespace or 'default'}"]
        if name:
            found = self.kubectl("get", kind, name, "--ignore-not-found", *options).stdout
            return json.loads(found) if found else None
        if isinstance(labels, dict):
            labels = ",".join(f"{key}={value}" for key, value in labels.items())
        return json.loads(self.kubectl("get", kind, f"--selector={labels or ''}", *options).stdout)["items"]

    def pods(self, namespace, labels=None):
        """Leaves out a deleted pod that has ended, since Kubernetes lists it for about a second more."""
        return [
            pod
            for pod in self.get("pods", None, namespace, labels)
            if "deletionTimestamp" not in pod["metadata"] or pod["status"]["phase"] not in _ENDED
        ]

    def apply(self, *manifests, dry_run=False):
        options = ["--server-side", "--validate=strict", f"--dry-run={'server' if dry_run else 'none'}"]
        stream = "\n".join(map(json.dumps, manifests))
        return self.kubectl("apply", *options, "--field-manager=testbed", "--filename=-", input=stream)

    def import_images(self, archive):
        """`archive` is in the format of `docker save`. Importing it again does nothing."""
        if archive not in self._imported:
            # The node's /run is mounted only in its own namespaces.
            socket = f"/proc/{self._daemons.pid}/root/run/containerd/containerd.sock"
            ctr = [tools.FOLDER / "debian/usr/bin/ctr", "--address", socket, "--namespace", "k8s.io"]
            execute(*ctr, "images", "import", archive)
            self._imported.add(archive)

    def set_gpus(self, count):
        """They count for scheduling only: there is no device plugin."""
        self._patch_status(NODE, {"capacity": {GPU: str(count)}})
        eventually(lambda: self.get("node", NODE)["status"]["allocatable"].get(GPU) == str(count))

    def add_fake_node(self, name, gpus=0, labels=None, taints=(), cpu="64", memory="512Gi"):
        """Pods are placed on it but never run. `taints` are as in a Node's spec."""
        labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", **(labels or {})}
        metadata = {"name": name, "labels": labels}
        self.apply({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": {"taints": [*taints]}})
        room = {"cpu": str(cpu), "memory": str(memory), "pods": "110", GPU: str(gpus)}
        ready = [{"type": "Ready", "status": "True"}]
        self._patch_status(name, {"capacity": room, "allocatable": room, "conditions": ready})
        eventually(lambda: self._schedulable(name))

    def remove_fake_node(self, name):
        self.kubectl("delete", "node", name)
        # No kubelet will ever confirm that they have stopped.
        self.kubectl(
            "delete", "pods", "--all-namespaces", f"--field-selector=spec.nodeName={name}", "--force"
        )

    @contextmanager
    def unreachable(self):
        route = ("unreachable", f"{_API_ADDRESS}/32")
        execute("ip", "route", "add", *route)
        try:
            yield
        finally:
            execute("ip", "route", "delete", *route)

    def kubeconfig_for(self, namespace, service_account):
        created = self.kubectl("create", "token", service_account, "--namespace", namespace, "--duration=24h")
        path = self._scratch / f"kubeconfig-{namespace}-{service_account}"
        self._write_kubeconfig(path, created.stdout.strip())
        return path

    def _start(self):
        isolate = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
        settings = {
            "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
            "LINK": _LINK,
            "HOST_ADDRESS": self.host_address,
            "API_ADDRESS": _API_ADDRESS,
            "PAUSE_TAG": tools.PAUSE_TAG,
            "TOKEN": self.token,
        }
        with (self.logs / "start.log").open("w") as log:
            # The pipe also closes if pytest is killed, so nothing outlives it.
            return subprocess.Popen(
                [*isolate, "sh", _HERE / "isolate.sh", tools.FOLDER, IMAGE_ARCHIVE, self.logs],
                env=settings,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _started(self):
        assert self._daemons.poll() is None, f"The node stopped:\n{(self.logs / 'start.log').read_text()}"
        return (self.logs / "started").exists()

    def _schedulable(self, name):
        taints = self.get("node", name)["spec"].get("taints", [])
        return all(taint["key"] != "node.kubernetes.io/not-ready" for taint in taints)

    def _patch_status(self, node, status):
        self.kubectl("patch", "node", node, "--subresource=status", "--patch", json.dumps({"status": status}))

    def _write_kubeconfig(self, path, token):
        authority = base64.b64encode(self.authority.encode()).decode()
        cluster = {"server": self.server, "certificate-authority-data": authority}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "testbed",
            "clusters": [{"name": "testbed", "cluster": cluster}],
            "users": [{"name": "testbed", "user": {"token": token}}],
            "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "testbed"}}],
        }
        path.write_text(json.dumps(config, indent=2))


def hold_open(folder, archives):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    exports = folder / "env"
    exports.unlink(missing_ok=True)
    with closing(Kubernetes(folder)) as cluster:
        execute("ip", "link", "set", "lo", "up")
        for archive in archives:
            cluster.import_images(archive)
        values = cluster.env | {"TESTBED_PID": str(os.getpid()), "TESTBED_HOST": cluster.host_address}
        exports.write_text("".join(f"export {name}={shlex.quote(value)}\n" for name, value in values.items()))
        print(f"Ready: . {exports}; nsenter --target $TESTBED_PID --net COMMAND", flush=True)
        try:
            signal.pause()
        finally:
            exports.unlink()


if __name__ == "__main__":
    hold_open(Path(sys.argv[1]).resolve(), sys.argv[2:])
