"""The example policy pack, with an environment that was built beforehand."""

import re
import shutil

from tests.testbeds import downloads
from tests.testbeds.commands import ROOT


def copy_pack(folder):
    downloads.require(downloads.POLICY_ENVIRONMENT)
    pack = shutil.copytree(ROOT / "examples/policy", folder / "policy")
    (pack / ".venv").symlink_to(downloads.POLICY_ENVIRONMENT)
    return pack


def violations(said):
    """The resources' names, by rule."""
    found = {}
    for rule, name in re.findall(r"\[mandatory\]\s+([\w-]+)\s+\(\S+ (\S+)\)", said):
        found.setdefault(rule, set()).add(name)
    return found
