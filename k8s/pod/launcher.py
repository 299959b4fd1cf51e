"""Prepares a pod that Gateway or the hub made, and then becomes its command.

Their configuration is not secret, so the variables come from a file, as the packages to install do.
"""

import argparse
import json
import logging
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NoReturn

from daskup.k8s.pod.packages import FAILURE_ADVICE, install_packages
from daskup.k8s.pod.shared import LAUNCH_FILE, PodFolder

log = logging.getLogger(__name__)

# Gateway deletes a scheduler's pod, and its log, the moment that it ends.
_TIME_TO_READ_THE_LOG = 5


def launch(words: list[str], folder: PodFolder, boot: Path, secret: Path) -> NoReturn:
    """`words` are ROLE [--last=FLAG]... -- COMMAND..., of which empty ones must survive."""
    parser = argparse.ArgumentParser(prog="daskup-pod launch")
    parser.add_argument("role")
    parser.add_argument("--last", action="append", default=[], help="goes after the command")
    end = words.index("--")
    options, command = parser.parse_args(words[:end]), words[end + 1 :]
    given = json.loads((secret / LAUNCH_FILE).read_bytes())
    env = {**os.environ, **given["env"]}

    def python(arguments: list[str]) -> int:
        return subprocess.call([sys.executable, *arguments], env=env)

    if status := install_packages(given["packages"][options.role], folder.path, python):
        log.error(FAILURE_ADVICE)
        time.sleep(_TIME_TO_READ_THE_LOG)
        sys.exit(status)
    shutil.copyfile(boot / "agent.zip", folder.agent)  # Kubernetes changes mounted files under a pod.
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder.agent), env.get("PYTHONPATH")]))
    os.execvpe(command[0], [*command, *options.last], env)
