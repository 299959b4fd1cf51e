"""Fetches, before the network is cut off, what the tests install: wheels, tools and a second Python."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import threading
import tomllib
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest

from tests.testbeds.aws import simulator, terraform
from tests.testbeds.commands import ROOT, execute
from tests.testbeds.docker import tools as docker_tools
from tests.testbeds.google import provider as google_provider
from tests.testbeds.kubernetes import tools as kubernetes_tools
from tests.testbeds.slurm import tools as slurm_tools
from tests.testbeds.team import tools as team_tools

FOLDER = ROOT / ".venv" / "testbeds"
WHEELS = FOLDER / "wheels"
OTHER_PYTHON = FOLDER / "other-python" / "bin" / "python"
OFFLINE_PIP = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": WHEELS, "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
POLICY_REQUIREMENTS = ROOT / "examples/policy/requirements.txt"
POLICY_ENVIRONMENT = FOLDER / "policy"
ACTIONLINT = FOLDER / "actionlint" / "bin" / "actionlint"
OLDEST_PULUMI = FOLDER / "oldest-pulumi"
# In the project's own environment, every smoke run would train a model.
TRAINING = FOLDER / "training"
_TRAINING = ("joblib", "narwhals", "scikit-learn", "scipy", "threadpoolctl", "xgboost-cpu")
_CLIENT_ONLY = ("click", "distributed", "nvidia-ml-py", "pathspec", "pydantic", "python-dotenv", "rich")


def pip(python, *arguments):
    options = ["--quiet", "--disable-pip-version-check", "--constraint", ROOT / "constraints.txt"]
    subprocess.run([python, "-m", "pip", *arguments, *options], check=True)


def find_other_python():
    minors = [minor for minor in (11, 12, 13, 14) if minor != sys.version_info.minor]
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    for minor in minors:
        for python in (shutil.which(f"python3.{minor}"), *pyenv.glob(f"versions/3.{minor}.*/bin/python")):
            if (
                python
                and not subprocess.run([python, "-c", "import ensurepip"], capture_output=True).returncode
            ):
                return python
    if shutil.which("micromamba"):
        create = ["micromamba", "create", "-qy", "-c", "conda-forge", "-p", FOLDER / "conda"]
        subprocess.run([*create, f"python=3.{minors[0]}"], check=True)
        return FOLDER / "conda" / "bin" / "python"
    return None


def main():
    docker_tools.download()
    kubernetes_tools.download()
    team_tools.download()
    slurm_tools.download()
    terraform.download()
    simulator.download()
    google_provider.download()
    project = (ROOT / "pyproject.toml").read_text()
    wanted = project + "".join(
        map(Path.read_text, (ROOT / "constraints.txt", POLICY_REQUIREMENTS, Path(__file__)))
    )
    stamp = FOLDER / hashlib.sha256(wanted.encode()).hexdigest()
    if stamp.exists():
        return
    print("Downloading what the tests install.", file=sys.stderr)
    shutil.rmtree(FOLDER, ignore_errors=True)
    builders = ("editables", "hatchling", "pip", "setuptools", "wheel")
    dependencies = tomllib.loads(project)["project"]["dependencies"]
    pip(sys.executable, "download", "--dest", WHEELS, *builders, *dependencies, "gcsfs")
    oldest = "pulumi==" + re.search(r'"pulumi>=([\d.]+)', project)[1]
    execute(sys.executable, "-m", "pip", "install", "--no-deps", "--target", OLDEST_PULUMI, oldest)
    pip(sys.executable, "install", "--no-deps", "--no-compile", "--target", TRAINING, *_TRAINING)
    # The policy pack's versions conflict with the project's.
    policy = ("--quiet", "--disable-pip-version-check", "--requirement", POLICY_REQUIREMENTS)
    execute(sys.executable, "-m", "pip", "download", "--dest", WHEELS, *policy)
    execute(sys.executable, "-m", "venv", POLICY_ENVIRONMENT)
    execute(POLICY_ENVIRONMENT / "bin/pip", "install", *policy, env=OFFLINE_PIP)
    if shutil.which("micromamba"):
        place = ("-p", ACTIONLINT.parents[1])
        execute("micromamba", "create", "-qy", "--no-deps", "-c", "conda-forge", *place, "actionlint")
    if other := find_other_python():
        subprocess.run([other, "-m", "venv", OTHER_PYTHON.parents[1]], check=True)
        pip(OTHER_PYTHON, "install", *_CLIENT_ONLY)
    stamp.touch()


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        return None


@contextmanager
def serve_wheels(address, folder=WHEELS):
    """Gives the variables that lead a pod's pip to them."""
    handler = partial(_QuietHandler, directory=folder)
    with ThreadingHTTPServer((address, 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield {
                "PIP_NO_INDEX": "1",
                "PIP_TRUSTED_HOST": address,
                "PIP_FIND_LINKS": f"http://{address}:{server.server_port}",
            }
        finally:
            server.shutdown()


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{reason}; scripts/test provides it")


def require_only_loopback():
    if [name for name, link in psutil.net_if_stats().items() if link.isup and name != "lo"]:
        unavailable("these tests need a network with only loopback")


def require(path):
    if not path.exists():
        unavailable(f"{path} is missing")


if __name__ == "__main__":
    main()
