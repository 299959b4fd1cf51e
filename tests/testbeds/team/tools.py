"""Fetches, before the network is cut off, Helm, a browser, the charts' programs and a notebook's wheels."""

import hashlib
import shutil
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.testbeds.commands import ROOT, execute
from tests.testbeds.docker import tools as docker_tools
from tests.testbeds.team import FOLDER, images

READY = FOLDER / "ready"
HELM = FOLDER / "conda/bin/helm"
WHEELS = FOLDER / "wheels"
UNPACKED = FOLDER / "debian"
# The chart's Traefik, 3.3, is not packaged. 3.6 would need to read every ConfigMap.
_CONDA = ("configurable-http-proxy=5.2.0", "kubernetes-helm>=3.19,<3.21", "traefik=3.0")
_DEBIAN = ("chromium", "fonts-dejavu-core")


def download():
    """Comes after the Docker testbed's, whose busybox and tini the images hold."""
    if not docker_tools.READY.exists():
        print("Skipping the team testbed: it needs root, apt-get and micromamba.", file=sys.stderr)
        return
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    notebook = project["optional-dependencies"]["notebook"]
    # The Docker testbed's stamp covers Python, the constraints and how images are assembled.
    inputs = (docker_tools.READY, Path(__file__), Path(images.__file__))
    wanted = str(notebook) + "".join(path.read_text() for path in inputs)
    stamp = hashlib.sha256(wanted.encode()).hexdigest()
    if READY.exists() and READY.read_text() == stamp:
        return
    print("Downloading the team testbed.", file=sys.stderr)
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    conda = HELM.parents[1]
    execute("micromamba", "create", "-qy", "-c", "conda-forge", "-p", conda, *_CONDA)
    options = ["--only-binary=:all:", "--dest", WHEELS, "--constraint", ROOT / "constraints.txt"]
    with ThreadPoolExecutor() as background:
        unpacking = background.submit(docker_tools.unpack_debian_packages, _DEBIAN, UNPACKED)
        wheels = background.submit(execute, sys.executable, "-m", "pip", "download", *options, *notebook)
        images.assemble(conda)
        unpacking.result()
        wheels.result()
    READY.write_text(stamp)
