"""Times the commands on the local target, in a project and a state of its own.

usage: python benchmarks/local_timings.py [ROUNDS]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import psutil

from daskup.cli.install_pulumi import ensure_pulumi
from daskup.node.folder import NodeFolder

DASKUP = [sys.executable, "-P", "-m", "daskup"]


def measure_once(root: Path, pulumi: str, figures: dict[str, list[float]]) -> None:
    env = os.environ | {
        "DASKUP_HOME": str(root / "home"),
        "PULUMI_BACKEND_URL": f"file://{root}",
        "PULUMI_CONFIG_PASSPHRASE": "benchmark",
        "PULUMI_SKIP_UPDATE_CHECK": "true",
        "PATH": f"{Path(pulumi).parent}{os.pathsep}{os.environ['PATH']}",
    }

    def timed(label: str | None, *command: str) -> None:
        began = time.monotonic()
        subprocess.run(command, cwd=root, env=env, check=True, capture_output=True)
        if label:
            figures[f"{label}, s"].append(time.monotonic() - began)

    timed("daskup --help", *DASKUP, "--help")
    timed(None, *DASKUP, "init", ".")
    try:
        timed("daskup up --yes, new stack", *DASKUP, "up", "--yes")
        timed("daskup smoke, first", *DASKUP, "smoke", "--stack", "dev")
        timed("daskup smoke, second", *DASKUP, "smoke", "--stack", "dev")
        (plan,) = root.glob("home/clusters/*/plan.json")
        state = NodeFolder(plan.parent).read_state()
        assert state
        figures["agent, resident MB"].append(psutil.Process(state.pid).memory_info().rss / 1e6)
        timed("daskup down --yes", *DASKUP, "down", "--yes")
        timed("pulumi up --yes, with its preview", pulumi, "up", "--yes", "--stack", "dev")
    finally:
        timed(None, *DASKUP, "down", "--yes")


def main() -> None:
    figures: dict[str, list[float]] = defaultdict(list)
    pulumi = ensure_pulumi()
    for _ in range(int(sys.argv[1]) if sys.argv[1:] else 5):
        with tempfile.TemporaryDirectory() as root:
            measure_once(Path(root), pulumi, figures)
    for label, values in figures.items():
        print(
            f"{label:40} median {statistics.median(values):6.2f}, from {min(values):.2f} to {max(values):.2f}"
        )


if __name__ == "__main__":
    main()
