"""The pods that Gateway's own code builds from our values, and the same commands as processes."""

import asyncio
import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dask_gateway_server.backends.kubernetes import KubeBackend
from dask_gateway_server.backends.kubernetes.controller import KubeController
from dask_gateway_server.models import User
from dask_gateway_server.tls import new_keypair
from dask_gateway_server.utils import FrozenAttrDict
from traitlets.config import PyFileConfigLoader

from daskup.backends.kubernetes.layout import Names
from daskup.client.session import Session
from daskup.errors import ClusterError
from daskup.infra.gke import sizing
from daskup.infra.provisioner import expectations
from daskup.k8s.hub.gateway import gateway_values
from daskup.k8s.hub.launch import HubSpec
from daskup.k8s.pod_archive import build_pod_archive
from daskup.node.archive import build_archive
from daskup.record import Credentials
from tests.testbeds.commands import environment, eventually
from tests.testbeds.nodes import valid_settings

NAMES = Names("team", "daskup-etl-dev-0123456789")
ON = {"enabled": True}
_BASE = Path(__file__).parent / "charts/dask-gateway/files/api.py"
# The launcher's folders are fixed in a pod.
_LAUNCHER = """
import sys, tempfile
from pathlib import Path
root = Path(sys.argv[1])
sys.path.insert(0, str(root / "boot/pod.zip"))
from daskup.k8s.pod.launcher import PodFolder, launch
launch(sys.argv[2:], PodFolder(Path(tempfile.mkdtemp(dir=root))), root / "boot", root / "secret")
"""


def team_on_gke(**raw):
    settings = valid_settings(**{"target": "gke", "workers": 0, "gateway": ON, **raw})
    return HubSpec(settings, sizing.site_of(settings, sizing.pools_of(settings)), NAMES)


def config_over_base(team, folder):
    gateway = gateway_values(team, "digest")["gateway"]
    for kind in ("custom", "jupyterhub"):
        gateway["auth"].get(kind, {}).setdefault("config", {})
    settings = {"gateway": gateway, "apiUrl": "http://127.0.0.1:9/api", "instance": "dask-gateway-0123456789"}
    (folder / "settings.json").write_text(json.dumps(settings))
    extras = [text for _, text in sorted(gateway["extraConfig"].items())]
    return load_config("\n".join([_BASE.read_text(), *extras]), folder)


def load_config(text, folder):
    (folder / "config.py").write_text(text)
    return PyFileConfigLoader("config.py", str(folder)).load_config()


def cluster_config(config, **options):
    _, cluster = asyncio.run(KubeBackend(config=config).process_cluster_options(User("ada"), options))
    return FrozenAttrDict(json.loads(json.dumps(cluster.to_dict())))


def built_pods(config, **options):
    """The scheduler's and a worker's."""
    controller = KubeController(gateway_instance="dask-gateway-0123456789", api_url="http://127.0.0.1:9/api")
    cluster = cluster_config(config, **options)
    return [controller.make_pod("team", "one", cluster, is_worker=is_worker) for is_worker in (False, True)]


@contextmanager
def as_processes(team, local_connection, root, env):
    """A scheduler and one worker on loopback, with no Gateway to answer them. Gives the way to them."""
    certificate, key = (each.decode() for each in new_keypair("one"))
    files = {f"secret/{name}": text for name, text in team.launch_files(team.plan().dask, {}).items()}
    files |= {"credentials/dask.crt": certificate, "credentials/dask.pem": key, "credentials/api-token": "x"}

    def here(text):
        text = text.replace("/etc/dask-credentials", f"{root}/credentials").replace("/daskup/", f"{root}/")
        return text.replace("dask-one.team", "127.0.0.1").replace("$(DASK_GATEWAY_WORKER_NAME)", "worker-1")

    for folder in ("node", "boot", "secret", "credentials"):
        (root / folder).mkdir()
    for name, text in files.items():
        (root / name).write_text(here(text))
    (root / "boot/agent.zip").write_bytes(build_archive())
    (root / "boot/pod.zip").write_bytes(build_pod_archive())
    connection = local_connection.model_copy(
        update={
            "address": "tls://127.0.0.1:8786",
            "credentials": Credentials(authority=certificate, certificate=certificate, key=key),
            "expected": expectations(team.settings, 1, team.site.gpu, {}),
        }
    )
    with ExitStack() as running:
        processes = []
        for pod in built_pods(config_over_base(team, root)):
            (container,) = pod["spec"]["containers"]
            variables = {each["name"]: here(each["value"]) for each in container["env"] if "value" in each}
            variables["DASK_GATEWAY_WORKER_NAME"] = "worker-1"
            variables.pop("LD_LIBRARY_PATH", None)
            words = [sys.executable if word == "python" else here(word) for word in container["args"][3:]]
            command = [sys.executable, "-c", _LAUNCHER, root, *words]
            processes.append(
                running.enter_context(subprocess.Popen(command, env=environment(variables | env)))
            )
            running.callback(processes[-1].terminate)

        def has_joined():
            assert all(each.poll() is None for each in processes)
            try:
                with Session(connection, 5) as session:
                    return session.call("status")["workers"]
            except ClusterError:
                return False

        eventually(has_joined, 120)
        yield connection
