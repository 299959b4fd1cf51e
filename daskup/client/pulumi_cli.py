"""Finds and runs Pulumi's command line."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from daskup.errors import DaskupError, UsageError
from daskup.home import home

_SECONDS = 300


def pulumi_home() -> Path:
    return Path(os.environ.get("PULUMI_HOME") or "~/.pulumi").expanduser()


def private_install() -> Path:
    return home() / "pulumi"


def find_pulumi() -> str | None:
    """Prefer the user's own Pulumi to the one that daskup installed."""
    places = [*os.get_exec_path(), pulumi_home() / "bin", private_install() / "bin"]
    found = shutil.which("pulumi", path=os.pathsep.join(map(str, places)))
    return found and str(Path(found).absolute())


def run_quietly(
    arguments: Sequence[str], folder: Path, env: Mapping[str, str], stdin: str = ""
) -> subprocess.CompletedProcess[str]:
    if (pulumi := find_pulumi()) is None:
        raise UsageError(
            "The Pulumi CLI is not installed, so the stack cannot be read. Run `daskup up`, which "
            "installs it, or use an outputs file: --outputs FILE, or outputs=FILE in Python."
        )
    try:
        return subprocess.run(
            [pulumi, *arguments, "--non-interactive"],
            cwd=folder,
            env={**env, "PULUMI_SKIP_UPDATE_CHECK": "true"},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise UsageError(f"Pulumi's backend gave no answer in {_SECONDS} s.") from None


def output_of(done: subprocess.CompletedProcess[str]) -> str:
    if done.returncode:
        raise DaskupError(f"`pulumi {' '.join(done.args[1:3])}` said: {complaint_of(done)}")
    return done.stdout


def complaint_of(done: subprocess.CompletedProcess[str]) -> str:
    return done.stderr.strip().removeprefix("error: ")
