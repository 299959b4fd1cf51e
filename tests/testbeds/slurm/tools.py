"""Fetches, before the network is cut off, Slurm and OpenSSH. Installs nothing."""

import hashlib
import os
import shutil
import sys
from pathlib import Path

from tests.testbeds.commands import ROOT, execute
from tests.testbeds.docker.tools import unpack_debian_packages

FOLDER = ROOT / ".venv" / "testbed-slurm"
READY = FOLDER / "ready"
USR = FOLDER / "debian" / "usr"
_PACKAGES = ("munge", "openssh-client", "openssh-server", "slurm-client", "slurmctld", "slurmd")
_COMMANDS = ("sacct", "salloc", "sbatch", "sbcast", "scancel", "scontrol", "sinfo", "squeue", "srun")


def download():
    if os.geteuid() or not shutil.which("apt-get"):
        print("Skipping the Slurm testbed: it needs root and apt-get.", file=sys.stderr)
        return
    stamp = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()
    if READY.exists() and READY.read_text() == stamp:
        return
    print("Downloading the Slurm testbed.", file=sys.stderr)
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    unpack_debian_packages(_PACKAGES, USR.parent)
    if (libraries := USR.parent / "lib").exists():
        shutil.copytree(libraries, USR / "lib", symlinks=True, dirs_exist_ok=True)
    shutil.rmtree(USR / "share")
    # Installing the packages would have made these links.
    for daemon in list(USR.glob("sbin/*-wlm")):
        daemon.with_name(daemon.name.removesuffix("-wlm")).symlink_to(daemon.name)
    # As on many sites, only a login shell finds the commands.
    (USR / "slurm/bin").mkdir(parents=True)
    for name in _COMMANDS:
        (USR / "bin" / name).rename(USR / "slurm/bin" / name)
    execute("chmod", "-R", "a+rX", USR)
    READY.write_text(stamp)
