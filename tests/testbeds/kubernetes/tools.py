"""Fetches, before the network is cut off, the programs of a Kubernetes node. Installs nothing."""

import hashlib
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.testbeds.commands import ROOT, execute
from tests.testbeds.docker import image
from tests.testbeds.docker import tools as docker_tools

FOLDER = ROOT / ".venv" / "testbed-kubernetes"
READY = FOLDER / "ready"
KUBECTL_BIN = FOLDER / "kubectl-bin"
PAUSE_TAG = "localhost/pause:test"
_CONDA = (
    *(f"kubernetes-{part}=1.34" for part in ("client", "node", "server")),
    *("coredns", "etcd", "runc"),
)
_DEBIAN = ("busybox-static", "containerd", "containernetworking-plugins", "iptables", "openssl")


def download():
    """Comes after the Docker testbed's, whose image the pods run."""
    if not docker_tools.READY.exists():
        print("Skipping the Kubernetes testbed: it needs root, apt-get and micromamba.", file=sys.stderr)
        return
    wanted = str(FOLDER) + Path(__file__).read_text() + Path(image.__file__).read_text()
    stamp = hashlib.sha256(wanted.encode()).hexdigest()
    if READY.exists() and READY.read_text() == stamp:
        return
    print("Downloading the Kubernetes testbed.", file=sys.stderr)
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    conda, debian = FOLDER / "conda", FOLDER / "debian"
    with ThreadPoolExecutor() as background:
        unpacking = background.submit(docker_tools.unpack_debian_packages, _DEBIAN, debian)
        execute("micromamba", "create", "-qy", "-c", "conda-forge", "-p", conda, *_CONDA)
        unpacking.result()
    # Installing the package would have made these links.
    for name in ("iptables", "iptables-restore", "iptables-save"):
        (debian / "usr/sbin" / name).symlink_to("xtables-nft-multi")
    image.assemble_pause(FOLDER / "pause.tar", next(debian.glob("**/bin/busybox")), PAUSE_TAG)
    # The client has a folder of its own, so that the other programs shadow nothing in a test.
    KUBECTL_BIN.mkdir()
    (KUBECTL_BIN / "kubectl").symlink_to(conda / "bin/kubectl")
    # The node runs as another user.
    execute("chmod", "-R", "a+rX", FOLDER)
    READY.write_text(stamp)
