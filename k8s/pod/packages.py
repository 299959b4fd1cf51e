"""Installs with pip what the image lacks."""

import logging
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from daskup.node.folder import write_private

log = logging.getLogger(__name__)

FAILURE_ADVICE = "pip failed. Check daskup:packages, or use an image that has them."


def install_packages(packages: Mapping[str, Any], folder: Path, python: Callable[[list[str]], int]) -> int:
    missing = [each for module, each in packages["ifMissing"].items() if not find_spec(module)]
    if not (requirements := [*missing, *packages["always"]]):
        return 0
    log.info("Installing %s packages with pip", len(requirements))
    # Not the image's EXTRA_PIP_PACKAGES, which splits `a >= 1` into three.
    file = folder / "requirements.txt"
    write_private(file, "\n".join(requirements))
    options = ["--no-input", "--no-cache-dir", "--disable-pip-version-check", "--requirement", str(file)]
    return python(["-m", "pip", "install", *options])
