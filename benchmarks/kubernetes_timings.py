"""Times the commands for three CPU workers on the current Kubernetes, in a project and a state of its own.

usage: python benchmarks/kubernetes_timings.py IMAGE [ROUNDS]
"""

import json
import sys
from pathlib import Path

from timing import DASKUP, Stopwatch, report


def measure_once(watch: Stopwatch, root: Path) -> None:
    watch.run(None, *DASKUP, "init", ".", "--target", "kubernetes")
    settings = {"target": "kubernetes", "workers": 3, "gpu": "none", "image": sys.argv[1]}
    config = {f"daskup:{name}": value for name, value in settings.items()}
    (root / "Pulumi.dev.yaml").write_text(json.dumps({"config": config}))
    try:
        watch.run("daskup up --yes, new stack", *DASKUP, "up", "--yes")
        watch.run("daskup smoke", *DASKUP, "smoke", "--stack", "dev")
        watch.run("daskup up --yes, unchanged", *DASKUP, "up", "--yes")
    finally:
        watch.run("daskup down --yes", *DASKUP, "down", "--yes")


if __name__ == "__main__":
    report(measure_once, int(sys.argv[2]) if sys.argv[2:] else 5)
