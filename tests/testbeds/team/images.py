"""Stand-ins for the charts' images: the real programs on busybox, with the real users and entrypoints."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from tests.testbeds.docker import image
from tests.testbeds.docker import tools as docker_tools
from tests.testbeds.team import FOLDER

ARCHIVE = FOLDER / "images.tar"
GATEWAY = "ghcr.io/dask/dask-gateway-server:2026.3.0"
TRAEFIK = "docker.io/traefik:3.3.5"
HUB = "quay.io/jupyterhub/k8s-hub:4.4.0"
PROXY = "quay.io/jupyterhub/configurable-http-proxy:5.2.0"
_UID = 1000
_ENV = {"Env": ["PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8"]}
# The real images' versions, which conflict with the project's constraints.
_GATEWAY_PACKAGES = (
    "aiohttp==3.13.4",
    "dask-gateway-server[kubernetes]==2026.3.0",
    "kubernetes-asyncio==35.0.1",
    "traitlets==5.14.3",
)
_HUB_PACKAGES = (
    "aiohttp==3.14.1",
    "jupyterhub==5.5.0",
    "jupyterhub-idle-culler==1.4.0",
    "jupyterhub-kubespawner==7.0.0",
    "kubernetes-asyncio==36.1.0",
    "oauthenticator==17.4.0",
    "pycurl==7.46.0",
    "sqlalchemy==2.0.50",
    "tornado==6.5.7",
    "traitlets==5.15.1",
)


def load(kube):
    """Only the tests that need these images wait for them."""
    kube.import_images(ARCHIVE)
    # Traefik 3.0 watches Endpoints, and the chart grants only the EndpointSlices that later ones watch.
    common = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "testbed-endpoints"}}
    rule = {"apiGroups": [""], "resources": ["endpoints"], "verbs": ["list", "watch"]}
    binding = {
        "roleRef": {"kind": "ClusterRole", **common["metadata"]},
        "subjects": [{"kind": "Group", "name": "system:serviceaccounts"}],
    }
    kube.apply(
        common | {"kind": "ClusterRole", "rules": [rule]}, common | {"kind": "ClusterRoleBinding", **binding}
    )


def assemble(conda):
    """`conda` is an environment with Traefik and the hub's proxy."""
    with tempfile.TemporaryDirectory(dir=FOLDER) as name:
        scratch = Path(name)
        python = scratch / "python"
        image.add_python(python)
        image.add_shared_libraries(python, sys.executable)
        shutil.copy(_unpacked("tini-static"), python / "usr/local/bin/tini")
        # Only Python is shared, so that a configuration cannot import what its real image lacks.
        gateway, hub, traefik, proxy = (scratch / part for part in ("gateway", "hub", "traefik", "proxy"))
        images = [
            ([GATEWAY], [python, gateway], _ENV | _add_gateway(gateway)),
            ([HUB], [python, hub], _ENV | _add_hub(hub)),
            ([TRAEFIK], [traefik], _ENV | _add_traefik(traefik, conda)),
            ([PROXY], [proxy], _ENV | _add_proxy(proxy, conda)),
        ]
        image.pack(ARCHIVE, images)


def _unpacked(program):
    return shutil.which(program, path=docker_tools.unpacked_env()["PATH"])


def _add_gateway(root):
    _add_service(root, "dask", _GATEWAY_PACKAGES)
    return {
        "User": "dask:dask",
        "WorkingDir": "/home/dask",
        "Entrypoint": ["tini", "-g", "--"],
        "Cmd": ["dask-gateway-server", "--config", "/etc/dask-gateway/dask_gateway_config.py"],
    }


def _add_hub(root):
    _add_service(root, "jovyan", _HUB_PACKAGES)
    (root / "srv/jupyterhub").mkdir(parents=True)
    shutil.chown(root / "srv/jupyterhub", _UID, _UID)
    # Without these, pycurl fails before it has seen a server's certificate.
    (root / "etc/ssl/certs").mkdir(parents=True)
    shutil.copy(next(root.glob("**/certifi/cacert.pem")), root / "etc/ssl/certs/ca-certificates.crt")
    return {
        "User": "jovyan",
        "WorkingDir": "/srv/jupyterhub",
        "Entrypoint": ["tini", "--"],
        "Cmd": ["jupyterhub", "--config", "/usr/local/etc/jupyterhub/jupyterhub_config.py"],
    }


def _add_service(root, user, pins):
    image.add_base(root, _unpacked("busybox"), {user: (_UID, f"home/{user}")})
    image.add_packages(root, pins, constraints=os.devnull)
    image.add_shared_libraries(root, sys.executable)


def _add_traefik(root, conda):
    image.add_base(root, _unpacked("busybox"), {})
    shutil.copy(conda / "bin/traefik", root / "usr/local/bin")
    # It needs the loader, which ldd does not list for a program without libraries.
    image.add_shared_libraries(root, "/bin/sh")
    return {"Entrypoint": ["traefik"]}


def _add_proxy(root, conda):
    name, folder = "configurable-http-proxy", "srv/configurable-http-proxy"
    image.add_base(root, _unpacked("busybox"), {})
    shutil.copy(conda / "bin/node", root / "usr/local/bin")
    image.add_shared_libraries(root, conda / "bin/node")
    shutil.copytree(conda / "lib/node_modules" / name, root / folder, symlinks=True)
    (root / "usr/local/bin" / name).symlink_to(f"/{folder}/bin/{name}")
    return {"User": "65534", "WorkingDir": f"/{folder}", "Entrypoint": [name]}
