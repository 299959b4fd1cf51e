"""Finds Pulumi's command line."""

import os
import shutil
from pathlib import Path

from daskup.home import home


def pulumi_home() -> Path:
    return Path(os.environ.get("PULUMI_HOME") or "~/.pulumi").expanduser()


def private_install() -> Path:
    return home() / "pulumi"


def find_pulumi() -> str | None:
    """The user's own comes first."""
    places = [*os.get_exec_path(), pulumi_home() / "bin", private_install() / "bin"]
    found = shutil.which("pulumi", path=os.pathsep.join(map(str, places)))
    return found and str(Path(found).absolute())
