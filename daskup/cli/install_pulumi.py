"""Gets a Pulumi CLI for someone who has none. `python -m` on this module prints the CLI's path."""

import os
import shutil
import subprocess
import sys

import click

from daskup.client.pulumi_cli import find_pulumi, private_install
from daskup.errors import DaskupError
from daskup.home import private_folder

_INSTALL_SECONDS = 600
_OFFICIAL_INSTALLER = "import sys, pulumi.automation as a; a.PulumiCommand.install(root=sys.argv[1])"
_CONDA_PACKAGES = ("pulumi-core", "pulumi-sdk-python")  # The second is the Python language host.


def ensure_pulumi() -> str:
    if found := find_pulumi():
        return found
    private_folder()
    failures = []
    for source, command in _installers().items():
        click.echo(f"Installing the Pulumi CLI from {source} into {private_install()}", err=True)
        shutil.rmtree(private_install(), ignore_errors=True)
        try:
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=_INSTALL_SECONDS
            )
            if done.returncode == 0 and (found := find_pulumi()):
                return found
            failure = (done.stderr.strip().splitlines() or ["it installed no CLI"])[-1]
        except subprocess.TimeoutExpired:
            failure = f"it did not finish in {_INSTALL_SECONDS} s"
        click.echo(f"That failed: {failure}", err=True)
        failures.append(source)
    shutil.rmtree(private_install(), ignore_errors=True)
    raise DaskupError(
        f"The Pulumi CLI could not be installed from {' or '.join(failures)}. Install it yourself and put it "
        "on PATH. With micromamba, mamba or conda on PATH, daskup also tries conda-forge."
    )


def _installers() -> dict[str, list[str]]:
    prefix = str(private_install())
    installers = {"Pulumi's installer": [sys.executable, "-c", _OFFICIAL_INSTALLER, prefix]}
    tools = ("micromamba", "mamba", "conda", os.environ.get("MAMBA_EXE"), os.environ.get("CONDA_EXE"))
    if conda := next(filter(None, map(shutil.which, filter(None, tools))), None):
        options = ["--yes", "--quiet", "--no-deps", "--override-channels", "--channel", "conda-forge"]
        installers["conda-forge"] = [conda, "create", *options, "--prefix", prefix, *_CONDA_PACKAGES]
    return installers


if __name__ == "__main__":
    try:
        print(ensure_pulumi())
    except DaskupError as error:
        sys.exit(f"error: {error}")
