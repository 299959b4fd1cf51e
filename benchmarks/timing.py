"""Rounds of timed commands, each in an empty folder with a Pulumi state of its own."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from daskup.cli.install_pulumi import ensure_pulumi

DASKUP = [sys.executable, "-P", "-m", "daskup"]


class Stopwatch:
    def __init__(self, root: Path, figures: dict[str, list[float]]) -> None:
        self.figures = figures
        self._root = root
        self.env = os.environ | {
            "DASKUP_HOME": str(root / "home"),
            "PULUMI_BACKEND_URL": f"file://{root}",
            "PULUMI_CONFIG_PASSPHRASE": "benchmark",
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            "PATH": f"{Path(ensure_pulumi()).parent}{os.pathsep}{os.environ['PATH']}",
        }

    def run(self, label: str | None, *command: str) -> bytes:
        began = time.monotonic()
        done = subprocess.run(command, cwd=self._root, env=self.env, check=True, capture_output=True)
        if label:
            self.figures[f"{label}, s"].append(time.monotonic() - began)
        return done.stdout


def report(measure_once: Callable[[Stopwatch, Path], None], rounds: int) -> None:
    figures: dict[str, list[float]] = defaultdict(list)
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as root:
            measure_once(Stopwatch(Path(root), figures), Path(root))
    for label, values in figures.items():
        middle = statistics.median(values)
        print(f"{label:40} median {middle:6.2f}, from {min(values):.2f} to {max(values):.2f}")
